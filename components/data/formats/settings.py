"""What a user can say about a scan's file."""

from dataclasses import dataclass
from typing import Literal

Units = Literal["m", "cm", "mm", "km", "in", "ft", "us-ft", "degrees"]
Up = Literal["z", "y", "-y", "-z", "x", "-x"]
Format = Literal["las", "laz", "ply", "pcd", "csv", "npy"]

TILE_VOXELS = 400_000
"""About the most voxels that one tile labels, by default."""


@dataclass(frozen=True, kw_only=True)
class Options:
    """How to label a scan."""

    units: Units | None = None
    up: Up | None = None
    anyway: bool = False
    """Label it even if its scale or its fields do not suit the model."""
    tile: int = TILE_VOXELS
