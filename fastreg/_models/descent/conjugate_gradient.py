"""Descent that needs no tuning: standardised columns, and step and momentum from the curvature.

For full batches this is the conjugate gradient method, with the diagonal as its preconditioner.
With minibatches, an epoch proposes each direction instead. Either way the objective cannot rise.
"""

from collections.abc import Generator, Iterator
from itertools import islice

import numpy as np

from fastreg._base.arrays import Floats
from fastreg._base.double_double import dot_rows
from fastreg._linalg.cg import ROUNDING, Directions, LastDirections, conjugate_gradients, depth_for
from fastreg._models.descent.curvature import largest_curvature
from fastreg._models.descent.epochs import Epochs
from fastreg._models.descent.objective import Objective
from fastreg._models.descent.running_ahead import DirectionsAhead

# Gradients are updated by differences, which drift. At rounding level they are taken afresh.
_ROUNDS = 3

# So are values, after a fall from far above to this share.
_STEEP_FALL = 1e-4

_POWER_STEPS = 6

# If less than this share of an epoch's proposal helps, its steps were too large.
_LEAST_USEFUL_LENGTH = 0.3
_MAX_RATE_CUT = 8


class ConjugateGradient:
    """Full-batch steps that move `point` in place, and yield its values and gradient.

    `rate` is the learning rate of the first step, on standardised columns.
    """

    def __init__(self, objective: Objective, factors: Floats) -> None:
        self.objective, self.rate, self._factors = objective, 0.5, factors.copy()
        self._has_stepped = False
        self._depth = depth_for(objective.n, factors.size)

    def _propose(self, grad: Floats) -> Floats:
        proposal: Floats = -self._factors * grad
        return proposal

    def _directions(self) -> Directions:
        objective = self.objective
        if runner := objective.homogeneous(objective.penalty).runner():
            flat_scales = np.sqrt(ROUNDING) * objective.scales
            return DirectionsAhead(runner, self._factors, flat_scales, self._depth)
        return LastDirections(objective.hessian_product, self._factors.shape, self._depth)

    def _update_rate(self, lengths: Floats) -> None:
        """Note the step length of each target, which is NaN if it is done."""
        if not self._has_stepped:
            self.rate, self._has_stepped = float(np.nanmin(lengths)) / 2, True

    def steps(self, point: Floats) -> Iterator[tuple[Floats, Floats]]:
        """Take steps until only rounding is left."""
        # The best fit goes through the mean, and a constant column has nothing to add to it.
        point *= self.objective.mean_squares[: self.objective.n + 1] > 0
        point[:, -1] = 0.0
        for index in range(_ROUNDS):
            has_stepped = yield from self._round(point)
            if index == 0 and self.objective.move_to_min_norm(point):
                yield self.objective.evaluate(point)
            elif not has_stepped:
                return

    def _round(self, point: Floats) -> Generator[tuple[Floats, Floats], None, bool]:
        """Step from a fresh gradient to rounding level, and return whether it was above that."""
        objective, has_stepped = self.objective, False
        values, grad = objective.evaluate(point)
        fresh_values, y_variance = values, objective.y_variance
        norms = objective.scales, np.sqrt(y_variance), ROUNDING * np.sqrt(objective.n)
        steps = conjugate_gradients(point, grad, self._directions(), self._propose, *norms)
        # Exact steps would arrive after n. Far more than that only follow rounding errors.
        for step in islice(steps, 10 * objective.n + 100):
            self._update_rate(step.lengths)
            values, has_stepped = values - step.decrease, True
            if ((values < _STEEP_FALL * fresh_values) & (fresh_values > y_variance)).any():
                values = fresh_values = objective.evaluate(point)[0]
            yield values, step.grad
        return has_stepped


class SvrgConjugateGradient(ConjugateGradient):
    """Epochs of variance-reduced steps (SVRG), whose second half is averaged.

    A batch gives only the change of the gradient since the start of the epoch, where all of it is
    known. So the noise shrinks with the distance that is left, and the rate need not decay.
    `rate` is the last learning rate of a batch, on standardised columns.
    """

    def __init__(
        self, objective: Objective, factors: Floats, epochs: Epochs, rng: np.random.Generator
    ) -> None:
        super().__init__(objective, factors)
        self._epochs = epochs
        self._scaling = objective.without_targets(objective.scaling._replace(shift=objective.means))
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
        gain = rates * self._epochs.batches / objective.weight
        rule = np.array([gain, rates * objective.penalty, rates * grad])
        _, proposal = self._epochs.run(self._scaling, rule, np.zeros_like(grad))
        proposal[~np.isfinite(objective.length(proposal) ** 4)] = 0.0  # The epoch blew up.
        return proposal

    def _directions(self) -> Directions:
        return LastDirections(self.objective.hessian_product, self._factors.shape, self._depth)

    def _update_rate(self, lengths: Floats) -> None:
        """Slow down where heavy rows made the epoch overshoot."""
        cut = np.where(lengths < _LEAST_USEFUL_LENGTH, np.maximum(lengths, 1 / _MAX_RATE_CUT), 1.0)
        self._rates = np.maximum(self._rates * cut, self._safe_rates)
        self.rate = float(self._rates.min()) / 2
