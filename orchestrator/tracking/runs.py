"""The runs of one MLflow experiment, written in as few calls as its client allows."""

import math
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from orchestrator.places import Places
from orchestrator.tracking.client import open_client
from orchestrator.tracking.provenance import origin
from orchestrator.tracking.text import MAX_NAME, key_name, value_text
from orchestrator.tracking.views import WORKFLOW

if TYPE_CHECKING:
    from mlflow.entities import DatasetInput, Run

PARENT = "mlflow.parentRunId"
NAME = "mlflow.runName"
NOTE = "mlflow.note.content"
CREATED = "created"
"""The tag of a run whose start time is not when it was created."""
PAGE = 100
Point = tuple[str, float, int]
"""A metric's name, value and step."""


@dataclass
class Record:
    """What a run should hold."""

    name: str | None
    """None leaves it as it is."""
    tags: dict[str, Any] = field(default_factory=dict)
    """One that is None is removed."""
    params: Mapping[str, Any] = field(default_factory=dict)
    points: Sequence[Point] = ()
    inputs: Sequence[DatasetInput] = ()

    @property
    def tag_texts(self) -> dict[str, str]:
        tags = {key_name(name): value_text(value) for name, value in self.tags.items() if value is not None}
        return tags | ({NAME: value_text(self.name, MAX_NAME)} if self.name else {})


class Rank(NamedTuple):
    """MLflow cannot create a run only if it is absent. Of doubles, every job keeps the first, so none deletes that."""

    created: int
    run_id: str


def rank(run: Run) -> Rank:
    return Rank(int(run.data.tags.get(CREATED, run.info.start_time)), run.info.run_id)


class Runs:
    def __init__(self, places: Places, experiment: str, beat: Callable[[], None]) -> None:
        self.client, self.experiment_id = open_client(places, experiment)
        self.beat, self.origin = beat, origin()

    def find(self, tags: Mapping[str, str]) -> Iterator[Run]:
        """Yield, a page at a time, the runs with these tags, whose values are digests and so need no escaping."""
        query = " and ".join(f"tags.`{name}` = '{value}'" for name, value in tags.items())
        token = None
        while True:
            page = self.client.search_runs([self.experiment_id], query, max_results=PAGE, page_token=token)
            self.beat()
            yield from page
            if not (token := page.token):
                return

    def only(self, tags: Mapping[str, str]) -> Run | None:
        """Return the run with these tags, and delete its doubles."""
        found = {rank(run): run for run in self.find(tags)}
        self.delete_doubles(found)
        return found[min(found)] if found else None

    def delete_doubles(self, ranks: Iterable[Rank]) -> None:
        for double in sorted(set(ranks))[1:]:
            self.client.delete_run(double.run_id)
            self.beat()

    def create(self, record: Record, began: float | None = None) -> str:
        """Return the id of a new run, which is left running."""
        now = round(1000 * time.time())
        tags = self.origin | record.tag_texts | ({CREATED: str(now)} if began else {})
        run_id = self.client.create_run(self.experiment_id, round(1000 * began) if began else now, tags).info.run_id
        self._log(run_id, record.points, record.params, {}, record.inputs)
        return run_id

    def update(self, run_id: str, record: Record, replaces: Collection[str] = ()) -> None:
        """Add what a run lacks. Of its metrics and tags that begin with one of `replaces`, only the record's stand."""
        run, prefixes = self.client.get_run(run_id), tuple(replaces)
        tags, names = record.tag_texts, {name for name, _, _ in record.points}
        for name in run.data.tags.keys() - tags.keys():
            if name in record.tags or name.startswith(prefixes):
                self.client.delete_tag(run_id, name)
        # MLflow cannot delete a metric or change a parameter.
        stale = [name for name, value in run.data.metrics.items() if name not in names and not math.isnan(value)]
        self._log(
            run_id,
            [
                *self._unlogged(run, record.points),
                *((name, math.nan, 0) for name in stale if name.startswith(prefixes)),
            ],
            {name: value for name, value in record.params.items() if key_name(name) not in run.data.params},
            {name: value for name, value in tags.items() if run.data.tags.get(name) != value},
            record.inputs,
        )

    def charts_address(self, run_id: str) -> str:
        return f"#/experiments/{self.experiment_id}/runs/{run_id}/model-metrics?{WORKFLOW}"

    def _unlogged(self, run: Run, points: Sequence[Point]) -> list[Point]:
        curves = {name for name, _, step in points if step} & run.data.metrics.keys()
        logged = {(name, value, 0) for name, value in run.data.metrics.items() if name not in curves}
        for name in curves:
            logged |= {(name, old.value, old.step) for old in self.client.get_metric_history(run.info.run_id, name)}
        return [point for point in points if point not in logged]

    def _log(
        self,
        run_id: str,
        points: Sequence[Point],
        params: Mapping[str, Any],
        tags: Mapping[str, str],
        inputs: Sequence[DatasetInput],
    ) -> None:
        from mlflow.entities import Metric, Param, RunTag

        now = round(1000 * time.time())
        self.client.log_batch(
            run_id,
            [Metric(name, value, now, step) for name, value, step in points],
            [Param(key_name(name), value_text(value)) for name, value in params.items()],
            [RunTag(name, value) for name, value in tags.items()],
        )
        if inputs:
            self.client.log_inputs(run_id, list(inputs))
