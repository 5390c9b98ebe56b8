"""Running a kernel over all rows: tasks, their memory, and the merge of their sums."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from fastreg._arrays import Array, Floats, Integers
from fastreg._backends.interface import Frame
from fastreg._inputs.columns import Columns, Lazy
from fastreg._inputs.rows import Rows
from fastreg._threads import default_threads

from . import tuning
from .blocks import FEATURES, SCALE, SHIFT, Task
from .joining import Joined
from .packing import column_panel_packer
from .picking import PickedSources, all_rows_of
from .pool import run_in_order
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
    """A kernel, called as ``kernel(sources, frame, task, scratch, sums, *arguments)``."""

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
    """Return the fields of a `Source`."""
    if array is None or array.shape[1] == 0:
        return 0, 0, 0, 0, 0
    address = packer(array.dtype.str[1:]).address
    return address, array.ctypes.data, *array.strides, array.shape[1]


def _remainder_packer(dtype_name: str) -> Any:
    return column_panel_packer(dtype_name, remainders=True)


def _source_table(rows: Rows, launch: Launch) -> Integers:
    """List the sources in the order that `blocks` names them."""
    table = [describe(array, launch.packer) for array in (rows.x, rows.y)]
    table.append(describe(rows.weights, column_panel_packer))
    if launch.sums.words == 3:
        for array in (rows.x, rows.y):
            is_long = array.dtype.kind in "iu" and array.itemsize == 8
            table.append(describe(array if is_long else None, _remainder_packer))
    return np.array(table, dtype=np.int64)


def _copied_columns(rows: Rows, launch: Launch) -> int:
    """Return how many columns a task may have to convert, of rows that are not native."""
    if not (isinstance(rows.x, Columns) and launch.sums.words == 2):
        return rows.width
    return rows.y.shape[1] + sum(isinstance(column, Lazy) for column in rows.x.columns)


def _sources_of_part(rows: Rows, launch: Launch, start: int, stop: int) -> tuple[Integers, Any]:
    """Return the sources of rows that are not native, and what keeps their memory alive."""
    # Only a whole matrix has a source for what float64 misses of its integers.
    is_joined = isinstance(rows.x, Columns) and launch.sums.words == 2
    converted = (rows._replace(x=rows.x[:, :0]) if is_joined else rows).take(slice(start, stop))
    table, joined = _source_table(converted, launch), None
    table[:, 1] -= start * table[:, 2]  # Kernels go on counting rows from the very first.
    if is_joined:
        joined = Joined(cast(Columns, rows.x[start:stop]), start, launch.packer, launch.block_rows)
        table[FEATURES] = joined.source
    return table, (converted, joined)


def padded_frame(rows: Rows, frame: Frame) -> Floats:
    """Return a frame as kernels take it."""
    padded = np.zeros((2, rows.width + 2 * LANES))
    padded[SCALE, : rows.width] = frame.scale
    padded[SHIFT, : rows.width] = frame.shift
    padded[SHIFT, rows.x.shape[1]] = -1.0  # A packer that overruns X writes the constant column.
    padded[SCALE, -LANES] = frame.weight_scale
    return padded


def run(launch: Launch, rows: Rows, frame: Frame, threads: int | None) -> tuple[Floats, Any]:
    """Return the merged sums, as (words, rows, pitch), and the total of what the kernel returns."""
    picked_from = all_rows_of(rows)
    shape, row_count, is_native = launch.sums, len(rows.x), bool(picked_from or rows.is_native)
    cells = shape.rows * shape.pitch
    step = tuning.rows_per_task(
        row_count, launch.block_rows, rows.width, launch.products_per_row, cells
    )
    copied = 0 if is_native else _copied_columns(rows, launch)
    if copied == rows.width:
        step = min(step, tuning.rows_per_copy(launch.block_rows, rows.width, cells))
    strips = 1 if picked_from or rows.is_mapped else tuning.strips(*rows.x.strides)
    strip_rows = launch.block_rows // strips
    padded = padded_frame(rows, frame)
    # Making the table compiles the packers, which is best done before any helper wants them.
    if is_native:
        sources = _source_table(picked_from or rows, launch)
    else:
        sources, _ = _sources_of_part(rows, launch, 0, 0)
    merge_sums = merge_three_words if shape.words == 3 else merge_two_words
    sums = np.zeros((shape.words, cells))
    returned = []
    spare: list[tuple[tuple[Floats, ...], Floats]] = []
    spare_tables: list[PickedSources] = []

    def run_task(index: int) -> tuple[tuple[Floats, ...], Floats, Any]:
        try:
            scratch, part = spare.pop()
        except IndexError:
            buffers = aligned_zeros([*launch.scratch_sizes, sums.size])
            scratch, part = buffers[:-1], buffers[-1].reshape(sums.shape)
        start, stop = index * step, min(index * step + step, row_count)
        table = sources
        if not is_native:
            table, _memory = _sources_of_part(rows, launch, start, stop)
        elif picked_from:
            try:
                picked = spare_tables.pop()
            except IndexError:
                picked = PickedSources(sources, rows, launch.block_rows)
            table = picked.table
        task = Task(start, stop, launch.block_rows, strip_rows, picked_from is not None)
        value = launch.kernel(table, padded, task, scratch, part, *launch.arguments)
        if picked_from:
            spare_tables.append(picked)
        return scratch, part, value

    def merge(result: tuple[tuple[Floats, ...], Floats, Any]) -> None:
        scratch, part, value = result
        if cells:
            merge_sums(sums, part, shape.pitch, shape.triangle)
        returned.append(value)
        spare.append((scratch, part))

    threads = threads or default_threads()[0]
    task_bytes = 8 * (sum(launch.scratch_sizes) + sums.size + step * copied)
    in_flight = tuning.tasks_in_flight(threads, cells, task_bytes)
    run_in_order(run_task, merge, -(-row_count // step), threads, in_flight)
    return sums.reshape(shape.words, shape.rows, shape.pitch), sum(returned)
