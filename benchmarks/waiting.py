"""The function of every stand-in step. It is apart from their recipe, so that workers start as quickly as they can."""

import time
from typing import Any

import numpy as np

from components.data.classes import class_names
from components.randomness import stream
from orchestrator.graph.context import Making, Shard, Shards
from orchestrator.steps.scoring import score_matrices

OUTPUTS = {
    "scenes": ("points", "labels", "truth"),
    "support": ("shots",),
    "encode": ("bank", "tune_features", "tune_voxels"),
    "heads": ("weights", "votes"),
    "contest": ("crossings",),
} | dict.fromkeys(("vlm", "pretrain", "finetune", "generator"), ("weights",))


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
