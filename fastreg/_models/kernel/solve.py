"""Exact kernel ridge, in one matrix that is built as a triangle and factored in place.

With ``A = K + alpha / w``, it solves ``A a + b = y``, and ``sum(a) = 0`` if b is fitted.
Eliminating b takes one more right-hand side, so K is never centred.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from fastreg._backends.choice import choose_backend_name, load_backend
from fastreg._base.arrays import Array, Floats, Integers
from fastreg._base.limits import max_bytes
from fastreg._base.tolerances import PLAIN_UNIT
from fastreg._base.warnings import AccuracyWarning, warn_caller
from fastreg._data.rows import Rows
from fastreg._features.kernel_matrix import fill_by_kernel, fill_from_given
from fastreg._linalg.target_batches import (
    LEAST_TARGETS_PER_PASS,
    batches_of,
    has_many_alphas,
    targets_by_alpha,
)
from fastreg._models.kernel.training import Training
from fastreg._native import algebra

# The relative error of the dual coefficients above which a fit warns. Predictions have far less.
_MAX_ERROR = 1e-3

# The search for a negative eigenvalue takes this many solves, and ignores this share of alpha.
_KRYLOV_STEPS, _HARMLESS_SHARE = 8, 0.02

_MAX_PENALTY = 1e300

# Eigenvectors serve many alphas up to this relative error, and take the room of so many matrices.
_MAX_EIGEN_ERROR, _EIGEN_MATRICES = 1e-9, 5


def _fill(training: Training, matrix: Floats) -> None:
    """Write K into the lower triangle of a matrix."""
    kernel, x, present = training.kernel, training.x, training.present
    if kernel.function == "precomputed":
        fill_from_given(x, present, matrix)
    else:
        name = choose_backend_name(training.backend, Rows.of(x, training.y), len(x))
        fill_by_kernel(kernel, x, present, load_backend(name), training.threads, matrix)


def _is_indefinite(lower: Floats, penalties: Floats) -> bool:
    """Look for a direction in which A is below the penalty alone, so that K is negative."""
    roots, basis, images = np.sqrt(penalties), [], []
    vector = np.random.default_rng(0).normal(size=len(lower))
    for _ in range(min(_KRYLOV_STEPS, len(lower))):
        basis.append(vector)
        basis[-1] = np.linalg.qr(np.transpose(basis))[0][:, -1]
        vector = roots * algebra.cholesky_solve(lower, (roots * basis[-1])[None])[0]
        images.append(vector)
    return bool(np.linalg.eigvalsh(np.inner(basis, images))[-1] > 1 + _HARMLESS_SHARE)


def _refuse(training: Training, alpha: float) -> ValueError:
    if training.kernel.is_surely_definite:
        return ValueError(
            f"At alpha={alpha:g} the kernel matrix is not positive definite within rounding, as "
            "happens with rows that are equal or close, or with huge kernel values. Raise alpha, "
            "or scale the columns of X."
        )
    return ValueError(
        f"The kernel is not positive definite on these rows, by too much for alpha={alpha:g}. Use "
        "one that is, such as 'rbf'. If that comes only of rounding, raise alpha."
    )


def _factor(training: Training, alpha: float, matrix: Floats) -> float:
    """Leave the factor of A in the matrix, and return an estimate of a solve's relative error."""
    _fill(training, matrix)
    penalties = np.minimum(alpha / training.weights, _MAX_PENALTY)
    diagonal = matrix.diagonal() + penalties
    np.fill_diagonal(matrix, diagonal)
    if not algebra.cholesky_in_place(matrix):
        raise _refuse(training, alpha)
    if not training.kernel.is_surely_definite and alpha and _is_indefinite(matrix, penalties):
        raise _refuse(training, alpha)
    # Scaled to a unit diagonal, A has a norm of at most m. The penalty bounds that of its inverse.
    error = PLAIN_UNIT * len(matrix) * (diagonal / penalties).max()
    if not error <= _MAX_ERROR:
        scales = np.sqrt(diagonal)[:, None]
        error = PLAIN_UNIT * len(matrix) * algebra.inverse_norm(np.divide(matrix, scales, matrix))
        matrix *= scales
    return float(error)


class _Cholesky:
    """The inverse of A at one alpha, from a factor in the given matrix."""

    def __init__(self, training: Training, alpha: float, matrix: Floats) -> None:
        self.error, self._lower = _factor(training, alpha, matrix), matrix
        self._inverse_ones = algebra.cholesky_solve(matrix, np.ones((1, len(matrix))))

    def solve(self, rhs: Floats, alphas: Floats) -> Floats:
        return algebra.cholesky_solve(self._lower, rhs)

    def inverse_ones(self, alphas: Floats) -> Floats:
        return self._inverse_ones

    @cached_property
    def _diagonal(self) -> Floats:
        inverse = lapack.dtrtri(self._lower.T, overwrite_c=True)[0]
        diagonal: Floats = np.einsum("ij,ij->i", inverse, inverse)[None]
        return diagonal

    def diagonal(self, alphas: Floats) -> Floats:
        """Return that of the inverse. This uses up the factor, so `solve` may not follow."""
        return self._diagonal


