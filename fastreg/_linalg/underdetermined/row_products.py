"""`RowProducts`: the m x m products of the rows, from which a wide problem is solved.

With an intercept, the heaviest row is subtracted from the others, which leaves rows D. Unlike
centring, the subtraction is exact in double-double, and ``D D'`` stays definite.
"""

import copy
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastreg._backends.choice import is_gpu
from fastreg._base.arrays import Array, Floats, Integers, runs
from fastreg._base.double_double import DoubleDouble, Numbers
from fastreg._base.tolerances import (
    MAX_CONTRACTION,
    PLAIN_RESOLUTION,
    PLAIN_UNIT,
    SAFE_SQUARE,
    SUM_ERROR,
)
from fastreg._data.matrix import DesignMatrix, Differences, StoredMatrix
from fastreg._data.rows import Rows
from fastreg._data.shift_scale import ShiftScale
from fastreg._linalg.direct.cholesky import pivoted_cholesky
from fastreg._linalg.problem import Problem
from fastreg._linalg.target_batches import target_batches
from fastreg._native import algebra

# Square matrices are walked in strips of this many rows, to need no second matrix.
_STRIP_ROWS = 128

# A pass holds its sums several times over, so the BLAS adds the products of more rows in place.
_MOST_ROWS_IN_A_PASS = 1024

# The products are summed in two stages, so that their rounding errors hardly grow with the columns.
_BLOCKS_PER_FOLD = 8


def _mirror(matrix: Floats) -> None:
    """Copy the lower triangle to the upper one."""
    for strip in runs(len(matrix), _STRIP_ROWS):
        corner = matrix[strip, strip]
        corner[:] = np.tril(corner) + np.tril(corner, -1).T
        matrix[strip, strip.stop :] = matrix[strip.stop :, strip].T


def are_in_range(squares: Floats) -> bool:
    """Return whether some squares are far from overflow and underflow."""
    return bool(((squares > 1 / SAFE_SQUARE) & (squares < SAFE_SQUARE)).all())


def _inverse_norm(lower: Floats) -> float:
    """Estimate the 1-norm of the inverse of ``lower @ lower.T``.

    Hager's method starts from vectors that the difference of two equal rows is orthogonal to, so
    it can miss that by any factor. One more of its steps starts from the least pivot.
    """
    estimate = algebra.inverse_norm(lower)
    if len(lower):
        start = np.eye(1, len(lower), int(lower.diagonal().argmin()))
        column = algebra.cholesky_solve(lower, start)
        estimate = max(estimate, np.abs(algebra.cholesky_solve(lower, np.sign(column))).max())
    return float(estimate)


class ScaledFactor:
    """The Cholesky factor of a matrix scaled to a unit diagonal, made in that matrix's place."""

    def __init__(self, matrix: Floats) -> None:
        self.scales, norm = np.sqrt(matrix.diagonal()), np.float64(1)
        for strip in runs(len(matrix), _STRIP_ROWS):
            matrix[strip] /= self.scales * self.scales[strip, None]
            norm = np.maximum(norm, np.abs(matrix[strip]).sum(axis=1).max())
        self._lower = matrix
        is_definite = np.isfinite(norm) and algebra.cholesky_in_place(matrix)
        self.inverse_norm = _inverse_norm(matrix) if is_definite else np.inf
        self.condition = float(np.sqrt(norm * self.inverse_norm))
        self.contraction = SUM_ERROR * self.inverse_norm

    def solve(self, rhs: Floats) -> Floats:
        """Solve for each row of `rhs`."""
        scaled = np.divide(rhs, self.scales, order="C")
        solutions = algebra.cholesky_solve(self._lower, scaled, overwrite=True)
        solutions /= self.scales
        return solutions


class Eigen(NamedTuple):
    """The falling eigenvalues and the vectors of the products of weighted and centred rows.

    The eigenvalues have errors of about `error`. The intercept's own vector is left out.
    """

    values: Floats
    u: Floats
    error: float

    def relative_error(self, alpha: float) -> float:
        """Estimate that of a ridge fit."""
        return float(self.error / (self.values.min(initial=np.inf) + alpha))


