"""The ridge path of a Gram matrix, which is what the folds of `fit_cv` fit."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fastreg._base.arrays import Floats
from fastreg._base.tolerances import FLOAT64_TOLERANCE, PLAIN_UNIT, SAFE_SQUARE, SUM_ERROR
from fastreg._data.options import AS_GIVEN, Options, PenaltyUnits
from fastreg._linalg.direct import rank
from fastreg._linalg.direct.cholesky import Cholesky
from fastreg._linalg.direct.min_norm import Dependence
from fastreg._linalg.gram import Gram
from fastreg._linalg.normal_equations import NormalEquations
from fastreg._linalg.paths.full_fit import MAX_PATH_ERROR, FullFit
from fastreg._linalg.paths.svd_path import predicting_spectrum_of, with_constants
from fastreg._linalg.paths.tridiagonal_path import TridiagonalPath
from fastreg._models.cv.kfold import FittedPath, about_shift, squares_from_gram
from fastreg._native.algebra import ridge_path
from fastreg._native.fitting import solve_gram

# Up to here the factors of `ridge_path` fit the cache.
_MAX_EASY_COLUMNS = 160

# A spectrum costs more than a tridiagonal matrix but less for each fit, so it wins beyond this.
_MOST_FITS_PER_COLUMN = 2


def _by_cholesky(gram: Gram, alphas: Floats, options: Options) -> Floats | None:
    answer = solve_gram(gram.values, gram.scaling.shift, options)
    if answer is None or SUM_ERROR * answer[2].condition ** 2 > MAX_PATH_ERROR:
        return None
    equations = NormalEquations(gram, options.fit_intercept)
    penalties = equations.penalty_roots(options.units) ** 2
    coefficients = ridge_path(equations.xx, equations.xy, penalties, alphas)
    return with_constants(coefficients, equations.offsets)


def _reduced(gram: Gram, least_alpha: float, options: Options) -> TridiagonalPath | None:
    """Reduce a large float64 Gram matrix, if it is well conditioned at some alpha."""
    if (
        gram.features <= _MAX_EASY_COLUMNS
        or not gram.scaling.is_unscaled
        or len(options.units.controls)
    ):
        return None
    # A penalty makes the rank irrelevant, unless coarse rounding is to count as dependence.
    least_alpha *= options.rank_tolerance <= FLOAT64_TOLERANCE
    equations = NormalEquations(gram, options.fit_intercept, options.units)
    factor = Cholesky(equations, least_alpha, options.rank_tolerance)
    is_easy = factor.contraction <= MAX_PATH_ERROR and factor.basis_is_surely_independent()
    return TridiagonalPath(factor) if is_easy and not len(factor.dependent) else None


def _by_reduction(gram: Gram, alphas: Floats, options: Options) -> Floats | None:
    path = _reduced(gram, float(alphas.min()), options)
    if path is None or (coefficients := path.coefficients(alphas, MAX_PATH_ERROR)) is None:
        return None
    return with_constants(coefficients, path.factor.equations.offsets)


def _easy_fits(gram: Gram, alphas: Floats, options: Options) -> Floats | None:
    """Return the (n + 1, alphas * p) fits of a float64 Gram matrix, if they need no spectrum."""
    n, scaling, fits = gram.features, gram.scaling, None
    p = len(scaling.shift) - n - 1
    if gram.unit == PLAIN_UNIT and scaling.is_unscaled and alphas.max() < SAFE_SQUARE:
        if max(n, p + 1) <= _MAX_EASY_COLUMNS:
            fits = _by_cholesky(gram, alphas, options)
        elif len(alphas) * p <= _MOST_FITS_PER_COLUMN * n:
            fits = _by_reduction(gram, alphas, options)
    return None if fits is None else about_shift(scaling, fits, options.fit_intercept)


def extreme_singular_values(full_fit: FullFit, options: Options) -> Floats:
    """Return at least the least and the largest of all rows, if possible without their spectrum."""
    path = _reduced(full_fit.gram, 0.0, options)
    return path.extreme_singular_values() if path else full_fit.spectrum.singular_values


def _fits(
    factor: Cholesky, dependence: Dependence, gram: Gram, alphas: Floats, options: Options
) -> Callable[[slice], Floats]:
    """Decompose any factor, and return a function from some targets to their fits."""
    decompose = partial(predicting_spectrum_of, factor, dependence)
    spectrum, min_norm = decompose(options.units), None
    if options.units.is_scaled and len(factor.dependent) and not alphas.all():
        # With no penalty the minimum norm is that in the user's units, as it is in `fit`.
        min_norm = decompose(AS_GIVEN)

    def of_targets(targets: slice) -> Floats:
        parameters = spectrum.of_targets(targets).parameters(alphas)
        if min_norm:
            is_zero = np.repeat(alphas == 0, parameters.shape[1] // len(alphas))
            parameters[:, is_zero] = min_norm.of_targets(targets).parameters(alphas[alphas == 0])
        return about_shift(gram.of_targets(targets).scaling, parameters, options.fit_intercept)

    return of_targets


def path_error(factor: Cholesky, units: PenaltyUnits) -> float:
    """Estimate the relative error of a path, which is in float64 however precise the factor is."""
    condition = factor.condition
    if len(factor.dependent) and len(units.controls):
        condition = max(condition, rank.factor_of_controls(factor, units).condition)
    return max(factor.contraction, PLAIN_UNIT * condition)


def easy_rss(gram: Gram, alphas: Floats, options: Options) -> Floats | None:
    """Return the (alphas, p) rss of all rows, if that takes no spectrum."""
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
    dependence = rank.dependence_in(factor)
    if gram.unit == PLAIN_UNIT and not full_fit.meets_tolerance(factor, dependence):
        return None
    of_targets = _fits(factor, dependence, gram, alphas, options)
    return FittedPath(len(alphas), of_targets, path_error(factor, options.units))
