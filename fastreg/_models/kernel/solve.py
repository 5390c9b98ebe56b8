"""Exact kernel ridge, in one matrix that is built as a triangle and factored in place.

With ``A = K + alpha / w``, it solves ``A a + b = y``, and ``sum(a) = 0`` if b is fitted.
Eliminating b takes one more right-hand side, so K is never centred.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from fastreg._base.arrays import Floats, Integers
from fastreg._base.tolerances import PLAIN_UNIT
from fastreg._base.warnings import AccuracyWarning, warn_caller
from fastreg._native import algebra

# The relative error of the dual coefficients above which a fit warns. Predictions have far less.
_MAX_ERROR = 1e-3

# The search for a negative eigenvalue takes this many solves, and ignores this share of alpha.
_KRYLOV_STEPS, _HARMLESS_SHARE = 8, 0.02

_MAX_PENALTY = 1e300


class System(NamedTuple):
    """Rows of positive weight. `fill` writes K into the lower triangle of a matrix."""

    fill: Callable[[Floats], None]
    is_surely_definite: bool
    y: Floats
    weights: Floats
    alphas: Floats
    fit_intercept: bool


class _Solved(NamedTuple):
    """The fits of the targets that share an alpha. `inverse_ones` solves ``A u = 1``."""

    targets: Integers
    lower: Floats
    dual: Floats
    intercepts: Floats
    inverse_ones: Floats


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


def _refuse(system: System, alpha: float) -> ValueError:
    if system.is_surely_definite:
        return ValueError(
            f"At alpha={alpha:g} the kernel matrix is not positive definite within rounding, as "
            "happens with rows that are equal or close, or with huge kernel values. Raise alpha, "
            "or scale the columns of X."
        )
    return ValueError(
        f"The kernel is not positive definite on these rows, by too much for alpha={alpha:g}. Use "
        "one that is, such as 'rbf'. If that comes only of rounding, raise alpha."
    )


def _factor(system: System, alpha: float, matrix: Floats) -> float:
    """Leave the factor of A in the matrix, and return an estimate of a solve's relative error."""
    system.fill(matrix)
    penalties = np.minimum(alpha / system.weights, _MAX_PENALTY)
    diagonal = matrix.diagonal() + penalties
    np.fill_diagonal(matrix, diagonal)
    if not algebra.cholesky_in_place(matrix):
        raise _refuse(system, alpha)
    if not system.is_surely_definite and alpha and _is_indefinite(matrix, penalties):
        raise _refuse(system, alpha)
    # Scaled to a unit diagonal, A has a norm of at most m. The penalty bounds that of its inverse.
    error = PLAIN_UNIT * len(matrix) * (diagonal / penalties).max()
    if not error <= _MAX_ERROR:
        scales = np.sqrt(diagonal)[:, None]
        error = PLAIN_UNIT * len(matrix) * algebra.inverse_norm(np.divide(matrix, scales, matrix))
        matrix *= scales
    return float(error)


def _solutions(system: System) -> Iterator[tuple[_Solved, float]]:
    """Yield the fits and the error for each distinct alpha. They take turns at one matrix."""
    count = len(system.y)
    matrix = np.zeros((count, count))
    for alpha in np.unique(system.alphas).tolist():
        targets = np.flatnonzero(system.alphas == alpha)
        error = _factor(system, alpha, matrix)
        centres = system.y[system.weights.argmax(), targets] * system.fit_intercept
        rhs = np.vstack([(system.y[:, targets] - centres).T, np.ones(count)])
        *solutions, inverse_ones = algebra.cholesky_solve(matrix, rhs)
        offsets = np.sum(solutions, axis=1) / inverse_ones.sum() * system.fit_intercept
        dual = np.transpose(solutions) - np.outer(inverse_ones, offsets)
        yield _Solved(targets, matrix, dual, centres + offsets, inverse_ones), error


def solve(system: System) -> tuple[Floats, Floats]:
    """Return the (m, p) dual coefficients and the intercepts."""
    dual, intercepts, worst = np.empty(system.y.shape), np.empty(len(system.alphas)), 0.0
    for solved, error in _solutions(system):
        dual[:, solved.targets], intercepts[solved.targets] = solved.dual, solved.intercepts
        worst = max(worst, error)
    if not (np.isfinite(dual).all() and np.isfinite(intercepts).all()):
        raise ValueError("The dual coefficients are too large for float64. Rescale y.")
    if worst > _MAX_ERROR:
        warn_caller(
            "The kernel matrix is so close to singular that dual_coef and loo_error may have fewer "
            "than 3 correct digits. Raise alpha, or scale the columns of X.",
            AccuracyWarning,
        )
    return dual, intercepts


def leave_one_out(system: System) -> Floats:
    """Return each target's weighted mean squared error on rows that are left out one at a time."""
    errors = np.full(len(system.alphas), np.nan)
    if len(system.y) == 1 and system.fit_intercept:
        return errors
    row_weights = system.weights / system.weights.max()
    for solved, _ in _solutions(system):
        inverse = lapack.dtrtri(solved.lower.T, overwrite_c=True)[0]
        diagonal = np.einsum("ij,ij->i", inverse, inverse)
        diagonal -= (
            system.fit_intercept
            * solved.inverse_ones
            * (solved.inverse_ones / solved.inverse_ones.sum())
        )
        errors[solved.targets] = (
            row_weights @ (solved.dual / diagonal[:, None]) ** 2 / row_weights.sum()
        )
    return errors
