"""Ways to run an experiment from a benchmark or a test: as users do, or step by step in this process."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch

from orchestrator.engine.execute import Job, StepContext, execute
from orchestrator.graph.ledger import Ledger
from orchestrator.graph.manifest import Manifest
from orchestrator.graph.plan import key_of, plan
from orchestrator.graph.step import Step, walk
from orchestrator.search.course import Course
from orchestrator.search.study import Study
from orchestrator.store.store import Store

ROOT = Path(__file__).parents[1]
# A developer's own cluster, store and server must never be touched.
OUTSIDE_SETTINGS = ("RAY_ADDRESS", "ANYSHOT3D_STORE", "MLFLOW_TRACKING_URI", "MLFLOW_EXPERIMENT_NAME")


def start_run(workdir: Path, name: str, *arguments: object, env: dict[str, str] | None = None) -> subprocess.Popen:
    command = [
        sys.executable,
        "-m",
        "orchestrator",
        "run",
        *map(str, arguments),
        f"name={name}",
        f"--workdir={workdir}",
    ]
    own = {variable: value for variable, value in os.environ.items() if variable not in OUTSIDE_SETTINGS}
    return subprocess.Popen(command, cwd=ROOT, env=own | (env or {}), stdout=subprocess.DEVNULL)


def results_of(process: subprocess.Popen, workdir: Path, name: str) -> dict[str, Any]:
    if process.wait():
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return json.loads((workdir / "runs" / name / "results.json").read_text())


def run_command(workdir: Path, name: str, *arguments: object) -> dict[str, Any]:
    return results_of(start_run(workdir, name, *arguments), workdir, name)


def memory_of(process: subprocess.Popen) -> np.ndarray:
    """Return (samples, 2): the proportional set size of the driver, and of all that it started with it."""
    driver, samples = psutil.Process(process.pid), []
    while process.poll() is None:
        with suppress(psutil.Error):
            sizes = [own.memory_full_info().pss for own in (driver, *driver.children(recursive=True))]
            samples.append((sizes[0], sum(sizes)))
        time.sleep(1)
    return np.array(samples)


class InProcess:
    """Runs a graph's steps one after another, as the workers do, but with no Ray."""

    def __init__(self, folder: Path, device: str = "cpu") -> None:
        torch.set_num_threads(1)
        self.store, self.device = Store(str(folder)), device
        self.models: dict[str, tuple[Hashable, Any]] = {}
        self.computed: list[str] = []

    def __call__(self, target: Step, context: Callable[..., StepContext] = StepContext) -> Manifest:
        manifests: dict[str, Any] = {}
        for step in walk([target]):
            inputs = {name: manifests[output.step.id] for name, output in step.inputs.items()}
            key = key_of(step, inputs)
            if self.store.manifest(key) is None:
                job = Job.of(step, key, inputs, self.store, checkpoint_seconds=300)
                list(execute(context(job, self.device, models=self.models), lru_cache(256)(self.store.read_blob)))
                self.computed.append(step.name)
            manifests[step.id] = self.store.manifest(key)
        return manifests[target.id]

    def take_course(self, study: Study, keeps_history: bool = True) -> Course:
        """Make a whole run: its searches and its tests."""
        ledger = Ledger()

        def look_up(steps: list[Step]) -> None:
            for step in steps:
                if step.id not in ledger.outcomes:
                    self(step)
            ledger.add(plan(steps, self.store))

        course = Course(study, ledger, self.store, look_up, keeps_history)
        course.advance()
        return course
