"""The recipes `anyshot`, `gfs_vl` and `semabc`: one graph, with or without each kind of new class."""

from dataclasses import replace
from operator import attrgetter

from components.data.settings import Classes
from components.settings import BadSetting
from orchestrator.experiment.settings import Experiment
from orchestrator.recipes.pipeline import Pipeline
from orchestrator.recipes.settings import Recipe, SemAbc
from orchestrator.recipes.sources import Sources
from orchestrator.recipes.steps import ZERO_SHOT_SECTIONS, Steps

WORD_VECTORS = ("text.table", "text.glove", "text.word2vec", "text.words", "text.random")


def anyshot(_: Recipe, experiment: Experiment, sources: Sources) -> Pipeline:
    can_distil = experiment.vlm and experiment.labels.probe
    if experiment.classes.distilled and not can_distil:
        raise BadSetting("classes.distilled", "needs a `vlm`, and `labels.probe`, as preset: best has")
    classes = distilling(experiment) if can_distil else experiment.classes
    if not classes.few_shot:
        experiment = replace(experiment, finetune=replace(experiment.finetune, mix=None))
    return _pipeline(Steps(experiment, classes, sources))


def gfs_vl(_: Recipe, experiment: Experiment, sources: Sources) -> Pipeline:
    return _pipeline(few_shot_steps(experiment, sources))


def semabc(recipe: SemAbc, experiment: Experiment, sources: Sources) -> Pipeline:
    return _pipeline(replace(zero_shot_steps(experiment, sources), inductive=recipe.unseen == "removed"))


def distilling(experiment: Experiment) -> Classes:
    """Return the classes of a recipe whose VLM can be asked for names: `labels.distil` gives it the zero-shot ones."""
    classes = experiment.classes
    if not experiment.labels.distil:
        return classes
    return replace(classes, distilled=classes.distilled + classes.zero_shot, zero_shot=())


def zero_shot_steps(experiment: Experiment, sources: Sources) -> Steps:
    """Return the steps of a method that has no use for few-shot classes, and trains on no unseen point."""
    if not experiment.classes.zero_shot:
        raise BadSetting("classes.zero_shot", f"the recipe {experiment.recipe.kind} needs at least one zero-shot class")
    classes = replace(experiment.classes, few_shot=(), distilled=())
    return Steps(experiment, classes, sources, inductive=True, normals="estimated")


def few_shot_steps(experiment: Experiment, sources: Sources) -> Steps:
    """Return the steps of a method that has no use for zero-shot classes."""
    if not experiment.classes.few_shot:
        raise BadSetting("classes.few_shot", f"the recipe {experiment.recipe.kind} needs at least one few-shot class")
    return Steps(experiment, replace(experiment.classes, distilled=(), zero_shot=()), sources)


def _pipeline(steps: Steps) -> Pipeline:
    used = ["text", *ZERO_SHOT_SECTIONS] if steps.classes.zero_shot else []
    used += ["support"] if steps.classes.few_shot else []
    used += ["labels"] if steps.teacher else []
    if steps.new:
        used += ["finetune", *(["vlm", "text"] if steps.experiment.vlm else [])]
    pipeline = steps.pipeline(steps.evaluate, used)
    if ignored := _ignored(steps):
        cause = "are not read by the probe teacher, which preset=paper switches off"
        pipeline = pipeline.with_notices(f"These settings {cause}: {', '.join(ignored)}.")
    if steps.classes.zero_shot and len(steps.names) <= 3:
        return pipeline.with_notices("With so few classes kurtosis is a constant, so it cannot adapt.")
    return pipeline


def _ignored(steps: Steps) -> list[str]:
    """Return the settings that have been changed from their defaults, and that only the papers' methods read."""
    fields = steps.teacher.unread if steps.teacher else ()
    fields += WORD_VECTORS if steps.classes.distilled and not steps.classes.zero_shot else ()
    return [field for field in fields if attrgetter(field)(steps.experiment) != attrgetter(field)(Experiment)]
