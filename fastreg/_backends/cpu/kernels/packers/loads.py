"""Instructions that read the user's cells from raw addresses, as ``cell * scale - shift``.

Each takes a dtype's `typestr`, such as "f8", as a constant. None of them needs an aligned address.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types

from ..compiling import intrinsic, sized_intrinsic
from ..simd.vector_type import (
    INT32,
    INT64,
    LANES,
    Definition,
    Vectors,
    call_llvm,
    call_math,
    cell_pointer,
    join,
    repeat,
    shuffle,
    split,
)

# A 64-bit integer without these bits fits the 53 of a float64.
_LOW_BITS = 2047

# After the name of a 64-bit integer dtype, this asks for only the scaled part that float64 misses.
REMAINDERS_SUFFIX = "_remainders"


def _cell_type(dtype: np.dtype[Any]) -> Any:
    if dtype.kind == "f":
        return ir.DoubleType() if dtype.itemsize == 8 else ir.FloatType()
    return ir.IntType(8 * dtype.itemsize)


def _to_float64(builder: Any, dtype: np.dtype[Any], cells: Any) -> tuple[Any, Any]:
    """Return the nearest float64 values, and what they miss, or None if that is nothing."""
    lanes = cells.type.count
    floats = ir.VectorType(ir.DoubleType(), lanes)
    if dtype.kind == "f":
        return (cells if dtype.itemsize == 8 else builder.fpext(cells, floats)), None
    if dtype.kind == "b":
        is_true = builder.icmp_unsigned("!=", cells, ir.Constant(cells.type, None))
        return builder.uitofp(is_true, floats), None
    convert = builder.sitofp if dtype.kind == "i" else builder.uitofp
    if dtype.itemsize < 8:
        return convert(cells, floats), None
    low_bits = builder.and_(cells, ir.Constant(cells.type, [_LOW_BITS] * lanes))
    high, low = convert(builder.sub(cells, low_bits), floats), builder.sitofp(low_bits, floats)
    nearest = builder.fadd(high, low)
    return nearest, builder.fsub(low, builder.fsub(nearest, high))


def _load(
    builder: Any,
    dtype: np.dtype[Any],
    address: Any,
    lanes: int,
    mask: Any = None,
    others: Any = None,
) -> Any:
    """Load adjacent cells. Those outside the mask read as 0 or `others`, and are not touched."""
    cells = ir.VectorType(_cell_type(dtype), lanes)
    pointer = builder.inttoptr(address, cells.as_pointer())
    if mask is None:
        return builder.load(pointer, align=1)
    name = f"llvm.masked.load.v{lanes}{'f' if dtype.kind == 'f' else 'i'}{8 * dtype.itemsize}.p0"
    return call_llvm(
        builder, name, cells, [pointer, INT32(1), mask, others or ir.Constant(cells, None)]
    )


def _dtype_of(typestr: Any) -> np.dtype[Any]:
    name: str = typestr.literal_value
    return np.dtype(name.removesuffix(REMAINDERS_SUFFIX))


def _read(
    builder: Any, typestr: Any, address: Any, scale: Any, shift: Any, mask: Any = None
) -> Any:
    """Read as many cells as `scale` has lanes."""
    cells = _load(builder, _dtype_of(typestr), address, scale.type.count, mask)
    return _scale_and_shift(builder, typestr, cells, scale, shift)


def _scale_and_shift(builder: Any, typestr: Any, cells: Any, scale: Any, shift: Any) -> Any:
    nearest, remainder = _to_float64(builder, _dtype_of(typestr), cells)
    if typestr.literal_value.endswith(REMAINDERS_SUFFIX):
        return builder.fmul(remainder, scale)
    shifted = call_math(builder, "fmuladd", nearest, scale, builder.fneg(shift))
    if remainder is None:
        return shifted
    return call_math(builder, "fmuladd", remainder, scale, shifted)


@sized_intrinsic
def read_cell(_: Any, typestr: Any, address: Any, scale: Any, shift: Any) -> Definition:
    """Read one cell."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        scaling = [repeat(builder, value, 1) for value in arguments[2:]]
        return builder.extract_element(_read(builder, typestr, arguments[1], *scaling), INT32(0))

    return types.float64(typestr, types.int64, types.float64, types.float64), emit


