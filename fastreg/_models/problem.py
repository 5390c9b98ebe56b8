"""From the data arguments of a call to its rows, and what a result keeps of them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastreg._arrays import Array, Integers
from fastreg._backends.choice import BackendName
from fastreg._features.binding import bind, restore_features, state_of_features
from fastreg._features.feature_map import Features
from fastreg._inputs.arrays import read_rows
from fastreg._inputs.labels import Names, read_names
from fastreg._inputs.options import Missing, check_count, is_dropping
from fastreg._inputs.rows import Rows
from fastreg._solvers.gaps import NO_GAPS, refuse_only_gaps, without_gaps
from fastreg._solvers.sums import Data


class About(NamedTuple):
    """What a result knows of its data, apart from the numbers. `is_vector` says that y was one."""

    is_vector: bool
    names: Names
    features: Features | None = None
    drops_missing: bool = False
    n_dropped: int = 0

    def state(self) -> dict[str, Any]:
        """Return built-in types, and the map."""
        saved = {"names": tuple(self.names), "features": state_of_features(self.features)}
        return self._asdict() | saved

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "About":
        """Undo `state`. The first formats had only `is_vector`."""
        names, features = Names(*state.get("names", ())), restore_features(state.get("features"))
        dropping = state.get("drops_missing", False), state.get("n_dropped", 0)
        return cls(state["is_vector"], names, features, *dropping)


def complete_rows(
    rows: Rows, missing: Missing, backend: BackendName, threads: int | None
) -> tuple[Rows, Integers]:
    """Apply a `missing` argument, and return the numbers of the dropped rows too."""
    if not is_dropping(missing):
        return rows, NO_GAPS
    return without_gaps(rows, backend, check_count("threads", threads))


def some_complete_rows(
    rows: Rows, missing: Missing, backend: BackendName, threads: int | None
) -> tuple[Rows, Integers]:
    """As `complete_rows`, for a call that needs at least one."""
    rows, gaps = complete_rows(rows, missing, backend, threads)
    refuse_only_gaps(rows, gaps)
    return rows, gaps


def read_problem(
    X: ArrayLike,
    y: ArrayLike,
    sample_weight: ArrayLike | None,
    missing: Missing,
    features: object,
    backend: BackendName,
    threads: int | None,
) -> tuple[Data, About]:
    """Return the complete rows of a fit, seen through its map. Each call shows in a small fit."""
    rows, is_vector = read_rows(X, y, sample_weight)
    about = About(is_vector, read_names(X, y))
    if type(missing) is not str or missing != "raise":
        rows, gaps = some_complete_rows(rows, missing, backend, threads)
        about = about._replace(drops_missing=is_dropping(missing), n_dropped=len(gaps))
    if features is not None:
        about = about._replace(features=bind(features, rows, about.names))
    return Data.of(rows, backend, threads, about.features), about


def deliver_with_gaps(rows: Rows, gaps: Integers, values: Array) -> Array:
    """Return values from the host where X lies, with NaN for the dropped rows."""
    values[gaps] = np.nan
    return rows.deliver(values)
