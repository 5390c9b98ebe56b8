"""The ridge path of a Gram matrix, which is what the folds of `fit_cv` fit."""

from collections.abc import Callable

import numpy as np

from fastreg._base.arrays import Floats
from fastreg._base.tolerances import PLAIN_UNIT, SAFE_SQUARE, SUM_ERROR
from fastreg._data.options import Options
from fastreg._data.shift_scale import ShiftScale
from fastreg._linalg import rank
from fastreg._linalg.cholesky import Cholesky
from fastreg._linalg.full_fit import MAX_PATH_ERROR, FullFit
from fastreg._linalg.gram import Gram
from fastreg._linalg.normal_equations import NormalEquations
from fastreg._linalg.svd_path import predicting_spectrum_of, with_constants
from fastreg._models.cv.kfold import FittedPath, squares_from_gram
from fastreg._native.algebra import ridge_path
from fastreg._native.fitting import solve_gram

# Up to here the factors of `ridge_path` fit the cache.
_MAX_EASY_COLUMNS = 160


def _about_shift(scaling: ShiftScale, parameters: Floats, fit_intercept: bool) -> Floats:
    """Refer fits to the Gram matrix's shift. Without an intercept, their own is 0."""
    n = len(parameters) - 1
    if not fit_intercept:
        y_shifts = np.resize(scaling.shift[n + 1 :], parameters.shape[1])
        parameters[n] = scaling.shift[:n] @ parameters[:n] - y_shifts
    return parameters


def _easy_fits(gram: Gram, alphas: Floats, options: Options) -> Floats | None:
    """Return the (n + 1, alphas * p) fits of a float64 Gram matrix, if it is small and easy."""
    n, scaling = gram.features, gram.scaling
    is_small = max(n, len(scaling.shift) - n) <= _MAX_EASY_COLUMNS and alphas.max() < SAFE_SQUARE
    if not (is_small and gram.unit == PLAIN_UNIT and scaling.is_unscaled):
        return None
    answer = solve_gram(gram.values, scaling.shift, options)
    if answer is None or SUM_ERROR * answer[2].condition ** 2 > MAX_PATH_ERROR:
        return None
    equations = NormalEquations(gram, options.fit_intercept)
    penalties = equations.penalty_roots(options.standardize) ** 2
    coefficients = ridge_path(equations.xx, equations.xy, penalties, alphas)
    return _about_shift(
        scaling, with_constants(coefficients, equations.offsets), options.fit_intercept
    )


def _fits(
    factor: Cholesky, gram: Gram, alphas: Floats, options: Options
) -> Callable[[slice], Floats]:
    """Decompose any factor, and return a function from some targets to their fits."""
    dependence = rank.dependence_in(factor)
    spectrum, min_norm = predicting_spectrum_of(factor, dependence, options.standardize), None
    if options.standardize and len(factor.dependent) and not alphas.all():
        # With no penalty the minimum norm is that in the user's units, as it is in `fit`.
        min_norm = predicting_spectrum_of(factor, dependence, standardize=False)

    def of_targets(targets: slice) -> Floats:
        parameters = spectrum.of_targets(targets).parameters(alphas)
        if min_norm:
            unpenalised = np.repeat(alphas == 0, parameters.shape[1] // len(alphas))
            parameters[:, unpenalised] = min_norm.of_targets(targets).parameters(
                alphas[alphas == 0]
            )
        return _about_shift(gram.of_targets(targets).scaling, parameters, options.fit_intercept)

    return of_targets


def path_error(factor: Cholesky) -> float:
    """Estimate the relative error of a path, which is in float64 however precise the factor is."""
    return max(factor.contraction, PLAIN_UNIT * factor.condition)


def easy_rss(gram: Gram, alphas: Floats, options: Options) -> Floats | None:
    """Return the (alphas, p) rss of all rows, if that takes no decomposition."""
    parameters = _easy_fits(gram, alphas, options)
    squares = None if parameters is None else squares_from_gram(gram, parameters)
    return None if squares is None else squares.reshape(len(alphas), -1)


def fit_ridge_path(
    alphas: Floats, options: Options, full_fit: FullFit, gram: Gram
) -> FittedPath | None:
    """Return the fits of a training set. Float64 serves only if it is as easy as all rows are."""
    if (parameters := _easy_fits(gram, alphas, options)) is not None:
        fits = parameters.reshape(len(parameters), len(alphas), -1)
        return FittedPath(len(alphas), lambda part: fits[..., part].reshape(len(fits), -1), 0.0)
    factor = Cholesky(NormalEquations(gram, options.fit_intercept), 0.0, options.rank_tolerance)
    if gram.unit == PLAIN_UNIT and not full_fit.meets_tolerance(factor):
        return None
    return FittedPath(len(alphas), _fits(factor, gram, alphas, options), path_error(factor))
