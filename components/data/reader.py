"""What a dataset provides."""

from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from components.data.settings import Split


class Record(NamedTuple):
    """A scene as its dataset holds it."""

    coord: np.ndarray
    """(N, 3) float32, in metres with z up."""
    color: np.ndarray
    """(N, 3) uint8."""
    label: np.ndarray
    """(N,) indices into the dataset's classes, or -1."""
    normal: np.ndarray | None = None
    """(N, 3) float32, where the dataset has them."""
    intensity: np.ndarray | None = None
    """(N,) float32, as stored."""
    above_ground: np.ndarray | None = None
    """(N,) float32, in metres."""

    def take(self, rows: np.ndarray) -> "Record":
        """Return the points at the indices or under the mask `rows`."""
        return self._replace(**{name: field[rows] for name, field in self._asdict().items() if field is not None})


class Reader(Protocol):
    def names(self, split: Split) -> list[str]:
        """Return the split's scenes in a fixed order, or raise `BadSetting` for what is missing."""

    def files(self, name: str) -> list[Path]:
        """Return every file that `read` opens. Their contents go into the keys."""

    def read(self, name: str) -> Record: ...
