"""Few-shot tasks that are made of base classes."""

from collections.abc import Sequence

import numpy as np

from components.baselines.settings import Episodes
from components.baselines.training import Batch, around
from components.data.classes import class_counts
from components.data.sample import Sample
from components.data.scene import Scene
from components.data.transforms import training_crop
from components.errors import BadInput
from components.randomness import stream
from components.training.crops import on_scenes


class EpisodeStream:
    """Each episode is a function of the seed and of its step."""

    def __init__(
        self,
        scenes: Sequence[Scene],
        labels: Sequence[np.ndarray],
        num_base: int,
        ways: int,
        settings: Episodes,
        voxel_size: float,
        seed: int,
        names: Sequence[str] = (),
    ) -> None:
        self.names = names
        self.scenes, self.labels, self.ways = scenes, labels, ways
        self.settings, self.voxel_size, self.seed = settings, voxel_size, seed
        enough = settings.min_points <= class_counts(labels, num_base).T
        self.holders = {label: np.flatnonzero(row) for label, row in enumerate(enough) if row.sum() > settings.shots}
        if len(self.holders) < ways:
            raise BadInput(
                f"recipe.episodes: an episode needs {ways} base class(es) that each have {settings.min_points} points "
                f"(min_points) in {settings.shots + 1} training scenes (shots, and a query), but {len(self.holders)} do"
            )

    def draw(self, step: int) -> tuple[list[int], Batch]:
        """Return the classes and the crops: the shots of each class in turn, and then a query for each."""
        rng = stream(self.seed, "episode", step)
        classes = rng.choice(list(self.holders), self.ways, replace=False).tolist()
        shots, queries = [], []
        for label in classes:
            indices = rng.choice(self.holders[label], self.settings.shots + 1, replace=False).tolist()
            *own, query = (self._crop(index, label, rng) for index in indices)
            shots += own
            queries.append(query)
        return classes, shots + queries

    def describe(self, step: int) -> str:
        return on_scenes(self.draw(step)[1], self.names)

    def _crop(self, index: int, label: int, rng: np.random.Generator) -> tuple[Sample, np.ndarray]:
        sample = Sample.of(self.scenes[index], self.labels[index], index)
        sample = around(sample, sample.label == label, self.voxel_size, self.settings.crop, rng)
        return training_crop(sample, self.settings.augment, self.voxel_size, self.settings.crop, rng)
