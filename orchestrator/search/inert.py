"""Finds the searched settings that changed nothing."""

from collections.abc import Sequence
from typing import Any

from orchestrator.graph.ledger import Ledger
from orchestrator.graph.plain import digest
from orchestrator.graph.step import Step, walk
from orchestrator.search.space import Axis, Point
from orchestrator.search.tiers import Tier, work
from orchestrator.search.trial import Ask, Attempt, Rounds
from orchestrator.search.variant import Variant

# A probe may cost this share of a new value.
PROBE_SHARE = 0.25


def inert_fields(
    variant: Variant, tiers: Sequence[Tier], attempts: Sequence[Attempt], winner: Point, ledger: Ledger
) -> Rounds[list[str]]:
    """Trials that differ in one setting alone show whether it matters. Where there are none, its steps are probed."""
    results, probes = {}, {}
    for tier in tiers:
        for axis in tier.axes:
            if lines := _lines(axis, attempts, ledger):
                results[axis.field] = lines
            elif variant.is_adaptive and len(axis.values) > 1:
                probes[axis.field] = _probes(variant, axis, winner, max(PROBE_SHARE * tier.cost, 1))
    yield [Ask({}, steps) for found in probes.values() for steps in found]
    for field, found in probes.items():
        made = [_made(steps, ledger) for steps in found]
        if made and None not in made:
            results[field] = [made]
    return [field for field, lines in results.items() if all(len(set(line)) == 1 for line in lines)]


def _lines(axis: Axis, attempts: Sequence[Attempt], ledger: Ledger) -> list[list[str | None]]:
    """Return the results of each group of trials that differ in this setting and no other."""
    lines: dict[str, list[str | None]] = {}
    for attempt in attempts:
        if result := _made(attempt.steps[-1:], ledger):
            others = {field: value for field, value in attempt.point.items() if field != axis.field}
            lines.setdefault(digest(others), []).append(result)
    return [line for line in lines.values() if len(line) > 1]


def _probes(variant: Variant, axis: Axis, winner: Point, most_work: float) -> list[list[Step]]:
    """Return, for each end or choice, the first steps that read it. Nothing, if they are dear."""
    points = [winner | {axis.field: value} for value in axis.values]
    if not all(map(variant.is_valid, points)):
        return []
    graphs = [walk(variant.trial(point).requests) for point in points]
    shared = set.intersection(*({step.id for step in graph} for graph in graphs))
    firsts = [
        [
            step
            for step in graph
            if step.id not in shared and all(read.step.id in shared for read in step.inputs.values())
        ]
        for graph in graphs
    ]
    return firsts if all(work(steps) <= most_work for steps in firsts) else []


def _made(steps: Sequence[Step], ledger: Ledger) -> str | None:
    """Return a digest of the steps' outputs and scores, or None if one of them failed."""
    made: list[Any] = []
    for step in steps:
        if (manifest := ledger.manifest(step)) is None:
            return None
        made += [manifest.contents, manifest.summary.get("scores")]
    return digest(made)
