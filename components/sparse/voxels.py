"""Groups points into voxels."""

from dataclasses import dataclass

import numba
import numpy as np

from components.errors import BadInput

AXIS_BITS = 21


@dataclass(frozen=True)
class Voxelised:
    cells: np.ndarray
    """(M, 3) int32, sorted by x, then y, then z."""
    picks: np.ndarray
    """(M,) the point that stands for each voxel."""
    voxel: np.ndarray
    """(N,) int32: the voxel of each point."""


def voxelise(
    coord: np.ndarray, size: float, origin: np.ndarray | None = None, rng: np.random.Generator | None = None
) -> Voxelised:
    """Group (N, 3) points on a grid whose corner is `origin`, by default the points' own lowest corner.

    With `rng`, a random point stands for each voxel. Without it, the one nearest to the voxel's centre does.
    """
    if origin is None:
        origin = bounds(coord)[0]
    ranks = np.empty(0, dtype=np.float64) if rng is None else rng.random(len(coord), dtype=np.float32)
    keys, picks, voxel, fits = _group(coord, origin.astype(np.float64), size, ranks)
    if not fits:
        raise BadInput(f"points must be finite, and within {size * 2**AXIS_BITS:,.0f} m above the grid's corner")
    return Voxelised(*_renumbered(_sorting_order(keys), keys, picks, voxel))


@numba.njit(cache=True, nogil=True)
def bounds(coord: np.ndarray) -> np.ndarray:
    """Return the (2, 3) lowest and highest corner. numpy is slow to reduce along the long axis of a narrow array."""
    box = np.empty((2, 3), dtype=coord.dtype)
    box[0], box[1] = np.inf, -np.inf
    for point in range(len(coord)):
        for axis in range(3):
            box[0, axis] = min(box[0, axis], coord[point, axis])
            box[1, axis] = max(box[1, axis], coord[point, axis])
    return box


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _group(
    coord: np.ndarray, origin: np.ndarray, size: float, ranks: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]:
    """Return each voxel's packed cell and lowest-ranked point, each point's voxel, and whether all cells fit."""
    points = len(coord)
    bits = 4
    while 1 << bits < 2 * points:
        bits += 1
    table = np.full(1 << bits, -1, dtype=np.int32)  # open addressing, from packed cell to voxel
    keys = np.empty(points, dtype=np.int64)
    picks = np.empty(points, dtype=np.int64)
    lowest = np.empty(points, dtype=ranks.dtype)
    voxel = np.empty(points, dtype=np.int32)
    count = 0
    for point in range(points):
        key, off_centre = 0, 0.0
        for axis in range(3):
            position = (coord[point, axis] - origin[axis]) / size
            if not 0 <= position < 1 << AXIS_BITS:
                return keys, picks, voxel, False
            key = key << AXIS_BITS | int(position)
            off_centre += (position - int(position) - 0.5) ** 2
        rank = ranks[point] if len(ranks) else off_centre
        slot = (key * 0x5851F42D4C957F2D >> 64 - bits) & (len(table) - 1)
        while table[slot] >= 0 and keys[table[slot]] != key:
            slot = (slot + 1) & (len(table) - 1)
        if table[slot] < 0:
            table[slot], keys[count], lowest[count] = count, key, np.inf
            count += 1
        voxel[point] = table[slot]
        if rank < lowest[table[slot]]:
            lowest[table[slot]], picks[table[slot]] = rank, point
    return keys[:count], picks[:count], voxel, True


def sorted_rows(tagged: np.ndarray, bits: int) -> np.ndarray:
    """Turn (..., N) keys that hold their row in their low `bits` into the rows in sorted order, in place.

    A plain sort is several times quicker than `argsort`.
    """
    tagged.sort()
    tagged &= 2**bits - 1
    return tagged


def _sorting_order(keys: np.ndarray) -> np.ndarray:
    bits = len(keys).bit_length()
    tagged, fits = _tagged(keys, bits)
    return sorted_rows(tagged, bits) if fits else np.argsort(keys)


@numba.njit(cache=True, nogil=True)
def _tagged(keys: np.ndarray, bits: int) -> tuple[np.ndarray, bool]:
    """Pack the cells as tightly as their extents allow, above `bits` for their place. Say whether they fit."""
    used = 0
    for key in keys:
        used |= key
    xs, ys, zs = _unpacked(used)
    tagged = np.empty_like(keys)
    for place in range(len(keys)):
        x, y, z = _unpacked(keys[place])
        tagged[place] = ((x * (ys + 1) + y) * (zs + 1) + z) << bits | place
    return tagged, (xs + 1.0) * (ys + 1) * (zs + 1) < 2.0 ** (62 - bits)


@numba.njit(cache=True, nogil=True)
def _renumbered(
    order: np.ndarray, keys: np.ndarray, picks: np.ndarray, voxel: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the fields of `Voxelised`, with the voxels in `order`. `voxel` is changed in place."""
    cells, ordered = np.empty((len(order), 3), dtype=np.int32), np.empty_like(order)
    places = np.empty(len(order), dtype=np.int32)
    for place in range(len(order)):
        old = order[place]
        cells[place, 0], cells[place, 1], cells[place, 2] = _unpacked(keys[old])
        ordered[place], places[old] = picks[old], place
    for point in range(len(voxel)):
        voxel[point] = places[voxel[point]]
    return cells, ordered, voxel


@numba.njit(inline="always")
def _unpacked(key: int) -> tuple[int, int, int]:
    mask = (1 << AXIS_BITS) - 1
    return key >> 2 * AXIS_BITS, key >> AXIS_BITS & mask, key & mask
