"""The residuals of one target, and their gradient, from float64 cells that are read in place.

A few rows at a time are fitted and then weighed by their residuals, so memory is read evenly.
"""

from typing import Any, NamedTuple

from fastreg._backends.cpu.layout import SCALE, SHIFT
from fastreg._backends.cpu.target import LINE_BYTES
from fastreg._backends.cpu.tuning import AHEAD_BYTES, ROW_TILE
from fastreg._base.arrays import Floats

from ..compiling import inline, routine, template
from ..packers.calling import BlockRows, Source
from ..packers.loads import read_lanes, read_short_rows, read_square, read_vectors
from ..packers.memory import address_of
from ..simd.instructions import (
    broadcast_group,
    horizontal_sum,
    load,
    load_group,
    multiply_add,
    prefetch,
    splat,
    store,
    sum_lanes,
    sum_registers,
    zeros,
)
from ..simd.vector_type import LANES


class ResidualOperands(NamedTuple):
    """A full block of rows, and the sums of its design's columns times their residuals.

    `residuals` holds the packed target at first. `work` holds zeros between blocks.
    """

    x: Source
    rows: BlockRows
    scaling: Floats
    parameters: Floats
    residuals: Floats
    gradient: bool
    work: Floats
    sums: Floats


@routine
def _move_lanes(work: Floats, columns: int, sums: Floats) -> None:
    """Add up a register per column, and leave zeros."""
    for column in range(columns):
        sums[column] += horizontal_sum(load(work, column * LANES))
        store(work, column * LANES, zeros(1))


@inline
def _read_panel(x: Source, scaling: Floats, address: int, column: int) -> Any:
    scales, shifts = load(scaling[SCALE], column), load(scaling[SHIFT], column)
    first, left = address + 8 * column, x.columns - column
    if left >= LANES:
        return read_square("f8", first, x.row_stride, LANES, scales, shifts)
    return read_square("f8", first, x.row_stride, left, scales, shifts)


@inline
def _by_rows(operands: ResidualOperands) -> None:
    """Go through an X whose rows are contiguous, a register of columns at a time."""
    x, rows, scaling, parameters, residuals, gradient, work, sums = operands
    n, at = x.columns, 0
    whole = n - n % LANES
    last_coef = read_lanes(zeros(1), address_of(parameters) + 8 * whole, 0, 0, n - whole)
    # Short, dense rows are prefetched in the order of memory, and any others row by row.
    is_one_stream = x.row_stride == 8 * n <= AHEAD_BYTES
    line_step, column_step = (8 * LANES, 8 * LANES) if is_one_stream else (x.row_stride, 8)
    ahead = AHEAD_BYTES + LANES * x.row_stride if 8 * n <= AHEAD_BYTES else AHEAD_BYTES // LANES
    for strip in range(rows.strips):
        first = rows.first + strip * rows.gap
        for row in range(first, first + rows.length, LANES):
            address, products = x.address + row * x.row_stride, zeros(LANES)
            for column in range(0, n, LANES):
                for line in range(LANES):
                    prefetch(address + ahead + column * column_step + line * line_step)
                coef = load(parameters, column) if column < whole else last_coef
                products = multiply_add(_read_panel(x, scaling, address, column), coef, products)
            fitted = sum_lanes(products) + splat(parameters[n])
            store(residuals, at, load(residuals, at) - fitted)
            factors = broadcast_group(residuals, at, LANES)
            for column in range(0, n if gradient else 0, LANES):
                terms = _read_panel(x, scaling, address, column) * factors
                store(work, column, load(work, column) + sum_registers(terms))
            at += LANES
    if gradient:
        for column in range(n):
            sums[column] += work[column]
        work[: n + LANES] = 0.0


@template
def _by_short_rows(operands: ResidualOperands, n: int) -> None:
    """Go through dense rows that would leave most lanes empty, a register of rows at a time."""
    x, rows, scaling, parameters, residuals, gradient, work, sums = operands
    scales, shifts = broadcast_group(scaling[SCALE], 0, n), broadcast_group(scaling[SHIFT], 0, n)
    coef, level, products, at = broadcast_group(parameters, 0, n), splat(parameters[n]), zeros(n), 0
    for strip in range(rows.strips):
        first = rows.first + strip * rows.gap
        for row in range(first, first + rows.length, LANES):
            address = x.address + row * n * 8
            for line in range(0, n * LANES * 8, LINE_BYTES):
                prefetch(address + line + AHEAD_BYTES)
            cells = read_short_rows("f8", address, scales, shifts)
            factors = load(residuals, at) - (sum_registers(cells * coef) + level)
            store(residuals, at, factors)
            products = multiply_add(cells, factors, products)
            at += LANES
    if gradient:
        store(work, 0, products)
        _move_lanes(work, n, sums)


@inline
def _read_column(x: Source, scaling: Floats, row: int, column: int) -> Any:
    scales, shifts = splat(scaling[SCALE, column]), splat(scaling[SHIFT, column])
    return read_vectors(
        "f8", x.address + 8 * row + column * x.column_stride, ROW_TILE, scales, shifts
    )


@inline
def _by_columns(operands: ResidualOperands) -> None:
    """Go through an X whose columns are contiguous, some registers of rows at a time."""
    x, rows, scaling, parameters, residuals, gradient, work, sums = operands
    n, ahead = x.columns, max(AHEAD_BYTES * 4 // x.columns, 2 * ROW_TILE * LANES * 8)
    for at in range(0, rows.length, ROW_TILE * LANES):
        row, fitted = rows.first + at, zeros(ROW_TILE)
        for column in range(n):
            for line in range(0, ROW_TILE * LANES * 8, LINE_BYTES):
                prefetch(x.address + 8 * row + column * x.column_stride + ahead + line)
            cells = _read_column(x, scaling, row, column)
            fitted = multiply_add(cells, splat(parameters[column]), fitted)
        factors = load_group(residuals, at, LANES, ROW_TILE) - (fitted + splat(parameters[n]))
        store(residuals, at, factors)
        for column in range(n if gradient else 0):
            terms = _read_column(x, scaling, row, column) * factors
            store(work, column * LANES, load(work, column * LANES) + sum_registers(terms))
    if gradient:
        _move_lanes(work, n, sums)


@routine
def add_block_in_place(operands: ResidualOperands, by_rows: bool) -> None:
    """Add the sums of a block's residuals, with their squares in the last cell."""
    x, residuals, sums = operands.x, operands.residuals, operands.sums
    is_dense = x.row_stride == 8 * x.columns
    if not by_rows:
        _by_columns(operands)
    elif is_dense and x.columns == 2:
        _by_short_rows(operands, 2)
    elif is_dense and x.columns == 3:
        _by_short_rows(operands, 3)
    elif is_dense and x.columns == 4:
        _by_short_rows(operands, 4)
    else:
        _by_rows(operands)
    totals, squares = zeros(1), zeros(1)
    for at in range(0, len(residuals), LANES):
        own = load(residuals, at)
        totals, squares = totals + own, multiply_add(own, own, squares)
    if operands.gradient:
        sums[x.columns] += horizontal_sum(totals)
    sums[-1] += horizontal_sum(squares)
