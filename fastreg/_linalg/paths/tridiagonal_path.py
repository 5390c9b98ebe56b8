"""Ridge fits for many alphas and few targets, from one reduction to a tridiagonal matrix.

With the penalty D and ``D^-1/2 X'X D^-1/2 = Q T Q'``, each alpha takes a solve with ``T + alpha``.
That is the first and the cheapest part of an eigendecomposition. With the largest columns first it
mostly keeps the small ones' digits, but it need not, so the fits are checked.
"""

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal, lapack

from fastreg._base.arrays import Floats
from fastreg._linalg.direct.cholesky import Cholesky


class TridiagonalPath:
    """Reduces the equations of a float64 factor of all columns, whose alpha is the path's least."""

    def __init__(self, factor: Cholesky) -> None:
        self.factor, equations, n = factor, factor.equations, factor.equations.n
        self._roots = roots = equations.penalty_roots(equations.units)
        self._order = order = np.argsort(-equations.norms[:n] / roots, kind="stable")
        matrix = equations.xx[np.ix_(order, order)]
        matrix /= roots[order]
        matrix /= roots[order, None]
        room = int(lapack.dsytrd_lwork(n, lower=True)[0])
        reduced = lapack.dsytrd(matrix.T, lower=True, lwork=room, overwrite_a=True)
        self._reflectors = np.asfortranarray(reduced[0][1:, :-1])
        self._diagonal, self._beside, self._tau = reduced[1:4]

    def extreme_singular_values(self) -> Floats:
        """Return the least and the largest, if the factor has no penalty."""
        least, largest = (
            eigvalsh_tridiagonal(self._diagonal, self._beside, "i", (at, at), tol=1e-300)[0]
            for at in (0, len(self._diagonal) - 1)
        )
        square = (self.factor.scales / self._roots).min() ** 2
        return np.sqrt([np.clip(least, square / self.factor.inverse_norm / 2, square), largest])

    def _rotate(self, vectors: Floats, transpose: str) -> None:
        """Multiply by Q or its transpose in place. It leaves the first entry alone."""
        rest = vectors[1:].reshape(len(vectors) - 1, -1)
        arguments = "L", transpose, self._reflectors, self._tau, rest
        room = int(lapack.dormqr(*arguments, -1)[1][0])
        rest[:] = lapack.dormqr(*arguments, room)[0]

    def _solve(self, rhs: Floats, alphas: Floats) -> Floats:
        roots = self._roots[:, None, None]
        vectors = np.ascontiguousarray((rhs / roots)[self._order])
        self._rotate(vectors, "T")
        for at, alpha in enumerate(alphas):
            vectors[:, at] = lapack.dptsv(self._diagonal + alpha, self._beside, vectors[:, at])[2]
        self._rotate(vectors, "N")
        solutions: Floats = vectors[np.argsort(self._order)] / roots
        return solutions

    def coefficients(self, alphas: Floats, tolerance: float) -> Floats | None:
        """Return the (n, alphas, p) fits after a step of refinement, if they meet a tolerance."""
        equations = self.factor.equations
        penalties = np.outer(self._roots**2, alphas)[..., None]
        residuals = rhs = equations.xy.T[:, None].repeat(len(alphas), axis=1)
        fits = np.zeros(rhs.shape)
        for _ in range(2):
            fits += self._solve(residuals, alphas)
            residuals = rhs - np.tensordot(equations.xx, fits, 1) - penalties * fits
        scales = np.sqrt(equations.xx.diagonal()[:, None, None] + penalties)
        errors = self.factor.inverse_norm * np.linalg.norm(residuals / scales, axis=0)
        return fits if (errors <= tolerance * np.linalg.norm(fits * scales, axis=0)).all() else None
