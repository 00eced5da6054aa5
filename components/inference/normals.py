"""Estimated normals, by the point backbones' search. It is over twice as fast as SciPy's, but loads torch."""

import numpy as np

from components.backbones.points.search import Tree
from components.data.normals import NEIGHBOURS, plane_normals


def normals_at(coord: np.ndarray, at: np.ndarray) -> np.ndarray:
    """Return what `estimate_normals` does for (N, 3) float32 points, but for ties among the neighbours."""
    tree, count = Tree(coord, np.array([0, len(coord)])), min(NEIGHBOURS, len(coord))
    return plane_normals(coord, at, lambda chunk: tree.nearest(chunk, np.array([0, len(chunk)]), count))
