"""``loss + alpha / sum(w) |W|^2`` as a function of a point, from the moments or from the rows."""

import copy
from abc import ABC, abstractmethod
from typing import Self

import numpy as np

from fastreg._backends.interface import Quadratic, StepRunner
from fastreg._base.arrays import Floats, row_norms
from fastreg._base.double_double import DoubleDouble
from fastreg._data.options import Options
from fastreg._data.shift_scale import ShiftScale, exponents_of
from fastreg._linalg.column_stats import ColumnStats
from fastreg._linalg.direct.adaptive import AdaptiveSolver
from fastreg._linalg.problem import Problem

# A penalty is cut off here, where it leaves nothing of any column that is in range.
MAX_PENALTY = 2.0**700

# Below this share of a column's curvature, a penalty's pull is lost in the rounding of a gradient.
WEAK_PENALTY = 1e-6


class Objective(ABC):
    """A quadratic for each target.

    Attributes
    ----------
    scaling, offsets, weight
        As in `ColumnStats`.
    mean_squares : array
        Of each column of ``[X, 1, Y]`` as it is fitted.
    penalty : array
        The factor of each entry's square.
    scales : array
        The roots of the curvature along each entry. A point times these is standardised.
    inverse_scales : array
        Their reciprocals, with 0 for a constant column that has no penalty.
    y_variance : array
        The value of each target at the zero point.
    """

    def __init__(self, problem: Problem, stats: ColumnStats, options: Options) -> None:
        self.problem, self.fit_intercept, self.n = problem, options.fit_intercept, stats.n
        self.scaling, self.offsets, self.weight = stats.scaling, stats.offsets, stats.weight
        self.mean_squares, n, scaling = stats.norms**2 / stats.weight, stats.n, stats.scaling
        self.y_variance = self.mean_squares[n + 1 :]

        fraction, bits = np.frexp(np.broadcast_to(options.alpha, len(self.y_variance))[:, None])
        bits = bits + exponents_of(scaling.weight_scale) + 2 * exponents_of(scaling.scale[: n + 1])
        self.penalty = np.minimum(np.ldexp(fraction / self.weight, bits), MAX_PENALTY)
        self.penalty[:, n] = 0.0
        self.scales = np.sqrt(np.append(self.mean_squares[:n], 1.0) + self.penalty)
        self.inverse_scales = np.where(self.scales > 0, 1 / self.scales, 0.0)

    @property
    def means(self) -> Floats:
        """The centre of each column of ``[X, 1, Y]``, which is 0 without an intercept."""
        means: Floats = self.scaling.shift + self.offsets
        return means

    @abstractmethod
    def evaluate(self, point: Floats) -> tuple[Floats, Floats]:
        """Return the value of each target, and the gradient."""

    @abstractmethod
    def hessian_product(self, direction: Floats) -> Floats:
        """Return how the gradient changes when a direction is added to the point."""

    def move_to_min_norm(self, point: Floats) -> bool:
        """Move along known dependences to where a weak penalty is least, if there are any."""
        return False

    def runner(self) -> StepRunner | None:
        """Return who takes steps ahead of the host, if steps take passes and the backend can."""
        return None

    def homogeneous(self, penalty: Floats) -> Self:
        """Return a copy with Y at zero, on which descent leaves only what has no curvature."""
        other = copy.copy(self)
        other.penalty, other.y_variance = penalty, 0 * self.y_variance
        other.scaling = self.without_targets(self.scaling)
        other.offsets = self.offsets * (np.arange(len(self.offsets)) <= self.n)
        return other

    def penalty_curvature(self) -> Floats:
        """Return the least standardised curvature that the penalty alone gives each target."""
        least: Floats = (self.penalty * self.inverse_scales**2)[:, :-1].min(axis=1)
        return least

    def length(self, direction: Floats) -> Floats:
        """Return the standardised norm of a point or a direction, for each target."""
        return row_norms(direction * self.scales)

    def gradient_norm(self, grad: Floats) -> Floats:
        """Return the standardised norm of a gradient, for each target."""
        return row_norms(grad * self.inverse_scales)

    def without_targets(self, scaling: ShiftScale) -> ShiftScale:
        """Return a scaling in which Y is zero, so that the residuals are those of a direction."""
        keep = np.arange(len(scaling.shift)) <= self.n
        return ShiftScale(scaling.shift * keep, scaling.scale * keep, scaling.weight_scale)


