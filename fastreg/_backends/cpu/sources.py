"""Tables of sources, which tell a kernel where X, y and the weights lie, and which packer to call.

No other file of this backend asks what kind of matrix each is.
"""

import bisect
import functools
from typing import Any, Literal

import numpy as np

from fastreg._base.arrays import Array, Integers
from fastreg._data.dtypes import NATIVE_DTYPES, native
from fastreg._data.kinds.columns import ColumnMatrix
from fastreg._data.kinds.demeaned import DemeanedMatrix
from fastreg._data.legend import Lazy, cells_of
from fastreg._data.matrix import RowSubset
from fastreg._data.rows import RowArrays, Rows

from . import compiled
from .layout import (
    ADDRESS,
    CODES,
    COLUMNS,
    ENTRY_WORDS,
    FEATURES,
    HEADER_WORDS,
    IS_REMAINDER,
    PACKER,
    REMAINDERS,
    ROW_STRIDE,
    TARGETS,
    WEIGHTS,
    aligned_zeros,
)
from .target import vector_unit
from .tuning import round_up


@functools.cache
def _packer_for(kind: str, dtype: np.dtype[Any]) -> int:
    return compiled.packer(kind, dtype.str[1:])


def array_source(array: Array | None, packer: str) -> tuple[int, ...]:
    """Return an array's row in a table of sources."""
    if array is None or array.shape[1] == 0:
        return 0, 0, 0, 0, 0
    return _packer_for(packer, array.dtype), array.ctypes.data, *array.strides, array.shape[1]


def _array_table(arrays: RowArrays, row_panels: bool, is_extended: bool) -> Integers:
    packer = "row_panels" if row_panels else "column_panels"
    table = [array_source(array, packer) for array in (arrays.x, arrays.y)]
    table.append(array_source(arrays.weights, "column_panels"))
    if is_extended:
        for array in (arrays.x, arrays.y):
            is_long = array.dtype.kind in "iu" and array.itemsize == 8
            table.append(array_source(array if is_long else None, "remainders"))
    return np.array(table, dtype=np.int64)


class _SubsetTable:
    """The `table` for the `index` rows of some arrays. It owns what it points at."""

    def __init__(
        self, sources: Integers, arrays: RowArrays, index: Integers, block_rows: int
    ) -> None:
        with_remainders = (*arrays, arrays.x, arrays.y)
        itemsizes = [0 if array is None else array.itemsize for array in with_remainders]
        self._index = np.ascontiguousarray(index, np.int64)
        self._buffer = np.empty(block_rows * int(sources[:, COLUMNS].max()), np.int64)
        shared = self._index.ctypes.data, len(index), self._buffer.ctypes.data
        each = zip(sources.tolist(), itemsizes, strict=False)
        self._descriptors = np.array([[*source, *shared, size] for source, size in each])
        offsets = self._descriptors.strides[0] * np.arange(len(sources))
        self.table = np.zeros_like(sources)
        self.table[:, PACKER] = compiled.packer("subset", "any") * (sources[:, PACKER] != 0)
        self.table[:, ADDRESS] = self._descriptors.ctypes.data + offsets
        self.table[:, COLUMNS] = sources[:, COLUMNS]


