"""Overlapping windows of a large scene, to train on."""

from collections.abc import Iterator

import numpy as np

# In metres.
VOXEL, WINDOW, STRIDE = 0.01, 6.0, 3.0
MIN_POINTS = 10_000


def chunks(coord: np.ndarray, min_points: int = MIN_POINTS) -> Iterator[np.ndarray]:
    """Yield the rows of each window of (N, 3) points, with one point a voxel. The windows cover the whole scene."""
    position = coord - coord.min(axis=0).astype(np.float64)
    cells = (position / VOXEL).astype(np.int64)
    rows = np.unique(np.ravel_multi_index(tuple(cells.T), cells.max(axis=0) + 1), return_index=True)[1]
    width, depth = position[rows, :2].max(axis=0)
    for strip in _windows(rows, position[:, 0], width):
        yield from (np.sort(inside) for inside in _windows(strip, position[:, 1], depth) if len(inside) >= min_points)


def _windows(rows: np.ndarray, along: np.ndarray, extent: float) -> Iterator[np.ndarray]:
    """Yield the rows in each window along one axis. The last is the first to reach past the far end."""
    rows = rows[along[rows].argsort()]
    starts = STRIDE * np.arange(max(1, (extent - WINDOW) // STRIDE + 2))
    return (rows[first:last] for first, last in along[rows].searchsorted([starts, starts + WINDOW]).T)
