"""Moments and residuals in double-double, over column panels.

A block is two buffers, of high and of low words, that hold the shifted data exactly.
"""

from typing import Any, NamedTuple

from fastreg._base.arrays import Floats, Integers

from .blocks import (
    FEATURES,
    REMAINDERS,
    SCALE,
    SHIFT,
    TARGETS,
    Task,
    block_count,
    fill_column,
    pack_weights,
    placed_at,
    rows_of_block,
    source_of,
)
from .compiling import inline, kernel, routine, template
from .packing import BlockRows, pack
from .simd import (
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
from .summing import add_to_three_words, two_sum
from .target import LANES
from .tuning import ROW_TILE


class Block(NamedTuple):
    """The exact rows of a block, their weights, and room for one weighted column."""

    high: Floats
    low: Floats
    weights: Floats
    factor: Floats
    transposed: Floats
    no_shift: Floats
    pitch: int
    groups: int


def scratch_sizes(width: int, block_rows: int) -> tuple[int, ...]:
    """Return the cells of the buffers of a `Block`."""
    cells = block_rows * (width + LANES + 1)
    return cells, cells, block_rows + LANES**2, 2 * block_rows, 2 * LANES**2, width + LANES


@inline
def _block_of(scratch: tuple[Floats, ...], task: Task) -> Block:
    high, low, weights, factor, transposed, no_shift = scratch
    groups = task.block_rows // LANES
    return Block(high, low, weights, factor, transposed, no_shift, len(high) // groups, groups)


@template
def _add_product(high: Any, low: Any, a_high: Any, a_low: Any, b_high: Any, b_low: Any) -> Any:
    """Return ``(high, low) + a * b``, not normalised."""
    product = a_high * b_high
    error = product_error(a_high, b_high, product)
    error = multiply_add(a_high, b_low, multiply_add(a_low, b_high, error))
    rounded, spill = two_sum(high, product)
    return rounded, low + (spill + error)


@routine
def _pack_exactly(
    sources: Integers, scaling: Floats, task: Task, rows: BlockRows, block: Block
) -> int:
    """Fill the block with ``[X, 1, Y]``, and count its rows of positive weight."""
    counted = pack_weights(sources, scaling, task, rows, block.weights)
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
                    high, spill = two_sum(high, load(block.low, at))
                    low = low + spill
                store(block.high, at, zero_where_absent(high, weights))
                store(block.low, at, zero_where_absent(low, weights))
        first += source.columns + 1

    features = source_of(sources, FEATURES).columns
    fill_column(block.high, features, block.pitch, block.groups, 1.0)
    fill_column(block.low, features, block.pitch, block.groups, 0.0)
    return counted


@routine
def _weigh_column(block: Block, column: int) -> None:
    """Make a column times the weights the factor of the products that follow."""
    for group in range(block.groups):
        at = group * block.pitch + column * LANES
        weights, high = load(block.weights, group * LANES), load(block.high, at)
        product = weights * high
        error = multiply_add(weights, load(block.low, at), product_error(weights, high, product))
        store(block.factor, 2 * group * LANES, product)
        store(block.factor, (2 * group + 1) * LANES, error)


@routine
def _add_products(block: Block, column: int, sums: Floats, sums_at: int) -> None:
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
        total_high, spill = two_sum(total_high, load(highs, at))
        total_low = total_low + (spill + load(lows, at))
    add_to_three_words(sums, sums_at, total_high, total_low)


@inline
def _add_row_of_sums(block: Block, column: int, design: int, sums: Floats, row: range) -> None:
    """Add a column's products with the design, and if it is not part of that, with itself.

    The square goes to the last register of the row.
    """
    _weigh_column(block, column)
    for other in range(0, min(column + 1, design), LANES):
        _add_products(block, other, sums, row.start + other)
    if column >= design:
        _add_products(block, column, sums, row.stop - LANES)


@kernel
def extended_moments(
    sources: Integers, scaling: Floats, task: Task, scratch: tuple[Floats, ...], sums: Floats
) -> int:
    """Add the task's moments to `sums`, and count its rows of positive weight."""
    block = _block_of(scratch, task)
    design = source_of(sources, FEATURES).columns + 1
    width = design + source_of(sources, TARGETS).columns
    pitch = sums.shape[1] // width
    counted = 0
    for index in range(block_count(task)):
        counted += _pack_exactly(sources, scaling, task, rows_of_block(task, index), block)
        for column in range(width):
            _add_row_of_sums(
                block, column, design, sums, range(column * pitch, (column + 1) * pitch)
            )
    return counted


@routine
def _form_residual(block: Block, target: int, high_of: Floats, low_of: Floats, out: int) -> None:
    """Set column `out` to column `target`, or to zeros if that is negative, less the fit."""
    for group in range(0, block.groups, ROW_TILE):
        start = group * block.pitch
        high = low = zeros(ROW_TILE)
        if target >= 0:
            high = load_group(block.high, start + target * LANES, block.pitch, ROW_TILE)
            low = load_group(block.low, start + target * LANES, block.pitch, ROW_TILE)
        for column in range(len(high_of)):
            high, low = _add_product(
                high,
                low,
                load_group(block.high, start + column * LANES, block.pitch, ROW_TILE),
                load_group(block.low, start + column * LANES, block.pitch, ROW_TILE),
                splat(-high_of[column]),
                splat(-low_of[column]),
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
            _add_row_of_sums(
                block, spare_column, design, sums, range(row * pitch, (row + 1) * pitch)
            )
    return 0
