"""Heights above the local ground, which mean the same at any altitude and on any slope."""

from itertools import product

import numpy as np

WINDOW = 4
"""Cells on each side of a cell. What is wider than the window, and hides the ground, counts as ground itself."""
REACH = 2 * WINDOW + 1
"""Points further away than this many cells, in x or in y, have no say in a point's height."""
ROW = 2**32


def ground_cell(voxel_size: float) -> float:
    """Return the side of the ground's cells in metres, for a network with such voxels."""
    return max(0.5, 5 * voxel_size)


def above_ground(coord: np.ndarray, cell: float, origin: np.ndarray | None = None) -> np.ndarray:
    """Return the (N,) float32 heights of (N, 3) points above the ground under them.

    The ground is the morphological opening of each cell's lowest point, which removes objects and keeps a slope.
    Pieces of one scan agree if they are given the same `origin`, by default the points' own lowest corner.
    """
    corner = coord[:, :2].min(axis=0) if origin is None else origin[:2]
    x, y = np.floor((coord[:, :2] - corner.astype(np.float64)) / cell).astype(np.int64).T
    # Only occupied cells are kept, so a stray point far away costs nothing.
    keys, of_point = np.unique(x * ROW + y, return_inverse=True)
    ground = np.full(len(keys), np.inf, dtype=coord.dtype)
    np.minimum.at(ground, of_point, coord[:, 2])
    for extreme in (np.minimum, np.maximum):
        before = ground
        for dx, dy in product(range(-WINDOW, WINDOW + 1), repeat=2):
            wanted = keys + (dx * ROW + dy)
            found = keys.searchsorted(wanted).clip(max=len(keys) - 1)
            ground = np.where(keys[found] == wanted, extreme(ground, before[found]), ground)
    return (coord[:, 2] - ground[of_point]).astype(np.float32)
