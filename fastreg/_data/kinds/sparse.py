"""What the sparse passes need of a matrix, and `SparseMatrix`, which gives that for SciPy's."""

import functools
import math
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastreg._base.arrays import Array, Floats, Integers, runs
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

_COMBINED_CELLS = 1 << 18

# With more than this share of non-zero cells, a matrix is quicker to multiply as a dense one.
_MAX_SPARSE_SHARE = 0.1


class CompressedRows(NamedTuple):
    """The arrays of the CSR format, in which `indptr` need not start at 0.

    If all rows have as many entries, `data` may be a matrix of them, in any layout.
    """

    data: Array
    indices: Array
    indptr: Array


class SparseRowMatrix(DesignMatrix):
    """A matrix that gives its rows without their zeros, as the sparse passes need them."""

    @abstractmethod
    def compressed(self) -> CompressedRows:
        """Return the rows in a native dtype, with the columns of each in ascending order."""

    @abstractmethod
    def to_scipy(self) -> Any:
        """Return the rows as a CSR array."""

    @property
    def compressed_step(self) -> int:
        """The most rows to call `compressed` on at a time, since it may copy them."""
        return len(self)

    @abstractmethod
    def slice_rows(self, part: slice) -> "SparseRowMatrix": ...

    def take_columns(self, columns: Integers) -> "SparseMatrix":
        return SparseMatrix.of(self.to_scipy()[:, columns], self.dtype)

    def column_blocks(self, most: int) -> Iterator[tuple[slice, DesignMatrix]]:
        yield slice(0, self.shape[1]), self

    def _sparse_design(self, scale: Floats, shift: Floats) -> Any:
        """Return the `design` as a CSR array, in which only the shifted columns are full."""
        from scipy.sparse import csr_array

        (count, n), csr = self.shape, self.to_scipy()
        filled = np.flatnonzero(shift[:n])
        full = DenseMatrix(csr[:, filled].toarray()).design(scale[filled], shift[filled])
        places = np.tile(np.append(filled, n), count), np.arange(count + 1) * full.shape[1]
        values = np.where(shift[csr.indices] == 0, csr.data * scale[csr.indices], 0.0)
        rest = csr_array((values, csr.indices, csr.indptr), (count, n + 1))
        return rest + csr_array((full.ravel(), *places), rest.shape)

    def pieces_not_orthogonal(
        self, vectors: Floats, scale: Floats, tolerance: float, step: int
    ) -> Array:
        found, columns = np.zeros(len(self), bool), np.ascontiguousarray(vectors.T)
        magnitudes, no_shift = tolerance * np.abs(columns), np.zeros(self.shape[1])
        for part in runs(len(self), int(_COMBINED_CELLS / (self.entries_per_row + len(vectors)))):
            design = self.slice_rows(part)._sparse_design(scale, no_shift)
            found[part] = (np.abs(design @ columns) > abs(design) @ magnitudes).any(axis=1)
        return np.logical_or.reduceat(found, np.arange(0, len(self), step))

    def combine_rows(self, factors: Any, scale: Floats, shift: Floats, remedy: str) -> Any:
        from scipy.sparse import csr_array

        total = csr_array((factors.shape[0], self.shape[1] + 1))
        entries, first = self.entries_per_row + np.count_nonzero(shift) + 1, 0
        while first < len(self):
            # An addition copies the total, so each takes at least as many entries.
            part = slice(first, first := first + int(max(_COMBINED_CELLS, total.nnz) / entries) + 1)
            total += factors[:, part].tocsr() @ self.slice_rows(part)._sparse_design(scale, shift)
        if total.nnz <= _MAX_SPARSE_SHARE * math.prod(total.shape):
            return total
        check_work_matrix(total.shape[0], total.shape[1], remedy)
        return total.toarray()


class SparseMatrix(SparseRowMatrix, StoredMatrix):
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

    @functools.cached_property
    def max_harmless_shift(self) -> Floats:
        if self._whole:
            return self._whole.max_harmless_shift
        magnitudes = np.abs(self.csr.data, dtype=np.float64)
        np.nan_to_num(magnitudes, copy=False, posinf=0.0)
        stored, totals = (
            np.bincount(self.csr.indices, own, self.shape[1]) for own in (None, magnitudes)
        )
        # The mean of such a column is at most half of that of its entries.
        limits = np.where(stored, totals / np.maximum(2 * stored, 1), np.inf)
        return np.where(2 * stored <= self.csr.shape[0], limits, 0.0)

    @property
    def entries_per_row(self) -> float:
        return float(self.indptr[-1] - self.indptr[0]) / max(len(self), 1)

    def compressed(self) -> CompressedRows:
        return CompressedRows(self.csr.data, self.csr.indices, self.indptr)

    def to_scipy(self) -> Any:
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

    def row_differences(
        self, rows: Integers, origin: int | None, is_exact: bool = False
    ) -> Iterator[Differences]:
        """Yield one sparse block of the columns in which the origin is 0, and then dense ones.

        Columns with no entries are left out.
        """
        stored, packed = self._packed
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

    def without_empty_columns(self) -> tuple[Integers | None, DesignMatrix]:
        indices = self.csr.indices[self.indptr[0] : self.indptr[-1]]
        if len(indices) and not 0 <= indices.min() <= indices.max() < self.shape[1]:
            return None, self  # The first pass says what is wrong.
        return self._packed if 0 < len(self._packed[0]) <= self.shape[1] / 2 else (None, self)

    @functools.cached_property
    def _packed(self) -> tuple[Integers, "SparseMatrix"]:
        """The columns that have entries, and a matrix of them."""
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
