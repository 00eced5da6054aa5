"""The compiled CPU kernel of attention, for inference. Lanes run over queries, so no sum crosses them."""

import math

import numpy as np

from components.lanes import LANES, NO_FLOOR, add, at, at_least, compiled, exp2, get, mul, multiply, put, splat, sub

QUERIES = 2 * LANES
KEYS = 128
"""The scores of this many queries and keys stay in the L1 cache."""


@compiled
def attend_in_place(
    first: int, last: int, out: np.ndarray, qkv: np.ndarray, members: np.ndarray, home: np.ndarray, starts: np.ndarray
) -> None:
    """Fill (M, heads, width) `out` for a range of heads, counted on through the patches that begin at `starts`."""
    heads, width = out.shape[1:]
    scale = np.float32(math.log2(math.e) / math.sqrt(width))
    queries, sums = np.zeros((width, QUERIES), np.float32), np.empty((width + 1, QUERIES), np.float32)
    for item in range(first, last):
        patch, head = divmod(item, heads)
        rows = members[starts[patch] : starts[patch + 1]]
        keys, values = np.empty((len(rows), width), np.float32), np.empty((len(rows), width), np.float32)
        for place, row in enumerate(rows):
            for channel in range(width):
                keys[place, channel], values[place, channel] = qkv[row, 1, head, channel], qkv[row, 2, head, channel]
        own = rows[home[rows] >= starts[patch]]
        for top in range(0, len(own), QUERIES):
            block = own[top : top + QUERIES]
            for lane, row in enumerate(block):
                for channel in range(width):
                    queries[channel, lane] = qkv[row, 0, head, channel] * scale
            _weighted_sums(sums, queries, keys, values)
            for lane, row in enumerate(block):
                share = np.float32(1) / sums[width, lane]
                for channel in range(width):
                    out[row, head, channel] = sums[channel, lane] * share


@compiled
def _weighted_sums(sums: np.ndarray, queries: np.ndarray, keys: np.ndarray, values: np.ndarray) -> None:
    """Fill (width + 1, QUERIES) `sums`: the values weighed by 2 ** (score - highest score), then the weights alone."""
    width = len(queries)
    scratch = np.empty((KEYS + 3, QUERIES), np.float32).reshape(-1)
    # A vector that straddles two cache lines is twice as slow to load.
    scores = at(scratch, -scratch.ctypes.data % 64 // 4)
    highest, zeros = at(scores, KEYS * QUERIES), at(scores, (KEYS + 1) * QUERIES)
    for lane in range(QUERIES):
        highest[lane], zeros[lane] = -np.inf, 0
    sums[:] = 0
    scored, summed = (scores, QUERIES), (at(sums, 0), QUERIES)
    for first in range(0, len(keys), KEYS):
        count = min(KEYS, len(keys) - first)
        left = at(keys, first * width), width, 1
        multiply(scored, (zeros, 0), left, (at(queries, 0), QUERIES), (count, width, QUERIES), NO_FLOOR)
        for column in range(0, QUERIES, LANES):
            before = peak = get(highest, column)
            for key in range(count):
                peak = at_least(get(scores, key * QUERIES + column), peak)
            put(highest, column, peak)
            fade, total = exp2(sub(before, peak)), splat(0)
            for channel in range(width + 1):
                put(sums, channel * QUERIES + column, mul(get(sums, channel * QUERIES + column), fade))
            for key in range(count):
                weight = exp2(sub(get(scores, key * QUERIES + column), peak))
                put(scores, key * QUERIES + column, weight)
                total = add(total, weight)
            put(sums, width * QUERIES + column, add(get(sums, width * QUERIES + column), total))
        multiply(summed, summed, (at(values, first * width), 1, width), scored, (width, count, QUERIES), NO_FLOOR)
