"""From the fits of the targets that share an alpha, in a frame, to one `Solution`."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fastreg._base.arrays import Array, Floats, Integers
from fastreg._base.double_double import DoubleDouble
from fastreg._base.tolerances import (
    COEFFICIENT_TOLERANCE,
    LEAST_COEFFICIENT_NORM,
    RSS_TOLERANCE,
    ZERO_THRESHOLD,
)
from fastreg._data.shift_scale import ShiftScale
from fastreg._linalg.error_bounds import dot_rows, row_norms
from fastreg._linalg.gram import exponents_of
from fastreg._linalg.solution import EXTRA_ROWS, INTERCEPT, LEVEL, R2, RSS, ErrorEstimate, Solution


class Outcome(NamedTuple):
    """The fits of some targets. The true coefficients are smaller by `excess` bits."""

    targets: Integers
    scaling: ShiftScale
    parameters: DoubleDouble
    rss: Floats
    centred_squares: Floats
    feature_norms: Floats
    condition: float
    solver: str
    errors: ErrorEstimate
    excess: Integers | int = 0

    @property
    def meets_tolerance(self) -> bool:
        """Whether there is nothing to warn of."""
        coefficient_error, rss_error, rank_is_unsure = self.errors
        is_accurate = coefficient_error <= COEFFICIENT_TOLERANCE and rss_error <= RSS_TOLERANCE
        return is_accurate and not rank_is_unsure


def for_each_alpha(
    alpha: Floats, targets: int, solve: Callable[[float, Integers], Outcome]
) -> list[Outcome]:
    """Solve once for each distinct alpha, from the least up."""
    alpha = np.broadcast_to(alpha, targets)
    return [solve(value, np.flatnonzero(alpha == value)) for value in np.unique(alpha).tolist()]


def r_squared(rss: Floats, centred_squares: Floats, is_perfect: Array) -> Floats:
    """Return R². A constant target scores 1 if it is fitted perfectly, and otherwise 0."""
    with np.errstate(all="ignore"):
        return np.where(centred_squares > 0, 1 - rss / centred_squares, is_perfect)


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


def _columns_of_table(outcome: Outcome, origin: Floats) -> tuple[Floats, Floats]:
    """Return the remainders of their levels too."""
    scaling, n = outcome.scaling, len(origin)
    columns = n + 1 + outcome.targets
    x_bits, y_bits = exponents_of(scaling.scale[:n]), exponents_of(scaling.scale[columns])
    coefficients = outcome.parameters[:, :n]
    level = outcome.parameters[:, n] + scaling.shift[columns]
    intercept = level - dot_rows(coefficients, scaling.shift[:n])
    terms = np.abs(level.high) + dot_rows(np.abs(coefficients.high), np.abs(scaling.shift[:n]))
    intercept[np.abs(intercept.high) < ZERO_THRESHOLD * terms] = 0.0
    to_origin = DoubleDouble.of(origin * scaling.scale[:n], -scaling.shift[:n])
    if to_origin.high.any():
        level = level + dot_rows(coefficients, to_origin)

    table = np.empty((n + EXTRA_ROWS, len(columns)))
    bits, y_norms = x_bits - outcome.excess - y_bits[:, None], np.sqrt(outcome.centred_squares)
    table[:n] = in_user_units(coefficients.high, bits, outcome.feature_norms, y_norms)
    table[LEVEL], table[INTERCEPT] = np.ldexp([level.high, intercept.high], -y_bits) + 0.0
    rss = np.maximum(outcome.rss, 0.0)
    table[RSS] = np.ldexp(rss, -2 * y_bits - exponents_of(scaling.weight_scale))
    table[R2] = r_squared(rss, outcome.centred_squares, rss == 0)
    return table, np.ldexp(
        np.where(np.abs(level.low) < ZERO_THRESHOLD * terms, 0.0, level.low), -y_bits
    )


def to_solution(
    outcomes: Sequence[Outcome], n_rows: int, rank: int, dependent: tuple[int, ...]
) -> Solution:
    """Convert to the user's units."""
    scaling, n = outcomes[0].scaling, outcomes[0].parameters.shape[1] - 1
    origin = scaling.shift[:n] / scaling.scale[:n]
    table = np.empty((n + EXTRA_ROWS, sum(len(outcome.targets) for outcome in outcomes)))
    remainders = np.empty(table.shape[1])
    for outcome in outcomes:
        table[:, outcome.targets], remainders[outcome.targets] = _columns_of_table(outcome, origin)
    origin = np.concatenate([origin, [0.0], remainders])
    check_in_range(table[:RSS])
    missed = [outcome.errors for outcome in outcomes if not outcome.meets_tolerance]
    error_estimate = (
        ErrorEstimate(*(max(values) for values in zip(*missed, strict=True))) if missed else None
    )
    solver = max((outcome.solver for outcome in outcomes), key=lambda s: ("extended" in s, len(s)))
    condition = max(outcome.condition for outcome in outcomes)
    return Solution(table, origin, rank, n_rows, condition, solver, dependent, error_estimate)
