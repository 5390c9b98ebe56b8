"""Iterative refinement, with residuals from passes over the rows."""

from collections.abc import Callable

import numpy as np

from fastreg._base.arrays import Array, Floats, Integers, row_norms
from fastreg._base.double_double import DoubleDouble, Numbers, dot_rows, rounded
from fastreg._base.tolerances import EXTENDED_UNIT, PLAIN_UNIT, ROUNDINGS, SUM_ERROR
from fastreg._data.shift_scale import ShiftScale
from fastreg._linalg.column_stats import ColumnStats
from fastreg._linalg.direct.error_bounds import Iterate
from fastreg._linalg.gram import lines_of_targets
from fastreg._linalg.problem import Problem

_MAX_STEPS = 16

# The error of one plain residual, in roundings of the terms that make it up.
_RESIDUAL_ROUNDINGS = 8


def residual_products(problem: Problem, fits: Iterate, which: Integers) -> DoubleDouble:
    """Make a compensated pass for some rows of an iterate."""
    targets = np.maximum(fits.columns[which] - fits.equations.n - 1, -1)
    return problem.compensated_residual(fits.equations.scaling, fits.parameters[which].T, targets)


def centred_gradient(
    problem: Problem,
    stats: ColumnStats,
    parameters: DoubleDouble,
    targets: Integers,
    offsets: Numbers,
) -> tuple[DoubleDouble, Floats, DoubleDouble]:
    """Return half the gradients of the rss, that rss, and the mean residuals, in one pass.

    The first two hold once those means are added to the constants. `offsets` are the features'.
    """
    n, sums = stats.n, problem.compensated_residual(stats.scaling, parameters.T, targets)
    total = sums[:, n] * float(stats.fit_intercept)
    mean = total / stats.weight
    rss = np.maximum((sums[:, n + 1] - total * mean).high, 0.0)
    return total[:, None] * offsets - sums[:, :n], rss, mean


def _error_norm(fits: Iterate) -> Floats:
    error_norms = fits.equations.error_norms
    return error_norms[fits.columns] + fits.size(error_norms)


def measure_rss(problem: Problem, fits: Iterate) -> None:
    """Replace an `rss` that cancelled in the Gram matrix by the result of one plain pass."""
    equations, factor = fits.equations, fits.factor
    targets = fits.columns - equations.n - 1
    span, (shift, scale, weight_scale) = slice(targets.min(), targets.max() + 1), equations.scaling
    lines = lines_of_targets(equations.n, problem.rows.y.shape[1], span)
    parameters = np.zeros((equations.n + 1, span.stop - span.start))
    parameters[:, targets - span.start] = fits.parameters.high.T
    scaling = ShiftScale(shift[lines], scale[lines], weight_scale)
    products, _ = problem.of_targets(span).residual(scaling, parameters)
    rss = products[targets - span.start, -1]
    rounding = _RESIDUAL_ROUNDINGS * PLAIN_UNIT * _error_norm(fits)
    rss_error = 2 * np.sqrt(rss) * rounding + rounding**2 + fits.error**2 / factor.inverse_norm
    rss_error += 2 * fits.size(np.sqrt(factor.penalty.values)) * fits.error
    # Coefficients that are slightly off can only add to the least rss.
    is_tiny = (rss <= rounding**2) & (factor.alpha == 0)
    rss_error = np.where(is_tiny, np.minimum(rss_error, rss), rss_error)
    better = rss_error < fits.rss_error
    fits.rss[better], fits.rss_error[better] = rss[better], rss_error[better]


def _correct(problem: Problem, fits: Iterate, which: Integers) -> Floats:
    """Take one step for some rows of an iterate, and return the steps' sizes."""
    factor, equations = fits.factor, fits.equations
    penalty, n = factor.penalty.values, equations.n
    products, parameters = residual_products(problem, fits, which), fits.parameters[which]
    total = products[:, n] * float(equations.fit_intercept)
    rhs = products[:, :n] - total[:, None] * equations.offsets[:n]
    if factor.alpha:
        rhs = rhs - parameters[:, :n] * penalty
    change = DoubleDouble.zeros(len(which), n + 1)
    change[:, :n] = step = factor.solve(rhs)
    change[:, n] = total / equations.weight - dot_rows(step, equations.offsets[:n])
    fits.parameters[which] = parameters + change

    step, before = rounded(step), products.high[:, n + 1]
    decrease = dot_rows(step, rhs.high) + total.high**2 / equations.weight
    added_penalty = dot_rows(step * penalty, 2 * parameters.high[:, :n] + step)
    step_norms = row_norms(step * factor.scales)

    # No step can remove what the pass's own rounding errors put in.
    residual_noise = ROUNDINGS / 4 * EXTENDED_UNIT * _error_norm(fits)[which]
    gradient_noise = ROUNDINGS / 4 * EXTENDED_UNIT * factor.amplification * np.sqrt(before)
    floor = residual_noise * np.sqrt(factor.inverse_norm) + gradient_noise * factor.inverse_norm
    contraction = min(factor.contraction, 1.0)
    fits.error[which] = error = contraction * step_norms + floor
    fits.rss[which] = before - decrease - added_penalty
    fits.rss_error[which] = (
        contraction * np.abs(decrease)
        + SUM_ERROR * before
        + 2 * residual_noise * np.sqrt(before)
        + 2 * fits.size(np.sqrt(penalty))[which] * error
    )
    return np.where(contraction * step_norms > floor, step_norms, 0.0)


def refine(problem: Problem, fits: Iterate, is_done: Callable[[], Array]) -> None:
    """Take steps for each row of an iterate until it is done or stops improving."""
    last_norms = np.full(len(fits.columns), np.inf)
    which = np.flatnonzero(~is_done())
    for _ in range(_MAX_STEPS):
        if len(which) == 0:
            return
        fits.refined = True
        step_norms = _correct(problem, fits, which)
        is_stalled = ~(step_norms < last_norms[which] / 2)
        stalled = which[is_stalled]
        fits.error[stalled] = np.maximum(fits.error[stalled], 2 * step_norms[is_stalled])
        last_norms[which] = step_norms
        which = which[~is_stalled & (step_norms > 0) & ~is_done()[which]]
