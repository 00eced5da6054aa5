"""Each step of the main recipe: on rooms with ten times the points and the voxels, and on ten times the rooms."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from benchmarks.runs import ROOT, InProcess
from benchmarks.survey.growth import FACTOR, cpu_seconds
from benchmarks.timing import Row
from orchestrator.graph.step import walk
from orchestrator.search.expand import read_study
from orchestrator.store.digests import FileDigests

TINY = ROOT / "tests" / "tiny.yaml"
BRIEF = ("vlm.training.epochs=4", "pretrain.epochs=2", "finetune.epochs=2")


def denser(times: int) -> list[str]:
    voxel = 0.2 / times**0.5
    crops = [f"{training}.crop={1000 * times}" for training in ("pretrain", "finetune", "vlm.training")]
    return [f"data.points={6000 * times}", f"segmentor.voxel_size={voxel}", f"vlm.network.voxel_size={voxel}", *crops]


def more(times: int) -> list[str]:
    return [f"data.{split}={count * times}" for split, count in {"train": 4, "tune": 1, "test": 1, "vlm": 2}.items()]


def seconds_of_steps(store: Path, variants: Mapping[str, Sequence[str]], size: Sequence[str]) -> dict[str, float]:
    """Return the CPU seconds by variant and step. One that variants share counts for the first."""
    here, seconds, digests = InProcess(store), defaultdict[str, float](float), FileDigests(None)
    for name, overrides in variants.items():
        study = read_study(TINY, ["search=null", *BRIEF, *overrides, *size], digests)
        pipeline = study.trials[0].pipeline
        for step in walk(filter(None, [pipeline.score, pipeline.test])):
            done, took = len(here.computed), cpu_seconds(partial(here, step))
            if len(here.computed) > done:
                seconds[step.name if step.name.startswith(name) else f"{name} {step.name}"] += took
    return seconds


def compared(small: dict[str, float], large: dict[str, float]) -> Iterator[Row]:
    return (Row(name, seconds, FACTOR * small[name]) for name, seconds in large.items())


def rows(folder: Path) -> Iterator[Row]:
    seconds_of_steps(folder / "imports", {"first": ()}, more(1))
    for name, size in {"dense": denser, "many": more}.items():
        small, large = (seconds_of_steps(folder / f"{name}{times}", {name: ()}, size(times)) for times in (1, FACTOR))
        yield from compared(small, large)
