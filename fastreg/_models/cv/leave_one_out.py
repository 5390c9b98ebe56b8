"""Leave-one-out errors from the spectrum of all rows: ``residual / (1 - leverage)``."""

from functools import partial

import numpy as np

from fastreg._base.arrays import Array, Floats, runs
from fastreg._base.tolerances import SUM_ERROR
from fastreg._data.options import Options
from fastreg._linalg.full_fit import FullFit
from fastreg._linalg.problem import Problem
from fastreg._linalg.row_blocks import row_blocks
from fastreg._models.cv.folds import Folds
from fastreg._models.cv.kfold import FoldErrors, kfold_errors, part_grams
from fastreg._models.cv.ridge_path import fit_ridge_path, path_error

# A row is refitted if the error of its leverage could be this share of 1 less its leverage ...
_TOLERANCE = 1e-7
# ... unless that is above this, which only as many rows as there are features can fail.
_AMPLE_COMPLEMENT = 0.01

# With `standardize`, so is a row that holds all but this share of a column's spread ...
_LEAST_SPREAD = 1e-6
# ... or whose own system, with the penalty, has a larger condition than this.
_MAX_CONDITION = 1e9
# Up to this condition, eigenvectors of the square do as well as an SVD, which is slower.
_SQUARABLE_CONDITION = 1e3

_REFITS_AT_ONCE = 512
_SYSTEM_CELLS = 1 << 18


def _least_complement(full_fit: FullFit) -> float:
    factor = full_fit.factor
    error = max(factor.contraction, SUM_ERROR * np.sqrt(factor.inverse_norm))
    return float(min(error / _TOLERANCE, _AMPLE_COMPLEMENT))


def _closed_form(
    problem: Problem, full_fit: FullFit, alphas: Floats, errors: Floats
) -> tuple[Array, Floats]:
    """Fill in the errors of the present rows. Return which need a refit, and their weights."""
    equations, spectrum, least_complement = (
        full_fit.factor.equations,
        full_fit.spectrum,
        _least_complement(full_fit),
    )
    # The intercept is one more direction, of which every fit keeps all.
    parameters = np.hstack(
        [spectrum.to_u, equations.constant_direction(), spectrum.parameters(alphas)]
    )
    filter_factors = np.vstack([spectrum.filter_factors(alphas), np.ones_like(alphas)])
    needs_refit, weights, done = np.empty(len(errors), bool), np.empty(len(errors)), 0
    for block in row_blocks(problem, spectrum.scaling, parameters, filter_factors):
        present = np.s_[:] if block.weights.all() else block.weights > 0
        complement, own = block.forms[present], block.weights[present]
        part = slice(done, done := done + len(own))
        if problem.rows.weights is not None:
            complement *= own[:, None]
        np.subtract(1, complement, out=complement)
        residuals = block.fitted[present].reshape(errors[part].shape)
        residuals -= block.y[present, None]
        residuals /= complement[..., None]
        np.square(residuals, out=errors[part])
        # The leverage is largest at the least alpha.
        needs_refit[part], weights[part] = (
            ~(complement[:, alphas.argmin()] >= least_complement),
            own,
        )
    return needs_refit, weights


def _left_svd(matrices: Floats, condition: float) -> tuple[Floats, Floats]:
    """Return the left singular vectors and the squared values of a stack of matrices."""
    matrices = np.nan_to_num(matrices, posinf=0.0, neginf=0.0)
    if condition <= _SQUARABLE_CONDITION:
        squares, vectors = np.linalg.eigh(matrices @ matrices.mT)
        return vectors, squares
    vectors, singular_values, _ = np.linalg.svd(matrices, full_matrices=False)
    return vectors, singular_values**2


