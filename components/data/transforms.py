"""From a full-resolution sample to the augmented crop that a network trains on."""

from collections.abc import Sequence
from dataclasses import replace

import numba
import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.spatial.transform import Rotation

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
    coord = _move(sample.coord.take(rows, axis=0), turn, augment, rng)

    grid = voxelise(coord, voxel_size, rng=rng)
    kept = _around_random_point(coord[grid.picks], max_voxels, rng)
    picks = grid.picks[kept]
    crop = sample.take(rows[picks])
    colour = _recolour(crop.color, augment, rng)
    # Heights stay as they are, since a network may read them.
    coord = coord[picks] - foot(coord[picks]) * np.array([1, 1, 0], dtype=np.float32)
    return replace(crop, coord=coord, color=colour, normal=crop.normal @ turn), grid.cells[kept]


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


def _move(coord: np.ndarray, turn: np.ndarray, augment: Augment, rng: np.random.Generator) -> np.ndarray:
    coord = coord @ (turn * np.float32(rng.uniform(1 - augment.scale, 1 + augment.scale)))
    if augment.jitter:
        coord += np.float32(augment.jitter) * rng.standard_normal(coord.shape, dtype=np.float32).clip(-4, 4)
    if rng.random() < augment.elastic:
        for cell, strength in augment.elastic_passes:
            distort(coord, cell, strength, rng)
    return coord


def distort(coord: np.ndarray, cell: float, strength: float, rng: np.random.Generator) -> None:
    """Shift (N, 3) points, in place, along a smooth random field."""
    low, high = bounds(coord)
    field = rng.standard_normal((*((high - low) // cell).astype(int) + 4, 3), dtype=np.float32)
    for axis in (0, 1, 2) * 2:
        field = uniform_filter1d(field, 3, axis=axis, mode="constant")
    _add_trilinear(coord, field * np.float32(strength), low - np.float32(cell), cell)


@numba.njit(cache=True, nogil=True)
def _add_trilinear(coord: np.ndarray, field: np.ndarray, corner: np.ndarray, cell: float) -> None:
    for point in range(len(coord)):
        x = (coord[point, 0] - corner[0]) / cell
        y = (coord[point, 1] - corner[1]) / cell
        z = (coord[point, 2] - corner[2]) / cell
        for i in range(int(x), int(x) + 2):
            for j in range(int(y), int(y) + 2):
                for k in range(int(z), int(z) + 2):
                    weight = (1 - abs(x - i)) * (1 - abs(y - j)) * (1 - abs(z - k))
                    for axis in range(3):
                        coord[point, axis] += weight * field[i, j, k, axis]


def _around_random_point(coord: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return the sorted indices of the `count` points nearest to a random one."""
    if len(coord) <= count:
        return np.arange(len(coord))
    offset = coord - coord[rng.integers(len(coord))]
    return np.sort(np.argpartition(np.einsum("ij,ij->i", offset, offset), count)[:count])


def _recolour(color: np.ndarray, augment: Augment, rng: np.random.Generator) -> np.ndarray:
    color = color.astype(np.float32)
    if rng.random() < augment.contrast:
        low, high = bounds(color)
        stretched = np.where(high > low, (color - low) * 255 / np.maximum(high - low, 1), color)
        color += rng.random() * (stretched - color)
    if rng.random() < COLOUR_CHANCE:
        color = (color + rng.uniform(-1, 1, 3).astype(np.float32) * augment.colour_shift).clip(0, 255)
    if rng.random() < COLOUR_CHANCE:
        color = (color + rng.standard_normal(color.shape, dtype=np.float32) * augment.colour_noise).clip(0, 255)
    return color
