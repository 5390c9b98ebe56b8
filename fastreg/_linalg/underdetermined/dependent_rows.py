"""Rows that are combinations of others, in a wide fit with no penalty.

Their null vectors span the residuals. Once those are taken from y, a basis of the rows fits the
rest exactly. All is in float64, so the result is exact for an X that is off by some roundings.
"""

from typing import NamedTuple

import numpy as np

from fastreg._base.arrays import Floats, Integers, row_norms
from fastreg._base.tolerances import FLOAT64_TOLERANCE, PLAIN_UNIT
from fastreg._linalg.underdetermined.row_products import RowProducts, ScaledFactor

# Subtracting a pivot that is this many times larger than a row would round too much of it away.
_MAX_PIVOT_RATIO = 100

_MAX_STEPS = 4

# Beyond this ratio of dependent rows to the basis, its condition says too little of that of X. Then
# an eigenvalue that is so many times its error is asked.
_MOST_LEFT_OUT, _EIGEN_MARGIN = 0.25, 1000


class DependentRows(NamedTuple):
    """The products of a `basis` of the rows, and what is left of the weighted rows' space.

    `u_null` has orthonormal columns, for a weighted X whose columns are off by the share `error`.
    `inverse_square` bounds 1 over the least squared singular value of that X.
    """

    basis: RowProducts
    factor: ScaledFactor
    u_null: Floats
    error: float
    inverse_square: float

    def residuals(self, y: Floats) -> Floats:
        """Return those of (p, rows) targets."""
        roots = np.sqrt(self.basis.weights)
        residuals: Floats = (y * roots) @ self.u_null @ self.u_null.T / roots
        return residuals

    def coefficient_errors(self, coefficients: Floats, rss: Floats) -> Floats:
        """Bound the norms of their errors, as the perturbation theory of least squares does."""
        change, inverse = self.error * np.linalg.norm(self.basis.norms), self.inverse_square**0.5
        errors: Floats = change * inverse * (row_norms(coefficients) + inverse * np.sqrt(rss))
        return errors


def _column_norms(products: RowProducts, scales: Floats) -> Floats | None:
    """Return the norms of the columns of X and of D, with each row over its scale.

    So no huge row can excuse the others. Return None if the pivot is such a row.
    """
    x, listed = products.problem.rows.x, products.listed[products.others]
    factors, squares = scales[None] ** -2, np.zeros((2, products.n))
    row_squares = np.zeros(len(listed))
    for features, block, _ in x.row_differences(listed, None):
        squared = block.squared()
        squares[0, features] = products.rmatvec(squared, factors)[0]
        row_squares += products.rmatvec(squared.transposed(), np.ones((1, block.shape[1])))[0]
    if ((row_squares > 0) & (scales**2 > _MAX_PIVOT_RATIO**2 * row_squares)).any():
        return None
    for features, block, _ in products.blocks():
        squares[1, features] = products.rmatvec(block.squared(), factors)[0]
    return np.sqrt(squares)


def _null_vectors(products: RowProducts, basis: Integers, factor: ScaledFactor) -> Floats | None:
    """Regress each other row of D on the basis, and refine that as far as float64 goes."""
    dependent = np.setdiff1d(np.arange(len(products.matrix)), basis)
    nulls = np.zeros((len(dependent), len(products.matrix)))
    nulls[np.arange(len(dependent)), dependent] = 1.0
    nulls[:, basis] = -factor.solve(products.matrix[np.ix_(dependent, basis)])
    for step in range(_MAX_STEPS):
        gradient = np.zeros(nulls.shape)
        for part, differences, left in products.combinations(nulls):
            gradient[part] += products.rmatvec(differences.block.transposed(), left)
        nulls[:, basis] -= factor.solve(gradient[:, basis])
        if factor.contraction ** (step + 2) < PLAIN_UNIT:
            return nulls
    return None


def _is_confirmed(products: RowProducts, nulls: Floats, tolerance: float) -> bool:
    """Return whether no combination of the null vectors leaves more of a column than its noise."""
    scales = np.sqrt(products.matrix.diagonal())
    scales[scales == 0] = scales.max()
    if (norms := _column_norms(products, scales)) is None:
        return False
    # The product with each null vector adds rounding errors of its own.
    noise = np.maximum(tolerance * norms[0], FLOAT64_TOLERANCE * np.sqrt(len(nulls)) * norms[1])
    orthonormal = np.linalg.qr((nulls * scales).T)[0].T / scales
    squares = np.zeros(products.n)
    for _, differences, left in products.combinations(orthonormal):
        squares[differences.columns] += np.einsum("ij,ij->j", left, left)
    return bool((np.sqrt(squares) <= noise).all())


def find_dependent_rows(
    products: RowProducts, basis: Integers, tolerance: float
) -> DependentRows | None:
    """Check that a basis of D's rows is independent, and spans the others."""
    if not 0 < len(basis) < len(products.matrix):
        return None
    factor = (kept := products.subset(basis)).factor(0.0)
    if not products.is_surely_independent(factor, tolerance):
        return None
    nulls = _null_vectors(products, basis, factor)
    if nulls is None or not _is_confirmed(products, nulls, tolerance):
        return None
    weighted = np.zeros((len(nulls), len(products.weights)))
    weighted[:, products.others] = nulls
    if products.pivot is not None:
        weighted[:, products.pivot] = -nulls.sum(axis=1)
    weighted /= np.sqrt(products.weights)
    u_null, triangle = np.linalg.qr(weighted.T / row_norms(weighted))
    error = FLOAT64_TOLERANCE / np.linalg.svd(triangle, compute_uv=False)[-1]

    inverse_square = kept.inverse_square(factor)
    if len(nulls) > _MOST_LEFT_OUT * len(basis):
        eigen = products.eigen(np.arange(len(products.listed)))
        if (least := eigen.values[len(basis) - 1]) > _EIGEN_MARGIN * eigen.error:
            inverse_square = min(inverse_square, 1 / least)
    return DependentRows(kept, factor, u_null, float(error), float(inverse_square))
