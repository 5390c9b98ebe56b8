"""From an `Iterate` in scaled units to a `Solution` in the user's."""

from collections.abc import Callable, Iterable

import numpy as np

from fastreg._base.arrays import Array, Floats, Integers, row_norms
from fastreg._base.double_double import DoubleDouble, Numbers, dot_rows, rounded
from fastreg._base.tolerances import (
    COEFFICIENT_TOLERANCE,
    LEAST_COEFFICIENT_NORM,
    RSS_TOLERANCE,
    ZERO_SQUARE_THRESHOLD,
    ZERO_THRESHOLD,
)
from fastreg._data.shift_scale import ShiftScale, exponents_of
from fastreg._linalg.direct.error_bounds import Iterate
from fastreg._linalg.direct.refinement import residual_products
from fastreg._linalg.problem import Problem
from fastreg._linalg.solution import EXTRA_ROWS, INTERCEPT, LEVEL, R2, RSS, ErrorEstimate, Solution
from fastreg._linalg.target_batches import targets_by_alpha
from fastreg._native import algebra


def r_squared(rss: Floats, centred_squares: Floats, is_perfect: Array) -> Floats:
    """Return R². A constant target scores 1 if it is fitted perfectly, and otherwise 0."""
    with np.errstate(all="ignore"):
        return np.where(centred_squares > 0, 1 - rss / centred_squares, is_perfect)


def clear_constant_targets(rss: Floats, centred_squares: Floats, levels: Floats) -> None:
    """Zero their rss if it is within a level. With no intercept they are fitted no better."""
    rss[(centred_squares == 0) & (rss <= levels**2)] = 0.0


def _out_of_range(trouble: str) -> ValueError:
    return ValueError(
        f"{trouble} for float64. Rescale X or y, so that their magnitudes are closer together."
    )


def check_in_range(*parameters: Floats) -> None:
    """Refuse a result that overflowed on its way to the user's units."""
    if not all(np.isfinite(values).all() for values in parameters):
        raise _out_of_range("A coefficient or the intercept is too large")


def in_user_units(coefficients: Floats, bits: Integers, x_norms: Floats, y_norms: Floats) -> Floats:
    """Return (p, n) coefficients times powers of two as (n, p), unless underflow spoils them."""
    converted: Floats = np.ldexp(coefficients, bits)
    is_tiny = np.abs(converted) < np.finfo(np.float64).tiny
    lost = row_norms(np.where(is_tiny, np.ldexp(converted, -bits) - coefficients, 0.0) * x_norms)
    size = np.maximum(row_norms(coefficients * x_norms), LEAST_COEFFICIENT_NORM * y_norms)
    if (lost > COEFFICIENT_TOLERANCE * size).any():
        raise _out_of_range("A coefficient is too small")
    return converted.T + 0.0


def _products_with(coefficients: Numbers, point: Floats) -> Numbers:
    """Return those of (p, n) coefficients with a point, in their own precision."""
    if isinstance(coefficients, DoubleDouble):
        return algebra.extended_products(coefficients, DoubleDouble.exactly(point[None]))[:, 0]
    return np.einsum("ij,j->i", coefficients, point)


def unscaled(
    scaling: ShiftScale,
    targets: Integers,
    parameters: Numbers,
    rss: Floats,
    centred_squares: Floats,
    x_norms: Floats,
    excess: Integers | int = 0,
) -> tuple[Floats, Floats]:
    """Return the `table` and the `origin` of a `Solution`, for (targets, n + 1) parameters.

    The true coefficients are smaller by `excess` bits.
    """
    n = len(x_norms)
    columns, x_shift, coefficients = n + 1 + targets, scaling.shift[:n], rounded(parameters)[:, :n]
    y_bits, is_scaled = (
        exponents_of(scaling.scale[columns]),
        np.any(excess) or not scaling.is_unscaled,
    )
    level = DoubleDouble.exactly(parameters[:, n]) + scaling.shift[columns]
    shifted = np.s_[:n] if x_shift.all() else np.flatnonzero(x_shift)  # Few, if X is sparse.
    intercept = level - _products_with(parameters[:, shifted], x_shift[shifted])
    terms = _products_with(np.abs(coefficients[:, shifted]), np.abs(x_shift[shifted]))
    zero = ZERO_THRESHOLD * (np.abs(level.high) + terms)
    intercept[np.abs(intercept.high) < zero] = 0.0

    table, rss = np.empty((n + EXTRA_ROWS, len(columns))), np.maximum(rss, 0.0)
    if is_scaled:
        bits = exponents_of(scaling.scale[:n]) - excess - y_bits[:, None]
        table[:n] = in_user_units(coefficients, bits, x_norms, np.sqrt(centred_squares))
    else:
        np.add(coefficients.T, 0.0, out=table[:n])
    table[LEVEL], table[INTERCEPT] = np.ldexp([level.high, intercept.high], -y_bits) + 0.0
    table[RSS] = np.ldexp(rss, -2 * y_bits - exponents_of(scaling.weight_scale))
    table[R2] = r_squared(rss, centred_squares, rss == 0)
    check_in_range(table[:RSS])
    remainders = np.ldexp(np.where(np.abs(level.low) < zero, 0.0, level.low), -y_bits)
    return table, np.concatenate([x_shift / scaling.scale[:n], [0.0], remainders])


