"""Telling Dask collections from arrays, without importing Dask."""

from typing import Any

import numpy as np

from fastreg._base.warnings import warn_caller

_REMEDY = (
    "Only fit and moments work on Dask's chunks, and not with solver='iterative'. For a lasso, "
    "there is fastreg.moments(X, y).solve_lasso. Pass "
    "{name}.compute() if that fits in memory, or to predict a vector y from an array, call "
    "X.rechunk({{1: -1}}).map_blocks(model.predict, drop_axis=1, dtype=float)."
)


def is_dask(values: Any) -> bool:
    """Return whether converting something to an array would run a Dask graph."""
    return hasattr(values, "__dask_graph__") and values.__dask_graph__() is not None


def refuse_dask(name: str, values: object) -> None:
    """Raise an error for a Dask collection."""
    if is_dask(values):
        raise TypeError(
            f"{name} is a Dask collection, which this does not take. {_REMEDY.format(name=name)}"
        )


def gathered(name: str, values: Any) -> Any:
    """Compute a Dask collection, with a warning, for the calls that take any array-like."""
    if type(values) is np.ndarray or not is_dask(values):
        return values
    warn_caller(
        f"{name} is a Dask collection, which this does not work on, so all of it is gathered into "
        f"memory. {_REMEDY.format(name=name)}",
        UserWarning,
    )
    return values.compute()


def all_gathered(X: Any, y: Any, sample_weight: Any) -> tuple[Any, Any, Any]:
    """As `gathered`, for the three data arguments."""
    return gathered("X", X), gathered("y", y), gathered("sample_weight", sample_weight)
