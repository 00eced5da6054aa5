"""Reading each format, copying it with labels, and converting to it."""

from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import get_args

import numpy as np

from benchmarks.scans import scan
from benchmarks.survey.growth import grown
from benchmarks.timing import Row, Work
from components.data.formats.read import read_scan
from components.data.formats.settings import Format
from components.data.formats.write import suffix_for, write_labelled
from tests.releases import write_floor
from tests.scan_files import SAVERS, save

POINTS = 500_000
PLY = ["ply", "format ascii 1.0", "element vertex {0}", *(f"property float {axis}" for axis in "xyz")]
PLY += [*(f"property uchar {channel}" for channel in ("red", "green", "blue")), "end_header"]
PCD = ["VERSION 0.7", "FIELDS x y z r g b", "SIZE 4 4 4 1 1 1", "TYPE F F F U U U", "COUNT 1 1 1 1 1 1", "WIDTH {0}"]
PCD += ["HEIGHT 1", "VIEWPOINT 0 0 0 1 0 0 0", "POINTS {0}", "DATA ascii"]
ASCII = {"ascii.ply": PLY, "ascii.pcd": PCD}


@cache
def saved(folder: Path, kind: str, points: int) -> Path:
    path, scene = folder / f"{points}.{kind}", scan(points)
    if kind in ASCII:
        header = "".join(f"{line.format(points)}\n" for line in ASCII[kind])
        path.write_text(header + saved(folder, "xyz", points).read_text())
    elif kind == "mesh.ply":
        write_floor(path, points // 100, 100, 0.02)
    elif kind == "bin":
        np.pad(scene.coord, ((0, 0), (0, 1))).tofile(path)
    else:
        save(path, scene.coord.astype(np.float64), scene.color)
    return path


def _reading(folder: Path, kind: str, points: int) -> Work:
    return partial(read_scan, saved(folder, kind, points))


def _writing(folder: Path, kind: str, wanted: Format | None, points: int) -> Work:
    source, rng = saved(folder, kind, points), np.random.default_rng(0)
    labels = rng.integers(20, size=points, dtype=np.int32), rng.random(points, dtype=np.float32)
    return partial(write_labelled, source, folder / f"labelled{suffix_for(source, wanted)}", wanted, [labels])


def rows(folder: Path) -> Iterator[Row]:
    for kind in (*(suffix[1:] for suffix in SAVERS), *ASCII, "mesh.ply", "bin"):
        yield grown(f"read {kind}", partial(_reading, folder, kind), POINTS)
        yield grown(f"copy {kind}", partial(_writing, folder, kind, None), POINTS)
    for wanted in get_args(Format):
        yield grown(f"write {wanted}", partial(_writing, folder, "npz", wanted), POINTS)
