"""The one reader of arguments that put rows into groups, clusters or folds."""

import reprlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fastreg._backends.cuda.runtime import presence
from fastreg._base.arrays import Array
from fastreg._data.read.arrays import as_numbers, table_of
from fastreg._data.read.indexes import IN_THE_INDEX, index_level, index_names
from fastreg._data.read.labels import Labels
from fastreg._data.read.lazy import is_dask, refuse_dask
from fastreg._data.rounded_integers import LARGEST_EXACT_INTEGER

_COMBINE = "To combine columns, pass a tuple for each row, as list(zip(first, second)) gives."
_DIMENSIONS = "For several dimensions, pass a data frame or a NumPy array with a column for each."


def as_label_array(name: str, given: Any) -> Array:
    """Return labels as an array in which none has changed."""
    if presence.is_on_gpu(given):
        return as_numbers(name, given)
    if isinstance(given, list | tuple) and any(issubclass(t, tuple) for t in set(map(type, given))):
        return np.fromiter(given, object)
    array = np.asarray(given)
    if array.dtype.kind in "US" and not isinstance(given, np.ndarray):
        return np.asarray(given, object)  # NumPy has made text of any number or NaN among them.
    if array.dtype.kind == "f" and (np.abs(array) >= np.float64(LARGEST_EXACT_INTEGER)).any():
        # It has made floats of whole numbers beside a gap, and so may have merged large ones.
        array = np.array(given.to_list() if hasattr(given, "to_list") else given, object)
    if np.ma.is_masked(given):
        return np.where(np.ma.getmaskarray(given), np.array(None), array)
    return array


def read_labels(name: str, given: Any, count: int) -> Labels:
    """Read a label for each of `count` rows."""
    refuse_dask(name, given)
    table = table_of(name, given)
    if table and table.frame.shape == (count, 1) and not table.frame[:, 0].dtype.is_nested():
        return Labels.of_series(table.frame[:, 0])
    if (array := as_label_array(name, given)).shape in ((count,), (count, 1)):
        return Labels.of_array(array.reshape(count))
    raise _wrong_shape(name, array.shape, count, _COMBINE)


def _wrong_shape(name: str, shape: tuple[int, ...], count: int, on_columns: str) -> ValueError:
    advice = f" {on_columns}" * (len(shape) == 2 and count in shape)
    return ValueError(
        f"{name} has shape {shape}, but X has {count:,} rows. Pass one label per row.{advice}"
    )


def _named_columns(name: str, wanted: Sequence[str], X: Any) -> Iterator[tuple[str, Any]]:
    if not (table := table_of("X", X)):
        raise ValueError(
            f"{name} has {len(wanted):,} name(s), but X is not a data frame with such columns. "
            "Pass one label per row."
        )
    for own in wanted:
        if own not in table.labels and own in index_names(X):
            if is_dask(X):
                raise ValueError(f"{name} names the column {own!r}. {IN_THE_INDEX}")
            yield f"level {own!r} of X's index", index_level(X, own)
            continue
        if (count := table.labels.count(own)) != 1:
            raise ValueError(
                f"{name} names {own!r}, but X has {count or 'no'} columns of that name. Pass one "
                f"label per row, or names among {reprlib.repr(table.labels)}."
            )
        yield f"column {own!r} of X", table.frame[:, table.labels.index(own)]


def read_dimensions(name: str, given: Any, count: int, X: Any) -> Iterator[tuple[str, Labels]]:
    """Read one vector of labels, a table of them, or the names of columns of X.

    Yield what errors call each column, and its labels.
    """
    refuse_dask(name, given)
    is_list, table = isinstance(given, list | tuple), table_of(name, given)
    is_flat = is_list or (not table and getattr(given, "ndim", None) == 1)
    length = len(given) if is_list else given.shape[0] if is_flat else 0  # zarr has no len.
    are_names = 0 < length != count and all(isinstance(own, str) for own in given)
    if isinstance(given, str) or are_names:
        for place, series in _named_columns(name, list(given) if is_flat else [given], X):
            yield place, Labels.of_series(series)
    elif table and len(table.frame) == count and len(table.labels) > 1:
        for at, label in enumerate(table.labels):
            yield f"column {label!r} of {name}", Labels.of_series(table.frame[:, at])
    elif table and table.frame.shape == (count, 1):
        yield name, read_labels(name, given, count)
    elif (array := as_label_array(name, given)).shape in ((count,), (count, 1)):
        yield name, Labels.of_array(array.reshape(count))
    elif array.ndim == 2 and len(array) == count and array.size and not is_list:
        for at, column in enumerate(array.T):
            yield f"column {at} of {name}", Labels.of_array(column)
    else:  # Lists of lists are refused, since tuples in their place would mean something else.
        raise _wrong_shape(name, array.shape, count, _DIMENSIONS)
