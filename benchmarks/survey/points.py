"""What is worked out from a scan's points before a network sees them."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.scans import scan
from benchmarks.survey.growth import grown
from benchmarks.timing import Row, Work
from components.data.folder.split import tiles_of
from components.data.formats.columns import scan_of_arrays
from components.data.formats.frame import localise
from components.data.ground import above_ground
from components.data.normals import estimate_normals
from components.data.raw.chunks import chunks
from components.data.spacing import point_spacing

POINTS = 500_000
REPEATS = 10
"""One point in this many is kept, and the others lie at the origin, where some scanners put a missing return."""


def _mostly_repeats(coord: np.ndarray) -> np.ndarray:
    return coord * (np.arange(len(coord)) % REPEATS == 0)[:, None]


WORK: dict[str, Callable[[np.ndarray], Any]] = {
    "normals": estimate_normals,
    "normals of repeats": lambda coord: estimate_normals(_mostly_repeats(coord[: len(coord) // 10])),
    "spacing": point_spacing,
    "above_ground": lambda coord: above_ground(coord, 0.5),
    "chunks": lambda coord: list(chunks(coord)),
    "tiles": lambda coord: tiles_of(coord, np.zeros(3), 2.0),
    "localise": lambda coord: localise(scan_of_arrays(coord)),
}


def _on_scan(work: Callable[[np.ndarray], Any], points: int) -> Work:
    return partial(work, scan(points).coord)


def rows(folder: Path) -> Iterator[Row]:
    for name, work in WORK.items():
        yield grown(name, partial(_on_scan, work), POINTS)
