"""Quadratic forms of each row: sums of squares of fitted values that never leave the cache."""

from fastreg._backends.cpu.layout import FEATURES, Task
from fastreg._backends.cpu.tuning import ROW_TILE, SLAB_COLUMNS, TARGET_TILE
from fastreg._base.arrays import Floats, Integers

from ..compiling import kernel, routine, template
from ..simd.instructions import add_outer, add_tile, broadcast_group, load_group, zero_tile
from ..simd.vector_type import LANES
from .blocks import block_count, rows_of_block, source_of
from .residuals import add_fitted, pack_slab


@template
def _mix_tile(
    fitted: Floats, rows: int, mixes: Floats, mixed: Floats, first: int, count: int
) -> None:
    for row in range(0, rows, ROW_TILE * LANES):
        tile = zero_tile(ROW_TILE, count)
        for column in range(len(mixes)):
            cells = load_group(fitted, column * rows + row, LANES, ROW_TILE)
            tile = add_outer(tile, cells * cells, broadcast_group(mixes[column], first, count))
        add_tile(mixed, first * rows + row, rows, ROW_TILE, tile)


@routine
def _mix(fitted: Floats, rows: int, mixes: Floats, mixed: Floats) -> None:
    """Add the squares of the first fitted columns, times each column of `mixes`, to `mixed`."""
    tiled = mixes.shape[1] - mixes.shape[1] % TARGET_TILE
    for first in range(0, tiled, TARGET_TILE):
        _mix_tile(fitted, rows, mixes, mixed, first, TARGET_TILE)
    for first in range(tiled, mixes.shape[1]):
        _mix_tile(fitted, rows, mixes, mixed, first, 1)


@routine
def _write(values: Floats, rows: int, count: int, out: Floats) -> None:
    for column in range(len(out)):
        source, destination = values[column * rows :], out[column]
        for row in range(count):
            destination[row] = source[row]


@kernel
def forms(
    sources: Integers,
    scaling: Floats,
    task: Task,
    scratch: tuple[Floats, ...],
    _: Floats,
    parameters: Floats,
    mixes: Floats,
    out: Floats,
) -> int:
    """Write the task's part of the result, which `out` holds column by column."""
    block, fitted, mixed = scratch
    x, rows_per_block = source_of(sources, FEATURES), task.block_rows
    squared, mixed_columns = mixes.shape
    for index in range(block_count(task)):
        rows = rows_of_block(task, index)
        for first in range(0, x.columns + 1, SLAB_COLUMNS):
            add_fitted(pack_slab(x, scaling, task, rows, first, block), parameters, fitted)
        _mix(fitted, rows_per_block, mixes, mixed)
        for strip in range(rows.strips):
            part, at = out[:, rows.first + strip * rows.gap :], strip * rows.length
            _write(mixed[at:], rows_per_block, rows.length, part[:mixed_columns])
            unsquared = fitted[squared * rows_per_block + at :]
            _write(unsquared, rows_per_block, rows.length, part[mixed_columns:])
        fitted[:], mixed[:] = 0.0, 0.0
    return 0
