"""Expands an experiment file into its study."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from components.data.classes import class_names
from components.errors import BadInput
from orchestrator.experiment.load import read_tree, to_experiment
from orchestrator.experiment.settings import MAX_TRIALS, Experiment
from orchestrator.experiment.tree import Node, merge
from orchestrator.graph.step import Step, walk
from orchestrator.recipes.folder import completed
from orchestrator.recipes.refit import folds
from orchestrator.recipes.sources import Sources
from orchestrator.search.axes import assign_axes
from orchestrator.search.resolved import resolve
from orchestrator.search.space import read_axes
from orchestrator.search.study import Study
from orchestrator.search.trial import Trial
from orchestrator.search.variant import Variant
from orchestrator.search.variant_trees import read_variants
from orchestrator.store.digests import FileDigests


def read_study(path: Path, overrides: Sequence[str], digests: FileDigests) -> Study:
    """Check the settings of every trial that can be foreseen, and build its graph."""
    tree, given, files = read_tree(path, overrides)
    sources = Sources(digests)
    tree, proposed = completed(tree, sources)
    whole = to_experiment(tree)
    declared = list(read_axes(whole.search.space if whole.search else None))
    fixed = [axis.field for axis in declared if given.has(axis.field) and not given.has(f"search.space.{axis.field}")]
    axes = [axis for axis in declared if axis.field not in fixed]
    base = Variant(None, tree, whole, sources, is_searched=bool(axes))
    variants, notices = _variants(base, given)
    notices += [f"Not searched, because an override fixes it: {field}." for field in fixed]
    notices += assign_axes(variants, axes, whole.variants)
    core = _core(base)
    # What only the settings as they stand would read, and no trial does, is not missing.
    sources.take_problems()
    missing = {}
    for variant in variants:
        notices = [*notices, *_search_notices(variant)]
        for problem in sources.take_problems():
            error = variant.tree.nearest(problem.field).error(problem.field, problem.cause)
            missing[str(error)] = error
    digests.save()
    trials = [trial for variant in variants for trial in variant.examples]
    notices = [*proposed, *(notice for trial in trials for notice in _notices(trial)), *notices, *_unlike(variants)]
    notices += _distilling(variants)
    if whole.preset != "paper" and replace(whole, preset="paper") == _as_paper(tree):
        notices.append(f"preset {whole.preset} changes nothing here, since all of its settings are set already.")
    return Study(
        tree,
        base.experiment,
        whole.search,
        [axis.field for axis in axes],
        variants,
        core,
        resolve(base, variants),
        list(dict.fromkeys(notices)),
        list(missing.values()),
        files,
    )


def _variants(base: Variant, given: Node) -> tuple[list[Variant], list[str]]:
    whole = base.whole
    if not (whole.variants or whole.support_seeds or whole.seeds or whole.only or whole.reference):
        return [base], []
    for one, several in (("support.seed", "support_seeds"), ("seed", "seeds")):
        if getattr(whole, several):
            if given.has(one):
                raise given.nearest(one).error(one, f"`{several}` sets it in this comparison. Override that instead")
            if whole.search and base.tree.has(axis := f"search.space.{one}") and base.tree.nearest(axis).value:
                raise base.tree.nearest(axis).error(axis, f"`{several}` sets it in this comparison")
    runs = (
        len(whole.variants.fields if whole.variants else [None])
        * len(whole.seeds or [0])
        * len(whole.support_seeds or [0])
    )
    if runs > MAX_TRIALS:
        raise base.tree.error("", f"its variants and seeds make {runs:,} runs, and the limit is {MAX_TRIALS:,}")
    trees, notices = read_variants(base.tree, given, whole)
    return [Variant(name, tree, whole, base.sources, base.is_searched) for name, tree in trees.items()], notices


def _core(base: Variant) -> list[Step]:
    # The settings of a comparison need not make sense before a variant has changed them.
    with suppress(BadInput):
        return walk(step for step in (base.pipeline.score, base.pipeline.test) if step)
    return []


def _search_notices(variant: Variant) -> Iterator[str]:
    trial = variant.examples[0]
    classes = trial.pipeline.classes
    if variant.axes and classes.zero_shot and not classes.few_shot and not variant.search.stand_ins:
        yield "The search chooses with the true labels of the zero-shot classes in the tune scenes."
    if variant.axes and variant.search.prune and not trial.pipeline.rungs():
        which = "this run" if variant.name is None else repr(variant.name)
        yield f"Nothing is pruned in {which}, which has no fine-tuning to stop early."


def _notices(trial: Trial) -> Iterator[str]:
    used = class_names(trial.pipeline.classes)
    if dropped := [name for name in class_names(trial.experiment.classes) if name not in used]:
        yield f"The recipe has no use for these classes, so their points are ignored: {', '.join(dropped)}."
    yield from trial.pipeline.notices


def _as_paper(tree: Node) -> Experiment:
    return to_experiment(merge(tree, replace(tree, value="paper").under("preset")))


def _distilling(variants: Sequence[Variant]) -> Iterator[str]:
    teaching: dict[tuple[str, ...], list[str | None]] = {}
    for variant in variants:
        if names := variant.first_finals[0].pipeline.classes.distilled:
            teaching.setdefault(names, []).append(variant.name)
    for names, own in teaching.items():
        where = "" if own == [None] else f" in {', '.join(map(repr, own))}"
        yield f"The VLM is asked for {', '.join(names)}{where}. That is open-vocabulary distillation, not zero-shot."


def _unlike(variants: Sequence[Variant]) -> list[str]:
    groups = [[trial for variant in variants for trial in variant.first_finals]]
    groups += [[trial for trial in variant.examples if not trial.tested] for variant in variants]
    if all(len({_measure(trial) for trial in group}) <= 1 for group in groups):
        return []
    return ["These trials differ in their classes, scenes or scoring, so their scores are not like for like."]


def _measure(trial: Trial) -> tuple:
    """Generated scenes have no files, so their settings tell them apart."""
    experiment = trial.experiment
    scenes = trial.pipeline.test_scenes.sources["test"] if hasattr(experiment.data, "root") else repr(experiment.data)
    if folds(experiment):
        # Each seed has its own fold, on which every variant is scored.
        scenes = repr(vars(experiment.data) | {"fold": None, "vlm": None})
    classes = trial.pipeline.classes
    return classes.base, class_names(classes), experiment.scoring.absent, scenes
