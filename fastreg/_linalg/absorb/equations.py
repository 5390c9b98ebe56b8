"""The normal equations of the effects alone, for each column of ``[X, 1, Y]``.

The block of the largest factor is diagonal, so that factor is eliminated exactly. With C for its
cross-tabulation with the others, and N for their blocks, what is left is the Schur complement
``S = N_rest - C' inv(N_largest) C``. It is singular, since some effects are redundant, and any
solution will do.
"""

from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from fastreg._backends.cpu import levels
from fastreg._base.arrays import Floats, row_norms
from fastreg._base.double_double import dot_rows
from fastreg._base.tolerances import NOISE_MARGIN, PLAIN_UNIT
from fastreg._linalg.absorb.factors import Factors, Operator
from fastreg._linalg.cg import LastDirections, conjugate_gradients

# What conjugate gradients may leave of the gradient. The slopes' error goes with its square.
_TOLERANCE = 1e-12

# On a well-mixed graph, any so many steps in a row reduce the gradient to this share.
_TRIAL_STEPS, _TRIAL_REDUCTION = 3, 0.15

_MOST_STEPS = 5000

# A gradient that has come within the first factor of the tolerance, and then grows by the second,
# has met the rounding errors of the sums.
_NEAR, _REBOUND = 1e4, 10

# Up to this many levels for each column, the products that make S dense cost less than iterating.
_DENSE_LEVELS_PER_COLUMN = 4

# Eigenvalues of S below this, in units of N, belong to redundant effects.
_LEAST_EIGENVALUE = 1e-13


class LevelEquations:
    """Solves for the effects, given the total weight of each level."""

    def __init__(self, factors: Factors, weights: Floats, threads: int | None) -> None:
        self._factors, self._threads, largest = factors, threads, factors.starts[1]
        self.weights, self._inverses = weights, 1 / weights[:largest]
        self._rest, self._roots = weights[largest:], np.sqrt(weights[largest:])
        self._formed: tuple[Operator, Operator] | None = None

    def _eliminate(self, sums: Floats | None, effects: Floats | None, count: int) -> Floats:
        table = self._factors.tables[0]
        return levels.eliminate(table, self._inverses, sums, effects, count, self._threads)

    def _as_table(self, vectors: Floats, columns: int) -> Floats:
        table = levels.zero_table(len(self._rest), columns)
        table[:, : len(vectors)] = vectors.T
        return table

    @cached_property
    def _between(self) -> Any:
        """The blocks of N off its diagonal, or None if there is only one other factor."""
        if len(self._factors.tables) == 1:
            return None
        from fastreg._linalg.absorb.sparse_factor import between_factors

        return between_factors(self._factors)

    def _matvec(self, vectors: Floats) -> Floats:
        table = self._as_table(vectors, len(vectors))
        products = self._eliminate(None, table, len(table))[:, : len(vectors)]
        if self._between is not None:
            products += self._between @ vectors.T
        found: Floats = vectors * self._rest + products.T
        return found

    @cached_property
    def _dense(self) -> tuple[Operator, Operator]:
        """The products with S and with its pseudo-inverse."""
        matrix = self._matvec(np.eye(len(self._rest)))
        values, vectors = np.linalg.eigh(matrix / self._roots / self._roots[:, None])
        kept = values > _LEAST_EIGENVALUE
        half = vectors[:, kept] / np.sqrt(values[kept]) / self._roots[:, None]
        return lambda x: x @ matrix, lambda rhs: rhs @ half @ half.T

    def _iterate(
        self,
        x: Floats,
        grad: Floats,
        sizes: Floats,
        operators: tuple[Operator, Operator],
        is_trial: bool,
    ) -> tuple[Floats, bool]:
        """Move x, and return its gradient. A trial gives up, and says so, if it is slow."""
        matvec, solve = operators
        directions, norms = LastDirections(matvec, x.shape, 1), [row_norms(grad / self._roots)]
        least, sizes = norms[0], sizes.copy()
        steps = conjugate_gradients(
            x, grad, directions, lambda own: -solve(own), self._roots, sizes, _TOLERANCE
        )
        for lengths, _, grad in islice(steps, _MOST_STEPS):
            norms = [*norms[-_TRIAL_STEPS:], row_norms(grad / self._roots)]
            least = np.minimum(least, norms[-1])
            has_rebounded = (least < _NEAR * _TOLERANCE * sizes) & (norms[-1] > _REBOUND * least)
            sizes[has_rebounded] = np.inf  # That stops these rows.
            is_slow = np.isfinite(lengths) & (norms[-1] > _TRIAL_REDUCTION * norms[0])
            if is_trial and len(norms) > _TRIAL_STEPS and is_slow.any():
                return grad, False
        return grad, True

    def _solve_rest(self, rhs: Floats, sizes: Floats) -> tuple[Floats, Floats]:
        """Return the solutions of ``S x = rhs`` and their gradients."""
        if len(self._rest) <= _DENSE_LEVELS_PER_COLUMN * max(len(rhs), 8):
            matvec, solve = self._dense
            return (x := solve(rhs)), matvec(x) - rhs
        x, grad = np.zeros(rhs.shape), -rhs
        if not self._formed:
            diagonal = self._matvec, lambda own: own / self._rest
            grad, is_done = self._iterate(x, grad, sizes, diagonal, is_trial=True)
            if is_done:
                return x, grad
            from fastreg._linalg.absorb.sparse_factor import formed_operators

            product, solve = formed_operators(
                self._factors, self.weights, self._between, self._threads
            )
            self._formed = product or self._matvec, solve
        return x, self._iterate(x, grad, sizes, self._formed, is_trial=False)[0]

    def solve(self, sums: Floats, norms: Floats) -> tuple[Floats, Floats]:
        """Replace a table of sums by the effects, for columns that have about these `norms`.

        Return the norm of the error that stopping leaves in each column's fitted values, and how
        much S has magnified the errors of the sums.
        """
        (largest, rest), width = np.split(sums, [len(self._inverses)]), len(norms)
        if len(rest) == 0:
            largest *= self._inverses[:, None]
            return np.zeros(width), np.ones(width)
        reduced = (rest - self._eliminate(largest, None, len(rest)))[:, :width].T
        given = rest[:, :width].T / self._roots
        peaks = np.maximum(np.abs(given), np.abs(reduced) / self._roots).max(axis=1, keepdims=True)
        peaks[peaks == 0] = 1.0
        rhs = np.divide(reduced, peaks, order="C")
        # No effects explain the rounding errors of the sums, and steps that try to would diverge.
        noise = NOISE_MARGIN * PLAIN_UNIT * np.sqrt(len(rest) / self._factors.n_rows) * norms
        sizes = row_norms(given / peaks)
        x, grad = self._solve_rest(rhs, sizes + noise / peaks[:, 0] / _TOLERANCE)
        rest[:] = self._as_table(x * peaks, width)
        self._eliminate(largest, rest, 0)

        # The solution leans towards the least eigenvalues, and so does its Rayleigh quotient.
        squares = row_norms(x * self._roots) ** 2
        energy = np.maximum(dot_rows(x, rhs + grad), PLAIN_UNIT * (squares + sizes**2))
        gains = np.fmax(np.sqrt(squares / energy), 1.0)
        return row_norms(grad / self._roots) * gains * peaks[:, 0], gains
