"""Explicit vectors of 16 float32 lanes, for numba kernels whose matrices are too small for BLAS and the vectoriser."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, njit, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, register_model

_CHOSEN = getattr(config, "CPU_FEATURES", None)
FEATURES = frozenset((get_host_cpu_features() if _CHOSEN is None else _CHOSEN).split(","))
"""Those of the processor that numba compiles for, as in `+avx2`."""
LANES = 16
Pointer = Any
Matrix = tuple[Pointer, int]
"""The first element, and the step from row to row."""

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_POINTER = types.CPointer(types.float32)
NO_FLOOR = -np.inf
_ROOMY = "+avx512f" in FEATURES
"""Whether eight vectors of sums fit in the registers."""
_DIGEST = zlib.crc32(Path(__file__).read_bytes())
# Callers leave out the first parameter, which numba's own annotations do not know.
_intrinsic: Any = intrinsic


def compiled(function: Callable[..., Any]) -> Any:
    """Compile on first use, and keep the result on disk."""
    # numba notices changes to the function's own file only, so the name under which it is kept tells of this one.
    function.__qualname__ += f"_{_DIGEST:08x}"
    return njit(cache=True, nogil=True, error_model="numpy")(function)


class _Lanes(types.Type):
    """A vector of float32, which stays in registers."""


_LANES = _Lanes("lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: ir.IRBuilder, kind: Any, base: ir.Value, offset: ir.Value) -> ir.Value:
    start = context.make_array(kind)(context, builder, base).data if isinstance(kind, types.Array) else base
    return builder.gep(start, [offset])


@_intrinsic
def at(typing: Any, base: Any, offset: Any) -> Any:
    """Return the address of an element, counted from an array's first or from an address."""
    return _POINTER(base, types.int64), lambda context, builder, _, values: _address(context, builder, base, *values)


@_intrinsic
def get(typing: Any, base: Any, offset: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, _: Any, values: list[ir.Value]) -> ir.Value:
        return builder.load(builder.bitcast(_address(context, builder, base, *values), _VECTOR.as_pointer()), align=4)

    return _LANES(base, types.int64), emit


@_intrinsic
def put(typing: Any, base: Any, offset: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, _: Any, values: list[ir.Value]) -> None:
        place = _address(context, builder, base, values[0], values[1])
        builder.store(values[2], builder.bitcast(place, _VECTOR.as_pointer()), align=4)

    return types.void(base, types.int64, _LANES), emit


def _lanewise(operation: Callable[..., ir.Value]) -> Any:
    """Return an intrinsic that applies `operation(builder, *vectors)`. A number stands for itself in every lane."""

    def spread(context: Any, builder: ir.IRBuilder, kind: Any, value: ir.Value) -> ir.Value:
        if kind == _LANES:
            return value
        zero, number = ir.Constant(_VECTOR, None), context.cast(builder, value, kind, types.float32)
        first_lane = ir.Constant(ir.VectorType(ir.IntType(32), LANES), None)
        return builder.shuffle_vector(builder.insert_element(zero, number, ir.IntType(32)(0)), zero, first_lane)

    def typer(typing: Any, *kinds: Any) -> Any:
        def emit(context: Any, builder: ir.IRBuilder, _: Any, values: list[ir.Value]) -> ir.Value:
            given = zip(kinds, cgutils.unpack_tuple(builder, values[0]), strict=True)
            return operation(builder, *(spread(context, builder, *pair) for pair in given))

        return _LANES(types.StarArgTuple(kinds)), emit

    return _intrinsic(typer)


def _llvm(name: str) -> Callable[..., ir.Value]:
    def call(builder: ir.IRBuilder, *vectors: ir.Value) -> ir.Value:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * len(vectors))
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32"), vectors)

    return call


splat = _lanewise(lambda builder, number: number)
add, sub, mul = _lanewise(ir.IRBuilder.fadd), _lanewise(ir.IRBuilder.fsub), _lanewise(ir.IRBuilder.fmul)
mul_add, sqrt = _lanewise(_llvm("fmuladd")), _lanewise(_llvm("sqrt"))
if_less = _lanewise(lambda builder, a, b, then, other: builder.select(builder.fcmp_ordered("<", a, b), then, other))
at_least = _lanewise(lambda builder, a, floor: builder.select(builder.fcmp_ordered("<", a, floor), floor, a))


