"""Packing rows that are picked from an array: a packer that copies a block's rows for another."""

import functools
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types

from fastreg._base.arrays import Integers
from fastreg._data.rows import RowArrays

from .compiling import callback, inline, intrinsic, routine
from .packing import BlockRows, Placement, Source, arguments_of_pack, pack
from .simd import prefetch
from .target import LINE_BYTES
from .tuning import GATHER_AHEAD_LINES
from .vector_type import Definition

# The words of a note: the source of all rows, the address of their list, its length, and a buffer.
_PACKER, _ADDRESS, _DOWN, _ACROSS, _COLUMNS, _LIST, _LENGTH, _BUFFER, _ITEMSIZE = range(0, 72, 8)


@intrinsic
def _copy(_: Any, destination: Any, source: Any, size: Any) -> Definition:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointers = (builder.inttoptr(address, cgutils.voidptr_t) for address in arguments[:2])
        cgutils.raw_memcpy(builder, *pointers, arguments[2], 1)

    return types.void(types.int64, types.int64, types.int64), emit


@intrinsic
def word_at(_: Any, address: Any) -> Definition:
    """Read the 64-bit integer at an address."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(builder.inttoptr(arguments[0], ir.IntType(64).as_pointer()))

    return types.int64(types.int64), emit


@inline
def _first_cell(picked: Source) -> int:
    """Return the address of the first column, in the first row of the array that is picked from."""
    start: int = word_at(picked.address + _ADDRESS)
    itemsize: int = word_at(picked.address + _ITEMSIZE)
    return start + picked.first * itemsize


@routine
def list_picked_lines(source: Source, rows: BlockRows, addresses: Integers, most: int) -> int:
    """Write the cache lines of the block after `rows`, and return how many have room."""
    note, count = source.address, 0
    size, first = source.columns * word_at(note + _ITEMSIZE), rows.first + rows.length
    for row in range(first, min(first + rows.length, word_at(note + _LENGTH))):
        listed = word_at(word_at(note + _LIST) + 8 * row)
        start = _first_cell(source) + listed * word_at(note + _DOWN)
        for line in range(start - start % LINE_BYTES, start + size, LINE_BYTES):
            if count < most:
                addresses[count] = line
                count += 1
    return count


@functools.cache
def _picking_packer() -> Any:
    def pack_picked_rows(request: Any) -> None:
        source, rows, place, scale, shift, block = arguments_of_pack(request)
        note = source.address
        address, down = _first_cell(source), word_at(note + _DOWN)
        listed, last = word_at(note + _LIST), word_at(note + _LENGTH) - 1
        buffer, itemsize = word_at(note + _BUFFER), word_at(note + _ITEMSIZE)
        size = source.columns * itemsize
        fetched = min(size, GATHER_AHEAD_LINES * LINE_BYTES)
        ahead = GATHER_AHEAD_LINES // (fetched // LINE_BYTES + 2) + 1
        for row in range(rows.length):
            upcoming = address + down * word_at(listed + 8 * min(rows.first + row + ahead, last))
            for line in range(0, fetched, LINE_BYTES):
                prefetch(upcoming + line)
            prefetch(upcoming + fetched - 1)
            _copy(
                buffer + row * size,
                address + down * word_at(listed + 8 * (rows.first + row)),
                size,
            )
        copied = Source(word_at(note + _PACKER), buffer, size, itemsize, source.columns, 0)
        pack(
            copied,
            BlockRows(0, 1, rows.length, 0),
            Placement(place.column, place.pitch, 0),
            scale,
            shift,
            block,
        )

    return callback(pack_picked_rows, "any")


class PickedSources:
    """The table of sources for picked rows, with a buffer for one task at a time.

    Blocks must be of one strip.
    """

    def __init__(
        self, sources: Integers, whole: RowArrays, listed: Integers, block_rows: int
    ) -> None:
        arrays = (*whole, whole.x, whole.y)  # The last two have remainders.
        itemsizes = [0 if array is None else array.itemsize for array in arrays]
        self._listed = np.ascontiguousarray(listed, np.int64)
        self._buffer = np.empty(block_rows * int(sources[:, -1].max()), np.int64)
        shared = self._listed.ctypes.data, len(listed), self._buffer.ctypes.data
        self._notes = np.array(
            [
                [*source, *shared, size]
                for source, size in zip(sources.tolist(), itemsizes, strict=False)
            ]
        )
        # With strides of 0 the kernels guess no addresses to prefetch.
        self.table = np.zeros_like(sources)
        self.table[:, 0] = _picking_packer().address * (sources[:, 0] != 0)
        self.table[:, 1] = self._notes.ctypes.data + self._notes.strides[0] * np.arange(
            len(sources)
        )
        self.table[:, -1] = sources[:, -1]
