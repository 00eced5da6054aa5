"""What the mixes share."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from components.data.sample import Sample
from components.data.scene import Scene
from components.data.support import Shot, by_class


class Examples:
    """Draws shots of distinct classes."""

    def __init__(self, shots: Sequence[Shot], scenes: Sequence[Scene], blocks: int) -> None:
        self.by_class = by_class(shots)
        self.blocks = min(blocks, len(self.by_class))
        self.scenes = scenes

    def classes(self, rng: np.random.Generator) -> np.ndarray:
        return rng.choice(len(self.by_class), self.blocks, replace=False)

    def draw(self, classes: np.ndarray, rng: np.random.Generator) -> Iterator[tuple[Sample, Shot]]:
        """Yield a shot of each class with its whole scene, in which only the marked points have a label."""
        for number in classes:
            shot = self.by_class[number][rng.integers(len(self.by_class[number]))]
            scene = self.scenes[shot.scene]
            label = shot.labels(len(scene))
            yield replace(Sample.of(scene, label, shot.scene), pasted=np.ones(len(scene), dtype=bool)), shot


def shifted(sample: Sample, shift: np.ndarray) -> Sample:
    return replace(sample, coord=sample.coord + shift.astype(np.float32))
