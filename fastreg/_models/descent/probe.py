"""What descent on the problem with Y at zero shows of the directions that curve least."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from fastreg._base.arrays import Array, Floats, row_norms
from fastreg._base.double_double import dot_rows
from fastreg._base.tolerances import FLOAT64_TOLERANCE
from fastreg._models.descent.conjugate_gradient import ConjugateGradient
from fastreg._models.descent.objective import Objective
from fastreg._models.descent.preconditioner import Preconditioner

_MAX_STEPS = 10_000

# The flattest step curves up to about this many times more than the flattest direction.
_MARGIN = 4

# A random point of length 1 has more than this along any direction. Shorter moves are rounding.
_LEAST_PART = 1e-6


def _homogeneous(objective: Objective, preconditioner: Preconditioner) -> Objective:
    """Drop the penalty where steps stay in the row space, so that all else has no curvature."""
    return objective.homogeneous(objective.penalty * ~preconditioner.in_row_space[:, None])


def project_on_row_space(
    objective: Objective, preconditioner: Preconditioner, point: Floats
) -> None:
    """Remove the part in the null space of X, from the targets that are to stay out of it."""
    rest = point * preconditioner.in_row_space[:, None]
    rest[:, -1] = 0.0
    if rest.any():
        method = ConjugateGradient(_homogeneous(objective, preconditioner), preconditioner.factors)
        for _ in islice(method.steps(rest), _MAX_STEPS):
            pass
        point -= rest


class Probe:
    """Descends from a random point, which unlike the user's has a part along every direction.

    Curvatures are in the preconditioner's units. Dependences that cost no penalty are left out,
    since moving along them is no distance.
    """

    def __init__(
        self, objective: Objective, preconditioner: Preconditioner, rank_tolerance: float
    ) -> None:
        self._objective = _homogeneous(objective, preconditioner)
        self._factors, self._rank_tolerance = preconditioner.factors, rank_tolerance
        self._least = np.ones(len(self._factors))
        self._estimates = self._falling_estimates()

    def has_least_curvature(self, needed: Floats) -> bool:
        """Return whether all directions curve this much. The probe goes only as far as it must."""
        while needed.any() and (needed <= self._least).all():
            if (least := next(self._estimates, None)) is None:
                break
            self._least = least
        return bool((needed <= self._least).all())

    def _falling_estimates(self) -> Iterator[Floats]:
        objective, roots, least = self._objective, np.sqrt(self._factors), self._least
        point = np.random.default_rng(0).normal(size=roots.shape) * roots
        point /= objective.length(point)[:, None]
        before = None
        for taken, (_, grad) in enumerate(ConjugateGradient(objective, self._factors).steps(point)):
            if taken == _MAX_STEPS:
                yield 0 * least
            if before is not None:
                step, change = point - before[0], grad - before[1]
                curvature = (
                    dot_rows(step, change) / row_norms(np.where(roots > 0, step / roots, 0)) ** 2
                )
                counts = objective.length(step) > _LEAST_PART
                yield (least := np.where(counts, np.fmin(least, curvature / _MARGIN), least))
            before = point.copy(), grad
        yield np.where(self._has_flat_direction(point, least), 0.0, least)

    def _has_flat_direction(self, rest: Floats, least: Floats) -> Array:
        """Return whether what descent left of the point is anything but a free dependence."""
        objective, n = self._objective, self._objective.n
        # A pass squares the residuals, so it shows curvatures far below those that a gradient can.
        values, grad = objective.evaluate(rest)
        cells = np.hypot(np.sqrt(objective.mean_squares), objective.means)[:n]
        rounding = max(self._rank_tolerance, FLOAT64_TOLERANCE) * np.abs(rest[:, :n] * cells).sum(1)
        explained = objective.gradient_norm(grad) ** 2 / least + rounding**2
        is_free = ~objective.penalty.any(axis=1) & (values <= explained)
        hides: Array = ~is_free & (objective.length(rest) > _LEAST_PART)
        return hides
