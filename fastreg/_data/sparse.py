"""`SparseMatrix`, SciPy's sparse matrices in the form that the passes take."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastreg._base.arrays import Array, Integers, runs
from fastreg._base.limits import check_work_matrix
from fastreg._data.matrix import (
    CELL_TESTS,
    CellTest,
    DenseMatrix,
    DesignMatrix,
    Differences,
    StoredMatrix,
    dense_differences,
)

# Columns that a subtraction fills are made dense this many at a time.
_DENSE_COLUMNS = 256


class SparseMatrix(StoredMatrix):
    """Some `rows` of a CSR matrix that has sorted indices and no duplicates."""

    def __init__(
        self, csr: Any, rows: range | None = None, whole: "SparseMatrix | None" = None
    ) -> None:
        self.csr, self._whole = csr, whole
        self.rows = range(csr.shape[0]) if rows is None else rows
        self.shape, self.dtype = (len(self.rows), csr.shape[1]), csr.dtype

    @classmethod
    def of(cls, given: Any, dtype: np.dtype[Any]) -> "SparseMatrix":
        """Convert any format. CSR that is in order shares its arrays, and none is written to."""
        from scipy.sparse import csr_array

        csr = csr_array(given.reshape(-1, 1) if given.ndim == 1 else given, dtype=dtype)
        if not csr.has_canonical_format:
            (csr := csr.copy()).sum_duplicates()
        return cls(csr)

    @property
    def indptr(self) -> Array:
        """Where the entries of each row start in the arrays of `csr`, and where the last end."""
        indptr: Array = self.csr.indptr[self.rows.start : self.rows.start + len(self) + 1]
        return indptr

    @property
    def stored_entries(self) -> int:
        return int(self.indptr[-1] - self.indptr[0])

    @functools.cached_property
    def is_mostly_zero(self) -> Array:
        """For each column, whether at least half of the whole matrix's rows store nothing in it."""
        if self._whole:
            return self._whole.is_mostly_zero
        stored = np.bincount(self.csr.indices, minlength=self.shape[1])
        return 2 * stored <= int(self.csr.shape[0])

    def to_scipy(self) -> Any:
        """Return the rows as a CSR array."""
        is_whole = len(self) == self.csr.shape[0]
        return self.csr if is_whole else self.csr[self.rows.start : self.rows.stop]

    def slice_rows(self, part: slice) -> "SparseMatrix":
        kept = self.rows[part]
        if kept.step == 1:
            return SparseMatrix(self.csr, kept, self._whole or self)
        return SparseMatrix(self.csr[np.array(kept, np.int64)])

    def take_rows(self, rows: Integers) -> "SparseMatrix":
        """Return a copy of the listed rows, since the sparse passes take only runs of rows."""
        return SparseMatrix(self.csr[self.rows.start + rows])

    def slice_columns(self, part: slice) -> DesignMatrix:
        if not (width := len(range(self.shape[1])[part])):
            return DenseMatrix(np.empty((len(self), 0), self.dtype))
        return self if width == self.shape[1] else SparseMatrix(self.to_scipy()[:, part])

    def to_numpy(self, rows: Integers | None = None) -> Array:
        if rows is not None:
            return self.take_rows(rows).to_numpy()
        check_work_matrix(*self.shape, "Use fewer rows or columns, or fit_gd, which stays sparse")
        return np.asarray(self.to_scipy().toarray())

    def row_bytes(self, row: int) -> bytes:
        entries = slice(*self.indptr[row : row + 2])
        return bytes(self.csr.indices[entries].tobytes() + self.csr.data[entries].tobytes())

    def pieces_with(self, test: CellTest, step: int, columns: Integers | None = None) -> Array:
        entries = slice(self.indptr[0], self.indptr[-1])
        passes = CELL_TESTS[test](self.csr.data[entries])
        if columns is not None:
            passes &= np.isin(self.csr.indices[entries], columns)
        rows = np.searchsorted(self.indptr, np.flatnonzero(passes) + int(entries.start), "right")
        return np.bincount((rows - 1) // step, minlength=-(-len(self) // step)) > 0

    def column_blocks(self, most: int) -> Iterator[tuple[slice, DesignMatrix]]:
        yield slice(0, self.shape[1]), self

    def row_differences(
        self, rows: Integers, origin: int | None, is_exact: bool = False
    ) -> Iterator[Differences]:
        """Yield one sparse block of the columns in which the origin is 0, and then dense ones.

        Columns with no entries are left out.
        """
        stored, packed = self._without_empty_columns()
        is_filled = np.zeros(len(stored), bool)
        if origin is not None:
            is_filled = packed.to_numpy(np.array([origin]))[0] != 0
        csr, filled = packed.csr, np.flatnonzero(is_filled)
        if len(filled) < len(stored):
            rest = csr[rows][:, np.flatnonzero(~is_filled)]
            block = SparseMatrix(rest if is_exact else rest.astype(float))
            yield Differences(stored[~is_filled], block)
        for columns in (filled[part] for part in runs(len(filled), _DENSE_COLUMNS)):
            cells = SparseMatrix(csr[:, columns]).to_numpy()
            yield dense_differences(stored[columns], cells, rows, origin, is_exact)

    def _without_empty_columns(self) -> tuple[Array, "SparseMatrix"]:
        """Return the columns that have entries, and a matrix of them."""
        from scipy.sparse import csr_array

        csr, is_stored = self.to_scipy(), np.zeros(self.shape[1], bool)
        is_stored[csr.indices] = True
        stored, places = np.flatnonzero(is_stored), np.empty(self.shape[1], csr.indices.dtype)
        places[stored] = np.arange(len(stored))
        arrays = csr.data, places[csr.indices], csr.indptr
        return stored, SparseMatrix(csr_array(arrays, (len(self), len(stored))))

    def transposed(self) -> "SparseMatrix":
        return SparseMatrix.of(self.to_scipy().T, self.dtype)

    def squared(self) -> "SparseMatrix":
        return SparseMatrix(self.to_scipy().power(2))
