"""`fit_lasso_cv`, for choosing the lasso's alpha by cross-validation."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from fastreg._backends.choice import BackendName
from fastreg._base.arrays import Floats
from fastreg._data.options import Missing, options_for, with_standardize
from fastreg._data.penalties import Bounds, read_l1_ratio
from fastreg._features.binding import Map
from fastreg._models.common.chunked import read_any_problem
from fastreg._models.cv.candidates import Candidate
from fastreg._models.cv.result import Selection
from fastreg._models.cv.search import Search, read_cv
from fastreg._models.lasso.result import LassoFit
from fastreg._models.lasso.solving import check_has_top, check_is_no_count, default_grid, lasso_fit
from fastreg._models.lasso.validation import LassoValidation


def fit_lasso_cv(
    X: ArrayLike,
    y: ArrayLike,
    *,
    alphas: ArrayLike | None = None,
    cv: Any = 5,
    shuffle: bool = True,
    seed: int = 0,
    rule: Literal["min", "1se"] = "min",
    per_target: bool = False,
    l1_ratio: float = 1.0,
    penalty_factor: ArrayLike | None = None,
    bounds: Bounds | None = None,
    standardize: bool = False,
    features: Map | Sequence[Map | None] | None = None,
    sample_weight: ArrayLike | None = None,
    fit_intercept: bool = True,
    missing: Missing = "raise",
    backend: BackendName = "auto",
    threads: int | None = None,
) -> Selection:
    """Choose the alpha of a lasso or elastic net by the error on rows that it has not seen.

    The errors are those of a call of `lasso_path` for each fold, but tall data is read only once.

    Parameters
    ----------
    X, y
        As in `fit`.
    alphas : array_like, optional
        The penalties to try, in any order. By default those of `lasso_path` on all rows.
    cv, shuffle, seed, rule, per_target
        As in `fit_cv`. ``"loo"`` fits a path for each row.
    l1_ratio, penalty_factor, bounds
        As in `fit_lasso`.
    standardize, features, sample_weight, fit_intercept, missing, backend, threads
        As in `fit_cv`.

    Returns
    -------
    Selection
        Its `model` is a `LassoFit`.

    Examples
    --------
    >>> import fastreg
    >>> selection = fastreg.fit_lasso_cv([0, 1, 2, 3], [0, 1, 1, 3], alphas=[0.1, 2], cv="loo")
    >>> selection.validation_error.round(3), selection.model.coef
    (array([0.911, 2.111]), array([0.82]))
    """
    cv = read_cv(X, cv, features)
    check_is_no_count(alphas)
    common: dict[str, Any] = {"sample_weight": sample_weight, "fit_intercept": fit_intercept}
    problem, metadata = read_any_problem(
        X, y, missing=missing, backend=backend, threads=threads, **common
    )
    options = with_standardize(options_for(problem.rows, 0.0, fit_intercept), standardize)
    options = options._replace(l1_ratio=read_l1_ratio(l1_ratio))
    if alphas is None:
        check_has_top(options)
    choosing: dict[str, Any] = {
        "shuffle": shuffle,
        "seed": seed,
        "rule": rule,
        "per_target": per_target,
    }
    search = Search(problem.rows, alphas=alphas, cv=cv, features=features, **choosing)

    def refit(winner: Candidate, alpha: Floats) -> LassoFit:
        facts = winner.options._replace(alpha=alpha), metadata._replace(features=winner.features)
        return lasso_fit(winner.validation.solver, *facts)

    with np.errstate(all="ignore"):
        shared = problem, metadata.names, search.folds, options, backend, LassoValidation
        candidates = search.candidates(*shared, penalty_factor, bounds)
        grid = search.grid
        if grid is None:
            grids = (default_grid(each.validation.solver, each.options) for each in candidates)
            grid = max(grids, key=lambda own: own[0])
        trials = search.trials(candidates, grid)
    return search.selection(trials, metadata.names, refit)
