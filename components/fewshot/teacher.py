"""Teachers give the fine-tuning loop its targets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from torch import Tensor

from components.data.sample import Sample
from components.data.scene import UNLABELLED


class LiveTeacher(Protocol):
    def targets(self, crop: Sample) -> Tensor:
        """Return (N,) int64 labels for a mixed, augmented crop, on the device. A given label is never changed."""


@dataclass(frozen=True)
class CachedTeacher:
    """Looks each point up in the pseudo-labels of the clean, whole scene that it came from. Loader threads do that."""

    labels: Sequence[Mapping[str, np.ndarray]]
    """For each training scene, its `target` labels and, from GFS-VL's teacher, the `selected` ones."""

    def targets(self, crop: Sample) -> np.ndarray:
        target = crop.label.copy()
        for index in np.unique(crop.scene):
            labels = self.labels[index]
            points = np.flatnonzero((crop.scene == index) & (crop.label == UNLABELLED))
            rows = crop.row[points]
            # In GFS-VL selection reaches pasted surroundings, and neither infilling nor base labels do.
            pasted = labels.get("selected", labels["target"])
            target[points] = np.where(crop.pasted[points], pasted[rows], labels["target"][rows])
        return target


Teacher = CachedTeacher | LiveTeacher
