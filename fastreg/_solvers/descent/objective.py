"""``loss + alpha / sum(w) |W|^2`` as a function of a point, from the moments or from the rows."""

import copy
from abc import ABC, abstractmethod
from typing import Self

import numpy as np

from fastreg._arrays import Floats
from fastreg._backends.interface import Frame, Quadratic, Runner
from fastreg._inputs.options import Options
from fastreg._solvers.descent.columns import Columns, columns_of
from fastreg._solvers.estimates import row_norms
from fastreg._solvers.ladder import Ladder
from fastreg._solvers.sums import Data, exponents_of

# A penalty is cut off here, where it leaves nothing of any column that is in range.
MAX_PENALTY = 2.0**700

# Below this share of a column's curvature, a penalty's pull gets lost in the rounding of a slope.
WEAK_PENALTY = 1e-6


class Objective(ABC):
    """A quadratic for each target.

    Attributes
    ----------
    penalty : array
        The factor of each entry's square.
    scales : array
        The roots of the curvature along each entry. A point times these is standardised.
    inverse_scales : array
        Their reciprocals, with 0 for a constant column that has no penalty.
    spread : array
        The value of each target at the zero point.
    """

    def __init__(self, data: Data, columns: Columns, options: Options) -> None:
        self.data, self.columns, self.fit_intercept = data, columns, options.fit_intercept
        self.n = n = data.rows.x.shape[1]
        self.spread, frame = columns.mean_squares[n + 1 :], columns.frame

        fraction, bits = np.frexp(np.broadcast_to(options.alpha, len(self.spread))[:, None])
        bits = bits + exponents_of(frame.weight_scale) + 2 * exponents_of(frame.scale[: n + 1])
        self.penalty = np.minimum(np.ldexp(fraction / columns.weight, bits), MAX_PENALTY)
        self.penalty[:, n] = 0.0
        self.scales = np.sqrt(np.append(columns.mean_squares[:n], 1.0) + self.penalty)
        self.inverse_scales = np.where(self.scales > 0, 1 / self.scales, 0.0)

    @abstractmethod
    def evaluate(self, point: Floats) -> tuple[Floats, Floats]:
        """Return the value of each target, and the slope."""

    @abstractmethod
    def curvature(self, direction: Floats) -> Floats:
        """Return how the slope changes when a direction is added to the point."""

    def shorten(self, point: Floats) -> bool:
        """Move along known dependences to where a weak penalty is least, if there are any."""
        return False

    def runner(self, for_directions: bool) -> Runner | None:
        """Return who takes steps ahead of the host, if steps take passes and the backend can."""
        return None

    def homogeneous(self, penalty: Floats) -> Self:
        """Return a copy with Y at zero, on which descent leaves only what has no curvature."""
        other = copy.copy(self)
        other.penalty, other.spread, other.columns = penalty, 0 * self.spread, self._without_y()
        return other

    def _without_y(self) -> Columns:
        frame, offsets, _, _ = self.columns
        offsets = offsets * (np.arange(len(offsets)) <= self.n)
        return self.columns._replace(frame=self.without_targets(frame), offsets=offsets)

    def penalty_share(self) -> Floats:
        """Return the least standardised curvature that the penalty alone gives each target."""
        least: Floats = (self.penalty * self.inverse_scales**2)[:, :-1].min(axis=1)
        return least

    def length(self, direction: Floats) -> Floats:
        """Return the standardised norm of a point or a direction, for each target."""
        return row_norms(direction * self.scales)

    def steepness(self, slope: Floats) -> Floats:
        """Return the standardised norm of a slope, for each target."""
        return row_norms(slope * self.inverse_scales)

    def without_targets(self, frame: Frame) -> Frame:
        """Return a frame in which Y is zero, so that the residuals are those of a direction."""
        keep = np.arange(len(frame.shift)) <= self.n
        return Frame(frame.shift * keep, frame.scale * keep, frame.weight_scale)


class MomentObjective(Objective):
    """Takes no pass over the rows."""

    def __init__(self, data: Data, ladder: Ladder, options: Options) -> None:
        self._ladder, equations = ladder, ladder.plain
        super().__init__(data, columns_of(equations), options)
        self._products = np.pad(equations.xx / equations.weight, (0, 1))
        self._products[-1, -1] = 1.0
        self._pull = np.pad(equations.xy / equations.weight, ((0, 0), (0, 1)))
        self._is_penalised = bool(options.alpha.any())

    def evaluate(self, point: Floats) -> tuple[Floats, Floats]:
        """Return the value of each target, and the slope."""
        slope = self.curvature(point)
        slope -= self._pull
        return self.spread + np.vecdot(point, slope - self._pull), slope

    def curvature(self, direction: Floats) -> Floats:
        """Return how the slope changes when a direction is added to the point."""
        change: Floats = direction.dot(self._products)
        if self._is_penalised:
            change += self.penalty * direction
        return change

    def shorten(self, point: Floats) -> bool:
        """Move along known dependences to where a weak penalty is least, if there are any."""
        targets = np.flatnonzero(self.penalty.any(axis=1) & (self.penalty_share() < WEAK_PENALTY))
        if len(targets) == 0:
            return False
        nulls = self._ladder.climb(0.0, targets[:1]).dependence.combinations(self.n + 1).high
        for target in targets:
            roots = np.sqrt(self.penalty[target])
            sizes = np.abs(nulls * roots).max(axis=1, keepdims=True).clip(min=1e-300)
            amounts = np.linalg.lstsq((nulls * roots / sizes).T, point[target] * roots)[0]
            point[target] -= amounts @ (nulls / sizes)
        return len(nulls) > 0

    def homogeneous(self, penalty: Floats) -> Self:
        """Return a copy with Y at zero, on which descent leaves only what has no curvature."""
        other = super().homogeneous(penalty)
        other._pull = 0 * self._pull
        return other


class RowObjective(Objective):
    """Takes one pass for each answer, and no memory beyond a few points."""

    def _pass(
        self, point: Floats, frame: Frame, y_offsets: Floats | float
    ) -> tuple[Floats, Floats]:
        (rows, backend, threads), n = self.data, self.n
        offsets, parameters = self.columns.offsets[:n], point.copy()
        # einsum, because a matrix product would leave the BLAS's threads spinning in the pass.
        parameters[:, n] += y_offsets - np.einsum("ij,j->i", point[:, :n], offsets)
        means = backend.residual(rows, frame, parameters.T, True, threads)[0] / self.columns.weight
        slope = self.penalty * point
        values = means[:, -1] + np.einsum("ij,ij->i", slope, point)
        slope[:, :n] += means[:, [n]] * offsets - means[:, :n]
        slope[:, n] = point[:, n]
        return values, slope

    def evaluate(self, point: Floats) -> tuple[Floats, Floats]:
        """Return the value of each target, and the slope."""
        return self._pass(point, self.columns.frame, self.columns.offsets[self.n + 1 :])

    def curvature(self, direction: Floats) -> Floats:
        """Return how the slope changes when a direction is added to the point."""
        return self._pass(direction, self.without_targets(self.columns.frame), 0.0)[1]

    def runner(self, for_directions: bool) -> Runner | None:
        """Return who takes steps ahead of the host, if steps take passes and the backend can."""
        if not (make := getattr(self.data.backend, "Runner", None)):
            return None
        frame, offsets, _, weight = self._without_y() if for_directions else self.columns
        runner: Runner = make(self.data.rows, Quadratic(frame, offsets, weight, self.penalty))
        return runner
