"""Takes each variant through its search and its test, as far as the results that are known allow. Needs no Ray."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from orchestrator.graph.ledger import Ledger
from orchestrator.graph.plain import digest
from orchestrator.graph.step import Step
from orchestrator.search.halving import Halving
from orchestrator.search.history import History, Round
from orchestrator.search.inert import inert_fields
from orchestrator.search.space import Point
from orchestrator.search.study import Study
from orchestrator.search.tiers import Tier, tiers_of
from orchestrator.search.trial import Ask, Attempt, Rounds, Trial
from orchestrator.search.variant import Variant
from orchestrator.store.store import Store

DEFAULT_WIDTH = 4


@dataclass
class Strand:
    """One variant's way through a run."""

    variant: Variant
    ledger: Ledger
    history: History
    tiers: list[Tier] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)
    """The trials of its search."""
    winner: Attempt | None = None
    finals: list[Attempt] = field(default_factory=list)
    inert: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.search = self.variant.search
        self.halving = Halving(self.ledger, self.search.metric, self.search.factor)

    def rounds(self) -> Rounds[None]:
        variant = self.variant
        if not (yield from self._observe()):
            return
        self.tiers = tiers_of(variant) if variant.axes else []
        yield from self._adapt() if variant.is_adaptive else self._grid()
        self.winner = self._best()
        if variant.axes and self.winner:
            self.inert = yield from inert_fields(variant, self.tiers, self.attempts, self.winner.point, self.ledger)
        if self.winner or not self.attempts:
            point = self.winner.point if self.winner else {}
            self.finals = [Attempt(point, trial, admitted=True) for trial in variant.finals(point)]
            asks = [Ask(point, attempt.steps) for attempt in self.finals]
            yield [*asks, Ask(point, list(self.finals[0].trial.pipeline.exhibits()))]

    def score(self, attempt: Attempt) -> float | None:
        scores = attempt.tune(self.ledger)
        return None if scores is None else scores[self.search.metric] or 0.0

    def _best(self) -> Attempt | None:
        """Return the first of the trials with the highest `tune` score."""
        finished = [a for a in self.attempts if a.admitted and all(map(self.ledger.manifest, a.trial.requests))]
        return max(finished, key=lambda attempt: self.score(attempt) or 0.0, default=None)

    def _observe(self) -> Rounds[bool]:
        """Give the `auto` axes their ranges, and return whether that worked."""
        steps = self.variant.observers
        yield [Ask({}, [step]) for step in steps.values()]
        if not all(manifests := [self.ledger.manifest(step) for step in steps.values()]):
            return False
        self.variant.observe(
            {name: ends for found in manifests if found for name, ends in found.summary["ranges"].items()}
        )
        return True

    def _adapt(self) -> Rounds[None]:
        # Optuna is slow to import, and a grid has no need of it.
        from orchestrator.search.cost_aware import CostAware, Result

        variant, search, history = self.variant, self.search, self.history
        rungs = len(variant.foreseen[0][1].pipeline.rungs()) if search.prune else 0
        width = search.width or (search.factor**2 if rungs else DEFAULT_WIDTH)
        proposer = CostAware(self.tiers, variant.budget, width, search.factor**-rungs, variant.is_valid)
        seed = variant.experiment.seed if search.seed is None else search.seed
        for points in self._still_valid():
            yield from self._try([(point, variant.trial(point)) for point in points])
        replayed = len(self.attempts)
        while not self._is_spent():
            began = time.monotonic()
            results = [Result(a.point, self.score(a), a.rung_scores(self.ledger, search.metric)) for a in self.attempts]
            if not (points := proposer.next_round(results, variant.start, seed)):
                break
            yield from self._try([(point, variant.trial(point)) for point in points])
            history.add(Round(points, time.monotonic() - began), variant.space)
        if len(self.attempts) == replayed and history.space != variant.space and self._is_spent():
            self.notices.append("The space has changed, but earlier trials have used the budget. Raise it to try more.")
        self.notices += self._untried()
        if variant.refusal:
            self.notices.append(f"Combinations such as this one were left out: {variant.refusal}")

    def _is_spent(self) -> bool:
        out_of_time = self.search.minutes is not None and self.history.seconds >= 60 * self.search.minutes
        return len(self.attempts) >= self.variant.budget or (out_of_time and bool(self.attempts))

    def _still_valid(self) -> Iterator[list[Point]]:
        """Yield the earlier rounds, with the points that the space still holds and the budget still covers."""
        variant, seen = self.variant, {digest(self.variant.start)}
        for points, _, is_grid in self.history.rounds:
            kept = [p for p in points if digest(p) not in seen and all(tier.holds(p) for tier in self.tiers)]
            kept = [*([] if self.attempts else [variant.start]), *filter(variant.is_valid, kept)]
            room = variant.budget - len(self.attempts)
            # The beginning of a grid is one corner of it, which is worse than a new search.
            if len(kept) <= room or not is_grid:
                seen.update(map(digest, kept))
                yield kept[:room]

    def _grid(self) -> Rounds[None]:
        variant = self.variant
        yield from self._try(variant.foreseen)
        known = {digest(point) for earlier in self.history.rounds for point in earlier.points}
        if new := [point for point, _ in variant.foreseen if point and digest(point) not in known]:
            self.history.add(Round(new, 0.0, is_grid=True), variant.space)

    def _untried(self) -> Iterator[str]:
        for axis in self.variant.axes:
            tried = [attempt.point[axis.field] for attempt in self.attempts]
            if axis.distribution == "grid" and (left := [str(value) for value in axis.values if value not in tried]):
                yield f"The search ended before it had tried these values of {axis.field}: {', '.join(left)}."

    def _try(self, trials: list[tuple[Point, Trial]]) -> Rounds[None]:
        attempts = [Attempt(point, trial) for point, trial in trials]
        self.attempts += attempts
        if self.search.prune and self.variant.axes:
            # The paper's values are what the winner is measured against, so they are seen through.
            start = self.variant.start
            yield from self.halving(attempts, next((attempt for attempt in attempts if attempt.point == start), None))
        for attempt in attempts:
            attempt.admitted = not attempt.pruned
        yield [Ask(attempt.point, attempt.trial.requests) for attempt in attempts if attempt.admitted]


