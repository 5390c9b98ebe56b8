"""The tiles on the diagonal of the Gram matrix of row panels, which can also do the packing.

Such a tile needs one panel alone, so it can read that in place, and leave it in the block for the
other tiles. It multiplies each row by permutations of itself, which spares the upper triangle.
"""

from typing import Any, NamedTuple

import numpy as np

from fastreg._backends.cpu.layout import SCALE, SHIFT
from fastreg._backends.cpu.target import LINE_BYTES
from fastreg._base.arrays import Floats, Integers

from ..compiling import inline, routine, template
from ..packers.calling import BlockRows
from ..packers.loads import read_columns, read_lanes
from ..simd.instructions import (
    PERMUTATIONS,
    add_permutations,
    add_tile,
    load,
    load_group,
    multiply_add,
    prefetch_for_next_block,
    store,
    transpose,
    zero_tile,
    zeros,
)
from ..simd.vector_type import LANES
from .in_place import InPlace

# Where a tile finds its panel. Rows that hold only features need no masks.
_IN_BLOCK, _IN_ROWS, _IN_MIXED_ROWS, _IN_COLUMNS = range(4)

_TURNS = len(PERMUTATIONS)
_LINES_PER_SQUARE = max(1, 8 * LANES**2 // LINE_BYTES)


@inline
def panels_in_place(in_place: InPlace) -> int:
    """Return how many panels the tiles can read: those of X alone, and maybe one with some of Y."""
    if in_place.x_by_rows:
        return in_place.x.columns // LANES + in_place.y_by_rows
    return in_place.x.columns // LANES + in_place.y_by_columns if in_place.x_by_columns else 0


class DiagonalTile(NamedTuple):
    """A panel, its place in the block, and its share of the addresses to prefetch meanwhile."""

    panel: int
    is_packed: bool
    cells: Floats
    prefetches: Integers
    first_line: int
    last_line: int


@template
def _read_square(in_place: InPlace, where: int, column: int, row: int) -> Any:
    """Return `LANES` rows of the panel that starts at a column."""
    x, y = in_place.x, in_place.y
    if where == _IN_COLUMNS:
        return transpose(read_columns(in_place.starts[column:], 8 * row, LANES))
    features = LANES if where == _IN_ROWS else x.columns - column
    address = x.address + row * x.row_stride + 8 * column
    square = read_lanes(zeros(LANES), address, x.row_stride, 0, features)
    if where == _IN_ROWS:
        return square
    first = features + 1  # The constant's lane stays 0, and its shift makes that 1.
    address = y.address + row * y.row_stride - 8 * first
    return read_lanes(square, address, y.row_stride, first, first + y.columns)


@template
def _add_panel(
    tile: DiagonalTile,
    in_place: InPlace,
    where: int,
    scaling: Floats,
    rows: BlockRows,
    sums: Floats,
) -> None:
    column = tile.panel * LANES
    scales, offsets = load(scaling[SCALE], column), zeros(1) - load(scaling[SHIFT], column)
    products, at, line = zero_tile(_TURNS, 2), 0, tile.first_line
    for strip in range(rows.strips):
        first = rows.first + strip * rows.gap
        for row in range(first, first + rows.length, LANES):
            if line < tile.last_line and where == _IN_COLUMNS:
                # Many streams are read faster side by side than in the order of the list.
                for own in range(column, column + LANES):
                    prefetch_for_next_block(in_place.starts[own] + 8 * (row + rows.length))
            elif line < tile.last_line:
                for own in range(line, line + _LINES_PER_SQUARE):
                    prefetch_for_next_block(tile.prefetches[np.uint64(own)])
                line += _LINES_PER_SQUARE
            if where == _IN_BLOCK:
                square = load_group(tile.cells, at, LANES, LANES)
            else:
                square = multiply_add(_read_square(in_place, where, column, row), scales, offsets)
                store(tile.cells, at, square)
            products = add_permutations(products, square)
            at += LANES**2
    add_tile(sums, column * _TURNS, 0, _TURNS, products)


@routine
def add_diagonal_tile(
    tile: DiagonalTile, in_place: InPlace, scaling: Floats, rows: BlockRows, sums: Floats
) -> None:
    """Add a panel's products with itself to `sums`, which lie by panel and then permutation."""
    if tile.is_packed:
        _add_panel(tile, in_place, _IN_BLOCK, scaling, rows, sums)
    elif not in_place.x_by_rows:
        _add_panel(tile, in_place, _IN_COLUMNS, scaling, rows, sums)
    elif tile.panel < in_place.x.columns // LANES:
        _add_panel(tile, in_place, _IN_ROWS, scaling, rows, sums)
    else:
        _add_panel(tile, in_place, _IN_MIXED_ROWS, scaling, rows, sums)


@inline
def place_diagonal_tiles(gram: Floats, pitch: int, rows: int, sums: Floats) -> None:
    """Copy the sums of the tiles into the first rows of the triangle."""
    for column in range(-(-rows // LANES) * LANES):
        first, lane = column - column % LANES, column % LANES
        for turn in range(_TURNS):
            other = first + PERMUTATIONS[turn][lane]
            if max(column, other) < rows:
                at = max(column, other) * pitch + min(column, other)
                gram[at] = sums[first * _TURNS + turn * LANES + lane]
