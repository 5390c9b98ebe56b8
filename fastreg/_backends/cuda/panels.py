"""Staging a panel of rows in shared memory, as shifted and scaled float64.

This is the only kernel code that knows dtypes and strides. A thread stays with one column, and
takes every `lanes`-th row of it. Threads that are neighbours take cells that are neighbours in
memory, so their loads coalesce. `fetch` starts the loads, and only `deposit` waits for them.
"""

from typing import NamedTuple

import numpy as np

from fastreg._backends.cuda.runtime.cells import FLOAT, LOW_HALF, load_bits, two_sum, value_of
from fastreg._backends.cuda.runtime.instructions import (
    afresh,
    as_one_term,
    bits_of,
    divide,
    from_float32_bits,
    from_float64_bits,
    multiply_add,
    prefetch,
    rounded_product,
    small,
)
from fastreg._backends.cuda.runtime.language import (
    WARP,
    Doubles,
    Indices,
    device_function,
    thread_in_block,
)

from . import scaling_table
from .numbers import store
from .sources import DeviceRows
from .tuning import PANEL_CELLS

# Where the low words of a double-double panel start.
LOW_WORDS = PANEL_CELLS // 2

# A patch at the edge of a panel reads up to this many cells past its end, and ignores them.
_OVERHANG = WARP


# Shared memory serves half a warp at once, if its float64 cells lie in different ones of 16 banks.
_BANKS = 16


class Layout(NamedTuple):
    """A panel of `rows` x `columns`, staged `span` columns at a time.

    The rows of one lane lie `apart`, and the next lane's a `pitch` further on.
    """

    columns: int
    span: int
    lanes: int
    rows: int
    pitch: int
    apart: int
    by_columns: int


