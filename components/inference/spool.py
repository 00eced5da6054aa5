"""An array that may be too long for memory."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import SpooledTemporaryFile

import numpy as np
from numpy.typing import DTypeLike

IN_MEMORY_BYTES = 2**26


class Spool:
    """Moves to a nameless file in `folder` as it grows. It is read, not mapped, so that it never counts as memory."""

    def __init__(self, dtype: DTypeLike, folder: Path | None = None) -> None:
        self.dtype, self.length = np.dtype(dtype), 0
        self._file = SpooledTemporaryFile(IN_MEMORY_BYTES, dir=str(folder) if folder else None)  # noqa: SIM115

    def close(self) -> None:
        self._file.close()

    def append(self, values: np.ndarray) -> None:
        self.write(self.length, values)
        self.length += len(values)

    def write(self, start: int, values: np.ndarray) -> None:
        self._file.seek(start * self.dtype.itemsize)
        self._file.write(np.ascontiguousarray(values, self.dtype).view(np.uint8).data)

    def read(self, start: int, count: int) -> np.ndarray:
        return self.gather(np.array([start]), np.array([count]))

    def gather(self, starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Return several runs of rows, one after another."""
        values = np.empty(counts.sum(), self.dtype)
        for start, rows in _joined(starts, counts):
            self._file.seek(start * self.dtype.itemsize)
            self._file.readinto(values[rows].view(np.uint8).data)
        return values

    def scatter(self, starts: np.ndarray, counts: np.ndarray, values: np.ndarray) -> None:
        for start, rows in _joined(starts, counts):
            self.write(start, values[rows])


def _joined(starts: np.ndarray, counts: np.ndarray) -> Iterator[tuple[int, slice]]:
    """Yield where each set of adjoining runs starts in the spool, and its rows among all the runs'."""
    firsts = np.flatnonzero(starts != np.append(-1, (starts + counts)[:-1]))
    edges = np.append((counts.cumsum() - counts)[firsts], counts.sum()).tolist()
    return zip(starts[firsts].tolist(), map(slice, edges, edges[1:]), strict=True)
