"""The compiled CPU kernels, for C-contiguous float32 arrays. No result depends on the thread count.

A point convolution is many products of matrices with about 16 rows and columns, so they run on explicit vectors.
"""

import numpy as np

from components.lanes import (
    LANES,
    NO_FLOOR,
    Pointer,
    add,
    at,
    at_least,
    compiled,
    get,
    if_less,
    mul,
    mul_add,
    multiply,
    put,
    splat,
    sqrt,
    sub,
)

WIDE = 2 * LANES
"""The most inputs and outputs of an MLP's layer, and the length of every row that holds them."""
LAYER = (1 + WIDE) * WIDE
"""Numbers in a packed layer: a row of biases, then a row for each input."""


@compiled
def _gather(out: np.ndarray, feat: np.ndarray, rows: np.ndarray, target: int) -> None:
    width = feat.shape[1]
    for j in range(rows.shape[1]):
        for column in range(0, width, LANES):
            put(out, j * width + column, get(feat, rows[target, j] * width + column))


@compiled
def fill_slots(out: np.ndarray, feat: np.ndarray, shares: np.ndarray, rows: np.ndarray) -> None:
    """Set (Q, slots, C) `out` to the sums of `feat[rows]`, weighed by (Q, k, LANES) `shares`. LANES divides C."""
    (targets, slots, width), count = out.shape, rows.shape[1]
    gathered, zeros = np.empty((count, width), np.float32), np.zeros(width, np.float32)
    for i in range(targets):
        _gather(gathered, feat, rows, i)
        own, left = (at(out, i * slots * width), width), (at(shares, i * count * LANES), 1, LANES)
        multiply(own, (at(zeros, 0), 0), left, (at(gathered, 0), width), (slots, count, width), NO_FLOOR)


@compiled
def add_feature_gradient(out: np.ndarray, grad: np.ndarray, shares: np.ndarray, rows: np.ndarray) -> None:
    """Add to (N, C) `out` what the gradient of `fill_slots` sends to its features."""
    (targets, slots, width), count = grad.shape, rows.shape[1]
    sent, zeros = np.empty((count, width), np.float32), np.zeros(width, np.float32)
    for i in range(targets):
        left, right = (at(shares, i * count * LANES), LANES, 1), (at(grad, i * slots * width), width)
        multiply((at(sent, 0), width), (at(zeros, 0), 0), left, right, (count, slots, width), NO_FLOOR)
        for j in range(count):
            for column in range(0, width, LANES):
                place = rows[i, j] * width + column
                put(out, place, add(get(out, place), get(sent, j * width + column)))


@compiled
def share_gradient(out: np.ndarray, grad: np.ndarray, feat: np.ndarray, rows: np.ndarray) -> None:
    """Set (Q, k, LANES) `out` to what the gradient of `fill_slots` sends to its shares."""
    (targets, slots, width), count = grad.shape, rows.shape[1]
    gathered, zeros = np.empty((count, width), np.float32), np.zeros(LANES, np.float32)
    turned = np.zeros((width, LANES), np.float32)
    for i in range(targets):
        _gather(gathered, feat, rows, i)
        for slot in range(slots):
            for channel in range(width):
                turned[channel, slot] = grad[i, slot, channel]
        own, left = (at(out, i * count * LANES), LANES), (at(gathered, 0), width, 1)
        multiply(own, (at(zeros, 0), 0), left, (at(turned, 0), LANES), (count, width, LANES), NO_FLOOR)


