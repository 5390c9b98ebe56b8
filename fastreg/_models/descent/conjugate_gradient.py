"""Descent that needs no tuning: standardised columns, and step and momentum from the curvature.

For full batches this is the conjugate gradient method, with the diagonal as its preconditioner.
With minibatches, an epoch proposes each direction instead. Either way the objective cannot rise.
"""

from collections.abc import Generator, Iterator

import numpy as np

from fastreg._base.arrays import Floats
from fastreg._linalg.error_bounds import dot_rows
from fastreg._models.descent.curvature import largest_curvature
from fastreg._models.descent.epochs import Epochs
from fastreg._models.descent.momentum import Momentum, MomentumAhead
from fastreg._models.descent.objective import Objective

# A slope or a curvature below this, relative to the terms that make it up, is rounding.
_ROUNDING = 16 * 2.0**-52

# Slopes are updated by differences, which drift. At rounding level they are taken afresh.
_ROUNDS = 3

# So are values, after a fall from far above to this share.
_STEEP_FALL = 1e-4

_POWER_STEPS = 6

# If less than this share of an epoch's proposal helps, its steps were too large.
_LEAST_USEFUL_SHARE = 0.3
_MAX_RATE_CUT = 8


class ConjugateGradient:
    """Full-batch steps that move `point` in place, and yield its values and slope.

    `rate` is the learning rate of the first step, on standardised columns.
    """

    def __init__(self, objective: Objective, factors: Floats) -> None:
        self.objective, self.rate, self._factors = objective, 0.5, factors.copy()
        self._has_stepped = False

    def _propose(self, grad: Floats) -> Floats:
        proposal: Floats = -self._factors * grad
        return proposal

    def _momentum(self) -> Momentum | MomentumAhead:
        objective = self.objective
        if runner := objective.runner(for_directions=True):
            return MomentumAhead(runner, self._factors, np.sqrt(_ROUNDING) * objective.scales)
        return Momentum(objective)

    def _update_rate(self, shares: Floats) -> None:
        """Note the share of its proposal that each target took, or NaN if it has arrived."""
        if not self._has_stepped:
            self.rate, self._has_stepped = float(np.nanmin(shares)) / 2, True

    def steps(self, point: Floats) -> Iterator[tuple[Floats, Floats]]:
        """Take steps until only rounding is left."""
        # The best plane goes through the mean, and a constant column has nothing to add to it.
        point *= self.objective.columns.mean_squares[: self.objective.n + 1] > 0
        point[:, -1] = 0.0
        for index in range(_ROUNDS):
            has_stepped = yield from self._round(point)
            if index == 0 and self.objective.shorten(point):
                yield self.objective.evaluate(point)
            elif not has_stepped:
                return

    def _round(self, point: Floats) -> Generator[tuple[Floats, Floats], None, bool]:
        """Step from a fresh slope to rounding level, and return whether it was above that."""
        objective, has_stepped = self.objective, False
        values, grad = objective.evaluate(point)
        fresh_values = values
        rounding, size = _ROUNDING * np.sqrt(objective.n), objective.length(point)
        momentum, is_moving = self._momentum(), np.ones(len(point), bool)
        # Exact steps would arrive after n. Far more than that only follow rounding errors.
        for _ in range(10 * objective.n + 100):
            size = np.maximum(size, objective.length(point))
            is_moving &= objective.gradient_norm(grad) > rounding * (
                size + np.sqrt(objective.y_variance)
            )
            if not is_moving.any():
                break
            proposal = self._propose(grad * is_moving[:, None])
            direction, change = momentum.direction_for(proposal, grad)
            curvature, decrease = dot_rows(direction, change), -dot_rows(direction, grad)
            is_curved = curvature > _ROUNDING * objective.length(direction) ** 2
            shares = np.where(is_curved, decrease / curvature, 0.0)
            self._update_rate(np.where(is_moving, shares, np.nan))
            is_moving &= is_curved | ~proposal.any(axis=1)  # An epoch that blew up gets another.
            to_unit = np.where(is_curved, curvature**-0.5, 0.0)[:, None]
            momentum.remember(direction * to_unit, change * to_unit)

            point += shares[:, None] * direction
            values, grad = values - shares * decrease, grad + shares[:, None] * change
            if (
                (values < _STEEP_FALL * fresh_values) & (fresh_values > objective.y_variance)
            ).any():
                values = fresh_values = objective.evaluate(point)[0]
            has_stepped = True
            yield values, grad
        return has_stepped


class SvrgConjugateGradient(ConjugateGradient):
    """Epochs of variance-reduced steps (SVRG), whose second half is averaged.

    A batch gives only the change of the slope since the start of the epoch, where all of it is
    known. So the noise shrinks with the distance that is left, and the rate need not decay.
    `rate` is the last learning rate of a batch, on standardised columns.
    """

    def __init__(
        self, objective: Objective, factors: Floats, epochs: Epochs, rng: np.random.Generator
    ) -> None:
        super().__init__(objective, factors)
        self._epochs, columns = epochs, objective.columns
        self._scaling = objective.without_targets(columns.scaling._replace(shift=columns.means))
        self._factors[:, -1] = 0.0
        largest = largest_curvature(objective, self._factors.__mul__, rng, _POWER_STEPS)
        largest = np.fmax(largest, 1.0)
        # A batch curves more than the whole, by about the squared norm of a row over its size.
        row_squares = dot_rows(self._factors, objective.scales**2)
        self._rates = 1 / (largest + 2 * row_squares * epochs.batches / epochs.rows)
        self._safe_rates = np.minimum(self._rates, 1 / (largest * epochs.batches))
        self.rate = float(self._rates.min()) / 2

    def _propose(self, grad: Floats) -> Floats:
        objective, rates = self.objective, self._rates[:, None] * self._factors
        gain = rates * self._epochs.batches / objective.columns.weight
        rule = np.array([gain, rates * objective.penalty, rates * grad])
        _, proposal = self._epochs.run(self._scaling, rule, np.zeros_like(grad))
        proposal[~np.isfinite(objective.length(proposal) ** 4)] = 0.0  # The epoch blew up.
        return proposal

    def _momentum(self) -> Momentum:
        return Momentum(self.objective)

    def _update_rate(self, shares: Floats) -> None:
        """Slow down where heavy rows made the epoch overshoot."""
        cut = np.where(shares < _LEAST_USEFUL_SHARE, np.maximum(shares, 1 / _MAX_RATE_CUT), 1.0)
        self._rates = np.maximum(self._rates * cut, self._safe_rates)
        self.rate = float(self._rates.min()) / 2
