"""The packer of a data frame's separate columns, which calls the packer of each."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastreg._backends.cpu.layout import (
    ADDRESS,
    BUFFER_LENGTH,
    COLUMN_BUFFER,
    ENTRY_WORDS,
    HEADER_WORDS,
    IS_CONTIGUOUS_F8,
    PACKER,
    ROW_STRIDE,
)
from fastreg._base.arrays import Floats

from ..compiling import inline
from ..simd.instructions import load, multiply_add, store, transpose, zeros
from ..simd.vector_type import LANES
from .calling import Placement, Source, arguments_of_pack, pack
from .loads import read_columns
from .memory import doubles_at, word_at


@inline
def _entry_of(columns: Source, column: int) -> int:
    return columns.address + 8 * (HEADER_WORDS + ENTRY_WORDS * (columns.first + column))


@inline
def column_of(columns: Source, column: int) -> Source:
    """Return the source of one column."""
    at = _entry_of(columns, column)
    return Source(word_at(at, PACKER), word_at(at, ADDRESS), word_at(at, ROW_STRIDE), 0, 1, 0)


@inline
def is_contiguous_f8(columns: Source, column: int) -> bool:
    """Return whether a column can be read as it lies."""
    return bool(word_at(_entry_of(columns, column), IS_CONTIGUOUS_F8))


def _pack_column_panels(request: Any) -> None:
    source, rows, place, scale, shift, block = arguments_of_pack(request)
    for column in range(source.columns):
        own = column_of(source, column)
        placement = Placement(place.column + column, place.pitch, rows.length * own.row_stride)
        pack(own, rows, placement, scale[column:], shift[column:], block)


def _pack_row_panels(request: Any) -> None:
    """Transpose a panel's columns from where they are, or from a buffer if they need converting."""
    source, rows, place, scale, shift, block = arguments_of_pack(request)
    buffer_at = word_at(source.address, COLUMN_BUFFER)
    length = word_at(source.address, BUFFER_LENGTH)
    # A register each of scales, shifts and addresses, and then a converted column for each lane.
    buffer: Floats = doubles_at(buffer_at, LANES * (length + 3))
    scales, shifts, starts = buffer[:LANES], buffer[LANES:], buffer[2 * LANES :].view(np.int64)
    for first in range(0, source.columns, LANES):
        for lane in range(LANES):
            column, at = first + lane, 3 * LANES + lane * length
            starts[lane], scales[lane], shifts[lane] = buffer_at + 8 * at, 1.0, 0.0
            if column >= source.columns:  # Like other packers, this leaves -shift past the end.
                for row in range(rows.length):
                    buffer[at + row] = -shift[column]
                continue
            own = column_of(source, column)
            if is_contiguous_f8(source, column) and rows.length % LANES == 0:
                starts[lane] = own.address + 8 * rows.first
                scales[lane], shifts[lane] = scale[column], shift[column]
            else:
                pack(own, rows, Placement(0, LANES, 0), scale[column:], shift[column:], buffer[at:])
        factors, offsets = load(scales, 0), zeros(1) - load(shifts, 0)
        for row in range(0, rows.length, LANES):
            square = multiply_add(transpose(read_columns(starts, 8 * row, LANES)), factors, offsets)
            store(block, first // LANES * place.pitch + row * LANES, square)


def columns_packer(layout: str) -> Callable[[Any], None]:
    """Return the packer, for blocks of one strip."""
    return _pack_row_panels if layout == "row_panels" else _pack_column_panels