class _ColumnsSource:
    """The `source` of an X in separate columns. It owns what it points at."""

    def __init__(self, x: ColumnMatrix, row_panels: bool, block_rows: int) -> None:
        self._x, self._buffer = x, np.zeros(vector_unit().lanes * (block_rows + 3))
        self._descriptor = np.zeros(HEADER_WORDS + ENTRY_WORDS * x.shape[1], np.int64)
        self._descriptor[:HEADER_WORDS] = self._buffer.ctypes.data, block_rows
        self._entries = self._descriptor[HEADER_WORDS:].reshape(-1, ENTRY_WORDS)
        self._cells: dict[int, Array] = {}
        self._converted: list[int] = []
        self._chunked: dict[int, Lazy] = {}
        for at, column in enumerate(x.columns):
            if column.dtype not in NATIVE_DTYPES or (isinstance(column, Lazy) and not column.parts):
                self._converted.append(at)
            elif isinstance(column, Lazy):
                self._chunked[at] = column
            else:
                self._point(at, column, -x.rows.start)
        self.converted_columns, self._chunk = len(self._converted), -1
        starts = {start - x.rows.start for own in self._chunked.values() for start in own.starts}
        self.cuts: list[int] = sorted(start for start in starts if 0 < start < len(x))
        self.prepare(0, 0)  # This loads the packers.
        packer = compiled.packer("columns", "row_panels" if row_panels else "column_panels")
        self.source = packer, self._descriptor.ctypes.data, 0, 0, x.shape[1]

    def _point(self, at: int, cells: Array, start: int) -> None:
        """Have column `at` read from `cells`, of which the first is in row `start`."""
        self._cells[at], (stride,) = cells, cells.strides
        packer = compiled.packer("column_panels", cells.dtype.str[1:])
        is_contiguous_f8 = cells.dtype == np.float64 and stride == 8
        self._entries[at] = packer, cells.ctypes.data - start * stride, stride, is_contiguous_f8

    def prepare(self, start: int, stop: int) -> None:
        """Convert or find some rows, which lie between two of the `cuts`."""
        first = self._x.rows.start
        for at in self._converted:
            cells = cells_of(self._x.columns[at], slice(first + start, first + stop))
            self._point(at, native(cells), start)
        if (chunk := bisect.bisect_right(self.cuts, start)) != self._chunk:
            self._chunk = chunk
            for at, (_, _, parts, starts) in self._chunked.items():
                own = bisect.bisect_right(starts, first + start) - 1
                self._point(at, parts[own], starts[own] - first)


class _DemeanedTable:
    """Makes the table for a demeaned X and y from that of the given ones. It owns its buffer."""

    def __init__(
        self, x: DemeanedMatrix, y: DemeanedMatrix, block_rows: int, form: tuple[bool, bool]
    ) -> None:
        (row_panels, is_extended), lanes = form, vector_unit().lanes
        padded = round_up(max(x.shape[1], y.shape[1]), lanes) + lanes
        (self._buffer,) = aligned_zeros([2 * padded * (block_rows + lanes + 1)])
        self._buffer[:padded], self._codes = (
            1.0,
            x.codes if x.codes.strides[1] == 4 else x.codes.copy(),
        )
        self._table = np.zeros((REMAINDERS + 2 * is_extended, CODES), np.int64)
        self._descriptors = np.zeros((len(self._table), IS_REMAINDER + 1), np.int64)
        codes = self._codes.ctypes.data, self._codes.strides[0], len(self._codes)
        f8_packer = compiled.packer("row_panels" if row_panels else "column_panels", "f8")
        for at, matrix in enumerate([x, y, None, x, y][: len(self._table)]):
            if matrix is not None and matrix.shape[1]:
                effects, own = matrix.effects, self._descriptors[at]
                own[CODES:] = (
                    *(*codes, effects.ctypes.data, effects.strides[0], len(effects) - 1),
                    *(self._buffer.ctypes.data, padded, f8_packer, at >= REMAINDERS),
                )
                packer = compiled.packer("demeaned", "any")
                self._table[at] = packer, own.ctypes.data, 0, 0, matrix.shape[1]

    def around(self, given: Integers) -> Integers:
        """Return the table, whose packer reads the sources of another."""
        for which in (FEATURES, TARGETS):
            self._descriptors[which::REMAINDERS, :CODES] = given[which]
        self._table[WEIGHTS] = given[WEIGHTS]
        return self._table


