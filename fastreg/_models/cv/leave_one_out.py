"""Leave-one-out errors from the spectrum of all rows: ``residual / (1 - leverage)``."""

import numpy as np

from fastreg._base.arrays import Array, Floats
from fastreg._base.tolerances import PLAIN_UNIT, ROUNDINGS
from fastreg._data.options import Options
from fastreg._linalg.decomposing import FullFit
from fastreg._linalg.gram import Problem
from fastreg._linalg.inverse import constant_direction
from fastreg._linalg.row_blocks import row_values
from fastreg._models.cv.folds import Folds
from fastreg._models.cv.kfold import fold_errors, part_grams, path_error

# A row is refitted if the error of its leverage could be this share of 1 less its leverage ...
_TOLERANCE = 1e-7
# ... unless that is above this, which only as many rows as there are features can fail.
_AMPLE_SLACK = 0.01

# With `standardize`, so is a row that holds all but this share of a column's spread ...
_LEAST_SPREAD = 1e-6
# ... or whose own system, with the penalty, has a larger condition than this.
_MAX_CONDITION = 1e9
# Up to this condition, eigenvectors of the square do as well as an SVD, which is slower.
_SQUARABLE_CONDITION = 1e3

_REFITS_AT_ONCE = 512
_SYSTEM_CELLS = 1 << 18


def _least_slack(whole: FullFit) -> float:
    factor = whole.factor
    error = max(factor.contraction, ROUNDINGS * PLAIN_UNIT * np.sqrt(factor.inverse_norm))
    return float(min(error / _TOLERANCE, _AMPLE_SLACK))


def _closed_form(
    problem: Problem, whole: FullFit, alphas: Floats, errors: Floats
) -> tuple[Array, Floats]:
    """Fill in the errors of the present rows. Return which are delicate, and all their weights."""
    equations, spectrum, least_slack = whole.factor.equations, whole.spectrum, _least_slack(whole)
    # The intercept is one more direction, of which every fit keeps all.
    parameters = np.hstack(
        [spectrum.directions, constant_direction(equations), spectrum.parameters(alphas)]
    )
    kept = np.vstack([spectrum.kept(alphas), np.ones_like(alphas)])
    is_delicate, weights, done = np.empty(len(errors), bool), np.empty(len(errors)), 0
    for block in row_values(problem, spectrum.scaling, parameters, kept):
        present = np.s_[:] if block.weights.all() else block.weights > 0
        slack, own = block.forms[present], block.weights[present]
        part = slice(done, done := done + len(own))
        if problem.rows.weights is not None:
            slack *= own[:, None]
        np.subtract(1, slack, out=slack)
        residuals = block.fitted[present].reshape(errors[part].shape)
        residuals -= block.y[present, None]
        residuals /= slack[..., None]
        np.square(residuals, out=errors[part])
        # The leverage is largest at the least alpha.
        is_delicate[part], weights[part] = ~(slack[:, alphas.argmin()] >= least_slack), own
    return is_delicate, weights


def _left_svd(matrices: Floats, condition: float) -> tuple[Floats, Floats]:
    """Return the left singular vectors and the squared values of a stack of matrices."""
    matrices = np.nan_to_num(matrices, posinf=0.0, neginf=0.0)
    if condition <= _SQUARABLE_CONDITION:
        squares, vectors = np.linalg.eigh(matrices @ matrices.mT)
        return vectors, squares
    vectors, singular_values, _ = np.linalg.svd(matrices, full_matrices=False)
    return vectors, singular_values**2


