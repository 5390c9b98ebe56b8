"""Solutions with estimates of their errors, and the promise that these are held to.

csrc/fit.c has the same estimates for the fits that it takes.
"""

from dataclasses import dataclass

import numpy as np

from fastreg._base.arrays import Floats, Integers
from fastreg._base.double_double import DoubleDouble, Numbers, rounded
from fastreg._base.tolerances import LEAST_COEFFICIENT_NORM, ROUNDING_LEVEL
from fastreg._linalg.cholesky import Cholesky
from fastreg._linalg.normal_equations import NormalEquations


def row_norms(matrix: Floats) -> Floats:
    """Return the norm of each row."""
    norms: Floats = np.sqrt(np.einsum("ij,ij->i", matrix, matrix))
    return norms


def relative(error: Floats, size: Floats) -> Floats:
    """Divide, with 0 for no error at all and infinity for NaN."""
    ratios = np.where(error == 0, 0.0, error / np.maximum(size, 0.0))
    return np.where(np.isnan(ratios), np.inf, ratios)


def dot_rows(a: Numbers, b: Numbers) -> Numbers:
    """Return the sums of ``a * b`` along the last axis."""
    products = a * b
    return products.sum() if isinstance(products, DoubleDouble) else products.sum(axis=-1)


@dataclass
class Iterate:
    """The fits of some columns of ``[X, 1, Y]`` on a basis, with a row each.

    In the fit of a feature, its own parameter is -1. That makes the parameters a null vector.
    `error` is the norm of the coefficients' error times the factor's scales.
    """

    columns: Integers
    parameters: DoubleDouble
    error: Floats
    rss: Floats
    rss_error: Floats
    refined: bool = False

    @property
    def coefficients(self) -> Floats:
        """The rounded parameters without the constant."""
        return self.parameters.high[:, :-1]

    def size(self, norms: Floats) -> Floats:
        """Return the norms of the coefficients times some norms of the columns."""
        return row_norms(self.coefficients * norms[: self.coefficients.shape[1]])

    def coefficient_errors(self, equations: NormalEquations) -> Floats:
        """Return the errors as the promise measures them."""
        least = LEAST_COEFFICIENT_NORM * equations.norms[self.columns]
        return relative(self.error, np.maximum(self.size(equations.norms), least))

    def rss_errors(self, level: Floats) -> Floats:
        """Return the relative errors of `rss`, or 0 where the residuals are below a level."""
        is_negligible = self.rss + self.rss_error <= level**2
        return np.where(is_negligible, 0.0, relative(self.rss_error, self.rss))

    def rounding_level(self, equations: NormalEquations) -> Floats:
        """Return the norm that rounding alone leaves of a y that is computed from X."""
        terms = equations.uncentred[self.columns] + self.size(equations.uncentred)
        level: Floats = 2 * ROUNDING_LEVEL * terms
        return level


def first_iterate(factor: Cholesky, columns: Integers) -> Iterate:
    """Fit some targets, or else some dependent features, from the equations alone."""
    equations, n = factor.equations, factor.equations.n
    are_features = bool((columns < n).all())
    rhs = equations.xx[columns] if are_features else equations.xy[columns - n - 1]
    coefficients = factor.solve(rhs)
    parameters = DoubleDouble.zeros(len(columns), n + 1)
    parameters[:, :n] = coefficients
    parameters[:, n] = equations.offsets[columns] - dot_rows(coefficients, equations.offsets[:n])

    root_penalty = row_norms(rounded(coefficients) * np.sqrt(factor.penalty.values))
    error_norm = equations.error_norms[columns] + row_norms(
        rounded(coefficients) * equations.error_norms[:n]
    )
    error_norm += root_penalty
    explained = dot_rows(coefficients, rhs + coefficients * factor.penalty.values)
    rss = rounded(equations.squares[columns] - explained)
    # In a total of chunks, the misfit between them magnifies the errors of their means.
    error_norm = np.maximum(error_norm, np.sqrt(np.maximum(rss, 0.0)))
    error = factor.sum_error * factor.inverse_norm * factor.amplification * error_norm
    rss_error = factor.sum_error * error_norm**2 + 2 * root_penalty * error
    if are_features:
        parameters[np.arange(len(columns)), columns] = -1.0
    return Iterate(columns, parameters, error, rss, rss_error)