class RowProducts:
    """``D D'`` for the `listed` rows of X, which have positive weights.

    Attributes
    ----------
    columns : array or None
        Those of X that are read, if many have no entries. All that has a length of `n` is for them.
    pivot : int or None
        The place among the listed rows of the one that is subtracted, if there is an intercept.
    others : array
        The places of the rows of D.
    norms : array
        Those of X's weighted columns, centred if there is an intercept.
    """

    def __init__(
        self, problem: Problem, listed: Integers, weights: Floats, fit_intercept: bool
    ) -> None:
        self.columns, x = problem.rows.x.without_empty_columns()
        problem = problem.with_rows(problem.rows._replace(x=x))
        self.problem, self.listed, self.weights = problem, listed, weights
        self.n, self.others = problem.rows.x.shape[1], np.arange(len(listed))
        self.pivot = int(weights.argmax()) if fit_intercept else None
        self.x_pivot = np.zeros(self.n)
        if self.pivot is not None:
            self.others = np.delete(self.others, self.pivot)
            self.x_pivot = problem.rows.x.to_numpy(listed[[self.pivot]])[0]
        cells = self.x_pivot.astype(np.float64, copy=False)
        self.pivot_square = float(np.einsum("j,j", cells, cells))

        count, own = len(self.others), weights[None, self.others]
        problem.rows.check_work_matrix(count, count, "Use fewer rows")
        self.matrix, self.norms = np.zeros((count, count)), np.zeros(self.n)
        folded: Floats | float = 0.0
        pending = 0
        for features, block, _ in self.blocks():
            squares = self.rmatvec(block.squared(), own)[0]
            if fit_intercept:
                squares -= self.rmatvec(block, own)[0] ** 2 / weights.sum()
            self.norms[features] = np.sqrt(np.maximum(squares, 0.0))
            if pending == _BLOCKS_PER_FOLD:
                folded += self.matrix
                self.matrix[:], pending = 0.0, 0
            self._add_products(block)
            pending += 1
            del block  # So that the next one can have its memory, which is quicker than new pages.
        self.matrix += folded
        _mirror(self.matrix)

    def _add_products(self, block: StoredMatrix) -> None:
        """Add those of a block's rows to the lower triangle."""
        is_large = len(block) > _MOST_ROWS_IN_A_PASS and not is_gpu(self.problem.backend.NAME)
        if is_large and block.native_array is not None:
            algebra.add_row_products(block.native_array, self.matrix)
        else:
            rows = Rows.of(block.transposed())
            gram = self.problem.with_rows(rows).gram(ShiftScale.identity(rows))
            self.matrix += gram.values[:-1, :-2]

    def blocks(self, is_exact: bool = False) -> Iterator[Differences]:
        """Yield D, a block of columns at a time."""
        origin = None if self.pivot is None else int(self.listed[self.pivot])
        if len(self.others):
            yield from self.problem.rows.x.row_differences(
                self.listed[self.others], origin, is_exact
            )

    def rmatvec(self, block: DesignMatrix, vectors: Numbers) -> Numbers:
        """Return ``vectors @ block``."""
        return self.problem.with_rows(Rows.of(block)).rmatvec(vectors)

    def subset(self, kept: Integers) -> "RowProducts":
        """Return the products of some rows of D. The norms stay those of all."""
        part = copy.copy(self)
        part.others, part.matrix = self.others[kept], self.matrix[np.ix_(kept, kept)]
        return part

    @property
    def pivot_weight(self) -> float:
        """That of the pivot. Without one, it is as if a row of zeros had to be fitted exactly."""
        return np.inf if self.pivot is None else float(self.weights[self.pivot])

    def is_in_range(self) -> bool:
        """Return whether all is finite, and far from overflow and underflow."""
        squares = np.concatenate([self.weights, [self.weights.sum()]]) ** 2
        diagonal = self.matrix.diagonal()
        return bool(
            are_in_range(np.concatenate([squares, diagonal[diagonal != 0]]))
            and (diagonal.all() or not self._hides_cells(diagonal == 0))
            and self.pivot_square < SAFE_SQUARE
        )

    def _hides_cells(self, rows: Array) -> bool:
        """Return whether some rows of D, whose squares are 0, have cells that have underflowed."""
        picks = np.equal.outer(np.flatnonzero(rows), np.arange(len(rows))).astype(np.float64)
        return any(cells.any() for *_, cells in self.combinations(picks))

    def combinations(self, vectors: Floats) -> Iterator[tuple[slice, Differences, Floats]]:
        """Yield ``vectors @ D`` in pieces, each after its run of the vectors and its block."""
        for differences in self.blocks():
            for part in target_batches(len(vectors), differences.block.shape[1]):
                yield part, differences, self.rmatvec(differences.block, vectors[part])

    def is_surely_independent(
        self, factor: ScaledFactor, tolerance: float, alpha: float = 0.0
    ) -> bool:
        """Return whether all combinations of a factor's rows are well above the cells' rounding.

        A factor with a penalty can show that only if the penalty is small beside the products.
        """
        kept = 1 - alpha * self.inverse_square(factor) if alpha else 1.0
        if not kept > 0.5:
            return False
        uncentred = len(factor.scales) + 4 * self.pivot_square * (factor.scales**-2).sum()
        is_clear = 4 * tolerance**2 * uncentred * factor.inverse_norm < kept
        return bool(is_clear and factor.contraction < MAX_CONTRACTION * kept)

    def inverse_square(self, factor: ScaledFactor) -> float:
        """Bound 1 over the sum of a factor's alpha and the least squared singular value."""
        if not np.isfinite(factor.inverse_norm):
            return np.inf
        least = (self.weights[self.others] * factor.scales**2).min(initial=np.inf)
        of_pivot = factor.solve(np.ones((1, len(self.others)))).sum() / self.pivot_weight
        return float(factor.inverse_norm / least + of_pivot)

    def basis(self, tolerance: float) -> Integers:
        """Return the independent rows of D, as far as float64 products tell."""
        noise = max(np.sqrt(PLAIN_RESOLUTION), tolerance) * np.sqrt(self.matrix.diagonal())
        return np.sort(pivoted_cholesky(self.matrix, noise)[1])

    def factor(self, alpha: float) -> ScaledFactor:
        """Factor ``D D' + alpha * (diag(1 / w) + 1 / w_pivot)``."""
        matrix = self.matrix + alpha / self.pivot_weight
        matrix[np.diag_indices(len(matrix))] += alpha / self.weights[self.others]
        return ScaledFactor(matrix)

    def between(self, rows: Integers, columns: Integers) -> Floats:
        """Return the products for some places among the listed rows. The pivot's are 0."""
        if self.pivot is None:
            return self.matrix[np.ix_(rows, columns)]
        block = self.matrix[np.ix_(*(at - (at >= max(self.pivot, 1)) for at in (rows, columns)))]
        block[rows == self.pivot] = block[:, columns == self.pivot] = 0.0
        return block

    def eigen(self, places: Integers) -> Eigen:
        """Decompose the products of some of the listed rows, centred if there is an intercept."""
        matrix, weights = self.between(places, places), self.weights[places]
        roots, largest = np.sqrt(weights), float((weights * matrix.diagonal()).max())
        if self.pivot is not None:
            fractions = weights / weights.sum()
            means = matrix @ fractions
            matrix -= means
            # The constant gets a negative eigenvalue, so that it cannot mix with the null space.
            matrix -= (means - fractions @ means + largest / weights.sum())[:, None]
        matrix *= -roots
        matrix *= roots[:, None]
        values, u = np.linalg.eigh(matrix)
        kept = np.s_[: len(places) - (self.pivot is not None)]
        error = PLAIN_UNIT * (abs(values[0]) + np.sqrt(len(places)) * largest)
        return Eigen(np.maximum(-values[kept], error), u[:, kept], error or np.inf)

    def combine(self, multipliers: Floats, out: Floats) -> None:
        """Write the coefficients ``D' a``, for a row of multipliers each."""
        for features, block, _ in self.blocks():
            out[:, features] = self.rmatvec(block, multipliers)
            del block

    def combine_exactly(self, multipliers: DoubleDouble) -> tuple[DoubleDouble, DoubleDouble]:
        """Return those in double-double, and their fit ``D D' a``."""
        coefficients = DoubleDouble.zeros(multipliers.shape[0], self.n)
        fitted = DoubleDouble.zeros(*multipliers.shape)
        for features, block, low in self.blocks(is_exact=True):
            part = self.rmatvec(block, multipliers)
            if low is not None:
                part = part + multipliers.high @ low
                fitted = fitted + part.high @ low.T
            coefficients[:, features] = part
            fitted = fitted + self.rmatvec(block.transposed(), part)
        return coefficients, fitted
