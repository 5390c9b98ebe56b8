"""The one reader of arguments that put rows into groups, clusters or folds."""

from typing import Any

import numpy as np

from fastreg._backends.cuda.runtime import presence
from fastreg._base.arrays import Array
from fastreg._data.read.arrays import as_numbers, table_of
from fastreg._data.read.labels import Labels
from fastreg._data.read.lazy import refuse_dask
from fastreg._data.rounded_integers import LARGEST_EXACT_INTEGER

_COMBINE = "To combine columns, pass a tuple for each row, as list(zip(first, second)) gives."


def _as_array(name: str, given: Any) -> Array:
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


def read_labels(name: str, given: Any, count: int, on_columns: str = _COMBINE) -> Labels:
    """Read a label for each of `count` rows. `on_columns` is the advice for a table of them."""
    refuse_dask(name, given)
    table = table_of(name, given)
    if table and table.frame.shape == (count, 1) and not table.frame[:, 0].dtype.is_nested():
        return Labels.of_series(table.frame[:, 0])
    if (array := _as_array(name, given)).shape in ((count,), (count, 1)):
        return Labels.of_array(array.reshape(count))
    advice = f" {on_columns}" * (array.ndim == 2 and count in array.shape)
    raise ValueError(
        f"{name} has shape {array.shape}, but X has {count:,} rows. Pass one label per row.{advice}"
    )
