"""`Sparse`, SciPy's sparse matrices in the form that the passes take."""

import functools
from typing import Any

import numpy as np

from fastreg._base.arrays import Array, Integers
from fastreg._base.limits import check_work_matrix


class Sparse:
    """Stands in for some `rows` of a CSR matrix that has sorted indices and no duplicates.

    Slices stay sparse. Any other index, and ``numpy.asarray``, make those rows dense.
    """

    ndim = 2

    def __init__(
        self, matrix: Any, rows: range | None = None, whole: "Sparse | None" = None
    ) -> None:
        self.matrix, self.rows, self._whole = (
            matrix,
            range(matrix.shape[0]) if rows is None else rows,
            whole,
        )
        self.shape: tuple[int, int] = len(self.rows), matrix.shape[1]
        self.size, self.dtype, self.itemsize = (
            self.shape[0] * self.shape[1],
            matrix.dtype,
            matrix.dtype.itemsize,
        )
        self.strides = self.itemsize * self.shape[1], self.itemsize

    @classmethod
    def of(cls, given: Any, dtype: np.dtype[Any]) -> "Sparse":
        """Convert any format. CSR that is in order shares its arrays, and none is written to."""
        from scipy.sparse import csr_array

        matrix = csr_array(given.reshape(-1, 1) if given.ndim == 1 else given, dtype=dtype)
        if not matrix.has_canonical_format:
            (matrix := matrix.copy()).sum_duplicates()
        return cls(matrix)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def starts(self) -> Array:
        """Where the entries of each row start in the matrix's arrays, and where the last end."""
        starts: Array = self.matrix.indptr[self.rows.start : self.rows.start + len(self) + 1]
        return starts

    @functools.cached_property
    def is_mostly_zero(self) -> Array:
        """For each column, whether at least half of the whole matrix's rows store nothing in it."""
        if self._whole:
            return self._whole.is_mostly_zero
        stored = np.bincount(self.matrix.indices, minlength=self.shape[1])
        return 2 * stored <= int(self.matrix.shape[0])

    def picked(self, listed: Integers) -> "Sparse":
        """Return a copy of some rows."""
        return Sparse(self.matrix[self.rows.start + listed])

    def as_scipy(self) -> Any:
        """Return the rows as a CSR array."""
        is_whole = len(self) == self.matrix.shape[0]
        return self.matrix if is_whole else self.matrix[self.rows.start : self.rows.stop]

    def __getitem__(self, index: Any) -> Any:
        rows, columns = index if isinstance(index, tuple) else (index, slice(None))
        if not isinstance(rows, slice):
            cells = np.asarray(self.picked(np.ravel(rows)))[:, columns]
            return cells if np.ndim(rows) else cells[0]
        kept = self.rows[rows]
        if kept.step == 1:
            view = Sparse(self.matrix, kept, self._whole or self)
        else:
            view = Sparse(self.matrix[np.array(kept, np.int64)])
        if not isinstance(columns, slice):
            return np.asarray(Sparse(view.as_scipy()[:, columns]))
        if not (width := len(range(self.shape[1])[columns])):
            return np.empty((len(kept), 0), self.dtype)
        return view if width == self.shape[1] else Sparse(view.as_scipy()[:, columns])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        check_work_matrix(*self.shape, "Use fewer rows or columns, or fit_gd, which stays sparse")
        return np.asarray(self.as_scipy().toarray(), dtype)

    def rows_with(self, is_wanted: Any) -> Integers:
        """Return the row of each stored entry that ``is_wanted(values, columns)`` is true of."""
        starts = self.starts
        part = slice(starts[0], starts[-1])
        places = np.flatnonzero(is_wanted(self.matrix.data[part], self.matrix.indices[part]))
        return np.searchsorted(starts, places + int(starts[0]), side="right") - 1
