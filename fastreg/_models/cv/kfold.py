"""The errors of folds, from the moments of their parts. No sums are ever subtracted."""

from collections.abc import Iterator

import numpy as np

from fastreg._base.arrays import Array, Floats
from fastreg._base.double_double import DoubleDouble, rounded
from fastreg._base.tolerances import PLAIN_UNIT, ROUNDINGS, SAFE_SQUARE
from fastreg._data.columns import check_matrix_for
from fastreg._data.options import Options
from fastreg._data.shift_scale import ShiftScale
from fastreg._data.subset import pick
from fastreg._linalg import rank
from fastreg._linalg.cholesky import Cholesky
from fastreg._linalg.decomposing import MAX_PATH_ERROR, FullFit
from fastreg._linalg.gram import Gram, Problem, extended_gram, plain_gram, symmetric
from fastreg._linalg.normal_equations import NormalEquations
from fastreg._linalg.row_blocks import row_values
from fastreg._linalg.svd_path import spectrum_of, with_constants
from fastreg._models.cv.folds import Folds
from fastreg._native.algebra import ridge_path
from fastreg._native.fitting import solve_gram

# An error that cancels more than this in the moments is taken from the rows.
_ERROR_TOLERANCE = 1e-8

# Up to here the factors of `ridge_path` fit the cache.
_MAX_EASY_COLUMNS = 160

# Adding more parts than this in float64 would use up the margin of their rounding errors.
_MAX_PLAINLY_ADDED = 8


def part_grams(
    problem: Problem, folds: Folds, scaling: ShiftScale, is_extended: bool = False
) -> list[Gram]:
    """Read each part once."""
    rows, take = problem.rows, extended_gram if is_extended else plain_gram
    check_matrix_for(
        rows.raw_x,
        len(folds.parts) * rows.width,
        rows.x.shape[1] + 2,
        "Use fewer folds",
        1 + is_extended,
    )
    return [take(problem._replace(rows=pick(rows, part)), scaling) for part in folds.parts]


def total_of(parts: list[Gram]) -> Gram:
    """Add sums that share a frame."""
    values = parts[0].values
    if len(parts) > _MAX_PLAINLY_ADDED:
        values = DoubleDouble.exactly(values)
    for part in parts[1:]:
        values = values + part.values
    values = rounded(values) if parts[0].unit == PLAIN_UNIT else values
    return parts[0]._replace(values=values, n_rows=sum(part.n_rows for part in parts))


def _training_grams(parts: list[Gram], trains_on: Array, shared: list[Gram]) -> Iterator[Gram]:
    """Yield the total of each split. Halves add what they share once: K log K sums in all."""
    is_common = trains_on.all(axis=0)
    added = [*shared, *(parts[index] for index in np.flatnonzero(is_common))]
    shared = [total_of(added)] if added else []
    if len(trains_on) == 1:
        yield shared[0]
    else:
        for half in np.array_split(trains_on & ~is_common, 2):
            yield from _training_grams(parts, half, shared)


def _metadata(scaling: ShiftScale, parameters: Floats, fit_intercept: bool) -> Floats:
    """Refer fits to the frame of the sums. Without an intercept, their own has no shift."""
    n = len(parameters) - 1
    if not fit_intercept:
        y_shifts = np.resize(scaling.shift[n + 1 :], parameters.shape[1])
        parameters[n] = scaling.shift[:n] @ parameters[:n] - y_shifts
    return parameters


def _easy_fits(gram: Gram, alphas: Floats, options: Options) -> Floats | None:
    """Return the (n + 1, alphas * p) fits of plain sums that are small and clearly of full rank."""
    n, scaling = gram.features, gram.scaling
    is_small = max(n, len(scaling.shift) - n) <= _MAX_EASY_COLUMNS and alphas.max() < SAFE_SQUARE
    if not (is_small and gram.unit == PLAIN_UNIT and scaling.is_unscaled):
        return None
    answer = solve_gram(gram.values, scaling.shift, options)
    if answer is None or ROUNDINGS * PLAIN_UNIT * answer[2].condition ** 2 > MAX_PATH_ERROR:
        return None
    equations = NormalEquations(gram, options.fit_intercept)
    penalties = equations.penalty_roots(options.standardize) ** 2
    coefficients = ridge_path(equations.xx, equations.xy, penalties, alphas)
    return _metadata(
        scaling, with_constants(coefficients, equations.offsets), options.fit_intercept
    )


