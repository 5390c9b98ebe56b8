"""A singular value decomposition that keeps the small values of badly scaled columns."""

import numpy as np
from scipy.linalg import eigh, svd
from scipy.linalg.lapack import dgejsv

from fastreg._arrays import Floats

# The least ratio of singular values at which each quick method keeps 10 digits of them all.
_EIGENVALUES_SUFFICE, _BIDIAGONAL_SUFFICES = 3e-3, 1e-5


def graded_svd(matrix: Floats, spare: int = 0) -> tuple[Floats, Floats]:
    """Return all left vectors of a matrix that is not tall, and its values in falling order.

    The last `spare` values are known to be zero, and so say nothing of its condition.
    """
    if len(matrix) <= spare or not matrix.any():
        return np.eye(len(matrix)), np.zeros(len(matrix))
    peak = 2.0 ** np.frexp(np.abs(matrix).max())[1]
    matrix, last = matrix / peak, len(matrix) - 1 - spare
    squares, vectors = eigh(-(matrix @ matrix.T), driver="evd", check_finite=False)
    values = np.sqrt(np.maximum(-squares, 0.0))
    if _BIDIAGONAL_SUFFICES * values[0] < values[last] <= _EIGENVALUES_SUFFICE * values[0]:
        vectors, values, _ = svd(matrix, full_matrices=False, check_finite=False)
    elif values[last] <= _EIGENVALUES_SUFFICE * values[0]:
        # Jacobi rotations after pivoting rows and columns (F), for the right vectors alone.
        values, _, vectors, scales, *_ = dgejsv(matrix.T, joba=2, jobu=3, jobv=0, jobr=0, jobp=1)
        values = values * (scales[0] / scales[1])
    return vectors, values * peak
