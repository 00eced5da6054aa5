"""What a trial is called in MLflow, and what tells it from other trials."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from orchestrator.experiment.settings import Experiment
from orchestrator.graph.plain import choice_name, digest
from orchestrator.graph.step import Step, walk
from orchestrator.report.terminal import short
from orchestrator.search.study import code_digest_of, result_settings
from orchestrator.search.trial import Trial
from orchestrator.tracking.runs import Point
from orchestrator.tracking.text import clipped, key_name

SEEDS = ("seed", "support.seed")
ALWAYS_LOGGED = (*SEEDS, "recipe.", "classes.")
MAX_WORDS = 100


class Labels:
    def __init__(self, trial: Trial, identity: str, unchanged: str | None) -> None:
        self.trial, self.identity = trial, identity
        # A lone trial has nothing to lose to, so it is tested too.
        self.tested = trial.tested or not trial.params
        self.steps: list[Step] = walk(trial.requests)
        settings = result_settings(trial.experiment, for_key=True)
        self.seeds = [settings.pop(name, None) for name in SEEDS]
        # A search that becomes a comparison's first variant keeps its runs.
        variant = None if trial.variant == unchanged and not self.tested else trial.variant
        self.settings = digest([variant, self.tested, settings])
        self.code = code_digest_of(self.steps)

    @cached_property
    def point(self) -> str:
        """Equal for trials that are one and the same, and so have one run."""
        sources = sorted({pair for step in self.steps for pair in step.sources.items()})
        return digest([self.settings, self.seeds, self.code, sources])

    @cached_property
    def slot(self) -> str:
        """Equal for trials of which the later one takes the place of the earlier."""
        return digest([self.trial.variant if self.tested else [self.settings], self.seeds])[:16]

    @cached_property
    def view(self) -> str:
        """Equal for trials that are listed together: those of one search, or all that were tested."""
        return digest([self.identity, self.tested or [self.trial.variant]])[:12]

    @property
    def group(self) -> str:
        """Equal for trials that differ in their seeds alone."""
        scenes = sorted({pair for step in self.steps if step.name == "scenes" for pair in step.sources.items()})
        title = self._title({} if self.tested else self.trial.params)
        return f"{title} #{digest([self.settings, self.code, scenes])[:6]}"

    def name(self, state: str) -> str:
        return ("" if state == "finished" else f"[{state}] ") + self._title(self.trial.params)

    def tags(self) -> dict[str, Any]:
        role = "tested" if self.tested else "search"
        own = {"kind": "trial", "role": role, "variant": self.trial.variant, "group": self.group}
        return own | {"point": self.point, "slot": self.slot, "view": self.view} | shared_tags(self.trial.experiment)

    def params(self) -> dict[str, Any]:
        """Logging every setting would double the cost of a search's trial, so the parent holds those they share."""
        trial, settings = self.trial, result_settings(self.trial.experiment)
        if not self.tested:
            settings = {name: value for name, value in settings.items() if name.startswith(ALWAYS_LOGGED)}
        return settings | trial.params | ({} if trial.variant is None else {"variant": trial.variant})

    def _title(self, params: Mapping[str, Any]) -> str:
        variant = clipped(self.trial.variant or "", MAX_WORDS)
        return " ".join([variant, *_words(params)]).strip() or self.trial.experiment.name


def shared_tags(experiment: Experiment) -> dict[str, Any]:
    seed, own = experiment.seed, experiment.support.seed
    recipe, dataset = choice_name(type(experiment.recipe)), choice_name(type(experiment.data))
    seeds = {"seed": seed, "support_seed": seed if own is None else own}
    return {"name": experiment.name, "recipe": recipe, "dataset": dataset} | seeds


def score_points(row: Mapping[str, Any], splits: Sequence[str], first: str) -> list[Point]:
    """Return scores under the names that every recipe shares. MLflow's compare page plots the first one logged."""
    points = []
    for split in splits:
        if scores := row.get(split):
            means = {name: scores.get(name) for name in (first, *scores) if name != "iou"}
            values = {f"{split}/{name}": value for name, value in means.items()}
            values |= {key_name(split, "iou", name): value for name, value in (scores["iou"] or {}).items()}
            points += [(name, value, 0) for name, value in values.items() if value is not None]
    return points


def _words(params: Mapping[str, Any]) -> list[str]:
    """A setting goes by the last part of its name, where that says which it is."""
    ends = {field: field.rpartition(".")[2] for field in params}
    counts = Counter([*ends.values(), "seed", "kind"])
    names = {field: end if counts[end] == 1 else field for field, end in ends.items()}
    return [f"{names[field]}={clipped(short(value), MAX_WORDS)}" for field, value in params.items()]