def _fits(factor: Cholesky, alphas: Floats, standardize: bool) -> Floats:
    """Return the (n + 1, alphas * p) fits of any factor."""
    dependence = rank.dependence_of(factor, rank.null_vectors(factor))
    parameters = spectrum_of(factor, dependence, standardize).parameters(alphas)
    if standardize and len(factor.dependent) and not alphas.all():
        # With no penalty the shortest fit is that in the user's units, as it is in `fit`.
        unpenalised = np.repeat(alphas == 0, parameters.shape[1] // len(alphas))
        min_norm = spectrum_of(factor, dependence, standardize=False)
        parameters[:, unpenalised] = min_norm.parameters(alphas[alphas == 0])
    return parameters


def _squares_from_gram(test: Gram, parameters: Floats, repeats: int) -> Floats | None:
    """Return the weighted squared errors of some fits, or None if they cancel too much."""
    values, design = rounded(test.values), len(parameters)
    products = symmetric(values[:design, :design])
    squares = np.tile(values[design:, design], repeats)
    rhs = np.tile(values[design:, :design].T, repeats)
    errors: Floats = squares + np.einsum("ij,ij->j", parameters, products @ parameters - 2 * rhs)
    error_norm = squares + products.diagonal() @ parameters**2
    return (
        errors if (ROUNDINGS * PLAIN_UNIT * error_norm <= _ERROR_TOLERANCE * errors).all() else None
    )


def _squares_from_rows(
    problem: Problem, scaling: ShiftScale, parameters: Floats, repeats: int
) -> Floats:
    squares = np.zeros(parameters.shape[1])
    for block in row_values(problem, scaling, parameters):
        squares += block.weights @ np.square(np.tile(block.y, repeats) - block.fitted)
    return squares


def path_error(factor: Cholesky) -> float:
    """Estimate the relative error of a sweep, which is in float64 however precise the factor is."""
    return max(factor.contraction, PLAIN_UNIT * factor.condition)


def easy_rss(gram: Gram, alphas: Floats, options: Options) -> Floats | None:
    """Return the (alphas, p) rss of all rows, if that takes no decomposition."""
    parameters = _easy_fits(gram, alphas, options)
    squares = None if parameters is None else _squares_from_gram(gram, parameters, len(alphas))
    return None if squares is None else squares.reshape(len(alphas), -1)


def fold_errors(
    problem: Problem,
    folds: Folds,
    parts: list[Gram],
    alphas: Floats,
    options: Options,
    whole: FullFit,
) -> tuple[Floats, Floats, float]:
    """Return mean squared errors and each fold's weight, in the frame, and the worst doubt.

    Plain sums give way to extended ones unless each training set is as well-behaved as the whole.
    """
    scaling, errors, weights, worst = parts[0].scaling, [], [], 0.0
    for train, tests_on in zip(
        _training_grams(parts, folds.trains_on, []), folds.tests_on, strict=True
    ):
        if (parameters := _easy_fits(train, alphas, options)) is None:
            factor = Cholesky(
                NormalEquations(train, options.fit_intercept), 0.0, options.rank_tolerance
            )
            if train.unit == PLAIN_UNIT and not whole.meets_tolerance(factor):
                precise = part_grams(problem, folds, scaling, is_extended=True)
                return fold_errors(problem, folds, precise, alphas, options, whole)
            parameters = _metadata(
                scaling, _fits(factor, alphas, options.standardize), options.fit_intercept
            )
            worst = max(worst, path_error(factor))
        tested = np.flatnonzero(tests_on)
        test = total_of([parts[index] for index in tested])
        if (squares := _squares_from_gram(test, parameters, len(alphas))) is None:
            rows = pick(problem.rows, np.concatenate([folds.parts[index] for index in tested]))
            squares = _squares_from_rows(
                problem._replace(rows=rows), scaling, parameters, len(alphas)
            )
        weights.append(float(rounded(test.weight)))
        errors.append(squares.reshape(len(alphas), -1) / weights[-1])
    return np.array(errors), np.array(weights), worst
