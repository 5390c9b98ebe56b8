"""More features than rows, where the dual form fails.

That form mixes the columns in their own units, so it cannot take dependent rows or columns of very
different scale. Here a basis of at most m columns is picked, and both y and all other
columns are regressed on it. That costs far more, but does not depend on units.
"""

import numpy as np
from scipy.linalg import qr

from fastreg._base.arrays import Array, Integers, row_norms
from fastreg._base.double_double import DoubleDouble, dot_rows
from fastreg._base.limits import check_work_matrix
from fastreg._base.tolerances import (
    EXTENDED_UNIT,
    FLOAT64_TOLERANCE,
    LEAST_COEFFICIENT_NORM,
    ROUNDINGS,
)
from fastreg._data.matrix import DesignMatrix
from fastreg._data.options import Options
from fastreg._data.rows import Rows
from fastreg._data.shift_scale import exponents_of
from fastreg._linalg.direct import rank
from fastreg._linalg.direct.adaptive import AdaptiveSolver
from fastreg._linalg.direct.error_bounds import Iterate, relative
from fastreg._linalg.direct.finish import unscaled
from fastreg._linalg.direct.min_norm import Dependence, solve_with_identity
from fastreg._linalg.normal_equations import NormalEquations
from fastreg._linalg.problem import Problem
from fastreg._linalg.solution import ErrorEstimate, Solution
from fastreg._native import algebra

# The other columns may leave this many times their noise, since plain arithmetic picks the basis.
_SPAN_MARGIN = 64


def _candidates(x: Array, options: Options) -> Integers:
    """Pick as many columns as the rank could be, the most independent first."""
    cells = DoubleDouble.exactly(x)
    cells = cells.ldexp(-np.frexp(np.abs(cells.high).max(axis=0))[1])
    shifted = (cells[1:] - cells[0]).high if options.fit_intercept else cells.high
    noise = np.maximum(
        options.rank_tolerance * row_norms(cells.high.T), FLOAT64_TOLERANCE * row_norms(shifted.T)
    )
    if len(shifted) == 0:
        return np.arange(1)
    scaled = shifted / np.where(noise > 0, noise, 1.0)
    # With the largest rows first, pivoted QR keeps what the small ones say.
    order = qr(scaled[np.argsort(-row_norms(scaled))], mode="r", pivoting=True)[1]
    return np.sort(order[: len(shifted)]).astype(np.int64)


