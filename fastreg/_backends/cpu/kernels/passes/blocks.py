"""Blocking: the rows of a task, a block at a time, and the weights of those rows."""

from typing import Any

import numpy as np

from fastreg._backends.cpu.layout import (
    ADDRESS,
    COLUMN_STRIDE,
    COLUMNS,
    PACKER,
    ROW_STRIDE,
    SCALE,
    SHIFT,
    WEIGHTS,
    Task,
)
from fastreg._base.arrays import Floats, Integers

from ..compiling import inline, routine
from ..packers.calling import BlockRows, Placement, Source, pack
from ..simd.instructions import load, splat, sqrt, store, zero_where_absent
from ..simd.vector_type import LANES


@inline
def source_of(sources: Integers, which: int) -> Source:
    """Read one row of a table of sources."""
    row = sources[which]
    return Source(row[PACKER], row[ADDRESS], row[ROW_STRIDE], row[COLUMN_STRIDE], row[COLUMNS], 0)


@inline
def block_count(task: Task) -> int:
    """Return the number of blocks, of which the last may be short."""
    return (task.stop - task.start + task.block_rows - 1) // task.block_rows


@inline
def rows_of_block(task: Task, index: int) -> BlockRows:
    """Cut the task into equal strips that all full blocks draw on, and a short block after them."""
    length, strips = task.strip_rows, task.block_rows // task.strip_rows
    full_blocks = (task.stop - task.start) // task.block_rows
    if index < full_blocks:
        return BlockRows(task.start + index * length, strips, length, full_blocks * length)
    first = task.start + full_blocks * task.block_rows
    return BlockRows(first, 1, task.stop - first, 0)


@inline
def placed_at(column: int, pitch: int, source: Source, rows: BlockRows) -> Placement:
    """Place a source in column panels, and prefetch the same part of its next block."""
    return Placement(column, pitch, rows.length * source.row_stride)


@inline
def fill_column(block: Floats, column: int, pitch: int, groups: int, value: float) -> None:
    """Set one column of a block of column panels."""
    for group in range(groups):
        store(block, group * pitch + column * LANES, splat(value))


@inline
def needs_weights(sources: Integers, task: Task, rows: BlockRows) -> bool:
    """Return whether some row of the block may have a weight other than 1."""
    return bool(sources[WEIGHTS, COLUMNS] > 0 or rows.strips * rows.length < task.block_rows)


@routine
def pack_weights(
    sources: Integers, scaling: Floats, task: Task, rows: BlockRows, weights: Floats
) -> int:
    """Write a weight for each row of the block, and count the positive ones.

    Rows that a short block lacks get 0, so that no other code has to know about them.
    A negative weight becomes NaN, and so shows in the sums.
    """
    source = source_of(sources, WEIGHTS)
    present = rows.strips * rows.length
    if source.columns > 0:
        last = scaling.shape[1] - LANES
        placement = placed_at(0, LANES, source, rows)
        pack(source, rows, placement, scaling[SCALE, last:], scaling[SHIFT, last:], weights)
    else:
        weights[:present] = 1.0
    weights[present : task.block_rows] = 0.0
    positive = 0
    for row in range(np.uint64(task.block_rows)):  # LLVM vectorises this only if it is unsigned.
        weight = weights[row]
        weights[row] = weight if weight >= 0.0 else np.nan
        positive += weight > 0.0
    return positive


@inline
def sqrt_weights(weights: Floats, count: int) -> None:
    """Replace weights by their square roots, so that one weighted block serves as both factors."""
    for at in range(0, count, LANES):
        store(weights, at, sqrt(load(weights, at)))


@inline
def weighted(values: Any, weights: Any) -> Any:
    """Multiply by weights, so that a row of weight 0 vanishes whatever it holds."""
    return zero_where_absent(values * weights, weights)


@routine
def clear_absent_rows(block: Floats, columns: int, pitch: int, weights: Floats, rows: int) -> None:
    """Zero the rows of weight 0 in a block of column panels."""
    for group in range(rows // LANES):
        row_weights = load(weights, group * LANES)
        for at in range(group * pitch, group * pitch + columns * LANES, LANES):
            store(block, at, zero_where_absent(load(block, at), row_weights))
