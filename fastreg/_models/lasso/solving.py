"""What the lasso's functions share: their options, their grid, and their warnings."""

from numbers import Integral
from typing import Any

import numpy as np

from fastreg._base.arrays import Floats
from fastreg._data.options import Options, with_standardize
from fastreg._data.penalties import read_l1_ratio, with_penalties
from fastreg._linalg.lasso.fits import MODEL, Goal
from fastreg._linalg.lasso.solve import (
    LassoSolution,
    LassoSolver,
    alpha_per_target,
    least_alpha_for_zeros,
    solve_lasso,
)
from fastreg._linalg.solution import INTERCEPT
from fastreg._models.common.metadata import Metadata
from fastreg._models.lasso.result import LassoFields, LassoFit
from fastreg._models.linear import accuracy

# The default grid: its length, and its last alpha over its first, for tall and for wide rows.
_GRID_POINTS, _TALL_SPAN, _WIDE_SPAN = 100, 1e-3, 1e-2


def lasso_options(
    options: Options,
    n: int,
    metadata: Metadata,
    *,
    l1_ratio: float,
    penalty_factor: Any,
    bounds: Any,
    standardize: bool,
) -> Options:
    """Add the arguments that all of the functions have, for n features."""
    options = with_standardize(options, standardize)._replace(l1_ratio=read_l1_ratio(l1_ratio))
    return with_penalties(options, penalty_factor, bounds, n, metadata.coefficient_names)


def check_is_no_count(alphas: object) -> None:
    """Refuse a bare integer, by which scikit-learn means the length of the default grid."""
    if isinstance(alphas, Integral):
        raise TypeError(
            f"alphas is {alphas}, but it takes the penalties and not their number. Pass None for "
            f"the default {_GRID_POINTS}, or a list, such as [{alphas}] for that one penalty."
        )


def check_has_top(options: Options) -> None:
    """Refuse a default grid where no alpha zeroes all penalised coefficients."""
    factors, bounds = options.penalty_factor, options.bounds
    is_penalised = np.bool_(True) if factors is None else factors > 0
    if not options.l1_ratio:
        cause = "with l1_ratio=0 no alpha does"
    elif not is_penalised.any():
        cause = "penalty_factor is 0 for every feature"
    elif bounds is not None and (is_penalised & ((bounds[0] > 0) | (bounds[1] < 0))).any():
        cause = "the bounds keep one away from 0"
    else:
        return
    raise ValueError(
        "The default alphas start from the least one that zeroes every penalised coefficient, "
        f"but {cause}. Pass alphas."
    )


def default_grid(solver: LassoSolver, options: Options) -> Floats:
    """Return descending alphas. If every alpha gives the same fit, they start from 1."""
    check_has_top(options)
    top, stats = least_alpha_for_zeros(solver, options), solver.stats
    span = _WIDE_SPAN if stats.n > stats.n_rows else _TALL_SPAN
    grid: Floats = np.nan_to_num(top, nan=1.0, posinf=np.inf) * np.geomspace(1, span, _GRID_POINTS)
    if not np.finfo(np.float64).tiny <= grid[-1] < np.inf:
        raise ValueError("The alphas that suit this data are beyond float64. Rescale X or y.")
    return grid


def fitted(
    solver: LassoSolver,
    options: Options,
    alphas: Floats,
    goal: Goal,
    remedy: str = accuracy.LASSO_REMEDY,
) -> LassoSolution:
    """Fit each target at its row of descending alphas, and warn if need be."""
    found = solve_lasso(solver, options, alphas, goal)
    accuracy.warn_of_shortfall(found, remedy)
    return found


def lasso_fit(
    solver: LassoSolver, options: Options, metadata: Metadata, remedy: str = accuracy.LASSO_REMEDY
) -> LassoFit:
    """Fit each target at its alpha."""
    found = fitted(solver, options, alpha_per_target(solver, options), MODEL, remedy)
    solution = found.solution
    assert options.l1_ratio is not None
    settings = options.alpha, options.l1_ratio, solution.n_rows, metadata
    intercept, rss, r2 = solution.table[INTERCEPT:]
    numbers = intercept, rss, r2, found.dual_gaps
    return LassoFit._of(LassoFields(solution.predictor, *numbers, *settings))
