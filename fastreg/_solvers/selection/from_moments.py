"""The errors of folds, from the moments of their parts. No sums are ever subtracted."""

from collections.abc import Iterator

import numpy as np

from fastreg._arrays import Array, Floats
from fastreg._backends.blas.algebra import ridge_path
from fastreg._backends.blas.fitting import solve_sums
from fastreg._backends.interface import Frame
from fastreg._double_double import DoubleDouble, rounded
from fastreg._inputs.columns import check_matrix_for
from fastreg._inputs.folds import Folds
from fastreg._inputs.options import Options
from fastreg._inputs.picked import pick
from fastreg._solvers import rank
from fastreg._solvers.decomposing import MAX_CONTRACTION, Whole
from fastreg._solvers.equations import Equations
from fastreg._solvers.factor import Factor
from fastreg._solvers.row_values import row_values
from fastreg._solvers.spectrum import spectrum_of, with_constants
from fastreg._solvers.sums import (
    PLAIN_UNIT,
    ROUNDINGS,
    SAFE_SQUARE,
    Data,
    Sums,
    extended_sums,
    plain_sums,
    symmetric,
)

# An error that cancels more than this in the moments is taken from the rows.
_ERROR_TOLERANCE = 1e-8

# Up to here the factors of `ridge_path` fit the cache.
_MAX_EASY_COLUMNS = 160

# Adding more parts than this in float64 would use up the margin of their rounding errors.
_MAX_PLAINLY_ADDED = 8


def part_sums(data: Data, folds: Folds, frame: Frame, is_extended: bool = False) -> list[Sums]:
    """Read each part once."""
    rows, take = data.rows, extended_sums if is_extended else plain_sums
    check_matrix_for(
        rows.raw_x,
        len(folds.parts) * rows.width,
        rows.x.shape[1] + 2,
        "Use fewer folds",
        1 + is_extended,
    )
    return [take(data._replace(rows=pick(rows, part)), frame) for part in folds.parts]


def total_of(parts: list[Sums]) -> Sums:
    """Add sums that share a frame."""
    values = parts[0].values
    if len(parts) > _MAX_PLAINLY_ADDED:
        values = DoubleDouble.exactly(values)
    for part in parts[1:]:
        values = values + part.values
    values = rounded(values) if parts[0].unit == PLAIN_UNIT else values
    return parts[0]._replace(values=values, n_rows=sum(part.n_rows for part in parts))


def _training_sums(parts: list[Sums], trains_on: Array, shared: list[Sums]) -> Iterator[Sums]:
    """Yield the total of each split. Halves add what they share once: K log K sums in all."""
    is_common = trains_on.all(axis=0)
    added = [*shared, *(parts[index] for index in np.flatnonzero(is_common))]
    shared = [total_of(added)] if added else []
    if len(trains_on) == 1:
        yield shared[0]
    else:
        for half in np.array_split(trains_on & ~is_common, 2):
            yield from _training_sums(parts, half, shared)


def _about(frame: Frame, parameters: Floats, fit_intercept: bool) -> Floats:
    """Refer fits to the frame of the sums. Without an intercept, their own has no shift."""
    n = len(parameters) - 1
    if not fit_intercept:
        y_shifts = np.resize(frame.shift[n + 1 :], parameters.shape[1])
        parameters[n] = frame.shift[:n] @ parameters[:n] - y_shifts
    return parameters


def _easy_fits(sums: Sums, alphas: Floats, options: Options) -> Floats | None:
    """Return the (n + 1, alphas * p) fits of plain sums that are small and clearly of full rank."""
    n, frame = sums.features, sums.frame
    is_small = max(n, len(frame.shift) - n) <= _MAX_EASY_COLUMNS and alphas.max() < SAFE_SQUARE
    if not (is_small and sums.unit == PLAIN_UNIT and frame.is_unscaled):
        return None
    answer = solve_sums(sums.values, frame.shift, options)
    if answer is None or ROUNDINGS * PLAIN_UNIT * answer[2].condition ** 2 > MAX_CONTRACTION:
        return None
    equations = Equations(sums, options.fit_intercept)
    penalties = equations.penalty_roots(options.standardize) ** 2
    coefficients = ridge_path(equations.xx, equations.xy, penalties, alphas)
    return _about(frame, with_constants(coefficients, equations.offsets), options.fit_intercept)


