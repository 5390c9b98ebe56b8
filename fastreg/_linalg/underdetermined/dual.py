"""The dual form, for more features than rows, where the rows are clearly independent.

With an intercept, the heaviest row is subtracted from the others, which leaves rows D. Then
``coef = D' a``, where ``(D D' + alpha * (diag(1 / w) + 1 / w_heaviest)) a`` equals the differences
of y. Unlike centring, the subtraction is exact in double-double, and the system stays definite.
"""

from collections.abc import Iterator

import numpy as np

from fastreg._base.arrays import Array, Floats, Integers
from fastreg._base.double_double import DoubleDouble, Numbers
from fastreg._base.tolerances import (
    COEFFICIENT_TOLERANCE,
    EXTENDED_UNIT,
    LEAST_COEFFICIENT_NORM,
    MAX_CONTRACTION,
    PLAIN_RESOLUTION,
    PLAIN_UNIT,
    POLISH_TOLERANCE,
    ROUNDINGS,
    RSS_TOLERANCE,
    SAFE_SQUARE,
)
from fastreg._data.columns import check_matrix_for
from fastreg._data.options import Options
from fastreg._data.rows import Rows
from fastreg._data.shift_scale import ShiftScale
from fastreg._linalg.cholesky import one_norm, pivoted_cholesky
from fastreg._linalg.error_bounds import dot_rows, relative, row_norms
from fastreg._linalg.gram import Problem, is_worth_polishing, symmetric
from fastreg._linalg.outcome import Outcome
from fastreg._linalg.solution import ErrorEstimate
from fastreg._linalg.underdetermined.repeated_rows import Distinct
from fastreg._native import algebra

_BLOCK_CELLS = 1 << 19
_MIN_BLOCK_FEATURES = 1024  # Fewer would cost more to add to the m x m sums than to multiply.
_MAX_STEPS = 12
_SUM_ERROR = ROUNDINGS * PLAIN_UNIT


class _ScaledFactor:
    """The Cholesky factor of a matrix scaled to a unit diagonal."""

    def __init__(self, matrix: Floats) -> None:
        self.scales = np.sqrt(matrix.diagonal())
        scaled = matrix / self.scales / self.scales[:, None]
        self.lower = algebra.cholesky(scaled) if np.isfinite(scaled).all() else None
        self.inverse_norm = np.inf if self.lower is None else algebra.inverse_norm(self.lower)
        self.condition = float(np.sqrt(one_norm(scaled) * self.inverse_norm))
        self.contraction = _SUM_ERROR * self.inverse_norm

    def solve(self, rhs: Floats) -> Floats:
        assert self.lower is not None
        return algebra.cholesky_solve(self.lower, rhs / self.scales) / self.scales


