"""Gram matrices and residuals in double-double, over column panels.

A block is two buffers, of high and of low words, that hold the shifted data exactly.
"""

from typing import Any, NamedTuple

from fastreg._backends.cpu.layout import FEATURES, REMAINDERS, SCALE, SHIFT, TARGETS, Task
from fastreg._backends.cpu.tuning import ROW_TILE
from fastreg._base.arrays import Floats, Integers

from ..compiling import inline, kernel, routine, template
from ..packers.calling import BlockRows, pack
from ..simd.instructions import (
    load,
    load_group,
    multiply_add,
    product_error,
    splat,
    store,
    store_group,
    transpose,
    zero_where_absent,
    zeros,
)
from ..simd.vector_type import LANES
from .blocks import block_count, fill_column, pack_weights, placed_at, rows_of_block, source_of
from .compensated import add_to_three_words, two_sum


class ExtendedBlock(NamedTuple):
    """The exact rows of a block, their weights, and room for one weighted column."""

    high: Floats
    low: Floats
    weights: Floats
    factor: Floats
    transposed: Floats
    no_shift: Floats
    pitch: int
    groups: int


@inline
def _block_of(scratch: tuple[Floats, ...], task: Task) -> ExtendedBlock:
    high, low, weights, factor, transposed, no_shift = scratch
    groups = task.block_rows // LANES
    pitch = len(high) // groups
    return ExtendedBlock(high, low, weights, factor, transposed, no_shift, pitch, groups)


@template
def _add_product(high: Any, low: Any, a_high: Any, a_low: Any, b_high: Any, b_low: Any) -> Any:
    """Return ``(high, low) + a * b``, not normalised."""
    product = a_high * b_high
    error = product_error(a_high, b_high, product)
    error = multiply_add(a_high, b_low, multiply_add(a_low, b_high, error))
    rounded, roundoff = two_sum(high, product)
    return rounded, low + (roundoff + error)


@routine
def _pack_exactly(
    sources: Integers, scaling: Floats, task: Task, rows: BlockRows, block: ExtendedBlock
) -> int:
    """Fill the block with ``[X, 1, Y]``, and count its rows of positive weight."""
    n_present = pack_weights(sources, scaling, task, rows, block.weights)
    first = 0
    for which in (FEATURES, TARGETS):
        source, remainders = source_of(sources, which), source_of(sources, REMAINDERS + which)
        placement = placed_at(first, block.pitch, source, rows)
        pack(source, rows, placement, scaling[SCALE, first:], block.no_shift, block.high)
        pack(remainders, rows, placement, scaling[SCALE, first:], block.no_shift, block.low)
        for group in range(block.groups):
            weights = load(block.weights, group * LANES)
            for column in range(first, first + source.columns):
                at = group * block.pitch + column * LANES
                high, low = two_sum(load(block.high, at), splat(-scaling[SHIFT, column]))
                if remainders.columns > 0:
                    high, roundoff = two_sum(high, load(block.low, at))
                    low = low + roundoff
                store(block.high, at, zero_where_absent(high, weights))
                store(block.low, at, zero_where_absent(low, weights))
        first += source.columns + 1

    features = source_of(sources, FEATURES).columns
    fill_column(block.high, features, block.pitch, block.groups, 1.0)
    fill_column(block.low, features, block.pitch, block.groups, 0.0)
    return n_present


@routine
def _weight_column(block: ExtendedBlock, column: int) -> None:
    """Make a column times the weights the factor of the products that follow."""
    for group in range(block.groups):
        at = group * block.pitch + column * LANES
        weights, high = load(block.weights, group * LANES), load(block.high, at)
        product = weights * high
        error = multiply_add(weights, load(block.low, at), product_error(weights, high, product))
        store(block.factor, 2 * group * LANES, product)
        store(block.factor, (2 * group + 1) * LANES, error)


