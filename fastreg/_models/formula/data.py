"""The user's data frame, of any library, as the columns of pandas that formulaic works on."""

import datetime
import difflib
import reprlib
from typing import Any, NoReturn

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from fastreg._base.arrays import Array
from fastreg._data.legend import cells_of
from fastreg._data.names import text_of
from fastreg._data.read.arrays import table_of
from fastreg._data.read.indexes import index_level
from fastreg._data.read.labels import Labels
from fastreg._data.read.lazy import refuse_dask
from fastreg._data.read.levels import ordered_levels
from fastreg._data.read.series import is_categorical, read_numbers

_NUMERIC = "boolean", "integer", "floating", "mixed-integer-float", "decimal", "empty"


def as_series(values: Any) -> Any:
    """Return a vector as a series of narwhals."""
    return nw.from_native(pd.Series(values, copy=False), series_only=True)


def _kind_of(series: Any) -> str:
    """Say what a column holds, in the words of pandas' ``infer_dtype``."""
    if is_categorical(dtype := series.dtype):
        return "categorical"
    if getattr(native := series.to_native(), "dtype", None) is np.dtype(object):
        return str(pd.api.types.infer_dtype(native)) if native.notna().any() else "empty"
    if dtype == nw.String or dtype == nw.Boolean:
        return "string" if dtype == nw.String else "boolean"
    if dtype.is_numeric():
        return "floating"
    return "empty" if dtype == nw.Unknown and series.null_count() == len(series) else "other"


def holds_levels(series: Any) -> bool:
    """Return whether a column is categorical, or holds text and nothing else."""
    return _kind_of(series) in ("categorical", "string")


def numbers_of(name: str, series: Any) -> Array:
    """Return a column with NaN for its nulls, in place if it is one array without any."""
    return cells_of(read_numbers(f"Column {name!r}", series), slice(0, len(series)))


def categorical_of(name: str, series: Any) -> Any:
    """Return a column of any type as a ``Categorical`` of the levels that its rows have."""
    codes, levels = ordered_levels(f"Column {name!r}", series)
    return pd.Categorical.from_codes(codes, pd.Index(levels, tupleize_cols=False), validate=False)


def labels_of(series: Any) -> Any:
    """Return a column as a vector for pandas, with integers beside nulls still exact."""
    if series.implementation.is_pandas():
        return series.to_native().array
    if series.dtype.is_float() or (series.dtype.is_integer() and not series.null_count()):
        return series.to_numpy()
    labels = Labels.of_series(series)
    places, levels = pd.factorize(labels.keys)  # Chunks may repeat a key.
    return pd.Categorical.from_codes(np.append(places, -1)[labels.codes], levels, validate=False)


def key_of(level: Any) -> str:
    """Return the text by which levels match. A date is its midnight, since pandas has no dates."""
    if isinstance(level, datetime.datetime) and not level.tzinfo:
        return str(level).removesuffix(" 00:00:00")
    return text_of(level)


class NamedColumns:
    """A data frame. Only the columns that are asked for are read.

    `names` are those of its columns, and `variables` also has the levels of its index.
    """

    def __init__(self, name: str, data: Any) -> None:
        refuse_dask(name, data)
        if not (table := table_of(name, data)) or table.is_series:
            raise TypeError(
                f"{name} is a {type(data).__name__}, but a formula needs named columns. Pass a "
                "data frame of pandas, Polars or Arrow."
            )
        self._name, self._frame = name, table.frame
        self.names = [str(label) for label in table.labels]
        self.index = data.index if hasattr(data, "iloc") else pd.RangeIndex(len(table.frame))
        self._data = data
        self.variables = self.names + [own for own in self.index.names if isinstance(own, str)]

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, name: str) -> Any:
        if name not in self.variables:
            self.refuse(name)
        if name not in self.names:
            return index_level(self._data, name)
        if self.names.count(name) > 1:
            raise ValueError(f"{self._name} has several columns named {name!r}. Keep only one.")
        return self._frame[:, self.names.index(name)]

    def refuse(self, name: str) -> NoReturn:
        """Raise the error for a name that is no column."""
        like = difflib.get_close_matches(name, self.variables, 1)
        raise ValueError(
            f"{self._name} has no column {name!r}. "
            + (f"Did you mean {like[0]!r}? " if like else f"It has {reprlib.repr(self.names)}. ")
            + "Add the column or correct the name. In a formula, a name with spaces or signs goes "
            "in backquotes."
        )

    def operand(self, name: str, integers: type) -> Any:
        """Return a column for Python code, in a type that does not depend on how it was held.

        Short and unsigned types would round or wrap around, so numbers are widened.
        """
        kind = _kind_of(series := self[name])
        if kind == "boolean" and series.null_count():
            values = pd.array(numbers_of(name, series), "boolean")
        elif kind in _NUMERIC:
            values = numbers_of(name, series)
            is_whole = values.dtype.kind in "iu" and values.max(initial=0) < 2**63
            wide = bool if kind == "boolean" else integers if is_whole else np.float64
            values = values.astype(wide, copy=False).view()
            values.flags.writeable = False  # It may be the user's own array.
        elif series.implementation.is_pandas():
            values = series.to_native().array
        else:
            values = categorical_of(name, series)
            if kind != "categorical":
                values = values.categories.take(values.codes, fill_value=np.nan)
        return pd.Series(values, self.index, name=name, copy=False)
