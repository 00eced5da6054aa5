"""Elastic distortion."""

import math

import numba
import numpy as np

from components.data.noise import add_noise
from components.sparse.voxels import bounds

BLURRED_AXES = (0, 1, 2) * 2


def distort(coord: np.ndarray, cell: float, strength: float, rng: np.random.Generator) -> None:
    """Shift (N, 3) points, in place, along a smooth random field."""
    low, high = bounds(coord)
    field = np.zeros((*((high - low) // cell).astype(int) + 4, 3), dtype=np.float32)
    # Each blur sums three cells, where it should take their mean.
    add_noise(field, strength / 3 ** len(BLURRED_AXES), rng)
    spare = np.empty_like(field)
    for axis in BLURRED_AXES:
        lines = math.prod(field.shape[:axis])
        _sum_of_three(field.reshape(lines, -1), math.prod(field.shape[axis + 1 :]), spare.reshape(lines, -1))
        field, spare = spare, field
    _add_trilinear(coord, field, low, np.float32(1 / cell))


@numba.njit(cache=True, nogil=True)
def _sum_of_three(lines: np.ndarray, step: int, out: np.ndarray) -> None:
    """Add to each number of a line those that are `step` before and after it."""
    for line in range(len(lines)):
        own, total = lines[line], out[line]
        before, middle, after, inner = own[: -2 * step], own[step:-step], own[2 * step :], total[step:-step]
        for place in range(len(inner)):
            inner[place] = before[place] + middle[place] + after[place]
        for place in range(step):
            total[place] = own[place] + own[place + step]
            total[-1 - place] = own[-1 - place] + own[-1 - place - step]


@numba.njit(cache=True, nogil=True, fastmath={"contract"})
def _add_trilinear(coord: np.ndarray, field: np.ndarray, low: np.ndarray, per_metre: np.float32) -> None:
    """The (X, Y, Z, 3) `field` begins one cell below `low`."""
    # Unsigned, which spares numba's test for a negative index.
    flat, along_z = field.reshape(-1), np.uint64(3)
    along_y = along_z * np.uint64(field.shape[2])
    along_x = along_y * np.uint64(field.shape[1])
    for point in range(len(coord)):
        i, x = _cell_and_share(coord[point, 0] - low[0], per_metre)
        j, y = _cell_and_share(coord[point, 1] - low[1], per_metre)
        k, z = _cell_and_share(coord[point, 2] - low[2], per_metre)
        shift_x = shift_y = shift_z = np.float32(0)
        for near, x_weight in ((i * along_x, np.float32(1) - x), (i * along_x + along_x, x)):
            for line, y_weight in ((near + j * along_y, np.float32(1) - y), (near + j * along_y + along_y, y)):
                for at, z_weight in ((line + k * along_z, np.float32(1) - z), (line + k * along_z + along_z, z)):
                    weight = x_weight * y_weight * z_weight
                    shift_x += weight * flat[at]
                    shift_y += weight * flat[at + np.uint64(1)]
                    shift_z += weight * flat[at + np.uint64(2)]
        coord[point, 0] += shift_x
        coord[point, 1] += shift_y
        coord[point, 2] += shift_z


@numba.njit(inline="always")
def _cell_and_share(metres: float, per_metre: np.float32) -> tuple[np.uint64, np.float32]:
    position = metres * per_metre + np.float32(1)
    cell = np.int32(position)
    return np.uint64(cell), position - np.float32(cell)
