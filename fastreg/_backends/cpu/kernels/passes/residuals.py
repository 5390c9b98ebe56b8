"""Predictions, and the sums of residuals that give the loss and its gradient."""

from typing import NamedTuple

from fastreg._backends.cpu.layout import FEATURES, SCALE, SHIFT, TARGETS, Task
from fastreg._backends.cpu.tuning import (
    AHEAD_BYTES,
    BLOCKS_PER_FOLD,
    ROW_TILE,
    SLAB_COLUMNS,
    TARGET_TILE,
)
from fastreg._base.arrays import Array, Floats, Integers

from ..compiling import inline, kernel, routine, template
from ..packers.calling import BlockRows, Placement, Source, pack, slice_columns
from ..simd.instructions import (
    add_outer,
    add_tile,
    broadcast_group,
    horizontal_sum,
    load,
    load_group,
    multiply_add,
    splat,
    store,
    sum_lanes,
    zero_tile,
    zero_where_absent,
    zeros,
)
from ..simd.vector_type import LANES
from .blocks import (
    block_count,
    clear_absent_rows,
    fill_column,
    needs_weights,
    pack_weights,
    placed_at,
    rows_of_block,
    source_of,
)
from .compensated import CARRY, TOTAL, fold
from .in_place import adjacent_axes
from .residuals_in_place import ResidualOperands, add_block_in_place


class Slab(NamedTuple):
    """Some columns of the design for one block of rows, in column panels."""

    block: Floats
    pitch: int
    rows: int
    first: int
    columns: int


