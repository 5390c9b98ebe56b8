"""`CategoricalMatrix`, a data frame whose categorical columns stay a level code for each row."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastreg._base.arrays import Array, Floats, Integers, runs
from fastreg._data.dtypes import native
from fastreg._data.kinds.columns import ColumnMatrix
from fastreg._data.kinds.sparse import CompressedRows, SparseMatrix, SparseRowMatrix
from fastreg._data.legend import FrameColumn, Lazy, Legend, check_matrix_for
from fastreg._data.matrix import CELL_TESTS, CellTest, DenseMatrix, DesignMatrix, Differences

# The codes of a row that has no level, and of one whose level the model does not know. All dummies
# are NaN in the first and infinite in the second, so that the passes find them.
NO_LEVEL, UNKNOWN_LEVEL = -1, -2

# Sparse rows are made this many entries at a time, but each read of a column has to be worth it.
_COMPRESSED_CELLS, _MIN_COMPRESSED_ROWS = 1 << 16, 4000


class Dummies(NamedTuple):
    """A categorical column: a code for each row, and the `levels` that have a dummy.

    If some code is negative, `flags` has the value of all dummies in such rows, and 0 in others.
    """

    codes: Array
    levels: range
    flags: Array | None

    @classmethod
    def of(cls, codes: Array, levels: range) -> "Dummies":
        """Find the flags."""
        if codes.min(initial=0) >= 0:
            return cls(codes, levels, None)
        return cls(codes, levels, np.array([0, np.inf, np.nan], np.float32)[np.minimum(codes, 0)])

    @property
    def dtype(self) -> np.dtype[Any]:
        """The least that holds the dummies."""
        return np.dtype(bool) if self.flags is None else self.flags.dtype

    def sliced(self, part: slice) -> "Dummies":
        """Return some of the dummies."""
        return self._replace(levels=self.levels[part])

    def total(self) -> Lazy:
        """Return the sum of the dummies."""

        def read(rows: slice | Integers) -> Array:
            codes, first, last = self.codes[rows], self.levels[0], self.levels[-1]
            cells: Array = codes == first if first == last else (codes >= first) & (codes <= last)
            return cells if self.flags is None else self.flags[rows] + cells

        return Lazy(read, self.dtype)

    def columns(self) -> list[FrameColumn]:
        """Return each dummy as a column of its own."""
        return [self.sliced(part).total() for part in runs(len(self.levels), 1)]

    def places(self, rows: slice | Integers) -> Array:
        """Return which dummy holds the `total` of each row."""
        places = self.codes[rows].astype(np.int32) - self.levels.start
        return np.asarray(np.clip(places, 0, len(self.levels) - 1, out=places))


Term = FrameColumn | Dummies


def width_of(term: Term) -> int:
    """Return the number of columns that one of a frame's makes."""
    return len(term.levels) if isinstance(term, Dummies) else 1


