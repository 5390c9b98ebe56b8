"""Ridge for targets that each have an alpha of their own, from one factor and its eigenvectors.

With ``L L'`` the equations at the least alpha and D the penalty there, the eigenvectors of
``inv(L) D inv(L')`` solve them at any larger alpha.
"""

from collections.abc import Iterator

import numpy as np

from fastreg._base.arrays import Floats, Integers
from fastreg._base.double_double import Numbers
from fastreg._linalg.direct.cholesky import Cholesky

# The errors of the eigenvalues grow with the ratio of the alphas that share them.
_MAX_ALPHA_RATIO = 1e3


def alpha_bands(alphas: Floats) -> Iterator[Integers]:
    """Yield sets of targets whose alphas are close enough to share a factor, the least first."""
    order = np.argsort(alphas, kind="stable")
    ascending, start = alphas[order], 0
    while start < len(order):
        stop = int(np.searchsorted(ascending, ascending[start] * _MAX_ALPHA_RATIO, "right"))
        yield order[start:stop]
        start = stop


def penalty_eigenvectors(factor: Cholesky) -> tuple[Floats, Floats]:
    """Return the values and vectors of the penalty, in the metric of a factor of all columns."""
    whitener = factor.whitener()[:-1]
    roots = whitener * np.sqrt(factor.penalty.values)[:, None]
    values, vectors = np.linalg.eigh(roots.T @ roots)
    return np.maximum(values, 0.0), whitener @ vectors


class ShiftedCholesky(Cholesky):
    """A float64 factor whose penalty is raised to another alpha for each right-hand side.

    It keeps the error bounds of the least alpha, since a larger one only improves the condition.
    """

    def __init__(self, least: Cholesky, eigen: tuple[Floats, Floats], alphas: Floats) -> None:
        vars(self).update(vars(least))
        (values, self._vectors), ratios = eigen, alphas[:, None] / least.alpha
        self._shifted = 1 + (ratios - 1) * values
        self.penalty = least.penalty._replace(values=ratios * least.penalty.values)

    def solve(self, rhs: Numbers) -> Numbers:
        """Solve for a right-hand side per alpha. A second step makes up for the eigenvalues."""
        first = (rhs @ self._vectors / self._shifted) @ self._vectors.T
        left = rhs - first @ self.equations.xx - first * self.penalty.values
        return first + (left @ self._vectors / self._shifted) @ self._vectors.T
