"""Cuts a scan into tiles that overlap. The cuts depend on its shape alone, and not on its place or its order."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

CELL = 32
"""Voxels along a cell's side. Tiles are made of whole cells, so their coarser levels line up as in the whole scan."""
CELL_VOXELS = 3 * CELL**2
"""About the most voxels that surfaces fill in a cell."""
POINTS_A_VOXEL = 10
"""This many points take about the memory that one voxel takes in a network."""
LONGEST = 256
"""Cells along a tile's side, at most, which keeps float32 far finer than a voxel."""
OVERLAP_UPRIGHT = 8
"""Cells above and below a tile. Only a stray point makes tiles lie above one another."""


@dataclass(frozen=True)
class Runs:
    """Where the points of each cell are kept. A cell has one run for each block of the scan that reaches it."""

    cell: np.ndarray
    """(R, 3) int64."""
    start: np.ndarray
    count: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Runs":
        return Runs(self.cell[rows], self.start[rows], self.count[rows])


@dataclass(frozen=True)
class Tile:
    runs: Runs
    """First those that the tile labels, and then those around them that it only sees."""
    own: int
    """How many it labels."""


def tiles(runs: Runs, voxels: int, overlap: int) -> Iterator[Tile]:
    """Yield tiles that label each run once. Each labels about `voxels` at most, and sees `overlap` cells further."""
    runs = runs.take(np.lexsort(runs.cell.T[::-1]))
    if not len(runs.cell):
        return
    firsts = first_of_each(runs.cell)
    points, along = np.add.reduceat(runs.count, firsts), runs.cell[:, 0].copy()
    weights = np.minimum(points, CELL_VOXELS) + points / POINTS_A_VOXEL
    margin = np.array([overlap, overlap, OVERLAP_UPRIGHT])
    for low, high in _boxes(runs.cell[firsts], weights, voxels):
        near = runs.take(slice(*along.searchsorted([low[0] - overlap, high[0] + overlap + 1])))
        near = near.take(_within(near.cell, low - margin, high + margin))
        own = _within(near.cell, low, high)
        yield Tile(near.take(np.lexsort((near.start, ~own))), int(own.sum()))


def first_of_each(cells: np.ndarray) -> np.ndarray:
    """Return the rows of (N, 3) cells, N > 0, that differ from the row before."""
    changed = cells[1:] != cells[:-1]
    return np.flatnonzero(np.append(True, changed[:, 0] | changed[:, 1] | changed[:, 2]))


def _boxes(cells: np.ndarray, weights: np.ndarray, most: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Halve the cells until each part is light and short, and yield each part's lowest and highest cell."""
    low, high = cells.min(axis=0), cells.max(axis=0)
    sides = high - low
    if sides.max() >= LONGEST:
        axis = sides.argmax()
        last = (low[axis] + high[axis]) // 2
    elif weights.sum() > most and sides[:2].any():
        axis = sides[:2].argmax()
        below = np.bincount(cells[:, axis] - low[axis], weights).cumsum()[:-1]
        last = low[axis] + np.abs(below - weights.sum() / 2).argmin()
    else:
        yield low, high
        return
    for half in (cells[:, axis] <= last, cells[:, axis] > last):
        yield from _boxes(cells[half], weights[half], most)


def _within(cells: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return np.asarray(((cells >= low) & (cells <= high)).all(axis=1))
