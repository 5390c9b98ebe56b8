"""The least eigenvalue of the normal equations, and their null space.

A small gradient means a small error only if no eigenvalue is tiny, and the data's own targets may
hardly touch such a direction. A random vector touches all. Conjugate gradients with Y at zero take
it to 0 if they resolve every direction, and otherwise leave a null vector.
"""

from typing import NamedTuple

import numpy as np

from fastreg._base.arrays import Floats, row_norms
from fastreg._base.double_double import DoubleDouble
from fastreg._linalg.column_stats import ColumnStats
from fastreg._linalg.iterative.operator import Budget, Matvec, NormalOperator, Run, minimise
from fastreg._linalg.problem import Problem

# Below this relative gradient, steps on a singular operator would follow rounding errors.
LEAST_TOLERANCE = 1e-14

# The chance that a standard normal vector has less than this in some direction is about the same.
_NEGLIGIBLE = 1e-5

# A penalty that bounds the eigenvalues this well calls for fewer extra digits than a probe takes.
_USEFUL_BOUND = 1e-8

# The least Ritz value approaches the least eigenvalue from above.
RITZ_MARGIN = 2

# Relative to a null vector's norm: its smallest entry that is not rounding.
_LEAST_ENTRY = 1e-15

# Relative to a null vector's terms. It mixes many directions, so a residual at the level of
# rounding could hide one that is above that level, and only an exact dependence is accepted.
_MAX_NULL_RESIDUAL = 1e-23

# In no row may a null vector have more than this share of a random vector's fitted value.
_MAX_SHARE_IN_ROW = 1e-3

# An estimate of the least singular value stops at these, before it meets those of rounding.
_ESTIMATE_STEPS, _ESTIMATE_TOLERANCE = 30, 1e-9


class Conditioning(NamedTuple):
    """The least eigenvalue outside the null space, and a random vector in it if there is one."""

    least_eigenvalue: float
    null: Floats | None = None
    rank_is_unsure: bool = False


def null_part(
    matvec: Matvec, vectors: Floats, budget: Budget, tolerance: float = LEAST_TOLERANCE
) -> Run:
    """Project vectors onto the null space of a product."""
    sizes = np.zeros(len(vectors))
    return minimise(matvec, vectors.copy(), matvec(vectors), tolerance, sizes, budget)


def explore(
    matvec: Matvec, random: Floats, budget: Budget, least_tolerance: float = LEAST_TOLERANCE
) -> tuple[Floats | None, float]:
    """Return what steps leave of a standard normal vector, or None, and the least eigenvalue."""
    left, eigenvalue = random, 1.0
    for tolerance in 0.01 * _NEGLIGIBLE / np.sqrt(random.size), least_tolerance:
        run = null_part(matvec, left, budget, max(tolerance, least_tolerance))
        left, eigenvalue = run.x, min(eigenvalue, run.least_eigenvalue() / RITZ_MARGIN)
        if row_norms(left)[0] <= _NEGLIGIBLE:
            return None, eigenvalue
    return left, eigenvalue


def _refined(operator: NormalOperator, vector: Floats) -> tuple[Floats, bool]:
    """Return a null vector as parameters, and whether X takes it to exactly 0."""
    null, no_target = DoubleDouble.exactly(operator.parameters_of(vector)), np.array([-1])
    for _ in range(2):
        grad, _ = operator.gradient(null, no_target)
        null += operator.parameters_of(operator.step_against(grad, 1e-9, np.zeros(1)).x)
    _, rss = operator.gradient(null, no_target)
    terms = row_norms(null.high[:, :-1] * operator.columns.uncentred[: operator.n])
    # A long move went along a direction that is nearly null, and that the first steps missed.
    has_stayed = row_norms(null.high[:, :-1] * operator.scales - vector) <= _NEGLIGIBLE
    return null.high, bool(has_stayed and np.sqrt(rss) <= _MAX_NULL_RESIDUAL * terms)


def _holds_in_each_row(operator: NormalOperator, null: Floats, random: Floats) -> bool:
    """Check a null vector row by row, since a few huge rows hide the others from all sums."""
    problem, parameters = operator.problem, np.vstack([null, operator.parameters_of(random)])
    parameters[1, -1] = operator.columns.fit_intercept / np.sqrt(operator.columns.weight)
    fitted = problem.quadratic_forms(operator.scaling_without_y(0), parameters.T, np.empty((0, 0)))
    of_null, of_random = np.abs(fitted[problem.rows.present()]).T
    return bool((of_null <= _MAX_SHARE_IN_ROW * of_random).all())


def _is_within_rounding(operator: NormalOperator, eigenvalue: float, rounding: float) -> bool:
    """Return whether errors of a relative size in X's cells could explain an eigenvalue."""
    uncentred = operator.columns.uncentred[: operator.n] * operator.inverse_scales
    return bool(np.sqrt(eigenvalue) <= rounding * uncentred.max())


def _random_vector(operator: NormalOperator) -> Floats:
    return np.random.default_rng(0).normal(size=(1, operator.n)) * (operator.scales > 0)


def extreme_singular_values(problem: Problem, columns: ColumnStats) -> Floats:
    """Estimate the least that is not 0 and the largest, of the columns as they are penalised.

    Correlated columns put the least far below their norms, which a few steps show.
    """
    operator = NormalOperator(problem, columns, 0.0, 0.0, Budget(_ESTIMATE_STEPS))
    units = columns.penalty_roots(columns.units)
    if not (is_used := (operator.scales > 0) & (units > 0)).any():
        return np.empty(0)
    norms, scales = ((of[: columns.n] / units)[is_used] for of in (columns.norms, operator.scales))
    run = null_part(operator.matvec, _random_vector(operator), operator.budget, _ESTIMATE_TOLERANCE)
    least = min(norms.min(), scales.min() * np.sqrt(run.least_eigenvalue()))
    return np.array([least, np.hypot.reduce(norms)])


def probe(operator: NormalOperator, rounding: float) -> Conditioning:
    """Find what the error of a solution depends on. `rounding` is the rank tolerance."""
    if (bound := operator.least_penalty()) >= _USEFUL_BOUND:
        return Conditioning(bound)
    random = _random_vector(operator)
    left, eigenvalue = explore(operator.matvec, random, operator.budget)
    if operator.alpha and operator.is_penalised[operator.scales > 0].all():
        return Conditioning(max(bound, eigenvalue) if left is None else bound)

    is_unsure = _is_within_rounding(operator, eigenvalue, rounding)
    if left is None or is_unsure:
        return Conditioning(eigenvalue, None, is_unsure)
    null, is_null = _refined(operator, left)
    if not (is_null and _holds_in_each_row(operator, null, random)):
        return Conditioning(eigenvalue, None, rank_is_unsure=True)
    vector = null[:, :-1] * operator.scales
    return Conditioning(eigenvalue, vector * (np.abs(vector) > _LEAST_ENTRY * row_norms(left)))
