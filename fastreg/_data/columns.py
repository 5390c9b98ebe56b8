"""`Columns`, a matrix whose columns stay where a data frame has them."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastreg._base.arrays import Array, Integers
from fastreg._base.limits import TooLarge, check_work_matrix

# A categorical column is named in a refusal if it has this share of all columns.
_BLAMED_SHARE = 0.2


class Lazy(NamedTuple):
    """A column that has to be converted, which is done for a slice or a list of rows at a time.

    One that only lies in several `parts` has those, and the row at which each `starts`.
    """

    read: Callable[[slice | Integers], Array]
    dtype: np.dtype[Any]
    parts: Sequence[Array] = ()
    starts: Sequence[int] = ()


Column = Array | Lazy


def cells_of(column: Column, rows: slice | Integers) -> Array:
    """Return some rows of a column."""
    return column.read(rows) if isinstance(column, Lazy) else column[rows]


class Legend(NamedTuple):
    """For errors: the name behind each column of a matrix, and for a dummy how to find its level.

    A dummy is infinite in a row whose level has no dummy, so that the passes find it.
    `integers` are the 64-bit columns that the matrix's dtype may round, and are small in row 0.
    """

    rows: int
    labels: list[str]
    level_at: dict[int, Callable[[int], str]]
    integers: dict[int, Column]


class _Labelled:
    """The base of an array that came from a frame. Views of it lead back here."""

    def __init__(self, array: Array, legend: Legend) -> None:
        self.array, self.legend, self.__array_interface__ = array, legend, array.__array_interface__


def with_legend(array: Array, legend: Legend) -> Array:
    """Return a plain view of an array, of which `legend_of` knows."""
    return np.asarray(_Labelled(array, legend))


def legend_of(cells: Any) -> Legend | None:
    """Return the legend of all cells of a frame, or None for any other matrix."""
    owner = cells
    while isinstance(owner, np.ndarray):
        owner = owner.base
    legend: Legend | None = getattr(owner, "legend", None)
    return legend if legend and cells.shape == (legend.rows, len(legend.labels)) else None


def blame_for_width(cells: Any) -> str:
    """Return a sentence about any categorical column that makes up much of a matrix."""
    legend = cells.legend if isinstance(cells, Columns) else legend_of(cells)
    if not (legend and legend.level_at):
        return ""
    label, dummies = Counter(legend.labels[at] for at in legend.level_at).most_common(1)[0]
    if dummies < _BLAMED_SHARE * len(legend.labels):
        return ""
    return (
        f" The categorical column {label} makes {dummies:,} of the {len(legend.labels):,} columns "
        "of X. Drop it, or merge its rare levels."
    )


def check_matrix_for(cells: Any, rows: int, columns: int, remedy: str, words: int = 1) -> None:
    """As `check_work_matrix`, for one that is needed because X has so many columns."""
    try:
        check_work_matrix(rows, columns, remedy, words)
    except TooLarge as error:
        raise TooLarge(f"{error}{blame_for_width(cells)}") from None


class Columns:
    """Stands in for a matrix of one dtype, as a `Mapped` does.

    Slices give views. Any other index, and ``numpy.asarray``, gather those rows.
    """

    ndim = 2

    def __init__(
        self, columns: list[Column], rows: range, dtype: np.dtype[Any], legend: Legend | None
    ) -> None:
        self.columns, self.rows, self.dtype, self.legend = columns, rows, dtype, legend
        self.shape, self.size = (len(rows), len(columns)), len(rows) * len(columns)
        self.itemsize, self.strides = dtype.itemsize, (dtype.itemsize, dtype.itemsize * len(rows))

    def __len__(self) -> int:
        return len(self.rows)

    def _index(self) -> slice | Integers:
        rows = self.rows
        return slice(rows.start, rows.stop) if rows.step == 1 else np.array(rows, np.int64)

    def each(self) -> list[Array]:
        """Return the columns, each in its own dtype, and in place if it can be read there."""
        index = self._index()
        return [cells_of(column, index) for column in self.columns]

    def _gather(self, index: slice | Integers, count: int) -> Array:
        check_matrix_for(self, count, len(self.columns), "Use fewer rows or columns")
        out = np.empty((len(self.columns), count), self.dtype)
        for line, column in zip(out, self.columns if count else (), strict=False):
            line[:] = cells_of(column, index)
        return out.T

    def __getitem__(self, index: Any) -> Any:
        rows, columns = index if isinstance(index, tuple) else (index, slice(None))
        is_slice = isinstance(columns, slice)
        places = range(len(self.columns))[columns] if isinstance(columns, slice) else columns
        chosen = [self.columns[at] for at in places]
        kept = self.rows[rows] if isinstance(rows, slice) else self.rows
        view = Columns(chosen, kept, self.dtype, self.legend)
        if isinstance(rows, slice):
            return view if chosen and is_slice else np.asarray(view)
        listed = self.rows.start + self.rows.step * np.ravel(rows)
        cells = view._gather(listed, len(listed))
        return cells if np.ndim(rows) else cells[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self._gather(self._index(), len(self)), dtype)


def as_matrix(cells: Any) -> Array:
    """Gather a stand-in for a matrix, and keep its legend."""
    legend = cells.legend if isinstance(cells, Columns) else None
    return with_legend(np.asarray(cells), legend) if legend else np.asarray(cells)