class GramObjective(Objective):
    """Takes no pass over the rows."""

    def __init__(self, problem: Problem, solver: AdaptiveSolver, options: Options) -> None:
        self._solver, equations = solver, solver.plain
        super().__init__(problem, equations, options)
        self._hessian = np.pad(equations.xx / equations.weight, (0, 1))
        self._hessian[-1, -1] = 1.0
        self._rhs = np.pad(equations.xy / equations.weight, ((0, 0), (0, 1)))
        self._is_penalised = bool(options.alpha.any())

    def evaluate(self, point: Floats) -> tuple[Floats, Floats]:
        """Return the value of each target, and the gradient."""
        grad = self.hessian_product(point)
        grad -= self._rhs
        return self.y_variance + np.vecdot(point, grad - self._rhs), grad

    def hessian_product(self, direction: Floats) -> Floats:
        """Return how the gradient changes when a direction is added to the point."""
        change: Floats = direction.dot(self._hessian)
        if self._is_penalised:
            change += self.penalty * direction
        return change

    def move_to_min_norm(self, point: Floats) -> bool:
        """Move along known dependences to where a weak penalty is least, if there are any."""
        targets = np.flatnonzero(
            self.penalty.any(axis=1) & (self.penalty_curvature() < WEAK_PENALTY)
        )
        if len(targets) == 0:
            return False
        dependence = self._solver.solve(0.0, targets[:1]).dependence
        if len(dependence.dependent):
            fits = DoubleDouble.exactly(dependence.on_basis(point[targets, :-1]))
            bits = exponents_of(self.scaling.scale[self.n + 1 + targets])
            point[targets, :-1] = dependence.min_norm(fits, bits).high
        return len(dependence.dependent) > 0

    def homogeneous(self, penalty: Floats) -> Self:
        """Return a copy with Y at zero, on which descent leaves only what has no curvature."""
        other = super().homogeneous(penalty)
        other._rhs = 0 * self._rhs
        return other


class RowObjective(Objective):
    """Takes one pass for each answer, and no memory beyond a few points."""

    def _pass(
        self, point: Floats, scaling: ShiftScale, y_offsets: Floats | float
    ) -> tuple[Floats, Floats]:
        n, offsets, parameters = self.n, self.offsets[: self.n], point.copy()
        # einsum, because a matrix product would leave the BLAS's threads spinning in the pass.
        parameters[:, n] += y_offsets - np.einsum("ij,j->i", point[:, :n], offsets)
        means = self.problem.residual(scaling, parameters.T, gradient=True)[0] / self.weight
        grad = self.penalty * point
        values = means[:, -1] + np.einsum("ij,ij->i", grad, point)
        grad[:, :n] += means[:, [n]] * offsets - means[:, :n]
        grad[:, n] = point[:, n]
        return values, grad

    def evaluate(self, point: Floats) -> tuple[Floats, Floats]:
        """Return the value of each target, and the gradient."""
        return self._pass(point, self.scaling, self.offsets[self.n + 1 :])

    def hessian_product(self, direction: Floats) -> Floats:
        """Return how the gradient changes when a direction is added to the point."""
        return self._pass(direction, self.without_targets(self.scaling), 0.0)[1]

    def runner(self) -> StepRunner | None:
        """Return who takes steps ahead of the host, if steps take passes and the backend can."""
        if not (make := getattr(self.problem.backend, "Runner", None)):
            return None
        quadratic = Quadratic(self.scaling, self.offsets, self.weight, self.penalty)
        runner: StepRunner = make(self.problem.rows, quadratic)
        return runner
