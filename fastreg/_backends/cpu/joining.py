"""Packing the separate columns of a data frame: a packer that calls that of each column."""

import functools
from typing import Any

import numpy as np
from numba.core import types

from fastreg._inputs.columns import Columns
from fastreg._inputs.rows import native

from .compiling import callback, intrinsic
from .packing import (
    BUFFER,
    BlockRows,
    Placement,
    Source,
    arguments_of_pack,
    column_panel_packer,
    pack,
    row_panel_packer,
)
from .picking import word_at
from .target import LANES
from .vector_type import INT64, Definition

# The words of a note, in bytes. Each column then has three: its packer, address and stride.
_SECOND_PACKER, _BUFFER, _LENGTH, _COLUMNS = range(0, 32, 8)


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


@functools.cache
def _joining_packer() -> Any:
    def pack_columns(request: Any) -> None:
        source, rows, place, scale, shift, block = arguments_of_pack(request)
        note, n = source.address, source.columns
        second, length = word_at(note + _SECOND_PACKER), word_at(note + _LENGTH)
        # For row panels the columns go to a buffer first, which ends with ones and with zeros.
        buffer = _doubles_at(word_at(note + _BUFFER), n * length + 2 * (n + LANES))
        for column in range(n):
            at = note + _COLUMNS + 24 * column
            own = Source(word_at(at), word_at(at + 8), word_at(at + 16), 0, 1)
            ahead = rows.length * own.row_stride
            if second:
                placement, out = Placement(0, LANES, ahead), buffer[column * length :]
            else:
                placement, out = Placement(place.column + column, place.pitch, ahead), block
            pack(own, rows, placement, scale[column:], shift[column:], out)
        if second:
            joined = Source(second, word_at(note + _BUFFER), 8, 8 * length, n)
            ones, zeros = buffer[n * length :], buffer[n * length + n + LANES :]
            pack(joined, BlockRows(0, 1, rows.strips * rows.length, 0), place, ones, zeros, block)

    return callback(pack_columns, "any")


class Joined:
    """The source for the rows of a task, which kernels count from `start`. It owns their memory."""

    def __init__(self, part: Columns, start: int, packer: Any, block_rows: int) -> None:
        n, is_staged = part.shape[1], packer is row_panel_packer
        length = (block_rows + 8) * is_staged  # The odd length keeps columns out of one cache set.
        self._buffer = np.zeros(n * length + 2 * (n + LANES))
        self._buffer[n * length : -n - LANES] = 1.0
        self._columns = list(map(native, part.each()))
        words = [packer("f8").address if is_staged else 0, self._buffer.ctypes.data, length]
        for cells in self._columns:
            own, (stride,) = column_panel_packer(cells.dtype.str[1:]), cells.strides
            words += own.address, cells.ctypes.data - start * stride, stride
        self._note = np.array(words, np.int64)
        # With strides of 0 the kernels guess no addresses to prefetch.
        self.source = _joining_packer().address, self._note.ctypes.data, 0, 0, n
