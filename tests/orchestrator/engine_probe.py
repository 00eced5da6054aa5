"""Drives the real coordinator with stand-in steps, on the cluster at RAY_ADDRESS. See `test_cluster.py`."""

import json
import os
import shutil
import signal
import sys
import time
from pathlib import Path

import numpy as np

from orchestrator.engine.cluster import ray_session
from orchestrator.experiment.settings import Needs, Resources
from orchestrator.graph.context import Shard
from orchestrator.graph.step import Step
from orchestrator.store.store import Store


def make(context):
    yield Shard("numbers", {"values": np.arange(100_000)})


def read(context, numbers):
    values = numbers[0]["values"]
    context.summary |= {"total": int(values.sum()), "shared_memory": not values.flags.writeable}
    yield from ()


def look(context, label):
    import ray

    loaded = []
    context.resident("model", "the same", lambda: loaded.append(True))
    context.summary |= {"pid": os.getpid(), "gpus": list(map(str, ray.get_gpu_ids())), "loaded": bool(loaded)}
    yield from ()


def run_out_of_memory_once(context, attempts=[]):  # noqa: B006
    import torch

    attempts.append(True)
    if len(attempts) == 1:
        raise torch.OutOfMemoryError("no room")
    context.summary["attempts"] = len(attempts)
    yield from ()


def die(context):
    os._exit(1)


def break_the_device(context):
    raise RuntimeError("device-side assert triggered")


def meet(context, folder, own):
    """Ends only once the other is running too."""
    import ray

    Path(folder, own).touch()
    while not all(Path(folder, name).exists() for name in "ab"):
        time.sleep(0.05)
    context.summary["gpus"] = list(map(str, ray.get_gpu_ids()))
    yield from ()


def free_gpus():
    import ray

    deadline = time.monotonic() + 30
    while ray.available_resources().get("GPU") != 1 and time.monotonic() < deadline:
        time.sleep(0.1)
    return ray.available_resources().get("GPU")


def main(folder):
    import ray

    from orchestrator.engine.engine import Engine

    store = Store(str(folder / "store"))
    store.create()
    engine, seen = Engine(store, (), Resources(), threads=1), {}

    def run(label, function, actor, **inputs):
        step = Step(function, f"engine_probe:{function}", actor, {"label": label} if function == "look" else {}, inputs)
        engine.submit([step])
        if manifest := ray.get(engine.coordinator.outcome.remote(step.id)).manifest:
            seen[label] = manifest.summary
        return step

    maker = run("maker", "make", "task")
    shutil.rmtree(folder / "store" / "blobs")
    run("reader", "read", "segmentor", numbers=maker["numbers"])
    for kind in ("vlm", "generator", "segmentor"):
        run(kind, "look", kind)
    run("vlm again", "look", "vlm")
    run("hungry", "run_out_of_memory_once", "segmentor")
    run("vlm after", "look", "vlm")
    run("killed", "die", "generator")
    run("after the kill", "look", "generator")
    os.kill(seen["after the kill"]["pid"], signal.SIGKILL)
    run("after an idle death", "look", "generator")
    run("broken", "break_the_device", "generator")
    run("after the break", "look", "generator")
    engine.close()
    seen["free gpus"] = free_gpus()

    engine = Engine(store, (), Resources(generator=Needs(gpus=0.5), idle_seconds=1), threads=1)
    halves = [Step("meet", "engine_probe:meet", "generator", {"folder": str(folder), "own": own}) for own in "ab"]
    engine.submit(halves)
    seen["halves"] = [ray.get(engine.coordinator.outcome.remote(half.id)).manifest.summary for half in halves]
    seen["free while idle"] = free_gpus()
    engine.close()
    (folder / "seen.json").write_text(json.dumps(seen))


if __name__ == "__main__":
    with ray_session():
        main(Path(sys.argv[1]))
