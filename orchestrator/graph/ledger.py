"""What the driver knows of each step."""

from collections.abc import Iterable, Mapping
from typing import Any

from orchestrator.graph.manifest import Manifest
from orchestrator.graph.outcome import Failure, Outcome
from orchestrator.graph.plan import Entry
from orchestrator.graph.step import Step, walk


class Ledger:
    def __init__(self) -> None:
        self.steps: dict[str, Step] = {}
        self.outcomes: dict[str, Outcome] = {}
        self.codes: dict[str, Mapping[str, str]] = {}

    def add(self, entries: Mapping[str, Entry]) -> None:
        """Take in a plan. What it found in the store has ended already."""
        # A step that was asked for earlier may be in the store because this run has just made it.
        new = {step_id: entry for step_id, entry in entries.items() if step_id not in self.steps}
        self.steps |= {step_id: entry.step for step_id, entry in new.items()}
        self.end({step_id: Outcome(entry.manifest) for step_id, entry in new.items() if entry.manifest})

    def end(self, outcomes: Mapping[str, Outcome]) -> list[tuple[Step, Outcome]]:
        """Note how steps ended, and return those that are news."""
        # A result that was found, and then proved damaged, ends a second time.
        new = {step_id: end for step_id, end in outcomes.items() if step_id not in self.outcomes or end.computed}
        for outcome in new.values():
            if outcome.manifest:
                # Thousands of results then hold one copy of the fingerprints that they share.
                key = outcome.manifest.key
                object.__setattr__(key, "code", self.codes.setdefault(key.code_digest, key.code))
        self.outcomes |= new
        return [(self.steps[step_id], outcome) for step_id, outcome in new.items()]

    def contradicts(self, outcomes: Mapping[str, Outcome]) -> bool:
        """Return whether a result that it knows has been made again, with other numbers."""
        pairs = ((self.outcomes.get(step_id, end).manifest, end.manifest) for step_id, end in outcomes.items())
        return any(known and new and known.contents != new.contents for known, new in pairs)

    def pending(self) -> list[Step]:
        return [step for step_id, step in self.steps.items() if step_id not in self.outcomes]

    def have_ended(self, steps: Iterable[Step]) -> bool:
        return all(step.id in self.outcomes for step in steps)

    def manifest(self, step: Step | None) -> Manifest | None:
        return self.outcomes[step.id].manifest if step and step.id in self.outcomes else None

    def failure(self, steps: Iterable[Step]) -> Failure | None:
        ended = (self.outcomes[step.id] for step in steps if step.id in self.outcomes)
        return next((outcome.failure for outcome in ended if outcome.failure), None)

    def scores(self, step: Step | None) -> dict[str, Any] | None:
        manifest = self.manifest(step)
        return manifest.summary["scores"] if manifest else None

    def behind(self, steps: Iterable[Step]) -> list[Manifest]:
        """Return the results of steps and of all that they were made from, each after its inputs."""
        return [manifest for before in walk(steps) if (manifest := self.manifest(before))]

    def rows(self) -> list[dict[str, Any]]:
        """Return each distinct result once, as `results.json` lists it."""
        rows: dict[str, dict[str, Any]] = {}
        for step_id, outcome in self.outcomes.items():
            step, manifest = self.steps[step_id], outcome.manifest
            if manifest and (outcome.computed or manifest.key.digest not in rows):
                rows[manifest.key.digest] = {
                    "name": step.name,
                    "detail": step.detail,
                    "key": manifest.key.digest,
                    "place": manifest.key.place,
                    "cached": not outcome.computed,
                    "seconds": round(manifest.seconds, 3) if outcome.computed else 0.0,
                    "took": round(manifest.seconds, 3),
                    "ended": round(manifest.created, 3),
                    "actor": step.actor,
                    "device": manifest.device,
                    "kept": manifest.key.code != step.code,
                }
        return list(rows.values())
