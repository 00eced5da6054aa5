"""GFS-VL's augmentation and voxelising in plain numpy and SciPy.

Like `training_crop`, it works in float32, and leaves colours and normals until the points have been chosen. Given the
same `noise`, it draws the same numbers, so that the two can be compared.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.ndimage import map_coordinates, uniform_filter
from scipy.spatial.transform import Rotation

from components.data.sample import Sample
from components.data.settings import Augment

Noise = Callable[[tuple[int, ...], np.random.Generator], np.ndarray]
RANK_BITS = 24


def gaussian(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    return rng.standard_normal(shape, dtype=np.float32)


def plain_crop(
    sample: Sample,
    augment: Augment,
    voxel_size: float,
    max_voxels: int,
    rng: np.random.Generator,
    noise: Noise = gaussian,
) -> tuple[Sample, np.ndarray]:
    rows = np.arange(len(sample.coord))
    if rng.random() < augment.dropout:
        rows = np.sort(rng.choice(rows, int(len(rows) * 0.8), replace=False, shuffle=False))
    angles = rng.uniform(-1, 1, 3) * np.radians([180, augment.tilt, augment.tilt]) * (rng.random(3) < augment.rotate)
    mirror = np.where(rng.random(3) < [augment.mirror, augment.mirror, 0], -1, 1)
    turn = (Rotation.from_euler("zxy", angles).as_matrix().T * mirror).astype(np.float32)
    scale = rng.uniform(1 - augment.scale, 1 + augment.scale)
    coord = sample.coord.take(rows, axis=0) @ (turn * np.float32(scale))
    coord += augment.jitter * noise(coord.shape, rng).clip(-4, 4)
    # (3, N), since numpy is slow on rows of three.
    axes = np.ascontiguousarray(coord.T)
    if rng.random() < augment.elastic:
        for cell, strength in augment.elastic_passes:
            axes += strength * _elastic(axes, cell, rng, noise)

    cells = ((axes - axes.min(axis=1, keepdims=True)) / voxel_size).astype(np.int32)
    keys = np.ravel_multi_index(tuple(cells), cells.max(axis=1) + 1)
    order = np.argsort(keys << RANK_BITS | (rng.random(len(keys), dtype=np.float32) * 2**RANK_BITS).astype(np.int64))
    picks = order[np.diff(keys[order], prepend=-1) > 0]
    if len(picks) > max_voxels:
        distance = np.square(axes.take(picks, axis=1) - axes[:, picks[rng.integers(len(picks))], None]).sum(axis=0)
        picks = picks[np.sort(np.argpartition(distance, max_voxels)[:max_voxels])]

    crop, axes = sample.take(rows[picks]), axes.take(picks, axis=1)
    axes[:2] -= (axes[:2].min(axis=1, keepdims=True) + axes[:2].max(axis=1, keepdims=True)) / 2
    colour = _recolour(crop.color.astype(np.float32), augment, rng)
    return replace(crop, coord=axes.T.copy(), color=colour, normal=crop.normal @ turn), cells.T[picks]


def _elastic(axes: np.ndarray, cell: float, rng: np.random.Generator, noise: Noise) -> np.ndarray:
    """`map_coordinates` is quicker than the `RegularGridInterpolator` that GFS-VL uses."""
    low, high = axes.min(axis=1), axes.max(axis=1)
    field = noise((*((high - low) // cell).astype(int) + 4, 3), rng)
    for _ in range(2):
        field = uniform_filter(field, (3, 3, 3, 1), mode="constant")
    position = (axes - low[:, None]) / cell + 1
    return np.stack([map_coordinates(field[..., axis], position, order=1) for axis in range(3)])


def _recolour(color: np.ndarray, augment: Augment, rng: np.random.Generator) -> np.ndarray:
    if rng.random() < augment.contrast:
        low, high = color.min(axis=0), color.max(axis=0)
        color += rng.random() * ((color - low) * 255 / np.maximum(high - low, 1) - color)
    if rng.random() < 0.95:
        color = (color + rng.uniform(-1, 1, 3).astype(np.float32) * augment.colour_shift).clip(0, 255)
    if rng.random() < 0.95:
        color = (color + rng.standard_normal(color.shape, dtype=np.float32) * augment.colour_noise).clip(0, 255)
    return color
