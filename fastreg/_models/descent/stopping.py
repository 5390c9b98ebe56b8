"""Whether a point is near a minimiser. A gradient that is merely small does not show that."""

from abc import ABC, abstractmethod

import numpy as np

from fastreg._base.arrays import Floats
from fastreg._base.tolerances import COEFFICIENT_TOLERANCE, LEAST_COEFFICIENT_NORM, PLAIN_UNIT
from fastreg._linalg.direct.adaptive import AdaptiveSolver
from fastreg._models.descent.objective import Objective
from fastreg._models.descent.probe import Probe

_GRADIENT_ROUNDING = 2 * PLAIN_UNIT


class StoppingRule(ABC):
    """Measures standardised distances relative to the point's own norm, like `fit`'s promise."""

    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        # A constant target has no spread to measure by, but it has a level.
        levels = np.abs(objective.means[objective.n + 1 :])
        sizes = np.where(objective.y_variance > 0, np.sqrt(objective.y_variance), levels)
        self._least_sizes = LEAST_COEFFICIENT_NORM * np.where(sizes > 0, sizes, 1.0)

    def _size(self, point: Floats) -> Floats:
        return np.maximum(self.objective.length(point), self._least_sizes)

    @abstractmethod
    def is_near(self, point: Floats, grad: Floats, tolerance: float) -> bool:
        """Return whether every target is within a tolerance of a minimiser."""


class GramStoppingRule(StoppingRule):
    """With the moments at hand, the minimisers are known."""

    def __init__(self, objective: Objective, solver: AdaptiveSolver, alpha: Floats) -> None:
        super().__init__(objective)
        self._minimiser, self._error = np.zeros_like(objective.scales), 0.0
        self._null_space = None
        alpha = np.broadcast_to(alpha, len(self._minimiser))
        for value in np.unique(alpha).tolist():
            targets = np.flatnonzero(alpha == value)
            fits = solver.solve(value, targets)
            self._minimiser[targets, :-1] = np.ldexp(fits.coefficients, -fits.factor.penalty.excess)
            self._error = max(self._error, fits.errors().worst - COEFFICIENT_TOLERANCE)
            if not value and len(fits.dependence.dependent):
                self._null_space = targets, fits.dependence

    def is_near(self, point: Floats, grad: Floats, tolerance: float) -> bool:
        """Return whether every target is within a tolerance of a minimiser."""
        distance = point - self._minimiser
        if self._null_space:
            # Moving along a dependence changes no fitted value, so it is no distance.
            targets, dependence = self._null_space
            distance[np.ix_(targets, dependence.basis)] = dependence.on_basis(distance[targets])
            distance[np.ix_(targets, dependence.dependent)] = 0.0
        allowed = (tolerance - self._error) * self._size(point)
        return bool((self.objective.length(distance) <= allowed).all())


class ProbeStoppingRule(StoppingRule):
    """The distance is at most the gradient over the least curvature, which a probe finds."""

    def __init__(self, objective: Objective, probe: Probe) -> None:
        super().__init__(objective)
        self._probe = probe
        # No direction curves less than the penalty alone makes it.
        self._penalty_curvature = objective.penalty_curvature()

    def is_near(self, point: Floats, grad: Floats, tolerance: float) -> bool:
        """Return whether every target is within a tolerance of a minimiser."""
        objective, size = self.objective, self._size(point)
        rounding = _GRADIENT_ROUNDING * (objective.length(point) + np.sqrt(objective.y_variance))
        needed = (objective.gradient_norm(grad) + rounding) / (tolerance * size)
        return self._probe.has_least_curvature(
            np.where(needed <= self._penalty_curvature, 0.0, needed)
        )
