"""What a user can say about a scan's file."""

from typing import Literal

Units = Literal["m", "cm", "mm", "km", "in", "ft", "us-ft", "degrees"]
Up = Literal["z", "y", "-y", "-z", "x", "-x"]
Format = Literal["las", "laz", "ply", "pcd", "csv", "npy"]

TILE_VOXELS = 400_000
"""About the most voxels that one tile labels, by default."""
