"""Packers, which copy a block of the user's rows to a cache-sized float64 buffer.

Only they know about dtypes and strides. A packer is compiled per dtype when first
needed, and kernels call it by address, so that each kernel compiles once for all inputs.

A packed block has one of two layouts. In both, `pitch` is the distance between groups:

* row panels, where a register holds `LANES` columns of one row:
  ``block[column // LANES * pitch + row * LANES + column % LANES]``
* column panels, where a register holds `LANES` rows of one column:
  ``block[row // LANES * pitch + column * LANES + row % LANES]``

A packer may run up to ``LANES - 1`` columns past its source and leave ``-shift`` there, so sources
are packed from left to right, and blocks and frames are padded.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types

from .compiling import callback, inline, intrinsic, template
from .reading import (
    REMAINDERS_SUFFIX,
    read_cell,
    read_short_rows,
    read_spaced,
    read_square,
    read_vector,
)
from .simd import broadcast_group, load, prefetch, splat, store, transpose
from .target import LANES, LINE_BYTES
from .vector_type import Definition


class Source(NamedTuple):
    """The `columns` of a matrix from its `first` on, and the address of their packer.

    Only that packer may read `address`. For an array it is that of the first cell, and strides are
    in bytes. For other matrices it is that of a description, and the strides are 0.
    """

    packer: int
    address: int
    row_stride: int
    column_stride: int
    columns: int
    first: int


@inline
def slice_columns(source: Source, first: int, columns: int) -> Source:
    """Return some columns of a source of any kind."""
    packer, address, down, across, _, earlier = source
    return Source(packer, address, down, across, columns, earlier + first)


@inline
def first_cell(array: Source) -> int:
    """Return the address of the first cell of a source that is an array."""
    return array.address + array.first * array.column_stride


class BlockRows(NamedTuple):
    """The rows of a block: `strips` runs of `length` rows, which start `gap` rows apart."""

    first: int
    strips: int
    length: int
    gap: int


class Placement(NamedTuple):
    """Where a source's first column goes in the block, and how many bytes ahead to prefetch."""

    column: int
    pitch: int
    ahead: int


def _type_of(fields: Any) -> Any:
    return types.NamedUniTuple(types.int64, len(fields._fields), fields)


SOURCE = _type_of(Source)
BUFFER = types.Array(types.float64, 1, "C")


def call_by_address(*parameters: Any) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Return the instructions that call a source's packer, and that unpack the call inside it."""
    request_type = types.Tuple(parameters)

    @intrinsic
    def call(_: Any, *given: Any) -> Definition:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            request = cgutils.alloca_once_value(builder, arguments[0])
            function = ir.FunctionType(ir.VoidType(), [request.type])
            address = builder.extract_value(arguments[0], [0, 0])
            with builder.if_then(cgutils.is_not_null(builder, address)):  # Else it is absent.
                builder.call(builder.inttoptr(address, function.as_pointer()), [request])

        return types.void(types.StarArgTuple(parameters)), emit

    @intrinsic
    def arguments_of(_: Any, request: Any) -> Definition:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pointer = context.get_value_type(request_type).as_pointer()
            return builder.load(builder.bitcast(arguments[0], pointer))

        return request_type(types.voidptr), emit

    return call, arguments_of


# Called as ``pack(source, rows, placement, scale, shift, block)``. It writes
# ``source * scale - shift`` to the block. The frame starts at the source's column 0.
pack, arguments_of_pack = call_by_address(
    SOURCE, _type_of(BlockRows), _type_of(Placement), BUFFER, BUFFER, BUFFER
)


