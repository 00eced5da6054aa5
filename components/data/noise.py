"""Gaussian noise by the million, several times quicker than numpy draws it."""

import numba
import numpy as np
from scipy.special import ndtri

CLIP = 4
"""In standard deviations."""
QUANTILES = ndtri((np.arange(2**16) + 0.5) / 2**16).clip(-CLIP, CLIP).astype(np.float32)


def add_noise(values: np.ndarray, deviation: float, rng: np.random.Generator) -> None:
    """Add clipped Gaussian noise to a contiguous array, in place. Each number takes 16 random bits."""
    bits = rng.integers(2**64, size=-(-values.size // 4), dtype=np.uint64).view(np.uint16)
    _add_looked_up(values, QUANTILES, bits, np.float32(deviation))


@numba.njit(cache=True, nogil=True)
def _add_looked_up(values: np.ndarray, table: np.ndarray, places: np.ndarray, factor: np.float32) -> None:
    flat = values.reshape(-1)
    for index in range(len(flat)):
        flat[index] += factor * table[places[index]]
