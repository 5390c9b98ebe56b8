"""The packer for rows in any order. It lays each row out whole, `pitch` cells after the last."""

import functools
from typing import Any

import numpy as np
from numba.core import types

from .compiling import callback
from .packing import BUFFER, SOURCE, call_by_address, first_cell
from .reading import read_cell, read_vector
from .simd import load, prefetch, store
from .target import LANES, LINE_BYTES
from .tuning import GATHER_AHEAD_LINES

# Called as ``gather(source, order, pitch, scale, shift, block)``, where `order` lists the rows.
gather, _arguments_of_gather = call_by_address(
    SOURCE, types.Array(types.int64, 1, "C"), types.int64, BUFFER, BUFFER, BUFFER
)


@functools.cache
def listed_row_packer(dtype_name: str) -> Any:
    """Compile the packer from a dtype to whole rows."""
    itemsize = np.dtype(dtype_name).itemsize

    def pack_listed_rows(request: Any) -> None:
        source, order, pitch, scale, shift, block = _arguments_of_gather(request)
        cells, down, across = first_cell(source), source.row_stride, source.column_stride
        if source.columns == 1 or abs(across) > abs(down):
            # Column by column, so that the misses in flight share a few pages.
            for first in range(0, len(order), GATHER_AHEAD_LINES):
                for column in range(source.columns):
                    start, at = cells + column * across, first * pitch + column
                    factor, offset = scale[column], shift[column]
                    for listed in order[first : first + GATHER_AHEAD_LINES]:
                        address = start + listed * down
                        prefetch(address + across)
                        block[np.uint64(at)] = read_cell(dtype_name, address, factor, offset)
                        at += pitch
            return

        registers = source.columns // LANES if across == itemsize else 0
        cells_per_line = max(1, LINE_BYTES // max(1, abs(across)))
        # The hardware follows the rest of a long row by itself.
        fetched = min(source.columns, GATHER_AHEAD_LINES * cells_per_line)
        lines = (fetched + cells_per_line - 2) // cells_per_line  # Before that of the last cell.
        rows_ahead = GATHER_AHEAD_LINES // (lines + 1) + 1
        reach = np.uint64(len(order) - 1)

        for row in range(len(order)):
            later = min(np.uint64(row + rows_ahead), reach)
            upcoming = cells + order[later] * down
            last = upcoming + (fetched - 1) * across
            for _ in range(lines):
                prefetch(upcoming)
                upcoming += cells_per_line * across
            prefetch(last)

            address, at = cells + order[np.uint64(row)] * down, row * pitch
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
