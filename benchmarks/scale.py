"""The engine at scale, through the command line: 64 logical GPUs, and ten times ScanNet's scenes."""

import json
import tempfile
import time
from pathlib import Path

from benchmarks.runs import ROOT, memory_of, results_of, start_run
from benchmarks.timing import Row
from orchestrator.engine.cluster import ray_session

EXPERIMENT = Path(__file__).with_name("scale.yaml")
GPUS = 64
TARGET_SHARE = 0.9
USUAL_SCENES = 1200
# One small machine would take minutes to load torch for 64 actors, which a cluster does side by side. No step uses it.
NO_TORCH = """
import sys, unittest.mock
sys.modules[__name__] = unittest.mock.MagicMock(OutOfMemoryError=MemoryError, __spec__=__spec__)
"""


def busy() -> list[Row]:
    """From the start of the first step on a GPU to the end of the last."""
    with tempfile.TemporaryDirectory(prefix="anyshot3d-benchmark-") as name, ray_session(cpus=GPUS, gpus=GPUS):
        import ray

        folder = Path(name)
        (folder / "torch.py").write_text(NO_TORCH)
        job = {"runtime_env": {"env_vars": {"PYTHONPATH": f"{folder}:{ROOT}"}}}
        env = {"RAY_ADDRESS": ray.get_runtime_context().gcs_address, "RAY_JOB_CONFIG_JSON_ENV_VAR": json.dumps(job)}
        process = start_run(folder, "busy", EXPERIMENT, "recipe.one_kind=true", env=env)
        results = results_of(process, folder, "busy")
    assert [trial["state"] for trial in results["trials"]] == ["finished"] * 1000
    steps = [step for step in results["steps"] if step["actor"] != "task"]
    span = max(step["ended"] for step in steps) - min(step["ended"] - step["took"] for step in steps)
    work = sum(step["took"] for step in steps) / GPUS
    note = (
        f"{work / span:.1%} busy, or {work / results['wall_seconds']:.1%} of the whole command. The peer is the target."
    )
    return [Row("busy_gpus", span, work / TARGET_SHARE, note=note)]


def scenes() -> list[Row]:
    (few, small), (many, large) = (_timed(count) for count in (USUAL_SCENES, 10 * USUAL_SCENES))
    note = f"The peer is ten times the usual scenes' time. The driver's peak goes from {small:.0f} to {large:.0f} MiB."
    return [Row("many_scenes", many, 10 * few, note=note)]


def _timed(count: int) -> tuple[float, float]:
    small = "recipe.finetune_seconds=0", "labels.tau=0.6", "labels.delta=0.9", "resources.gpus=0"
    with tempfile.TemporaryDirectory(prefix="anyshot3d-benchmark-") as name:
        began = time.monotonic()
        process = start_run(Path(name), "scenes", EXPERIMENT, *small, f"data.train={count}")
        driver = memory_of(process)[:, 0]
        results_of(process, Path(name), "scenes")
        return time.monotonic() - began, driver.max() / 2**20


def run() -> list[Row]:
    return scenes() + busy()
