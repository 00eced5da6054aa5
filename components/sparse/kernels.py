"""The compiled CPU kernels.

A convolution is a sum of small matrix products over pairs of rows. Each product is made in vector registers, straight
from the rows where they lie, so nothing is gathered or scattered. Every number is summed by one thread in a fixed
order, so results do not depend on the thread count.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from components.lanes import FEATURES, compiled


def _registers() -> tuple[int, int]:
    """Return the size in bytes and the number of the vector registers that numba compiles for."""
    if "+avx512f" in FEATURES:
        return 64, 32
    if "+avx" in FEATURES:
        return 32, 16
    return 16, 16 if "+sse2" in FEATURES else 32


VECTOR_BYTES, _REGISTERS = _registers()
# A block of sums is ROWS rows of up to VECTORS vectors. It takes three quarters of the registers; operands the rest.
VECTORS = 3
ROWS = _REGISTERS // 4
HAS_BFLOAT16 = "+avx512bf16" in FEATURES
"""Whether the products take int32 operands, each of which is two bfloat16 numbers."""
SQUARE = 8
"""The side of the pieces in which weights are transposed."""
PAIRS_AT_ONCE = 64
"""Pairs whose rows stay in the L1 cache while the weight gradient passes over them."""

_INDEX = ir.IntType(64)


class _Array:
    """A C-contiguous array, as seen by the code that an intrinsic emits."""

    def __init__(self, context: Any, builder: ir.IRBuilder, kind: types.Array, value: ir.Value) -> None:
        array = context.make_array(kind)(context, builder, value)
        self.builder, self.data, self.shape = builder, array.data, cgutils.unpack_tuple(builder, array.shape)

    def at(self, *index: ir.Value) -> ir.Value:
        """Return the address of an element."""
        flat = index[0]
        for extent, position in zip(self.shape[1:], index[1:], strict=True):
            flat = self.builder.add(self.builder.mul(flat, extent), position)
        return self.builder.gep(self.data, [flat])

    def index(self, position: ir.Value) -> ir.Value:
        """Return an element of a one-dimensional int32 array."""
        return self.builder.sext(self.builder.load(self.at(position)), _INDEX)


def _unpack(context: Any, builder: ir.IRBuilder, kinds: tuple[Any, ...], values: list[ir.Value]) -> list[Any]:
    """Return an intrinsic's arguments as `_Array`s and 64-bit integers."""
    return [
        _Array(context, builder, kind, value)
        if isinstance(kind, types.Array)
        else context.cast(builder, value, kind, types.int64)
        for kind, value in zip(kinds, values, strict=True)
    ]


def _multiply_add(builder: ir.IRBuilder, left: ir.Value, right: ir.Value, total: ir.Value) -> ir.Value:
    """Emit `left * right + total`. Integers hold two bfloat16 numbers each, and both products are added."""
    if left.type == total.type:
        name, operands = f"llvm.fmuladd.v{total.type.count}{total.type.element.intrinsic_name}", [left, right, total]
    else:
        name, operands = "llvm.x86.avx512bf16.dpbf16ps.512", [total, left, right]
    signature = ir.FunctionType(total.type, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), operands)


