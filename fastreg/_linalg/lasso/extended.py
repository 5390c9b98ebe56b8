"""The active-set method in double-double, for columns that float64 cannot tell apart.

It has the steps of `_backends/cpu/kernels/active_set`, but frees one column at a time and factors
afresh. It starts from that kernel's answer, so it mostly takes few steps.
"""

from typing import NamedTuple

import numpy as np

from fastreg._backends.cpu.active_set_layout import OPTIMAL, OUT_OF_STEPS, UNRESOLVED
from fastreg._base.arrays import Array, Floats, Integers
from fastreg._base.double_double import DoubleDouble, dot_rows
from fastreg._base.tolerances import ROUNDINGS
from fastreg._linalg.lasso.penalties import Penalties
from fastreg._linalg.normal_equations import NormalEquations
from fastreg._native import algebra

_STEPS_PER_COLUMN, _SPARE_STEPS = 20, 100

# A smaller share of a null vector's largest term is taken for rounding error.
_LEAST_TERM = 1e-6


class _ExtendedFactor(NamedTuple):
    lower: DoubleDouble
    basis: Integers
    dependent: Integers
    inverse_norm: float

    def solve(self, rhs: DoubleDouble) -> DoubleDouble:
        """Solve for each of (k, n) right-hand sides, on the basis alone."""
        solutions = DoubleDouble.zeros(*rhs.shape)
        solutions[:, self.basis] = algebra.extended_solve(self.lower, rhs[:, self.basis])
        return solutions


