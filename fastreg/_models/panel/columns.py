"""The columns of X by their roles: absorbed labels, instruments, and the regressors."""

import numbers
import reprlib
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastreg._backends.cuda.runtime import presence
from fastreg._base.arrays import Array
from fastreg._data.kinds.columns import ColumnMatrix
from fastreg._data.kinds.store import StoreMatrix, is_store
from fastreg._data.legend import Legend
from fastreg._data.matrix import DenseMatrix
from fastreg._data.names import Names, Texts
from fastreg._data.read.arrays import as_numbers, is_sparse, table_of
from fastreg._data.read.indexes import IN_THE_INDEX, index_names
from fastreg._data.read.labels import Labels
from fastreg._data.read.lazy import refuse_dask
from fastreg._data.rounded_integers import LARGEST_EXACT_INTEGER
from fastreg._saving.state import State, is_index, require

Positions = tuple[int, ...]


class Roles(NamedTuple):
    """The positions in X of the columns that are not plain regressors.

    `names` are those of the columns that are not absorbed, and `labels` those of all in a frame.
    """

    width: int
    labels: Texts | None
    has_names: bool
    absorbed: Positions
    endogenous: Positions = ()
    instruments: Positions = ()
    names: Names = Names()

    @property
    def numeric(self) -> list[int]:
        """The columns that are not absorbed."""
        return [at for at in range(self.width) if at not in self.absorbed]

    @property
    def regressors(self) -> list[int]:
        """The columns that have coefficients."""
        return [at for at in self.numeric if at not in self.instruments]

    def features_of(self, columns: Sequence[int]) -> list[int]:
        """Return where some columns or their dummies lie, in the matrix of the `numeric` ones."""
        added = {own.position: own.added_columns for own in self.names.categories}
        owners = np.repeat(self.numeric, [1 + added.get(at, 0) for at in range(len(self.numeric))])
        return np.flatnonzero(np.isin(owners, columns)).tolist()

    def names_of(self, columns: Sequence[int]) -> Names:
        """Return the names of some of the `numeric` columns."""
        kept, names = [at for at, own in enumerate(self.numeric) if own in columns], self.names
        own_columns, labels = (
            own and tuple(own[at] for at in kept) for own in (names.columns, names.column_labels)
        )
        categories = tuple(
            own._replace(position=kept.index(own.position))
            for own in names.categories
            if own.position in kept
        )
        return names._replace(columns=own_columns, categories=categories, column_labels=labels)

    def name(self, column: int) -> str:
        """Return what a summary calls a column."""
        return self.labels[column] if self.labels and self.has_names else f"x{column}"

    def state(self) -> dict[str, Any]:
        """Return built-in types."""
        return self._asdict() | {"names": self.names.state()}

    @classmethod
    def restore(cls, state: State) -> "Roles":
        """Undo `state`."""
        width, lists = state.count("width"), [state.of_type(own, tuple) for own in cls._fields[3:6]]
        listed = [at for own in lists for at in own]
        require(
            all(is_index(at, width) for at in listed) and len({*listed}) == len(listed), "roles"
        )
        labels = state.texts("labels", width) if state.has("labels") else None
        roles = cls(width, labels, state.flag("has_names"), *lists)
        return roles._replace(names=Names.restore(state["names"]))


def _as_table(X: Any) -> Any:
    """Return a matrix on the host, in which labels of any type keep their values."""
    if is_sparse(X):
        return X.tocsc() if X.ndim == 2 else X.toarray()[:, None]
    if presence.is_on_gpu(X) or np.ma.is_masked(X) or not isinstance(X, np.ndarray | list | tuple):
        array = as_numbers("X", X)
    elif isinstance(X, np.ndarray):
        array = as_numbers("X", X) if X.dtype.kind == "V" else np.asarray(X)
    else:
        array = np.array(X, object)
        if array.ndim == 1 and any(isinstance(row, list | tuple) for row in X):
            raise ValueError("X is ragged. Give all of its rows the same length.")
    if array.ndim not in (1, 2):
        raise ValueError(f"X has shape {array.shape}. Reshape it to (rows, columns).")
    return array[:, None] if array.ndim == 1 else array


