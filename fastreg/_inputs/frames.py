"""The tables and series of pandas, Polars and Arrow as matrices. It imports narwhals."""

import reprlib
from collections import Counter
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from fastreg._arrays import Array, Integers
from fastreg._inputs.columns import Column, Columns, Legend, cells_of, with_legend
from fastreg._inputs.names import Category
from fastreg._inputs.rounded_integers import LARGEST_EXACT_INTEGER, warn_of_rounding
from fastreg._inputs.series import is_categorical, levels_of, read_dummies, read_numbers

# Up to this many cells, one copy is quicker than going to the columns in each pass.
_GATHERED_CELLS = 1 << 17


class Table:
    """A frame or a series, whose columns go by position. `labels` are what the user calls them."""

    def __init__(self, frame: Any, labels: list[Any], is_series: bool) -> None:
        self.frame, self.labels, self.is_series = frame, labels, is_series

    @classmethod
    def of(cls, name: str, values: Any) -> "Table | None":
        """Return None for anything but a frame or a series."""
        if pyarrow := nw.dependencies.get_pyarrow():
            if isinstance(values, pyarrow.Array):
                values = pyarrow.chunked_array([values])
            elif isinstance(values, pyarrow.RecordBatch):
                values = pyarrow.Table.from_batches([values])
            if isinstance(values, pyarrow.Table):
                numbered = values.rename_columns(list(map(str, range(values.num_columns))))
                return cls(nw.from_native(numbered), values.column_names, False)
        if nw.dependencies.is_pandas_like_dataframe(values):  # Its labels may repeat.
            is_simple = values.columns.is_unique and values.columns.nlevels == 1
            unique = values if is_simple else values.set_axis(range(values.shape[1]), axis=1)
            return cls(nw.from_native(unique), list(values.columns), False)
        table = nw.from_native(values, pass_through=True, allow_series=True)
        if isinstance(table, nw.LazyFrame):
            raise TypeError(f"{name} is a lazy frame. Collect it first, or pass chunks to moments.")
        if isinstance(table, nw.Series) and table.dtype != nw.Array:
            return cls(table.alias("0").to_frame(), [table.name or None], True)
        return cls(table, table.columns, False) if isinstance(table, nw.DataFrame) else None

    @property
    def names(self) -> tuple[str, ...] | None:
        """The labels as text, unless all are numbers, which are as likely to be positions."""
        has_names = any(isinstance(label, str | tuple) for label in self.labels)
        return tuple(map(str, self.labels)) if has_names else None

    def _series(self) -> list[Any]:
        return list(self.frame.iter_columns())

    def _dtypes(self) -> list[Any]:
        native = self.frame.to_native()
        if self.frame.implementation.is_pandas_like() and all(
            isinstance(dtype, np.dtype) for dtype in set(native.dtypes)
        ):
            return []  # None is categorical, and narwhals is slow to say so of thousands.
        dtypes: list[Any] = self.frame.schema.dtypes()
        return dtypes

    def categorical(self) -> list[int]:
        """Return the positions of the columns of categorical or enum type."""
        return [at for at, dtype in enumerate(self._dtypes()) if is_categorical(dtype)]

    def is_numeric(self) -> bool:
        """Return whether all columns are of a numeric or boolean type."""
        native = self.frame.to_native()
        if self.frame.implementation.is_pandas_like():
            return all(getattr(dtype, "kind", "O") in "fiub" for dtype in set(native.dtypes))
        return all(dtype.is_numeric() or dtype == nw.Boolean for dtype in self._dtypes())

    def categories(
        self, skips_first: bool, keeps_unseen: bool, present: Integers | None
    ) -> tuple[Category, ...]:
        """Learn the levels of the categorical columns, from all rows or the present ones."""
        found = []
        for at in self.categorical():
            levels, seen = levels_of(self.frame[:, at], present)
            unseen = tuple(sorted({*levels} - seen)) if keeps_unseen else ()
            levels = [level for level in levels if keeps_unseen or level in seen] or [""]
            # A single level keeps its dummy, which shows that the column says nothing.
            found.append(Category(at, tuple(levels), skips_first and len(levels) > 1, unseen))
        return tuple(found)

    def picking(self, name: str, wanted: tuple[str, ...] | None) -> "Table":
        """Return the columns that a model was fitted on, if both have names to go by."""
        if self.is_series or not wanted or (names := self.names) in (None, wanted):
            return self
        counts = Counter(names)
        if lacking := [column for column in wanted if column not in counts]:
            raise ValueError(
                f"{name} lacks the column(s) {reprlib.repr(lacking)}, which the model was fitted "
                f"on. It has {reprlib.repr(self.labels)}. Add or rename them, or pass an array."
            )
        for column in (column for column in wanted if counts[column] > 1):
            raise ValueError(f"{name} has several columns named {column!r}. Keep only one of them.")
        places = {label: at for at, label in enumerate(names or ())}
        return Table(self.frame[:, [places[column] for column in wanted]], list(wanted), False)

    def _label(self, at: int) -> str:
        return repr(at if self.labels[at] is None else self.labels[at])

    def _as_one_block(self) -> Array | None:
        """Return the matrix in which pandas keeps all columns, if it keeps them in one."""
        native = self.frame.to_native()
        if not self.frame.implementation.is_pandas() or len(dtypes := set(native.dtypes)) != 1:
            return None
        if not (isinstance(dtype := dtypes.pop(), np.dtype) and dtype.kind in "fiub"):
            return None
        top = native.iloc[:1]
        return native.to_numpy() if np.shares_memory(top.to_numpy(), top.to_numpy()) else None

    def _columns(self, name: str, categories: tuple[Category, ...]) -> tuple[list[Column], Legend]:
        columns: list[Column] = []
        legend, expanded = Legend(len(self.frame), [], {}), {c.position: c for c in categories}
        for at, series in enumerate(self._series()):
            place = f"Column {self._label(at)} of {name}"
            if at in expanded:
                own, level_at = read_dummies(series, expanded[at])
                legend.level_at.update(
                    dict.fromkeys(range(len(columns), len(columns) + len(own)), level_at)
                )
            elif is_categorical(series.dtype):
                raise TypeError(
                    f"{place} is categorical, where numbers are needed. Cast it to a numeric type."
                )
            else:
                own = [read_numbers(place, series)]
            columns += own
            legend.labels.extend([self._label(at)] * len(own))
        return columns, legend

    def cells(self, name: str, categories: tuple[Category, ...] = ()) -> Any:
        """Return a matrix or a stand-in for one, and for a series of numbers a vector."""
        count = len(self.frame)
        if not (count and self.labels):
            return np.empty((count, len(self.labels)))
        if not categories and (cells := self._as_one_block()) is not None:
            legend = Legend(count, list(map(self._label, range(len(self.labels)))), {})
        else:
            columns, legend = self._columns(name, categories)
            joined = _side_by_side(name, columns, legend)
            if joined.size > _GATHERED_CELLS and len(columns) > 1:
                return joined
            cells = joined.each()[0][:, None] if len(columns) == 1 else np.asarray(joined)
        return with_legend(cells[:, 0] if self.is_series and not categories else cells, legend)


