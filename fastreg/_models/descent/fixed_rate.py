"""The textbook method: ``W <- W - rate * gradient``, in the user's own coordinates."""

import functools
import math
from collections.abc import Callable, Iterator

import numpy as np

from fastreg._base.arrays import Floats
from fastreg._models.descent.curvature import largest_curvature
from fastreg._models.descent.epochs import Epochs
from fastreg._models.descent.objective import Objective
from fastreg._models.descent.points import with_intercepts
from fastreg._models.descent.running_ahead import run_lengths

# Stable full-batch steps never raise the objective by more than this share, which is rounding.
_ALLOWED_RISE = 1e-9

# Large coefficients that cancel add this share of their squared length.
_CANCELLATION = 1e-13

# Stable minibatch steps keep it below this many times that of the start and of the mean together.
_NOISE = 100

_POWER_STEPS = 20


class FixedRate:
    """Steps that move `point` in place, and yield its values and gradient."""

    def __init__(self, objective: Objective, rate: float, epochs: Epochs | None) -> None:
        self.objective, self.rate, self._epochs = objective, rate, epochs
        # A step in the user's coordinates is this much larger in scaled ones.
        self._stretch = objective.scaling.scale[: objective.n + 1] ** -2
        self._stretch[-1] *= objective.fit_intercept
        self._means = np.append(objective.means[: objective.n], 0.0)

    def _step_for(self, rate: float) -> Callable[[Floats], Floats]:
        """Return the map from a gradient to what a step subtracts from the point."""
        factors, means = 2 * rate * self._stretch, self._means

        def step_for(grad: Floats) -> Floats:
            # The coefficients tilt the fit about the origin, which moves it at the mean too.
            step: Floats = grad[:, -1:] * means
            step += grad
            step *= factors
            step[:, -1] += step.dot(means)
            return step

        return step_for

    def steps(self, point: Floats) -> Iterator[tuple[Floats, Floats]]:
        """Take steps, or epochs, without end."""
        if self._epochs:
            return self._minibatch_steps(point, self._epochs)
        return self._full_steps(point)

    def _allowed_rise(self, point: Floats, values: Floats) -> Floats:
        cancelled = _CANCELLATION * self.objective.length(point) ** 2
        return _ALLOWED_RISE * (np.abs(values) + self.objective.y_variance) + cancelled

    def _unchecked_steps(self, point: Floats, grad: Floats) -> Iterator[tuple[Floats, Floats]]:
        step_for, runner = self._step_for(self.rate), self.objective.runner()
        while runner is None:
            point -= step_for(grad)
            values, grad = self.objective.evaluate(point)
            yield values, grad
        for count in run_lengths(point.size):
            first = point - step_for(grad)
            trajectory = runner.fixed_steps(
                count, first, 2 * self.rate * self._stretch, self._means
            )
            for reached, grad, values in zip(*trajectory, strict=True):
                point[:] = reached
                yield values, grad

    def _full_steps(self, point: Floats) -> Iterator[tuple[Floats, Floats]]:
        values, first_grad = self.objective.evaluate(point)
        allowance = self._allowed_rise(point, values)
        # In these units no target can hide the growth of another.
        units = np.where(allowance > 0, 1 / allowance, 0.0)
        least = float(values.dot(units))
        for values, grad in self._unchecked_steps(point, first_grad):
            total = float(values.dot(units))
            if not total <= least + len(units):
                raise self._divergence()
            least = min(least, total)
            yield values, grad

    def _minibatch_steps(self, point: Floats, epochs: Epochs) -> Iterator[tuple[Floats, Floats]]:
        objective, scaling, weight = self.objective, self.objective.scaling, self.objective.weight
        unshifted = scaling._replace(shift=np.zeros_like(scaling.shift))
        rates = np.tile(2 * self.rate * self._stretch, (len(point), 1))
        rule = np.array([rates * epochs.batches / weight, rates * objective.penalty, rates * 0.0])
        least = np.abs(objective.evaluate(point)[0])
        allowance = self._allowed_rise(point, least)
        most = _NOISE * (least + objective.y_variance) + allowance
        parameters = with_intercepts(objective, point)
        while True:
            parameters, _ = epochs.run(unshifted, rule, parameters)
            point[:] = with_intercepts(objective, parameters, sign=-1)
            values, grad = objective.evaluate(point)
            # A rise may be noise, but not at a rate that is too large even for all rows at once.
            has_doubled = (values > 2 * least + allowance).any()
            if not (values <= most).all() or (has_doubled and self.rate * self._largest > 2):
                raise self._divergence()
            least = np.minimum(least, np.abs(values))
            yield values, grad

    def _heaviest_row(self) -> float:
        """Return the largest squared norm of a row of the design, times its share of the weight."""
        heaviest, objective, rows = 0.0, self.objective, self.objective.problem.rows
        for _, (x, _, weights) in rows._replace(x=rows.x.compacted()).pieces():
            squares = np.square(x, dtype=np.float64).sum(axis=1) + objective.fit_intercept
            if weights is not None:
                squares = np.where(weights[:, 0] > 0, squares * weights[:, 0], 0.0)
            heaviest = max(heaviest, float(squares.max()))
        return heaviest * objective.scaling.weight_scale / objective.weight

    @functools.cached_property
    def _largest(self) -> float:
        """The largest curvature in the user's coordinates."""
        step_for, rng = self._step_for(1.0), np.random.default_rng(0)
        return float(largest_curvature(self.objective, step_for, rng, _POWER_STEPS).max())

    def _divergence(self) -> ValueError:
        largest = self._largest
        if self._epochs:
            largest += 2 * self._heaviest_row() * self._epochs.batches
        remedy = "Pass learning_rate='auto', which scales the columns and finds the rate."
        if 0 < largest < 1e300:
            # This is half the limit, to one digit.
            unit = 10.0 ** math.floor(-math.log10(largest))
            stable = max(1, math.floor(1 / largest / unit)) * unit
            remedy = f"learning_rate={stable:.1g} is stable. {remedy.replace('Pass', 'Or pass')}"
        return ValueError(
            f"Descent diverged: learning_rate={self.rate:g} is too large for this data. {remedy}"
        )
