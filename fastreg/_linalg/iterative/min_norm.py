"""The move to the minimum norm in X's own units, which scaled steps do not keep to."""

import numpy as np

from fastreg._base.arrays import Floats, row_norms
from fastreg._base.double_double import DoubleDouble
from fastreg._base.tolerances import COEFFICIENT_TOLERANCE, PLAIN_UNIT
from fastreg._linalg.cg import LastDirections, conjugate_gradients, depth_for
from fastreg._linalg.iterative.operator import NormalOperator
from fastreg._linalg.iterative.probe import LEAST_TOLERANCE, explore, null_part

# The error of a projection within the null space, in roundings times the condition number.
_PROJECTION_ROUNDINGS = 4

# Steps and projections aim this far below the error that is allowed.
_TOLERANCE = COEFFICIENT_TOLERANCE / 100

# Weights that differ less than this bound the eigenvalues well enough.
_USEFUL_BOUND = 1e-2

# A run that starts from projections stops this far above their errors, or it would follow them.
_MARGIN = 10

# The search for the least eigenvalue takes a projection for each step, so it stops far sooner.
_SEARCH_TOLERANCE = 1e-10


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
        self._noise = _PROJECTION_ROUNDINGS * PLAIN_UNIT / eigenvalue
        self._least_tolerance = _MARGIN * max(self._noise, LEAST_TOLERANCE)
        scale = operator.columns.scaling.scale[: operator.n] * self._is_dependent
        units = scale * operator.inverse_scales
        self.amplification = self._least_eigenvalue(null, (units / units.max()) ** 2) ** -0.5
        # With no eigenvalue below 1, a gradient bounds the distance from the minimum.
        # Powers of two keep that gradient exact.
        self._scale = np.ldexp(scale, 1 - np.frexp(units.max() / self.amplification)[1])
        self._weights = (self._scale * operator.inverse_scales) ** 2

    def _least_eigenvalue(self, null: Floats, weights: Floats) -> np.float64:
        """Return that of some weights within the null space, or a lower bound."""
        least: np.float64 = weights[self._is_dependent].min()
        if least >= _USEFUL_BOUND:
            return least
        budget, tolerance = self._operator.budget, max(_SEARCH_TOLERANCE, self._least_tolerance)
        left, seen = explore(lambda p: self._project(p * weights), null, budget, tolerance)
        return max(least, np.float64(seen)) if left is None else least

    def _project(self, vectors: Floats) -> Floats:
        """Project twice, as the first time leaves some of the rest."""
        matvec, budget = self._operator.matvec, self._operator.budget
        once = null_part(matvec, vectors, budget).x
        return np.where(self._is_dependent, null_part(matvec, once, budget).x, 0.0)

    def gradient(self, coefficients: DoubleDouble) -> tuple[Floats, Floats]:
        """Return that of the norm within the null space, and the distance from the minimum."""
        operator, exact = self._operator, coefficients * self._scale * self._scale
        whole = exact.high * operator.inverse_scales
        if self._noise * self.amplification**2 > _TOLERANCE:
            # A projection's error is relative to all of a vector, which is mostly X'X z. Taking
            # that off in double-double leaves little but the part in the null space.
            rest = whole - null_part(operator.matvec, whole, operator.budget).x
            z = operator.step_against(-rest, self._least_tolerance, row_norms(whole)).x
            parameters = DoubleDouble.exactly(operator.parameters_of(z))
            whole = -operator.gradient(parameters, np.full(len(z), -1), exact)[0]
        grad = self._project(whole)
        return grad, row_norms(grad) + self._noise * row_norms(whole)

    def steps(self, grad: Floats) -> Floats:
        """Return the steps to the minimum."""
        x, best, (count, n) = np.zeros(grad.shape), np.zeros(grad.shape), grad.shape
        directions = LastDirections(lambda p: p * self._weights, x.shape, depth_for(n, x.size))
        stop, is_gaining = (np.ones(n), np.zeros(count), _TOLERANCE), np.ones(count, bool)
        for step in conjugate_gradients(x, grad, directions, np.negative, *stop, self._project):
            # An exact step descends at twice this rate. Any other follows the projections' errors.
            is_gaining &= step.decrease / step.lengths > row_norms(grad) ** 2 / 2
            best[is_gaining], grad = x[is_gaining], step.grad
            if not is_gaining.any() or self._operator.budget.steps <= 0:
                break
        return best