def _without_each(
    whole: FullFit, values: Floats, y: Floats, own: Floats, alphas: Floats
) -> tuple[Floats, Array]:
    """Return (rows, alphas, p) residuals of standardised fits without each row, and where safe.

    `values` has each row's n cells, and then its place z along the spectrum's directions. Taking
    the row out multiplies the root of the equations by ``I - cut z z'``, and changes the scales.
    """
    equations, spectrum, n = whole.factor.equations, whole.spectrum, whole.factor.equations.n
    cells, z = np.hsplit(values, [n])
    means = (spectrum.offsets if equations.fit_intercept else equations.means)[:n]
    spread, is_constant = equations.centred_squares[:n], equations.is_constant()
    # Without the row the means move away from it, which stretches its distance from them.
    stretch = equations.weight / (equations.weight - own)
    spread_left = np.where(is_constant, 1.0, 1 - own * stretch * (cells - means) ** 2 / spread)
    scales = np.where(is_constant, 1.0, np.sqrt(spread_left * stretch))
    stretch = stretch if equations.fit_intercept else np.ones_like(own)
    taken, y = own * stretch, y - spectrum.offsets[n + 1 :]
    slack = 1 - taken * np.square(z).sum(axis=1, keepdims=True)
    shrink = np.sqrt(slack)
    cut = (taken / (1 + shrink) * z)[:, :, None]

    root = spectrum.singular_values[:, None] * spectrum.v.T
    condition = spectrum.singular_values.max(initial=0.0) / spectrum.singular_values.min(
        initial=np.inf
    )
    vectors, squares = _left_svd((root - cut * (z @ root)[:, None]) / scales[:, None], condition)
    uty = spectrum.uty.T - (taken * z)[:, :, None] * y[:, None]
    uty += cut * (z / shrink)[:, None] @ uty
    kept = squares[:, None] / (squares[:, None] + alphas[:, None])
    fitted = ((z / shrink)[:, None] @ vectors * kept) @ (vectors.mT @ uty)

    most = _SQUARABLE_CONDITION * 10 if condition <= _SQUARABLE_CONDITION else _MAX_CONDITION
    least = squares.min(axis=1, initial=np.inf) + alphas.min()
    is_safe = least * most**2 > squares.max(axis=1, initial=0.0)
    is_safe &= (slack[:, 0] >= _least_slack(whole)) & (spread_left > _LEAST_SPREAD).all(axis=1)
    return stretch[..., None] * (y[:, None] - fitted), is_safe


def _standardised(problem: Problem, whole: FullFit, alphas: Floats, errors: Floats) -> Array:
    """Fill in the errors at positive alphas by a solve per row. Return where that is unsafe."""
    spectrum, n, penalised = whole.spectrum, whole.gram.features, np.flatnonzero(alphas)
    is_safe, done = np.empty(len(errors), bool), 0
    step = max(1, _SYSTEM_CELLS // (n * max(n, len(spectrum.uty), len(alphas))))
    cells_and_places = np.hstack([np.eye(n + 1, n), spectrum.directions])
    for block in row_values(problem, spectrum.scaling, cells_and_places):
        present = np.flatnonzero(block.weights)
        for listed in np.array_split(present, range(step, len(present), step)):
            part = slice(done, done := done + len(listed))
            rows = block.fitted[listed], block.y[listed], block.weights[listed, None]
            residuals, is_safe[part] = _without_each(whole, *rows, alphas[penalised])
            errors[part, penalised] = residuals**2
    return ~is_safe


def row_errors(
    problem: Problem, whole: FullFit, alphas: Floats, options: Options
) -> tuple[Floats, Floats, float]:
    """As `fold_errors`, with each present row as a fold."""
    # With the rows last in memory, as the `cpu` backend gives them.
    errors = np.moveaxis(np.empty((len(alphas), problem.rows.y.shape[1], whole.gram.n_rows)), -1, 0)
    is_delicate, weights = _closed_form(problem, whole, alphas, errors)
    if options.standardize and alphas.any():
        is_delicate |= _standardised(problem, whole, alphas, errors)
    worst, delicate = path_error(whole.factor), np.flatnonzero(is_delicate)
    # Such a row all but makes a direction of its own, so nothing is left of it in the formula.
    for first in range(0, len(delicate), _REFITS_AT_ONCE):
        batch = delicate[first : first + _REFITS_AT_ONCE]
        folds = Folds.of_single_rows(problem.rows.present(), batch)
        parts = part_grams(problem, folds, whole.gram.scaling, is_extended=True)
        errors[batch], _, error_estimate = fold_errors(
            problem, folds, parts, alphas, options, whole
        )
        worst = max(worst, error_estimate)
    return errors, weights, worst
