"""The cache lines of the next block, for a kernel to prefetch while it multiplies."""

import numpy as np

from fastreg._base.arrays import Integers

from .blocks import FEATURES, Task, rows_of_block, source_of
from .compiling import inline, routine
from .joining import column_of
from .packing import BlockRows, Source, first_cell
from .target import LANES, LINE_BYTES
from .tuning import PREFETCH_BYTES

MAX_LINES = PREFETCH_BYTES // LINE_BYTES

# The cells of a list of lines, with room for a kernel to run past its end.
LIST_SIZE = MAX_LINES + LANES


@routine
def _list_lines(
    source: Source, rows: BlockRows, addresses: Integers, steps: Integers, count: int
) -> int:
    """Append the cache lines of the block after `rows`, and how far each moves per block."""
    down, across = source.row_stride, source.column_stride
    if abs(across) * source.columns >= abs(down) >= abs(across) or source.columns == 1:
        runs, run_stride, cells, stride = 1, 0, rows.length, down  # Dense: one run per strip.
        if source.columns > 1:
            cells, stride = abs(down) * rows.length // 8, 8 if down > 0 else -8
    elif abs(across) < abs(down):
        runs, run_stride, cells, stride = rows.length, down, source.columns, across
    else:
        runs, run_stride, cells, stride = source.columns, across, rows.length, down

    next_block = first_cell(source) + (rows.first + rows.length) * down
    cells_per_line = max(1, LINE_BYTES // max(1, abs(stride)))
    for run in range(runs if source.columns > 0 else 0):
        for cell in range(0, cells, cells_per_line):
            # A run that starts inside a line ends in the next, which is the one not yet read.
            address = next_block + run * run_stride + (cell + cells_per_line - 1) * stride
            for strip in range(rows.strips):
                if count < MAX_LINES:
                    addresses[count] = address + strip * rows.gap * down
                    steps[count] = rows.length * down
                count += 1
    return count


@routine
def list_upcoming(sources: Integers, task: Task, addresses: Integers, steps: Integers) -> int:
    """List the lines of the task's second block. Return their number, or 0 if they are too many."""
    x = source_of(sources, FEATURES)
    lines = int(np.int64(0))  # A literal would have its callees compiled twice.
    for which in range(len(sources) + task.is_joined * x.columns):
        is_column = which >= len(sources)
        source = column_of(x, which - len(sources)) if is_column else source_of(sources, which)
        if which != FEATURES or not task.is_joined:
            lines = _list_lines(source, rows_of_block(task, 0), addresses, steps, lines)
    return lines if lines <= MAX_LINES else 0


@inline
def advance(addresses: Integers, steps: Integers, lines: int) -> None:
    """Move a list on by one block."""
    for line in range(np.uint64(lines)):
        addresses[line] += steps[line]
