"""Descent that needs no tuning: standardised columns, and step and momentum from the curvature.

For full batches this is the conjugate gradient method, with the diagonal as its preconditioner.
With minibatches, an epoch proposes each direction instead. Either way the objective cannot rise.
"""

from collections.abc import Generator, Iterator

import numpy as np

from fastreg._arrays import Floats
from fastreg._solvers.descent.curvature import largest_curvature
from fastreg._solvers.descent.epochs import Epochs
from fastreg._solvers.descent.objective import Objective
from fastreg._solvers.estimates import dot_rows

# A slope or a curvature below this, relative to the terms that make it up, is rounding.
_ROUNDING = 16 * 2.0**-52

# Slopes are updated by differences, which drift. At rounding level they are taken afresh.
_ROUNDS = 3

# Exact steps on full batches would need only the last direction. Rounding and noise need more.
_MAX_DEPTH = 256
_MAX_MOMENTUM_CELLS = 1 << 19

_POWER_STEPS = 6

# If less than this share of an epoch's proposal helps, its steps were too large.
_LEAST_USEFUL_SHARE = 0.3
_MAX_RATE_CUT = 8


def _preconditioner(objective: Objective) -> Floats:
    """Return the factor of each entry of a slope, which is the reciprocal of its curvature.

    With more features than rows, most directions curve by the penalty alone, and so all alike.
    To keep it that way, only as many columns as there are rows are scaled, the largest ones.
    """
    factors, n, (x, _, weights) = objective.inverse_scales**2, objective.n, objective.data.rows
    rows = int(len(x) if weights is None else np.count_nonzero(weights))
    if rows < n:
        penalised = objective.penalty.any(axis=1)
        to_user_units = 2 * np.log2(objective.columns.frame.scale[:n])
        most = np.sort(np.log2(factors[penalised, :n]) + to_user_units)[:, [rows]]
        factors[penalised, :n] = np.minimum(factors[penalised, :n], np.exp2(most - to_user_units))
    return factors


class _Momentum:
    """The last directions of each target, at unit curvature, and how each changed the slope."""

    def __init__(self, targets: int, size: int) -> None:
        depth = max(1, min(size - 2, _MAX_DEPTH, _MAX_MOMENTUM_CELLS // (targets * size)))
        self._directions, self._changes = np.zeros((2, targets, depth, size))
        self._count = 0

    def add_to(self, proposal: Floats) -> Floats:
        """Add as much of each earlier direction as keeps the step from undoing it."""
        known = np.s_[:, : self._count]
        overlaps = np.einsum("pkn,pn->pk", self._changes[known], proposal)
        direction: Floats = proposal - np.einsum("pkn,pk->pn", self._directions[known], overlaps)
        return direction

    def remember(self, direction: Floats, change: Floats) -> None:
        """Replace the oldest direction."""
        slot = self._count % self._directions.shape[1]
        self._directions[:, slot], self._changes[:, slot] = direction, change
        self._count += 1


class Automatic:
    """Full-batch steps that move `point` in place, and yield its values and slope.

    `rate` is the learning rate of the first step, on standardised columns.
    """

    def __init__(self, objective: Objective) -> None:
        self.objective, self.rate = objective, 0.5
        self._standardising = _preconditioner(objective)
        self._has_stepped = False

    def _propose(self, slope: Floats) -> Floats:
        proposal: Floats = -self._standardising * slope
        return proposal

    def _learn(self, shares: Floats) -> None:
        """Hear what share of its proposal each target took. It is NaN for one that has arrived."""
        if not self._has_stepped:
            self.rate, self._has_stepped = float(np.nanmin(shares)) / 2, True

    def steps(self, point: Floats) -> Iterator[tuple[Floats, Floats]]:
        """Take steps until only rounding is left."""
        # The best plane goes through the mean, and a constant column has nothing to add to it.
        point *= self.objective.columns.mean_squares[: self.objective.n + 1] > 0
        point[:, -1] = 0.0
        for _ in range(_ROUNDS):
            if not (yield from self._round(point)):
                return

    def _round(self, point: Floats) -> Generator[tuple[Floats, Floats], None, bool]:
        """Step from a fresh slope to rounding level, and return whether it was above that."""
        objective, has_stepped = self.objective, False
        values, slope = objective.evaluate(point)
        rounding, size = _ROUNDING * np.sqrt(objective.n), objective.length(point)
        momentum, is_moving = _Momentum(*point.shape), np.ones(len(point), bool)
        while True:
            size = np.maximum(size, objective.length(point))
            is_moving &= objective.steepness(slope) > rounding * (size + np.sqrt(objective.spread))
            if not is_moving.any():
                return has_stepped
            proposal = self._propose(slope * is_moving[:, None])
            direction = momentum.add_to(proposal)
            change = objective.curvature(direction)
            bend, fall = dot_rows(direction, change), -dot_rows(direction, slope)
            is_curved = bend > _ROUNDING * objective.length(direction) ** 2
            shares = np.where(is_curved, fall / bend, 0.0)
            self._learn(np.where(is_moving, shares, np.nan))
            is_moving &= is_curved | ~proposal.any(axis=1)  # An epoch that blew up gets another.
            to_unit = np.where(is_curved, bend**-0.5, 0.0)[:, None]
            momentum.remember(direction * to_unit, change * to_unit)

            point += shares[:, None] * direction
            values, slope = values - shares * fall, slope + shares[:, None] * change
            has_stepped = True
            yield values, slope


class AutomaticMinibatch(Automatic):
    """Epochs of variance-reduced steps (SVRG), whose second half is averaged.

    A batch gives only the change of the slope since the start of the epoch, where all of it is
    known. So the noise shrinks with the distance that is left, and the rate need not decay.
    `rate` is the last learning rate of a batch, on standardised columns.
    """

    def __init__(self, objective: Objective, epochs: Epochs, rng: np.random.Generator) -> None:
        super().__init__(objective)
        self._epochs, columns = epochs, objective.columns
        self._frame = objective.without_targets(columns.frame._replace(shift=columns.means))
        self._standardising[:, -1] = 0.0
        largest = largest_curvature(objective, self._standardising.__mul__, rng, _POWER_STEPS)
        largest = np.fmax(largest, 1.0)
        # A batch curves more than the whole, by about the squared norm of a row over its size.
        self._rates = 1 / (largest + 2 * objective.n * epochs.batches / epochs.rows)
        self._safe_rates = np.minimum(self._rates, 1 / (largest * epochs.batches))
        self.rate = float(self._rates.min()) / 2

    def _propose(self, slope: Floats) -> Floats:
        objective, rates = self.objective, self._rates[:, None] * self._standardising
        gain = rates * self._epochs.batches / objective.columns.weight
        rule = np.array([gain, rates * objective.penalty, rates * slope])
        _, proposal = self._epochs.run(self._frame, rule, np.zeros_like(slope))
        proposal[~np.isfinite(objective.length(proposal) ** 4)] = 0.0  # The epoch blew up.
        return proposal

    def _learn(self, shares: Floats) -> None:
        """Slow down where heavy rows made the epoch overshoot."""
        cut = np.where(shares < _LEAST_USEFUL_SHARE, np.maximum(shares, 1 / _MAX_RATE_CUT), 1.0)
        self._rates = np.maximum(self._rates * cut, self._safe_rates)
        self.rate = float(self._rates.min()) / 2