class Dual:
    """The products of the rows of positive weight, taken a block of features at a time."""

    def __init__(self, problem: Problem, distinct: Distinct, options: Options) -> None:
        present, weights, self.given_y, self.scatter = distinct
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
        check_matrix_for(problem.rows.raw_x, count, count, "Use fewer rows")
        self.products, self.norms = np.zeros((count, count)), np.empty(self.n)
        for features, block in self._plain_blocks():
            self.norms[features] = self._norms(block, options.fit_intercept)
            if count:
                self.products += self._products_of(block)
        self.products = symmetric(self.products)
        self.y = self._exact_differences(self.given_y)
        self.unpenalised = _ScaledFactor(self.products)

    def _blocks(self, cells: int) -> Iterator[slice]:
        step = max(cells // max(len(self.others), 1), _MIN_BLOCK_FEATURES)
        return (slice(first, first + step) for first in range(0, self.n, step))

    def _plain_blocks(self) -> Iterator[tuple[slice, Floats]]:
        """Yield some features, and their columns of D in float64."""
        return (
            (part, self._differences(self.rows.x[:, part])) for part in self._blocks(_BLOCK_CELLS)
        )

    def _products_of(self, block: Floats) -> Floats:
        """Return the lower triangle of the products of a block's rows."""
        transposed, (_, backend, threads) = Rows(block.T, block.T[:, :0], None), self.problem
        return backend.moments(transposed, ShiftScale.identity(transposed), threads)[0][:-1, :-2]

    def _pivot_row(self, cells: Numbers) -> DoubleDouble:
        if self.pivot is None:
            return DoubleDouble.zeros(cells.shape[1])
        return DoubleDouble.exactly(cells[self.pivot])

    def _exact_differences(self, cells: Numbers) -> DoubleDouble:
        return DoubleDouble.exactly(cells[self.others]) - self._pivot_row(cells)

    def _differences(self, cells: Array) -> Floats:
        if cells.dtype.kind in "iu" and cells.itemsize == 8:
            return self._exact_differences(cells).high
        block: Floats = cells[self.others].astype(np.float64, copy=False)
        block -= self._pivot_row(cells).high
        return block

    def _totals_and_squares(self, differences: Floats) -> tuple[Floats, Floats]:
        squares = np.einsum("i,ij,ij->j", self.weights, differences, differences)
        return np.einsum("i,ij->j", self.weights, differences), squares

    def _norms(self, differences: Floats, centred: bool) -> Floats:
        totals, squares = self._totals_and_squares(differences)
        norms: Floats = np.sqrt(
            np.maximum(squares - (totals * centred) ** 2 / self.total_weight, 0.0)
        )
        return norms

    def is_in_range(self) -> bool:
        """Return whether all values are finite, and far from overflow and underflow."""
        y_peaks = np.abs(self.y.high).max(axis=0, initial=0.0)
        magnitudes = [self.products.diagonal(), self.weights**2, y_peaks[y_peaks != 0] ** 2]
        squares = np.concatenate([*magnitudes, [self.total_weight**2]])
        pivots = (self._pivot_row(cells).high for cells in (self.rows.x, self.given_y))
        return bool(
            ((squares > 1 / SAFE_SQUARE) & (squares < SAFE_SQUARE)).all()
            and all((row**2 < SAFE_SQUARE).all() for row in pivots)
        )

    def rows_are_surely_independent(self) -> bool:
        """Return whether every combination of rows is well above the rounding of X's cells."""
        factor, pivot_row = self.unpenalised, self._pivot_row(self.rows.x).high
        uncentred = len(self.others) + 4 * (pivot_row @ pivot_row) * (factor.scales**-2).sum()
        is_clear = 4 * self.options.rank_tolerance**2 * uncentred * factor.inverse_norm < 1
        return bool(is_clear and factor.contraction < MAX_CONTRACTION)

    def rank(self) -> int:
        """Return the rank as far as plain products tell."""
        if self.rows_are_surely_independent():
            return len(self.others)
        resolution = max(np.sqrt(PLAIN_RESOLUTION), self.options.rank_tolerance)
        return len(pivoted_cholesky(self.products, resolution * self.unpenalised.scales)[1])

    def _combine(self, multipliers: Floats) -> Floats:
        return np.hstack([multipliers @ block for _, block in self._plain_blocks()])

    def _combine_exactly(self, multipliers: DoubleDouble) -> tuple[DoubleDouble, DoubleDouble]:
        """Return the coefficients ``D' a``, and their fit ``D D' a``."""
        coefficients = DoubleDouble.zeros(multipliers.shape[0], self.n)
        fitted = DoubleDouble.zeros(*multipliers.shape)
        for features in self._blocks(_BLOCK_CELLS):
            block = self._exact_differences(self.rows.x[:, features])
            coefficients[:, features] = part = algebra.extended_products(multipliers, block.T)
            fitted = fitted + algebra.extended_products(part, block)
        return coefficients, fitted

    def _residuals(
        self, multipliers: DoubleDouble, alpha: float
    ) -> tuple[DoubleDouble, DoubleDouble]:
        """Return the residuals of the other rows, and that of the pivot."""
        others, total = multipliers * alpha / self.weights, multipliers.sum() * alpha
        return others, total * 0.0 if self.pivot is None else -total / self.pivot_weight

    def solve(self, alpha: float, targets: Integers) -> Outcome | None:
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
        is_small = may_refine and is_worth_polishing(self.rows)
        tolerance = POLISH_TOLERANCE if is_small else COEFFICIENT_TOLERANCE
        least = LEAST_COEFFICIENT_NORM * self._norms(y.high.T, self.pivot is not None)
        multipliers, left = DoubleDouble.zeros(*y.shape), y
        coefficients = DoubleDouble.zeros(len(targets), self.n)
        for step in range(_MAX_STEPS):
            change = factor.solve(left.high)
            multipliers, coefficients = multipliers + change, coefficients + self._combine(change)
            residuals, pivot_residual = self._residuals(multipliers, alpha)
            rss = dot_rows(residuals.high**2, self.weights)
            rss += self.scatter[targets]
            rss += pivot_residual.high**2 * (0.0 if self.pivot is None else self.pivot_weight)

            rounding = _SUM_ERROR * row_norms(change * factor.scales)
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
            left = y - fitted - residuals + pivot_residual[:, None]

        x_pivot, y_pivot = (self._pivot_row(cells) for cells in (self.rows.x, self.given_y))
        parameters = DoubleDouble.zeros(len(targets), self.n + 1)
        parameters[:, : self.n] = coefficients
        parameters[:, self.n] = (
            y_pivot.low[targets] - pivot_residual - coefficients.high @ x_pivot.low
        )
        shift = np.concatenate([x_pivot.high, [0.0], y_pivot.high])
        metadata = y if self.pivot is not None else y - y[:, [int(self.weights.argmax())]]
        return Outcome(
            targets,
            ShiftScale(shift, np.ones(len(shift))),
            parameters,
            rss,
            self._norms(metadata.high.T, centred=True) ** 2 + self.scatter[targets],
            self.norms,
            factor.condition,
            "dual cholesky" + " + refinement" * (step > 0),
            errors,
        )
