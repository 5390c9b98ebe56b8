"""How far a backend's `StepRunner` goes before the host looks at its steps."""

from collections.abc import Iterator

import numpy as np

from fastreg._backends.interface import StepRunner
from fastreg._base.arrays import Floats

_SHORTEST_RUN, _LONGEST_RUN = 8, 64

# The vectors of a run have at most this many cells.
_TRAJECTORY_CELLS = 1 << 20

# Steps past the end are wasted, so a run is at most this share of those before it.
_WASTED_SHARE = 1 / 4


def run_lengths(cells_per_point: int) -> Iterator[int]:
    """Yield the number of steps in each run, without end."""
    taken, most = 0, min(_LONGEST_RUN, max(1, _TRAJECTORY_CELLS // cells_per_point))
    while True:
        yield (count := min(most, max(_SHORTEST_RUN, int(_WASTED_SHARE * taken))))
        taken += count


class DirectionsAhead:
    """The `Directions` of conjugate gradients, which a runner keeps and finds many at a time.

    It can, since a full batch proposes nothing but the gradient times the preconditioner.
    """

    def __init__(
        self, runner: StepRunner, factors: Floats, flat_scales: Floats, depth: int
    ) -> None:
        self._runner, self._settings = runner, (factors, flat_scales, depth)
        self._lengths = run_lengths(factors.size)
        self._found: Iterator[tuple[Floats, Floats]] = iter(())

    def conjugate(self, proposal: Floats, grad: Floats) -> tuple[Floats, Floats]:
        """Return the next direction and its product, which are 0 for a target that is done."""
        is_moving = proposal.any(axis=1, keepdims=True)
        while (found := next(self._found, None)) is None:
            count = next(self._lengths)
            trajectory = self._runner.conjugate_steps(count, grad * is_moving, *self._settings)
            self._found = zip(trajectory.vectors, trajectory.grads, strict=True)
        return np.where(is_moving, found[0], 0.0), np.where(is_moving, found[1], 0.0)

    def remember(self, p: Floats, Ap: Floats) -> None:
        """Do nothing, as the runner has remembered it already."""
