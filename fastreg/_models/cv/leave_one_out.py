"""Leave-one-out errors from the spectrum of all rows: ``residual / (1 - leverage)``."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from fastreg._base.arrays import Array, Floats, Integers, runs
from fastreg._base.tolerances import SUM_ERROR
from fastreg._data.options import Options
from fastreg._linalg.paths.full_fit import FullFit
from fastreg._linalg.paths.svd_path import ColumnSpectrum
from fastreg._linalg.problem import Problem
from fastreg._linalg.row_blocks import RowBlock, row_blocks
from fastreg._linalg.target_batches import target_batches
from fastreg._models.cv.folds import Folds
from fastreg._models.cv.held_out import Piece
from fastreg._models.cv.kfold import kfold_errors, part_grams
from fastreg._models.cv.lone_rows import lone_row_errors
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


def _left_svd(matrices: Floats, condition: float) -> tuple[Floats, Floats]:
    """Return the left singular vectors and the squared values of a stack of matrices."""
    matrices = np.nan_to_num(matrices, posinf=0.0, neginf=0.0)
    if condition <= _SQUARABLE_CONDITION:
        squares, vectors = np.linalg.eigh(matrices @ matrices.mT)
        return vectors, squares
    vectors, singular_values, _ = np.linalg.svd(matrices, full_matrices=False)
    return vectors, singular_values**2


def _without_each(
    full_fit: FullFit,
    spectrum: ColumnSpectrum,
    values: Floats,
    y: Floats,
    own: Floats,
    alphas: Floats,
) -> tuple[Floats, Array]:
    """Return (rows, alphas, p) residuals of standardised fits without each row, and where safe.

    `values` has each row's n cells, and then its row z of U. Taking
    the row out multiplies the root of the equations by ``I - cut z z'``, and changes the scales.
    """
    equations, n = full_fit.factor.equations, len(spectrum.v)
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

    root = (sigma := spectrum.singular_values)[:, None] * spectrum.v.T
    condition = sigma.max(initial=0.0) / sigma.min(initial=np.inf)
    vectors, squares = _left_svd((root - cut * (z @ root)[:, None]) / scales[:, None], condition)
    uty = spectrum.uty.T - (taken * z)[:, :, None] * y[:, None]
    uty += cut * (z / shrink)[:, None] @ uty
    filter_factors = squares[:, None] / (squares[:, None] + alphas[:, None])
    fitted = ((z / shrink)[:, None] @ vectors * filter_factors) @ (vectors.mT @ uty)

    most = _SQUARABLE_CONDITION * 10 if condition <= _SQUARABLE_CONDITION else _MAX_CONDITION
    least = squares.min(axis=1, initial=np.inf) + alphas.min()
    is_safe = least * most**2 > squares.max(axis=1, initial=0.0)
    is_safe &= complement[:, 0] >= _least_complement(full_fit)
    is_safe &= (spread_left > _LEAST_SPREAD).all(axis=1)
    return stretch[..., None] * (y[:, None] - fitted), is_safe


def _standardised(
    full_fit: FullFit, spectrum: ColumnSpectrum, block: RowBlock, alphas: Floats, errors: Floats
) -> Array:
    """Fill in a block's errors at positive alphas by a solve per row. Return where that is safe."""
    n, penalised, is_safe = len(spectrum.v), np.flatnonzero(alphas), np.empty(len(errors), bool)
    for part in runs(len(errors), _SYSTEM_CELLS // (n * max(n, len(spectrum.uty), len(alphas)))):
        rows = block.fitted[part], block.y[part], block.weights[part, None]
        residuals, is_safe[part] = _without_each(full_fit, spectrum, *rows, alphas[penalised])
        errors[part, penalised] = residuals**2
    return is_safe


def _closed_form(
    problem: Problem, full_fit: FullFit, spectrum: ColumnSpectrum, alphas: Floats, is_scaled: bool
) -> Iterator[tuple[Floats, Array]]:
    """Yield for blocks of present rows their errors, and where those are safe."""
    n, fits = len(spectrum.v), len(alphas) * len(spectrum.uty)
    # The intercept is one more direction, of which every fit keeps all.
    directions = [spectrum.to_u, full_fit.factor.equations.constant_direction()]
    cells_and_u = [np.eye(n + 1, n), spectrum.to_u] if is_scaled else []
    parameters = np.hstack([*directions, spectrum.parameters(alphas), *cells_and_u])
    filter_factors = np.vstack([spectrum.filter_factors(alphas), np.ones_like(alphas)])
    for block in row_blocks(problem, spectrum.scaling, parameters, filter_factors):
        if not block.weights.all():
            block = RowBlock(block.rows, *(own[block.weights > 0] for own in block[1:]))
        complement = block.forms
        if problem.rows.weights is not None:
            complement *= block.weights[:, None]
        np.subtract(1, complement, out=complement)
        errors = block.fitted[:, :fits].reshape(-1, len(alphas), len(spectrum.uty))
        errors -= block.y[:, None]
        errors /= complement[..., None]
        np.square(errors, out=errors)
        # The leverage is largest at the least alpha.
        is_safe = complement[:, alphas.argmin()] >= _least_complement(full_fit)
        if is_scaled and np.isinf(spectrum.singular_values).any():
            is_safe[:] = False  # The solve per row has no place for unpenalised columns.
        elif is_scaled:
            rest = block._replace(fitted=block.fitted[:, fits:])
            is_safe &= _standardised(full_fit, spectrum, rest, alphas, errors)
        yield errors, is_safe


def _refits(
    problem: Problem, full_fit: FullFit, alphas: Floats, options: Options, places: Integers
) -> Iterator[Piece]:
    fit_path = partial(fit_ridge_path, alphas, options, full_fit)
    for batch in (places[part] for part in runs(len(places), _REFITS_AT_ONCE)):
        folds = Folds.of_single_rows(problem.rows.present(), batch)
        parts = part_grams(problem, folds, full_fit.gram.scaling, is_extended=True)
        errors, _, error = kfold_errors(problem, folds, parts, fit_path)
        yield Piece(batch, np.s_[:], errors, error)


def leave_one_out_errors(
    problem: Problem, full_fit: FullFit, alphas: Floats, options: Options
) -> Iterator[Piece]:
    """Yield the errors of the ridge path in scaled units, with each present row as a fold."""
    n, p = full_fit.gram.features, problem.rows.y.shape[1]
    error = path_error(full_fit.factor, options.units)
    is_scaled = options.standardize and bool(alphas.any())
    is_done = np.ones(full_fit.gram.n_rows, bool)
    # Each batch finds the leverages again, which cost as much as n fits.
    for targets in target_batches(p, (n + 1) * len(alphas), least=4 * n // len(alphas)):
        own, spectrum, done = problem.of_targets(targets), full_fit.spectrum.of_targets(targets), 0
        for errors, is_safe in _closed_form(own, full_fit, spectrum, alphas, is_scaled):
            part = slice(done, done := done + len(errors))
            if targets.start == 0:  # One batch decides for all, whose rounding may differ.
                is_done[part] = is_safe
            if (is_safe := is_done[part]).all():
                yield Piece(part, targets, errors, error)
            else:
                yield Piece(part.start + np.flatnonzero(is_safe), targets, errors[is_safe], error)

    # Any other row all but makes a direction of its own, so nothing is left of it in the formula.
    # Even at alpha 0 a scaled spectrum will not do, as its minimum norm is not that of `fit`.
    if not (options.units.is_scaled or is_done.all()):
        left, least = np.flatnonzero(~is_done), _least_complement(full_fit)
        served, pieces = lone_row_errors(problem, full_fit, alphas, left, least)
        is_done[served] = True
        yield from (piece._replace(error=error) for piece in pieces)
    yield from _refits(problem, full_fit, alphas, options, np.flatnonzero(~is_done))
