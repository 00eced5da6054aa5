"""The mix for surveys and for examples that were cut out: small patches, set down on the ground where they land."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from components.data.sample import Sample
from components.data.scene import Scene
from components.data.support import Shot
from components.fewshot.pasting import Examples, shifted
from components.fewshot.settings import LocalSettings
from components.sparse.voxels import bounds

CLEARANCE = 0.2
"""Metres above the ground, up to which the scene's own points stay under a patch."""
LOW_PERCENTILE = 2
QUARTER_TURN = np.array([[0, 1, 0], [-1, 0, 0], [0, 0, 1]], dtype=np.float32)


class LocalPatches:
    within_region = True

    def __init__(self, settings: LocalSettings, shots: Sequence[Shot], scenes: Sequence[Scene]) -> None:
        self.examples = Examples(shots, scenes, settings.blocks)
        self.reach, self.decoys = settings.size / 2, settings.decoys

    def __call__(self, sample: Sample, rng: np.random.Generator) -> Sample:
        patches = []
        for support, shot in self.examples.draw(self.examples.classes(rng), rng):
            # An object that was cut out is pasted whole, whatever its size.
            is_cut_out = len(shot.rows) == len(support.coord)
            patches.append(support if is_cut_out else self._around(support, support.coord[rng.choice(shot.rows)]))
        patches += [self._around(sample, rng.choice(sample.coord)) for _ in range(self.decoys)]
        kept, placed = np.ones(len(sample.coord), dtype=bool), []
        for patch in patches:
            turn = np.linalg.matrix_power(QUARTER_TURN, int(rng.integers(4)))
            patch = replace(patch, coord=patch.coord @ turn, normal=patch.normal @ turn)
            spot = rng.choice(sample.coord)
            ground = _ground(self._around(sample, spot))
            middle = bounds(patch.coord).mean(axis=0)
            placed.append(shifted(patch, np.array([*spot[:2] - middle[:2], ground - _ground(patch)])))
            low, high = bounds(placed[-1].coord)
            low[2] = max(low[2], ground + CLEARANCE)
            kept &= ((sample.coord < low) | (sample.coord > high)).any(axis=1)
        return Sample.join([sample.take(np.flatnonzero(kept)), *placed])

    def _around(self, sample: Sample, centre: np.ndarray) -> Sample:
        x, y, _ = sample.coord.T
        return sample.take(np.flatnonzero(np.maximum(np.abs(x - centre[0]), np.abs(y - centre[1])) <= self.reach))


def _ground(patch: Sample) -> float:
    """Return the z of the ground under a patch."""
    if patch.above_ground is None:
        return float(np.percentile(patch.coord[:, 2], LOW_PERCENTILE))
    return float(np.median(patch.coord[:, 2] - patch.above_ground))
