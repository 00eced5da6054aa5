"""Tiles, and the split of files or of ground between training, tuning and testing."""

from collections.abc import Mapping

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


def hold_out(points: Mapping[str, int], shares: Mapping[str, float]) -> dict[str, str]:
    """Return the split of each place that leaves training, given each place's labelled `points`.

    The splits choose in turn, in an order of the places that their names fix. Each comes near to its share of the
    points and gets at least one place, unless that would leave none to train on.
    """
    left, total = sorted(points, key=lambda place: derive(0, "folder", place)), sum(points.values())
    chosen: dict[str, str] = {}
    for split, share in shares.items():
        if not share or len(left) < 2:
            continue
        taken, lacking = list[str](), share * total
        for place in left:
            if points[place] < 2 * lacking and len(taken) < len(left) - 1:
                taken.append(place)
                lacking -= points[place]
        chosen |= dict.fromkeys(taken or [min(left, key=points.__getitem__)], split)
        left = [place for place in left if place not in chosen]
    return chosen
