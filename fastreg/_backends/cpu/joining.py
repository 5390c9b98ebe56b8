"""Packing the separate columns of a data frame, through a table with a source for each."""

import bisect
import functools
from typing import Any

import numpy as np
from numba.core import types

from fastreg._base.arrays import Floats
from fastreg._data.columns import ColumnMatrix
from fastreg._data.dtypes import NATIVE_DTYPES, native
from fastreg._data.legend import Lazy, cells_of

from .compiling import callback, inline, intrinsic
from .packing import (
    BUFFER,
    Placement,
    Source,
    arguments_of_pack,
    column_panel_packer,
    pack,
    row_panel_packer,
)
from .picking import word_at
from .reading import read_listed_square
from .simd import broadcast_group, store, transpose
from .target import LANES
from .vector_type import INT64, Definition

# A note starts with the address and the length of a buffer. Each column then has these words.
_BUFFER, _LENGTH, _FIRST_COLUMN = range(0, 24, 8)
_PACKER, _ADDRESS, _STRIDE, _IS_PLAIN, _COLUMN_BYTES = range(0, 40, 8)


@intrinsic
def _doubles_at(_: Any, address: Any, count: Any) -> Definition:
    """View memory as a vector. ``numba.carray`` needs reference counts."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(BUFFER)(context, builder)
        cells, size = builder.inttoptr(arguments[0], array.data.type), INT64(8)
        layout = {"shape": [arguments[1]], "strides": [size], "itemsize": size}
        context.populate_array(array, data=cells, meminfo=None, **layout)
        return array._getvalue()

    return BUFFER(types.int64, types.int64), emit


@inline
def _words_of(joined: Source, column: int) -> int:
    return joined.address + _FIRST_COLUMN + _COLUMN_BYTES * (joined.first + column)


@inline
def column_of(joined: Source, column: int) -> Source:
    """Return the source of one column."""
    at = _words_of(joined, column)
    return Source(word_at(at + _PACKER), word_at(at + _ADDRESS), word_at(at + _STRIDE), 0, 1, 0)


def _to_column_panels(request: Any) -> None:
    source, rows, place, scale, shift, block = arguments_of_pack(request)
    for column in range(source.columns):
        own = column_of(source, column)
        placement = Placement(place.column + column, place.pitch, rows.length * own.row_stride)
        pack(own, rows, placement, scale[column:], shift[column:], block)


def _to_row_panels(request: Any) -> None:
    """Transpose a panel's columns from where they are, or from a buffer if they need converting."""
    source, rows, place, scale, shift, block = arguments_of_pack(request)
    buffer_at, length = word_at(source.address + _BUFFER), word_at(source.address + _LENGTH)
    buffer: Floats = _doubles_at(buffer_at, LANES * (length + 3))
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
            if word_at(_words_of(source, column) + _IS_PLAIN) and rows.length % LANES == 0:
                starts[lane] = own.address + 8 * rows.first
                scales[lane], shifts[lane] = scale[column], shift[column]
            else:
                pack(own, rows, Placement(0, LANES, 0), scale[column:], shift[column:], buffer[at:])
        each_scale, each_shift = (
            broadcast_group(scales, 0, LANES),
            broadcast_group(shifts, 0, LANES),
        )
        for row in range(0, rows.length, LANES):
            square = read_listed_square(
                "f8", buffer_at + 16 * LANES, 8 * row, each_scale, each_shift
            )
            store(block, first // LANES * place.pitch + row * LANES, transpose(square))


@functools.cache
def _packer(to_row_panels: bool) -> Any:
    return callback(_to_row_panels if to_row_panels else _to_column_panels, "joined")


class Joined:
    """The source of X for one task at a time, in blocks of one strip. It owns what it points at."""

    def __init__(self, x: ColumnMatrix, packer: Any, block_rows: int) -> None:
        self._x, self._buffer = x, np.zeros(LANES * (block_rows + 3))
        self._note = np.zeros(2 + 4 * x.shape[1], np.int64)
        self._note[:2] = self._buffer.ctypes.data, block_rows
        self._cells: dict[int, Any] = {}
        self._converted: list[int] = []
        self._chunked: dict[int, Lazy] = {}
        for at, column in enumerate(x.columns):
            if column.dtype not in NATIVE_DTYPES or (isinstance(column, Lazy) and not column.parts):
                self._converted.append(at)
            elif isinstance(column, Lazy):
                self._chunked[at] = column
            else:
                self._point(at, column, -x.rows.start)
        self.copied, self._chunk = len(self._converted), -1
        starts = {start - x.rows.start for own in self._chunked.values() for start in own.starts}
        self.cuts: list[int] = sorted(start for start in starts if 0 < start < len(x))
        self.convert(0, 0)  # This compiles the packers.
        # With strides of 0 the kernels guess no addresses to prefetch.
        self.source = (
            _packer(packer is row_panel_packer).address,
            self._note.ctypes.data,
            0,
            0,
            x.shape[1],
        )

    def _point(self, at: int, cells: Any, start: int) -> None:
        self._cells[at], (stride,) = cells, cells.strides
        packer, is_plain = column_panel_packer(cells.dtype.str[1:]), cells.dtype == np.float64
        words = packer.address, cells.ctypes.data - start * stride, stride, is_plain and stride == 8
        self._note[2 + 4 * at : 6 + 4 * at] = words

    def convert(self, start: int, stop: int) -> None:
        """Prepare for some rows, which lie between two of the `cuts`."""
        first = self._x.rows.start
        for at in self._converted:
            cells = cells_of(self._x.columns[at], slice(first + start, first + stop))
            self._point(at, native(cells), start)
        if (chunk := bisect.bisect_right(self.cuts, start)) != self._chunk:
            self._chunk = chunk
            for at, (_, _, parts, starts) in self._chunked.items():
                own = bisect.bisect_right(starts, first + start) - 1
                self._point(at, parts[own], starts[own] - first)
