"""Scikit-learn's grid of alphas for a lasso, and the static `path` of the estimators."""

import inspect
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn import linear_model
from sklearn.utils import check_scalar

from fastreg._base.arrays import Floats
from fastreg._base.limits import check_work_matrix
from fastreg._data.options import options_for, read_alphas
from fastreg._data.penalties import read_l1_ratio
from fastreg._linalg.lasso.fits import MODEL
from fastreg._linalg.lasso.solve import solver_for
from fastreg._linalg.problem import Problem
from fastreg._linalg.solution import LinearPredictor
from fastreg._models.common.evaluation import loss_gradient
from fastreg._models.common.reading import read_problem
from fastreg._models.lasso.solving import fitted, lasso_options
from fastreg.sklearn._base import bounds_for, float_type

# The top of a grid is raised by this share, so that rounding leaves no trace of a coefficient.
_MARGIN = 1e-12

# Scikit-learn fills a grid with this value if its top is no higher.
_LEAST_TOP = np.finfo(np.float64).resolution

# The arguments of scikit-learn's path functions that only steer its iteration.
_WITHOUT_EFFECT = {"precompute", "Xy", "copy_X", "coef_init", "verbose", "check_input"}
_WITHOUT_EFFECT |= {"tol", "max_iter", "random_state", "selection", "do_screening"}


def _lasso_top(problem: Problem, fit_intercept: bool, positive: bool) -> float:
    """Return the least alpha at which the lasso is 0, which is the steepest slope there.

    Without factors this takes under half the time of `least_alpha_for_zeros`, which needs a solver.
    """
    n, zero = problem.rows.x.shape[1], np.zeros(1)
    origin, level, remainder = np.zeros(n), zero, zero
    if fit_intercept:
        origin, _, level = np.split(problem.centering().shift, [n, n + 1])
        y_alone = problem.with_rows(problem.rows.without_x())
        remainder = -loss_gradient(y_alone, LinearPredictor.of(np.zeros((0, 1)), level))[0] / 2
    predictor = LinearPredictor(np.zeros((n, 1)), origin, level, remainder)
    slopes = -loss_gradient(problem, predictor)[:n] / 2
    return float((slopes if positive else np.abs(slopes)).max())


def has_default_grid(alphas: Any) -> bool:
    """Return whether `alphas` is a count, or a default of some version of scikit-learn."""
    return alphas is None or isinstance(alphas, str | Integral)


def alpha_grids(
    problem: Problem,
    l1_ratios: Any,
    *,
    alphas: Any,
    n_alphas: Any,
    eps: float,
    fit_intercept: bool,
    positive: bool,
) -> Floats:
    """Return a row of alphas for each of `l1_ratios`. Given ones are sorted to descend."""
    ratios = np.array([read_l1_ratio(ratio) for ratio in l1_ratios])
    if len(ratios) == 0:
        raise ValueError("l1_ratio is empty. Pass a number from 0 to 1, or a list of such.")
    if not has_default_grid(alphas):
        return np.tile(np.sort(read_alphas(alphas))[::-1], (len(ratios), 1))  # type: ignore[arg-type]
    if not ratios.all():
        raise ValueError(
            "Automatic alpha grid generation is not supported for l1_ratio=0, since no alpha "
            "zeroes the coefficients then. Pass a list as alphas."
        )
    count = next((own for own in (alphas, n_alphas) if isinstance(own, Integral)), 100)
    check_scalar(count, "The number of alphas", Integral, min_val=1)
    check_scalar(eps, "eps", Real, min_val=0, include_boundaries="neither")
    tops = _lasso_top(problem, fit_intercept, positive) * (1 + _MARGIN) / ratios[:, None]
    if not np.isfinite(tops).all():
        raise ValueError("The alphas that suit this data are beyond float64. Rescale X or y.")
    return np.where(tops > _LEAST_TOP, tops * np.geomspace(1, eps, int(count)), _LEAST_TOP)


def _exact_path(
    X: Any,
    y: Any,
    *,
    l1_ratio: float = 0.5,
    eps: float = 1e-3,
    n_alphas: int = 100,
    alphas: Any = None,
    return_n_iter: bool = False,
    positive: bool = False,
) -> tuple[Any, ...]:
    problem, metadata = read_problem(X, y, fit_intercept=False)
    n, dtype = problem.rows.x.shape[1], float_type(X)
    grid: dict[str, Any] = {"alphas": alphas, "n_alphas": n_alphas, "eps": eps}
    (alphas,) = alpha_grids(problem, [l1_ratio], fit_intercept=False, positive=positive, **grid)
    penalty: dict[str, Any] = {"l1_ratio": l1_ratio, "bounds": bounds_for(positive)}
    options = options_for(problem.rows, 0.0, fit_intercept=False)
    options = lasso_options(options, n, metadata, penalty_factor=None, standardize=False, **penalty)
    check_work_matrix(len(alphas), n, "Use fewer alphas")
    found = fitted(solver_for(problem, options), options, alphas[None], MODEL)
    path = alphas, found.solution.table[:n].astype(dtype), found.dual_gaps
    return (*path, [1] * len(alphas)) if return_n_iter else path


def enet_path(X: Any, y: Any, **params: Any) -> Any:
    """Return the alphas, the (n, alphas) coefficients and the duality gaps, with no intercept.

    It takes the arguments of scikit-learn's ``enet_path``, and leaves to that a 2-D y, which stands
    for the multi-task lasso, and any argument that it does not know.
    """
    used = {name: value for name, value in params.items() if name not in _WITHOUT_EFFECT}
    if np.ndim(y) > 1 or used.keys() - inspect.signature(_exact_path).parameters:
        return linear_model.enet_path(X, y, **params)
    return _exact_path(X, y, **used)


def lasso_path(X: Any, y: Any, **params: Any) -> Any:
    """As `enet_path`, with ``l1_ratio=1``."""
    return enet_path(X, y, l1_ratio=1.0, **params)
