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
        registers = source.columns // LANES if across == itemsize else 0
        cells_per_line = max(1, LINE_BYTES // max(1, abs(across)))
        # The hardware follows the rest of a long row by itself.
        fetched = min(source.columns, GATHER_AHEAD_LINES * cells_per_line)
        lines = (fetched + cells_per_line - 2) // cells_per_line  # Before that of the last cell.
        rows_ahead = min(GATHER_AHEAD_LINES // (lines + 1) + 1, count)
        reach = np.uint64(len(order) - 1)

        for row in range(count):
            later = min(np.uint64(row + rows_ahead), reach)
            upcoming = source.address + order[later] * down
            last = upcoming + (fetched - 1) * across
            for _ in range(lines):
                prefetch(upcoming)
                upcoming += cells_per_line * across
            prefetch(last)

            address, at = source.address + order[np.uint64(row)] * down, row * pitch
            for index in range(registers):
                column = index * LANES
                scales, shifts = load(scale, column), load(shift, column)
                store(block, at + column, read_vector(dtype_name, address, scales, shifts))
                address += LANES * itemsize
            for cell in range(np.uint64(registers * LANES), np.uint64(source.columns)):
                block[np.uint64(at) + cell] = read_cell(
                    dtype_name, address, scale[cell], shift[cell]
                )
                address += across

    return callback(pack_listed_rows, dtype_name)
