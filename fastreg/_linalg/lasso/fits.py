"""`LassoIterate`: penalised and bounded fits on their way to the tolerance."""

import copy
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastreg._backends.cpu.active_set_layout import OPTIMAL, OUT_OF_STEPS, TIED, UNRESOLVED
from fastreg._base.arrays import Array, Floats, Integers, row_norms
from fastreg._base.double_double import DoubleDouble, Numbers
from fastreg._base.tolerances import (
    COEFFICIENT_TOLERANCE,
    LEAST_COEFFICIENT_NORM,
    PLAIN_UNIT,
    ROUNDING_LEVEL,
    RSS_TOLERANCE,
)
from fastreg._linalg.column_stats import ColumnStats
from fastreg._linalg.direct.error_bounds import relative
from fastreg._linalg.lasso.penalties import Penalties
from fastreg._linalg.paths.full_fit import MAX_PATH_ERROR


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

    def _arrays(self) -> dict[str, Numbers]:
        return {
            name: own
            for name, own in vars(self).items()
            if isinstance(own, np.ndarray | DoubleDouble)
        }

    def subset(self, which: Integers | slice) -> "LassoIterate":
        """Return some of the fits."""
        part = copy.copy(self)
        vars(part).update({name: values[which] for name, values in self._arrays().items()})
        part.penalties = self.penalties.subset(which)
        return part

    def put(self, at: int, one: "LassoIterate") -> None:
        """Replace a fit by the only one of a subset."""
        for name, values in one._arrays().items():
            getattr(self, name)[at] = values[0]

    @property
    def coefficients(self) -> Floats:
        """The rounded parameters without the constant."""
        return self.parameters.high[:, :-1]

    def is_free(self) -> Array:
        """Return which coefficients are neither 0 nor on a bound."""
        return self.penalties.is_free(self.coefficients)

    def size(self, norms: Floats) -> Floats:
        """Return the norms of the coefficients times some norms of the columns."""
        return row_norms(self.coefficients * norms[: self.stats.n])

    def term_size(self, norms: Floats) -> Floats:
        """Return the size of the terms of the residuals, y included, in some norms of columns."""
        sizes: Floats = norms[self.columns] + self.size(norms)
        return sizes

    def coefficient_errors(self) -> Floats:
        """Return the errors as the tolerance measures them."""
        least = LEAST_COEFFICIENT_NORM * self.stats.norms[self.columns]
        return relative(self.error, np.maximum(self.size(self.stats.norms), least))

    def is_perfect(self) -> Array:
        """Return which fits leave no more than rounding does of a y that is computed from X."""
        level = 2 * ROUNDING_LEVEL * self.term_size(self.stats.uncentred)
        found: Array = self.rss + self.rss_error <= level**2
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

    def snap_to_breakpoints(self, goal: Goal) -> None:
        """Move coefficients to the 0 or bound where they may truly be, if the goal allows that."""
        nearest, is_there = self.nearest_breakpoints()
        is_there &= self.coefficient_errors()[:, None] * np.sqrt(self.stats.n) <= goal.tolerance
        # Where the coefficients cancel, a move that is small beside them can be large beside y.
        moves = np.abs(nearest - self.coefficients) * self.stats.norms[: self.stats.n]
        is_there &= moves <= MAX_PATH_ERROR * self.stats.norms[self.columns, None]
        self.parameters[np.nonzero(is_there)] = nearest[is_there]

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

    def has_active_bound(self) -> Array:
        """Return which fits would clearly be better without a bound that they lie on."""
        (l1, l2, lower, upper), values = self.penalties, self.coefficients
        grad, norms = self.grad + l2 * values, self.stats.error_norms
        noise = np.outer(self.term_size(norms), norms[: self.stats.n])
        outwards = np.where(grad > 0, values == lower, values == upper)
        found: Array = (outwards & (np.abs(grad) > l1 + MAX_PATH_ERROR * noise)).any(axis=1)
        return found

    def dual_gaps(self) -> Floats:
        """Return bounds on how far each objective is above its minimum.

        A tiny `l1` is lost in the rounding of the gradient, so that the residual seems far from
        feasible. Where the active set is known, the coefficients' error gives a closer bound.
        """
        error = self.error + PLAIN_UNIT * row_norms(self.coefficients * self.scales)
        slopes = row_norms(np.where(self.scales > 0, self.penalties.l1 / self.scales, 0.0))
        by_error = np.where(
            self.outcomes <= TIED, error * (2 * slopes + self.stats.n * error / 2), np.inf
        )
        gaps: Floats = np.fmin(self._gaps_at_residuals(), by_error)
        return gaps

    def _gaps_at_residuals(self) -> Floats:
        """Return the gaps whose dual point is the residual, shrunk until it is feasible.

        For a free column without a penalty that would take a gradient of exactly 0, so such columns
        count as solved.
        """
        (l1, l2, lower, upper), values, correlations = self.penalties, self.coefficients, -self.grad
        is_on_bound = np.where(correlations > 0, values == upper, values == lower)
        must_shrink = (l2 == 0) & (l1 > 0) & ~is_on_bound & (np.abs(correlations) > l1)
        shrink = np.where(must_shrink, l1 / np.abs(correlations), 1.0).min(axis=1)
        correlations = correlations * shrink[:, None]
        excess = np.sign(correlations) * np.maximum(np.abs(correlations) - l1, 0.0)
        unbounded = np.where(
            l2 > 0, excess / l2, np.where(is_on_bound & (excess != 0), values, 0.0)
        )
        best = np.where((l1 > 0) | (l2 > 0), np.clip(unbounded, lower, upper), values)
        terms = l1 * (np.abs(values) - np.abs(best))
        terms += (values - best) * (l2 * (values + best) / 2 - correlations)
        gaps: Floats = np.maximum((1 - shrink) ** 2 * self.rss / 2 + terms.sum(axis=1), 0.0)
        return gaps


class FittedRun(NamedTuple):
    """Fits on some `columns`, their `places` among all fits, and their `grad` for all columns."""

    places: Integers
    columns: Integers
    fits: LassoIterate
    grad: Floats
