"""Telling Dask collections from arrays, without importing Dask."""

from typing import Any

import numpy as np

from fastreg._base.warnings import warn_caller

_REMEDY = "Pass {name}.compute() if that fits in memory."
_OTHER_CALLS = (
    "On chunks there are fit, moments, fit_cv, fit_bayes, the lasso's functions and fit_iv, and a "
    "model's predict, score, loss and summary."
)


def is_dask(values: Any) -> bool:
    """Return whether converting something to an array would run a Dask graph."""
    if type(values) is np.ndarray or not hasattr(values, "__dask_graph__"):
        return False
    return values.__dask_graph__() is not None


def is_dask_frame(values: Any) -> bool:
    """Return whether something is a data frame or a series of Dask."""
    return hasattr(type(values), "map_partitions") and hasattr(type(values), "ndim")


def has_row_chunks(values: Any) -> bool:
    """Return whether something is a Dask frame or array, or a ``DataArray`` of one."""
    if not is_dask(values):
        return False
    is_array = hasattr(type(values), "chunks") and hasattr(type(values), "ndim")
    return is_dask_frame(values) or (
        is_array and values.ndim > 0 and not np.isnan(values.shape[1:]).any()
    )


def without_rows(X: Any) -> Any:
    """Return a frame or an array in memory with the columns of one that `has_row_chunks`."""
    if is_dask_frame(X):
        return X._meta
    empty = np.empty((0, *X.shape[1:]), X.dtype)
    return X[:0].copy(data=empty) if hasattr(X, "dims") else empty


def categorical_types(X: Any) -> list[Any]:
    """Return the dtypes of the categorical columns of a Dask collection."""
    dtypes = ([X.dtype] if X.ndim == 1 else X.dtypes) if is_dask_frame(X) else []
    return [dtype for dtype in dtypes if dtype.name == "category"]


def refusal(name: str, what: str, remedy: str = "") -> TypeError:
    """Return the error for a Dask collection that `what` cannot work on."""
    return TypeError(
        f"{name} is a Dask collection, which {what} does not take. "
        f"{_REMEDY.format(name=name)} {remedy}".strip()
    )


def refuse_dask(name: str, values: object) -> None:
    """Raise an error for a Dask collection."""
    if is_dask(values):
        raise refusal(name, "this", _OTHER_CALLS * (name == "X"))


def computed(values: Any) -> Any:
    """Return in memory what has only a few cells for each row, as labels do."""
    return values.compute() if is_dask(values) else values


def chunked_or_gathered(
    X: Any, y: Any, sample_weight: Any, obstacle: str = "", learns_levels: bool = False
) -> tuple[Any, Any, Any]:
    """Return the data of a call that takes any array-like. Only if X stays lazy do the others.

    X is gathered with a warning if there is an `obstacle`, a sentence that says why and what to do.
    """
    if not is_dask(X):
        return X, computed(y), computed(sample_weight)
    if not has_row_chunks(X):
        obstacle = "Only a Dask array or data frame with known columns has chunks of rows."
    elif learns_levels and (dtypes := categorical_types(X)):
        from dask.dataframe.utils import UNKNOWN_CATEGORIES

        if any(UNKNOWN_CATEGORIES in dtype.categories for dtype in dtypes):
            obstacle = "Chunks need the same categories. Pass X.categorize()."
    if not obstacle:
        y, weights = (own if has_row_chunks(own) else computed(own) for own in (y, sample_weight))
        return X, y, weights
    import dask

    warn_caller(
        f"X is a Dask collection, and all of it is gathered into memory. {obstacle} To gather it "
        "without this warning, pass X.compute().",
        UserWarning,
    )
    X, y, sample_weight = dask.compute(X, y, sample_weight, traverse=False)
    return X, y, sample_weight
