"""The move to the minimum norm in X's own units, which scaled steps do not keep to."""

import numpy as np

from fastreg._base.arrays import Floats, row_norms
from fastreg._base.tolerances import PLAIN_UNIT
from fastreg._linalg.iterative.operator import NormalOperator, minimise
from fastreg._linalg.iterative.probe import LEAST_TOLERANCE, explore, null_part

# The error of a projection within the null space, in roundings times the condition number.
_PROJECTION_ROUNDINGS = 4

# Weights that differ less than this bound the eigenvalues well enough.
_USEFUL_BOUND = 1e-2


class NullSpace:
    """Conjugate gradients on the norm within the null space, where each product is a projection.

    They take no more steps than that space has dimensions, and none if its columns share a scale.
    `null` is a random vector in it, and `eigenvalue` is the operator's least outside it.
    """

    def __init__(self, operator: NormalOperator, null: Floats, eigenvalue: float) -> None:
        self._operator, self._is_dependent = operator, null[0] != 0
        units = operator.columns.scaling.scale[: operator.n] * operator.inverse_scales
        self._weights = (units / units[self._is_dependent].max()) ** 2
        self._weights[~self._is_dependent] = 0.0
        self._noise = _PROJECTION_ROUNDINGS * PLAIN_UNIT / eigenvalue
        self._least_eigenvalue = self._weights[self._is_dependent].min()
        if self._least_eigenvalue < _USEFUL_BOUND:
            left, seen = explore(self.gradient, null, operator.budget)
            if left is None:
                self._least_eigenvalue = max(self._least_eigenvalue, seen)

    @property
    def amplification(self) -> float:
        """How many times an error outside the null space can grow on the way to the minimum."""
        return float(self._least_eigenvalue**-0.5)

    def gradient(self, vectors: Floats) -> Floats:
        """Return that of the norm. It is projected twice, as the first leaves some of the rest."""
        matvec, budget = self._operator.matvec, self._operator.budget
        once = null_part(matvec, vectors * self._weights, budget).x
        return np.where(self._is_dependent, null_part(matvec, once, budget).x, 0.0)

    def _noise_in(self, vectors: Floats) -> Floats:
        return self._noise * row_norms(vectors * self._weights)

    def errors(self, vectors: Floats, grad: Floats) -> Floats:
        """Return how far some coefficients are from the minimum, given their gradients."""
        errors: Floats = (row_norms(grad) + self._noise_in(vectors)) / self._least_eigenvalue
        return errors

    def steps(self, vectors: Floats, grad: Floats) -> Floats:
        """Return the steps to the minimum."""
        tolerance = max(self._noise, LEAST_TOLERANCE) * self._least_eigenvalue
        start, sizes = np.zeros(vectors.shape), self._noise_in(vectors) / tolerance
        return minimise(self.gradient, start, grad, tolerance, sizes, self._operator.budget).x