def _fits(factor: Factor, alphas: Floats, standardize: bool) -> Floats:
    """Return the (n + 1, alphas * p) fits of any factor."""
    dependence = rank.dependence_of(factor, rank.null_vectors(factor))
    parameters = spectrum_of(factor, dependence, standardize).parameters(alphas)
    if standardize and len(factor.dependent) and not alphas.all():
        # With no penalty the shortest fit is that in the user's units, as it is in `fit`.
        unpenalised = np.repeat(alphas == 0, parameters.shape[1] // len(alphas))
        shortest = spectrum_of(factor, dependence, standardize=False)
        parameters[:, unpenalised] = shortest.parameters(alphas[alphas == 0])
    return parameters


def _squares_from_sums(test: Sums, parameters: Floats, repeats: int) -> Floats | None:
    """Return the weighted squared errors of some fits, or None if they cancel too much."""
    values, design = rounded(test.values), len(parameters)
    products = symmetric(values[:design, :design])
    squares = np.tile(values[design:, design], repeats)
    sides = np.tile(values[design:, :design].T, repeats)
    errors: Floats = squares + np.einsum("ij,ij->j", parameters, products @ parameters - 2 * sides)
    exposed = squares + products.diagonal() @ parameters**2
    return errors if (ROUNDINGS * PLAIN_UNIT * exposed <= _ERROR_TOLERANCE * errors).all() else None


def _squares_from_rows(data: Data, frame: Frame, parameters: Floats, repeats: int) -> Floats:
    squares = np.zeros(parameters.shape[1])
    for block in row_values(data, frame, parameters):
        squares += block.weights @ np.square(np.tile(block.y, repeats) - block.fitted)
    return squares


def doubt_of(factor: Factor) -> float:
    """Estimate the relative error of a sweep, which is in float64 however precise the factor is."""
    return max(factor.contraction, PLAIN_UNIT * factor.condition)


def easy_rss(sums: Sums, alphas: Floats, options: Options) -> Floats | None:
    """Return the (alphas, p) rss of all rows, if that takes no decomposition."""
    parameters = _easy_fits(sums, alphas, options)
    squares = None if parameters is None else _squares_from_sums(sums, parameters, len(alphas))
    return None if squares is None else squares.reshape(len(alphas), -1)


def fold_errors(
    data: Data, folds: Folds, parts: list[Sums], alphas: Floats, options: Options, whole: Whole
) -> tuple[Floats, Floats, float]:
    """Return mean squared errors and each fold's weight, in the frame, and the worst doubt.

    Plain sums give way to extended ones unless each training set is as well-behaved as the whole.
    """
    frame, errors, weights, worst = parts[0].frame, [], [], 0.0
    for train, tests_on in zip(
        _training_sums(parts, folds.trains_on, []), folds.tests_on, strict=True
    ):
        if (parameters := _easy_fits(train, alphas, options)) is None:
            factor = Factor(Equations(train, options.fit_intercept), 0.0, options.rank_tolerance)
            if train.unit == PLAIN_UNIT and not whole.vouches_for(factor):
                precise = part_sums(data, folds, frame, is_extended=True)
                return fold_errors(data, folds, precise, alphas, options, whole)
            parameters = _about(
                frame, _fits(factor, alphas, options.standardize), options.fit_intercept
            )
            worst = max(worst, doubt_of(factor))
        tested = np.flatnonzero(tests_on)
        test = total_of([parts[index] for index in tested])
        if (squares := _squares_from_sums(test, parameters, len(alphas))) is None:
            rows = pick(data.rows, np.concatenate([folds.parts[index] for index in tested]))
            squares = _squares_from_rows(data._replace(rows=rows), frame, parameters, len(alphas))
        weights.append(float(rounded(test.weight)))
        errors.append(squares.reshape(len(alphas), -1) / weights[-1])
    return np.array(errors), np.array(weights), worst
