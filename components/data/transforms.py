"""From a full-resolution sample to the augmented crop that a network trains on."""

from collections.abc import Sequence

import numba
import numpy as np
from scipy.spatial.transform import Rotation

from components.data.elastic import distort
from components.data.noise import add_noise
from components.data.sample import Sample
from components.data.settings import Augment, Region
from components.sparse.voxels import bounds, voxelise

DROPPED_SHARE = 0.2
COLOUR_CHANCE = 0.95


def training_crop(
    sample: Sample, augment: Augment, voxel_size: float, max_voxels: int, rng: np.random.Generator
) -> tuple[Sample, np.ndarray]:
    """Return an augmented crop with one point in each voxel, and its (M, 3) cells.

    Only positions decide which points are kept, so the other fields are changed afterwards, on far fewer points.
    """
    rows = np.arange(len(sample.coord))
    if rng.random() < augment.dropout and len(rows) > 1:
        rows = np.sort(rng.choice(rows, int(len(rows) * (1 - DROPPED_SHARE)), replace=False, shuffle=False))
    turn = _random_turn(augment, rng)
    coord = _move(sample.coord, rows, turn, augment, rng)

    picks, cells = _some_voxels(coord, voxel_size, max_voxels, rng)
    rows, coord = rows.take(picks), _taken(coord, picks, np.float32)
    # Heights stay as they are, since a network may read them.
    for column, middle in zip(coord.T[:2], foot(coord)[:2], strict=True):
        column -= middle
    colour = _recolour(_taken(sample.color, rows, np.float32), augment, rng)
    return sample.take(rows, coord=coord, color=colour, normal=_turned(sample.normal, rows, turn)), cells


def cut(sample: Sample, region: Region, rng: np.random.Generator) -> Sample:
    centres = np.arange(len(sample.coord))
    if region.balanced and len(present := np.flatnonzero(np.bincount(sample.label + 1)[1:])):
        centres = np.flatnonzero(sample.label == rng.choice(present))
    x, y, z = np.abs(sample.coord - sample.coord[rng.choice(centres)]).T
    distance = np.maximum(x, y) if region.shape == "pillar" else np.sqrt(x * x + y * y + z * z)
    return sample.take(np.flatnonzero(distance <= region.size / 2))


def overlay(crops: Sequence[tuple[Sample, np.ndarray]]) -> tuple[Sample, np.ndarray]:
    """Return crops as one cloud, centre on centre and floor on floor (Mix3D). The first keeps a voxel that two have."""
    cells = np.concatenate([centred(own.astype(np.float32)) for _, own in crops])
    grid = voxelise(np.floor(cells), 1.0)
    return Sample.join([crop for crop, _ in crops]).take(grid.picks), grid.cells


def foot(coord: np.ndarray) -> np.ndarray:
    """Return the middle of the points' footprint, at the height of the lowest."""
    low, high = bounds(coord)
    return np.array([*(low[:2] + high[:2]) / 2, low[2]], dtype=coord.dtype)


def centred(coord: np.ndarray) -> np.ndarray:
    return coord - foot(coord)


def _random_turn(augment: Augment, rng: np.random.Generator) -> np.ndarray:
    """Return a (3, 3) rotation and mirroring, to multiply row vectors by."""
    angles = rng.uniform(-1, 1, 3) * np.radians([180, augment.tilt, augment.tilt]) * (rng.random(3) < augment.rotate)
    mirror = np.where(rng.random(3) < [augment.mirror, augment.mirror, 0], -1, 1)
    return (Rotation.from_euler("zxy", angles).as_matrix().T * mirror).astype(np.float32)


def _move(
    coord: np.ndarray, rows: np.ndarray, turn: np.ndarray, augment: Augment, rng: np.random.Generator
) -> np.ndarray:
    coord = _turned(coord, rows, turn * np.float32(rng.uniform(1 - augment.scale, 1 + augment.scale)))
    if augment.jitter:
        add_noise(coord, augment.jitter, rng)
    if rng.random() < augment.elastic:
        for cell, strength in augment.elastic_passes:
            distort(coord, cell, strength, rng)
    return coord


@numba.njit(cache=True, nogil=True)
def _taken(triples: np.ndarray, rows: np.ndarray, dtype: type) -> np.ndarray:
    """Return `triples[rows]`. Here and below, numpy would be slow because a row has only three numbers."""
    out: np.ndarray = np.empty((len(rows), 3), dtype=dtype)
    for place in range(len(rows)):
        row = rows[place]
        out[place, 0], out[place, 1], out[place, 2] = triples[row, 0], triples[row, 1], triples[row, 2]
    return out


@numba.njit(cache=True, nogil=True)
def _turned(vectors: np.ndarray, rows: np.ndarray, turn: np.ndarray) -> np.ndarray:
    """Return `vectors[rows] @ turn`."""
    out = np.empty((len(rows), 3), dtype=np.float32)
    # As numbers, which the compiler keeps in registers.
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = turn[0], turn[1], turn[2]
    for place in range(len(rows)):
        row = rows[place]
        x, y, z = vectors[row, 0], vectors[row, 1], vectors[row, 2]
        out[place, 0] = x * xx + y * yx + z * zx
        out[place, 1] = x * xy + y * yy + z * zy
        out[place, 2] = x * xz + y * yz + z * zz
    return out


def _some_voxels(coord: np.ndarray, size: float, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return a random point, and the cell, of each of the `count` voxels nearest to a random one. They stay sorted."""
    grid = voxelise(coord, size, rng=rng)
    if len(grid.picks) <= count:
        return grid.picks, grid.cells
    near = np.zeros(len(grid.picks), dtype=bool)
    near[np.argpartition(_squared_distances(coord, grid.picks, coord[rng.choice(grid.picks)]), count)[:count]] = True
    kept = np.flatnonzero(near)
    return grid.picks.take(kept), _taken(grid.cells, kept, np.int32)


@numba.njit(cache=True, nogil=True)
def _squared_distances(coord: np.ndarray, rows: np.ndarray, centre: np.ndarray) -> np.ndarray:
    out = np.empty(len(rows), dtype=coord.dtype)
    for place, row in enumerate(rows):
        x, y, z = coord[row, 0] - centre[0], coord[row, 1] - centre[1], coord[row, 2] - centre[2]
        out[place] = x * x + y * y + z * z
    return out


def _recolour(color: np.ndarray, augment: Augment, rng: np.random.Generator) -> np.ndarray:
    """Change (N, 3) float32 colours in place, and return them."""
    if rng.random() < augment.contrast:
        blend = rng.random()
        for channel, low, high in zip(color.T, *bounds(color), strict=True):
            if high > low:
                channel += blend * ((channel - low) * 255 / max(high - low, 1) - channel)
    if rng.random() < COLOUR_CHANCE:
        for channel, shift in zip(color.T, rng.uniform(-1, 1, 3).astype(np.float32), strict=True):
            channel += shift * np.float32(augment.colour_shift)
        color.clip(0, 255, out=color)
    if rng.random() < COLOUR_CHANCE:
        color += augment.colour_noise * rng.standard_normal(color.shape, dtype=np.float32)
        color.clip(0, 255, out=color)
    return color