class ExtendedActiveSet:
    """One fit, from coefficients `x` at which half the rss has a gradient of `grad`.

    `penalties` has no axis of fits, and `l1` replaces its own. `size` is the norm that the errors
    of the gradient are relative to. A column without a penalty counts as dependent if it is so
    within the `tolerance` of its cells.
    """

    def __init__(
        self,
        equations: NormalEquations,
        penalties: Penalties,
        l1: DoubleDouble,
        x: DoubleDouble,
        grad: DoubleDouble,
        *,
        size: float,
        rss: float,
        tolerance: float,
    ) -> None:
        self.x, self.grad, self.inverse_norm = x, grad, 1.0
        self._equations, self._penalties, self._l1, self._rss = equations, penalties, l1, rss
        n, l2 = equations.n, penalties.l2
        self._scales = np.sqrt(equations.norms[:n] ** 2 + l2)
        norms, sum_error = (
            np.maximum(equations.error_norms[:n], self._scales),
            ROUNDINGS * equations.unit,
        )
        tolerances = tolerance * ((l1.high == 0) & (l2 == 0))
        self._cell_noise = tolerances * equations.uncentred[:n]
        self._column_noise = np.maximum(self._cell_noise, np.sqrt(sum_error) * norms)
        means = equations.means[:n] * equations.fit_intercept
        self._constant_noise = tolerances * np.sqrt(equations.weight) * means
        self._size, self._start = size, x.copy()
        self._signs = np.sign(x.high)
        self._is_free = penalties.is_free(x.high)
        self._is_tied, self._outcome = np.zeros(n, bool), OPTIMAL

    def _grad_noise(self) -> Floats:
        norms = self._equations.error_norms[: len(self._scales)]
        size = self._size + np.linalg.norm((self.x - self._start).high * norms)
        of_penalty = self._l1.high + np.abs(self.x.high) * self._penalties.l2
        noise: Floats = ROUNDINGS * self._equations.unit * (norms * size + of_penalty)
        return noise

    def _derivatives(self, signs: Floats) -> DoubleDouble:
        found: DoubleDouble = self.grad + self.x * self._penalties.l2 + self._l1 * signs
        return found

    def _room(self, direction: Floats) -> tuple[Floats, Floats]:
        """Return the first kink or bound ahead of each coefficient, and the step to there."""
        l1, _, lower, upper = self._penalties
        ends = np.where(direction > 0, upper, lower)
        meets_kink = (l1 > 0) & (direction * self._signs < 0)
        ends = np.where(meets_kink, self._penalties.nearest_to_zero(), ends)
        distances = ends - self.x.high - self.x.low
        return ends, np.where(direction != 0, np.maximum(distances / direction, 0.0), np.inf)

    def _move(self, step: DoubleDouble) -> bool:
        """Go as far as the first kink or bound, and return whether that cut the step short."""
        ends, room = self._room(step.high)
        first, x = int(room.argmin()), self.x
        if is_cut := bool(room[first] <= 1):
            step = step * ((ends[first] - x[first]) / step[first])
        self.x = x + step
        if is_cut:
            self.x[first], self._is_free[first] = ends[first], False
        self.grad = self.grad + algebra.extended_products(step[None], self._equations.xx)[0]
        return is_cut

    def _null_step(self, null: DoubleDouble, column: int) -> None:
        """Follow a null vector downhill. If it is level, bring one of its columns to rest."""
        slope = dot_rows(self._derivatives(self._signs)[self._is_free], null[self._is_free]).high
        noise = np.abs(null.high) @ (self._grad_noise() + self._cell_noise * np.sqrt(self._rss))
        if abs(slope) > noise:
            downhill = null * -np.sign(slope)
            length = self._room(downhill.high)[1].min()
            if abs(slope) > noise + length * np.square(null.high * self._column_noise).sum():
                self._move(downhill * (2 * length or 1.0))
                return
            self._outcome = UNRESOLVED
        rest = self._penalties.nearest_to_zero()[column]
        if not self._move(null * (rest - self.x[column])):
            self.x[column], self._is_free[column] = rest, False
        self._is_tied |= (null.high != 0) & ~self._is_free

    def _factor(self, columns: Integers) -> _ExtendedFactor:
        matrix = self._equations.xx[np.ix_(columns, columns)] + np.diag(self._penalties.l2[columns])
        noises = self._column_noise[columns], self._constant_noise[columns]
        lower, order = algebra.extended_cholesky(matrix, *noises)
        basis = columns[order]
        inverse_norm = max(algebra.inverse_norm(lower.high / self._scales[basis, None]), 1.0)
        return _ExtendedFactor(lower, basis, np.setdiff1d(columns, basis), inverse_norm)

    def _null_vectors(self, factor: _ExtendedFactor) -> tuple[DoubleDouble, Array]:
        """Return one for each dependent column, and which columns take part in each."""
        nulls = -factor.solve(self._equations.xx[factor.dependent])
        nulls[np.arange(len(factor.dependent)), factor.dependent] = 1.0
        terms = np.abs(nulls.high) * self._scales
        return nulls, terms > _LEAST_TERM * terms.max(axis=1, keepdims=True)

    def _step(self, entered: int) -> bool:
        """Take one step, and return whether it has solved the free columns."""
        factor = self._factor(np.flatnonzero(self._is_free))
        self.inverse_norm = factor.inverse_norm
        if len(factor.dependent) == 0:
            return not self._move(-factor.solve(self._derivatives(self._signs)[None])[0])
        nulls, takes_part = self._null_vectors(factor)
        # Pivoting may have blamed an old column for what the last one to enter has caused.
        blamed = entered if entered >= 0 and takes_part[0, entered] else int(factor.dependent[0])
        self._null_step(nulls[0] / nulls[0, blamed], blamed)
        return False

    def _violations(self) -> tuple[Floats, Integers]:
        """Return how steeply the objective falls along each fixed column, and the sign for that."""
        x, (_, _, lower, upper) = self.x.high, self._penalties
        above, below = np.where(x >= 0, 1, -1), np.where(x > 0, 1, -1)
        upwards = np.where(x < upper, -self._derivatives(above).high, -np.inf)
        downwards = np.where(x > lower, self._derivatives(below).high, -np.inf)
        is_open = ~self._is_free & (self._equations.norms[: len(x)] > 0)
        signs: Integers = np.where(upwards > downwards, above, below)
        return np.where(is_open, np.maximum(upwards, downwards), -np.inf), signs

    def _outcome_with_ties(self, is_tie: Array, is_below_resolution: Array) -> int:
        """Return the outcome. A column that ties counts as free, since it may truly be."""
        if not is_tie.any():
            return self._outcome
        factor = self._factor(np.flatnonzero(is_tie | self._is_free))
        self.inverse_norm = max(self.inverse_norm, factor.inverse_norm)
        return (
            UNRESOLVED
            if (self._null_vectors(factor)[1] & is_below_resolution).any()
            else self._outcome
        )

    def minimise(self, is_below_resolution: Array) -> int:
        """Move `x` and `grad` to the minimiser, and return one of the kernel's outcomes.

        A tie is unresolved if the penalty of one of its columns `is_below_resolution`.
        """
        entered = -1
        for _ in range(_STEPS_PER_COLUMN * len(self._scales) + _SPARE_STEPS):
            if not self._step(entered):
                continue
            if entered >= 0 and self._is_free[entered]:  # The ties were with another basis.
                self._is_tied[:], self._outcome = False, OPTIMAL
            elif entered >= 0:
                self._is_tied[entered] = True
            (violations, signs), noise = self._violations(), self._grad_noise()
            is_better = (violations > noise) & ~self._is_tied
            if not is_better.any():
                return self._outcome_with_ties(
                    violations >= -noise * np.sqrt(self.inverse_norm), is_below_resolution
                )
            entered = int(np.where(is_better, violations / self._scales, 0.0).argmax())
            self._is_free[entered], self._signs[entered] = True, signs[entered]
        return OUT_OF_STEPS
