"""The packers of a NumPy array, of any strides."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastreg._backends.cpu.target import LINE_BYTES

from ..compiling import template
from ..simd.instructions import broadcast_group, load, prefetch, splat, store, transpose
from ..simd.vector_type import LANES
from .calling import arguments_of_pack, first_cell
from .loads import (
    REMAINDERS_SUFFIX,
    read_cell,
    read_short_rows,
    read_square,
    read_strided,
    read_vectors,
)


def row_panel_packer(typestr: str) -> Callable[[Any], None]:
    """Return the packer from a dtype to row panels. It leaves prefetching to the tiles."""
    itemsize = np.dtype(typestr).itemsize

    def pack_row_panels(request: Any) -> None:
        source, rows, place, scale, shift, block = arguments_of_pack(request)
        rs, cs = source.row_stride, source.column_stride
        start = first_cell(source) + rows.first * rs

        # Columns from `first` to `last` fill registers. The others go cell by cell.
        first = last = min(-place.column % LANES, source.columns)
        whole = first + (source.columns - first) // LANES * LANES
        first_at = (place.column + first) // LANES * place.pitch
        if rows.length % LANES == 0 and source.columns - first > 1 and cs == itemsize:
            last = source.columns
            for strip in range(rows.strips):
                for row in range(0, rows.length, LANES):
                    address = start + (strip * rows.gap + row) * rs + first * itemsize
                    at = first_at + (strip * rows.length + row) * LANES
                    for column in range(first, whole, LANES):
                        scales, shifts = load(scale, column), load(shift, column)
                        store(block, at, read_square(typestr, address, rs, LANES, scales, shifts))
                        address += LANES * itemsize
                        at += place.pitch
                    if whole < last:
                        scales, shifts = load(scale, whole), load(shift, whole)
                        square = read_square(typestr, address, rs, last - whole, scales, shifts)
                        store(block, at, square)
        elif rows.length % LANES == 0 and rs == itemsize:
            last = whole
            for column in range(first, whole, LANES):
                each_scale = broadcast_group(scale, column, LANES)
                each_shift = broadcast_group(shift, column, LANES)
                at = first_at + (column - first) // LANES * place.pitch
                for strip in range(rows.strips):
                    address = start + strip * rows.gap * rs + column * cs
                    for _ in range(rows.length // LANES):
                        square = read_square(typestr, address, cs, LANES, each_scale, each_shift)
                        store(block, at, transpose(square))
                        address += LANES * itemsize
                        at += LANES**2
        elif abs(cs) < abs(rs):
            last = whole
            for strip in range(rows.strips):
                for row in range(rows.length):
                    address = start + (strip * rows.gap + row) * rs + first * cs
                    at = first_at + (strip * rows.length + row) * LANES
                    for column in range(first, whole, LANES):
                        scales, shifts = load(scale, column), load(shift, column)
                        store(block, at, read_strided(typestr, address, cs, scales, shifts))
                        address += LANES * cs
                        at += place.pitch

        for index in range(source.columns - (last - first)):
            column = index if index < first else index + last - first
            slot = place.column + column
            at = slot // LANES * place.pitch + slot % LANES
            factor, offset = scale[np.uint64(column)], shift[np.uint64(column)]
            for strip in range(rows.strips):
                address = start + strip * rows.gap * rs + column * cs
                for _ in range(rows.length):
                    block[np.uint64(at)] = read_cell(typestr, address, factor, offset)
                    address += rs
                    at += LANES

    return pack_row_panels


@template
def _pack_short_rows(request: Any, typestr: str, address: int, at: int, columns: int) -> None:
    """Pack a strip of dense rows, which whole registers can read since they are so short."""
    source, rows, place, scale, shift, block = arguments_of_pack(request)
    scales, shifts = broadcast_group(scale, 0, columns), broadcast_group(shift, 0, columns)
    for group in range(rows.length // LANES):
        start = address + group * LANES * source.row_stride
        for line in range((columns * LANES * 8 + LINE_BYTES - 1) // LINE_BYTES):
            prefetch(start + place.ahead + line * LINE_BYTES)
        store(block, at + group * place.pitch, read_short_rows(typestr, start, scales, shifts))


def column_panel_packer(typestr: str) -> Callable[[Any], None]:
    """Return the packer from a dtype to column panels. See `loads` for `REMAINDERS_SUFFIX`."""
    itemsize = np.dtype(typestr.removesuffix(REMAINDERS_SUFFIX)).itemsize
    square_bytes = LANES**2 * itemsize

    def pack_column_panels(request: Any) -> None:
        source, rows, place, scale, shift, block = arguments_of_pack(request)
        rs, cs = source.row_stride, source.column_stride
        groups = rows.length // LANES
        whole_groups = rows.length % LANES == 0
        is_dense = rs == source.columns * itemsize

        for strip in range(rows.strips):
            strip_address = first_cell(source) + (rows.first + strip * rows.gap) * rs
            strip_at = strip * groups * place.pitch + place.column * LANES
            if whole_groups and rs == itemsize:
                for column in range(source.columns):
                    scales, shifts = splat(scale[column]), splat(shift[column])
                    address = strip_address + column * cs
                    at = strip_at + column * LANES
                    for _ in range(groups):
                        prefetch(address + place.ahead)
                        store(block, at, read_vectors(typestr, address, 1, scales, shifts))
                        address += LANES * itemsize
                        at += place.pitch
            elif whole_groups and cs == itemsize and is_dense and source.columns <= 4:
                if source.columns == 2:
                    _pack_short_rows(request, typestr, strip_address, strip_at, 2)
                elif source.columns == 3:
                    _pack_short_rows(request, typestr, strip_address, strip_at, 3)
                else:
                    _pack_short_rows(request, typestr, strip_address, strip_at, 4)
            elif whole_groups and cs == itemsize and source.columns > 1:
                for group in range(groups):
                    address = strip_address + group * LANES * rs
                    at, prefetch_at = strip_at + group * place.pitch, address + place.ahead
                    for column in range(0, source.columns, LANES):
                        # Prefetching in the order of memory keeps the hardware's own going too.
                        if is_dense:
                            for line in range(0, square_bytes, LINE_BYTES):
                                prefetch(prefetch_at + line)
                            prefetch_at += square_bytes
                        else:
                            for row in range(LANES):
                                prefetch(address + row * rs + place.ahead)
                        scales, shifts = load(scale, column), load(shift, column)
                        left = source.columns - column
                        if left >= LANES:
                            square = read_square(typestr, address, rs, LANES, scales, shifts)
                        else:
                            square = read_square(typestr, address, rs, left, scales, shifts)
                        store(block, at + column * LANES, transpose(square))
                        address += LANES * itemsize
            elif whole_groups:
                for group in range(groups):
                    address = strip_address + group * LANES * rs
                    at = strip_at + group * place.pitch
                    for column in range(source.columns):
                        # In turn, the columns reach into every row.
                        prefetch(address + column % LANES * rs + place.ahead)
                        prefetch(address + (column + LANES // 2) % LANES * rs + place.ahead)
                        scales, shifts = splat(scale[column]), splat(shift[column])
                        cells = read_strided(typestr, address, rs, scales, shifts)
                        store(block, at + column * LANES, cells)
                        address += cs
            else:
                for row in range(rows.length):
                    address = strip_address + row * rs
                    at = strip_at + row // LANES * place.pitch + row % LANES
                    for column in range(source.columns):
                        block[np.uint64(at + column * LANES)] = read_cell(
                            typestr, address, scale[column], shift[column]
                        )
                        address += cs

    return pack_column_panels
