"""A point cloud, in Pointcept's vocabulary."""

from dataclasses import dataclass

import numpy as np

UNLABELLED = -1


@dataclass(frozen=True)
class Scene:
    """The points of one scan. Labels travel apart from it, so that code that must not see them cannot."""

    coord: np.ndarray
    """(N, 3) float32, in metres with z up."""
    color: np.ndarray
    """(N, 3) uint8."""
    normal: np.ndarray
    """(N, 3) float32, of unit length."""
    intensity: np.ndarray | None = None
    """(N,) float32, as the file stores it, where the scan has it."""
    above_ground: np.ndarray | None = None
    """(N,) float32: metres above the local ground. Without it, a network that reads it finds it in these points."""

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """The fields that it has."""
        return {name: field for name, field in vars(self).items() if field is not None}

    def __len__(self) -> int:
        return len(self.coord)

    def take(self, rows: np.ndarray) -> "Scene":
        """Return the points at the indices `rows`."""
        return Scene(**{name: field.take(rows, axis=0) for name, field in self.arrays.items()})