class CategoricalMatrix(SparseRowMatrix):
    """Some `rows` of numeric and categorical columns, seen in one dtype.

    Attributes
    ----------
    terms : list
        For each column of the frame, its numbers or its `Dummies`, in all rows.
    starts : list of int
        The first column of each term, and then the number of columns.
    """

    def __init__(
        self, terms: list[Term], rows: range | Integers, dtype: np.dtype[Any], of_frame: Legend
    ) -> None:
        self.terms, self.rows, self.dtype, self._of_frame = terms, rows, dtype, of_frame
        self.starts = [0, *itertools.accumulate(map(width_of, terms))]
        self.shape = len(rows), self.starts[-1]
        if isinstance(rows, range) and self.shape == (of_frame.rows, len(of_frame.labels)):
            self.legend = of_frame

    def _index(self) -> slice | Integers:
        if not isinstance(rows := self.rows, range):
            return rows
        if rows.step == 1:
            return slice(rows.start, rows.stop)
        return np.arange(rows.start, rows.stop, rows.step)

    def _joined(self, columns: list[FrameColumn]) -> DesignMatrix:
        if not columns:
            return DenseMatrix(np.empty((len(self), 0), self.dtype))
        if isinstance(self.rows, range):
            return ColumnMatrix(columns, self.rows, self.dtype, None)
        whole = ColumnMatrix(columns, range(self._of_frame.rows), self.dtype, None)
        return whole.take_rows(self.rows)

    def categories(self) -> list[tuple[int, Dummies]]:
        """Return the place of each categorical column among the `terms`, and that term."""
        return [(at, term) for at, term in enumerate(self.terms) if isinstance(term, Dummies)]

    @property
    def numeric_columns(self) -> list[int]:
        """The columns that are not dummies."""
        placed = zip(self.starts, self.terms, strict=False)
        return [start for start, term in placed if not isinstance(term, Dummies)]

    def numbers(self) -> DesignMatrix:
        """Return the `numeric_columns`."""
        return self._joined([term for term in self.terms if not isinstance(term, Dummies)])

    def compacted(self) -> DesignMatrix:
        return self._joined([t.total() if isinstance(t, Dummies) else t for t in self.terms])

    @property
    def entries_per_row(self) -> float:
        return len(self.terms)

    @property
    def compressed_step(self) -> int:
        return max(_COMPRESSED_CELLS // len(self.terms), _MIN_COMPRESSED_ROWS)

    def compressed(self) -> CompressedRows:
        """Return a copy with an entry for each term in each row."""
        count, entries, index = len(self), len(self.terms), self._index()
        index_type = np.int32 if count * entries < 2**31 else np.int64
        data = native(self.compacted().to_numpy())
        indices = np.tile(np.array(self.starts[:-1], index_type), (count, 1))
        for at, dummies in self.categories():
            indices[:, at] += dummies.places(index)
        indptr = np.arange(0, count * entries + 1, entries, dtype=index_type)
        return CompressedRows(data, indices.ravel(), indptr)

    def to_scipy(self) -> Any:
        from scipy.sparse import csr_array

        data, indices, indptr = self.compressed()
        (csr := csr_array((data.flatten(), indices, indptr), self.shape)).eliminate_zeros()
        return csr

    @functools.cached_property
    def max_harmless_shift(self) -> Floats:
        limits = np.full(self.shape[1], 0.5)
        limits[self.numeric_columns] = 0.0
        return limits

    def slice_rows(self, part: slice) -> "CategoricalMatrix":
        return CategoricalMatrix(self.terms, self.rows[part], self.dtype, self._of_frame)

    def take_rows(self, rows: Integers) -> "CategoricalMatrix":
        own = self.rows
        listed = own.start + own.step * rows if isinstance(own, range) else own[rows]
        return CategoricalMatrix(self.terms, listed, self.dtype, self._of_frame)

    def slice_columns(self, part: slice) -> DesignMatrix:
        if not (kept := range(self.shape[1])[part]):
            return self._joined([])
        assert kept.step == 1
        terms: list[Term] = []
        for term, (start, stop) in zip(self.terms, itertools.pairwise(self.starts), strict=True):
            if start < kept.stop and kept.start < stop:
                own = slice(max(kept.start - start, 0), kept.stop - start)
                terms.append(term.sliced(own) if isinstance(term, Dummies) else term)
        return CategoricalMatrix(terms, self.rows, self.dtype, self._of_frame)

    def to_numpy(self, rows: Integers | None = None) -> Array:
        if rows is not None:
            return self.take_rows(rows).to_numpy()
        check_matrix_for(self._of_frame, *self.shape, "Use fewer rows or columns")
        out, cells = np.zeros(self.shape, self.dtype), self.compacted().to_numpy()
        for at, term in enumerate(self.terms):
            block, own = out[:, self.starts[at] : self.starts[at + 1]], cells[:, at]
            if isinstance(term, Dummies):
                block[np.arange(len(self)), term.places(self._index())] = own
                is_bad = ~np.isfinite(own)
                block[is_bad] = own[is_bad, None]
            else:
                block[:, 0] = own
        return out

    def pieces_with(self, test: CellTest, step: int, columns: Integers | None = None) -> Array:
        is_wanted = np.full(self.shape[1], columns is None)
        is_wanted[[] if columns is None else columns] = True
        has_wanted = np.logical_or.reduceat(is_wanted, self.starts[:-1])
        found = np.zeros(len(self), bool)
        for part in runs(len(self), self.compressed_step) if has_wanted.any() else ():
            data, indices, _ = self.slice_rows(part).compressed()
            # A cell that is not finite stands for all dummies of its term.
            is_in_columns = is_wanted[indices].reshape(data.shape) | ~np.isfinite(data) & has_wanted
            found[part] = (CELL_TESTS[test](data) & is_in_columns).any(axis=1)
        return np.logical_or.reduceat(found, np.arange(0, len(self), step))

    def row_differences(
        self, rows: Integers, origin: int | None, is_exact: bool = False
    ) -> Iterator[Differences]:
        return SparseMatrix(self.to_scipy()).row_differences(rows, origin, is_exact)