def layout_of(
    columns: int,
    by_columns: bool,
    threads: int,
    depth: int,
    is_extended: bool,
    *,
    slots: int = 1,
    read_width: int = 1,
    most_rows: int = PANEL_CELLS,
    keeps_order: bool = True,
    reserved: int = 0,
) -> Layout:
    """Return the largest panel that a block can stage, with the last cells `reserved`.

    Rows take an odd multiple of `read_width` cells, so that threads which read that many adjacent
    cells from each of several rows find them in different banks. Threads that write down a column
    then share banks. So unless the panel `keeps_order`, each lane has its rows together, with a gap
    after them that spreads the lanes over the banks.
    """
    length = (-(-columns // read_width) | 1) * read_width
    room = (LOW_WORDS if is_extended else PANEL_CELLS) - _OVERHANG - reserved
    span, lane_cells = -(-columns // slots), length * depth + (0 if keeps_order else _BANKS - 1)
    lanes = min(threads // span, room // lane_cells, -(-most_rows // depth))
    if keeps_order:
        return Layout(columns, span, lanes, lanes * depth, length, lanes * length, by_columns)
    pitches = range(length * depth, lane_cells + 1)
    layouts = (Layout(columns, span, lanes, lanes * depth, p, length, by_columns) for p in pitches)
    return min(layouts, key=_deposit_cycles)


def _deposit_cycles(layout: Layout) -> int:
    """Return how long shared memory takes to store a cell for each thread."""
    threads = np.arange(layout.span * layout.lanes)
    lanes, places = np.divmod(threads, layout.span)
    if layout.by_columns:
        places, lanes = np.divmod(threads, layout.lanes)
    stores = np.zeros((len(threads) // _BANKS + 1, _BANKS), int)
    np.add.at(stores, (threads // _BANKS, (lanes * layout.pitch + places) % _BANKS), 1)
    return int(stores.max(axis=1).sum())


class Column(NamedTuple):
    """How to read one column."""

    address: int
    down: int
    size: int
    family: int
    scale: float
    shift: float


@device_function
def place_and_lane(layout: Layout) -> tuple[int, int]:
    """Return this thread's first column and row. That of a spare thread is past the last column."""
    thread = thread_in_block()
    lane, place = divide(thread, layout.span)
    if layout.by_columns:
        place, lane = divide(thread, layout.lanes)
    is_spare = thread >= small(layout.span * layout.lanes)
    return afresh(layout.columns if is_spare else place), small(lane)


@device_function
def column_at(source: DeviceRows, index: int) -> Column:
    """Return a column of ``[X, 1, Y, weights, 0]``."""
    design = source.x.columns + 1
    width = design + source.y.columns
    matrix, within = source.x, index
    if design <= index < width:
        matrix, within = source.y, index - design
    elif index == width:
        matrix, within = source.weights, 0
    address, down = matrix.address + within * matrix.across, matrix.down
    if within >= matrix.columns:
        # A constant reads a zero as if from X, so that its threads branch like their neighbours.
        address, down = source.zero, 0
    scale, shift = scaling_table.read(source.scaling, index)
    return Column(address, down, small(matrix.size), small(matrix.family), scale, shift)


class Walk(NamedTuple):
    """The rows of one thread: `depth` of them from `lane` on, `lanes` apart.

    The panel has `rows` rows from `first`. Past those a walk stays put, which needs no branch.
    """

    first: int
    rows: int
    lane: int
    lanes: int
    depth: int


@device_function
def _fetch_sized(
    bits: Indices, column: Column, size: int, walk: Walk, order: Indices, is_listed: bool
) -> None:
    start, last = as_one_term(column.address + walk.first * column.down), small(walk.rows - 1)
    for cell in range(walk.depth):
        row = small(min(small(walk.lane + cell * walk.lanes), last))
        address = start + (row & LOW_HALF) * column.down  # A product without a sign is shorter.
        if is_listed:
            address = column.address + order[walk.first + row] * column.down
        bits[cell] = load_bits(address, size)


@device_function
def fetch(bits: Indices, column: Column, walk: Walk, order: Indices, is_listed: bool) -> None:
    """Start to load cells into registers. If `is_listed`, the walk is one through `order`."""
    # With the branches outside the loop, all of its loads are under way at once.
    if column.size == 8:
        _fetch_sized(bits, column, 8, walk, order, is_listed)
    elif column.size == 4:
        _fetch_sized(bits, column, 4, walk, order, is_listed)
    elif column.size == 2:
        _fetch_sized(bits, column, 2, walk, order, is_listed)
    else:
        _fetch_sized(bits, column, 1, walk, order, is_listed)


@device_function
def prefetch_walk(column: Column, walk: Walk, ahead: int) -> None:
    """Bring into the cache the cells of the same walk through a whole panel `ahead` rows on."""
    address = column.address + (walk.first + ahead + walk.lane) * column.down
    for _ in range(walk.depth):
        address = prefetch(address) + walk.lanes * column.down


@device_function
def _put(cells: Doubles, at: int, high: float, column: Column, is_extended: bool) -> None:
    if is_extended:
        store(
            cells, at, LOW_WORDS, two_sum(rounded_product(high, column.scale), -column.shift), True
        )
    else:
        cells[at] = multiply_add(high, column.scale, -column.shift)


@device_function
def _convert_in_place(cells: Doubles, at: int, column: Column, is_extended: bool) -> None:
    high, low = value_of(bits_of(cells[at]), column.size, column.family)
    high, spill = two_sum(rounded_product(high, column.scale), -column.shift)
    high, low = two_sum(high, rounded_product(low, column.scale))
    store(cells, at, LOW_WORDS, two_sum(high, low + spill), is_extended)


@device_function
def deposit(
    cells: Doubles, bits: Indices, column: Column, layout: Layout, depth: int, is_extended: bool
) -> None:
    """Write fetched cells to a panel, from `cells` on. Rows past the last hold no meaning."""
    apart = small(layout.apart)
    if column.family == FLOAT and column.size == 8:
        for cell in range(depth):
            _put(cells, cell * apart, from_float64_bits(bits[cell]), column, is_extended)
    elif column.family == FLOAT and column.size == 4:
        for cell in range(depth):
            _put(cells, cell * apart, from_float32_bits(bits[cell]), column, is_extended)
    else:
        # Rare dtypes take a loop that is not unrolled, which cannot index registers.
        for cell in range(depth):
            cells[cell * apart] = from_float64_bits(bits[cell])
        at = 0
        while at < depth * apart:
            _convert_in_place(cells, at, column, is_extended)
            at += apart
