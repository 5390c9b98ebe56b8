"""The dual form, for more features than rows, where the rows are clearly independent.

With an intercept, the heaviest row is subtracted from the others, which leaves rows D. Then
``coef = D' a``, where ``(D D' + alpha * (diag(1 / w) + 1 / w_heaviest)) a`` equals the differences
of y. Unlike centring, the subtraction is exact in double-double, and the system stays definite.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from fastreg._base.arrays import Floats, Integers, row_norms
from fastreg._base.double_double import DoubleDouble, Numbers, dot_rows
from fastreg._base.tolerances import (
    COEFFICIENT_TOLERANCE,
    EXTENDED_UNIT,
    LEAST_COEFFICIENT_NORM,
    MAX_CONTRACTION,
    PLAIN_RESOLUTION,
    POLISH_TOLERANCE,
    ROUNDINGS,
    RSS_TOLERANCE,
    SAFE_SQUARE,
    SUM_ERROR,
)
from fastreg._data.matrix import DesignMatrix, Differences
from fastreg._data.options import Options
from fastreg._data.rows import Rows
from fastreg._data.shift_scale import ShiftScale
from fastreg._linalg.cholesky import one_norm, pivoted_cholesky
from fastreg._linalg.error_bounds import relative
from fastreg._linalg.finish import unscaled
from fastreg._linalg.gram import symmetric
from fastreg._linalg.problem import Problem
from fastreg._linalg.solution import ErrorEstimate, Solution
from fastreg._linalg.underdetermined.repeated_rows import Distinct
from fastreg._native import algebra

_MAX_STEPS = 12


class _ScaledFactor:
    """The Cholesky factor of a matrix scaled to a unit diagonal."""

    def __init__(self, matrix: Floats) -> None:
        self.scales = np.sqrt(matrix.diagonal())
        scaled = matrix / self.scales / self.scales[:, None]
        self.lower = algebra.cholesky(scaled) if np.isfinite(scaled).all() else None
        self.inverse_norm = np.inf if self.lower is None else algebra.inverse_norm(self.lower)
        self.condition = float(np.sqrt(one_norm(scaled) * self.inverse_norm))
        self.contraction = SUM_ERROR * self.inverse_norm

    def solve(self, rhs: Floats) -> Floats:
        assert self.lower is not None
        return algebra.cholesky_solve(self.lower, rhs / self.scales) / self.scales


class Dual:
    """The products of the rows of positive weight, taken a block of features at a time."""

    def __init__(self, problem: Problem, distinct: Distinct, options: Options) -> None:
        present, weights, y, self.within_rss = distinct
        self.problem, self.rows, self.options = problem, problem.rows, options
        self.n = problem.rows.x.shape[1]
        self.others, self.weights = present, weights
        self.pivot: int | None = None
        self.pivot_weight = np.inf
        if options.fit_intercept:
            heaviest = int(weights.argmax())
            self.pivot, self.pivot_weight = int(present[heaviest]), weights[heaviest]
            self.others, self.weights = np.delete(present, heaviest), np.delete(weights, heaviest)
        self.total_weight = float(weights.sum())

        count = len(self.others)
        self.rows.check_work_matrix(count, count, "Use fewer rows")
        self.products, self.norms = np.zeros((count, count)), np.zeros(self.n)
        for features, block, _ in self._blocks() if count else ():
            totals, squares = (
                self._rmatvec(m, self.weights[None]) for m in (block, block.squared())
            )
            self.norms[features] = self._norms(totals[0], squares[0], options.fit_intercept)
            transposed = problem.with_rows(Rows.of(block.transposed()))
            self.products += transposed.gram(ShiftScale.identity(transposed.rows)).values[:-1, :-2]
        self.products = symmetric(self.products)
        self.unpenalised = _ScaledFactor(self.products)

        self.x_pivot, self.y_pivot = DoubleDouble.zeros(self.n), DoubleDouble.zeros(y.shape[1])
        if self.pivot is not None:
            self.x_pivot = DoubleDouble.exactly(self.rows.x.to_numpy(np.array([self.pivot]))[0])
            self.y_pivot = DoubleDouble.exactly(y[self.pivot])
        self.y = DoubleDouble.exactly(y[self.others]) - self.y_pivot

    def _blocks(self, is_exact: bool = False) -> Iterator[Differences]:
        return self.rows.x.row_differences(self.others, self.pivot, is_exact)

    def _rmatvec(self, block: DesignMatrix, vectors: Numbers) -> Numbers:
        return self.problem.with_rows(Rows.of(block)).rmatvec(vectors)

    def _norms(self, totals: Floats, squares: Floats, centred: bool) -> Floats:
        centring = (totals * centred) ** 2 / self.total_weight
        norms: Floats = np.sqrt(np.maximum(squares - centring, 0.0))
        return norms

    def _norms_of(self, y: Floats, centred: bool) -> Floats:
        squares = np.einsum("i,ji,ji->j", self.weights, y, y)
        return self._norms(np.einsum("i,ji->j", self.weights, y), squares, centred)

    def is_in_range(self) -> bool:
        """Return whether all values are finite, and far from overflow and underflow."""
        y_peaks = np.abs(self.y.high).max(axis=0, initial=0.0)
        magnitudes = [self.products.diagonal(), self.weights**2, y_peaks[y_peaks != 0] ** 2]
        squares = np.concatenate([*magnitudes, [self.total_weight**2]])
        pivots = self.x_pivot.high, self.y_pivot.high
        return bool(
            ((squares > 1 / SAFE_SQUARE) & (squares < SAFE_SQUARE)).all()
            and all((row**2 < SAFE_SQUARE).all() for row in pivots)
        )

    def rows_are_surely_independent(self) -> bool:
        """Return whether every combination of rows is well above the rounding of X's cells."""
        factor, pivot_row = self.unpenalised, self.x_pivot.high
        uncentred = len(self.others) + 4 * (pivot_row @ pivot_row) * (factor.scales**-2).sum()
        is_clear = 4 * self.options.rank_tolerance**2 * uncentred * factor.inverse_norm < 1
        return bool(is_clear and factor.contraction < MAX_CONTRACTION)

    @cached_property
    def rank(self) -> int:
        """The rank, as far as float64 products tell."""
        if self.rows_are_surely_independent():
            return len(self.others)
        resolution = max(np.sqrt(PLAIN_RESOLUTION), self.options.rank_tolerance)
        return len(pivoted_cholesky(self.products, resolution * self.unpenalised.scales)[1])

    def _combine(self, multipliers: Floats) -> Floats:
        """Return the coefficients ``D' a``."""
        coefficients = np.zeros((len(multipliers), self.n))
        for features, block, _ in self._blocks() if len(self.others) else ():
            coefficients[:, features] = self._rmatvec(block, multipliers)
        return coefficients

    def _combine_exactly(self, multipliers: DoubleDouble) -> tuple[DoubleDouble, DoubleDouble]:
        """Return those in double-double, and their fit ``D D' a``."""
        coefficients = DoubleDouble.zeros(multipliers.shape[0], self.n)
        fitted = DoubleDouble.zeros(*multipliers.shape)
        for features, block, low in self._blocks(is_exact=True):
            part = self._rmatvec(block, multipliers)
            if low is not None:
                part = part + multipliers.high @ low
                fitted = fitted + part.high @ low.T
            coefficients[:, features] = part
            fitted = fitted + self._rmatvec(block.transposed(), part)
        return coefficients, fitted

    def _residuals(
        self, multipliers: DoubleDouble, alpha: float
    ) -> tuple[DoubleDouble, DoubleDouble]:
        """Return the residuals of the other rows, and that of the pivot."""
        others, total = multipliers * alpha / self.weights, multipliers.sum() * alpha
        return others, total * 0.0 if self.pivot is None else -total / self.pivot_weight

    def solve(self, alpha: float, targets: Integers) -> Solution | None:
        """Fit the targets that share an alpha, or return None if the system is too hard."""
        factor = self.unpenalised
        if alpha:
            penalty = np.diag(alpha / self.weights) + alpha / self.pivot_weight
            factor = _ScaledFactor(self.products + penalty)
        if not (
            factor.contraction < MAX_CONTRACTION if alpha else self.rows_are_surely_independent()
        ):
            return None

        y = self.y[:, targets].T
        may_refine = self.options.precision == "auto"
        is_small = may_refine and self.problem.is_worth_polishing
        tolerance = POLISH_TOLERANCE if is_small else COEFFICIENT_TOLERANCE
        least = LEAST_COEFFICIENT_NORM * self._norms_of(y.high, self.pivot is not None)
        multipliers, rhs = DoubleDouble.zeros(*y.shape), y
        coefficients = DoubleDouble.zeros(len(targets), self.n)
        for step in range(_MAX_STEPS):
            change = factor.solve(rhs.high)
            multipliers, coefficients = multipliers + change, coefficients + self._combine(change)
            residuals, pivot_residual = self._residuals(multipliers, alpha)
            rss = dot_rows(residuals.high**2, self.weights)
            rss += self.within_rss[targets]
            rss += pivot_residual.high**2 * (0.0 if self.pivot is None else self.pivot_weight)

            rounding = SUM_ERROR * row_norms(change * factor.scales)
            rounding += ROUNDINGS * EXTENDED_UNIT * row_norms(multipliers.high * factor.scales)
            error = rounding * np.sqrt(factor.inverse_norm) * self.norms.max()
            size = np.maximum(row_norms(coefficients.high * self.norms), least)
            reach = alpha * np.sqrt((1 / self.weights / factor.scales**2).sum())
            rss_error = 4 * reach * rounding * factor.inverse_norm * np.sqrt(rss)
            errors = ErrorEstimate(
                relative(error, size).max(), relative(rss_error, rss).max(), False
            )
            is_done = errors[0] <= tolerance and errors[1] <= RSS_TOLERANCE
            if is_done or not may_refine or step + 1 == _MAX_STEPS:
                break
            coefficients, fitted = self._combine_exactly(multipliers)
            rhs = y - fitted - residuals + pivot_residual[:, None]

        if not (errors.meets_tolerance or self.options.precision == "double"):
            return None

        x_pivot, y_pivot = self.x_pivot, self.y_pivot
        parameters = DoubleDouble.zeros(len(targets), self.n + 1)
        parameters[:, :-1] = coefficients
        parameters[:, -1] = y_pivot.low[targets] - pivot_residual - coefficients.high @ x_pivot.low
        shift = np.concatenate([x_pivot.high, [0.0], y_pivot.high])
        moved = y if self.pivot is not None else y - y[:, [int(self.weights.argmax())]]
        squares = self._norms_of(moved.high, centred=True) ** 2 + self.within_rss[targets]
        scaling = ShiftScale(shift, np.ones(len(shift)))
        return Solution(
            *unscaled(scaling, targets, parameters, rss, squares, self.norms),
            rank=self.rank,
            n_rows=self.rows.count_present(),
            condition=factor.condition,
            solver="dual cholesky" + " + refinement" * (step > 0),
            error_estimate=None if errors.meets_tolerance else errors,
        )