class _Eigenvectors:
    """As `_Cholesky`, for another alpha in each row."""

    error = _MAX_EIGEN_ERROR

    def __init__(self, training: Training, matrix: Floats) -> None:
        roots = np.sqrt(training.weights / training.weights.max())
        _fill(training, matrix)
        matrix *= roots
        matrix *= roots[:, None]
        self._values, self._vectors = np.linalg.eigh(matrix)
        self._values *= training.weights.max()
        self._vectors *= np.sqrt(training.weights)[:, None]

    def serves(self, alphas: Floats) -> Array:
        """Return at which alphas it is accurate, and the kernel is definite."""
        least, largest = self._values[[0, -1]]
        is_accurate = PLAIN_UNIT * largest < _MAX_EIGEN_ERROR * (least + alphas)
        serves: Array = is_accurate & (-least < _HARMLESS_SHARE * alphas) & (alphas < _MAX_PENALTY)
        return serves

    def solve(self, rhs: Floats, alphas: Floats) -> Floats:
        solutions: Floats = (
            rhs @ self._vectors / (self._values + alphas[:, None])
        ) @ self._vectors.T
        return solutions

    def inverse_ones(self, alphas: Floats) -> Floats:
        return self.solve(np.ones((1, len(self._values))), alphas)

    def diagonal(self, alphas: Floats) -> Floats:
        diagonal: Floats = (1 / (self._values + alphas[:, None])) @ np.square(self._vectors).T
        return diagonal


def _inverses(training: Training) -> Iterator[tuple[Integers, _Cholesky | _Eigenvectors]]:
    """Yield batches of targets with an inverse of A. The factors take turns at one matrix."""
    count, alphas, left = len(training.y), training.alphas, np.arange(len(training.alphas))
    matrix, size = np.zeros((count, count)), (count, LEAST_TARGETS_PER_PASS)
    if has_many_alphas(alphas) and _EIGEN_MATRICES * matrix.nbytes <= max_bytes():
        eigen = _Eigenvectors(training, matrix)
        is_served = eigen.serves(alphas)
        yield from ((batch, eigen) for batch in batches_of(left[is_served], *size))
        left, matrix[:] = left[~is_served], 0.0
    for group in targets_by_alpha(alphas, left):
        factor = _Cholesky(training, float(alphas[group[0]]), matrix)
        yield from ((batch, factor) for batch in batches_of(group, *size))


def solve(training: Training, dual: Floats) -> Floats:
    """Write the dual coefficients of the present rows, and return the intercepts."""
    intercepts, worst = np.empty(len(training.alphas)), 0.0
    for targets, inverse in _inverses(training):
        alphas = training.alphas[targets]
        centres = training.y[training.weights.argmax(), targets] * training.fit_intercept
        solutions = inverse.solve(training.y.T[targets] - centres[:, None], alphas)
        offsets = np.zeros(len(targets))
        if training.fit_intercept:
            inverse_ones = inverse.inverse_ones(alphas)
            offsets = solutions.sum(axis=1) / inverse_ones.sum(axis=1)
            solutions -= inverse_ones * offsets[:, None]
        dual[np.ix_(training.present, targets)], intercepts[targets] = (
            solutions.T,
            centres + offsets,
        )
        if not (np.isfinite(solutions).all() and np.isfinite(intercepts[targets]).all()):
            raise ValueError("The dual coefficients are too large for float64. Rescale y.")
        worst = max(worst, inverse.error)
    if worst > _MAX_ERROR:
        warn_caller(
            "The kernel matrix is so close to singular that dual_coef and loo_error may have fewer "
            "than 3 correct digits. Raise alpha, or scale the columns of X.",
            AccuracyWarning,
        )
    return intercepts


def leave_one_out(training: Training, dual: Floats) -> Floats:
    """Return each target's weighted mean squared error on rows that are left out one at a time."""
    errors = np.full(len(training.alphas), np.nan)
    if len(training.y) == 1 and training.fit_intercept:
        return errors
    row_weights = training.weights / training.weights.max()
    for targets, inverse in _inverses(training):
        diagonal = inverse.diagonal(alphas := training.alphas[targets])
        if training.fit_intercept:
            ones = inverse.inverse_ones(alphas)
            diagonal = diagonal - ones * (ones / ones.sum(axis=1, keepdims=True))
        residuals = dual[np.ix_(training.present, targets)].T / diagonal
        errors[targets] = residuals**2 @ row_weights / row_weights.sum()
    return errors
