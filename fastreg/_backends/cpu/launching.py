"""Running a kernel over all rows: tasks, their memory, and the merge of their sums."""

import functools
import itertools
import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastreg._base.arrays import Floats
from fastreg._base.pool import run_in_order
from fastreg._base.threads import default_threads
from fastreg._data.rows import Rows
from fastreg._data.shift_scale import ShiftScale

from . import compiled, tuning
from .compiled import CompiledKernel, Encoded
from .layout import Task, aligned_zeros, odd_pitch, padded_scaling
from .sources import TaskSources


class SumsShape(NamedTuple):
    """The sums of a task. The first `triangle` rows end at the diagonal."""

    rows: int
    columns: int
    triangle: int = 0
    words: int = 2


class Launch(NamedTuple):
    """A kernel, called as ``kernel(sources, scaling, task, scratch, sums, *arguments)``.

    A task of up to `rows_without_fold` gets one word of `sums`, to save memory.
    """

    kernel: CompiledKernel
    block_rows: int
    scratch_sizes: Sequence[int]
    sums: SumsShape
    products_per_row: float
    arguments: tuple[Any, ...] = ()
    row_panels: bool = False
    rows_without_fold: int = 0


def _bounds(cuts: list[int], step: int, row_count: int) -> Sequence[int]:
    """Return where each task starts, and a last entry that may lie past the end."""
    if not cuts:
        return range(0, row_count + step, step)
    chunks = itertools.pairwise([0, *cuts, row_count])
    return [*(start for chunk in chunks for start in range(*chunk, step)), row_count]


class _Buffers(NamedTuple):
    """The scratch and the sums of one task at a time, and the memory that holds both."""

    scratch: Encoded
    part: Encoded
    memory: Floats

    @classmethod
    def new(cls, kernel: CompiledKernel, sizes: Sequence[int], part: tuple[int, int]) -> "_Buffers":
        *scratch, sums = aligned_zeros([*sizes, math.prod(part)])
        assert isinstance(sums.base, np.ndarray)
        return cls(kernel.encode(3, scratch), kernel.encode(4, sums.reshape(part)), sums.base)


@functools.lru_cache(maxsize=4)
def _idle_buffers(*_: object) -> list[_Buffers]:
    """Return those that earlier passes left. Making them anew would show in a stream of chunks."""
    return []


def run(launch: Launch, rows: Rows, scaling: ShiftScale, threads: int | None) -> tuple[Floats, Any]:
    """Return the merged sums, as (words, rows, pitch), and the total of what the kernel returns."""
    shape, row_count, pitch = launch.sums, len(rows.x), odd_pitch(launch.sums.columns)
    cells, is_extended = shape.rows * pitch, shape.words == 3
    # Making sources loads the packers, which is best done before any helper wants them.
    new_sources = partial(TaskSources, rows, launch.block_rows, launch.row_panels, is_extended)
    first = new_sources()
    step = tuning.rows_per_task(
        row_count, launch.block_rows, rows.width, launch.products_per_row, cells
    )
    if first.is_converted:
        step = min(step, tuning.rows_per_copy(launch.block_rows, rows.width, cells))
    strips = 1 if first.is_one_strip else tuning.strips(*rows.x.strides)
    strip_rows = launch.block_rows // strips
    bounds = _bounds(first.cuts, step, row_count)
    kernel = launch.kernel
    padded = kernel.encode(1, padded_scaling(rows.x.shape[1], scaling))
    own = [kernel.encode(at, value) for at, value in enumerate(launch.arguments, 5)]
    merge_sums = compiled.kernel("merge_three_words" if is_extended else "merge_two_words")
    sums = np.zeros((shape.words, cells))
    part_shape = 1 if step <= launch.rows_without_fold else shape.words, cells
    merged = merge_sums.encode(0, sums)
    returned = []
    buffers_for = kernel, tuple(launch.scratch_sizes), part_shape
    is_kept = 8 * (sum(launch.scratch_sizes) + sums.size) <= tuning.KEPT_TASK_BYTES
    idle = _idle_buffers(*buffers_for) if is_kept else []
    spare: list[_Buffers] = []
    spare_sources = [first]

    def cleared_buffers() -> _Buffers:
        try:
            buffers = idle.pop()
        except IndexError:
            return _Buffers.new(*buffers_for)
        buffers.memory.fill(0.0)
        return buffers

    def run_task(index: int) -> tuple[_Buffers, Any]:
        try:
            buffers = spare.pop()
        except IndexError:
            buffers = cleared_buffers()
        try:
            sources = spare_sources.pop()
        except IndexError:
            sources = new_sources() if first.is_one_strip or first.is_converted else first
        start, stop = bounds[index], min(bounds[index + 1], row_count)
        task = Task(start, stop, launch.block_rows, strip_rows, first.is_subset, first.has_columns)
        table = sources.table(start, stop)
        value = kernel(table, padded, task, buffers.scratch, buffers.part, *own)
        spare_sources.append(sources)
        return buffers, value

    def merge(result: tuple[_Buffers, Any]) -> None:
        buffers, value = result
        if cells:
            merge_sums(merged, buffers.part, pitch, shape.triangle)
        returned.append(value)
        spare.append(buffers)

    threads = threads or default_threads()[0]
    task_bytes = 8 * (sum(launch.scratch_sizes) + sums.size + step * first.converted_columns)
    in_flight = tuning.tasks_in_flight(threads, cells, task_bytes)
    run_in_order(run_task, merge, len(bounds) - 1, threads, in_flight)
    idle += spare  # Not after an error, when a helper may still be writing to some.
    return sums.reshape(shape.words, shape.rows, pitch), sum(returned)
