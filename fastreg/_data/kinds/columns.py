"""`ColumnMatrix`, whose columns stay where a data frame has them."""

from typing import Any

import numpy as np

from fastreg._base.arrays import Array, Integers
from fastreg._data.legend import FrameColumn, Legend, cells_of, check_matrix_for
from fastreg._data.matrix import DenseMatrix, DesignMatrix


class ColumnMatrix(DesignMatrix):
    """Some `rows` of separate columns, seen in one dtype. `of_frame` describes all of them."""

    def __init__(
        self, columns: list[FrameColumn], rows: range, dtype: np.dtype[Any], of_frame: Legend | None
    ) -> None:
        self.columns, self.rows, self.dtype, self._of_frame = columns, rows, dtype, of_frame
        self.shape = len(rows), len(columns)
        if of_frame and self.shape == (of_frame.rows, len(of_frame.labels)):
            self.legend = of_frame

    @property
    def strides(self) -> tuple[int, ...]:
        return self.dtype.itemsize, self.dtype.itemsize * len(self)

    def slice_rows(self, part: slice) -> "ColumnMatrix":
        return ColumnMatrix(self.columns, self.rows[part], self.dtype, self._of_frame)

    def slice_columns(self, part: slice) -> DesignMatrix:
        if columns := self.columns[part]:
            return ColumnMatrix(columns, self.rows, self.dtype, self._of_frame)
        return DenseMatrix(np.empty((0, len(self)), self.dtype).T)

    def take_columns(self, columns: Integers) -> "ColumnMatrix":
        return ColumnMatrix([self.columns[at] for at in columns], self.rows, self.dtype, None)

    def to_numpy(self, rows: Integers | None = None) -> Array:
        own, count = self.rows, len(self if rows is None else rows)
        check_matrix_for(self._of_frame, count, len(self.columns), "Use fewer rows or columns")
        index: slice | Integers = slice(own.start, own.stop)
        if rows is not None or own.step != 1:
            index = own.start + own.step * (np.arange(count) if rows is None else rows)
        out = np.empty((len(self.columns), count), self.dtype)
        for line, column in zip(out, self.columns if count else (), strict=False):
            line[:] = cells_of(column, index)
        return out.T
