"""`fit_lasso` and `lasso_path`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastreg._backends.choice import BackendName
from fastreg._base.limits import check_work_matrix
from fastreg._data.options import Missing, options_for, read_alphas
from fastreg._data.penalties import Bounds
from fastreg._features.binding import Map
from fastreg._linalg.lasso.fits import COEFFICIENTS
from fastreg._linalg.lasso.solve import solver_for
from fastreg._linalg.solution import INTERCEPT
from fastreg._linalg.stored_columns import StoredColumns
from fastreg._models.common.chunked import read_any_problem
from fastreg._models.lasso.path import LassoPath, PathFields
from fastreg._models.lasso.result import LassoFit
from fastreg._models.lasso.solving import (
    check_has_top,
    check_is_no_count,
    default_grid,
    fitted,
    lasso_fit,
    lasso_options,
)


def fit_lasso(
    X: ArrayLike,
    y: ArrayLike,
    *,
    alpha: ArrayLike,
    l1_ratio: float = 1.0,
    penalty_factor: ArrayLike | None = None,
    bounds: Bounds | None = None,
    standardize: bool = False,
    features: Map | None = None,
    sample_weight: ArrayLike | None = None,
    fit_intercept: bool = True,
    missing: Missing = "raise",
    backend: BackendName = "auto",
    threads: int | None = None,
) -> LassoFit:
    """Fit the lasso or the elastic net.

    For each target, this minimises::

        sum_i w_i r_i^2 / (2 sum(w))
            + alpha sum_j f_j (l1_ratio |coef_j| + (1 - l1_ratio) coef_j^2 / 2)

    Here r are the residuals, w the weights and f the `penalty_factor`. There is no tolerance to
    set: zeros are exact, and the other coefficients are as accurate as those of `fit`. If dependent
    columns allow several minimisers, the result is one of them.

    Parameters
    ----------
    X, y
        As in `fit`.
    alpha : float or array_like of shape (p,)
        The penalty, as in scikit-learn's ``ElasticNet``. The intercept is not penalised.
    l1_ratio : float, default 1
        From 0, for ridge, to 1, for the lasso.
    penalty_factor : array_like of shape (n,), optional
        As in `fit`. The factors are not rescaled, and 0 leaves a feature unpenalised.
    bounds : (lower, upper), optional
        As in `fit`. ``(0, None)`` allows no negative coefficient.
    standardize : bool, default False
        Whether to penalise the coefficients that columns of unit variance would have. `coef` and
        `bounds` stay in the units of X.
    features, sample_weight, fit_intercept, missing, backend, threads
        As in `fit`.

    Returns
    -------
    LassoFit

    Warns
    -----
    AccuracyWarning, ConvergenceWarning
        If the result may have fewer correct digits than promised.

    Examples
    --------
    >>> import fastreg
    >>> model = fastreg.fit_lasso([[0, 1], [1, 0], [2, 0], [3, 1]], [0, 1, 1, 3], alpha=0.5)
    >>> model.coef, model.intercept
    (array([0.5, 0. ]), 0.5)
    """
    common: dict[str, Any] = {"sample_weight": sample_weight, "fit_intercept": fit_intercept}
    common |= {"features": features, "missing": missing, "backend": backend, "threads": threads}
    problem, metadata = read_any_problem(X, y, **common)
    options = lasso_options(
        options_for(problem.rows, alpha, fit_intercept),
        problem.rows.x.shape[1],
        metadata,
        l1_ratio=l1_ratio,
        penalty_factor=penalty_factor,
        bounds=bounds,
        standardize=standardize,
    )
    return lasso_fit(solver_for(problem, options), options, metadata)


def lasso_path(
    X: ArrayLike,
    y: ArrayLike,
    *,
    alphas: ArrayLike | None = None,
    l1_ratio: float = 1.0,
    penalty_factor: ArrayLike | None = None,
    bounds: Bounds | None = None,
    standardize: bool = False,
    features: Map | None = None,
    sample_weight: ArrayLike | None = None,
    fit_intercept: bool = True,
    missing: Missing = "raise",
    backend: BackendName = "auto",
    threads: int | None = None,
) -> LassoPath:
    """Return what `fit_lasso` gives at each of many alphas. Tall data is read only once.

    Parameters
    ----------
    X, y
        As in `fit`.
    alphas : array_like, optional
        The penalties, in any order. By default there are 100, evenly spaced on a logarithmic scale.
        They go from the least that zeroes every penalised coefficient of every target, down to 1e-3
        of that, or 1e-2 with more features than rows. If no alpha zeroes them all, as with
        ``l1_ratio=0``, they must be given.
    l1_ratio, penalty_factor, bounds, standardize
        As in `fit_lasso`.
    features, sample_weight, fit_intercept, missing, backend, threads
        As in `fit`.

    Returns
    -------
    LassoPath

    Examples
    --------
    >>> import fastreg
    >>> path = fastreg.lasso_path([0, 1, 2, 3], [0, 1, 1, 3])
    >>> path.alphas[[0, -1]], path.coef[[0, -1], 0]
    (array([1.125   , 0.001125]), array([0.    , 0.8991]))
    """
    common: dict[str, Any] = {"sample_weight": sample_weight, "fit_intercept": fit_intercept}
    common |= {"features": features, "missing": missing, "backend": backend, "threads": threads}
    problem, metadata = read_any_problem(X, y, **common)
    check_is_no_count(alphas)
    n, p, grid = problem.rows.x.shape[1], problem.rows.y.shape[1], read_alphas(alphas)
    options = lasso_options(
        options_for(problem.rows, 0.0, fit_intercept),
        n,
        metadata,
        l1_ratio=l1_ratio,
        penalty_factor=penalty_factor,
        bounds=bounds,
        standardize=standardize,
    )
    if grid is None:
        check_has_top(options)
    solver = solver_for(problem, options)
    tried = default_grid(solver, options) if grid is None else grid
    check_work_matrix(len(tried) * p, n, "Use fewer alphas or targets")
    order = np.argsort(-tried, kind="stable")
    descending = np.tile(tried[order], (p, 1))
    if grid is None:  # The top is rounded, and must not leave a trace of a coefficient.
        descending[:, 0] = np.inf
    if (stored := StoredColumns(problem, options)).problem is not problem:
        solver = solver_for(stored.problem, stored.options)
    table = fitted(solver, stored.options, descending, COEFFICIENTS).solution.table
    by_alpha = table.T.reshape(p, len(tried), -1).transpose(1, 2, 0)
    places = np.argsort(order)
    coef = stored.widened_coef(by_alpha[places, : solver.stats.n])
    intercept = np.ascontiguousarray(by_alpha[places, INTERCEPT])
    return LassoPath._of(PathFields(tried, coef, intercept, metadata))
