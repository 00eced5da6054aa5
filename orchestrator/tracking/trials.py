"""The children of a parent run: one for each distinct trial, however often it is run."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from orchestrator.graph.manifest import Manifest
from orchestrator.graph.plain import digest
from orchestrator.tracking.datasets import dataset_inputs
from orchestrator.tracking.labels import Labels, score_points
from orchestrator.tracking.runs import NOTE, PARENT, Rank, Record, Runs, rank
from orchestrator.tracking.text import markdown
from orchestrator.tracking.training import TrainingRuns

if TYPE_CHECKING:
    from mlflow.entities import Run

SUPERSEDED = "[superseded] "
STATUS = {"finished": "FINISHED", "failed": "FAILED"}
"""A run in any other state is `KILLED`."""


class Known(NamedTuple):
    run_id: str
    record: str | None
    """A digest of what it holds."""
    status: str

    @classmethod
    def of(cls, run: Run) -> Known:
        """The digest is written first and the status last, so only a run that has ended is sure to be whole."""
        return cls(run.info.run_id, run.data.tags.get("record"), run.info.status)


class TrialRuns:
    """They are found by the search's identity and not by their parent, which may turn out to be a double."""

    def __init__(self, runs: Runs, training: TrainingRuns, identity: str, parent: str, metric: str) -> None:
        self.runs, self.training, self.parent, self.metric = runs, training, parent, metric
        self.search = {"search": identity}
        self.by_point: dict[str, Known] = {}
        self.slots: dict[str, str] = {}
        """The point that holds each slot."""
        self.unsure: set[str] = set()
        """Points whose writing failed, which may have left a run."""
        self.has_written = False
        self.settle()
        for point, known in self.by_point.items():
            if known.status == "RUNNING":  # its driver died while writing it
                runs.client.set_tag(known.run_id, "record", "")
                runs.client.set_terminated(known.run_id, "KILLED")
                self.by_point[point] = Known(known.run_id, "", "KILLED")

    def settle(self) -> bool:
        """Read the runs anew, and delete doubles. Return whether any is not as it was left here."""
        found: dict[str, dict[Rank, tuple[Known, str | None]]] = {}
        for run in self.runs.find(self.search):
            found.setdefault(run.data.tags["point"], {})[rank(run)] = Known.of(run), run.data.tags.get("slot")
        for doubles in found.values():
            self.runs.delete_doubles(doubles)
        kept = {point: doubles[min(doubles)] for point, doubles in found.items()}
        before, self.has_written = self.by_point, False
        self.by_point = {point: known for point, (known, _) in kept.items()}
        self.slots = {slot: point for point, (_, slot) in kept.items() if slot}
        return not before.items() <= self.by_point.items()

    def record(self, labels: Labels, row: Mapping[str, Any], behind: Sequence[Manifest]) -> str:
        if self.slots.get(labels.slot, labels.point) != labels.point:
            self._supersede(self.slots[labels.slot])
        self.slots[labels.slot] = labels.point

        record, status = self._outcome(labels, row, behind), status_of(row["state"])
        record.tags["record"] = held = digest([record.name, record.tags, sorted(record.points)])[:16]
        known = self._known(labels.point)
        if known and (known.record, known.status) == (held, status):
            return known.run_id
        record.params, record.inputs = labels.params(), dataset_inputs(labels.steps)
        with self._writing(labels.point):
            if known:
                self.runs.update(known.run_id, record, replaces=["run.", "tune/"])
            run_id = known.run_id if known else self.runs.create(record)
            self.runs.client.set_terminated(run_id, status)
        self.by_point[labels.point] = Known(run_id, held, status)
        return run_id

    def holds(self, run_id: str) -> bool:
        return any(known.run_id == run_id for known in self.by_point.values())

    def _known(self, point: str) -> Known | None:
        if point in self.unsure:
            self.by_point.pop(point, None)
            if run := self.runs.only(self.search | {"point": point}):
                self.by_point[point] = Known.of(run)._replace(record=None)
            self.unsure.remove(point)
        return self.by_point.get(point)

    @contextmanager
    def _writing(self, point: str) -> Iterator[None]:
        self.has_written = True
        self.unsure.add(point)
        yield
        self.unsure.remove(point)

    def _outcome(self, labels: Labels, row: Mapping[str, Any], behind: Sequence[Manifest]) -> Record:
        state, rungs = row["state"], row.get("rungs") or ()
        trained = {run_id: manifest.key.name for manifest in behind if (run_id := self.training.of(manifest))}
        note = [f"**Failed:** {markdown(row['error'], 800)}"] if row.get("error") else []
        if state == "pruned" and rungs:
            note.append(f"**Pruned** after epoch {rungs[-1]['epoch']}.")
        if trained:
            links = (f"[{step}]({self.training.runs.charts_address(run_id)})" for run_id, step in trained.items())
            note.append(f"Loss curves: {', '.join(links)}")
        tags = labels.tags() | self.search | {PARENT: self.parent, "state": state, NOTE: "\n\n".join(note) or None}
        tags |= {f"run.{step}": run_id for run_id, step in trained.items()}
        points = score_points(row, ("test", "tune"), self.metric)
        points += [("rung/score", rung["score"], rung["epoch"]) for rung in rungs if rung["score"] is not None]
        return Record(labels.name(state), tags, points=points)

    def _supersede(self, point: str) -> None:
        """Take a run out of the saved views. It keeps its scores, and comes back if its trial does."""
        if known := self._known(point):
            with self._writing(point):
                name = self.runs.client.get_run(known.run_id).info.run_name.removeprefix(SUPERSEDED)
                tags = {"state": "superseded", "slot": None, "view": None, "record": None}
                self.runs.update(known.run_id, Record(SUPERSEDED + name, tags))
            self.by_point[point] = known._replace(record=None)


def status_of(state: str) -> str:
    return STATUS.get(state, "KILLED")