@sized_intrinsic
def read_vectors(
    _: Any, typestr: Any, address: Any, count: Any, scale: Any, shift: Any
) -> Definition:
    """Read `count` registers of adjacent cells."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        scaling = [split(builder, group)[0] for group in arguments[3:]]
        size = LANES * _dtype_of(typestr).itemsize
        starts = (builder.add(arguments[1], INT64(at * size)) for at in range(count.literal_value))
        return join(builder, [_read(builder, typestr, start, *scaling) for start in starts])

    return Vectors(count.literal_value)(typestr, types.int64, count, scale, shift), emit


@sized_intrinsic
def read_strided(
    _: Any, typestr: Any, address: Any, stride: Any, scale: Any, shift: Any
) -> Definition:
    """Read a register of cells that lie `stride` bytes apart."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        cell = _cell_type(_dtype_of(typestr))
        cells = ir.Constant(ir.VectorType(cell, LANES), None)
        for lane in range(LANES):
            start = builder.add(arguments[1], builder.mul(arguments[2], INT64(lane)))
            own = builder.load(builder.inttoptr(start, cell.as_pointer()), align=1)
            cells = builder.insert_element(cells, own, INT32(lane))
        scaling = [split(builder, group)[0] for group in arguments[3:]]
        return join(builder, [_scale_and_shift(builder, typestr, cells, *scaling)])

    return Vectors(1)(typestr, types.int64, types.int64, scale, shift), emit


@sized_intrinsic
def read_short_rows(_: Any, typestr: Any, address: Any, scale: Any, shift: Any) -> Definition:
    """Read `LANES` adjacent rows as a register per column. `scale` has a register for each."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        cells = _load(builder, _dtype_of(typestr), arguments[1], scale.count * LANES)
        scalings = zip(*(split(builder, group) for group in arguments[2:]), strict=True)
        columns = []
        for column, scaling in enumerate(scalings):
            own = shuffle(builder, cells, cells, range(column, scale.count * LANES, scale.count))
            columns.append(_scale_and_shift(builder, typestr, own, *scaling))
        return join(builder, columns)

    return scale(typestr, types.int64, scale, shift), emit


@sized_intrinsic
def read_square(
    _: Any, typestr: Any, address: Any, stride: Any, count: Any, scale: Any, shift: Any
) -> Definition:
    """Read `LANES` registers that start `stride` bytes apart, of `count` adjacent cells each."""
    # Masks are slow on some CPUs, so a constant count of LANES does without.
    whole = getattr(count, "literal_value", None) == LANES

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first, step, cells_per_line = arguments[1:4]
        scales, shifts = (split(builder, g) * (LANES // g.type.count) for g in arguments[4:])
        lanes = ir.Constant(ir.VectorType(INT64, LANES), list(range(LANES)))
        mask = None if whole else builder.icmp_signed("<", lanes, repeat(builder, cells_per_line))
        lines = []
        for line in range(LANES):
            start = builder.add(first, builder.mul(step, INT64(line)))
            lines.append(_read(builder, typestr, start, scales[line], shifts[line], mask))
        return join(builder, lines)

    return Vectors(LANES)(typestr, types.int64, types.int64, types.int64, scale, shift), emit


@intrinsic
def read_lanes(_: Any, square: Any, address: Any, stride: Any, start: Any, stop: Any) -> Definition:
    """Replace some lanes of registers by raw float64 cells. Lines start `stride` bytes apart."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = ir.Constant(ir.VectorType(INT64, LANES), list(range(LANES)))
        low, high = (repeat(builder, bound) for bound in arguments[3:])
        mask = builder.and_(
            builder.icmp_signed(">=", lanes, low), builder.icmp_signed("<", lanes, high)
        )
        lines = []
        for line, others in enumerate(split(builder, arguments[0])):
            first = builder.add(arguments[1], builder.mul(arguments[2], INT64(line)))
            lines.append(_load(builder, np.dtype("f8"), first, LANES, mask, others))
        return join(builder, lines)

    return square(square, types.int64, types.int64, types.int64, types.int64), emit


@sized_intrinsic
def read_columns(_: Any, starts: Any, offset: Any, count: Any) -> Definition:
    """Read a register of raw float64 cells from `offset` bytes past each of `count` addresses."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointers = (
            cell_pointer(context, builder, starts, arguments[0], INT64(at), 1)
            for at in range(count.literal_value)
        )
        addresses = [builder.add(builder.load(pointer), arguments[1]) for pointer in pointers]
        return join(builder, [_load(builder, np.dtype("f8"), each, LANES) for each in addresses])

    return Vectors(count.literal_value)(starts, types.int64, count), emit
