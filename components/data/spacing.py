"""How far apart a scan's points lie."""

import numpy as np

SAMPLES = 2000
SPARSEST, SPARSEST_VOXELS = 20, 3


def point_spacing(coord: np.ndarray, share: float = 0.5) -> float:
    """Return the median distance from one of (N, 3) finite points to the nearest other place, or 0 if there is none.

    With another `share`, it is the distance within which that share of the points have one.
    """
    from scipy.spatial import cKDTree  # which planning should not wait for

    # `np.unique` sorts rows several times slower.
    places = coord.take(np.lexsort(coord.T[::-1]), axis=0)
    places = places[np.diff(places, axis=0, prepend=np.nan).any(axis=1)]
    if len(places) < 2:
        return 0.0
    distance, _ = cKDTree(places, balanced_tree=False).query(places[:: max(1, len(places) // SAMPLES)], k=2)
    return float(np.quantile(distance[:, 1], share))


def too_sparse(spacing: float, usual: float, voxel_size: float) -> bool:
    """Whether points lie so much further apart than is `usual` for a network that it sees each one alone."""
    return bool(usual) and spacing > max(SPARSEST * usual, SPARSEST_VOXELS * voxel_size)