class ColumnBasis:
    """A basis of the columns, and all other columns in terms of it."""

    def __init__(self, problem: Problem, options: Options) -> None:
        self.problem, x, n = problem, problem.rows.x.to_numpy(), problem.rows.x.shape[1]
        check_work_matrix(len(x), n, "Use fewer columns, scale them alike, drop repeated rows", 2)
        candidates = _candidates(x, options)
        first = self._solver_of(candidates, x[:, :0], options).solve(0.0, np.arange(0))
        basis = np.sort(candidates[first.dependence.basis])
        others = np.setdiff1d(np.arange(n), basis)
        self.options = options._replace(rank_tolerance=0.0, tolerance_was_given=False)

        solver = self._solver_of(basis, x[:, others], self.options)
        fits = solver.solve(0.0, np.arange(len(others)), polish=True)
        equations = fits.equations
        noise = np.maximum(
            options.rank_tolerance * equations.uncentred, FLOAT64_TOLERANCE * equations.error_norms
        )
        noise = np.hypot(noise[fits.columns], fits.size(noise))
        is_spanned = (fits.rss <= (_SPAN_MARGIN * noise) ** 2).all()
        self.is_unsure = bool(first.rank_is_unsure or fits.rank_is_unsure or not is_spanned)
        self.error = fits.errors().coefficient_error
        residuals = np.sqrt(np.maximum(fits.rss, 0.0)) * (not fits.factor.spans_the_rows)

        # Where each column of X stands among those of the solver.
        place = np.empty(n, np.int64)
        place[basis], place[others] = np.arange(len(basis)), fits.columns
        self.shift, self.scale = equations.scaling.shift[place], equations.scaling.scale[place]
        self.offsets = DoubleDouble.exactly(equations.offsets)[place]
        if options.precision != "double":
            self.offsets = self._exact_offsets(equations)
        self.dependence = Dependence(
            basis,
            others,
            fits.parameters[:, :-1],
            rank.zero_thresholds(fits, noise),
            fits.error.copy(),
            equations.norms[place],
            exponents_of(self.scale),
        )
        # How far the residuals that are left out could move a ridge fit, per residual over alpha.
        bits = -2 * exponents_of(self.scale[others]) - exponents_of(equations.scaling.weight_scale)
        self.left_out = np.ldexp(residuals * equations.norms[fits.columns], bits).sum()
        self.dependence.prefer_large_columns(DoubleDouble.zeros(0, len(basis)))
        self.solver = self._solver_of(self.dependence.basis, problem.rows.y, self.options)

    def _exact_offsets(self, equations: NormalEquations) -> DoubleDouble:
        """Return the means of X less the shifts, for an intercept that is rounded last."""
        x = self.problem.rows.x.to_numpy()
        if not equations.fit_intercept:
            return DoubleDouble.zeros(x.shape[1])
        cells = DoubleDouble.exactly(x.T).ldexp(exponents_of(self.scale)[:, None])
        weights = self.problem.rows.weight_vector()[None]
        exact_weights = DoubleDouble.exactly(weights * equations.scaling.weight_scale)
        totals = algebra.extended_products(exact_weights, cells - self.shift[:, None])
        return totals[0] / exact_weights.sum()

    def _solver_of(
        self, columns: Integers, y: Array | DesignMatrix, options: Options
    ) -> AdaptiveSolver:
        x, _, weights = self.problem.rows
        rows = Rows.of(x.to_numpy()[:, columns], y, weights)
        return AdaptiveSolver(self.problem.with_rows(rows), options)

    def _shrink(self, fits: Iterate, alpha: float) -> DoubleDouble:
        """Turn least-squares fits on the basis into ridge fits, and return those in user units.

        With T for the entries, a fit g on the basis spreads to a norm of ``g' (I + T'T)^-1 g``.
        """
        equations = self.solver.extended
        r, bits = equations.n, exponents_of(equations.scaling.scale)
        identity = DoubleDouble.exactly(np.eye(r))
        metric = solve_with_identity(self.dependence.user_entries().T, identity)
        fraction, alpha_bits = np.frexp(alpha)
        root_bits = bits[:r] + exponents_of(equations.scaling.weight_scale) // 2
        # Scale to a diagonal near 1, since the penalty alone might overflow.
        down = np.maximum(np.frexp(equations.norms[:r])[1], root_bits + alpha_bits // 2)
        pairs = root_bits - down
        matrix = equations.xx.ldexp(-down - down[:, None])
        matrix = matrix + (metric * fraction).ldexp(alpha_bits + pairs + pairs[:, None])
        lower, order = algebra.extended_cholesky(matrix)
        rhs, shrunk = equations.xy[fits.columns - r - 1], DoubleDouble.zeros(len(fits.columns), r)
        shrunk[:, order] = algebra.extended_solve(lower, rhs.ldexp(-down)[:, order])

        rounding = ROUNDINGS * EXTENDED_UNIT * fits.factor.amplification**2
        scales = np.sqrt(matrix.high.diagonal())
        error_norm = equations.error_norms[fits.columns] + row_norms(shrunk.high * scales)
        inverse_norm = algebra.inverse_norm(lower.high / scales[order, None])
        fits.error = rounding * error_norm * (inverse_norm if len(order) == r else np.inf)

        # The rss is the least one plus what shrinking loses, or else comes from the Gram matrix.
        ridge = shrunk.ldexp(-down)
        lost = fits.parameters[:, :r] - ridge
        by_loss = fits.rss + dot_rows(algebra.extended_products(lost, equations.xx), lost).high
        loss_error = fits.rss_error + rounding * row_norms(lost.high * equations.norms[:r]) ** 2
        explained = dot_rows(2 * rhs - algebra.extended_products(ridge, equations.xx), ridge)
        by_sums, sums_error = equations.squares[fits.columns] - explained, rounding * error_norm**2
        fits.rss = np.where(loss_error < sums_error, by_loss, by_sums.high)
        fits.rss_error = np.minimum(loss_error, sums_error)
        fits.parameters[:, :r] = ridge
        return shrunk.ldexp(bits[:r] - down - bits[fits.columns][:, None])

    def solve(self, alpha: float, targets: Integers) -> Solution:
        """Fit the targets that share an alpha."""
        fits = self.solver.solve(0.0, targets, polish=True)
        equations = fits.equations
        r, scaling = equations.n, equations.scaling
        y_bits = exponents_of(scaling.scale[fits.columns])[:, None]
        on_basis = fits.parameters[:, :r].ldexp(exponents_of(scaling.scale[:r]) - y_bits)
        if alpha:
            on_basis = self._shrink(fits, alpha)
        errors = fits.errors()
        coefficients = self.dependence.spread(on_basis).ldexp(y_bits - self.dependence.exponents)

        parameters = DoubleDouble.zeros(len(targets), len(self.scale) + 1)
        parameters[:, :-1] = coefficients
        y_offsets = (
            equations if self.options.precision == "double" else self.solver.extended
        ).offsets
        parameters[:, -1] = y_offsets[fits.columns] - dot_rows(coefficients, self.offsets)
        least = LEAST_COEFFICIENT_NORM * equations.norms[fits.columns]
        size = np.maximum(row_norms(coefficients.high * self.dependence.norms), least)
        moved = self.dependence.spread_error(coefficients.high, fits.error, self.dependence.basis)
        if alpha and self.left_out:
            moved += self.left_out / alpha * np.sqrt(np.maximum(fits.rss, 0.0))
        error = max(float(relative(moved, size).max()), self.error)
        is_unsure = self.is_unsure or errors.rank_is_unsure or len(fits.dependence.basis) < r
        errors = ErrorEstimate(error, errors.rss_error, is_unsure)
        scaling = scaling._replace(
            shift=np.append(self.shift, scaling.shift[r:]),
            scale=np.append(self.scale, scaling.scale[r:]),
        )
        squares = equations.centred_squares[fits.columns]
        return Solution(
            *unscaled(scaling, targets, parameters, fits.rss, squares, self.dependence.norms),
            rank=r,
            n_rows=equations.n_rows,
            condition=fits.factor.condition,
            solver=f"column basis, {fits.steps}",
            error_estimate=None if errors.meets_tolerance else errors,
        )
