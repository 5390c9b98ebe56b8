"""Walks through the rows in a new random order each time, a minibatch per step."""

import numpy as np

from fastreg._backends.interface import PARAMETERS, VISITED, Minibatches
from fastreg._base.arrays import Floats, runs
from fastreg._data.shift_scale import ShiftScale
from fastreg._linalg.problem import Problem
from fastreg._native.shuffling import shuffle

# One call to the backend takes this many products, so that Ctrl-C need not wait.
_PRODUCTS_PER_CALL = 1 << 26


class Epochs:
    """The rows of positive weight, cut into the fewest batches of at most `batch_size`.

    The batches are as even as can be, since a short last one would make a noisy step.
    """

    def __init__(self, problem: Problem, batch_size: int, rng: np.random.Generator) -> None:
        self._problem, self._rng, self._order = problem, rng, problem.rows.present()
        self.rows = len(self._order)
        self.batches = -(-self.rows // batch_size)
        self._ends_batch = np.zeros(self.rows, bool)
        ends = np.linspace(0, self.rows, self.batches + 1).round().astype(np.int64)
        self._ends_batch[ends[1:] - 1] = True
        self._halfway = int(ends[self.batches // 2])

    def _walk(
        self, scaling: ShiftScale, rule: Floats, state: Floats, start: int, stop: int
    ) -> None:
        rows, backend, threads = self._problem
        order, ends_batch = self._order[start:stop], self._ends_batch[start:stop]
        for part in runs(len(order), _PRODUCTS_PER_CALL // (rows.width * rows.y.shape[1])):
            batches = Minibatches(order[part], ends_batch[part], rule, state)
            backend.descend(rows, scaling, batches, threads)

    def run(self, scaling: ShiftScale, rule: Floats, parameters: Floats) -> tuple[Floats, Floats]:
        """Return the parameters after an epoch, and their mean over its second half."""
        shuffle(self._order, self._rng)
        state = np.zeros_like(rule)
        state[PARAMETERS] = parameters
        self._walk(scaling, rule, state, 0, self._halfway)
        state[VISITED] = 0.0
        self._walk(scaling, rule, state, self._halfway, self.rows)
        return state[PARAMETERS], state[VISITED] / (self.batches - self.batches // 2)
