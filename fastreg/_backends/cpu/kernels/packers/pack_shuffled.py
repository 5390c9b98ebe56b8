"""The packer for rows in any order. It lays each row out whole, `pitch` cells after the last."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba.core import types

from fastreg._backends.cpu.target import LINE_BYTES
from fastreg._backends.cpu.tuning import GATHER_AHEAD_LINES

from ..simd.instructions import load, prefetch, store
from ..simd.vector_type import LANES
from .calling import BUFFER, SOURCE, call_by_address, first_cell
from .loads import read_cell, read_vectors

# Called as ``pack_shuffled(source, order, pitch, scale, shift, block)``. `order` lists the rows.
pack_shuffled, _arguments_of_pack = call_by_address(
    SOURCE, types.Array(types.int64, 1, "C"), types.int64, BUFFER, BUFFER, BUFFER
)


def shuffled_packer(typestr: str) -> Callable[[Any], None]:
    """Return the packer from a dtype to whole rows."""
    itemsize = np.dtype(typestr).itemsize

    def pack_rows(request: Any) -> None:
        source, order, pitch, scale, shift, block = _arguments_of_pack(request)
        cells, rs, cs = first_cell(source), source.row_stride, source.column_stride
        if source.columns == 1 or abs(cs) > abs(rs):
            # Column by column, so that the misses in flight share a few pages.
            for first in range(0, len(order), GATHER_AHEAD_LINES):
                for column in range(source.columns):
                    start, at = cells + column * cs, first * pitch + column
                    factor, offset = scale[column], shift[column]
                    for source_row in order[first : first + GATHER_AHEAD_LINES]:
                        address = start + source_row * rs
                        prefetch(address + cs)
                        block[np.uint64(at)] = read_cell(typestr, address, factor, offset)
                        at += pitch
            return

        registers = source.columns // LANES if cs == itemsize else 0
        cells_per_line = max(1, LINE_BYTES // max(1, abs(cs)))
        # The hardware follows the rest of a long row by itself.
        fetched = min(source.columns, GATHER_AHEAD_LINES * cells_per_line)
        lines = (fetched + cells_per_line - 2) // cells_per_line  # Before that of the last cell.
        rows_ahead = GATHER_AHEAD_LINES // (lines + 1) + 1
        last_row = np.uint64(len(order) - 1)

        for row in range(len(order)):
            later = min(np.uint64(row + rows_ahead), last_row)
            prefetch_at = cells + order[later] * rs
            last = prefetch_at + (fetched - 1) * cs
            for _ in range(lines):
                prefetch(prefetch_at)
                prefetch_at += cells_per_line * cs
            prefetch(last)

            address, at = cells + order[np.uint64(row)] * rs, row * pitch
            for index in range(registers):
                column = index * LANES
                scales, shifts = load(scale, column), load(shift, column)
                store(block, at + column, read_vectors(typestr, address, 1, scales, shifts))
                address += LANES * itemsize
            for cell in range(np.uint64(registers * LANES), np.uint64(source.columns)):
                block[np.uint64(at) + cell] = read_cell(typestr, address, scale[cell], shift[cell])
                address += cs

    return pack_rows