class Columns:
    """The user's X, from which columns are taken without a copy. Positions are those of the fit."""

    def __init__(self, X: Any) -> None:
        refuse_dask("X", X)
        self._given, self._table = X, table_of("X", X)
        is_matrix = len(getattr(X, "shape", ())) == 2
        shaped = self._table.frame if self._table else X if is_matrix else self._array
        self.count, self.width = shaped.shape
        self._places: dict[int, int] = {at: at for at in range(self.width)}

    @cached_property
    def _array(self) -> Any:
        return _as_table(self._given)

    def label(self, at: int) -> Any:
        """Return what the user calls a column."""
        label = self._table.labels[self._places[at]] if self._table else None
        return at if label is None else label

    def _position(self, argument: str, wanted: Any) -> int:
        if not self._table:
            is_whole = isinstance(wanted, numbers.Integral) and not isinstance(wanted, bool)
            if is_whole and -self.width <= int(wanted) < self.width:
                return int(wanted % self.width)
            remedy = f"X is not a data frame, so pass positions from 0 to {self.width - 1}."
        elif not np.isscalar(wanted) and not isinstance(wanted, tuple) and np.ndim(wanted):
            remedy = "Pass the labels of columns, and not their values."
        elif (count := self._table.labels.count(wanted)) == 1:
            return int(self._table.labels.index(wanted))
        elif count:
            remedy = "X has several columns of that name. Keep only one of them."
        elif wanted in index_names(self._given):
            remedy = IN_THE_INDEX
        else:
            remedy = f"Pass labels among X's columns, {reprlib.repr(self._table.labels)}."
        raise ValueError(f"{argument} names the column {reprlib.repr(wanted)}. {remedy}")

    def _positions(self, argument: str, wanted: Any) -> Positions:
        if hasattr(wanted, "columns"):
            raise TypeError(
                f"{argument} is a data frame. It names columns of X, so put those columns in X, "
                "and pass a list of their labels."
            )
        is_label = isinstance(wanted, tuple) and self._table and wanted in self._table.labels
        is_one = is_label or isinstance(wanted, str | bytes) or not np.iterable(wanted)
        if not is_one and (len(wanted := list(wanted)) > self.width):
            raise ValueError(
                f"{argument} has {len(wanted):,} entries, but X has {self.width:,} column(s). It "
                "names columns of X, so put the values in X, and pass their label or position."
            )
        return tuple(self._position(argument, own) for own in ([wanted] if is_one else wanted))

    def roles(self, **arguments: Any) -> Roles:
        """Read the column arguments of a fit."""
        found = {name: self._positions(name, own) for name, own in arguments.items()}
        taken: dict[int, str] = {}
        for name, at in ((name, at) for name, own in found.items() for at in own):
            if at in taken:
                where = f"twice in {name}" if taken[at] == name else f"in {taken[at]} and in {name}"
                raise ValueError(f"Column {self.label(at)!r} is {where}. Name it only once.")
            taken[at] = name
        table = self._table
        labels = (table.names or table.optional_labels) if table else None
        listed = found["absorb"], found.get("endogenous", ()), found.get("instruments", ())
        return Roles(self.width, labels, bool(table and table.names), *listed)

    def arranged_as(self, roles: Roles, needed: Sequence[int]) -> "Columns":
        """Find the columns of a fit: by name if both have names, and then only those needed."""
        table, labels = self._table, roles.labels
        if table and table.names and table.requires_names and labels and roles.has_names:
            places = table.places_of("X", tuple(labels[at] for at in needed))
            self._places = dict(zip(needed, places, strict=True))
            return self
        if self.width != roles.width and self.count:
            raise ValueError(
                f"X has {self.width} column(s), but the fit had {roles.width}. Pass the same "
                "columns, with those that were absorbed or were instruments."
            )
        self._table = table and table.select("X", labels if roles.has_names else None, labels)
        return self

    def take(self, columns: Sequence[int]) -> Any:
        """Return some columns, in a form that is read as an X."""
        places = [self._places[at] for at in columns]
        if self._table and places:
            return self._table.only(places)
        if not (places and self.count):  # The readers would refuse an X with no columns.
            return np.broadcast_to(0.0, (self.count, len(places) or 1))
        legend = Legend(self.count, list(map(str, places)), {}, {})
        if is_store(self._given):
            return StoreMatrix.of(self._given).of_columns(places, legend)
        if is_sparse(array := self._array):
            return array[:, places]
        if array.dtype.kind not in "fiub":
            cells = np.zeros(array.shape, array.dtype)  # So that errors name the right column.
            cells[:, places] = array[:, places]
            array = as_numbers("X", cells)
        if places == list(range(places[0], places[-1] + 1)):
            return DenseMatrix(array[:, places[0] : places[-1] + 1], legend)
        return ColumnMatrix([array[:, at] for at in places], range(self.count), array.dtype, legend)

    def levels(self, at: int) -> tuple[Array, Array, int]:
        """Return a column's levels in order, a code for each row, and the code of the first level.

        A row with a smaller code has no label. Some levels may have no row.
        """
        if not self.count:
            return np.empty(0), np.empty(0, np.int64), 0
        if self._table:
            series = self._table.frame[:, self._places[at]]
            if not (series.dtype.is_integer() and series.null_count() == 0):
                return _of_labels(Labels.of_series(series))
            cells = series.to_numpy()
        elif is_store(self._given):
            cells = StoreMatrix.of(self._given).of_columns([at]).to_numpy()[:, 0]
        else:
            cells = (
                self._array[:, [at]].toarray()[:, 0]
                if is_sparse(self._array)
                else self._array[:, at]
            )
        if cells.dtype.kind in "iu":  # Dense numbers are their own codes.
            low, high = int(cells.min()), int(cells.max())
            if high - low < len(cells) and max(high, -low) < LARGEST_EXACT_INTEGER:
                return np.arange(low, high + 1).astype(cells.dtype), cells, low
        return _of_labels(Labels.of_array(cells))


def _of_labels(labels: Labels) -> tuple[Array, Array, int]:
    try:
        keys, places = labels.sorted_keys()
    except TypeError:  # Labels of mixed types stay in the order of appearance.
        return labels.keys, labels.codes, 0
    return keys, np.append(places, -1)[labels.codes], 0