@functools.cache
def row_panel_packer(dtype_name: str) -> Any:
    """Compile the packer from a dtype to row panels. It leaves prefetching to the tiles."""
    kind, itemsize = dtype_name, np.dtype(dtype_name).itemsize

    def pack_row_panels(request: Any) -> None:
        source, rows, place, scale, shift, block = arguments_of_pack(request)
        down, across = source.row_stride, source.column_stride
        start = first_cell(source) + rows.first * down

        # Columns from `first` to `last` fill registers. The others go cell by cell.
        first = last = min(-place.column % LANES, source.columns)
        whole = first + (source.columns - first) // LANES * LANES
        first_at = (place.column + first) // LANES * place.pitch
        if rows.length % LANES == 0 and source.columns - first > 1 and across == itemsize:
            last = source.columns
            for strip in range(rows.strips):
                for row in range(0, rows.length, LANES):
                    address = start + (strip * rows.gap + row) * down + first * itemsize
                    at = first_at + (strip * rows.length + row) * LANES
                    for column in range(first, whole, LANES):
                        scales, shifts = load(scale, column), load(shift, column)
                        store(block, at, read_square(kind, address, down, LANES, scales, shifts))
                        address += LANES * itemsize
                        at += place.pitch
                    if whole < last:
                        scales, shifts = load(scale, whole), load(shift, whole)
                        square = read_square(kind, address, down, last - whole, scales, shifts)
                        store(block, at, square)
        elif rows.length % LANES == 0 and down == itemsize:
            last = whole
            for column in range(first, whole, LANES):
                each_scale = broadcast_group(scale, column, LANES)
                each_shift = broadcast_group(shift, column, LANES)
                at = first_at + (column - first) // LANES * place.pitch
                for strip in range(rows.strips):
                    address = start + strip * rows.gap * down + column * across
                    for _ in range(rows.length // LANES):
                        square = read_square(kind, address, across, LANES, each_scale, each_shift)
                        store(block, at, transpose(square))
                        address += LANES * itemsize
                        at += LANES**2
        elif abs(across) < abs(down):
            last = whole
            for strip in range(rows.strips):
                for row in range(rows.length):
                    address = start + (strip * rows.gap + row) * down + first * across
                    at = first_at + (strip * rows.length + row) * LANES
                    for column in range(first, whole, LANES):
                        scales, shifts = load(scale, column), load(shift, column)
                        store(block, at, read_spaced(kind, address, across, scales, shifts))
                        address += LANES * across
                        at += place.pitch

        for index in range(source.columns - (last - first)):
            column = index if index < first else index + last - first
            slot = place.column + column
            at = slot // LANES * place.pitch + slot % LANES
            factor, offset = scale[np.uint64(column)], shift[np.uint64(column)]
            for strip in range(rows.strips):
                address = start + strip * rows.gap * down + column * across
                for _ in range(rows.length):
                    block[np.uint64(at)] = read_cell(kind, address, factor, offset)
                    address += down
                    at += LANES

    return callback(pack_row_panels, dtype_name)


@template
def _pack_short_rows(request: Any, kind: str, address: int, at: int, columns: int) -> None:
    """Pack a strip of dense rows, which whole registers can read since they are so short."""
    source, rows, place, scale, shift, block = arguments_of_pack(request)
    scales, shifts = broadcast_group(scale, 0, columns), broadcast_group(shift, 0, columns)
    for group in range(rows.length // LANES):
        start = address + group * LANES * source.row_stride
        for line in range((columns * LANES * 8 + LINE_BYTES - 1) // LINE_BYTES):
            prefetch(start + place.ahead + line * LINE_BYTES)
        store(block, at + group * place.pitch, read_short_rows(kind, start, scales, shifts))


@functools.cache
def column_panel_packer(dtype_name: str, remainders: bool = False) -> Any:
    """Compile the packer from a dtype to column panels. See `reading` for `remainders`."""
    kind, itemsize = dtype_name + REMAINDERS_SUFFIX * remainders, np.dtype(dtype_name).itemsize
    square_bytes = LANES**2 * itemsize

    def pack_column_panels(request: Any) -> None:
        source, rows, place, scale, shift, block = arguments_of_pack(request)
        down, across = source.row_stride, source.column_stride
        groups = rows.length // LANES
        whole_groups = rows.length % LANES == 0
        is_dense = down == source.columns * itemsize

        for strip in range(rows.strips):
            strip_address = first_cell(source) + (rows.first + strip * rows.gap) * down
            strip_at = strip * groups * place.pitch + place.column * LANES
            if whole_groups and down == itemsize:
                for column in range(source.columns):
                    scales, shifts = splat(scale[column]), splat(shift[column])
                    address = strip_address + column * across
                    at = strip_at + column * LANES
                    for _ in range(groups):
                        prefetch(address + place.ahead)
                        store(block, at, read_vector(kind, address, scales, shifts))
                        address += LANES * itemsize
                        at += place.pitch
            elif whole_groups and across == itemsize and is_dense and source.columns <= 4:
                if source.columns == 2:
                    _pack_short_rows(request, kind, strip_address, strip_at, 2)
                elif source.columns == 3:
                    _pack_short_rows(request, kind, strip_address, strip_at, 3)
                else:
                    _pack_short_rows(request, kind, strip_address, strip_at, 4)
            elif whole_groups and across == itemsize and source.columns > 1:
                for group in range(groups):
                    address = strip_address + group * LANES * down
                    at, upcoming = strip_at + group * place.pitch, address + place.ahead
                    for column in range(0, source.columns, LANES):
                        # Prefetching in the order of memory keeps the hardware's own going too.
                        if is_dense:
                            for line in range(0, square_bytes, LINE_BYTES):
                                prefetch(upcoming + line)
                            upcoming += square_bytes
                        else:
                            for row in range(LANES):
                                prefetch(address + row * down + place.ahead)
                        scales, shifts = load(scale, column), load(shift, column)
                        left = source.columns - column
                        if left >= LANES:
                            square = read_square(kind, address, down, LANES, scales, shifts)
                        else:
                            square = read_square(kind, address, down, left, scales, shifts)
                        store(block, at + column * LANES, transpose(square))
                        address += LANES * itemsize
            elif whole_groups:
                for group in range(groups):
                    address = strip_address + group * LANES * down
                    at = strip_at + group * place.pitch
                    for column in range(source.columns):
                        # In turn, the columns reach into every row.
                        prefetch(address + column % LANES * down + place.ahead)
                        prefetch(address + (column + LANES // 2) % LANES * down + place.ahead)
                        scales, shifts = splat(scale[column]), splat(shift[column])
                        cells = read_spaced(kind, address, down, scales, shifts)
                        store(block, at + column * LANES, cells)
                        address += across
            else:
                for row in range(rows.length):
                    address = strip_address + row * down
                    at = strip_at + row // LANES * place.pitch + row % LANES
                    for column in range(source.columns):
                        block[np.uint64(at + column * LANES)] = read_cell(
                            kind, address, scale[column], shift[column]
                        )
                        address += across

    return callback(pack_column_panels, kind)
