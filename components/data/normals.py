"""Normals for scans that have none."""

import numpy as np
from scipy.spatial import cKDTree

NEIGHBOURS = 16
CHUNK = 100_000


def estimate_normals(coord: np.ndarray, at: np.ndarray | None = None) -> np.ndarray:
    """Return (N, 3) unit normals of the planes through each point's nearest neighbours, or those of `at` alone.

    Each is turned towards (1, 1, 1). Turning them towards the middle of the room would make a point's input depend on
    how the scan was cut.
    """
    tree = cKDTree(coord)
    count = min(NEIGHBOURS, len(coord))
    at = coord if at is None else at
    normal = np.empty(at.shape, dtype=np.float32)
    for start in range(0, len(at), CHUNK):
        _, nearest = tree.query(at[start : start + CHUNK], k=count)
        patch = tree.data[nearest.reshape(-1, count)]  # (chunk, count, 3)
        patch -= patch.mean(axis=1, keepdims=True)
        _, axes = np.linalg.eigh(patch.transpose(0, 2, 1) @ patch)
        normal[start : start + CHUNK] = axes[:, :, 0]
    normal[normal.sum(axis=1) < 0] *= -1
    return normal


def are_estimated(normal: np.ndarray) -> bool:
    """Whether (N, 3) normals all face the way that estimated ones do. A scanner's or a mesh's do not."""
    return bool((normal.sum(axis=1) >= 0).all())
