"""A singular value decomposition that keeps the small values of badly scaled columns."""

import numpy as np
from scipy.linalg import lapack

from fastreg._base.arrays import Floats

# The least ratio of singular values at which each quick method keeps 10 digits of them all.
_EIGENVALUES_SUFFICE, _BIDIAGONAL_SUFFICES = 3e-3, 1e-5


def cleared(vectors: Floats) -> Floats:
    """Clear orthonormal columns of those before them, to far below their rounding.

    A large feature would multiply the trace that is left of its axis in the later ones.
    """
    result: Floats = vectors @ np.linalg.inv(np.linalg.cholesky(vectors.T @ vectors)).T
    return result


def graded_svd(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the left vectors, falling values and right vectors of a matrix that is not tall."""
    if not matrix.any():
        return np.eye(len(matrix)), np.zeros(len(matrix)), np.eye(*matrix.T.shape)
    peak = 2.0 ** np.frexp(np.abs(matrix).max())[1]
    matrix = matrix / peak
    # NumPy's LAPACK, since two BLAS libraries that take turns keep each other's cores busy.
    squares, left = np.linalg.eigh(-(matrix @ matrix.T))
    values = np.sqrt(np.maximum(-squares, 0.0))
    if values[-1] > _EIGENVALUES_SUFFICE * values[0]:
        right = matrix.T @ left / values
    elif values[-1] > _BIDIAGONAL_SUFFICES * values[0]:
        right, values, transposed = np.linalg.svd(matrix.T, full_matrices=False)
        left = transposed.T
    else:
        # Jacobi rotations, after pivoting both rows and columns, and with no value cut off.
        values, right, left, scales, *_ = lapack.dgejsv(matrix.T, joba=2, jobr=0, jobp=1)
        values, right = values * (scales[0] / scales[1]), cleared(right)
    return left, values * peak, right
