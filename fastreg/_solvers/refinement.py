"""Improving an estimate by passes over the rows."""

from collections.abc import Callable

import numpy as np

from fastreg._arrays import Array, Floats, Integers
from fastreg._double_double import DoubleDouble, rounded
from fastreg._solvers.estimates import Estimate, dot_rows, row_norms
from fastreg._solvers.factor import Factor
from fastreg._solvers.sums import EXTENDED_UNIT, PLAIN_UNIT, ROUNDINGS, Data

_MAX_STEPS = 16

# The error of one plain residual, in roundings of the terms that make it up.
_RESIDUAL_ROUNDINGS = 8


def residual_sums(data: Data, factor: Factor, fits: Estimate, which: Integers) -> DoubleDouble:
    """Make a compensated pass for some rows of an estimate."""
    targets = np.maximum(fits.columns[which] - factor.equations.n - 1, -1)
    return data.backend.compensated_residual(
        data.rows, factor.equations.frame, fits.parameters[which].T, targets, data.threads
    )


def _exposed(factor: Factor, fits: Estimate) -> Floats:
    summed = factor.equations.summed
    return summed[fits.columns] + fits.size(summed)


def measure_rss(data: Data, factor: Factor, fits: Estimate) -> None:
    """Replace an `rss` that cancelled in the sums by the result of one plain pass."""
    equations = factor.equations
    targets = fits.columns - equations.n - 1
    parameters = np.zeros((equations.n + 1, data.rows.y.shape[1]))
    parameters[:, targets] = fits.parameters.high.T
    sums, _ = data.backend.residual(data.rows, equations.frame, parameters, False, data.threads)
    rss = sums[targets, -1]
    rounding = _RESIDUAL_ROUNDINGS * PLAIN_UNIT * _exposed(factor, fits)
    rss_error = 2 * np.sqrt(rss) * rounding + rounding**2 + fits.error**2 / factor.inverse_norm
    rss_error += 2 * fits.size(np.sqrt(factor.penalty.values)) * fits.error
    # Coefficients that are slightly off can only add to the least rss.
    is_tiny = (rss <= rounding**2) & (factor.alpha == 0)
    rss_error = np.where(is_tiny, np.minimum(rss_error, rss), rss_error)
    better = rss_error < fits.rss_error
    fits.rss[better], fits.rss_error[better] = rss[better], rss_error[better]


def _correct(data: Data, factor: Factor, fits: Estimate, which: Integers) -> Floats:
    """Take one step for some rows of an estimate, and return the steps' sizes."""
    equations, penalty, n = factor.equations, factor.penalty.values, factor.equations.n
    sums, parameters = residual_sums(data, factor, fits, which), fits.parameters[which]
    total = sums[:, n] * float(equations.fit_intercept)
    sides = sums[:, :n] - total[:, None] * equations.offsets[:n]
    if factor.alpha:
        sides = sides - parameters[:, :n] * penalty
    change = DoubleDouble.zeros(len(which), n + 1)
    change[:, :n] = step = factor.solve(sides)
    change[:, n] = total / equations.weight - dot_rows(step, equations.offsets[:n])
    fits.parameters[which] = parameters + change

    step, before = rounded(step), sums.high[:, n + 1]
    gain = dot_rows(step, sides.high) + total.high**2 / equations.weight
    added_penalty = dot_rows(step * penalty, 2 * parameters.high[:, :n] + step)
    sizes = row_norms(step * factor.scales)

    # No step can remove what the pass's own rounding errors put in.
    residual_noise = ROUNDINGS / 4 * EXTENDED_UNIT * _exposed(factor, fits)[which]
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


def refine(data: Data, factor: Factor, fits: Estimate, is_done: Callable[[], Array]) -> None:
    """Take steps for each row of an estimate until it is done or stops improving."""
    last_sizes = np.full(len(fits.columns), np.inf)
    which = np.flatnonzero(~is_done())
    for _ in range(_MAX_STEPS):
        if len(which) == 0:
            return
        fits.refined = True
        sizes = _correct(data, factor, fits, which)
        is_stalled = ~(sizes < last_sizes[which] / 2)
        stalled = which[is_stalled]
        fits.error[stalled] = np.maximum(fits.error[stalled], 2 * sizes[is_stalled])
        last_sizes[which] = sizes
        which = which[~is_stalled & (sizes > 0) & ~is_done()[which]]