def _emit_block(
    builder: ir.IRBuilder,
    bits: int,
    rows: list[ir.Value],
    vectors: ir.Value,
    steps: ir.Value,
    operands: Callable[[ir.Value], tuple[list[ir.Value], ir.Value]],
) -> None:
    """Emit `rows[r][:vectors] += sum over steps of scalars[r] * line[:vectors]`, with the sums held in registers.

    `operands(step)` gives the addresses `scalars` and `line`. A row may be repeated if its scalars are too.
    """
    lanes = VECTOR_BYTES * 8 // bits
    vector = ir.VectorType(ir.FloatType() if bits == 32 else ir.DoubleType(), lanes)
    zero, first_lane = ir.Constant(vector, None), ir.Constant(ir.VectorType(ir.IntType(32), lanes), None)

    def address(start: ir.Value, position: int) -> ir.Value:
        kind = ir.VectorType(start.type.pointee, lanes)
        return builder.bitcast(builder.gep(start, [_INDEX(position * lanes)]), kind.as_pointer())

    for width in range(1, VECTORS + 1):
        with builder.if_then(builder.icmp_signed("==", vectors, _INDEX(width))):
            sums = {(r, v): cgutils.alloca_once_value(builder, zero) for r in range(ROWS) for v in range(width)}
            with cgutils.for_range(builder, steps) as loop:
                scalars, start = operands(loop.index)
                line = [builder.load(address(start, v), align=bits // 8) for v in range(width)]
                for r, scalar in enumerate(scalars):
                    blank = ir.Constant(line[0].type, None)
                    spread = builder.insert_element(blank, builder.load(scalar), _INDEX(0))
                    spread = builder.shuffle_vector(spread, blank, first_lane)
                    for v in range(width):
                        builder.store(_multiply_add(builder, spread, line[v], builder.load(sums[r, v])), sums[r, v])
            # Everything is read before anything is written, so that a repeated row is added to once.
            places = {(r, v): address(rows[r], v) for r, v in sums}
            totals = {i: builder.fadd(builder.load(places[i], align=bits // 8), builder.load(sums[i])) for i in sums}
            for i, total in totals.items():
                builder.store(total, places[i], align=bits // 8)


@intrinsic
def _add_products(typing: Any, *kinds: Any) -> Any:
    """Add `feat[source[p]] @ panel` to `out[target[p], column:]`, for up to ROWS pairs p from `first` to `last`."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: list[ir.Value]) -> None:
        arguments = _unpack(context, builder, kinds, cgutils.unpack_tuple(builder, values[0]))
        out, feat, panels, source, target, first, last, panel, offset, column, vectors = arguments
        final = builder.sub(last, _INDEX(1))
        pairs = [builder.add(first, _INDEX(r)) for r in range(ROWS)]
        pairs = [builder.select(builder.icmp_signed("<", pair, last), pair, final) for pair in pairs]
        inputs = [feat.at(source.index(pair), _INDEX(0)) for pair in pairs]

        def operands(channel: ir.Value) -> tuple[list[ir.Value], ir.Value]:
            return [builder.gep(row, [channel]) for row in inputs], panels.at(panel, offset, channel, _INDEX(0))

        rows = [out.at(target.index(pair), column) for pair in pairs]
        _emit_block(builder, kinds[0].dtype.bitwidth, rows, vectors, feat.shape[1], operands)

    return types.void(types.StarArgTuple(kinds)), emit


@intrinsic
def _add_outer_products(typing: Any, *kinds: Any) -> Any:
    """Add the outer products of `grad[target[p], row:]` and `feat[source[p], column:]` to `out[row:, offset]`."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: list[ir.Value]) -> None:
        arguments = _unpack(context, builder, kinds, cgutils.unpack_tuple(builder, values[0]))
        out, feat, grad, source, target, first, last, row, offset, column, vectors = arguments

        def operands(step: ir.Value) -> tuple[list[ir.Value], ir.Value]:
            pair = builder.add(first, step)
            scalars = grad.at(target.index(pair), row)
            return [builder.gep(scalars, [_INDEX(r)]) for r in range(ROWS)], feat.at(source.index(pair), column)

        rows = [out.at(builder.add(row, _INDEX(r)), offset, column) for r in range(ROWS)]
        _emit_block(builder, kinds[0].dtype.bitwidth, rows, vectors, builder.sub(last, first), operands)

    return types.void(types.StarArgTuple(kinds)), emit


@intrinsic
def _turn_square(typing: Any, *kinds: Any) -> Any:
    """Set a SQUARE of `matrix[i:, j:]` to that of `weight[start + j :, offset, i:]`, transposed and scaled."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: list[ir.Value]) -> None:
        arguments = _unpack(context, builder, kinds, cgutils.unpack_tuple(builder, values[0]))
        matrix, weight, scale, i, j, start, offset = arguments
        vector, first = ir.VectorType(matrix.data.type.pointee, SQUARE).as_pointer(), builder.add(start, j)

        def load(place: ir.Value) -> ir.Value:
            return builder.load(builder.bitcast(place, vector), align=4)

        lines = [load(weight.at(builder.add(first, _INDEX(k)), offset, i)) for k in range(SQUARE)]
        half, picks = SQUARE // 2, ir.VectorType(ir.IntType(32), SQUARE)
        zips = [picks([low + k // 2 + k % 2 * SQUARE for k in range(SQUARE)]) for low in (0, half)]
        # Each perfect shuffle moves one bit of a number's row into its column.
        for _ in range(half.bit_length()):
            lines = [builder.shuffle_vector(lines[k], lines[k + half], part) for k in range(half) for part in zips]
        factors = load(scale.at(first))
        for k, line in enumerate(lines):
            place = builder.bitcast(matrix.at(builder.add(i, _INDEX(k)), j), vector)
            builder.store(builder.fmul(line, factors), place, align=4)

    return types.void(types.StarArgTuple(kinds)), emit


@compiled
def _first_from(rows: np.ndarray, low: int, high: int, row: int) -> int:
    """Return the first position from `low` to `high` at which the ascending `rows` reach `row`."""
    while low < high:
        middle = (low + high) >> 1
        below = rows[middle] < row
        low, high = (middle + 1 if below else low), (high if below else middle)
    return low


@compiled
def pack_panels(
    first: int, last: int, panels: np.ndarray, weight: np.ndarray, scale: np.ndarray, edges: np.ndarray, back: bool
) -> None:
    """Fill a range of the matrices of `panels` (panels, K, in, columns) from `weight` (out, K, in), cut at `edges`.

    Columns are multiplied by `scale`. `back` exchanges in and out.
    """
    for item in range(first, last):
        offset, panel = divmod(item, len(panels))
        matrix, start = panels[panel, offset], edges[panel]
        factors = scale[start : edges[panel + 1]]
        if len(factors) < matrix.shape[1]:
            for i in range(len(matrix)):
                for j in range(len(factors), matrix.shape[1]):
                    matrix[i, j] = 0
        if back:
            for i in range(len(matrix)):
                line = weight[i, offset, start:]
                for j in range(len(factors)):
                    matrix[i, j] = line[j] * factors[j]
            continue
        rows, columns = len(matrix) // SQUARE * SQUARE, len(factors) // SQUARE * SQUARE
        for j in range(0, columns, SQUARE):
            for i in range(0, rows, SQUARE):
                _turn_square(matrix, weight, scale, i, j, start, offset)
        for j in range(len(factors)):
            for i in range(rows if j < columns else 0, len(matrix)):
                matrix[i, j] = weight[start + j, offset, i] * factors[j]


@compiled
def round_in_twos(first: int, last: int, out: np.ndarray, bits: np.ndarray) -> None:
    """Round a range of (N, in, columns) float32 matrices, given as int32, and join each two of their rows in `out`."""
    for item in range(first, last):
        for row in range(bits.shape[1]):
            numbers, joined = bits[item, row], out[item, row // 2]
            for j in range(len(numbers)):
                rounded = numbers[j] + 0x7FFF + (numbers[j] >> 16 & 1) >> 16 & 0xFFFF
                joined[j] = joined[j] | rounded << 16 if row % 2 else rounded


@compiled
def convolve_tiles(
    first: int,
    last: int,
    tiles: int,
    out: np.ndarray,
    feat: np.ndarray,
    panels: np.ndarray,
    edges: np.ndarray,
    source: np.ndarray,
    target: np.ndarray,
    starts: np.ndarray,
    shift: np.ndarray,
    residual: np.ndarray,
    relu: bool,
) -> None:
    """Fill some of the `tiles` equal runs of rows of `out`, each while it is in the cache. `residual` may be empty."""
    lanes = VECTOR_BYTES // out.itemsize
    for tile in range(first, last):
        top, bottom = len(out) * tile // tiles, len(out) * (tile + 1) // tiles
        for row in range(top, bottom):
            line = out[row]
            if len(residual):
                extra = residual[row]
                for j in range(len(line)):
                    line[j] = shift[j] + extra[j]
            else:
                for j in range(len(line)):
                    line[j] = shift[j]
        for offset in range(len(starts) - 1):
            low = _first_from(target, starts[offset], starts[offset + 1], top)
            high = _first_from(target, low, min(low + bottom - top, starts[offset + 1]), bottom)
            for panel in range(len(edges) - 1):
                column, vectors = edges[panel], (edges[panel + 1] - edges[panel]) // lanes
                for pair in range(low, high, ROWS):
                    _add_products(out, feat, panels, source, target, pair, high, panel, offset, column, vectors)
        if relu:
            values = out[top:bottom].ravel()
            for j in range(len(values)):
                values[j] = 0 if values[j] < 0 else values[j]


@compiled
def add_weight_gradient(
    first: int,
    last: int,
    parts: int,
    tile_rows: int,
    out: np.ndarray,
    feat: np.ndarray,
    grad: np.ndarray,
    edges: np.ndarray,
    source: np.ndarray,
    target: np.ndarray,
    starts: np.ndarray,
    twos: np.ndarray | None,
) -> None:
    """Add to `out` (out, K, in), for a range of the `parts` runs of rows that each offset has.

    Its `out` is a multiple of ROWS, and `edges` cut its `in`. With `twos`, the numbers up to PAIRS_AT_ONCE, `feat` and
    `grad` are int32, each number being two channels in bfloat16.
    """
    blocks, step = len(out) // ROWS, PAIRS_AT_ONCE if twos is None else 2 * PAIRS_AT_ONCE
    feat_twos = np.empty((PAIRS_AT_ONCE, 2 * feat.shape[1]), np.int32)
    grad_twos = np.empty((PAIRS_AT_ONCE, 2 * grad.shape[1]), np.int32)
    for top in range(0, len(grad), tile_rows):
        for item in range(first, last):
            offset, part = divmod(item, parts)
            low = _first_from(target, starts[offset], starts[offset + 1], top)
            high = _first_from(target, low, min(low + tile_rows, starts[offset + 1]), top + tile_rows)
            rows = blocks * part // parts * ROWS, blocks * (part + 1) // parts * ROWS
            for pair in range(low, high, step):
                end = min(pair + step, high)
                if twos is None:
                    _add_to_rows(out, feat, grad, source, target, pair, end, rows, offset, edges)
                else:
                    _gather_in_twos(feat_twos, feat.view(np.int16), source[pair:end])
                    _gather_in_twos(grad_twos, grad.view(np.int16), target[pair:end])
                    _add_to_rows(out, feat_twos, grad_twos, twos, twos, 0, (end - pair + 1) // 2, rows, offset, edges)


@compiled
def _add_to_rows(
    out: np.ndarray,
    feat: np.ndarray,
    grad: np.ndarray,
    source: np.ndarray,
    target: np.ndarray,
    first: int,
    last: int,
    rows: tuple[int, int],
    offset: int,
    edges: np.ndarray,
) -> None:
    for panel in range(len(edges) - 1):
        column, vectors = edges[panel], (edges[panel + 1] - edges[panel]) * out.itemsize // VECTOR_BYTES
        for row in range(rows[0], rows[1], ROWS):
            _add_outer_products(out, feat, grad, source, target, first, last, row, offset, column, vectors)


@compiled
def _gather_in_twos(out: np.ndarray, bits: np.ndarray, rows: np.ndarray) -> None:
    """Join each two of the int16 `bits[rows]` in one row of `out`, since the instruction adds up a number's halves."""
    for place in range(0, len(rows), 2):
        joined, low, high = out[place // 2], bits[rows[place]], bits[rows[min(place + 1, len(rows) - 1)]]
        kept = -1 if place + 1 < len(rows) else 0
        for j in range(len(joined)):
            joined[j] = low[j] & 0xFFFF | (high[j] & kept) << 16


@compiled
def match_runs(
    first: int,
    last: int,
    keys: np.ndarray,
    steps: np.ndarray,
    source: np.ndarray,
    target: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Find the pairs with `keys[source] == keys[target] + steps[run, j]`, for a range of runs of consecutive steps.

    `keys` (M,) ascend. `source` and `target` (runs, size, M) get the pairs, and the zeroed `counts` their numbers.
    """
    size = steps.shape[1]
    for run in range(first, last):
        sources, targets, found, step = source[run], target[run], counts[run].copy(), steps[run, 0]
        low = 0
        for row in range(len(keys)):
            wanted = keys[row] + step
            while low < len(keys) and keys[low] < wanted:
                low += 1
            for other in range(low, len(keys)):
                j = keys[other] - wanted
                if j >= size:
                    break
                sources[j, found[j]], targets[j, found[j]] = other, row
                found[j] += 1
        for j in range(size):
            counts[run, j] = found[j]
