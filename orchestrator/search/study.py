"""A study: a single run, a search or a comparison, with all that is known of it before any step has run."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from components.errors import BadInput
from orchestrator.experiment.load import RUN_LEVEL
from orchestrator.experiment.settings import Experiment, Search
from orchestrator.experiment.tree import Node
from orchestrator.graph.plain import digest, flatten, plain
from orchestrator.graph.step import Step, walk
from orchestrator.search.stand_ins import NOT_TUNED, NOVEL_LABELS, protocol
from orchestrator.search.trial import Trial
from orchestrator.search.variant import Variant


@dataclass(frozen=True)
class Study:
    tree: Node
    experiment: Experiment
    """The settings before any is searched or varied."""
    search: Search | None
    declared: list[str]
    """The fields of its axes, whether or not a variant has a use for them."""
    variants: list[Variant]
    """One with no name, outside a comparison."""
    core: list[Step]
    """The steps of the settings as they stand, which stay the same however a search or a comparison grows."""
    resolved: dict[str, Any]
    """Every setting, in a form that can be run again."""
    notices: list[str]
    missing: list[BadInput]
    """Data that is not there. A plan lists it, and a run refuses to start."""
    files: dict[Path, str]
    """The SHA-256 of the experiment's file, and of those that it extends."""

    @property
    def is_comparison(self) -> bool:
        return self.variants[0].name is not None

    @property
    def is_adaptive(self) -> bool:
        return any(variant.is_adaptive for variant in self.variants)

    @property
    def reference(self) -> str | None:
        """The variant that the others are measured against."""
        names, named = [variant.name for variant in self.variants], self.variants[0].whole.reference
        return named if named in names else names[0]

    @property
    def unchanged(self) -> str | None:
        """The first variant that changes nothing. Its search is the one that the experiment makes on its own."""
        return next((variant.name for variant in self.variants if variant.tree is self.tree), None)

    @property
    def metric(self) -> str:
        return (self.search or Search()).metric

    @property
    def protocol(self) -> str:
        if self.search and self.searched:
            return protocol(self.search.stand_ins)
        return NOVEL_LABELS if any(trial.pipeline.tunes_itself for trial in self.trials) else NOT_TUNED

    @property
    def searched(self) -> list[str]:
        return list(dict.fromkeys(axis.field for variant in self.variants for axis in variant.axes))

    @cached_property
    def trials(self) -> list[Trial]:
        """Those that no result decides."""
        return [
            trial
            for variant in self.variants
            for trial in [trial for _, trial in variant.foreseen] or variant.first_finals
        ]

    @property
    def most_trials(self) -> int:
        finals = sum(len(variant.repeats) for variant in self.variants) if self.is_comparison else 0
        return finals + sum(variant.budget for variant in self.variants)

    @property
    def vlms(self) -> list[str]:
        return list(dict.fromkeys(trial.pipeline.vlm for trial in self.trials if trial.pipeline.vlm))

    @property
    def threads(self) -> int:
        return max(trial.experiment.threads for variant in self.variants for trial in variant.examples)

    @cached_property
    def opening(self) -> list[Step]:
        """What to start on at once. All that reads a file goes first, so that a bad one shows early."""
        finals = [trial.pipeline.test_scenes for variant in self.variants for trial in variant.first_finals]
        readers = [step for step in walk([*self.targets, *finals]) if not step.inputs]
        firsts = [variant.foreseen[0][1] for variant in self.variants if variant.is_adaptive]
        return readers + [step for trial in firsts for step in trial.requests]

    @cached_property
    def targets(self) -> list[Step]:
        return [step for trial in self.trials for step in trial.requests]

    @cached_property
    def steps(self) -> list[Step]:
        """Every kind of step that may run."""
        return walk(step for variant in self.variants for step in variant.steps)

    @cached_property
    def data_digests(self) -> dict[str, str]:
        return _data_digests(self.steps)

    @cached_property
    def code_digest(self) -> str:
        return code_digest_of(self.steps)

    def identity(self, keep: Collection[str]) -> str:
        """Another seed, dataset, protocol or version of the code has a history of its own. A wider search has not."""
        settings = [self.unsearched(for_key=True), plain(self.search and self.search.stand_ins)]
        return digest([settings, _data_digests(self.core), code_digest_of(self.core), sorted(keep)])

    def history_name(self, variant: Variant) -> str:
        """Names what a search has tried. Its budget and its ranges may change, and nothing else."""
        fields = sorted(axis.field for axis in variant.axes)
        rules = plain(replace(variant.search, space=None, trials=None, minutes=None, width=None))
        first = variant.examples[0]
        steps, settings = walk(first.requests), _without(fields, result_settings(first.experiment, for_key=True))
        return digest([fields, rules, settings, _data_digests(steps), code_digest_of(steps)])

    def unsearched(self, for_key: bool = False) -> dict[str, Any]:
        """Return, by dotted name, the settings that no search changes and that can change a result."""
        return _without(self.declared, result_settings(self.experiment, for_key))


def result_settings(experiment: Experiment, for_key: bool = False) -> dict[str, Any]:
    """Return the name, and by dotted name all that can change one trial's result."""
    settings = plain(experiment, for_key)
    return flatten({name: value for name, value in settings.items() if name == "name" or name not in RUN_LEVEL})


def _without(fields: Collection[str], settings: dict[str, Any]) -> dict[str, Any]:
    varied = tuple(f"{field}." for field in fields)
    return {name: value for name, value in settings.items() if not f"{name}.".startswith(varied)}


def _data_digests(steps: list[Step]) -> dict[str, str]:
    """Return, for each source, a digest of all that the steps read as that source."""
    found: dict[str, set[str]] = {}
    for step in steps:
        for name, value in step.sources.items():
            found.setdefault(name, set()).add(value)
    return {name: min(values) if len(values) == 1 else digest(sorted(values)) for name, values in found.items()}


def code_digest_of(steps: list[Step]) -> str:
    return digest({module: value for step in steps for module, value in step.code.items()})
