"""Tiles, and the split of files or of ground between training, tuning and testing."""

from collections.abc import Collection, Mapping

import numpy as np

from components.randomness import derive

Tile = tuple[int, int]


def tiles_of(coord: np.ndarray, corner: np.ndarray, size: float) -> tuple[list[Tile], np.ndarray]:
    """Return the squares that hold (N, 3) points, which are measured from `corner`, and the (N,) square of each.

    The grid is fixed to the world and not to the scan, so scans that overlap are cut along the same lines.
    """
    cells = np.floor((coord[:, :2] + corner[:2].astype(np.float64)) / size).astype(np.int64)
    low = cells.min(axis=0)
    rows = cells[:, 1].max() - low[1] + 1
    keys, of_point = np.unique((cells - low) @ [rows, 1], return_inverse=True)
    return [(int(low[0] + key // rows), int(low[1] + key % rows)) for key in keys], of_point


def hold_out(places: Collection[str], shares: Mapping[str, float]) -> dict[str, str]:
    """Return the split of each place that leaves training.

    The splits take their shares in turn, in an order that the places' names fix, so dense and sparse ones are as
    likely to go. Each gets at least one place, unless that would leave none to train on.
    """
    left = sorted(places, key=lambda place: derive(0, "folder", place))
    chosen: dict[str, str] = {}
    for split, share in shares.items():
        count = min(max(round(share * len(places)), 1), len(left) - 1) if share and left else 0
        chosen |= dict.fromkeys(left[:count], split)
        left = left[count:]
    return chosen