@compiled
def winners(feat: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return for each target and channel the first of its (Q, k) `rows` at which (N, C) `feat` is greatest."""
    width = feat.shape[1]
    out, best, found = np.empty((len(rows), width), np.int64), np.empty(width, np.float32), np.empty(width, np.int32)
    for i in range(len(rows)):
        best[:], found[:] = -np.inf, rows[i, 0]
        for row in rows[i]:
            for channel in range(width):
                value, held, holder = feat[row, channel], best[channel], found[channel]
                best[channel], found[channel] = max(value, held), (row if value > held else holder)
        for channel in range(width):
            out[i, channel] = found[channel]
    return out


@compiled
def influence(out: np.ndarray, extent: float, offsets: np.ndarray, real: np.ndarray, points: np.ndarray) -> None:
    """Set (R, LANES) `out` to max(0, 1 - distance / extent), from (R, 3) `offsets` to (3, LANES) `points`."""
    for row in range(len(out)):
        squares = splat(0)
        for axis in range(3):
            apart = sub(offsets[row, axis], get(points, axis * LANES))
            squares = mul_add(apart, apart, squares)
        put(out, row * LANES, mul(real[row], at_least(mul_add(sqrt(squares), -1 / extent, 1), 0)))


@compiled
def _run_mlp(
    values: np.ndarray, offsets: Pointer, closeness: Pointer, layers: Pointer, widths: np.ndarray, pooled: bool
) -> None:
    """Fill (layers + 1, k + 1, WIDE) `values` with one target's input to each layer, and the last one's raw output.

    The extra row holds the peak that a pooled layer reads, and then the bias that this adds up to.
    """
    depth, count = len(values) - 1, values.shape[1] - 1
    for j in range(count):
        for axis in range(3):
            values[0, j, axis] = offsets[3 * j + axis]
    for index in range(depth):
        before, after = at(values, index * (count + 1) * WIDE), at(values, (index + 1) * (count + 1) * WIDE)
        bias = layer = at(layers, index * LAYER)
        if pooled and index:
            peak, total, extra = splat(0), get(layer, 0), at(before, count * WIDE)
            for j in range(count):
                peak = at_least(mul(closeness[j], get(before, j * WIDE)), peak)
            put(extra, 0, peak)
            for channel in range(LANES):
                total = mul_add(extra[channel], get(layer, (1 + LANES + channel) * WIDE), total)
            put(extra, LANES, total)
            bias = at(extra, LANES)
        shape, floor = (count, widths[index], widths[index + 1]), 0.0 if index < depth - 1 else NO_FLOOR
        multiply((after, WIDE), (bias, 0), (before, WIDE, 1), (at(layer, WIDE), WIDE), shape, floor)


@compiled
def mlp_forward(
    first: int,
    last: int,
    blocks: np.ndarray,
    offsets: np.ndarray,
    closeness: np.ndarray,
    layers: np.ndarray,
    widths: np.ndarray,
    pooled: bool,
    summed: bool,
    out: np.ndarray,
) -> None:
    """Run (scenes, layers, 1 + WIDE, WIDE) `layers` on some `blocks`, each a scene, a first target and a last.

    `out` gets the (Q, k, LANES) shares or, if `summed`, the (blocks, 2, LANES) sums of raw outputs and their squares.
    """
    depth, count = layers.shape[1], offsets.shape[1]
    values = np.empty((depth + 1, count + 1, WIDE), np.float32)
    for block in range(first, last):
        own, sums, squares = at(layers, blocks[block, 0] * depth * LAYER), splat(0), splat(0)
        for i in range(blocks[block, 1], blocks[block, 2]):
            _run_mlp(values, at(offsets, i * count * 3), at(closeness, i * count), own, widths, pooled)
            for j in range(count):
                raw = get(values, (depth * (count + 1) + j) * WIDE)
                if summed:
                    sums, squares = add(sums, raw), mul_add(raw, raw, squares)
                else:
                    put(out, (i * count + j) * LANES, mul(closeness[i, j], at_least(raw, 0)))
        if summed:
            put(out, 2 * block * LANES, sums)
            put(out, (2 * block + 1) * LANES, squares)


@compiled
def _back_through_layer(
    grads: np.ndarray,
    values: np.ndarray,
    index: int,
    closeness: Pointer,
    turned: Pointer,
    widths: np.ndarray,
    pooled: bool,
    to_layer: Pointer,
) -> None:
    """Fill `grads[index]` from `grads[index + 1]`, and add to the layer's gradient. `turned` is its matrix, transposed.

    `grads` is laid out like `values`. The offsets need no gradient, so `grads[0]` sums that of closeness, lane by lane.
    """
    count, inputs, outputs = values.shape[1] - 1, widths[index], widths[index + 1]
    size = (count + 1) * WIDE
    before, to_before, to_after = at(values, index * size), at(grads, index * size), at(grads, (index + 1) * size)
    totals, to_matrix = at(to_after, count * WIDE), (at(to_layer, WIDE), WIDE)
    for column in range(0, outputs, LANES):
        total = splat(0)
        for j in range(count):
            total = add(total, get(to_after, j * WIDE + column))
        put(totals, column, total)
        put(to_layer, column, add(get(to_layer, column), total))
    multiply(to_matrix, to_matrix, (before, 1, WIDE), (to_after, WIDE), (inputs, count, outputs), NO_FLOOR)
    if not index:
        return
    zeros = at(grads, count * WIDE), 0
    multiply((to_before, WIDE), zeros, (to_after, WIDE, 1), (turned, WIDE), (count, outputs, inputs), NO_FLOOR)
    if pooled:
        peak, to_peak = at(before, count * WIDE), splat(0)
        for channel in range(LANES):
            place = (1 + LANES + channel) * WIDE
            put(to_layer, place, mul_add(peak[channel], get(totals, 0), get(to_layer, place)))
            to_peak = mul_add(totals[channel], get(turned, channel * WIDE + LANES), to_peak)
        for j in range(count):
            # The first neighbour to reach the peak takes its gradient.
            hidden = get(before, j * WIDE)
            taken = if_less(mul(closeness[j], hidden), get(peak, 0), 0, to_peak)
            to_peak = sub(to_peak, taken)
            put(to_before, j * WIDE, mul_add(closeness[j], taken, get(to_before, j * WIDE)))
            put(grads, j * WIDE, mul_add(hidden, taken, get(grads, j * WIDE)))
    for column in range(0, inputs, LANES):
        for place in range(column, count * WIDE, WIDE):
            put(to_before, place, if_less(0, get(before, place), get(to_before, place), 0))


@compiled
def mlp_backward(
    first: int,
    last: int,
    blocks: np.ndarray,
    offsets: np.ndarray,
    closeness: np.ndarray,
    layers: np.ndarray,
    widths: np.ndarray,
    pooled: bool,
    summed: bool,
    turned: np.ndarray,
    grad: np.ndarray,
    to_layers: np.ndarray,
    to_closeness: np.ndarray,
) -> None:
    """From the gradient of the shares or of each scene's sums, fill `to_closeness` and each block's `to_layers`."""
    depth, count = layers.shape[1], offsets.shape[1]
    values = np.empty((depth + 1, count + 1, WIDE), np.float32)
    grads = np.zeros_like(values)
    for block in range(first, last):
        scene = blocks[block, 0]
        for i in range(blocks[block, 1], blocks[block, 2]):
            near = at(closeness, i * count)
            _run_mlp(values, at(offsets, i * count * 3), near, at(layers, scene * depth * LAYER), widths, pooled)
            for j in range(count):
                place = (depth * (count + 1) + j) * WIDE
                raw = get(values, place)
                if summed:
                    to_sums, to_squares = get(grad, 2 * scene * LANES), get(grad, (2 * scene + 1) * LANES)
                    put(grads, place, mul_add(add(raw, raw), to_squares, to_sums))
                    put(grads, j * WIDE, splat(0))
                else:
                    to_share = get(grad, (i * count + j) * LANES)
                    put(grads, place, if_less(0, raw, mul(near[j], to_share), 0))
                    put(grads, j * WIDE, mul(at_least(raw, 0), to_share))
            for index in range(depth - 1, -1, -1):
                matrix = at(turned, (scene * depth + index) * WIDE * WIDE)
                to_layer = at(to_layers, (block * depth + index) * LAYER)
                _back_through_layer(grads, values, index, near, matrix, widths, pooled, to_layer)
            for j in range(count):
                total = np.float32(0)
                for lane in range(LANES):
                    total += grads[0, j, lane]
                to_closeness[i, j] = total
