"""The Gram matrix of each item of a batch, with a block of threads for an item.

The items are interleaved, so that the reads of `item_solves` coalesce.
"""

import math
from typing import NamedTuple

from fastreg._backends.cuda.runtime.cells import Matrix, two_sum, value_at
from fastreg._backends.cuda.runtime.instructions import pointer_to
from fastreg._backends.cuda.runtime.kernels import kernel
from fastreg._backends.cuda.runtime.language import (
    Doubles,
    Indices,
    cuda,
    device_function,
    thread_in_block,
)
from fastreg._backends.cuda.tuning import ITEM_PANEL_CELLS, ITEM_ROWS, ITEM_THREADS, MAX_ITEM_WIDTH

# The staged weight of a dropped row. That of an invalid row is NaN, which leaves it to the host.
_DROPPED = -1.0


class Stack(NamedTuple):
    """The matrix of the first item, and the bytes from one item to the next."""

    matrix: Matrix
    step: int


class Stacks(NamedTuple):
    """`size` items of `rows` rows each. If there are no weights, those have no columns."""

    x: Stack
    y: Stack
    weights: Stack
    size: int
    rows: int
    drops_missing: int


class ItemSums(NamedTuple):
    """Entry e of item k is at ``e * size + k``. `pairs` lists the two columns of each entry.

    The entries are those of `fastreg._backends.interface` that have a meaning. `shifts` has one for
    each of the columns ``[X, 1, Y]``, and `counts` for the usable and for the dropped rows.
    """

    pairs: Indices
    listed: int
    totals: Doubles
    carries: Doubles
    shifts: Doubles
    counts: Indices


@device_function
def _cell(stack: Stack, item: int, row: int, column: int) -> float:
    """Return a cell, or infinity for an integer that float64 would round."""
    own = stack.matrix
    moved = Matrix(
        own.address + item * stack.step, own.down, own.across, own.columns, own.size, own.family
    )
    high, low = value_at(moved, row, column)
    return high if low == 0 else math.inf


@device_function
def _stage(items: Stacks, item: int, first: int, rows: int, width: int, panel: Doubles) -> None:
    n, at = items.x.matrix.columns, thread_in_block()
    while at < rows * width:
        row, column = first + at // width, at % width
        if column == n:
            panel[at] = 1.0
        elif column < n:
            panel[at] = _cell(items.x, item, row, column)
        else:
            panel[at] = _cell(items.y, item, row, column - n - 1)
        at += ITEM_THREADS


@device_function
def _weight_of(items: Stacks, item: int, row: int, panel: Doubles, at: int, width: int) -> float:
    weight = _cell(items.weights, item, row, 0) if items.weights.matrix.columns else 1.0
    if weight <= 0:
        return 0.0 if weight == 0 else math.nan
    is_missing, is_finite = math.isnan(weight), weight < math.inf
    for column in range(width):
        is_missing |= math.isnan(panel[at + column])
        is_finite &= abs(panel[at + column]) < math.inf
    if is_missing and items.drops_missing:
        return _DROPPED
    return weight if is_finite else math.nan


@kernel(ITEM_THREADS)
def sum_items(items: Stacks, out: ItemSums) -> None:
    """Add each item's Gram matrix, about its first usable row, to `out`, which starts as zeros."""
    panel = pointer_to(cuda.shared.array(ITEM_PANEL_CELLS, cuda.types.float64))
    weights = pointer_to(cuda.shared.array(ITEM_ROWS, cuda.types.float64))
    shift = pointer_to(cuda.shared.array(MAX_ITEM_WIDTH, cuda.types.float64))
    item, thread, n = int(cuda.blockIdx.x), thread_in_block(), items.x.matrix.columns
    width = n + 1 + items.y.matrix.columns
    step, first, usable, dropped = min(ITEM_ROWS, ITEM_PANEL_CELLS // width), 0, 0, 0
    if thread < width:
        shift[thread] = 0.0
    while first < items.rows:
        rows = min(step, items.rows - first)
        _stage(items, item, first, rows, width, panel)
        cuda.syncthreads()
        if thread < rows:
            weights[thread] = _weight_of(items, item, first + thread, panel, thread * width, width)
        cuda.syncthreads()
        if thread < width:
            for row in range(rows):
                if weights[row] > 0 and usable == 0 and thread != n:
                    shift[thread] = out.shifts[thread * items.size + item] = panel[
                        row * width + thread
                    ]
                usable += weights[row] > 0
                dropped += weights[row] == _DROPPED
        cuda.syncthreads()
        for listed in range(thread, out.listed, ITEM_THREADS):
            i, j = out.pairs[2 * listed], out.pairs[2 * listed + 1]
            left_shift, right_shift, total = shift[i], shift[j], 0.0
            for row in range(rows):
                if not weights[row] <= 0:
                    left = weights[row] * (panel[row * width + i] - left_shift)
                    total += left * (panel[row * width + j] - right_shift)
            at = (i * (n + 2) + min(j, n + 1)) * items.size + item
            out.totals[at], error = two_sum(out.totals[at], total)
            out.carries[at] += error
        cuda.syncthreads()
        first += step
    if thread == 0:
        out.counts[item], out.counts[items.size + item] = usable, dropped