def _without_each(
    full_fit: FullFit, values: Floats, y: Floats, own: Floats, alphas: Floats
) -> tuple[Floats, Array]:
    """Return (rows, alphas, p) residuals of standardised fits without each row, and where safe.

    `values` has each row's n cells, and then its row z of U. Taking
    the row out multiplies the root of the equations by ``I - cut z z'``, and changes the scales.
    """
    equations, spectrum, n = (
        full_fit.factor.equations,
        full_fit.spectrum,
        full_fit.factor.equations.n,
    )
    cells, z = np.hsplit(values, [n])
    means = (spectrum.offsets if equations.fit_intercept else equations.means)[:n]
    spread, is_constant = equations.centred_squares[:n], equations.is_constant()
    # Without the row the means move away from it, which stretches its distance from them.
    stretch = equations.weight / (equations.weight - own)
    spread_left = np.where(is_constant, 1.0, 1 - own * stretch * (cells - means) ** 2 / spread)
    scales = np.where(is_constant, 1.0, np.sqrt(spread_left * stretch))
    stretch = stretch if equations.fit_intercept else np.ones_like(own)
    taken, y = own * stretch, y - spectrum.offsets[n + 1 :]
    complement = 1 - taken * np.square(z).sum(axis=1, keepdims=True)
    shrink = np.sqrt(complement)
    cut = (taken / (1 + shrink) * z)[:, :, None]

    root = spectrum.singular_values[:, None] * spectrum.v.T
    condition = spectrum.singular_values.max(initial=0.0) / spectrum.singular_values.min(
        initial=np.inf
    )
    vectors, squares = _left_svd((root - cut * (z @ root)[:, None]) / scales[:, None], condition)
    uty = spectrum.uty.T - (taken * z)[:, :, None] * y[:, None]
    uty += cut * (z / shrink)[:, None] @ uty
    filter_factors = squares[:, None] / (squares[:, None] + alphas[:, None])
    fitted = ((z / shrink)[:, None] @ vectors * filter_factors) @ (vectors.mT @ uty)

    most = _SQUARABLE_CONDITION * 10 if condition <= _SQUARABLE_CONDITION else _MAX_CONDITION
    least = squares.min(axis=1, initial=np.inf) + alphas.min()
    is_safe = least * most**2 > squares.max(axis=1, initial=0.0)
    is_safe &= (complement[:, 0] >= _least_complement(full_fit)) & (
        spread_left > _LEAST_SPREAD
    ).all(axis=1)
    return stretch[..., None] * (y[:, None] - fitted), is_safe


def _standardised(problem: Problem, full_fit: FullFit, alphas: Floats, errors: Floats) -> Array:
    """Fill in the errors at positive alphas by a solve per row. Return where that is unsafe."""
    spectrum, n, penalised = full_fit.spectrum, full_fit.gram.features, np.flatnonzero(alphas)
    is_safe, done = np.empty(len(errors), bool), 0
    step = max(1, _SYSTEM_CELLS // (n * max(n, len(spectrum.uty), len(alphas))))
    cells_and_u = np.hstack([np.eye(n + 1, n), spectrum.to_u])
    for block in row_blocks(problem, spectrum.scaling, cells_and_u):
        present = np.flatnonzero(block.weights)
        for listed in np.array_split(present, range(step, len(present), step)):
            part = slice(done, done := done + len(listed))
            rows = block.fitted[listed], block.y[listed], block.weights[listed, None]
            residuals, is_safe[part] = _without_each(full_fit, *rows, alphas[penalised])
            errors[part, penalised] = residuals**2
    return ~is_safe


def leave_one_out_errors(
    problem: Problem, full_fit: FullFit, alphas: Floats, options: Options
) -> FoldErrors:
    """As `kfold_errors` of the ridge path, with each present row as a fold."""
    # With the rows last in memory, as the `cpu` backend gives them.
    errors = np.moveaxis(
        np.empty((len(alphas), problem.rows.y.shape[1], full_fit.gram.n_rows)), -1, 0
    )
    needs_refit, weights = _closed_form(problem, full_fit, alphas, errors)
    if options.standardize and alphas.any():
        needs_refit |= _standardised(problem, full_fit, alphas, errors)
    worst, refitted = path_error(full_fit.factor), np.flatnonzero(needs_refit)
    # Such a row all but makes a direction of its own, so nothing is left of it in the formula.
    fit_path = partial(fit_ridge_path, alphas, options, full_fit)
    for batch in (refitted[part] for part in runs(len(refitted), _REFITS_AT_ONCE)):
        folds = Folds.of_single_rows(problem.rows.present(), batch)
        parts = part_grams(problem, folds, full_fit.gram.scaling, is_extended=True)
        errors[batch], _, error = kfold_errors(problem, folds, parts, fit_path)
        worst = max(worst, error)
    return FoldErrors(errors, weights, worst)
