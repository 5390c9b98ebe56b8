"""The tables and series of pandas, Polars, Arrow and xarray as matrices. It imports narwhals."""

import itertools
import reprlib
from collections import Counter
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from fastreg._base.arrays import Array, Integers
from fastreg._data.kinds.categorical import CategoricalMatrix, Dummies, Term, width_of
from fastreg._data.kinds.columns import ColumnMatrix
from fastreg._data.legend import Legend, cells_of
from fastreg._data.matrix import DenseMatrix, DesignMatrix
from fastreg._data.names import (
    Category,
    Texts,
    are_positions,
    is_reordered,
    text_of,
    warn_of_renaming,
)
from fastreg._data.read.indexes import as_pandas, is_data_array
from fastreg._data.read.levels import has_reference, levels_of, read_dummies
from fastreg._data.read.series import is_categorical, read_numbers
from fastreg._data.rounded_integers import LARGEST_EXACT_INTEGER, warn_of_rounding

# Up to this many cells, one copy is quicker than going to the columns in each pass.
_GATHERED_CELLS = 1 << 17

# What a row, a categorical column and a numeric one cost the sparse passes, in dense dummies.
_DUMMIES_PER_ROW, _DUMMIES_PER_CATEGORY, _DUMMIES_PER_NUMBER = 8, 6, 2


class FrameReader:
    """A frame or a series, whose columns go by position. `labels` are what the user calls them.

    Unless it `requires_names`, data with other names is still read by position.
    """

    def __init__(
        self, frame: Any, labels: list[Any], is_series: bool, requires_names: bool = True
    ) -> None:
        self.frame, self.labels, self.is_series = frame, labels, is_series
        self.requires_names = requires_names

    @classmethod
    def of(cls, name: str, values: Any) -> "FrameReader | None":
        """Return None for anything but a frame, a series, or a ``DataArray`` like one of those."""
        if isinstance(values, cls):
            return values
        if is_data_array(values):
            table = cls.of(name, as_pandas(values))
            return table and cls(table.frame, table.labels, table.is_series, requires_names=False)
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

    @property
    def _texts(self) -> Texts:
        return self.names or tuple(map(text_of, self.labels))

    @property
    def optional_labels(self) -> Texts | None:
        """The labels as text, if they are more than positions and new data need not have them."""
        if self.is_series or (self.names and self.requires_names):
            return None
        return None if are_positions(texts := self._texts) else texts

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
            place = f"Column {self._label(at)} of X"
            levels, unseen = levels_of(place, self.frame[:, at], present, keeps_unseen)
            levels, skips = levels or [""], skips_first or has_reference(self.frame[:, at])
            # A single level keeps its dummy, which shows that the column says nothing.
            found.append(Category(at, tuple(levels), skips and len(levels) > 1, unseen))
        return tuple(found)

    def select(self, name: str, names: Texts | None, labels: Texts | None) -> "FrameReader":
        """Return the columns that a model was fitted on, by the `Names` that it has of them."""
        if self.is_series or not (wanted := names or labels) or (own := self._texts) == wanted:
            return self
        if not ((names and self.names) or is_reordered(wanted, own)):
            return self
        counts = Counter(own)
        is_renamed = len(own) == len(wanted) and not is_reordered(wanted, own)
        if is_renamed and (labels or not self.requires_names) and not counts.keys() >= {*wanted}:
            warn_of_renaming(name, wanted, own)
            return self
        return self.only(self.places_of(name, wanted), list(wanted))

    def places_of(self, name: str, wanted: Texts) -> list[int]:
        """Return the positions of columns that a model was fitted on."""
        counts = Counter(own := self._texts)
        if lacking := [column for column in wanted if column not in counts]:
            raise ValueError(
                f"{name} lacks the column(s) {reprlib.repr(lacking)}, which the model was fitted "
                f"on. It has {reprlib.repr(self.labels)}. Add or rename them, or pass an array."
            )
        for column in (column for column in wanted if counts[column] > 1):
            raise ValueError(f"{name} has several columns named {column!r}. Keep only one of them.")
        places = {label: at for at, label in enumerate(own)}
        return [places[column] for column in wanted]

    def only(self, places: list[int], labels: list[Any] | None = None) -> "FrameReader":
        """Return some columns, under their own labels or others."""
        if places == sorted(places):  # pandas would copy the columns that it takes.
            columns = self.frame.columns
            frame = self.frame.drop([columns[at] for at in {*range(len(columns))} - {*places}])
        else:
            frame = self.frame[:, places]
        own = labels or [self.labels[at] for at in places]
        return FrameReader(frame, own, False, self.requires_names or labels is not None)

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

    def _terms(self, name: str, categories: tuple[Category, ...]) -> tuple[list[Term], Legend]:
        terms: list[Term] = []
        legend, expanded = Legend(len(self.frame), [], {}, {}), {c.position: c for c in categories}
        for at, series in enumerate(self._series()):
            place, start = f"Column {self._label(at)} of {name}", len(legend.labels)
            if at in expanded:
                dummies, level_at = read_dummies(place, series, expanded[at])
                terms.append(dummies)
                own = range(start, start + width_of(dummies))
                legend.level_at.update(dict.fromkeys(own, level_at))
            elif is_categorical(series.dtype):
                raise TypeError(
                    f"{place} is categorical, where numbers are needed. Cast it to text and then "
                    "to a numeric type, since a direct cast may give its codes."
                )
            else:
                terms.append(read_numbers(place, series))
            legend.labels.extend([self._label(at)] * width_of(terms[-1]))
        return terms, legend

    def matrix(self, name: str, categories: tuple[Category, ...] = ()) -> DesignMatrix:
        """Return the numbers and dummies. Those of a large frame stay in their columns."""
        count = len(self.frame)
        if not self.labels:
            return DenseMatrix(np.empty((count, 0)))
        if not count:  # Its types may be any, as in a frame that was made without rows.
            width = len(self.labels) + sum(category.added_columns for category in categories)
            is_float32 = all(series.dtype == nw.Float32 for series in self._series())
            return DenseMatrix(np.empty((0, width), np.float32 if is_float32 else np.float64))
        if not categories and (cells := self._as_one_block()) is not None:
            labels = list(map(self._label, range(len(self.labels))))
            return DenseMatrix(cells, Legend(count, labels, {}, {}))
        return _side_by_side(name, *self._terms(name, categories))

    def is_vector(self) -> bool:
        """Return whether this stands for a one-dimensional array."""
        return self.is_series and len(self.frame) > 0


