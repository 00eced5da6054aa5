"""The stream of training crops."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from torch import nn

from components.data.sample import Sample
from components.data.scene import Scene
from components.data.transforms import cut, overlay, training_crop
from components.randomness import stream
from components.training.loading import Ahead
from components.training.loop import Losses, Task
from components.training.optimisers import Updater
from components.training.settings import SceneTraining


def on_scenes(batch: Sequence[tuple[Sample, np.ndarray]], names: Sequence[str]) -> str:
    """Return the end of an error message, naming the scenes that a batch is from."""
    indices = np.unique(np.concatenate([crop.scene for crop, _ in batch]))
    return ", on the scenes " + ", ".join(names[index] if names else str(index) for index in indices)


@dataclass(frozen=True)
class Crops:
    """Any step's batch can be made on its own, because each crop is a function of the seed and of its position."""

    scenes: Sequence[Scene]
    labels: Sequence[np.ndarray]
    settings: SceneTraining
    voxel_size: float
    seed: int
    mix: Callable[[Sample, np.random.Generator], Sample] | None = None
    names: Sequence[str] = ()
    """The scenes' names, for error messages."""

    def task(
        self,
        model: nn.Module,
        updaters: Sequence[Updater],
        losses: Callable[[int], Losses],
        ahead: Ahead[Any] | None = None,
    ) -> Task:
        """Return the training that the settings describe. `losses` passes its argument on to `ahead`, or `batch`."""
        steps, groups, precision = self.steps(self.settings.epochs), self.settings.groups, self.settings.precision
        load = (ahead or self.batch).load
        return Task(model, updaters, losses, steps, self.seed, groups, precision, self._describe, load)

    def steps(self, epochs: int) -> int:
        """Return the steps that `epochs` passes take. A batch may span two passes."""
        return -(-epochs * len(self.scenes) // self.settings.batch_size)

    @cached_property
    def batch(self) -> Ahead[list[tuple[Sample, np.ndarray]]]:
        """Gives each crop of a group, counted from the start, with its (M, 3) cells."""
        return Ahead(self._make)

    def augmented(self, sample: Sample, rng: np.random.Generator) -> tuple[Sample, np.ndarray]:
        return training_crop(sample, self.settings.augment, self.voxel_size, self.settings.crop, rng)

    def _make(self, group: int) -> list[tuple[Sample, np.ndarray]]:
        size = self.settings.batch_size // self.settings.groups
        crops = [self._crop(position) for position in range(group * size, (group + 1) * size)]
        if stream(self.seed, "mix3d", group).random() < self.settings.mix3d:
            return [overlay(crops[first : first + 2]) for first in range(0, size, 2)]
        return crops

    def _describe(self, group: int) -> str:
        return on_scenes(self.batch(group), self.names)

    def _crop(self, position: int) -> tuple[Sample, np.ndarray]:
        epoch, place = divmod(position, len(self.scenes))
        index = int(stream(self.seed, "order", epoch).permutation(len(self.scenes))[place])
        rng = stream(self.seed, "crop", position)
        sample = Sample.of(self.scenes[index], self.labels[index], index)
        within_region = getattr(self.mix, "within_region", False)
        if self.mix and not within_region:
            sample = self.mix(sample, rng)
        if self.settings.region:
            sample = cut(sample, self.settings.region, rng)
        if self.mix and within_region:
            sample = self.mix(sample, rng)
        return self.augmented(sample, rng)
