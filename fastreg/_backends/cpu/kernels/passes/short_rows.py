"""The Gram matrix of rows so short that all of it is one tile, read in place and never packed."""

from typing import Any, NamedTuple

from fastreg._backends.cpu.layout import SCALE, SHIFT
from fastreg._backends.cpu.target import LINE_BYTES
from fastreg._backends.cpu.tuning import AHEAD_BYTES, SHORT_WIDTH
from fastreg._base.arrays import Floats

from ..compiling import inline, routine, template
from ..packers.calling import BlockRows
from ..packers.loads import read_columns, read_short_rows
from ..simd.instructions import (
    add_lower_outer,
    add_tile,
    broadcast_group,
    concatenate,
    multiply_add,
    prefetch,
    zero_tile,
    zeros,
)
from ..simd.vector_type import LANES
from .in_place import InPlace

assert SHORT_WIDTH <= 10, "add_short_rows needs a branch for each width."


class ShortOperands(NamedTuple):
    """The rows of a block, and the Gram matrix per lane that they add to."""

    in_place: InPlace
    scaling: Floats
    rows: BlockRows
    lane_gram: Floats


@inline
def has_short_rows(in_place: InPlace) -> bool:
    """Return whether `add_short_rows` can read some sources."""
    x, y = in_place.x, in_place.y
    is_dense = in_place.x_by_rows and x.row_stride == 8 * x.columns and y.columns == 1
    is_readable = in_place.y_by_columns and (in_place.x_by_columns or is_dense)
    return is_readable and 3 <= x.columns + 1 + y.columns <= SHORT_WIDTH


@template
def _read_columns(operands: ShortOperands, row: int, first: int, count: int) -> Any:
    starts = operands.in_place.starts[first:]
    for column in range(count):
        prefetch(starts[column] + 8 * row + AHEAD_BYTES // 2)
    scales = broadcast_group(operands.scaling[SCALE], first, count)
    shifts = broadcast_group(operands.scaling[SHIFT], first, count)
    return multiply_add(read_columns(starts, 8 * row, count), scales, zeros(1) - shifts)


@template
def _add_columns(operands: ShortOperands, width: int) -> None:
    rows, tile = operands.rows, zero_tile(width, width)
    for strip in range(rows.strips):
        first = rows.first + strip * rows.gap
        for row in range(first, first + rows.length, LANES):
            tile = add_lower_outer(tile, _read_columns(operands, row, 0, width))
    add_tile(operands.lane_gram, 0, width * LANES, width, tile)


@template
def _add_rows(operands: ShortOperands, features: int, width: int) -> None:
    rows, tile = operands.rows, zero_tile(width, width)
    scales = broadcast_group(operands.scaling[SCALE], 0, features)
    shifts = broadcast_group(operands.scaling[SHIFT], 0, features)
    for strip in range(rows.strips):
        first = rows.first + strip * rows.gap
        for row in range(first, first + rows.length, LANES):
            address = operands.in_place.x.address + row * features * 8
            for line in range(0, features * LANES * 8, LINE_BYTES):
                prefetch(address + line + AHEAD_BYTES)
            x = read_short_rows("f8", address, scales, shifts)
            tile = add_lower_outer(tile, concatenate(x, _read_columns(operands, row, features, 2)))
    add_tile(operands.lane_gram, 0, width * LANES, width, tile)


@routine
def add_short_rows(operands: ShortOperands) -> None:
    """Add the lower triangle of a full block's Gram matrix, lane by lane."""
    # Each width is its own unrolled loop, so it must be a constant.
    width = operands.in_place.x.columns + 1 + operands.in_place.y.columns
    if operands.in_place.x_by_columns:
        if width == 3:
            _add_columns(operands, 3)
        elif width == 4:
            _add_columns(operands, 4)
        elif width == 5:
            _add_columns(operands, 5)
        elif width == 6:
            _add_columns(operands, 6)
        elif width == 7:
            _add_columns(operands, 7)
        elif width == 8:
            _add_columns(operands, 8)
        elif width == 9:
            _add_columns(operands, 9)
        else:
            _add_columns(operands, 10)
    elif width == 4:
        _add_rows(operands, 2, 4)
    elif width == 5:
        _add_rows(operands, 3, 5)
    elif width == 6:
        _add_rows(operands, 4, 6)
    elif width == 7:
        _add_rows(operands, 5, 7)
    elif width == 8:
        _add_rows(operands, 6, 8)
    elif width == 9:
        _add_rows(operands, 7, 9)
    else:
        _add_rows(operands, 8, 10)