def _common_dtype(terms: list[Term]) -> np.dtype[Any]:
    """Return the dtype of the matrix. Dummies have no say in it, unless they hold NaN."""
    dtype = np.result_type(*{term.dtype for term in terms})
    has_floats = any(t.dtype.kind == "f" for t in terms if not isinstance(t, Dummies))
    return np.dtype(np.float64) if dtype.kind == "f" and not has_floats else dtype


def _round_large_integers(name: str, terms: list[Term], legend: Legend) -> None:
    """Convert the 64-bit integers that a matrix of floats would round, and note the others."""
    starts = itertools.accumulate(map(width_of, terms), initial=0)
    for at, (term, start) in enumerate(zip(terms, starts, strict=False)):
        if isinstance(term, Dummies) or term.dtype.kind not in "iu" or term.dtype.itemsize < 8:
            continue
        # Rounding matters only if all rows of a fit are large, so any one of those tells.
        if abs(int(cells_of(term, slice(0, 1))[0])) < LARGEST_EXACT_INTEGER // 2:
            legend.integers[start] = term
        else:
            whole = cells_of(term, slice(0, legend.rows))
            warn_of_rounding(f"column {legend.labels[start]} of {name}", whole)
            terms[at] = whole.astype(np.float64)


def _has_many_dummies(terms: list[Term]) -> bool:
    """Return whether level codes are quicker to pass over than a block of dummies in the cache."""
    widths = [len(term.levels) for term in terms if isinstance(term, Dummies)]
    numbers = len(terms) - len(widths)
    cost = _DUMMIES_PER_ROW + _DUMMIES_PER_CATEGORY * len(widths) + _DUMMIES_PER_NUMBER * numbers
    return sum(widths) > cost


def _side_by_side(name: str, terms: list[Term], legend: Legend) -> DesignMatrix:
    """Join the columns of a frame, in the kind of matrix that is the quickest to pass over."""
    dtype, rows = _common_dtype(terms), range(legend.rows)
    if dtype.kind == "f":
        _round_large_integers(name, terms, legend)
    joined: DesignMatrix
    if _has_many_dummies(terms):
        joined = CategoricalMatrix(terms, rows, dtype, legend)
    else:
        columns = [c for t in terms for c in (t.columns() if isinstance(t, Dummies) else [t])]
        if len(columns) == 1:
            return DenseMatrix(cells_of(columns[0], slice(0, len(rows)))[:, None], legend)
        joined = ColumnMatrix(columns, rows, dtype, legend)
    return joined if joined.size > _GATHERED_CELLS else joined.on_host()
