"""`StoreMatrix`: an array of h5py or zarr, read a block of its own chunks at a time."""

import functools
import threading
from typing import Any

import numpy as np

from fastreg._base.arrays import Array, Integers
from fastreg._base.warnings import warn_caller
from fastreg._data.legend import Legend
from fastreg._data.matrix import DesignMatrix

# Small chunks are read several at a time, since each read has a fixed cost.
_LEAST_BLOCK_CELLS = 1 << 19
# Chunks that are so tall, as when each is a whole column, are read in parts, and so several times.
_MOST_BLOCK_CELLS = 1 << 24
# The threads of a pass are at most a block or two apart.
_KEPT_BLOCKS = 3


def is_store(values: Any) -> bool:
    """Return whether something is a vector or a matrix of real numbers in h5py or zarr."""
    packages = {kind.__module__.partition(".")[0] for kind in type(values).__mro__}
    if packages.isdisjoint(("h5py", "zarr")) or not hasattr(values, "chunks"):
        return False
    return len(values.shape or ()) in (1, 2) and values.dtype.kind in "fiub"


def loaded(X: Any, obstacle: str) -> Any:
    """Return X, or all of a store with a warning. The `obstacle` says why, and what to do."""
    if not is_store(X):
        return X
    warn_caller(
        f"All of X is loaded from its store. {obstacle} To load it without this warning, pass "
        "X[:].",
        UserWarning,
    )
    return np.asarray(X)


def _read(array: Any, step: int, index: int, columns: range) -> Array:
    rows = slice(index * step, min((index + 1) * step, array.shape[0]))
    if len(array.shape) == 1:
        return np.asarray(array[rows])[:, None]
    return np.asarray(array[rows, columns.start : columns.stop])


class _Blocks:
    """The runs of rows in which a store is read. The last few are kept."""

    def __init__(self, array: Any) -> None:
        self._array, self._lock = array, threading.Lock()
        self._cached = functools.lru_cache(_KEPT_BLOCKS)(functools.partial(_read, array))
        self._chunk_rows, self._chunk_columns = (*(array.chunks or (1, 1)), 1)[:2]

    def around(self, columns: Integers) -> tuple[range, int, int]:
        """Return the columns to read for some, the rows of a chunk, and those of a block."""
        width, across = (*self._array.shape, 1)[1], self._chunk_columns
        first, last = int(columns.min()) // across, int(columns.max()) // across
        span = range(first * across, min((last + 1) * across, width))
        chunk = max(1, min(self._chunk_rows, _MOST_BLOCK_CELLS // len(span)))
        return span, chunk, chunk * max(1, _LEAST_BLOCK_CELLS // (chunk * len(span)))

    def get(self, step: int, index: int, columns: range) -> Array:
        """Return a run of `step` rows. Threads that want the same one read it once."""
        with self._lock:
            return self._cached(step, index, columns)


class StoreMatrix(DesignMatrix):
    """Some rows and columns of an array on disk. None is read before `to_numpy`."""

    def __init__(
        self, blocks: _Blocks, rows: range, columns: Integers, dtype: np.dtype[Any]
    ) -> None:
        self._blocks, self._rows, self._columns = blocks, rows, columns
        self.shape, self.dtype = (len(rows), len(columns)), dtype
        self.block_rows = blocks.around(columns)[2] if len(columns) else None

    @classmethod
    def of(cls, array: Any) -> "StoreMatrix":
        """View all of an array. A vector is one column."""
        count, width = (*array.shape, 1)[:2]
        return cls(_Blocks(array), range(count), np.arange(width), np.dtype(array.dtype))

    def slice_rows(self, part: slice) -> "StoreMatrix":
        return StoreMatrix(self._blocks, self._rows[part], self._columns, self.dtype)

    def slice_columns(self, part: slice) -> "StoreMatrix":
        return StoreMatrix(self._blocks, self._rows, self._columns[part], self.dtype)

    def of_columns(self, columns: list[int], legend: Legend | None = None) -> "StoreMatrix":
        """Return a view of the listed columns."""
        view = StoreMatrix(self._blocks, self._rows, self._columns[columns], self.dtype)
        view.legend = legend
        return view

    def to_numpy(self, rows: Integers | None = None) -> Array:
        listed = self._rows.start + self._rows.step * (
            np.arange(len(self)) if rows is None else rows.astype(np.int64)
        )
        cells = np.empty((len(listed), self.shape[1]), self.dtype)
        if not cells.size:
            return cells
        span, chunk, step = self._blocks.around(self._columns)
        is_run = rows is None and self._rows.step == 1
        if not is_run and 2 * len(listed) * chunk < np.ptp(listed):
            step = chunk  # A sample touches few of the chunks in a block.
        columns: Any = self._columns - span.start
        if (np.diff(columns) == 1).all():
            columns = slice(columns[0], columns[-1] + 1)
        order = np.arange(len(listed)) if is_run else np.argsort(listed, kind="stable")
        owners = listed[order] // step
        for at in np.split(order, np.flatnonzero(np.diff(owners)) + 1):
            index, first = divmod(int(listed[at[0]]), step)
            block = self._blocks.get(step, index, span)
            if is_run:
                cells[at[0] : at[-1] + 1] = block[first : first + len(at), columns]
            else:
                cells[at] = block[listed[at] - index * step][:, columns]
        return cells