def _side_by_side(name: str, columns: list[Column], legend: Legend) -> Columns:
    """Bring columns to a common dtype. Dummies have no say in it, unless they hold NaN."""
    dtype = np.result_type(*{column.dtype for column in columns})
    if dtype.kind == "f" and not any(
        c.dtype.kind == "f" for at, c in enumerate(columns) if at not in legend.level_at
    ):
        dtype = np.dtype(np.float64)
    for at, column in enumerate(columns):
        is_long = dtype.kind == "f" and column.dtype.kind in "iu" and column.dtype.itemsize == 8
        if is_long and abs(int(cells_of(column, slice(0, 1))[0])) > LARGEST_EXACT_INTEGER:
            whole = cells_of(column, slice(0, legend.rows))
            warn_of_rounding(f"column {legend.labels[at]} of {name}", whole)
            columns[at] = whole.astype(np.float64)
    return Columns(columns, range(legend.rows), dtype, legend)


def check_index(X: Any, name: str, other: Any) -> None:
    """Refuse pandas objects whose rows are labelled differently, since rows go by position."""
    is_pandas = nw.dependencies.is_pandas_like_dataframe, nw.dependencies.is_pandas_like_series
    if not all(any(test(values) for test in is_pandas) for values in (X, other)):
        return
    if len(X) == len(other) and not X.index.equals(other.index):
        pairs = zip(X.index.tolist(), other.index.tolist(), strict=True)
        row = next(
            (at for at, (a, b) in enumerate(pairs) if str(a) != str(b) or type(a) is not type(b)),
            None,
        )
        if row is None:
            return  # Only their dtypes differ.
        raise ValueError(
            f"X and {name} have different indexes: row {row} is {X.index[row]} in X, and "
            f"{other.index[row]} in {name}. Pass {name}.loc[X.index] to match rows by label, or "
            f"{name}.to_numpy() to match them by position."
        )
