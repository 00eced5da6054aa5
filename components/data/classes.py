"""From a dataset's labels to a model's."""

from collections.abc import Iterable, Sequence

import numpy as np

from components.data.scene import UNLABELLED
from components.data.settings import Classes


def class_names(classes: Classes) -> tuple[str, ...]:
    """Return the names in index order."""
    return classes.base + classes.few_shot + classes.distilled + classes.zero_shot


def class_counts(labels: Iterable[np.ndarray], num_classes: int) -> np.ndarray:
    """Return the (scenes, classes) numbers of points."""
    return np.stack([np.bincount(label[label != UNLABELLED], minlength=num_classes) for label in labels])


def relabel(label: np.ndarray, source: Sequence[str], target: Sequence[str]) -> np.ndarray:
    """Turn (N,) indices into `source` into int16 indices into `target`. Classes that it lacks become unlabelled."""
    table = [target.index(name) if name in target else UNLABELLED for name in source]
    # The extra entry is what index -1 reads.
    return np.array([*table, UNLABELLED], dtype=np.int16)[label]
