"""`ChunkedMatrix`: rows that lie in Dask's chunks. Passes go to them through `RowChunks`."""

import functools
import operator
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastreg._base.arrays import Array, Integers
from fastreg._base.limits import check_work_matrix
from fastreg._data.matrix import CellTest, DenseMatrix, DesignMatrix
from fastreg._data.rows import RowArrays, Rows

if TYPE_CHECKING:
    from fastreg._data.read.chunks import Chunked

# From the X, y and weights of a chunk to its complete rows.
Read = Callable[[Any, Any, Any], Rows]
# From the rows of a chunk to its part of a matrix.
View = Callable[[Rows], DesignMatrix]


class Presence(NamedTuple):
    """The number of present rows in a chunk, and a bit for each row unless all are present."""

    length: int
    n_rows: int
    bits: Array | None = None

    @classmethod
    def of(cls, rows: Rows) -> "Presence":
        """Look at the weights."""
        if (count := rows.count_present()) == len(rows.x):
            return cls(count, count)
        return cls(len(rows.x), count, np.packbits(rows.weight_vector() != 0))

    def mask(self) -> Array:
        """Return whether each row is present."""
        if self.bits is None:
            return np.ones(self.length, bool)
        return np.unpackbits(self.bits, count=self.length).view(bool)


def _if_present(read: Read, function: Callable[..., Any], *arguments: Any) -> Any:
    rows = read(*arguments[:3])
    return function(rows, *arguments[3:]) if rows.count_present() else None


def _viewed(views: list[View | None], function: Callable[..., Any], rows: Rows, *more: Any) -> Any:
    x, y, weights = (view(rows) if view else None for view in views)
    assert x is not None
    return function(Rows.of(x, y, weights), *more)


def _views(rows: Rows) -> list[View | None]:
    return [None if own is None else own.view for own in rows]  # type: ignore[attr-defined]


def _as_arrays(rows: Rows) -> list[RowArrays]:
    return [rows.to_numpy()]


def _composed(outer: Callable[[Any], Any], inner: Callable[..., Any], *arguments: Any) -> Any:
    return outer(inner(*arguments))


def _weights_of(rows: Rows) -> DesignMatrix:
    """Return ones for a chunk that has dropped no row, where others may have."""
    return DenseMatrix(np.ones((len(rows.x), 1), bool)) if rows.weights is None else rows.weights


class RowChunks:
    """Chunks, how to read each, and what a first pass has found in them.

    Attributes
    ----------
    presence : list of Presence
        For each chunk that has rows.
    sums : (Rows, Gram), or None
        All rows and their Gram matrix, if that pass took it.
    """

    def __init__(self, chunked: "Chunked", read: Read) -> None:
        self.chunked, self._read = chunked, read
        self.presence: list[Presence] = []
        self.sums: tuple[Rows, Any] | None = None
        self.log_weight = 0.0
        self._last: tuple[int, Rows] | None = None

    @property
    def starts(self) -> Integers:
        """The row at which each chunk starts, and the number of all."""
        assert self.chunked.lengths
        return np.cumsum([0, *self.chunked.lengths])

    def mask(self) -> Array:
        """Return whether each row is present."""
        return np.concatenate([own.mask() for own in self.presence])

    def find_presence(self, are_all_present: bool) -> None:
        """Set `presence`, by a pass unless all is known."""
        if are_all_present and self.chunked.lengths:
            self.presence = [Presence(count, count) for count in self.chunked.lengths if count]
        else:
            self.presence = self._of_all(lambda rows: [Presence.of(rows)])

    def _of_all(self, function: Callable[[Rows], list[Any]]) -> list[Any]:
        task = functools.partial(_composed, function, self._read)
        return list(self.chunked.reduce(task, operator.add))

    def reduce(
        self,
        function: Callable[..., Any],
        add: Callable[[Any, Any], Any],
        *per_row: Array,
        rows: Rows | None = None,
    ) -> Any:
        """Add up a function of each chunk that has present rows, or of its part of some `rows`.

        Arrays with an entry for each present row are cut, and passed to it as well.
        """
        if rows is not None:
            function = functools.partial(_viewed, _views(rows), function)
        more = []
        if per_row:
            counts = np.diff(self.starts)
            counts[counts > 0] = [own.n_rows for own in self.presence]
            more = [np.split(own, np.cumsum(counts)[:-1]) for own in per_row]
        return self.chunked.reduce(functools.partial(_if_present, self._read, function), add, *more)

    def gathered(self, rows: Rows) -> Rows:
        """Return some matrices of these chunks in memory."""
        parts = self._of_all(functools.partial(_viewed, _views(rows), _as_arrays))
        columns = zip(*parts, strict=True)
        return Rows.of(*(np.concatenate(own) for own in columns if own[0] is not None))

    def fetched(self, index: int) -> Rows:
        """Return the rows of one chunk in memory. Only the last is kept."""
        if (last := self._last) is None or last[0] != index:
            self._last = last = index, self._read(*self.chunked.chunk(index))
        return last[1]


class ChunkedMatrix(DesignMatrix):
    """A matrix of which each chunk has some rows. Their cells have been checked.

    Code that asks for rows, as rare steps of a solver do, is sent one chunk at a time.
    """

    chunks: RowChunks

    def __init__(
        self, chunks: RowChunks, view: View, width: int, dtype: np.dtype[Any], is_sound: bool = True
    ) -> None:
        self.chunks, self.view, self.dtype, self._is_sound = chunks, view, dtype, is_sound
        self.shape = int(chunks.starts[-1]), width

    def mapped(self, make: Callable[[DesignMatrix], DesignMatrix], width: int) -> "ChunkedMatrix":
        view = functools.partial(_composed, make, self.view)
        return ChunkedMatrix(self.chunks, view, width, np.dtype(np.float64), is_sound=False)

    def slice_rows(self, part: slice) -> DesignMatrix:
        return self.take_rows(np.arange(*part.indices(len(self))))

    def slice_columns(self, part: slice) -> "ChunkedMatrix":
        cut = operator.methodcaller("slice_columns", part)
        view, width = functools.partial(_composed, cut, self.view), len(range(self.shape[1])[part])
        return ChunkedMatrix(self.chunks, view, width, self.dtype, self._is_sound)

    def to_numpy(self, rows: Integers | None = None) -> Array:
        if rows is None:
            check_work_matrix(*self.shape, "Pass fewer of Dask's rows")
            return self.chunks.gathered(Rows.of(self)).x.to_numpy()
        cells, starts = np.empty((len(rows), self.shape[1]), self.dtype), self.chunks.starts
        owners = np.searchsorted(starts, rows, side="right") - 1
        for index in np.unique(owners).tolist() if cells.size else ():
            own = self.view(self.chunks.fetched(index))
            cells[owners == index] = own.to_numpy(rows[owners == index] - starts[index])
        return cells

    def pieces_with(
        self, test: CellTest, step: int, columns: Integers | None = None
    ) -> Iterable[bool]:
        is_ruled_out = self._is_sound and test != "non_zero"
        return super().pieces_with(test, step, np.arange(0) if is_ruled_out else columns)


class ChunkedWeights(ChunkedMatrix):
    """The weights of chunks, whose zeros are known without a pass."""

    def __init__(self, chunks: RowChunks) -> None:
        super().__init__(chunks, _weights_of, 1, np.dtype(np.float64))

    def count_nonzero(self) -> int:
        return sum(own.n_rows for own in self.chunks.presence)

    def nonzero_rows(self) -> Integers:
        return np.flatnonzero(self.chunks.mask())
