"""`Demeaning`: the effects of each column, found as precisely as the fit needs them.

An error in the effects adds a combination of their dummies to a column, which is orthogonal to the
exact demeaned columns. So it enters the slopes squared, and only robust errors at first order.
"""

import math

import numpy as np

from fastreg._backends.cpu import levels
from fastreg._base.arrays import Floats, Integers, row_norms, runs
from fastreg._base.tolerances import (
    LEAST_COEFFICIENT_NORM,
    MAX_INVERSE_ERROR,
    NOISE_MARGIN,
    PLAIN_UNIT,
    ROUNDING_LEVEL,
    SAFE_SQUARE,
)
from fastreg._data.bad_cells import check_cells
from fastreg._data.kinds.demeaned import demeaned
from fastreg._data.rows import Rows
from fastreg._data.shift_scale import ShiftScale
from fastreg._linalg.absorb.equations import LevelEquations
from fastreg._linalg.absorb.factors import Factors
from fastreg._linalg.column_stats import ColumnStats, ColumnSums
from fastreg._linalg.direct.cholesky import Cholesky
from fastreg._linalg.direct.error_bounds import first_iterate, relative
from fastreg._linalg.gram import Gram
from fastreg._linalg.normal_equations import NormalEquations
from fastreg._linalg.problem import Problem
from fastreg._linalg.recenter import recenter_and_rescale
from fastreg._linalg.solution import LEVEL, RSS, ErrorEstimate, Solution
from fastreg._native.fitting import sample_slice

_MOST_REFINEMENTS = 4

_CACHED_CELLS = 1 << 15


