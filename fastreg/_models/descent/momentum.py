"""Turning the proposal of an automatic step into a direction that undoes no earlier step."""

from collections.abc import Iterator

import numpy as np

from fastreg._backends.interface import StepRunner
from fastreg._base.arrays import Floats
from fastreg._models.descent.objective import Objective
from fastreg._models.descent.running_ahead import run_lengths

# Exact steps on full batches would need only the last direction. Rounding and noise need more.
_MAX_DEPTH = 256
_MAX_CELLS = 1 << 19


def _depth_for(targets: int, size: int) -> int:
    return max(1, min(size - 2, _MAX_DEPTH, _MAX_CELLS // (targets * size)))


class Momentum:
    """The last directions of each target, at unit curvature, and how each changed the slope."""

    def __init__(self, objective: Objective) -> None:
        targets, size = objective.scales.shape
        self._directions, self._changes = np.zeros((2, targets, _depth_for(targets, size), size))
        self._objective, self._count = objective, 0

    def direction_for(self, proposal: Floats, grad: Floats) -> tuple[Floats, Floats]:
        """Return the proposal with its share of each earlier direction, and the slope's change."""
        known = np.s_[:, : self._count]
        overlaps = np.einsum("pkn,pn->pk", self._changes[known], proposal)
        direction = proposal - np.einsum("pkn,pk->pn", self._directions[known], overlaps)
        return direction, self._objective.hessian_product(direction)

    def remember(self, direction: Floats, change: Floats) -> None:
        """Replace the oldest direction."""
        slot = self._count % self._directions.shape[1]
        self._directions[:, slot], self._changes[:, slot] = direction, change
        self._count += 1


class MomentumAhead:
    """As `Momentum`, where a runner keeps the directions and finds many at a time.

    It can, since a full batch proposes nothing but the slope times the factors.
    """

    def __init__(self, runner: StepRunner, factors: Floats, flat_scales: Floats) -> None:
        self._runner, self._settings = runner, (factors, flat_scales, _depth_for(*factors.shape))
        self._lengths = run_lengths(factors.size)
        self._found: Iterator[tuple[Floats, Floats]] = iter(())

    def direction_for(self, proposal: Floats, grad: Floats) -> tuple[Floats, Floats]:
        """Return the next direction and the slope's change, which are 0 for a target at rest."""
        is_moving = proposal.any(axis=1, keepdims=True)
        while (found := next(self._found, None)) is None:
            count = next(self._lengths)
            trajectory = self._runner.conjugate_steps(count, grad * is_moving, *self._settings)
            self._found = zip(trajectory.vectors, trajectory.grads, strict=True)
        return np.where(is_moving, found[0], 0.0), np.where(is_moving, found[1], 0.0)

    def remember(self, direction: Floats, change: Floats) -> None:
        """Do nothing, as the runner has remembered it already."""
