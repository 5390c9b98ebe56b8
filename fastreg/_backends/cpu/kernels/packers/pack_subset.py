"""The packer of a subset of an array's rows. It copies a block of them for the array's packer."""

from typing import Any

from fastreg._backends.cpu.layout import (
    ADDRESS,
    INDEX,
    INDEX_LENGTH,
    ITEMSIZE,
    PACKER,
    ROW_STRIDE,
    SUBSET_BUFFER,
)
from fastreg._backends.cpu.target import LINE_BYTES
from fastreg._backends.cpu.tuning import GATHER_AHEAD_LINES
from fastreg._base.arrays import Integers

from ..compiling import inline, routine
from ..simd.instructions import prefetch
from .calling import BlockRows, Placement, Source, arguments_of_pack, pack
from .memory import memcpy, word_at


@inline
def _first_cell(subset: Source) -> int:
    """Return the address of the first column, in the first row of the whole array."""
    start: int = word_at(subset.address, ADDRESS)
    itemsize: int = word_at(subset.address, ITEMSIZE)
    return start + subset.first * itemsize


@routine
def list_subset_lines(source: Source, rows: BlockRows, addresses: Integers, most: int) -> int:
    """Write the cache lines of the block after `rows`, and return how many have room."""
    descriptor, count = source.address, 0
    size, first = source.columns * word_at(descriptor, ITEMSIZE), rows.first + rows.length
    for row in range(first, min(first + rows.length, word_at(descriptor, INDEX_LENGTH))):
        whole_row = word_at(word_at(descriptor, INDEX), row)
        start = _first_cell(source) + whole_row * word_at(descriptor, ROW_STRIDE)
        for line in range(start - start % LINE_BYTES, start + size, LINE_BYTES):
            if count < most:
                addresses[count] = line
                count += 1
    return count


def pack_subset(request: Any) -> None:
    """Pack a block of one strip."""
    source, rows, place, scale, shift, block = arguments_of_pack(request)
    descriptor = source.address
    address, rs = _first_cell(source), word_at(descriptor, ROW_STRIDE)
    index, last = word_at(descriptor, INDEX), word_at(descriptor, INDEX_LENGTH) - 1
    buffer, itemsize = word_at(descriptor, SUBSET_BUFFER), word_at(descriptor, ITEMSIZE)
    size = source.columns * itemsize
    fetched = min(size, GATHER_AHEAD_LINES * LINE_BYTES)
    ahead = GATHER_AHEAD_LINES // (fetched // LINE_BYTES + 2) + 1
    for row in range(rows.length):
        prefetch_at = address + rs * word_at(index, min(rows.first + row + ahead, last))
        for line in range(0, fetched, LINE_BYTES):
            prefetch(prefetch_at + line)
        prefetch(prefetch_at + fetched - 1)
        memcpy(buffer + row * size, address + rs * word_at(index, rows.first + row), size)
    copied = Source(word_at(descriptor, PACKER), buffer, size, itemsize, source.columns, 0)
    placement = Placement(place.column, place.pitch, 0)
    pack(copied, BlockRows(0, 1, rows.length, 0), placement, scale, shift, block)