def _column_norms(table: Floats, weights: Floats, width: int) -> Floats:
    """Return the weighted norms of a table's first columns, whatever their magnitudes."""
    parts = runs(len(table), _CACHED_CELLS // table.shape[1])
    squares = sum(weights[part] @ np.square(table[part]) for part in parts)
    norms: Floats = np.sqrt(squares)[:width]
    for column in np.flatnonzero(~((norms > 1 / SAFE_SQUARE) & (norms < SAFE_SQUARE))):
        if peak := np.abs(table[:, column]).max():
            norms[column] = peak * np.sqrt(weights @ (table[:, column] / peak) ** 2)
    return norms


class Demeaning:
    """The demeaned rows of a problem, as `problem`, and their Gram matrix in float64, as `gram`.

    Attributes
    ----------
    effects : array of shape (levels + 1, pitch)
        Those of ``[X, 1, Y]``, about an origin that is in the last row.
    errors : array
        For each column, the root mean square of the error that the effects leave in it.
    """

    @np.errstate(all="ignore")
    def __init__(self, given: Problem, factors: Factors) -> None:
        self._given, self._factors, rows = given, factors, given.rows
        self.effects = self._level_sums(rows, centering := given.centering())
        weights = self.effects[:-1, rows.x.shape[1]].copy()
        self._equations = LevelEquations(factors, weights, given.threads)
        self._total = weights[factors.levels_of(0)].sum()
        self.effects[-1, : rows.width] = centering.shift
        self._update(self.effects[:-1], self._sample_spreads(centering.shift))
        for _ in range(_MOST_REFINEMENTS):
            if self.has_converged or self._is_precise_enough():
                break
            sums = self._level_sums(self.problem.rows, ShiftScale.identity(rows))
            self._update(sums[:-1], self._spreads(), is_correction=True)

    def _sample_spreads(self, origin: Floats) -> Floats:
        """Return how far the cells of a few rows lie from the origin."""
        sample = self._given.rows.slice_rows(sample_slice(self._given.rows))
        x, y, _ = sample.to_numpy(sample.present())
        spreads: Floats = np.abs(np.c_[x, np.ones(len(x)), y] - origin).sum(axis=0) / max(len(x), 1)
        return spreads

    def _spreads(self) -> Floats:
        """Return the root mean square of each demeaned column."""
        spreads: Floats = np.sqrt(self.gram.squares() / self.gram.weight) / self.gram.scaling.scale
        return spreads

    def _level_sums(self, rows: Rows, scaling: ShiftScale) -> Floats:
        factors = self._factors
        sums = levels.zero_table(factors.starts[-1] + 1, rows.width)
        levels.level_sums(rows, scaling, factors.codes, factors.weights, sums)
        if not np.isfinite(sums[factors.starts[-2] :, : rows.width]).all():
            check_cells(self._given.rows)
            raise ValueError("The sums of X or y by level overflow float64. Rescale X and y.")
        return sums

    def _typical_sizes(self, table: Floats) -> Floats:
        """Return a bound on the root mean square, over the rows, of all their effects' sizes."""
        norms = _column_norms(table, self._equations.weights, self._given.rows.width)
        return norms * math.sqrt(len(self._factors.sizes) / self._total)

    def _update(self, sums: Floats, spreads: Floats, is_correction: bool = False) -> None:
        """Solve for the effects or a correction of them, and take the Gram matrix."""
        rows, factors = self._given.rows, self._factors
        left, gains = self._equations.solve(sums, spreads * np.sqrt(self._total))
        sizes = self._typical_sizes(sums)
        rounding = PLAIN_UNIT * np.sqrt(factors.counts.max()) * gains * sizes
        if is_correction:
            self.effects[:-1] += sums
            sizes = self._typical_sizes(self.effects[:-1])
        self._floors = PLAIN_UNIT * sizes  # The effects themselves are rounded.
        self.errors = left / np.sqrt(self._total) + rounding + self._floors
        self.errors[rows.x.shape[1]] = 0.0

        subtracted = sizes + np.abs(self.effects[-1, : rows.width])
        self.problem = self._given.with_rows(
            demeaned(rows, factors.codes, self.effects, subtracted)
        )
        first = self.problem.gram(ShiftScale.identity(rows))
        self.gram = recenter_and_rescale(self.problem, first)

    @property
    def has_converged(self) -> bool:
        """Whether the effects are as precise as float64 can hold them."""
        return bool((self.errors <= 2 * self._floors + PLAIN_UNIT * self._spreads()).all())

    def _error_norms(self, gram: Gram, lines: Integers | slice = slice(None)) -> Floats:
        scaled: Floats = self.errors[lines] * gram.scaling.scale
        return scaled * math.sqrt(gram.given_weight * gram.scaling.weight_scale)

    def _is_precise_enough(self) -> bool:
        """Return whether the errors are too small to show in the rank or in standard errors."""
        equations, errors = NormalEquations(self.gram, False), self._error_norms(self.gram)
        factor, n = Cholesky(equations, 0.0, ROUNDING_LEVEL), equations.n
        fits = first_iterate(factor, np.arange(n + 1, len(errors)))
        of_x = np.hypot.reduce(errors[:n] / equations.norms[:n]) * np.sqrt(factor.inverse_norm)
        of_residuals = errors[n + 1 :] + fits.size(errors)
        is_small = of_residuals <= MAX_INVERSE_ERROR * np.sqrt(fits.rss - fits.rss_error)
        return bool(len(factor.basis) == n and of_x <= MAX_INVERSE_ERROR and is_small.all())

    @np.errstate(all="ignore")
    def error_of(self, solution: Solution, lines: Integers | slice) -> ErrorEstimate:
        """Return what the effects' errors do to a fit on some columns of ``[X, 1, Y]``."""
        gram = solution.gram
        assert gram
        columns, errors = ColumnStats(ColumnSums.of(gram), False), self._error_norms(gram, lines)
        n, norms, (_, scale, weight_scale) = columns.n, columns.norms, gram.scaling
        is_noise = norms <= ROUNDING_LEVEL * columns.uncentred
        coef = solution.table[:LEVEL].T / scale[:n] * scale[n + 1 :, None]
        of_x = np.hypot.reduce(np.where(is_noise, 0.0, errors / norms)[:n])
        of_residuals = (errors[n + 1 :] + row_norms(coef * errors[:n])) * ~is_noise[n + 1 :]
        sizes = np.maximum(row_norms(coef * norms[:n]), LEAST_COEFFICIENT_NORM * norms[n + 1 :])
        of_coef = relative(solution.condition**2 * of_x * of_residuals, sizes)

        residuals = np.sqrt(solution.table[RSS] * weight_scale) * scale[n + 1 :]
        terms = columns.uncentred[n + 1 :] + row_norms(coef * columns.uncentred[:n])
        is_rounding = residuals <= NOISE_MARGIN * PLAIN_UNIT * terms
        of_rss = np.where(is_rounding, 0.0, relative(of_residuals, residuals) ** 2)
        return ErrorEstimate(float(of_coef.max()), float(of_rss.max()), False)
