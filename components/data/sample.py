"""A training sample: points that may come from several scenes, and remember where from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from components.data.scene import Scene


@dataclass(frozen=True)
class Sample:
    coord: np.ndarray
    """(N, 3) float32."""
    color: np.ndarray
    """(N, 3), from 0 to 255."""
    normal: np.ndarray
    """(N, 3) float32."""
    label: np.ndarray
    """(N,) int16: the given label, or -1."""
    scene: np.ndarray
    """(N,) int32: the training scene that the point is from."""
    row: np.ndarray
    """(N,) int32: its index in that scene."""
    pasted: np.ndarray
    """(N,) bool: whether a mix brought it in."""
    intensity: np.ndarray | None = None
    """(N,) float32, where the scenes have it."""
    above_ground: np.ndarray | None = None
    """(N,) float32, likewise. It stays as it was in the point's own scene."""

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """The fields that it has."""
        return {name: field for name, field in vars(self).items() if field is not None}

    @classmethod
    def of(cls, scene: Scene, label: np.ndarray, index: int) -> "Sample":
        """Return the whole of training scene number `index`."""
        size = len(scene)
        origin = {"scene": np.full(size, index, dtype=np.int32), "row": np.arange(size, dtype=np.int32)}
        return cls(**scene.arrays, label=label, **origin, pasted=np.zeros(size, dtype=bool))

    @classmethod
    def join(cls, samples: Sequence["Sample"]) -> "Sample":
        return cls(**{name: np.concatenate([sample.arrays[name] for sample in samples]) for name in samples[0].arrays})

    def take(self, rows: np.ndarray, **given: np.ndarray) -> "Sample":
        """Return the points at the indices `rows`, with the fields that are `given` in place of their own."""
        taken = {name: field.take(rows, axis=0) for name, field in self.arrays.items() if name not in given}
        return Sample(**taken, **given)