@_lanewise
def _two_to_lowest_bits(builder: ir.IRBuilder, number: ir.Value) -> ir.Value:
    """Move the lowest bits of the mantissa into the exponent."""
    integers = ir.VectorType(ir.IntType(32), LANES)
    return builder.bitcast(builder.shl(builder.bitcast(number, integers), ir.Constant(integers, [23] * LANES)), _VECTOR)


_ROUNDER = 1.5 * 2**23 + 127
"""A float32 sum with this is a whole number, whose lowest bits are an exponent with its bias."""
_POWERS = tuple(
    np.polynomial.Chebyshev.interpolate(np.exp2, 5, (-0.5, 0.5)).convert(kind=np.polynomial.Polynomial).coef
)


@compiled
def exp2(power: Any) -> Any:
    """Return 2 to a `power` of at most 0, within 3 parts in ten million. Nothing is less than 2 ** -100."""
    power = at_least(power, -100)
    rounded = add(power, _ROUNDER)
    rest = sub(power, sub(rounded, _ROUNDER))
    total = splat(_POWERS[5])
    for term in range(4, -1, -1):
        total = mul_add(total, rest, _POWERS[term])
    return mul(total, _two_to_lowest_bits(rounded))


@compiled
def _four(rows: Any, column: int) -> Any:
    return get(rows[0], column), get(rows[1], column), get(rows[2], column), get(rows[3], column)


@compiled
def _four_more(sums: Any, scalars: Any, term: int, line: Any) -> Any:
    first, second = mul_add(scalars[0][term], line, sums[0]), mul_add(scalars[1][term], line, sums[1])
    return first, second, mul_add(scalars[2][term], line, sums[2]), mul_add(scalars[3][term], line, sums[3])


@compiled
def _put_four(rows: Any, column: int, sums: Any, floor: float) -> None:
    put(rows[0], column, at_least(sums[0], floor))
    put(rows[1], column, at_least(sums[1], floor))
    put(rows[2], column, at_least(sums[2], floor))
    put(rows[3], column, at_least(sums[3], floor))


@compiled
def _four_rows(first: Pointer, step: int, top: int, rows: int) -> Any:
    """Past the end the last row is repeated, which is harmless where all four are read before any is written."""
    last = rows - 1
    second, third, fourth = min(top + 1, last), min(top + 2, last), min(top + 3, last)
    return at(first, top * step), at(first, second * step), at(first, third * step), at(first, fourth * step)


@compiled
def multiply(
    out: Matrix, start: Matrix, left: tuple[Pointer, int, int], right: Matrix, shape: tuple[int, int, int], floor: float
) -> None:
    """Set `out` to max(`start` + `left` @ `right`, `floor`). `left` also has a step from column to column.

    `shape` is the rows, the terms of each sum, and the columns, which are a multiple of LANES.
    """
    (rows, terms, columns), (lines, line_step), term_step = shape, right, left[2]
    paired = columns - columns % (2 * LANES) if _ROOMY else 0
    for top in range(0, rows, 4):
        outs, starts = _four_rows(out[0], out[1], top, rows), _four_rows(start[0], start[1], top, rows)
        scalars = _four_rows(left[0], left[1], top, rows)
        for column in range(0, paired, 2 * LANES):
            sums, beside = _four(starts, column), _four(starts, column + LANES)
            for term in range(terms):
                line = at(lines, term * line_step + column)
                sums = _four_more(sums, scalars, term * term_step, get(line, 0))
                beside = _four_more(beside, scalars, term * term_step, get(line, LANES))
            _put_four(outs, column, sums, floor)
            _put_four(outs, column + LANES, beside, floor)
        for column in range(paired, columns, LANES):
            sums = _four(starts, column)
            for term in range(terms):
                sums = _four_more(sums, scalars, term * term_step, get(lines, term * line_step + column))
            _put_four(outs, column, sums, floor)
