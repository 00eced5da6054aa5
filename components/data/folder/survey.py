"""What planning needs to know of a scan: little enough to remember, so that each is opened once."""

from typing import TypedDict

import numpy as np

from components.data.folder.labelled import Labelled
from components.data.folder.split import tiles_of
from components.data.spacing import point_spacing

MOST_POINTS = 200_000
# Voxels must suit the sparse parts of a scan too, such as what lies far from the scanner.
SPARSE_SHARE = 0.9


class Survey(TypedDict):
    low: list[float]
    high: list[float]
    """The corners of its box, in metres in the file's own frame."""
    points: int
    values: list[tuple[int, int]]
    """Each label value, with its number of points."""
    has_colour: bool
    bright: float | None
    """The 99th percentile of its intensity, if it has any."""
    spacing: float
    """Nine points in ten have a neighbour this near, in metres."""
    step: float
    """As in `Labelled`."""


def survey(scan: Labelled) -> Survey:
    # A strip keeps the spacing of a large scan, where a random sample would not.
    across = np.abs(scan.coord[:, 0] - np.median(scan.coord[:, 0]))
    strip = np.argpartition(across, min(MOST_POINTS, len(across) - 1))[:MOST_POINTS]
    return Survey(
        low=(scan.corner + scan.coord.min(axis=0)).tolist(),
        high=(scan.corner + scan.coord.max(axis=0)).tolist(),
        points=len(scan.coord),
        values=_counted(scan.values[scan.has_value]),
        has_colour=scan.color is not None,
        bright=None if scan.intensity is None else float(np.percentile(scan.intensity, 99)) or None,
        spacing=point_spacing(scan.coord[np.sort(strip)], SPARSE_SHARE),
        step=scan.step,
    )


def tile_values(scan: Labelled, size: float) -> list[tuple[int, int, int, int]]:
    """Return a row for each label value in each tile: the tile's two numbers, the value, and its number of points."""
    tiles, of_point = tiles_of(scan.coord, scan.corner, size)
    values, of_value = np.unique(scan.values[scan.has_value], return_inverse=True)
    pairs = _counted(of_point[scan.has_value] * len(values) + of_value)
    return [(*tiles[pair // len(values)], int(values[pair % len(values)]), count) for pair, count in pairs]


def _counted(values: np.ndarray) -> list[tuple[int, int]]:
    distinct, counts = np.unique(values, return_counts=True)
    return list(zip(distinct.tolist(), counts.tolist(), strict=True))
