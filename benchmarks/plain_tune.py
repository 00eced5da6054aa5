"""The peer of a sweep: Ray Tune with its MLflow logger, where each trial runs the same code from start to end."""

import os
import pkgutil
import time
import uuid
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from orchestrator.engine.cluster import ray_session
from orchestrator.graph.context import Arrays, Making, Shard
from orchestrator.graph.step import Step, walk
from orchestrator.tracking.client import SWITCHES

Made = dict[str, list[Shard]]
"""The shards of each step, by its id."""


class InMemory(list[Arrays]):
    def __init__(self, shards: Sequence[Shard]) -> None:
        super().__init__(shard.arrays for shard in shards)
        self.names, self.digest = [shard.name for shard in shards], uuid.uuid4().hex


@dataclass
class PlainContext:
    """Stores nothing, and so pays for no digest, checkpoint or manifest."""

    device: str = "cpu"
    team: None = None
    summary: dict[str, Any] = field(default_factory=dict)

    def progress(self, done: float, state: object = None) -> None:
        pass

    def each(self, scenes: int, work: Callable[[int], Making[Any]]) -> Making[list[Any]]:
        values = []
        for index in range(scenes):
            values.append((yield from work(index)))
        return values

    def checkpoint(self) -> None:
        return None

    def resident(self, role: str, identity: Hashable, load: Callable[[], Any]) -> Any:
        return load()


def train_and_score(config: dict[str, Any], scores: Sequence[Step], given: Made) -> dict[str, Any]:
    import torch

    torch.set_num_threads(1)
    began, made = time.monotonic(), dict(given)
    for step in walk([scores[config["number"]]]):
        if step.id not in made:
            context = PlainContext()
            inputs = {
                name: InMemory([shard for shard in made[read.step.id] if shard.output == read.name])
                for name, read in step.inputs.items()
            }
            made[step.id] = list(pkgutil.resolve_name(step.function)(context, **step.settings, **inputs))
    found = context.summary["scores"]
    return {"hm": found["hm"], "miou_all": found["miou_all"], "seconds": time.monotonic() - began}


def plain_sweep(
    scores: Sequence[Step], order: Sequence[int], given: Made, workers: int, folder: Path
) -> list[Mapping[str, Any]]:
    """Run the trials that `order` numbers, and return what each reported. Tune reuses its processes."""
    os.environ.update(SWITCHES)
    with ray_session():
        from ray import tune
        from ray.air.integrations.mlflow import MLflowLoggerCallback

        logger = MLflowLoggerCallback(tracking_uri=f"sqlite:///{folder}/plain.db", experiment_name="plain")
        results = tune.Tuner(
            tune.with_parameters(train_and_score, scores=scores, given=given),
            param_space={"number": tune.grid_search(list(order))},
            tune_config=tune.TuneConfig(max_concurrent_trials=workers, reuse_actors=True),
            run_config=tune.RunConfig(storage_path=str(folder), callbacks=[logger], verbose=0),
        ).fit()
    reported = {row["config/number"]: row for row in results.get_dataframe().to_dict("records")}
    return [reported[number] for number in order]
