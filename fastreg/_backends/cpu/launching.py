"""Running a kernel over all rows: tasks, their memory, and the merge of their sums."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastreg._base.arrays import Array, Floats, Integers
from fastreg._base.pool import run_in_order
from fastreg._base.threads import default_threads
from fastreg._data.columns import ColumnMatrix
from fastreg._data.matrix import RowSubset
from fastreg._data.rows import RowArrays, Rows
from fastreg._data.shift_scale import ShiftScale

from . import tuning
from .blocks import FEATURES, SCALE, SHIFT, Task
from .joining import Joined
from .packing import column_panel_packer
from .picking import PickedSources
from .summing import merge_three_words, merge_two_words
from .target import LANES

_CELLS_PER_LINE = 8


class SumsShape(NamedTuple):
    """The sums of a task. The first `triangle` rows end at the diagonal."""

    rows: int
    columns: int
    triangle: int = 0
    words: int = 2

    @property
    def pitch(self) -> int:
        """An odd number of cache lines, so that rows do not compete for one cache set."""
        return (-(-self.columns // _CELLS_PER_LINE) | 1) * _CELLS_PER_LINE


class Launch(NamedTuple):
    """A kernel, called as ``kernel(sources, scaling, task, scratch, sums, *arguments)``."""

    kernel: Callable[..., Any]
    block_rows: int
    scratch_sizes: Sequence[int]
    sums: SumsShape
    products_per_row: float
    arguments: tuple[Any, ...] = ()
    packer: Callable[[str], Any] = column_panel_packer


def aligned_zeros(sizes: Sequence[int]) -> tuple[Floats, ...]:
    """Return buffers that each start a cache line."""
    padded = [tuning.round_up(size, _CELLS_PER_LINE) for size in sizes]
    memory = np.zeros(sum(padded) + _CELLS_PER_LINE)
    start = -memory.ctypes.data // 8 % _CELLS_PER_LINE
    buffers = []
    for size, room in zip(sizes, padded, strict=True):
        buffers.append(memory[start : start + size])
        start += room
    return tuple(buffers)


def describe(array: Array | None, packer: Callable[[str], Any]) -> tuple[int, ...]:
    """Return a row of a table of sources: the fields of a `Source` up to `columns`."""
    if array is None or array.shape[1] == 0:
        return 0, 0, 0, 0, 0
    address = packer(array.dtype.str[1:]).address
    return address, array.ctypes.data, *array.strides, array.shape[1]


def _remainder_packer(dtype_name: str) -> Any:
    return column_panel_packer(dtype_name, remainders=True)


def _source_table(rows: RowArrays, launch: Launch) -> Integers:
    """List the sources in the order that `blocks` names them."""
    table = [describe(array, launch.packer) for array in (rows.x, rows.y)]
    table.append(describe(rows.weights, column_panel_packer))
    if launch.sums.words == 3:
        for array in (rows.x, rows.y):
            is_long = array.dtype.kind in "iu" and array.itemsize == 8
            table.append(describe(array if is_long else None, _remainder_packer))
    return np.array(table, dtype=np.int64)


def padded_scaling(n: int, scaling: ShiftScale) -> Floats:
    """Return the shifts and scales of n features and their targets, as kernels take them."""
    width = len(scaling.shift)
    padded = np.zeros((2, width + 2 * LANES))
    padded[SCALE, :width], padded[SHIFT, :width] = scaling.scale, scaling.shift
    padded[SHIFT, n] = -1.0  # A packer that overruns X writes the constant column.
    padded[SCALE, -LANES] = scaling.weight_scale
    return padded


def _subset_in_place(rows: Rows) -> tuple[RowArrays, Integers] | None:
    """Return the arrays that rows are a subset of, and its rows, if a packer can read them so."""
    subsets = [matrix for matrix in rows if isinstance(matrix, RowSubset)]
    if len(subsets) < 2 + (rows.weights is not None):
        return None
    if not (whole := Rows.of(*(subset.whole for subset in subsets)).in_place()):
        return None
    wide = (array for array in whole if array is not None and array.shape[1] > 1)
    return (whole, subsets[0].listed) if all(a.strides[1] == a.itemsize for a in wide) else None


class _TaskSources:
    """The sources for one task at a time. `copied` is the most columns that a task converts."""

    def __init__(self, rows: Rows, launch: Launch) -> None:
        self._launch, self._joined, self._picked = launch, None, None
        self._converted: RowArrays | None = None
        # Only a whole matrix has a source for what float64 misses of its integers.
        if isinstance(x := rows.x, ColumnMatrix) and launch.sums.words == 2:
            self._joined, rows = Joined(x, launch.packer, launch.block_rows), rows.without_x()
        subset, self._rows = _subset_in_place(rows), rows
        arrays = subset[0] if subset else rows.in_place()
        self._is_native = arrays is not None
        self._table = _source_table(arrays or rows.slice_rows(slice(0)).to_numpy(), launch)
        if subset:
            self._picked = PickedSources(self._table, *subset, launch.block_rows)
            self._table = self._picked.table
        self.is_picked, self.is_joined = self._picked is not None, self._joined is not None
        self.cuts: list[int] = self._joined.cuts if self._joined else []
        self.is_converted = not self._is_native
        self.copied = rows.width * self.is_converted + (self._joined.copied if self._joined else 0)

    def table(self, start: int, stop: int) -> Integers:
        """Return the table for some rows. It holds until the next call."""
        if not self._is_native:
            self._converted = None  # The last part goes before the next is made.
            self._converted = self._rows.slice_rows(slice(start, stop)).to_numpy()
            self._table = _source_table(self._converted, self._launch)
            # Kernels go on counting rows from the very first.
            self._table[:, 1] -= start * self._table[:, 2]
        if self._joined:
            self._joined.convert(start, stop)
            self._table[FEATURES] = self._joined.source
        return self._table


def _bounds(cuts: list[int], step: int, row_count: int) -> Sequence[int]:
    """Return where each task starts, and a last entry that may lie past the end."""
    if not cuts:
        return range(0, row_count + step, step)
    runs = itertools.pairwise([0, *cuts, row_count])
    return [*(start for run in runs for start in range(*run, step)), row_count]


def run(launch: Launch, rows: Rows, scaling: ShiftScale, threads: int | None) -> tuple[Floats, Any]:
    """Return the merged sums, as (words, rows, pitch), and the total of what the kernel returns."""
    # Making sources compiles the packers, which is best done before any helper wants them.
    first, shape, row_count = _TaskSources(rows, launch), launch.sums, len(rows.x)
    cells = shape.rows * shape.pitch
    step = tuning.rows_per_task(
        row_count, launch.block_rows, rows.width, launch.products_per_row, cells
    )
    if first.is_converted:
        step = min(step, tuning.rows_per_copy(launch.block_rows, rows.width, cells))
    is_one_strip = first.is_picked or first.is_joined or rows.is_mapped
    strip_rows = launch.block_rows // (1 if is_one_strip else tuning.strips(*rows.x.strides))
    bounds = _bounds(first.cuts, step, row_count)
    padded = padded_scaling(rows.x.shape[1], scaling)
    merge_sums = merge_three_words if shape.words == 3 else merge_two_words
    sums = np.zeros((shape.words, cells))
    returned = []
    spare: list[tuple[tuple[Floats, ...], Floats]] = []
    spare_sources = [first]

    def run_task(index: int) -> tuple[tuple[Floats, ...], Floats, Any]:
        try:
            scratch, part = spare.pop()
        except IndexError:
            buffers = aligned_zeros([*launch.scratch_sizes, sums.size])
            scratch, part = buffers[:-1], buffers[-1].reshape(sums.shape)
        try:
            sources = spare_sources.pop()
        except IndexError:
            sources = _TaskSources(rows, launch) if is_one_strip or first.is_converted else first
        start, stop = bounds[index], min(bounds[index + 1], row_count)
        task = Task(start, stop, launch.block_rows, strip_rows, first.is_picked, first.is_joined)
        table = sources.table(start, stop)
        value = launch.kernel(table, padded, task, scratch, part, *launch.arguments)
        spare_sources.append(sources)
        return scratch, part, value

    def merge(result: tuple[tuple[Floats, ...], Floats, Any]) -> None:
        scratch, part, value = result
        if cells:
            merge_sums(sums, part, shape.pitch, shape.triangle)
        returned.append(value)
        spare.append((scratch, part))

    threads = threads or default_threads()[0]
    task_bytes = 8 * (sum(launch.scratch_sizes) + sums.size + step * first.copied)
    in_flight = tuning.tasks_in_flight(threads, cells, task_bytes)
    run_in_order(run_task, merge, len(bounds) - 1, threads, in_flight)
    return sums.reshape(shape.words, shape.rows, shape.pitch), sum(returned)
