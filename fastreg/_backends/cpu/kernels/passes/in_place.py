"""Which cells a kernel can read where they lie, with no call to a packer.

Those are float64 cells that are adjacent along the rows or along the columns. Reading them amid the
multiplications keeps both the memory and the arithmetic units busy.
"""

from typing import NamedTuple

from fastreg._backends.cpu.layout import FEATURES, TARGETS, Task
from fastreg._base.arrays import Integers

from ..compiling import inline, routine
from ..packers.calling import Source
from ..packers.pack_columns import column_of, is_contiguous_f8
from .blocks import source_of


class InPlace(NamedTuple):
    """X and Y, and along which axes each is adjacent float64.

    `starts` holds the address of each column of [X, 1, Y] and of a register's padding. The ones and
    the padding have a scale of 0, so they may read any column, and take the first of Y.
    """

    x: Source
    y: Source
    x_by_rows: bool
    x_by_columns: bool
    y_by_rows: bool
    y_by_columns: bool
    starts: Integers


@inline
def adjacent_axes(array: Source, f8_packer: int) -> tuple[bool, bool]:
    """Return whether a source is a float64 array with contiguous rows, and with such columns."""
    is_f8 = array.packer == f8_packer
    by_rows, by_columns = array.column_stride == 8 or array.columns == 1, array.row_stride == 8
    return is_f8 and by_rows, is_f8 and by_columns


@routine
def find_in_place(sources: Integers, task: Task, f8_packer: int, starts: Integers) -> InPlace:
    """Look at a task's sources. A float64 array is known by its packer."""
    x, y = source_of(sources, FEATURES), source_of(sources, TARGETS)
    x_by_rows, x_by_columns = adjacent_axes(x, f8_packer)
    y_by_rows, y_by_columns = adjacent_axes(y, f8_packer)
    x_by_columns |= task.has_columns
    for at in range(x.columns):
        if task.has_columns:
            starts[at] = column_of(x, at).address
            x_by_columns &= is_contiguous_f8(x, at)
        else:
            starts[at] = x.address + at * x.column_stride
    for at in range(x.columns, len(starts)):
        target = at - x.columns - 1
        starts[at] = y.address + (target if 0 <= target < y.columns else 0) * y.column_stride
    return InPlace(x, y, x_by_rows, x_by_columns, y_by_rows, y_by_columns, starts)