class Course:
    def __init__(
        self, study: Study, ledger: Ledger, store: Store, look_up: Callable[[list[Step]], None], keeps_history: bool
    ) -> None:
        """`look_up` must put steps in the ledger, as ended if they are stored."""
        self.ledger, self.look_up = ledger, look_up
        self.strands = [
            Strand(variant, ledger, History(store, study.history_name(variant), keeps_history))
            for variant in study.variants
        ]
        self.waiting: dict[Rounds[None], list[Step]] = {strand.rounds(): [] for strand in self.strands}

    @property
    def is_over(self) -> bool:
        return not self.waiting

    def recorded(self) -> Iterator[Attempt]:
        """Yield the attempts that have a row of their own. Outside a comparison, the test is part of the winner's."""
        for strand in self.strands:
            yield from strand.attempts
            yield from strand.finals if strand.variant.name is not None else ()

    def shown(self) -> Iterator[Step]:
        """Yield the steps whose arrays the report reads."""
        for strand in self.strands:
            compared = [a for a in strand.attempts if a is strand.winner or a.point == strand.variant.start]
            yield from (step for attempt in compared + strand.finals for step in attempt.trial.requests)
            yield from strand.finals[0].trial.pipeline.exhibits() if strand.finals else ()

    def advance(self) -> list[Ask]:
        """Go on with each variant whose round has ended, and return what is newly needed and not stored."""
        needed = []
        for rounds in list(self.waiting):
            while self.ledger.have_ended(self.waiting[rounds]):
                asks = next(rounds, None)
                if asks is None:
                    del self.waiting[rounds]
                    break
                self.waiting[rounds] = [step for ask in asks for step in ask.steps]
                self.look_up(self.waiting[rounds])
                needed += [ask for ask in asks if not self.ledger.have_ended(ask.steps)]
        return needed
