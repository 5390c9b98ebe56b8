"""Newton's method on the dual, for fits with an L2 penalty and more free columns than rows.

The residuals r give each coefficient by itself, as ``x' r`` thresholded, over `l2`, and clipped.
So a step factors an m x m matrix, whose condition does not grow as the penalty falls.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastreg._backends.cpu.active_set_layout import OPTIMAL
from fastreg._base.arrays import Floats, Integers
from fastreg._base.double_double import DoubleDouble, Numbers, dot_rows, rounded, shifted
from fastreg._base.limits import max_bytes
from fastreg._base.tolerances import MAX_CONTRACTION, SUM_ERROR
from fastreg._data.options import Options
from fastreg._linalg.column_stats import ColumnStats
from fastreg._linalg.lasso.fits import Goal, LassoIterate
from fastreg._linalg.lasso.penalties import L1_ERROR, Penalties
from fastreg._linalg.problem import Problem
from fastreg._native import algebra

_MAX_STEPS, _MAX_REFINEMENTS = 40, 8

# The relative accuracy of a step's length.
_LENGTH_TOLERANCE = 1e-3

# The columns are held in float64 and in double-double, and products transpose the latter.
_COPIES = 6


class _Point(NamedTuple):
    """The coefficients that some weighted residuals give, and what they leave of y beside those."""

    products: DoubleDouble
    coefficients: DoubleDouble
    misfit: DoubleDouble


def _coefficients(products: Numbers, penalties: Penalties) -> Numbers:
    """Return the minimisers of each penalty less its coefficient times a product."""
    l1, l2, lower, upper = penalties
    signs = np.sign(rounded(products))
    values = (products - l1 * signs) / l2
    clipped = np.where(rounded(values) * signs > 0, rounded(values), 0.0).clip(lower, upper)
    is_fixed = ~penalties.is_free(clipped)
    values[is_fixed] = clipped[is_fixed]
    return values


def _pieces(values: Floats, penalties: Penalties) -> Floats:
    """Return what tells apart the pieces on which the coefficients are linear in the products."""
    return np.where(
        penalties.is_free(values), np.where(values * penalties.l1 < 0, -np.inf, np.inf), values
    )


def _step_length(slope: Callable[[float], float]) -> float:
    """Minimise a convex function between 0 and 1, given its derivative."""
    from scipy.optimize import brentq

    if not -np.inf < slope(0.0) < 0 < slope(1.0) < np.inf:
        return 1.0
    return float(brentq(slope, 0.0, 1.0, xtol=1e-300, rtol=_LENGTH_TOLERANCE, disp=False))


class DualSolver:
    """Fits a dense copy of some rows, whose columns have `stats`. It may decline a fit."""

    def __init__(self, problem: Problem, stats: ColumnStats) -> None:
        rows, n, (shift, scale, weight_scale) = problem.rows, stats.n, stats.scaling
        present, self._stats = rows.present(), stats
        cells, self._y = rows.x.to_numpy(present), rows.y.to_numpy(present)
        self._weights = rows.weight_vector()[present] * weight_scale
        self._roots, self._is_used = np.sqrt(self._weights), stats.norms[:n] > 0
        self._constant = self._roots / np.sqrt(stats.weight) * stats.fit_intercept
        self._exact = DoubleDouble.exactly(cells)
        if not stats.scaling.is_unscaled:
            self._exact *= scale[:n]
        centred = shifted(cells, scale[:n], shift[:n])
        centred -= rounded(stats.offsets)[:n]
        centred *= self._roots[:, None]
        self._columns = np.ascontiguousarray(centred.T)
        self._columns[~self._is_used] = 0.0

    @staticmethod
    def suits(stats: ColumnStats, options: Options, penalties: Penalties) -> bool:
        """Return whether the columns outnumber the rows, all have an L2 penalty, and fit memory."""
        is_allowed = 8 * _COPIES * stats.n_rows * stats.n <= max_bytes()
        is_allowed &= options.precision == "auto"
        return is_allowed and stats.n > stats.n_rows and bool(penalties.l2.all())

    def _centred(self, values: Floats) -> Floats:
        centred: Floats = values - self._constant * (self._constant @ values)
        return centred

    def _factor(self, pieces: Floats, l2: Floats) -> Floats | None:
        """Factor the Hessian, with enough added to its diagonal to outweigh its rounding."""
        free = np.flatnonzero(np.isinf(pieces))
        block = self._columns[free] / np.sqrt(l2[free, None])
        hessian = block.T @ block
        diagonal = hessian.diagonal() + 1
        # No step has a part along the constant, which would otherwise set the condition.
        hessian += (self._constant**2 @ diagonal) * np.outer(self._constant, self._constant)
        np.fill_diagonal(hessian, (hessian.diagonal() + 1) * (1 + SUM_ERROR))
        return algebra.cholesky(hessian) if np.isfinite(diagonal).all() else None

    def _step(self, lower: Floats, misfit: Floats) -> Floats:
        return self._centred(algebra.cholesky_solve(lower, self._centred(misfit)[None])[0])

    def _minimise(
        self, y: Floats, penalties: Penalties, start: Floats
    ) -> tuple[Floats, Floats, Floats] | None:
        """Return the residuals times the weights' roots, their pieces, and the factor of those."""
        columns, (l1, l2, *_) = self._columns, penalties
        pieces = _pieces(start, penalties)
        if np.isinf(pieces).sum() < len(y):  # Then the plain ridge fit is a better start.
            pieces, l1 = np.full(len(start), np.inf), 0 * l1
        # The first step goes to the minimiser on those pieces, wherever that lies.
        values = np.where(np.isinf(pieces), -np.sign(pieces) * l1 / l2, pieces)
        residuals, products = np.zeros(len(y)), np.zeros(len(start))
        for count in range(_MAX_STEPS):
            if (lower := self._factor(pieces, l2)) is None:
                return None
            step = self._step(lower, y - residuals - values @ columns)
            change = columns @ step

            def slope(length: float) -> float:
                moved = rounded(_coefficients(products + length * change, penalties))  # noqa: B023
                return float(step @ (residuals + length * step - y) + change @ moved)  # noqa: B023

            residuals = residuals + (_step_length(slope) if count else 1.0) * step
            values = rounded(_coefficients(products := columns @ residuals, penalties))
            if np.array_equal(pieces, pieces := _pieces(values, penalties)):
                return residuals, pieces, lower
        return None

    def _point(self, y: DoubleDouble, weighted: DoubleDouble, penalties: Penalties) -> _Point:
        stats = self._stats
        means = DoubleDouble.exactly(stats.offsets[: stats.n]) + stats.scaling.shift[: stats.n]
        products = algebra.extended_products(weighted[None], self._exact.T)[0]
        products = (products - means * weighted.sum()) * self._is_used
        values = DoubleDouble.exactly(_coefficients(products, penalties))
        fitted = algebra.extended_products(values[None], self._exact)[0]
        fitted -= dot_rows(values, stats.scaling.shift[: stats.n])
        return _Point(products, values, y - fitted - weighted / self._weights)

    def _mean(self, values: DoubleDouble) -> DoubleDouble:
        """Return the part that the intercept takes."""
        total = DoubleDouble.exactly(self._weights).sum()
        mean: DoubleDouble = dot_rows(values, self._weights) / total * self._stats.fit_intercept
        return mean

    def _plain(self, values: DoubleDouble) -> Floats:
        """Return a column in the form of the float64 ones."""
        plain: Floats = (values - self._mean(values)).high * self._roots
        return plain

    def _fit(self, fits: LassoIterate, at: int, goal: Goal, start: Floats) -> bool:
        """Solve one of some fits to a goal and return True, or leave it as it was."""
        stats, penalties, column = self._stats, fits.penalties.subset(at), fits.columns[at]
        y = DoubleDouble.exactly(self._y[:, fits.targets[at]]) * stats.scaling.scale[column]
        y -= stats.scaling.shift[column]
        if (found := self._minimise(self._plain(y), penalties, start)) is None:
            return False
        residuals, pieces, lower = found
        lower = np.tril(lower)
        inverse_norm = algebra.inverse_norm(lower / np.linalg.norm(lower, axis=1)[:, None])
        if not SUM_ERROR * len(lower) * inverse_norm < MAX_CONTRACTION:
            return False

        trial, weighted = fits.subset(np.array([at])), DoubleDouble.exactly(residuals * self._roots)
        of_l1 = np.where(np.isinf(pieces), L1_ERROR * penalties.l1 / penalties.l2, 0.0)
        point = self._point(y, weighted, penalties)
        for count in range(_MAX_REFINEMENTS):
            step = self._step(lower, self._plain(point.misfit))
            weighted += step * self._roots
            weighted -= self._mean(weighted / self._weights) * self._weights
            last, point = point, self._point(y, weighted, penalties)
            if not np.array_equal(pieces, _pieces(point.coefficients.high, penalties)):
                return False
            # What a step leaves of the error is less than that step.
            change = np.abs((point.coefficients - last.coefficients).high) + of_l1
            norm = np.linalg.norm(weighted.high / self._roots)
            trial.parameters[0, :-1] = point.coefficients
            trial.parameters[0, -1], trial.grad[0] = self._mean(point.misfit), -point.products.high
            trial.error[0] = np.linalg.norm(change * trial.scales[0])
            trial.rss[0], trial.rss_error[0] = norm**2, 2 * norm * np.linalg.norm(step)
            trial.outcomes[0], trial.is_refined[0] = OPTIMAL, True
            # What may be a zero takes a second step to decide.
            is_decided = count > 0 or not trial.nearest_breakpoints()[1].any()
            if is_decided and trial.meets(goal._replace(needs_rss=True))[0]:
                fits.put(at, trial)
                return True
        return False

    def solve(self, fits: LassoIterate, which: Integers, goal: Goal, start: Floats) -> Integers:
        """Solve some fits in turn, each from the last, until one is declined. Return the rest."""
        for done, at in enumerate(which.tolist()):
            if not self._fit(fits, at, goal, start):
                return which[done:]
            start = fits.coefficients[at]
        return which[:0]
