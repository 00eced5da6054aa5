"""What a dataset provides."""

from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from components.data.settings import Split
from components.errors import BadInput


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


def checked(record: Record, name: str, num_classes: int) -> Record:
    """Return what a user's reader gave for the scene `name`. Colour in [0, 1], for one, would train on black."""
    count = len(record.coord)
    forms = {"coord": ((count, 3), np.float32), "color": ((count, 3), np.uint8), "label": ((count,), np.integer)}
    forms |= {"normal": forms["coord"]} | dict.fromkeys(("intensity", "above_ground"), ((count,), np.float32))
    for field, array in record._asdict().items():
        shape, kind = forms[field]
        if array is not None and (array.shape != shape or not np.issubdtype(array.dtype, kind)):
            raise BadInput(
                f"data: `{field}` of {name} must be {shape} {kind.__name__}, got {array.shape} {array.dtype}"
            )
    if len(strays := record.label[(record.label < -1) | (record.label >= num_classes)]):
        raise BadInput(f"data: {name} has the label {strays[0]}, which is neither -1 nor one of {num_classes} classes")
    return record


class Reader(Protocol):
    def names(self, split: Split) -> list[str]:
        """Return the split's scenes in a fixed order, or raise `BadSetting` for what is missing."""

    def files(self, name: str) -> list[Path]:
        """Return every file that `read` opens. Their contents go into the keys."""

    def read(self, name: str) -> Record: ...
