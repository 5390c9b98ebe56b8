"""`fit_cv`, for choosing alpha by cross-validation."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from fastreg._backends.choice import BackendName
from fastreg._base.arrays import Floats
from fastreg._base.tolerances import FLOAT64_TOLERANCE
from fastreg._data.options import (
    Missing,
    options_for,
    with_standardize,
)
from fastreg._data.read.lazy import is_dask, refusal
from fastreg._features.binding import Map
from fastreg._linalg.iterative.cost import affordable_steps
from fastreg._models.common.chunked import read_any_problem
from fastreg._models.cv.result import Selection
from fastreg._models.linear.result import LinearFit
from fastreg._models.linear.solving import Solver, by_solver, fitted_fields, read_solver

# The decomposition behind a fold's direct path costs about as much as this many direct fits.
_FITS_PER_PATH = 4


def fit_cv(
    X: ArrayLike,
    y: ArrayLike,
    *,
    alphas: ArrayLike | None = None,
    features: Map | Sequence[Map | None] | None = None,
    cv: Any = 5,
    shuffle: bool = True,
    seed: int = 0,
    rule: Literal["min", "1se"] = "min",
    per_target: bool = False,
    penalty_factor: ArrayLike | None = None,
    standardize: bool = False,
    solver: Solver = "auto",
    sample_weight: ArrayLike | None = None,
    fit_intercept: bool = True,
    missing: Missing = "raise",
    backend: BackendName = "auto",
    threads: int | None = None,
) -> Selection:
    """Choose the alpha of a ridge fit, and its features, by the error on rows it has not seen.

    The errors are those of a call of `fit` for each fold and alpha, but X is mostly read only once.

    Parameters
    ----------
    X, y
        As in `fit`.
    alphas : array_like, optional
        The penalties to try, in any order. By default they span the scale of X.
    features : map or list of maps, optional
        As in `fit`, or several to compare, the simplest first. In a list, None stands for X itself.
        A map that learns from rows is bound to each fold's training rows, except with ``"loo"``.
    cv : int, "loo", array_like of shape (m,), or splitter, default 5
        A number of folds, leaving out one row at a time, a fold or group label for each row, a
        scikit-learn splitter such as ``TimeSeriesSplit``, or (train, test) pairs of row numbers.
    shuffle : bool, default True
        Whether a number of folds takes rows at random. If not, each fold is a run of rows.
    seed : int, default 0
        For the shuffle.
    rule : {"min", "1se"}, default "min"
        Take the least error, or the first map and then the largest alpha that come within one
        standard error of it.
    per_target : bool, default False
        Whether each target gets its own alpha. If not, their errors are summed. They always share
        the map.
    penalty_factor : array_like of shape (n,), optional
        As in `fit`.
    standardize : bool, default False
        As in `fit`. Each fold is standardised by its own training rows.
    solver : {"auto", "direct", "iterative"}, default "auto"
        As in `fit`. ``"iterative"`` fits each fold for each alpha, and has no leave-one-out.
    sample_weight, fit_intercept, missing, backend, threads
        As in `fit`. The weights apply to the errors too.

    Returns
    -------
    Selection

    Examples
    --------
    >>> import fastreg
    >>> selection = fastreg.fit_cv([0, 1, 2, 3], [0, 1, 1, 3], alphas=[0, 10], cv="loo")
    >>> selection.validation_error.round(3), selection.model.alpha
    (array([0.743, 1.697]), 0.0)
    """
    common: dict[str, Any] = {"sample_weight": sample_weight, "fit_intercept": fit_intercept}
    common |= {"solver": solver, "missing": missing, "backend": backend, "threads": threads}
    common |= {"penalty_factor": penalty_factor, "standardize": standardize}
    common |= {"shuffle": shuffle, "seed": seed, "rule": rule, "per_target": per_target}
    return select(X, y, alphas=alphas, features=features, cv=cv, **common)


def select(
    X: ArrayLike,
    y: ArrayLike,
    *,
    penalty_factor: ArrayLike | None = None,
    standardize: bool = False,
    solver: Solver = "auto",
    sample_weight: ArrayLike | None = None,
    fit_intercept: bool = True,
    missing: Missing = "raise",
    backend: BackendName = "auto",
    threads: int | None = None,
    wants_row_errors: bool = True,
    **searching: Any,
) -> Selection:
    """As `fit_cv`. Unless it `wants_row_errors`, leave-one-out keeps no `fold_errors`."""
    from fastreg._models.cv.candidates import Candidate
    from fastreg._models.cv.iterative import IterativeValidation
    from fastreg._models.cv.search import Search, Trials, read_cv
    from fastreg._models.cv.validation import Validate, default_alphas, validation_of

    searching["cv"] = read_cv(X, searching["cv"], searching.get("features"))
    if is_dask(X):
        if read_solver(solver) == "iterative":
            raise refusal("X", "solver='iterative'", "Or pass solver='direct'.")
        solver = "direct"
    common: dict[str, Any] = {"sample_weight": sample_weight, "fit_intercept": fit_intercept}
    problem, metadata = read_any_problem(
        X, y, missing=missing, backend=backend, threads=threads, **common
    )
    options = with_standardize(options_for(problem.rows, 0.0, fit_intercept), standardize)
    search = Search(problem.rows, **searching)
    grid, folds = search.grid, search.folds
    if grid is not None and grid.all() and penalty_factor is None:
        # A penalised fit uses even what rounding to float32 has put into the columns.
        options = options._replace(rank_tolerance=min(options.rank_tolerance, FLOAT64_TOLERANCE))
    solver = read_solver(solver, **{"Leave-one-out": folds is None or folds.leaves_each_row_out})

    def cross_validate(validate: Validate) -> Trials:
        shared = problem, metadata.names, folds, options, backend, validate, penalty_factor
        candidates = search.candidates(*shared)
        tried = default_alphas([each.validation for each in candidates]) if grid is None else grid
        return search.trials(candidates, tried, wants_row_errors)

    def refit(winner: Candidate, alpha: Floats) -> LinearFit:
        facts = winner.options._replace(alpha=alpha), metadata._replace(features=winner.features)
        gram, iterated = winner.validation.gram, winner.iterated_fit(alpha)
        return LinearFit._of(fitted_fields(winner.problem, *facts, gram, solver, iterated))

    with np.errstate(all="ignore"):
        trials = by_solver(
            solver,
            lambda: cross_validate(validation_of),
            lambda steps: cross_validate(partial(IterativeValidation, max_steps=steps)),
            lambda: (
                0 if grid is None else affordable_steps(problem.rows, len(grid), _FITS_PER_PATH)
            ),
        )
    return search.selection(trials, metadata.names, refit)
