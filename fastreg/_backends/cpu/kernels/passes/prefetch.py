"""The cache lines of the next block, for a kernel to prefetch while it multiplies."""

import numpy as np

from fastreg._backends.cpu.layout import FEATURES, MAX_PREFETCH_LINES, Task
from fastreg._backends.cpu.target import LINE_BYTES
from fastreg._base.arrays import Integers

from ..compiling import inline, routine
from ..packers.calling import BlockRows, Source, first_cell
from ..packers.pack_columns import column_of
from .blocks import rows_of_block, source_of


@routine
def _list_lines(
    source: Source, rows: BlockRows, addresses: Integers, steps: Integers, count: int
) -> int:
    """Append the cache lines of a block's worth of rows, and how far each moves per block.

    The rows start in the middle of the block after `rows`, so that no line is needed at once.
    """
    rs, cs = source.row_stride, source.column_stride
    if abs(cs) * source.columns >= abs(rs) >= abs(cs) or source.columns == 1:
        runs, run_stride, cells, stride = 1, 0, rows.length, rs  # Dense: one run per strip.
        if source.columns > 1:
            cells, stride = abs(rs) * rows.length // 8, 8 if rs > 0 else -8
    elif abs(cs) < abs(rs):
        runs, run_stride, cells, stride = rows.length, rs, source.columns, cs
    else:
        runs, run_stride, cells, stride = source.columns, cs, rows.length, rs

    next_block = first_cell(source) + (rows.first + rows.length * 3 // 2) * rs
    cells_per_line = max(1, LINE_BYTES // max(1, abs(stride)))
    for run in range(runs if source.columns > 0 else 0):
        for cell in range(0, cells, cells_per_line):
            # A run that starts inside a line ends in the next, which is the one not yet read.
            address = next_block + run * run_stride + (cell + cells_per_line - 1) * stride
            for strip in range(rows.strips):
                if count < MAX_PREFETCH_LINES:
                    addresses[count] = address + strip * rows.gap * rs
                    steps[count] = rows.length * rs
                count += 1
    return count


@routine
def list_prefetches(sources: Integers, task: Task, addresses: Integers, steps: Integers) -> int:
    """List the lines of the task's second block. Return their number, or 0 if they are too many."""
    x = source_of(sources, FEATURES)
    lines = int(np.int64(0))  # A literal would have its callees compiled twice.
    for which in range(len(sources) + task.has_columns * x.columns):
        is_column = which >= len(sources)
        source = column_of(x, which - len(sources)) if is_column else source_of(sources, which)
        if which != FEATURES or not task.has_columns:
            lines = _list_lines(source, rows_of_block(task, 0), addresses, steps, lines)
    return lines if lines <= MAX_PREFETCH_LINES else 0


@inline
def advance(addresses: Integers, steps: Integers, lines: int) -> None:
    """Move a list on by one block."""
    for line in range(np.uint64(lines)):
        addresses[line] += steps[line]
