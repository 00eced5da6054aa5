"""A trial, and how far a run has taken it."""

from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from orchestrator.experiment.settings import Experiment
from orchestrator.graph.ledger import Ledger
from orchestrator.graph.step import Step
from orchestrator.recipes.pipeline import Pipeline
from orchestrator.search.space import Point


@dataclass(frozen=True)
class Trial:
    params: dict[str, Any]
    """The searched settings, and in a comparison's tested runs the seeds, as JSON values."""
    experiment: Experiment
    pipeline: Pipeline
    variant: str | None = None
    """Its variant's name, in a comparison."""
    tested: bool = False
    """Whether its settings are final. A trial that might not be chosen never asks for `test`."""
    repeat: tuple[int | None, int | None] = (None, None)
    """Its entries of `seeds` and `support_seeds`, which pair it with the runs of other variants."""

    @property
    def requests(self) -> list[Step]:
        score, test = self.pipeline.score, self.pipeline.test
        if score is None:
            return [test]
        return [score, test] if self.tested else [score]


@dataclass(eq=False)
class Attempt:
    point: Point
    trial: Trial
    rungs: dict[int, Step] = field(default_factory=dict)
    """By epoch, the scores of its unfinished segmentor that were asked for."""
    admitted: bool = False
    """Whether its trial's own steps were asked for."""
    pruned: bool = False
    run_id: str | None = None
    """In MLflow, once it is recorded."""

    @property
    def steps(self) -> list[Step]:
        return [*self.rungs.values(), *(self.trial.requests if self.admitted else ())]

    def has_ended(self, ledger: Ledger) -> bool:
        return self.pruned or (self.admitted and ledger.have_ended(self.trial.requests))

    def tune(self, ledger: Ledger) -> dict[str, Any] | None:
        return ledger.scores(self.trial.pipeline.score) if self.admitted else None

    def rung_scores(self, ledger: Ledger, metric: str) -> dict[int, float]:
        """The segmentor has no score for zero-shot classes, so there its `hm` stands in."""
        scored = {epoch: scores for epoch, step in self.rungs.items() if (scores := ledger.scores(step))}
        order = (metric, "hm", "miou_all")
        return {
            epoch: next((scores[name] for name in order if scores[name] is not None), 0.0)
            for epoch, scores in scored.items()
        }


class Ask(NamedTuple):
    point: Point
    steps: list[Step]


type Rounds[T] = Generator[list[Ask], None, T]
"""Yields what it needs next, and goes on once all of that has ended. It thus sees results, and never their timing."""
