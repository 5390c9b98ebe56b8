"""The dual form for X on a GPU, whose differences are taken and multiplied there."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastreg._base.arrays import Floats
from fastreg._data.rows import Rows
from fastreg._data.shift_scale import ShiftScale
from fastreg._linalg.underdetermined.dual import Dual

# Each block sends its m x m sums to the host, so blocks are far larger than they are there.
_BLOCK_CELLS = 1 << 24


class ResidentDual(Dual):
    """Leaves to passes what `Dual` does with NumPy. Only refinement brings blocks to the host."""

    def _plain_blocks(self) -> Iterator[tuple[slice, Floats]]:
        x: Any = self.rows.x
        for part in self._blocks(_BLOCK_CELLS):
            yield part, x[:, part].differences(self.others, self.pivot)

    def _totals_and_squares(self, differences: Floats) -> tuple[Floats, Floats]:
        if isinstance(differences, np.ndarray):
            return super()._totals_and_squares(differences)
        as_targets = Rows(differences[:, :0], differences, self.weights[:, None]).beside_x()
        sums, _ = self.problem.backend.moments(as_targets, ShiftScale.identity(as_targets), None)
        return sums[1:, 0], sums[1:, 1]

    def _combine(self, multipliers: Floats) -> Floats:
        parts = []
        for _, block in self._plain_blocks():
            # With parameters of zero, the multipliers are the residuals.
            rows = Rows(block, multipliers.T, None).beside_x()
            zeros = np.zeros((block.shape[1] + 1, len(multipliers)))
            sums, _ = self.problem.backend.residual(
                rows, ShiftScale.identity(rows), zeros, True, None
            )
            parts.append(sums[:, :-2])
        return np.hstack(parts)
