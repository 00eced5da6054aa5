"""The main recipe's graph, with steps that only wait and write a few bytes. It measures the engine and nothing else."""

import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from components.data.classes import class_names
from components.randomness import stream
from orchestrator.experiment.settings import Experiment
from orchestrator.graph.context import Making, Shard, Shards
from orchestrator.graph.step import Actor, Output, Step
from orchestrator.recipes.pipeline import Pipeline
from orchestrator.recipes.settings import Recipe
from orchestrator.recipes.sources import Sources
from orchestrator.recipes.steps import OPTIONAL_SECTIONS, Steps
from orchestrator.steps.scoring import score_matrices

# As shares of a fine-tune, in the proportions that docs/cluster.md estimates for ScanNet200 with imported networks.
SHARES = {"finetune": 1, "features": 0.1, "labels": 0.1, "encode": 0.1, "generator": 0.06, "heads": 0.06, "test": 0.03}
OTHERS = 0.002
OUTPUTS = {
    "scenes": ("points", "labels", "truth"),
    "support": ("shots",),
    "encode": ("bank", "tune_features", "tune_voxels"),
    "heads": ("weights", "votes"),
    "contest": ("crossings",),
} | dict.fromkeys(("vlm", "pretrain", "finetune", "generator"), ("weights",))


@dataclass(frozen=True, kw_only=True)
class Timed(Recipe):
    code = "benchmarks.stand_ins:recipe"

    finetune_seconds: float = 0.0
    """Each step takes its share of this, and up to 30% more or less."""
    one_kind: bool = False
    """Put all steps on the segmentor actor, for a machine that cannot hold three processes for each of many GPUs."""


class _Steps(Steps):
    def step(
        self, name: str, actor: Actor, settings: dict[str, Any], inputs: dict[str, Output] | None = None, **more: Any
    ) -> Step:
        timed = self.experiment.recipe
        assert isinstance(timed, Timed)
        seconds = timed.finetune_seconds * SHARES.get(name, OTHERS)
        own = {"seconds": seconds, "count": more.get("scenes", 0)}
        actor = "segmentor" if timed.one_kind and actor != "task" else actor
        return super().step(name, actor, settings | own, inputs, **more | {"function": "benchmarks.stand_ins:wait"})


def recipe(_: Timed, experiment: Experiment, sources: Sources) -> Pipeline:
    steps = _Steps(experiment, experiment.classes, sources)
    return replace(steps.pipeline(steps.evaluate, OPTIONAL_SECTIONS), exhibits=tuple)


def wait(context: Any, seconds: float, count: int, **rest: Any) -> Shards:
    key = context.job.key
    seconds *= stream(0, key.work_digest).uniform(0.7, 1.3)

    def make(index: int) -> Making[None]:
        time.sleep(seconds / max(count, 1))
        for output in OUTPUTS.get(key.name, (key.name,)):
            yield Shard(output, {"bytes": np.frombuffer(f"{key.digest}{output}{index}".encode(), np.uint8)}, str(index))

    yield from context.each(max(count, 1), make)
    if key.name == "scenes":
        context.summary["points"] = dict.fromkeys(rest["classes"], 1)
    if key.name in ("score", "test"):
        size = len(class_names(rest["classes"]))
        matrices = stream(0, key.work_digest).integers(1, 100, (2, size, size))
        yield score_matrices(context, matrices, rest["classes"], rest["scoring"])
