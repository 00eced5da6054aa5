"""What a trial costs when it trains nothing: 2,000 values of β and ρ, through the command line, with MLflow."""

import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.runs import memory_of, results_of, run_command, start_run
from benchmarks.sweep import EXPERIMENT
from benchmarks.timing import Row

TARGET_SECONDS = 0.15
FIXED = ("labels.tau=0.97", "labels.delta=0.85", "heads.lambda=0.7", "resources.gpus=0")
SPACE = ("search.space.calibration.beta={loguniform: [0.3, 30]}", "search.space.calibration.rho={uniform: [0, 3]}")


def run(trials: int = 2000) -> list[Row]:
    with tempfile.TemporaryDirectory(prefix="anyshot3d-benchmark-") as name:
        folder = Path(name)
        run_command(folder, "trained", EXPERIMENT, *FIXED, "search=null")
        began = time.monotonic()
        process = start_run(folder, "cheap", EXPERIMENT, *FIXED, *SPACE, f"search.trials={trials}")
        memory = memory_of(process)
        results = results_of(process, folder, "cheap")
        seconds = time.monotonic() - began
    assert len({trial["mlflow_run_id"] for trial in results["trials"] if trial["state"] == "finished"}) == trials
    driver, everything = (
        " to ".join(f"{np.median(part) / 2**20:,.0f}" for part in np.array_split(column, 8)[1:7:5])
        for column in memory.T
    )
    note = (
        f"Seconds a trial, start-up and report included; the peer is the target. From the run's second eighth to its "
        f"seventh, the driver holds {driver} MiB, and all its processes {everything} MiB."
    )
    return [Row("cheap_trials", seconds / trials, TARGET_SECONDS, note=note)]
