"""The space-filling curves along which Point Transformer V3 puts voxels in a row."""

from functools import cache
from typing import Any

import numpy as np
import torch
from numba import njit
from numba.extending import register_jitable
from torch import Tensor

from components.backbones.settings import Order
from components.errors import BadInput
from components.sparse.voxels import sorted_rows

MAX_DEPTH = 21
"""Three times as many bits fit an int64."""

STRIDE = 3
"""Levels that the CPU's kernel looks up at once. It divides MAX_DEPTH."""
_MASKS = tuple(sum(1 << bit + 2 * (bit - bit % run) for bit in range(MAX_DEPTH)) for run in (16, 8, 4, 2, 1))

Integers = Any
"""One number in the CPU's kernel, and a tensor elsewhere."""
Frame = tuple[tuple[int, ...], tuple[int, ...], int]
"""How a cube is turned: which axis each place reads, whether it is mirrored, and the parity of the bits above."""


def depth_of(sites: Tensor) -> int:
    """Return the bits that the largest cell coordinate of (M, 4) `sites` has."""
    depth = int(sites[:, 1:].max()).bit_length() if len(sites) else 0
    if depth > MAX_DEPTH:
        raise BadInput(f"a cell is {2**MAX_DEPTH:,} voxels or more from the grid's corner. Check the units")
    return depth


def along_curve(sites: Tensor, order: Order, depth: int) -> Tensor:
    """Return the (M,) rows of (M, 4) `sites`, scene after scene and each scene along the curve."""
    row_bits = len(sites).bit_length()
    if sites.is_cpu and len(sites) and int(sites.numpy()[:, 0].max()).bit_length() + 3 * depth + row_bits < 64:
        keys = _keys(
            np.ascontiguousarray(sites.numpy()), order.endswith("-trans"), _table(order, STRIDE), depth, row_bits
        )
        return torch.from_numpy(sorted_rows(keys, row_bits))
    # Two sorts, because a deep grid's index leaves no bits for the scene.
    rows = curve_index(sites[:, 1:], order, depth).argsort()
    return rows[sites[rows, 0].argsort(stable=True)]


def curve_index(cells: Tensor, order: Order, depth: int) -> Tensor:
    """Return the (M,) int64 place of (M, 3) `cells` on the curve through a cube of side 2 ** `depth`."""
    x, y, z = cells.long().T.contiguous()
    index = _interleaved(x, y, z, order.endswith("-trans"))
    table, entry = _table_on(order, cells.device), torch.zeros_like(index)
    for level in range(depth - 1 if len(table) else -1, -1, -1):
        index, entry = _descend(index, entry, table, level, 1)
    return index


@njit(cache=True, nogil=True)
def _keys(sites: np.ndarray, exchanged: bool, table: np.ndarray, depth: int, row_bits: int) -> np.ndarray:
    """Return for each site the bits of its scene, of its `curve_index` and of its row."""
    keys, entries, flat = np.empty(len(sites), np.int64), np.zeros(len(sites), np.int32), sites.reshape(-1)
    # Cells are cut finer, to a whole number of strides, which does not change their order.
    finer = -depth % STRIDE
    for row in range(len(sites)):
        x, y, z = np.int64(flat[4 * row + 1]), np.int64(flat[4 * row + 2]), np.int64(flat[4 * row + 3])
        keys[row] = _interleaved(x, y, z, exchanged) << 3 * finer
    for level in range(depth + finer - STRIDE if len(table) else -1, -1, -STRIDE):
        for row in range(len(sites)):
            keys[row], entries[row] = _descend(keys[row], entries[row], table, level, STRIDE)
    for row in range(len(sites)):
        keys[row] = (np.int64(flat[4 * row]) << 3 * depth | keys[row] >> 3 * finer) << row_bits | row
    return keys


@register_jitable
def _interleaved(x: Integers, y: Integers, z: Integers, exchanged: bool) -> Integers:
    return _spread(x) << 2 - exchanged | _spread(y) << 1 + exchanged | _spread(z)


@register_jitable
def _spread(values: Integers) -> Integers:
    """Move bit i to bit 3i, by halving the runs of bits that move together."""
    for step in range(len(_MASKS)):
        values = (values | values << (32 >> step)) & _MASKS[step]
    return values


@register_jitable
def _descend(index: Integers, entry: Integers, table: Integers, level: int, stride: int) -> tuple[Integers, Integers]:
    """Replace `stride` octants of `index`, from `level` up, by their places on the curve. `entry` is from above."""
    mask = (1 << 3 * stride) - 1
    octants = index >> 3 * level & mask
    entry = table[entry & ~mask | octants]
    return index ^ (octants ^ entry & mask) << 3 * level, entry


@cache
def _table(order: Order, stride: int) -> np.ndarray:
    """Return `_hilbert_table`, of 48 frames, for `stride` levels at once. The z curve needs none."""
    one = np.array(_hilbert_table() if order.startswith("hilbert") else [], dtype=np.int32)
    frame, index = np.divmod(np.arange(len(one) * 8 ** (stride - 1), dtype=np.int32), 8**stride)
    entry = 8 * frame
    for level in reversed(range(stride)):
        index, entry = _descend(index, entry, one, level, 1)
    return (entry >> 3 << 3 * stride | index).astype(np.int16)


@cache
def _table_on(order: Order, device: torch.device) -> Tensor:
    return torch.tensor(_table(order, 1), dtype=torch.int64, device=device)


def _hilbert_table() -> list[int]:
    """Return, at 8 * frame + octant, 8 * the octant's own frame + its place among the eight."""
    frames: list[Frame] = [((0, 1, 2), (0, 0, 0), 0)]
    table = []
    for frame in frames:  # The list grows until no new frame turns up.
        for octant in range(8):
            inner, place = _enter(frame, octant)
            if inner not in frames:
                frames.append(inner)
            table.append(8 * frames.index(inner) + place)
    return table


def _enter(frame: Frame, octant: int) -> tuple[Frame, int]:
    """One level of Skilling's construction, applied to the frame in place of the lower bits."""
    axes, mirrored, parity = list(frame[0]), list(frame[1]), frame[2]
    bits = [octant >> 2 - axis & 1 ^ flip for axis, flip in zip(axes, mirrored, strict=True)]
    place = 0
    for axis, bit in enumerate(bits):
        if bit:
            mirrored[0] ^= 1
        else:
            axes[0], axes[axis] = axes[axis], axes[0]
            mirrored[0], mirrored[axis] = mirrored[axis], mirrored[0]
        parity ^= bit
        place = place << 1 | parity
    return (tuple(axes), tuple(mirrored), parity), place
