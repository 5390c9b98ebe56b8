"""The move to the minimum norm in X's own units, which scaled steps do not keep to."""

import numpy as np

from fastreg._base.arrays import Floats, row_norms
from fastreg._base.double_double import DoubleDouble
from fastreg._base.tolerances import COEFFICIENT_TOLERANCE, PLAIN_UNIT
from fastreg._linalg.cg import LastDirections, conjugate_gradients, depth_for
from fastreg._linalg.iterative.operator import NormalOperator
from fastreg._linalg.iterative.probe import LEAST_TOLERANCE, null_part

# The error of a projection within the null space, in roundings times the condition number.
_PROJECTION_ROUNDINGS = 4

# Steps and projections aim this far below the error that is allowed.
_TOLERANCE = COEFFICIENT_TOLERANCE / 100


class NullSpace:
    """Projected conjugate gradients on the norm, where each projection is a run of its own.

    They take no more steps than the null space has dimensions, and one if its columns are alike.
    `null` is a random vector in it, and `eigenvalue` is the operator's least outside it.

    Attributes
    ----------
    amplification : float
        How many times an error outside the null space can grow on the way to the minimum.
    """

    def __init__(self, operator: NormalOperator, null: Floats, eigenvalue: float) -> None:
        self._operator, self._is_dependent = operator, null[0] != 0
        scale = operator.columns.scaling.scale[: operator.n] * self._is_dependent
        units = (scale * operator.inverse_scales)[self._is_dependent]
        self.amplification = units.max() / units.min()
        # No weight is below 1, so a gradient bounds the distance from the minimum.
        self._squares = np.ldexp(scale, 1 - np.frexp(units.min())[1]) ** 2
        self._weights = self._squares * operator.inverse_scales**2
        self._noise = _PROJECTION_ROUNDINGS * PLAIN_UNIT / eigenvalue

    def _project(self, vectors: Floats) -> Floats:
        """Project twice, as the first time leaves some of the rest."""
        matvec, budget = self._operator.matvec, self._operator.budget
        once = null_part(matvec, vectors, budget).x
        return np.where(self._is_dependent, null_part(matvec, once, budget).x, 0.0)

    def gradient(self, coefficients: DoubleDouble) -> tuple[Floats, Floats]:
        """Return that of the norm within the null space, and the distance from the minimum."""
        operator, exact = self._operator, coefficients * self._squares
        whole = exact.high * operator.inverse_scales
        if self._noise * self.amplification**2 > _TOLERANCE:
            # A projection's error is relative to all of a vector, which is mostly X'X z. Taking
            # that off in double-double leaves little but the part in the null space.
            rest = whole - null_part(operator.matvec, whole, operator.budget).x
            tolerance = 10 * max(self._noise, LEAST_TOLERANCE)
            z = operator.step_against(-rest, tolerance, row_norms(whole)).x
            parameters = DoubleDouble.exactly(operator.parameters_of(z))
            whole = -operator.gradient(parameters, np.full(len(z), -1), exact)[0]
        grad = self._project(whole)
        return grad, row_norms(grad) + self._noise * row_norms(whole)

    def steps(self, grad: Floats) -> Floats:
        """Return the steps to the minimum."""
        x, n = np.zeros(grad.shape), grad.shape[1]
        directions = LastDirections(lambda p: p * self._weights, x.shape, depth_for(n, x.size))
        stop = np.ones(n), np.zeros(len(x)), _TOLERANCE
        for step in conjugate_gradients(x, grad, directions, np.negative, *stop, self._project):
            # An exact step gains twice this. Less means that only the projections' errors are left.
            gains = step.decrease > step.lengths * row_norms(grad) ** 2 / 2
            if not gains.any() or self._operator.budget.steps <= 0:
                break
            grad = step.grad
        return x
