"""Memory for the kernels' results. Touching fresh pages can cost as much as the arithmetic, so some are used again."""

import math
from collections import deque

import numpy as np

CACHE_LINE = 64
REUSED_SIZES = range(4 << 20, 128 << 20)
"""In bytes. malloc keeps smaller blocks itself, and larger ones are too much to hold on to."""

_spare: deque[np.ndarray] = deque(maxlen=4)


class _Loan:
    """The base of one array. It lives as long as any view or tensor of that array, then hands its block back."""

    def __init__(self, block: np.ndarray, array: np.ndarray) -> None:
        self.block, self.spare = block, _spare
        self.__array_interface__ = array.__array_interface__

    def __del__(self) -> None:
        self.spare.append(self.block)


def empty(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Return an uninitialised array that starts on a cache line."""
    size = math.prod(shape) * dtype.itemsize + CACHE_LINE
    reused = size in REUSED_SIZES
    # Unlike torch, numpy asks for huge pages, which spares most page faults.
    block = _take_spare(size) if reused else np.empty(size, np.uint8)
    array = np.ndarray(shape, dtype, block.data, -block.ctypes.data % CACHE_LINE)
    return np.asarray(_Loan(block, array)) if reused else array


def release() -> None:
    """Give up the spare blocks."""
    _spare.clear()


def _take_spare(size: int) -> np.ndarray:
    """Return a spare block that is not much larger than `size`, or else a new one."""
    # Blocks come back from any thread at any time, so only the deque's atomic operations are used.
    for _ in range(len(_spare)):
        try:
            block = _spare.popleft()
        except IndexError:
            break
        if size <= len(block) <= 1.5 * size:
            return block
        _spare.append(block)
    return np.empty(size, np.uint8)