@inline
def pack_slab(
    x: Source, scaling: Floats, task: Task, rows: BlockRows, first: int, block: Floats
) -> Slab:
    """Pack the columns of the design from `first` on."""
    design = x.columns + 1
    pitch = (min(design, SLAB_COLUMNS) + LANES) * LANES
    features = min(x.columns - first, SLAB_COLUMNS)
    part = slice_columns(x, first, features)
    placement = placed_at(0, pitch, x, rows)
    if design > SLAB_COLUMNS:
        placement = Placement(0, pitch, 4 * LANES * x.column_stride)  # The next block is far off.
    pack(part, rows, placement, scaling[SCALE, first:], scaling[SHIFT, first:], block)
    if features < SLAB_COLUMNS:
        fill_column(block, features, pitch, task.block_rows // LANES, 1.0)
    return Slab(block, pitch, task.block_rows, first, min(design - first, SLAB_COLUMNS))


@template
def _predict_tile(
    slab: Slab, parameters: Floats, fitted: Floats, target: int, targets: int
) -> None:
    all_targets = len(fitted) // slab.rows
    for row in range(0, slab.rows, ROW_TILE * LANES):
        tile = zero_tile(ROW_TILE, targets)
        cells_at = row // LANES * slab.pitch
        parameters_at = slab.first * all_targets + target
        for column in range(slab.columns):
            cells = load_group(slab.block, cells_at + column * LANES, slab.pitch, ROW_TILE)
            coef = broadcast_group(parameters, parameters_at + column * all_targets, targets)
            tile = add_outer(tile, cells, coef)
        add_tile(fitted, target * slab.rows + row, slab.rows, ROW_TILE, tile)


@routine
def add_fitted(slab: Slab, parameters: Floats, fitted: Floats) -> None:
    """Add the slab's terms to the fitted values, which lie target by target."""
    targets = len(fitted) // slab.rows
    tiled = targets - targets % TARGET_TILE
    for target in range(0, tiled, TARGET_TILE):
        _predict_tile(slab, parameters, fitted, target, TARGET_TILE)
    for target in range(tiled, targets):
        _predict_tile(slab, parameters, fitted, target, 1)


@template
def _gradient_tile(
    slab: Slab, residuals: Floats, sums: Floats, pitch: int, target: int, targets: int
) -> None:
    for column in range(0, slab.columns, LANES):
        tile = zero_tile(LANES, targets)
        for group in range(slab.rows // LANES):
            cells = load_group(slab.block, group * slab.pitch + column * LANES, LANES, LANES)
            factors = load_group(residuals, target * slab.rows + group * LANES, slab.rows, targets)
            tile = add_outer(tile, cells, factors)
        add_tile(sums, target * pitch + slab.first + column, pitch, 1, sum_lanes(tile))


@routine
def _add_gradient(slab: Slab, residuals: Floats, sums: Floats, pitch: int) -> None:
    """Add the products of the slab's columns with the weighted residuals."""
    targets = len(residuals) // slab.rows
    tiled = targets - targets % TARGET_TILE
    for target in range(0, tiled, TARGET_TILE):
        _gradient_tile(slab, residuals, sums, pitch, target, TARGET_TILE)
    for target in range(tiled, targets):
        _gradient_tile(slab, residuals, sums, pitch, target, 1)


@inline
def _add_packed_block(
    sources: Integers,
    scaling: Floats,
    task: Task,
    rows: BlockRows,
    scratch: tuple[Floats, ...],
    sums: Floats,
    parameters: Floats,
    gradient: bool,
) -> float:
    """Add the sums of a block's residuals, squares last in each row, and return its weight."""
    block, weights, packed_y, fitted = scratch
    x, y = source_of(sources, FEATURES), source_of(sources, TARGETS)
    design, groups = x.columns + 1, task.block_rows // LANES
    y_pitch, sums_pitch = (y.columns + LANES) * LANES, len(sums) // y.columns

    for first in range(0, design, SLAB_COLUMNS):
        slab = pack_slab(x, scaling, task, rows, first, block)
        add_fitted(slab, parameters, fitted)
    placement = placed_at(0, y_pitch, y, rows)
    pack(y, rows, placement, scaling[SCALE, design:], scaling[SHIFT, design:], packed_y)

    is_weighted, weight = needs_weights(sources, task, rows), float(task.block_rows)
    if is_weighted:
        pack_weights(sources, scaling, task, rows, weights)
        lane_weights = zeros(1)
        for group in range(groups):
            lane_weights = lane_weights + load(weights, group * LANES)
        weight = horizontal_sum(lane_weights)

    # The weighted residuals take the place of the fitted values.
    for target in range(y.columns):
        squares = zeros(1)
        for group in range(groups):
            at = target * task.block_rows + group * LANES
            residuals = load(packed_y, group * y_pitch + target * LANES) - load(fitted, at)
            row_weights = load(weights, group * LANES) if is_weighted else splat(1.0)
            residuals = zero_where_absent(residuals, row_weights)
            squares = multiply_add(residuals * row_weights, residuals, squares)
            store(fitted, at, residuals * row_weights if gradient else zeros(1))
        sums[(target + 1) * sums_pitch - 1] += horizontal_sum(squares)

    if gradient:
        # Backwards, because the last slab is still packed.
        last_slab = slab.first
        for first in range(last_slab, -1, -SLAB_COLUMNS):
            if first != last_slab:
                slab = pack_slab(x, scaling, task, rows, first, block)
            if is_weighted:
                clear_absent_rows(block, slab.columns, slab.pitch, weights, task.block_rows)
            _add_gradient(slab, fitted, sums, sums_pitch)
        fitted[:] = 0.0
    return weight


@kernel
def residual(
    sources: Integers,
    scaling: Floats,
    task: Task,
    scratch: tuple[Floats, ...],
    sums: Floats,
    parameters: Floats,
    gradient: bool,
    f8_packer: int,
) -> float:
    """Add the sums of the task's residuals, squares last in each row, and return its weight."""
    x, y = source_of(sources, FEATURES), source_of(sources, TARGETS)
    design, work, residuals = x.columns + 1, scratch[0], scratch[2][: task.block_rows]
    by_rows, by_columns = adjacent_axes(x, f8_packer)
    by_rows &= x.columns > 1
    by_columns &= task.strip_rows == task.block_rows
    is_in_place = (by_rows or by_columns) and y.columns == 1
    is_in_place &= (x.columns + LANES if by_rows else x.columns * LANES) <= len(work)
    if is_in_place:
        work[:] = 0.0

    weight = 0.0
    for index in range(block_count(task)):
        rows = rows_of_block(task, index)
        if is_in_place and not needs_weights(sources, task, rows):
            placement = Placement(0, LANES, AHEAD_BYTES)
            pack(y, rows, placement, scaling[SCALE, design:], scaling[SHIFT, design:], residuals)
            operands = ResidualOperands(
                x, rows, scaling, parameters, residuals, gradient, work, sums[CARRY]
            )
            add_block_in_place(operands, by_rows)
            weight += task.block_rows
        else:
            weight += _add_packed_block(
                sources, scaling, task, rows, scratch, sums[CARRY], parameters, gradient
            )
        if (index + 1) % BLOCKS_PER_FOLD == 0:
            fold(sums[TOTAL], sums[CARRY], 0, sums.shape[1])
    return weight


@kernel
def predict(
    sources: Integers,
    scaling: Floats,
    task: Task,
    scratch: tuple[Floats, ...],
    _: Floats,
    parameters: Floats,
    out: Array,
) -> int:
    """Write the task's rows of `out`, and count the values that are not finite."""
    block, fitted = scratch[0], scratch[3]
    x = source_of(sources, FEATURES)
    not_finite = 0
    for index in range(block_count(task)):
        rows = rows_of_block(task, index)
        for first in range(0, x.columns + 1, SLAB_COLUMNS):
            add_fitted(pack_slab(x, scaling, task, rows, first, block), parameters, fitted)
        for strip in range(rows.strips):
            strip_out = out[rows.first + strip * rows.gap :]
            for target in range(out.shape[1]):
                values = fitted[target * task.block_rows + strip * rows.length :]
                for row in range(rows.length):
                    strip_out[row, target] = values[row]
                    not_finite += values[row] - values[row] != 0.0
        fitted[:] = 0.0
    return not_finite
