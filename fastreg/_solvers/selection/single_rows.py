"""Leave-one-out errors from the spectrum of all rows: ``residual / (1 - leverage)``."""

import numpy as np

from fastreg._arrays import Array, Floats
from fastreg._double_double import rounded
from fastreg._inputs.folds import Folds
from fastreg._inputs.options import Options
from fastreg._solvers.decomposing import Whole
from fastreg._solvers.inverse import constant_direction
from fastreg._solvers.row_values import row_values
from fastreg._solvers.selection.from_moments import fold_errors, part_sums
from fastreg._solvers.sums import PLAIN_UNIT, ROUNDINGS, Data

# A row is refitted if the error of its leverage could be this share of 1 less its leverage ...
_TOLERANCE = 1e-7
# ... unless that is above this, which only as many rows as there are features can fail.
_AMPLE_SLACK = 0.01

# With `standardize`, so is a row whose own small system has an eigenvalue below this.
_LEAST_EIGENVALUE = 1e-6
_SYSTEM_CELLS = 1 << 18


def _least_slack(whole: Whole) -> float:
    factor = whole.factor
    error = max(factor.contraction, ROUNDINGS * PLAIN_UNIT * np.sqrt(factor.inverse_norm))
    return float(min(error / _TOLERANCE, _AMPLE_SLACK))


def _closed_form(data: Data, whole: Whole, alphas: Floats, errors: Floats) -> tuple[Array, Floats]:
    """Fill in the errors of the present rows. Return which are delicate, and all their weights."""
    equations, spectrum, least_slack = whole.factor.equations, whole.spectrum, _least_slack(whole)
    # The intercept is one more direction, of which every fit keeps all.
    parameters = np.hstack(
        [spectrum.directions, constant_direction(equations), spectrum.parameters(alphas)]
    )
    kept = np.vstack([spectrum.kept(alphas), np.ones_like(alphas)])
    is_delicate, weights, done = np.empty(len(errors), bool), np.empty(len(errors)), 0
    for block in row_values(data, spectrum.frame, parameters, kept):
        present = np.s_[:] if block.weights.all() else block.weights > 0
        slack, own = block.forms[present], block.weights[present]
        part = slice(done, done := done + len(own))
        if data.rows.weights is not None:
            slack *= own[:, None]
        np.subtract(1, slack, out=slack)
        residuals = block.fitted[present].reshape(errors[part].shape)
        residuals -= block.y[present, None]
        residuals /= slack[..., None]
        np.square(residuals, out=errors[part])
        # The leverage is largest at the least alpha.
        is_delicate[part], weights[part] = ~(slack[:, alphas.argmin()] >= least_slack), own
    return is_delicate, weights


def _standardised(data: Data, whole: Whole, alphas: Floats, errors: Floats) -> Array:
    """Fill in the errors at positive alphas by a solve per row. Return where that is unsafe."""
    equations = whole.factor.equations
    n = whole.factor.equations.n
    penalised = np.flatnonzero(alphas)
    xx, xy, offsets = map(rounded, (equations.xx, equations.xy, equations.offsets))
    means, total = (offsets if equations.fit_intercept else equations.means)[:n], equations.weight
    spread, is_constant = equations.centred_squares[:n], equations.is_constant()
    roots = equations.penalty_roots(standardize=True)
    is_unsafe = np.empty(len(errors), bool)
    done = 0
    step = max(1, _SYSTEM_CELLS // (n * max(n, len(xy))))
    for block in row_values(data, equations.frame, np.eye(n + 1, n)):
        present = np.flatnonzero(block.weights)
        for listed in np.array_split(present, range(step, len(present), step)):
            cells, own = block.fitted[listed], block.weights[listed, None]
            part = slice(done, done := done + len(own))
            # Without the row the means move away from it, which stretches its distance from them.
            stretch = total / (total - own)
            left = spread - own * stretch * (cells - means) ** 2
            scales = roots * np.where(is_constant, 1.0, np.sqrt(left * stretch / spread))
            stretch = stretch if equations.fit_intercept else np.ones_like(own)
            x, y = (cells - offsets[:n]) / scales, block.y[listed] - offsets[n + 1 :]
            taken = (own * stretch * x)[:, :, None]
            systems = xx / scales[:, None] / scales[..., None] - taken * x[:, None]
            values, vectors = np.linalg.eigh(np.nan_to_num(systems, posinf=0.0, neginf=0.0))
            sides = vectors.mT @ (xy.T / scales[..., None] - taken * y[:, None])
            fitted = ((x[:, None] @ vectors) / (values[:, None] + alphas[penalised, None])) @ sides
            errors[part, penalised] = (stretch[..., None] * (y[:, None] - fitted)) ** 2
            is_clear = values[:, 0] + alphas[penalised].min() > _LEAST_EIGENVALUE * values[:, -1]
            keeps_spread = (is_constant | (left > _LEAST_EIGENVALUE * spread)).all(axis=1)
            is_unsafe[part] = ~(is_clear & keeps_spread)
    return is_unsafe


def row_errors(
    data: Data, whole: Whole, alphas: Floats, options: Options
) -> tuple[Floats, Floats, float]:
    """As `fold_errors`, with each present row as a fold."""
    # With the rows last in memory, as the `cpu` backend gives them.
    errors = np.moveaxis(np.empty((len(alphas), data.rows.y.shape[1], whole.sums.n_rows)), -1, 0)
    is_delicate, weights = _closed_form(data, whole, alphas, errors)
    if options.standardize and alphas.any():
        is_delicate |= _standardised(data, whole, alphas, errors)
    worst = whole.factor.contraction
    if is_delicate.any():
        # Such a row all but makes a direction of its own, so nothing is left of it in the formula.
        folds = Folds.of_single_rows(data.rows.present(), is_delicate)
        parts = part_sums(data, folds, whole.sums.frame, is_extended=True)
        errors[is_delicate], _, worst = fold_errors(data, folds, parts, alphas, options, whole)
    return errors, weights, worst
