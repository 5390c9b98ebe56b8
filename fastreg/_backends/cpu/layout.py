"""The records, tables and buffers that the host fills or allocates, and the kernels read."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastreg._base.arrays import Array, Floats, Integers
from fastreg._data.shift_scale import ShiftScale

from .target import LINE_BYTES, vector_unit
from .tuning import PREFETCH_BYTES, ROW_TILE, SLAB_COLUMNS, round_up

_CELLS_PER_LINE = LINE_BYTES // 8

# The rows of a table of sources. An absent source has no columns. In a double-double pass,
# `REMAINDERS + FEATURES` and `REMAINDERS + TARGETS` give what float64 misses of 64-bit integers.
FEATURES, TARGETS, WEIGHTS, REMAINDERS = range(4)

# The words of each row. For an array, `ADDRESS` is that of its first cell, and strides count bytes.
# For other matrices it is that of a descriptor, and strides of 0 keep kernels from guessing
# addresses to prefetch.
PACKER, ADDRESS, ROW_STRIDE, COLUMN_STRIDE, COLUMNS = range(5)

# The descriptor of a subset of rows has those words for the whole array, and then these.
INDEX, INDEX_LENGTH, SUBSET_BUFFER, ITEMSIZE = range(5, 9)

# That of demeaned rows has them for the given matrix, and then these. Its buffer holds a row of
# ones, one of zeros, and two blocks. It may give what rounding leaves of the rows, in their place.
CODES, CODE_STRIDE, FACTORS, EFFECTS, EFFECT_STRIDE, LEVELS = range(5, 11)
DEMEANED_BUFFER, PADDED_COLUMNS, F8_PACKER, IS_REMAINDER = range(11, 15)

# The descriptor of separate columns has a header, and then an entry for each column: the first
# three words of a source, and whether it is contiguous float64.
COLUMN_BUFFER, BUFFER_LENGTH, HEADER_WORDS = range(3)
IS_CONTIGUOUS_F8, ENTRY_WORDS = range(3, 5)

# The rows of a padded scaling. Its last register belongs to the weights.
SCALE, SHIFT = range(2)

MAX_PREFETCH_LINES = PREFETCH_BYTES // LINE_BYTES

# The registers across a panel of centres.
CENTRE_REGISTERS = 3


class Task(NamedTuple):
    """The rows from `start` to `stop`, in blocks that take `strip_rows` from each strip.

    If `is_subset`, all sources are subsets of rows. If `has_columns`, X lies in separate columns.
    """

    start: int
    stop: int
    block_rows: int
    strip_rows: int
    is_subset: bool
    has_columns: bool


class CentrePanels(NamedTuple):
    """Packed centres. Each panel is a row of `cells`, and `depths` columns of X deep."""

    cells: Floats
    depths: Integers
    offsets: Floats
    width: int
    kind: int
    factor: float
    degree: int


class CrossTable(NamedTuple):
    """The total weight of each pair of levels that occurs, in compressed sparse rows."""

    starts: Integers
    columns: Array
    values: Floats


def odd_pitch(cells: int) -> int:
    """Round up to an odd number of cache lines, so that rows do not compete for one cache set."""
    return (-(-cells // _CELLS_PER_LINE) | 1) * _CELLS_PER_LINE


def aligned_zeros(sizes: Sequence[int]) -> tuple[Floats, ...]:
    """Return buffers that each start a cache line."""
    padded = [round_up(size, _CELLS_PER_LINE) for size in sizes]
    memory = np.zeros(sum(padded) + _CELLS_PER_LINE)
    start = -memory.ctypes.data // 8 % _CELLS_PER_LINE
    buffers = []
    for size, room in zip(sizes, padded, strict=True):
        buffers.append(memory[start : start + size])
        start += room
    return tuple(buffers)


def padded_scaling(n: int, scaling: ShiftScale) -> Floats:
    """Return the shifts and scales of n features and their targets, as kernels take them."""
    width, lanes = len(scaling.shift), vector_unit().lanes
    padded = np.zeros((2, width + 2 * lanes))
    padded[SCALE, :width], padded[SHIFT, :width] = scaling.scale, scaling.shift
    padded[:, n] = 0.0, -1.0  # Whatever is read in place of the constant column gives 1.
    padded[SCALE, -lanes] = scaling.weight_scale
    return padded


def narrow_gram_scratch(width: int, block_rows: int) -> tuple[int, ...]:
    """Return the cells of the block, the weights, the Gram matrix per lane and `starts`."""
    lanes = vector_unit().lanes
    return block_rows * (width + lanes), block_rows + lanes**2, width * width * lanes, width + lanes


def wide_gram_scratch(width: int, block_rows: int) -> tuple[int, ...]:
    """Return the cells of the block, the weights, and what `wide_gram` unpacks after them."""
    lanes = vector_unit().lanes
    padded, lines = round_up(width + 1, lanes), MAX_PREFETCH_LINES + lanes  # Tiles overrun a list.
    sums = 2 * padded, 2 * padded * (lanes // 2 + 1)
    return padded * (block_rows + 1), block_rows + lanes**2, *sums, lines, lines, width + lanes


def extended_scratch(width: int, block_rows: int) -> tuple[int, ...]:
    """Return the cells of the buffers of an `ExtendedBlock`."""
    lanes = vector_unit().lanes
    cells = block_rows * (width + lanes + 1)
    return cells, cells, block_rows + lanes**2, 2 * block_rows, 2 * lanes**2, width + lanes


def residual_scratch(design: int, targets: int, block_rows: int) -> tuple[int, ...]:
    """Return the cells of a slab, the weights, the packed targets, and the fitted values."""
    lanes = vector_unit().lanes
    slab = block_rows * (min(design, SLAB_COLUMNS) + lanes)
    return slab, block_rows + lanes**2, block_rows * (targets + lanes), block_rows * targets


def minibatch_scratch(pitch: int, targets: int, block_rows: int) -> tuple[int, ...]:
    """Return the cells of the buffers of a `ShuffledBlock`."""
    return block_rows * pitch, block_rows * targets, block_rows, ROW_TILE * vector_unit().lanes
