"""The normal equations as an operator, and conjugate gradients on them."""

from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal

from fastreg._base.arrays import Floats, Integers
from fastreg._base.double_double import DoubleDouble, dot_rows
from fastreg._base.tolerances import PLAIN_UNIT
from fastreg._data.options import AS_GIVEN
from fastreg._data.shift_scale import ShiftScale
from fastreg._linalg.cg import LastDirections, conjugate_gradients, depth_for
from fastreg._linalg.column_stats import ColumnStats
from fastreg._linalg.direct.refinement import centred_gradient
from fastreg._linalg.problem import Problem

# With more features than rows, columns within these factors of one another are all scaled alike.
_ALIKE_WITH_PENALTY, _ALIKE_WITHOUT_PENALTY = 4, 256

# A gradient is off by this times the norms of x and of the operator, which is up to n. No step
# removes the part of that in the null space, and steps that try to go far astray.
_PRODUCT_ERROR = 4e-14

Matvec = Callable[[Floats], Floats]


class Budget:
    """The steps that a fit may still take."""

    def __init__(self, steps: int) -> None:
        self.steps = steps


class Run(NamedTuple):
    """Where conjugate gradients ended, and the lengths and decreases of their steps."""

    x: Floats
    steps: list[tuple[Floats, Floats]]

    def least_eigenvalue(self) -> float:
        """Return the least that they saw on the way: that of any row's Lanczos matrix."""
        least = 1.0
        for own, decrease in np.array(self.steps).T:
            if count := int(np.cumprod(own > 0).sum()):
                own, squares = own[:count], decrease[:count] / own[:count]
                ratios = squares[1:] / squares[:-1]
                diagonal = 1 / own + np.append(0.0, ratios / own[:-1])
                beside = np.sqrt(ratios) / own[:-1]
                least = min(least, eigvalsh_tridiagonal(diagonal, beside, "i", (0, 0))[0])
        return max(float(least), PLAIN_UNIT)


def minimise(
    matvec: Matvec,
    x: Floats,
    grad: Floats,
    tolerance: float,
    sizes: Floats,
    budget: Budget,
) -> Run:
    """Move x until each gradient is within a tolerance of x's norm plus one of some `sizes`."""
    n = x.shape[1]
    directions = LastDirections(matvec, x.shape, depth_for(n, x.size))
    stop = np.ones(n), sizes, tolerance
    steps = conjugate_gradients(
        x, grad, directions, np.negative, *stop, product_error=_PRODUCT_ERROR
    )
    # Exact steps would arrive after n. Far more than that only follow rounding errors.
    most = max(0, min(10 * n + 100, budget.steps))
    taken = [step[:2] for step in islice(steps, most)]
    budget.steps -= len(taken)
    return Run(x, taken)


def _scales(columns: ColumnStats, roots: Floats, has_penalty: bool) -> Floats:
    """Return the roots of the preconditioner: mostly those of the diagonal.

    With more features than rows, most directions curve by the penalty alone, and so all alike.
    Scaling the columns spoils that, which pays only if they differ much.
    """
    rank, used = columns.n_rows - columns.fit_intercept, roots > 0
    if not 0 < rank < np.count_nonzero(used):
        return roots
    units = columns.penalty_roots(columns.units if has_penalty else AS_GIVEN)
    if not units.all():
        return roots
    sizes = np.sort(roots / units)
    most = _ALIKE_WITH_PENALTY if has_penalty else _ALIKE_WITHOUT_PENALTY
    return sizes[-1] * units * used if sizes[-1] <= most * sizes[-rank] else roots


class NormalOperator:
    """``X'WX + penalty`` for one alpha, with X as it is fitted.

    Its vectors are coefficients times `scales`, so no diagonal entry is above 1. A constant column
    has a scale of 0, and takes no part.
    """

    def __init__(
        self, problem: Problem, columns: ColumnStats, alpha: float, rounding: float, budget: Budget
    ) -> None:
        self.problem, self.columns, self.alpha, self.budget = problem, columns, alpha, budget
        self.n = n = columns.n
        self.penalty = columns.penalty(alpha)
        # Only a penalised fit uses what `rounding` has put into a constant column.
        self.is_penalised = columns.units.penalised(n, alpha)
        is_used = columns.norms[:n] > rounding * columns.uncentred[:n] * ~self.is_penalised
        roots = np.sqrt(columns.norms[:n] ** 2 + self.penalty.values) * is_used
        self.scales = _scales(columns, roots, alpha > 0)
        self.inverse_scales = np.divide(1, self.scales, out=np.zeros(n), where=is_used)

    def least_penalty(self) -> float:
        """Return the lower bound on the eigenvalues that the penalty gives."""
        shares = self.penalty.values * self.inverse_scales**2
        return float(shares[self.scales > 0].min(initial=1.0))

    def parameters_of(self, vectors: Floats) -> Floats:
        """Return (k, n + 1) parameters: the coefficients, and the constant that centres them."""
        parameters = np.empty((len(vectors), self.n + 1))
        coefficients = np.multiply(vectors, self.inverse_scales, out=parameters[:, :-1])
        parameters[:, -1] = -dot_rows(coefficients, self.columns.offsets[: self.n])
        return parameters

    def scaling_without_y(self, count: int) -> ShiftScale:
        """Scale so many targets to zero, which makes the residuals minus the fitted values."""
        (shift, scale, weight_scale), design = self.columns.scaling, np.s_[: self.n + 1]
        shift, scale = (np.concatenate([own[design], np.zeros(count)]) for own in (shift, scale))
        return ShiftScale(shift, scale, weight_scale)

    def matvec(self, vectors: Floats) -> Floats:
        """Multiply at most as many vectors as there are targets, in one pass."""
        n, count, parameters = self.n, len(vectors), self.parameters_of(vectors)
        problem = self.problem.of_targets(slice(count))
        sums = problem.residual(self.scaling_without_y(count), parameters.T, gradient=True)[0]
        products: Floats = sums[:, [n]] * self.columns.offsets[:n] - sums[:, :n]
        products += self.penalty.values * parameters[:, :n]
        products *= self.inverse_scales
        return products

    def gradient(
        self, parameters: DoubleDouble, targets: Integers, rhs: DoubleDouble | None = None
    ) -> tuple[Floats, Floats]:
        """Return the gradients and the rss by a compensated pass, and correct the constants.

        Target -1 is all zeros. `rhs` is added to X'y.
        """
        n, columns = self.n, self.columns
        grad, rss, mean = centred_gradient(
            self.problem, columns, parameters, targets, columns.offsets[:n]
        )
        parameters[:, n] += mean
        grad += parameters[:, :n] * self.penalty.values
        grad = grad if rhs is None else grad - rhs
        return grad.high * self.inverse_scales, rss

    def step_against(self, grad: Floats, tolerance: float, sizes: Floats) -> Run:
        """Return the steps that cancel some gradients, as far as `minimise` goes."""
        return minimise(self.matvec, np.zeros(grad.shape), grad, tolerance, sizes, self.budget)