@routine
def _add_products(block: ExtendedBlock, column: int, sums: Floats, sums_at: int) -> None:
    """Add the products of the factor with `LANES` columns to as many adjacent sums."""
    high = low = zeros(LANES)
    for group in range(block.groups):
        at = group * block.pitch + column * LANES
        high, low = _add_product(
            high,
            low,
            load_group(block.high, at, LANES, LANES),
            load_group(block.low, at, LANES, LANES),
            load(block.factor, 2 * group * LANES),
            load(block.factor, (2 * group + 1) * LANES),
        )

    # After the transposition each lane belongs to one column, and the registers add up.
    highs, lows = block.transposed, block.transposed[LANES**2 :]
    store(highs, 0, transpose(high))
    store(lows, 0, transpose(low))
    total_high = total_low = zeros(1)
    for at in range(0, LANES**2, LANES):
        total_high, roundoff = two_sum(total_high, load(highs, at))
        total_low = total_low + (roundoff + load(lows, at))
    add_to_three_words(sums, sums_at, total_high, total_low)


@inline
def _add_gram_row(
    block: ExtendedBlock, column: int, design: int, sums: Floats, start: int, pitch: int
) -> None:
    """Add a column's products with the design, and if it is not part of that, with itself.

    The square goes to the last register of the row.
    """
    _weight_column(block, column)
    for other in range(0, min(column + 1, design), LANES):
        _add_products(block, other, sums, start + other)
    if column >= design:
        _add_products(block, column, sums, start + pitch - LANES)


@kernel
def extended_gram(
    sources: Integers, scaling: Floats, task: Task, scratch: tuple[Floats, ...], sums: Floats
) -> int:
    """Add the task's Gram matrix to `sums`, and count its rows of positive weight."""
    block = _block_of(scratch, task)
    design = source_of(sources, FEATURES).columns + 1
    width = design + source_of(sources, TARGETS).columns
    pitch = sums.shape[1] // width
    n_present = 0
    for index in range(block_count(task)):
        n_present += _pack_exactly(sources, scaling, task, rows_of_block(task, index), block)
        for column in range(width):
            _add_gram_row(block, column, design, sums, column * pitch, pitch)
    return n_present


@routine
def _form_residual(
    block: ExtendedBlock, target: int, coef_high: Floats, coef_low: Floats, out: int
) -> None:
    """Set column `out` to column `target`, or to zeros if that is negative, less the fit."""
    for group in range(0, block.groups, ROW_TILE):
        start = group * block.pitch
        high = low = zeros(ROW_TILE)
        if target >= 0:
            high = load_group(block.high, start + target * LANES, block.pitch, ROW_TILE)
            low = load_group(block.low, start + target * LANES, block.pitch, ROW_TILE)
        for column in range(len(coef_high)):
            high, low = _add_product(
                high,
                low,
                load_group(block.high, start + column * LANES, block.pitch, ROW_TILE),
                load_group(block.low, start + column * LANES, block.pitch, ROW_TILE),
                splat(-coef_high[column]),
                splat(-coef_low[column]),
            )
        high, low = two_sum(high, low)
        store_group(block.high, start + out * LANES, block.pitch, high)
        store_group(block.low, start + out * LANES, block.pitch, low)


@kernel
def compensated_residual(
    sources: Integers,
    scaling: Floats,
    task: Task,
    scratch: tuple[Floats, ...],
    sums: Floats,
    parameters: Floats,
    targets: Integers,
) -> int:
    """Add the sums of the task's residuals. `parameters` is (2 words, residuals, design)."""
    block = _block_of(scratch, task)
    design = source_of(sources, FEATURES).columns + 1
    spare_column = design + source_of(sources, TARGETS).columns
    pitch = sums.shape[1] // len(targets)
    for index in range(block_count(task)):
        _pack_exactly(sources, scaling, task, rows_of_block(task, index), block)
        for row, target in enumerate(targets):
            column = design + target if target >= 0 else -1
            _form_residual(block, column, parameters[0, row], parameters[1, row], spare_column)
            _add_gram_row(block, spare_column, design, sums, row * pitch, pitch)
    return 0
