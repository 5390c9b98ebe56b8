"""`LassoIterate`: penalised and bounded fits on their way to the tolerance."""

import copy
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastreg._backends.cpu.active_set_layout import OPTIMAL, OUT_OF_STEPS, TIED, UNRESOLVED
from fastreg._base.arrays import Array, Floats, Integers, row_norms
from fastreg._base.double_double import DoubleDouble
from fastreg._base.tolerances import (
    COEFFICIENT_TOLERANCE,
    LEAST_COEFFICIENT_NORM,
    ROUNDING_LEVEL,
    RSS_TOLERANCE,
)
from fastreg._linalg.column_stats import ColumnStats
from fastreg._linalg.error_bounds import relative
from fastreg._linalg.full_fit import MAX_PATH_ERROR
from fastreg._linalg.lasso.penalties import Penalties


class Goal(NamedTuple):
    """What has to be accurate. Predictions alone do not depend on how a tie is broken."""

    tolerance: float
    needs_coefficients: bool
    needs_rss: bool


MODEL = Goal(COEFFICIENT_TOLERANCE, needs_coefficients=True, needs_rss=True)
COEFFICIENTS = Goal(COEFFICIENT_TOLERANCE, needs_coefficients=True, needs_rss=False)
PREDICTIONS = Goal(MAX_PATH_ERROR, needs_coefficients=False, needs_rss=False)


@dataclass
class LassoIterate:
    """The fits of some `targets`, each at one of the `alphas`, with a row each.

    `grad` is that of half the rss. `error` is the norm of the coefficients' error times `scales`,
    and `contraction` the most that a step of refinement leaves of it. `outcomes` are those of
    `active_set_layout`.
    """

    stats: ColumnStats
    alphas: Floats
    targets: Integers
    penalties: Penalties

    def __post_init__(self) -> None:
        count, n = self.penalties.l1.shape
        self.parameters, self.grad = DoubleDouble.zeros(count, n + 1), np.zeros((count, n))
        self.scales: Floats = np.sqrt(self.stats.norms[:n] ** 2 + self.penalties.l2)
        self.error, self.contraction, self.rss, self.rss_error = np.zeros((4, count))
        self.outcomes, self.is_refined = np.full(count, OPTIMAL), np.zeros(count, bool)
        self.columns, self.is_extended = n + 1 + self.targets, False

    def first(self, count: int) -> "LassoIterate":
        """Return the first fits."""
        part = copy.copy(self)
        for name, values in vars(self).items():
            if isinstance(values, np.ndarray | DoubleDouble):
                setattr(part, name, values[:count])
        part.penalties = self.penalties.subset(slice(count))
        return part

    @property
    def coefficients(self) -> Floats:
        """The rounded parameters without the constant."""
        return self.parameters.high[:, :-1]

    def is_free(self) -> Array:
        """Return which coefficients are neither 0 nor on a bound."""
        values, (_, _, lower, upper) = self.coefficients, self.penalties
        found: Array = (values != 0) & (lower < values) & (values < upper)
        return found

    def size(self, norms: Floats) -> Floats:
        """Return the norms of the coefficients times some norms of the columns."""
        return row_norms(self.coefficients * norms[: self.stats.n])

    def coefficient_errors(self) -> Floats:
        """Return the errors as the tolerance measures them."""
        least = LEAST_COEFFICIENT_NORM * self.stats.norms[self.columns]
        return relative(self.error, np.maximum(self.size(self.stats.norms), least))

    def rounding_level(self) -> Floats:
        """Return the norm that rounding alone leaves of a y that is computed from X."""
        uncentred = self.stats.uncentred
        level: Floats = 2 * ROUNDING_LEVEL * (uncentred[self.columns] + self.size(uncentred))
        return level

    def is_perfect(self) -> Array:
        """Return which fits leave no more than that."""
        found: Array = self.rss + self.rss_error <= self.rounding_level() ** 2
        return found

    def rss_errors(self) -> Floats:
        """Return the relative errors of `rss`, or 0 where the residuals are only rounding."""
        return np.where(self.is_perfect(), 0.0, relative(self.rss_error, self.rss))

    def nearest_breakpoints(self) -> tuple[Floats, Array]:
        """Return the nearest of 0 and the bounds, and which coefficients may truly be there."""
        values, (_, _, lower, upper) = self.coefficients, self.penalties
        nearest = self.penalties.nearest_to_zero()
        for bound in (lower, upper):
            nearest = np.where(np.abs(bound - values) < np.abs(nearest - values), bound, nearest)
        is_within_error = np.abs(nearest - values) * self.scales <= self.error[:, None]
        return nearest, is_within_error & (nearest != values)

    def is_unsure(self, goal: Goal) -> Array:
        """Return which fits may have the wrong columns, among some that are nearly dependent."""
        found: Array = self.outcomes >= (TIED if goal.needs_coefficients else UNRESOLVED)
        return found

    def meets(self, goal: Goal) -> Array:
        """Return which fits need no warning."""
        is_done: Array = ~self.is_unsure(goal) & (self.coefficient_errors() <= goal.tolerance)
        return is_done & (self.rss_errors() <= RSS_TOLERANCE) if goal.needs_rss else is_done

    def has_converged(self) -> Array:
        """Return which fits did not run out of steps."""
        found: Array = self.outcomes != OUT_OF_STEPS
        return found

    def has_active_bound(self) -> bool:
        """Return whether some fit would clearly be better without a bound that it lies on."""
        (l1, l2, lower, upper), values = self.penalties, self.coefficients
        grad, norms = self.grad + l2 * values, self.stats.error_norms
        noise = np.outer(norms[self.columns] + self.size(norms), norms[: self.stats.n])
        outwards = np.where(grad > 0, values == lower, values == upper)
        return bool((outwards & (np.abs(grad) > l1 + MAX_PATH_ERROR * noise)).any())

    def dual_gaps(self) -> Floats:
        """Return bounds on how far each objective is above its minimum.

        The dual point is the residual, shrunk until it is feasible. For a free column without a
        penalty that would take a gradient of exactly 0, so such columns count as solved.
        """
        (l1, l2, lower, upper), values, pull = self.penalties, self.coefficients, -self.grad
        is_held = np.where(pull > 0, values == upper, values == lower)
        must_shrink = (l2 == 0) & (l1 > 0) & ~is_held & (np.abs(pull) > l1)
        shrink = np.where(must_shrink, l1 / np.abs(pull), 1.0).min(axis=1)
        pull = pull * shrink[:, None]
        excess = np.sign(pull) * np.maximum(np.abs(pull) - l1, 0.0)
        unbounded = np.where(l2 > 0, excess / l2, np.where(is_held & (excess != 0), values, 0.0))
        best = np.where((l1 > 0) | (l2 > 0), np.clip(unbounded, lower, upper), values)
        terms = l1 * (np.abs(values) - np.abs(best))
        terms += (values - best) * (l2 * (values + best) / 2 - pull)
        gaps: Floats = np.maximum((1 - shrink) ** 2 * self.rss / 2 + terms.sum(axis=1), 0.0)
        return gaps


class FittedRun(NamedTuple):
    """Fits on some `columns`, their `places` among all fits, and their `grad` for all columns."""

    places: Integers
    columns: Integers
    fits: LassoIterate
    grad: Floats
