"""The commands that must answer at once: `--help`, and `plan` on a dataset of ScanNet's size that it has seen."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from benchmarks.runs import ROOT
from benchmarks.survey.growth import FACTOR, Call, call, grown_command
from benchmarks.timing import Row
from tests.datasets import SCENES, write_benchmark

HELP_SECONDS, PLAN_SECONDS = 1.0, 2.0
COUNT = 1500
EXPERIMENTS = {
    "plan": "sweep_scannet200.yaml",
    "plan gfs_vl": "gfs_vl/scannet200.yaml",
    "plan table2": "gfs_vl/table2.yaml",
}


def write_scenes(root: Path, count: int) -> Path:
    """A fifth are for validation. Their size does not matter, since `plan` opens no file that it knows."""
    own = SCENES["scannet200"]
    write_benchmark("scannet200", root)
    for number in range(len(own), count):
        scene = root / ("train" if number % 5 else "val") / f"scene{number:04}_00"
        shutil.copytree(root / own[0], scene, copy_function=os.link)
    return root


def _plan(folder: Path, experiment: str, root: Path) -> Call:
    return call("plan", ROOT / "experiments" / experiment, f"data.root={root}", f"--workdir={folder / 'work'}")


def rows(folder: Path) -> Iterator[Row]:
    yield min(call("--help") for _ in range(3)).against("--help", HELP_SECONDS, "the target")
    roots = [write_scenes(folder / str(count), count) for count in (COUNT // FACTOR, COUNT)]
    yield grown_command("plan, first", *(_plan(folder, EXPERIMENTS["plan"], root) for root in roots))
    for name, experiment in EXPERIMENTS.items():
        yield min(_plan(folder, experiment, roots[1]) for _ in range(2)).against(name, PLAN_SECONDS, "the target")
