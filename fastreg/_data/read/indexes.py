"""The labels that pandas and xarray give to rows. fastreg goes by position, so they must agree."""

import sys
from collections import Counter
from typing import Any

from fastreg._base.warnings import warn_caller
from fastreg._data.read.lazy import computed, is_dask_frame

IN_THE_INDEX = (
    "It is in the index. Call reset_index() on the data, and take X, with that column, and y from "
    "the result."
)


def is_data_array(values: Any) -> bool:
    """Return whether something is a vector or a matrix of xarray."""
    xarray = sys.modules.get("xarray")
    return bool(xarray and isinstance(values, xarray.DataArray) and values.ndim in (1, 2))


def as_pandas(array: Any) -> Any:
    """Return a ``DataArray`` as a series or a frame. Unlike ``to_pandas``, this makes no copy."""
    import pandas

    if array.ndim == 1:
        return pandas.Series(array.values, name=array.name, copy=False)
    return pandas.DataFrame(array.values, columns=array.get_index(array.dims[1]), copy=False)


def _index_of(values: Any) -> Any:
    if is_data_array(values):
        return values.indexes.get(values.dims[0])
    return values.index if hasattr(values, "iloc") or is_dask_frame(values) else None


def index_names(values: Any) -> list[Any]:
    """Return the names of the levels of an index, if there is one."""
    index = _index_of(values)
    return [] if index is None else [name for name in index.names if name is not None]


def index_level(values: Any, name: str) -> Any:
    """Return a level of an index in memory as a series of narwhals."""
    import narwhals.stable.v2 as nw
    import pandas

    level = pandas.Series(_index_of(values).get_level_values(name), copy=False)
    return nw.from_native(level, series_only=True)


def _rows_of(index: Any) -> list[tuple[str, type]]:
    return [(str(label), type(label)) for label in index.tolist()]


def _first_difference(index: Any, others: Any) -> int | None:
    """Return the first row that two indexes of one length label differently. Dtypes may differ."""
    if len(index) != len(others) or index.equals(others):
        return None
    pairs = enumerate(zip(_rows_of(index), _rows_of(others), strict=True))
    return next((row for row, (own, other) in pairs if own != other), None)


def check_batch_index(X: Any, name: str, other: Any) -> None:
    """Warn if a shared X labels its rows as an argument does its last axis, but not alike.

    Labels with nothing in common are no attempt to match, and so pass.
    """
    last = _index_of(other.T) if is_data_array(other) else _index_of(other)
    if last is not None and hasattr(other, "iloc") and other.ndim == 2:
        last = other.columns
    if last is None or (index := _index_of(X)) is None:
        return
    row = _first_difference(index := computed(index), last := computed(last))
    if row is not None and not set(index).isdisjoint(last):
        warn_caller(
            f"X and {name} label the rows differently: row {row} is {index[row]} in X, and "
            f"{last[row]} in {name}. They are matched by position. Reindex {name} to match them by "
            f"label, or pass {name}.to_numpy() to keep this.",
            UserWarning,
        )


def check_index(X: Any, name: str, other: Any) -> None:
    """Refuse an argument whose rows are labelled otherwise than those of X."""
    if (others := _index_of(other)) is None or (index := _index_of(X)) is None:
        return
    index, others = computed(index), computed(others)
    if (row := _first_difference(index, others)) is None:
        return
    labels = f"X.indexes[{X.dims[0]!r}]" if is_data_array(X) else "X.index"
    message = (
        f"X and {name} have different indexes: row {row} is {index[row]} in X, and "
        f"{others[row]} in {name}. Pass {name}.loc[{labels}] to match rows by label, or "
        f"{name}.to_numpy() to match them by position."
    )
    # Programs that pair a DataArray with its own lags have been promised to keep working.
    are_others = Counter(index.tolist()) != Counter(others.tolist())
    if are_others and (is_data_array(X) or is_data_array(other)):
        warn_caller(f"{message} They are now matched by position.", UserWarning)
    else:
        raise ValueError(message)