def _clear_zeros(fits: Iterate) -> None:
    """Zero what double-double steps leave of an exact zero."""
    y_norms, scales = fits.equations.norms[fits.columns], fits.factor.scales
    threshold = np.minimum(fits.error, ZERO_THRESHOLD * y_norms)
    is_zero = (np.abs(fits.coefficients) * scales < threshold[:, None]) & (scales > 0)
    fits.parameters.words[..., :-1][:, is_zero] = 0.0
    fits.rss[fits.rss <= np.minimum(fits.rss_error, ZERO_SQUARE_THRESHOLD * y_norms**2)] = 0.0


def _move_to_min_norm(fits: Iterate, problem: Problem | None) -> None:
    """Give the dependent columns their share of the fits."""
    equations, dependence, n = fits.equations, fits.dependence, fits.equations.n
    # The constant is what keeps the mean residual at zero, before and after.
    mean_fit = fits.parameters[:, n] + dot_rows(fits.parameters[:, :n], equations.offsets[:n])
    fitted_on, y_bits = dependence.basis.copy(), exponents_of(equations.scaling.scale[fits.columns])
    fits.parameters[:, :n] = least = dependence.min_norm(fits.parameters[:, fitted_on], y_bits)
    fits.parameters[:, n] = mean_fit - dot_rows(least, equations.offsets[:n])
    fits.error = dependence.spread_error(least.high, fits.error, fitted_on)

    # A dependence that holds only up to rounding moves the residuals a little.
    moved = np.abs(least.high[:, dependence.dependent]) @ dependence.zero_threshold
    is_noticeable = moved > RSS_TOLERANCE * np.sqrt(np.maximum(fits.rss, 0.0))
    if problem is None or not is_noticeable.any():
        return
    if len(which := np.flatnonzero(is_noticeable & (moved > fits.rounding_level() / 1024))):
        fits.rss[which] = residual_products(problem, fits, which).high[:, -1]


def solution_of(fits: Iterate, problem: Problem | None) -> Solution:
    """Finish the fits of some targets. `problem` is None if the rows cannot be read again."""
    factor, equations, errors, n = fits.factor, fits.equations, fits.errors(), fits.equations.n
    if not factor.alpha:
        _clear_zeros(fits)
    if fits.dependence.entries.high.any():
        _move_to_min_norm(fits, problem)
        errors = errors._replace(coefficient_error=float(fits.coefficient_errors().max()))
    squares = equations.centred_squares[fits.columns]
    if not squares.all():
        clear_constant_targets(fits.rss, squares, fits.rounding_level())
    scaled = fits.columns - n - 1, fits.parameters, fits.rss, squares, equations.norms[:n]
    return Solution(
        *unscaled(equations.scaling, *scaled, factor.penalty.excess),
        rank=len(fits.dependence.basis),
        n_rows=equations.n_rows,
        condition=factor.condition,
        solver=fits.steps,
        dependent=fits.dependence.involved(),
        error_estimate=None if errors.meets_tolerance else errors,
    )


def joined(parts: Iterable[tuple[Integers, Solution]], targets: int) -> Solution:
    """Join the fits of batches of targets as they come. The first gives the rank."""
    first, conditions, solvers, missed = None, [], [], []
    for own, part in parts:
        if first is None:
            if np.array_equal(own, np.arange(targets)):
                return part
            n, table = len(part.table) - EXTRA_ROWS, np.empty((len(part.table), targets))
            origin = np.concatenate([part.origin[: n + 1], np.empty(targets)])
            first = part._replace(table=table, origin=origin)
        is_run = (np.diff(own) == 1).all()
        table[:, slice(own[0], own[-1] + 1) if is_run else own] = part.table
        level = part.predictor.value_at(origin[:n])
        table[LEVEL, own], origin[n + 1 + own] = level.high, level.low
        conditions.append(part.condition)
        solvers.append(part.solver)
        missed += [part.error_estimate] if part.error_estimate else []
        del part
    assert first
    return first._replace(
        condition=max(conditions),
        solver=max(solvers, key=lambda name: ("extended" in name, len(name))),
        error_estimate=ErrorEstimate.worst_of(missed) if missed else None,
    )


def solve_by_alpha(
    alpha: Floats, targets: int, solve: Callable[[float, Integers], Solution]
) -> Solution:
    """Solve the targets of each distinct alpha, and join them. The least alpha gives the rank."""
    alpha = np.broadcast_to(alpha, targets)
    groups = targets_by_alpha(alpha, np.arange(targets))
    return joined(((own, solve(float(alpha[own[0]]), own)) for own in groups), targets)
