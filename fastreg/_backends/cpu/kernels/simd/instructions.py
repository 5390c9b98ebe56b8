"""Loads, stores and arithmetic on groups of registers.

Buffers are flat float64 arrays and positions count cells. A `count` must be a compile-time
constant. In ``+``, ``-``, ``*`` and the like, a single register pairs with each one of a group.
"""

import functools
import operator
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import lower_builtin, type_callable

from fastreg._backends.cpu.tuning import BLOCK_PREFETCH_LEVEL, PREFETCH_LEVEL

from ..compiling import intrinsic, sized_intrinsic
from .vector_type import (
    INT32,
    INT64,
    LANES,
    VECTOR,
    Definition,
    Vectors,
    call_llvm,
    call_math,
    cell_pointer,
    join,
    lanewise,
    load_barrier,
    repeat,
    shuffle,
    split,
)

# A register times these permutations of itself holds the products of all pairs of its lanes.
# Rotations would do for 4 lanes too, but each crosses the register's halves, which is slow on AMD.
PERMUTATIONS = (
    ((0, 1, 2, 3), (2, 3, 1, 0), (1, 0, 3, 2))
    if LANES == 4
    else tuple(tuple((i + turn) % LANES for i in range(LANES)) for turn in range(LANES // 2 + 1))
)

_ZERO = ir.Constant(VECTOR, [0.0] * LANES)


def _vector_pointers(
    context: Any, builder: Any, signature: Any, arguments: Any, step: Any, count: int
) -> list[Any]:
    """Point at `count` vectors, `step` apart. The arguments start with a buffer and a position."""
    buffer, at = arguments[:2]
    positions = [builder.add(at, builder.mul(step, INT64(index))) for index in range(count)]
    return [
        builder.bitcast(
            cell_pointer(context, builder, signature.args[0], buffer, position, LANES),
            VECTOR.as_pointer(),
        )
        for position in positions
    ]


@sized_intrinsic
def zeros(_: Any, count: Any) -> Definition:
    """Return `count` registers of zeros."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return join(builder, [_ZERO] * count.literal_value)

    return Vectors(count.literal_value)(count), emit


@intrinsic
def concatenate(_: Any, first: Any, second: Any) -> Definition:
    """Return one group of the registers of two."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return join(builder, [each for group in arguments for each in split(builder, group)])

    return Vectors(first.count + second.count)(first, second), emit


@intrinsic
def splat(_: Any, value: Any) -> Definition:
    """Return a register with `value` in every lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return join(builder, [repeat(builder, arguments[0])])

    return Vectors(1)(types.float64), emit


@intrinsic
def load(_: Any, buffer: Any, at: Any) -> Definition:
    """Load one register."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (pointer,) = _vector_pointers(context, builder, signature, arguments, INT64(0), 1)
        return join(builder, [builder.load(pointer, align=8)])

    return Vectors(1)(buffer, types.int64), emit


@sized_intrinsic
def load_group(_: Any, buffer: Any, at: Any, step: Any, count: Any) -> Definition:
    """Load `count` registers, `step` cells apart."""
    size = count.literal_value

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointers = _vector_pointers(context, builder, signature, arguments, arguments[2], size)
        return join(builder, [builder.load(pointer, align=8) for pointer in pointers])

    return Vectors(size)(buffer, types.int64, types.int64, count), emit


@sized_intrinsic
def broadcast_group(_: Any, buffer: Any, at: Any, count: Any) -> Definition:
    """Fill each of `count` registers with one of as many adjacent cells."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        positions = (builder.add(arguments[1], INT64(i)) for i in range(count.literal_value))
        pointers = (cell_pointer(context, builder, buffer, arguments[0], p, 1) for p in positions)
        return join(builder, [repeat(builder, builder.load(pointer)) for pointer in pointers])

    return Vectors(count.literal_value)(buffer, types.int64, count), emit


def _store(context: Any, builder: Any, signature: Any, arguments: Any, step: Any) -> None:
    registers = split(builder, arguments[-1])
    pointers = _vector_pointers(context, builder, signature, arguments, step, len(registers))
    for register, pointer in zip(registers, pointers, strict=True):
        builder.store(register, pointer, align=8)


@intrinsic
def store(_: Any, buffer: Any, at: Any, value: Any) -> Definition:
    """Store registers side by side."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _store(context, builder, signature, arguments, INT64(LANES))

    return types.void(buffer, types.int64, value), emit


@intrinsic
def store_group(_: Any, buffer: Any, at: Any, step: Any, value: Any) -> Definition:
    """Store registers `step` cells apart."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _store(context, builder, signature, arguments, arguments[2])

    return types.void(buffer, types.int64, types.int64, value), emit


@sized_intrinsic
def add_tile(_: Any, buffer: Any, at: Any, step: Any, width: Any, tile: Any) -> Definition:
    """Add a tile to memory: `width` registers side by side in each line, lines `step` apart."""
    across = width.literal_value

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        registers = iter(split(builder, arguments[4]))
        for line in range(tile.count // across):
            start = builder.add(arguments[1], builder.mul(arguments[2], INT64(line)))
            for pointer in _vector_pointers(
                context, builder, signature, (arguments[0], start), INT64(LANES), across
            ):
                total = builder.fadd(builder.load(pointer, align=8), next(registers))
                builder.store(total, pointer, align=8)

    return types.void(buffer, types.int64, types.int64, width, tile), emit


@sized_intrinsic
def zero_tile(_: Any, width: Any, height: Any) -> Definition:
    """Return `height` lines of `width` registers of zeros."""
    count = width.literal_value * height.literal_value

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return join(builder, [_ZERO] * count)

    return Vectors(count)(width, height), emit


@intrinsic
def add_outer(_: Any, tile: Any, across: Any, down: Any) -> Definition:
    """Return the tile with ``across[i] * down[j]`` added to register i of line j."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums, lefts, rights = (split(builder, group) for group in arguments)
        pairs = [(left, right) for right in rights for left in lefts]
        return join(
            builder,
            [call_math(builder, "fmuladd", *pair, s) for pair, s in zip(pairs, sums, strict=True)],
        )

    return tile(tile, across, down), emit


@intrinsic
def add_panel_outer(_: Any, tile: Any, across: Any, buffer: Any, at: Any, pitch: Any) -> Definition:
    """As `add_outer`, with `down` read from adjacent columns of one row in row panels.

    Each cell is loaded just before its line, so the tile may fill all but one other register.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums, lefts, lines = split(builder, arguments[0]), split(builder, arguments[1]), []
        for line in range(tile.count // across.count):
            start = builder.add(arguments[3], builder.mul(arguments[4], INT64(line // LANES)))
            position = builder.add(start, INT64(line % LANES))
            cell = builder.load(cell_pointer(context, builder, buffer, arguments[2], position, 1))
            right, own = repeat(builder, cell), sums[line * across.count :]
            products = [
                call_math(builder, "fmuladd", left, right, s)
                for left, s in zip(lefts, own, strict=False)
            ]
            lines += load_barrier(builder, products)
        return join(builder, lines)

    return tile(tile, across, buffer, types.int64, types.int64), emit


@intrinsic
def add_lower_outer(_: Any, tile: Any, group: Any) -> Definition:
    """As ``add_outer(tile, group, group)``, but only on and below the diagonal."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums, factors = (split(builder, argument) for argument in arguments)
        for j, right in enumerate(factors):
            for i, left in enumerate(factors[: j + 1]):
                at = j * group.count + i
                sums[at] = call_math(builder, "fmuladd", left, right, sums[at])
        return join(builder, sums)

    return tile(tile, group), emit


@intrinsic
def add_permutations(_: Any, tile: Any, rows: Any) -> Definition:
    """Add the product of each register with its `PERMUTATIONS` to a line of the tile.

    The registers take turns at the lines, so that an addition need not wait for the one before.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums = split(builder, arguments[0])
        for index, row in enumerate(split(builder, arguments[1])):
            for turn, lanes in enumerate(PERMUTATIONS):
                at = (index * len(PERMUTATIONS) + turn) % tile.count
                permuted = shuffle(builder, row, row, lanes)
                total = call_math(builder, "fmuladd", row, permuted, sums[at])
                (sums[at],) = load_barrier(builder, [total])
        return join(builder, sums)

    return tile(tile, rows), emit


def _interleave(builder: Any, first: Any, second: Any, run: int) -> tuple[Any, Any]:
    """Swap the odd runs of `run` lanes in `first` with the even ones in `second`."""
    evens = [lane + LANES - run if lane & run else lane for lane in range(LANES)]
    return (
        shuffle(builder, first, second, evens),
        shuffle(builder, first, second, [lane + run for lane in evens]),
    )


_RUNS = [1 << power for power in range(LANES.bit_length() - 1)]


@intrinsic
def transpose(_: Any, square: Any) -> Definition:
    """Transpose `LANES` registers."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lines = split(builder, arguments[0])
        for run in _RUNS:
            for low in (line for line in range(LANES) if not line & run):
                lines[low], lines[low + run] = _interleave(
                    builder, lines[low], lines[low + run], run
                )
        return join(builder, lines)

    return square(square), emit


@intrinsic
def sum_lanes(_: Any, group: Any) -> Definition:
    """Reduce each `LANES` registers to one, whose lane i is the sum of the i-th of them."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lines = split(builder, arguments[0])
        for run in _RUNS:
            lines = [
                builder.fadd(*_interleave(builder, first, second, run))
                for first, second in zip(lines[::2], lines[1::2], strict=True)
            ]
        return join(builder, lines)

    return Vectors(group.count // LANES)(group), emit


@intrinsic
def sum_registers(_: Any, group: Any) -> Definition:
    """Return the sum of all registers, lane by lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return join(builder, [functools.reduce(builder.fadd, split(builder, arguments[0]))])

    return Vectors(1)(group), emit


@intrinsic
def horizontal_sum(_: Any, group: Any) -> Definition:
    """Return the sum of the lanes of one register."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (register,) = split(builder, arguments[0])
        for run in _RUNS:
            register = builder.fadd(*_interleave(builder, register, register, run))
        return builder.extract_element(register, INT32(0))

    return types.float64(group), emit


def _prefetch_to(level: int) -> Definition:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = builder.inttoptr(arguments[0], ir.IntType(8).as_pointer())
        for_reading, locality, data = INT32(0), INT32(4 - level), INT32(1)
        call_llvm(
            builder, "llvm.prefetch.p0", ir.VoidType(), [pointer, for_reading, locality, data]
        )

    return types.void(types.int64), emit


@intrinsic
def prefetch(_: Any, address: Any) -> Definition:
    """Start to bring a byte's cache line in. No address can fault."""
    return _prefetch_to(PREFETCH_LEVEL)


@intrinsic
def prefetch_for_next_block(_: Any, address: Any) -> Definition:
    """As `prefetch`, for a line that is not needed until a whole block has been multiplied."""
    return _prefetch_to(BLOCK_PREFETCH_LEVEL)


def _widest(*groups: Any) -> Any:
    if all(isinstance(group, Vectors) for group in groups):
        return Vectors(max(group.count for group in groups))
    return None


def _define_operator(function: Any, instruction: str) -> None:
    type_callable(function)(lambda _: lambda left, right: _widest(left, right))
    lower_builtin(function, Vectors, Vectors)(
        lanewise(lambda builder, left, right: getattr(builder, instruction)(left, right))
    )


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Definition:
    """Return ``a * b + c``, fused where the CPU can."""
    return _widest(a, b, c)(a, b, c), lanewise(
        lambda builder, *operands: call_math(builder, "fmuladd", *operands)
    )


@intrinsic
def product_error(_: Any, a: Any, b: Any, product: Any) -> Definition:
    """Return ``a * b - product`` with a single rounding, on any CPU."""
    return _widest(a, b)(a, b, product), lanewise(
        lambda builder, x, y, rounded: call_math(builder, "fma", x, y, builder.fneg(rounded))
    )


@intrinsic
def sqrt(_: Any, group: Any) -> Definition:
    """Return the square roots."""
    return group(group), lanewise(lambda builder, register: call_math(builder, "sqrt", register))


@intrinsic
def zero_where_absent(_: Any, values: Any, weights: Any) -> Definition:
    """Return the values, with 0 where the weight is 0, even in place of NaN or infinity."""

    def operation(builder: Any, value: Any, weight: Any) -> Any:
        return builder.select(builder.fcmp_ordered("==", weight, _ZERO), _ZERO, value)

    return _widest(values, weights)(values, weights), lanewise(operation)
