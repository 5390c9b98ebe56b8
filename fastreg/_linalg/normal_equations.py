"""The normal equations of a Gram matrix. Here and below, targets run along axis 0."""

import numpy as np

from fastreg._base.arrays import Floats
from fastreg._data.options import AS_GIVEN, PenaltyUnits
from fastreg._linalg.column_stats import ColumnStats, ColumnSums
from fastreg._linalg.gram import Gram, symmetric


class NormalEquations(ColumnStats):
    """The (n, n) products `xx` and the (p, n) products `xy` of the columns as they are fitted."""

    def __init__(self, gram: Gram, fit_intercept: bool, units: PenaltyUnits = AS_GIVEN) -> None:
        sums, n = ColumnSums.of(gram), gram.features
        super().__init__(sums, fit_intercept, units)
        self.gram, totals = gram, sums.totals
        offsets = self.offsets if fit_intercept else totals / gram.weight
        self.xx = symmetric(gram.values[:n, :n] - totals[:n, None] * offsets[:n])
        self.xy = gram.values[n + 1 :, :n] - totals[n + 1 :, None] * offsets[:n]
        if np.count_nonzero(is_constant := self._has_one_value) > is_constant[n]:
            self.xx[is_constant[:n], :] = self.xx[:, is_constant[:n]] = 0.0
            self.xy[is_constant[n + 1 :], :] = self.xy[:, is_constant[:n]] = 0.0
        if not fit_intercept:
            means = offsets + gram.scaling.shift
            totals = means * gram.weight
            self.xx = self.xx + totals[:n, None] * means[:n]
            self.xy = self.xy + totals[n + 1 :, None] * means[:n]

    def constant_direction(self) -> Floats:
        """Return the intercept's column of `Cholesky.whitener`, or zeros if there is none."""
        column = np.zeros((self.n + 1, 1))
        column[-1] = self.fit_intercept / np.sqrt(self.weight)
        return column