def _by_packer(
    rows: Rows, is_extended: bool
) -> tuple[ColumnMatrix | None, RowArrays | None, Integers | None]:
    """Return what packers can read in place: separate columns of X, arrays, and an index of rows.

    The arrays are all that is not in those columns. Without them, tasks have to convert that.
    """
    # Only an array has a source for what float64 misses of its integers.
    if isinstance(rows.x, ColumnMatrix) and not is_extended:
        return rows.x, rows.without_x().in_place(), None
    subsets = [matrix for matrix in rows if isinstance(matrix, RowSubset)]
    if len(subsets) < 2 + (rows.weights is not None):
        return None, rows.in_place(), None
    whole = Rows.of(*(subset.whole for subset in subsets)).in_place()
    # The packer of a subset copies each row as one piece.
    if whole and all(a is None or a.shape[1] < 2 or a.strides[1] == a.itemsize for a in whole):
        return None, whole, subsets[0].listed
    return None, None, None


def in_place_order(rows: Rows) -> Literal["C", "F"] | None:
    """Return whether a Gram kernel will find X and Y as float64 in rows or in columns.

    This only guides the choice of a kernel. `kernels/passes/in_place.py` looks at each task.
    """
    x, y = rows.x.native_array, rows.y.native_array
    if rows.weights is not None or y is None or y.dtype != np.float64 or not y.size:
        return None
    if isinstance(rows.x, ColumnMatrix):
        is_float64 = all(column.dtype == np.float64 for column in rows.x.columns)
        return "F" if is_float64 and y.strides[0] == 8 else None
    if x is None or x.dtype != np.float64 or not x.size:
        return None
    if x.strides[0] == y.strides[0] == 8:
        return "F"
    return "C" if all(own.strides[1] == 8 or own.shape[1] == 1 for own in (x, y)) else None


class TaskSources:
    """The table of sources for one task at a time.

    Attributes
    ----------
    cuts : list of int
        The rows at which a new task must start.
    converted_columns : int
        The most columns that a task converts.
    is_one_strip : bool
        Whether the rows of a block must be adjacent.
    """

    def __init__(self, rows: Rows, block_rows: int, row_panels: bool, is_extended: bool) -> None:
        self._demeaned = None
        if isinstance(rows.x, DemeanedMatrix) and isinstance(rows.y, DemeanedMatrix):
            self._demeaned = _DemeanedTable(rows.x, rows.y, block_rows, (row_panels, is_extended))
            rows = rows._replace(x=rows.x.given, y=rows.y.given)
            row_panels, is_extended = True, False
        columns, arrays, index = _by_packer(rows, is_extended)
        self.has_columns, self.is_subset = columns is not None, index is not None
        self.is_one_strip = self.has_columns or self.is_subset or rows.is_mapped
        if self._demeaned:
            self.has_columns, self.is_subset, self.is_one_strip = False, False, True
        self.is_converted, self._form = arrays is None, (row_panels, is_extended)
        self._rows, self._columns = rows, None
        self.cuts: list[int] = []
        self.converted_columns = 0
        if columns is not None:
            self._rows = rows.without_x()
            self._columns = _ColumnsSource(columns, row_panels, block_rows)
            self.cuts, self.converted_columns = self._columns.cuts, self._columns.converted_columns
        if arrays is None:
            arrays = self._rows.slice_rows(slice(0)).to_numpy()
            self.converted_columns += self._rows.width
        self._arrays: RowArrays | None = arrays
        self._table = _array_table(arrays, *self._form)
        if index is not None:
            self._subset = _SubsetTable(self._table, arrays, index, block_rows)
            self._table = self._subset.table

    def table(self, start: int, stop: int) -> Integers:
        """Return the table for some rows. It holds until the next call."""
        if self.is_converted:
            self._arrays = None  # The last part goes before the next is made.
            self._arrays = self._rows.slice_rows(slice(start, stop)).to_numpy()
            self._table = _array_table(self._arrays, *self._form)
            # Kernels go on counting rows from the very first.
            self._table[:, ADDRESS] -= start * self._table[:, ROW_STRIDE]
        if self._columns:
            self._columns.prepare(start, stop)
            self._table[FEATURES] = self._columns.source
        return self._demeaned.around(self._table) if self._demeaned else self._table
