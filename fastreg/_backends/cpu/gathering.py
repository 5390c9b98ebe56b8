"""The packer for rows in any order. It lays each row out whole, `pitch` cells after the last."""

import functools
from typing import Any

import numpy as np
from numba.core import types

from .compiling import callback
from .packing import BUFFER, SOURCE, call_by_address
from .reading import read_cell, read_vector
from .simd import load, prefetch, store
from .target import LANES, LINE_BYTES
from .tuning import GATHER_AHEAD_LINES

# Called as ``gather(source, order, count, pitch, scale, shift, block)``. It packs the first `count`
# rows that `order` lists, and prefetches later ones.
gather, _arguments_of_gather = call_by_address(
    SOURCE, types.Array(types.int64, 1, "C"), types.int64, types.int64, BUFFER, BUFFER, BUFFER
)


@functools.cache
def listed_row_packer(dtype_name: str) -> Any:
    """Compile the packer from a dtype to whole rows."""
    itemsize = np.dtype(dtype_name).itemsize

    def pack_listed_rows(request: Any) -> None:
        source, order, count, pitch, scale, shift, block = _arguments_of_gather(request)
        down, across = source.row_stride, source.column_stride
        whole = source.columns // LANES * LANES if across == itemsize else 0
        cells_per_line = max(1, LINE_BYTES // max(1, abs(across)))
        # The hardware follows the rest of a long row by itself.
        fetched = min(source.columns, GATHER_AHEAD_LINES * cells_per_line)
        rows_ahead = GATHER_AHEAD_LINES // (1 + fetched // cells_per_line) + 1

        for row in range(count):
            upcoming = source.address + order[min(row + rows_ahead, len(order) - 1)] * down
            for column in range(0, fetched, cells_per_line):
                prefetch(upcoming + column * across)
            prefetch(upcoming + (fetched - 1) * across)

            start, at = source.address + order[row] * down, row * pitch
            for column in range(0, whole, LANES):
                scales, shifts = load(scale, column), load(shift, column)
                cells = read_vector(dtype_name, start + column * itemsize, scales, shifts)
                store(block, at + column, cells)
            for column in range(whole, source.columns):
                address = start + column * across
                block[at + column] = read_cell(dtype_name, address, scale[column], shift[column])

    return callback(pack_listed_rows, dtype_name)
