"""Pivoted Cholesky factors of the normal equations, which leave dependent columns out."""

import numpy as np

from fastreg._base.arrays import Floats, Integers
from fastreg._base.double_double import DoubleDouble, Numbers, rounded
from fastreg._base.tolerances import MAX_CONTRACTION, PLAIN_RESOLUTION, ROUNDINGS
from fastreg._linalg.normal_equations import NormalEquations
from fastreg._native import algebra

# Two bases give fits that differ by about the cells' noise. Where that is above this share of a
# column's norm, float64 pivots by it, as double-double does, so that both take the same basis.
_HARMLESS_NOISE = 1e-13


def pivoted_cholesky(
    matrix: Floats, noise: Floats, units: Floats | None = None
) -> tuple[Floats, Integers]:
    """Return the factor of the columns whose residuals exceed their noise, and their order.

    The next pivot has the largest residual in `units`, which by default are the noise.
    """
    noise = np.where(noise > 0, noise, 1.0)
    priorities = 1.0 if units is None else (noise / np.where(units > 0, units, noise)) ** 2
    lower, basis = algebra.pivoted_cholesky(matrix / noise / noise[:, None], priorities)
    return lower * noise[basis, None], basis


def one_norm(matrix: Floats) -> float:
    """Return the 1-norm of a matrix with a unit diagonal, or 1 if it is empty."""
    return float(np.abs(matrix).sum(axis=0).max(initial=1.0))


class Cholesky:
    """The factor for one alpha, as precise as the equations.

    A column with a penalty is left out only if the arithmetic cannot resolve it.

    Attributes
    ----------
    basis, dependent : array
        The columns that were taken and those that were not.
    spans_the_rows : bool
        Whether the basis is so large that any other column is exactly a combination of it.
    scales : array
        The roots of the diagonal. Errors are measured on coefficients times these.
    noise : array
        For each column, the norm of a change that could be due to rounding.
    contraction : float
        The most that a step of refinement leaves of the error.
    """

    def __init__(self, equations: NormalEquations, alpha: float, tolerance: float) -> None:
        n = equations.n
        self.equations, self.alpha, self.penalty = equations, alpha, equations.penalty(alpha)
        self.is_penalised = equations.units.penalised(n, alpha)
        self.tolerance = 0.0 if alpha and self.is_penalised.all() else tolerance
        tolerances = self.tolerance * ~self.is_penalised
        self.scales = np.hypot(equations.norms[:n], np.sqrt(self.penalty.values))
        matrix = equations.xx
        if alpha:
            matrix, diagonal = matrix.copy(), np.diag_indices(n)
            matrix[diagonal] = matrix[diagonal] + self.penalty.values

        error_norms = np.maximum(equations.error_norms[:n], self.scales)
        cell_noise = tolerances * equations.uncentred[:n]
        self._lower: Numbers
        if isinstance(matrix, DoubleDouble):
            self.noise = np.maximum(cell_noise, np.sqrt(ROUNDINGS * equations.unit) * error_norms)
            means = equations.means[:n] * equations.fit_intercept
            constant_noise = tolerances * np.sqrt(equations.weight) * means
            self._lower, self.basis = algebra.extended_cholesky(matrix, self.noise, constant_noise)
        else:
            self.noise = np.maximum(cell_noise, np.sqrt(PLAIN_RESOLUTION) * error_norms)
            units = np.maximum(cell_noise, _HARMLESS_NOISE * error_norms)
            self._lower, self.basis = pivoted_cholesky(matrix, self.noise, units)
        self.dependent = (np.bincount(self.basis, minlength=n) == 0).nonzero()[0]
        self.spans_the_rows = (
            not alpha and len(self.basis) + equations.fit_intercept == equations.n_rows
        )

        scales = self.scales[self.basis]
        scaled = rounded(matrix)[self.basis[:, None], self.basis] / scales / scales[:, None]
        self.inverse_norm = algebra.inverse_norm(self.lower / scales[:, None])
        self.condition = float(np.sqrt(one_norm(scaled) * self.inverse_norm))
        self.amplification = float((error_norms[self.basis] / scales).max(initial=1.0))
        self.sum_error = ROUNDINGS * equations.unit
        self.contraction = self.sum_error * self.inverse_norm * self.amplification**2

    @property
    def lower(self) -> Floats:
        """The factor of the basis, in float64."""
        return rounded(self._lower)

    def leaves_out_a_penalty(self) -> bool:
        """Return whether some column is left out in spite of its penalty."""
        return bool(self.is_penalised[self.dependent].any())

    def solve(self, rhs: Numbers) -> Numbers:
        """Solve for each of (k, n) right-hand sides, on the basis alone."""
        if isinstance(self._lower, DoubleDouble):
            solutions: Numbers = DoubleDouble.zeros(*rhs.shape)
            solutions[:, self.basis] = algebra.extended_solve(self._lower, rhs[:, self.basis])
        else:
            solutions = np.zeros(rhs.shape)
            lower = np.ascontiguousarray(self._lower)
            solutions[:, self.basis] = algebra.cholesky_solve(lower, rounded(rhs)[:, self.basis])
        return solutions

    def forward_solve(self, rhs: Numbers) -> Floats:
        """Return the (k, rank) solutions for the lower factor alone."""
        # The product cancels by the condition number, so it needs the precision of the factor.
        solutions = self.solve(rhs)[:, self.basis]
        if isinstance(solutions, DoubleDouble) and isinstance(self._lower, DoubleDouble):
            return algebra.extended_products(solutions, self._lower.T).high
        return rounded(solutions) @ self.lower

    def whitener(self) -> Floats:
        """Return an (n + 1, rank) matrix that turns the design into orthonormal centred columns."""
        from scipy.linalg import solve_triangular

        n, rank = self.equations.n, len(self.basis)
        whitener = np.zeros((n + 1, rank))
        if rank:  # SciPy 1.13 refuses an empty matrix.
            inverse = solve_triangular(self.lower, np.eye(rank), lower=True, check_finite=False)
            whitener[self.basis] = inverse.T
        whitener[n] = -rounded(self.equations.offsets[:n]) @ whitener[:n]
        return whitener

    def basis_is_surely_independent(self) -> bool:
        """Return whether every combination of the basis is well above the cells' rounding."""
        equations = self.equations
        ratios = equations.means[self.basis] / self.scales[self.basis] * equations.fit_intercept
        ratios *= ~self.is_penalised[self.basis]
        uncentred = 1 + 2 * equations.weight * (ratios @ ratios)
        uncentred += (equations.subtracted[self.basis] / self.scales[self.basis]).max(
            initial=0
        ) ** 2
        is_clear = 4 * self.tolerance**2 * uncentred * self.inverse_norm < 1
        return bool(is_clear and self.contraction < MAX_CONTRACTION)
