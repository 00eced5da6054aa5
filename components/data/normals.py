"""Normals for scans that have none."""

from collections.abc import Callable

import numpy as np
from scipy.spatial import cKDTree

NEIGHBOURS = 16
CHUNK = 2048
CLEAR = 1e-3
"""The shortest cross product that gives an axis to the precision of float32."""


def estimate_normals(coord: np.ndarray, at: np.ndarray | None = None) -> np.ndarray:
    """Return (N, 3) unit normals of the planes through each point's nearest neighbours, or those of `at` alone.

    Each is turned towards (1, 1, 1). Turning them towards the middle of the room would make a point's input depend on
    how the scan was cut.
    """
    tree, count = cKDTree(_without_heaps(coord), balanced_tree=False), min(NEIGHBOURS, len(coord))
    at = coord if at is None else at
    normal = np.empty(at.shape, dtype=np.float32)
    # Near points are asked for together, which keeps their part of the tree in the cache.
    order = cKDTree(at, leafsize=256, balanced_tree=False).indices
    normal[order] = plane_normals(tree.data, at[order], lambda chunk: tree.query(chunk, k=count)[1].reshape(-1, count))
    return normal


def plane_normals(coord: np.ndarray, at: np.ndarray, nearest: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Return the (Q, 3) normals at some places. `nearest` gives the (chunk, K) rows of `coord` around a chunk."""
    axes, normal = np.ascontiguousarray(coord.T, dtype=np.float64), np.empty(at.shape, dtype=np.float32)
    for start in range(0, len(at), CHUNK):
        patch = axes.take(nearest(at[start : start + CHUNK]).T, axis=1)  # (3, K, chunk)
        patch -= patch.mean(axis=1, keepdims=True)
        normal[start : start + CHUNK] = _thinnest_axis(np.einsum("ikn,jkn->ijn", patch, patch)).T
    return np.negative(normal, out=normal, where=(normal.sum(axis=1) < 0)[:, None])


def _thinnest_axis(scatter: np.ndarray) -> np.ndarray:
    """Return the (3, N) eigenvectors of the least eigenvalues of (3, 3, N) symmetric matrices, in closed form."""
    identity, mean = np.eye(3)[..., None], scatter.trace() / 3
    with np.errstate(all="ignore"):
        centred = scatter / mean - identity
        spread = np.sqrt(np.square(centred).sum(axis=(0, 1)) / 6)
        determinant = (centred[0] * np.cross(centred[1], centred[2], axis=0)).sum(axis=0)
        angle = np.arccos((determinant / (2 * spread**3)).clip(-1, 1))
        rows = centred - identity * (2 * spread * np.cos((angle + 2 * np.pi) / 3))
        # The axis is at right angles to each row, so the longest cross product of two gives it best.
        crosses = np.cross(rows, rows[[1, 2, 0]], axis=1)
        lengths = np.linalg.norm(crosses, axis=1)
        best, each = lengths.argmax(axis=0), np.arange(len(mean))
        axis, length = crosses[best, :, each].T, lengths[best, each]
        axis /= length
    # Points on a line or at one place have no single such axis.
    unclear = ~(length > CLEAR)
    axis[:, unclear] = np.linalg.eigh(scatter[..., unclear].T)[1][:, :, 0].T
    return axis


def _without_heaps(coord: np.ndarray) -> np.ndarray:
    """Keep no more points at one place than can be neighbours. The tree would search all of them for each."""
    x, y, z = coord.T.astype(np.float64)
    order = np.argsort(x + np.e * y + np.pi * z)
    spare = (coord[order[NEIGHBOURS:]] == coord[order[:-NEIGHBOURS]]).all(axis=1)
    return np.delete(coord, order[NEIGHBOURS:][spare], axis=0)


def are_estimated(normal: np.ndarray) -> bool:
    """Whether (N, 3) normals all face the way that estimated ones do. A scanner's or a mesh's do not."""
    return bool((normal.sum(axis=1) >= 0).all())
