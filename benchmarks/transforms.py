"""Augmenting and voxelising a scan with GFS-VL's settings, against the same in plain numpy and SciPy."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.peers.transforms import plain_crop
from benchmarks.scans import scan
from benchmarks.timing import Row, race
from components.data.noise import add_noise
from components.data.sample import Sample
from components.data.transforms import training_crop
from components.training.settings import SceneTraining

DRAWS = 10
"""A crop's work depends on which changes are drawn, so a round makes this many, and the row gives their mean."""
VOXEL_SIZE = 0.02
SETTINGS = SceneTraining()


def crops(make: Callable[..., tuple[Sample, np.ndarray]], sample: Sample, most: int) -> list[np.ndarray]:
    """Return the rows that each crop keeps."""
    rngs = map(np.random.default_rng, range(DRAWS))
    return [make(sample, SETTINGS.augment, VOXEL_SIZE, most, rng)[0].row for rng in rngs]


def our_noise(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    add_noise(noise := np.zeros(shape, dtype=np.float32), 1, rng)
    return noise


def check_same_points(sample: Sample) -> None:
    """Rounding puts a few points in other voxels. That would move a crop's centre, so nothing is cut off here."""
    sides = (crops(make, sample, len(sample.coord)) for make in (training_crop, partial(plain_crop, noise=our_noise)))
    for ours, theirs in zip(*sides, strict=True):
        shared = np.isin(ours, theirs).sum() / max(len(ours), len(theirs))
        assert shared > 0.995, f"the crops are not close: they share {shared:.1%} of their points"


def same_sizes(found: list[np.ndarray], expected: list[np.ndarray]) -> None:
    """Each side's noise leaves it other draws, which stretch a small crop by up to a tenth. So the totals count."""
    np.testing.assert_allclose(sum(map(len, found)), sum(map(len, expected)), rtol=0.02)


def run(points: int) -> Row:
    sample = Sample.of(scan(points), np.zeros(points, dtype=np.int16), 0)
    ours, peer = (partial(crops, make, sample, SETTINGS.crop) for make in (training_crop, plain_crop))
    row = race("transforms", ours, peer, same_sizes)
    check_same_points(sample)
    return replace(row, ours=row.ours / DRAWS, peer=row.peer / DRAWS)
