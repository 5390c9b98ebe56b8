"""From the data arguments of a call to its rows, and what a result keeps of them."""

import numpy as np
from numpy.typing import ArrayLike

from fastreg._backends.choice import BackendName
from fastreg._base.arrays import Array, Integers
from fastreg._data.bad_cells import (
    check_empty_columns,
    warn_of_nearly_empty_column,
    warn_of_rounded_columns,
)
from fastreg._data.options import Missing, check_count, check_flag, is_dropping
from fastreg._data.read.arrays import read_features, read_names, read_rows
from fastreg._data.rows import Rows
from fastreg._features.binding import bind
from fastreg._linalg.problem import Problem
from fastreg._models.common.metadata import Metadata
from fastreg._models.common.missing_rows import (
    NO_MISSING_ROWS,
    count_partly_missing,
    drop_missing_rows,
    refuse_all_missing,
)


def complete_rows(
    rows: Rows, missing: Missing, backend: BackendName, threads: int | None
) -> tuple[Rows, Integers]:
    """Apply a `missing` argument, and return the numbers of the dropped rows too."""
    missing_rows = NO_MISSING_ROWS
    if is_dropping(missing):
        rows, missing_rows = drop_missing_rows(rows, backend, check_count("threads", threads))
    warn_of_rounded_columns(rows)
    return rows, missing_rows


def some_complete_rows(
    rows: Rows, missing: Missing, backend: BackendName, threads: int | None
) -> tuple[Rows, Integers]:
    """As `complete_rows`, for a call that needs at least one."""
    rows, missing_rows = complete_rows(rows, missing, backend, threads)
    refuse_all_missing(rows, missing_rows)
    return rows, missing_rows


def read_complete(
    X: ArrayLike,
    y: ArrayLike,
    *,
    sample_weight: ArrayLike | None,
    fit_intercept: bool,
    missing: Missing,
    backend: BackendName = "auto",
    threads: int | None = None,
    is_chunk: bool = False,
) -> tuple[Rows, Metadata]:
    """Return the complete rows. A chunk may have none, and keeps all levels that its types have."""
    levels = check_flag("fit_intercept", fit_intercept), is_chunk
    names = read_names(X, y, *levels)
    rows, is_vector = read_rows(X, y, sample_weight, names)
    if not is_chunk:
        check_empty_columns(rows)
    drop = complete_rows if is_chunk else some_complete_rows
    rows, missing_rows = drop(rows, missing, backend, threads)
    if len(missing_rows) and not is_chunk:
        warn_of_nearly_empty_column(rows, missing_rows)
    partly = count_partly_missing(rows, missing_rows) if len(missing_rows) else 0
    if names.categories and rows.weights is not None:  # Some level may be in absent rows alone.
        every, names = names, read_names(X, y, *levels, rows.present())
        rows = rows if names == every else rows._replace(x=read_features(X, None, names).x)
    return rows, Metadata(
        is_vector, names, None, is_dropping(missing), len(missing_rows), None, partly
    )


def read_problem(
    X: ArrayLike,
    y: ArrayLike,
    *,
    features: object = None,
    backend: BackendName = "auto",
    threads: int | None = None,
    sample_weight: ArrayLike | None = None,
    fit_intercept: bool = True,
    missing: Missing = "raise",
    is_chunk: bool = False,
) -> tuple[Problem, Metadata]:
    """As `read_complete`, with the rows seen through a map, and joined with their backend."""
    rows, metadata = read_complete(
        X,
        y,
        backend=backend,
        threads=threads,
        sample_weight=sample_weight,
        fit_intercept=fit_intercept,
        missing=missing,
        is_chunk=is_chunk,
    )
    if features is not None:
        metadata = metadata._replace(features=bind(features, rows, metadata.names))
    return Problem.of(rows, backend, threads, metadata.features), metadata


def deliver_with_nan(rows: Rows, missing_rows: Integers, values: Array) -> Array:
    """Return values from the host where X lies, with NaN for the dropped rows."""
    values[missing_rows] = np.nan
    return rows.deliver(values)
