"""From the data arguments of a call to its rows, and what a result keeps of them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastreg._backends.choice import BackendName
from fastreg._base.arrays import Array, Integers
from fastreg._data.bad_cells import (
    check_empty_columns,
    warn_of_nearly_empty_column,
    warn_of_rounded_columns,
)
from fastreg._data.names import NO_NAMES, Names
from fastreg._data.options import Missing, check_count, check_flag, is_dropping
from fastreg._data.read.arrays import read_names, read_rows, read_x
from fastreg._data.rows import Rows
from fastreg._features.binding import bind, restore_features, state_of_features
from fastreg._features.feature_map import Features
from fastreg._linalg.gram import Problem
from fastreg._models.common.missing_rows import (
    NO_MISSING_ROWS,
    drop_missing_rows,
    refuse_all_missing,
)
from fastreg._saving.state import State, require


class Metadata(NamedTuple):
    """What a result knows of its data, apart from the numbers. `is_vector` says that y was one."""

    is_vector: bool
    names: Names
    features: Features | None = None
    drops_missing: bool = False
    n_dropped: int = 0

    def state(self) -> dict[str, Any]:
        """Return built-in types, and the map."""
        saved = {"names": self.names.state(), "features": state_of_features(self.features)}
        return self._asdict() | saved

    @classmethod
    def restore(cls, state: State, n: int, p: int) -> "Metadata":
        """Undo `state`, for n features and p targets. The first formats had only `is_vector`."""
        state.fill_in(names=(), features=None, drops_missing=False, n_dropped=0)
        names, features = Names.restore(state["names"]), restore_features(state, n)
        names.check(features.inputs if features else n, p)
        require(n > 0 < p and (p == 1 or not state.flag("is_vector")), "is_vector")
        dropping = state.flag("drops_missing"), state.count("n_dropped")
        return cls(state.flag("is_vector"), names, features, *dropping)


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


# The arguments of a fit that decide its rows: X, y, sample_weight, fit_intercept and missing.
Given = tuple[ArrayLike, ArrayLike, ArrayLike | None, bool, Missing]


def read_complete(
    given: Given, backend: BackendName, threads: int | None, is_chunk: bool = False
) -> tuple[Rows, Metadata]:
    """Return the complete rows. A chunk may have none, and keeps all levels that its types have."""
    X, y, sample_weight, fit_intercept, missing = given
    if type(X) is type(y) is np.ndarray and type(missing) is str and missing == "raise":
        rows, is_vector = read_rows(X, y, sample_weight)  # All the rest shows in a small fit.
        return rows, Metadata(is_vector, NO_NAMES)

    levels = check_flag("fit_intercept", fit_intercept), is_chunk
    names = read_names(X, y, *levels)
    rows, is_vector = read_rows(X, y, sample_weight, names)
    if not is_chunk:
        check_empty_columns(rows)
    rows, missing_rows = (complete_rows if is_chunk else some_complete_rows)(
        rows, missing, backend, threads
    )
    if len(missing_rows) and not is_chunk:
        warn_of_nearly_empty_column(rows, missing_rows)
    if names.categories and rows.weights is not None:  # Some level may be in absent rows alone.
        every, names = names, read_names(X, y, *levels, rows.present())
        rows = rows if names == every else rows._replace(x=read_x(X, names))
    return rows, Metadata(is_vector, names, None, is_dropping(missing), len(missing_rows))


def read_problem(
    given: Given,
    features: object,
    backend: BackendName,
    threads: int | None,
    is_chunk: bool = False,
) -> tuple[Problem, Metadata]:
    """As `read_complete`, with the rows seen through a map, and joined with their backend."""
    rows, metadata = read_complete(given, backend, threads, is_chunk)
    if features is not None:
        metadata = metadata._replace(features=bind(features, rows, metadata.names))
    return Problem.of(rows, backend, threads, metadata.features), metadata


def deliver_with_nan(rows: Rows, missing_rows: Integers, values: Array) -> Array:
    """Return values from the host where X lies, with NaN for the dropped rows."""
    values[missing_rows] = np.nan
    return rows.deliver(values)
