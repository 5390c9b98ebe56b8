"""Improving an estimate by passes over the rows."""

from collections.abc import Callable

import numpy as np

from fastreg._base.arrays import Array, Floats, Integers
from fastreg._base.double_double import DoubleDouble, rounded
from fastreg._base.tolerances import EXTENDED_UNIT, PLAIN_UNIT, ROUNDINGS
from fastreg._linalg.cholesky import Cholesky
from fastreg._linalg.error_bounds import Iterate, dot_rows, row_norms
from fastreg._linalg.gram import Problem

_MAX_STEPS = 16

# The error of one plain residual, in roundings of the terms that make it up.
_RESIDUAL_ROUNDINGS = 8


def residual_sums(
    problem: Problem, factor: Cholesky, fits: Iterate, which: Integers
) -> DoubleDouble:
    """Make a compensated pass for some rows of an estimate."""
    targets = np.maximum(fits.columns[which] - factor.equations.n - 1, -1)
    return problem.backend.compensated_residual(
        problem.rows, factor.equations.scaling, fits.parameters[which].T, targets, problem.threads
    )


def _error_norm(factor: Cholesky, fits: Iterate) -> Floats:
    error_norms = factor.equations.error_norms
    return error_norms[fits.columns] + fits.size(error_norms)


def measure_rss(problem: Problem, factor: Cholesky, fits: Iterate) -> None:
    """Replace an `rss` that cancelled in the sums by the result of one plain pass."""
    equations = factor.equations
    targets = fits.columns - equations.n - 1
    parameters = np.zeros((equations.n + 1, problem.rows.y.shape[1]))
    parameters[:, targets] = fits.parameters.high.T
    sums, _ = problem.backend.residual(
        problem.rows, equations.scaling, parameters, False, problem.threads
    )
    rss = sums[targets, -1]
    rounding = _RESIDUAL_ROUNDINGS * PLAIN_UNIT * _error_norm(factor, fits)
    rss_error = 2 * np.sqrt(rss) * rounding + rounding**2 + fits.error**2 / factor.inverse_norm
    rss_error += 2 * fits.size(np.sqrt(factor.penalty.values)) * fits.error
    # Coefficients that are slightly off can only add to the least rss.
    is_tiny = (rss <= rounding**2) & (factor.alpha == 0)
    rss_error = np.where(is_tiny, np.minimum(rss_error, rss), rss_error)
    better = rss_error < fits.rss_error
    fits.rss[better], fits.rss_error[better] = rss[better], rss_error[better]


def _correct(problem: Problem, factor: Cholesky, fits: Iterate, which: Integers) -> Floats:
    """Take one step for some rows of an estimate, and return the steps' sizes."""
    equations, penalty, n = factor.equations, factor.penalty.values, factor.equations.n
    sums, parameters = residual_sums(problem, factor, fits, which), fits.parameters[which]
    total = sums[:, n] * float(equations.fit_intercept)
    rhs = sums[:, :n] - total[:, None] * equations.offsets[:n]
    if factor.alpha:
        rhs = rhs - parameters[:, :n] * penalty
    change = DoubleDouble.zeros(len(which), n + 1)
    change[:, :n] = step = factor.solve(rhs)
    change[:, n] = total / equations.weight - dot_rows(step, equations.offsets[:n])
    fits.parameters[which] = parameters + change

    step, before = rounded(step), sums.high[:, n + 1]
    gain = dot_rows(step, rhs.high) + total.high**2 / equations.weight
    added_penalty = dot_rows(step * penalty, 2 * parameters.high[:, :n] + step)
    sizes = row_norms(step * factor.scales)

    # No step can remove what the pass's own rounding errors put in.
    residual_noise = ROUNDINGS / 4 * EXTENDED_UNIT * _error_norm(factor, fits)[which]
    slope_noise = ROUNDINGS / 4 * EXTENDED_UNIT * factor.amplification * np.sqrt(before)
    floor = residual_noise * np.sqrt(factor.inverse_norm) + slope_noise * factor.inverse_norm
    left = min(factor.contraction, 1.0)
    fits.error[which] = error = left * sizes + floor
    fits.rss[which] = before - gain - added_penalty
    fits.rss_error[which] = (
        left * np.abs(gain)
        + ROUNDINGS * PLAIN_UNIT * before
        + 2 * residual_noise * np.sqrt(before)
        + 2 * fits.size(np.sqrt(penalty))[which] * error
    )
    return np.where(left * sizes > floor, sizes, 0.0)


def refine(problem: Problem, factor: Cholesky, fits: Iterate, is_done: Callable[[], Array]) -> None:
    """Take steps for each row of an estimate until it is done or stops improving."""
    last_sizes = np.full(len(fits.columns), np.inf)
    which = np.flatnonzero(~is_done())
    for _ in range(_MAX_STEPS):
        if len(which) == 0:
            return
        fits.refined = True
        sizes = _correct(problem, factor, fits, which)
        is_stalled = ~(sizes < last_sizes[which] / 2)
        stalled = which[is_stalled]
        fits.error[stalled] = np.maximum(fits.error[stalled], 2 * sizes[is_stalled])
        last_sizes[which] = sizes
        which = which[~is_stalled & (sizes > 0) & ~is_done()[which]]
