"""K-fold cross-validation of any path, from the Gram matrices of the parts. None is subtracted."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from fastreg._base.arrays import Array, Floats
from fastreg._base.double_double import DoubleDouble, rounded
from fastreg._base.tolerances import PLAIN_UNIT, SUM_ERROR
from fastreg._data.shift_scale import ShiftScale
from fastreg._linalg.gram import Gram, symmetric
from fastreg._linalg.precision import escalate
from fastreg._linalg.problem import Problem
from fastreg._linalg.row_blocks import row_blocks
from fastreg._models.cv.folds import Folds

# An error that cancels more than this in a Gram matrix is taken from the rows.
_ERROR_TOLERANCE = 1e-8


# Adding more parts than this in float64 would use up the margin of their rounding errors.
_MAX_PLAINLY_ADDED = 8


class FittedPath(NamedTuple):
    """(n + 1, points * p) parameters in a Gram matrix's scaling, and their relative error."""

    parameters: Floats
    error: float


# From the Gram matrix of a training set to its path, or to None if it has to be in double-double.
FitPath = Callable[[Gram], FittedPath | None]


class FoldErrors(NamedTuple):
    """(folds, points, p) mean squared errors, the folds' weights, and a relative error bound."""

    errors: Floats
    weights: Floats
    error: float


def part_grams(
    problem: Problem, folds: Folds, scaling: ShiftScale, is_extended: bool = False
) -> list[Gram]:
    """Read each part once."""
    rows = problem.rows
    rows.check_work_matrix(
        len(folds.parts) * rows.width,
        rows.x.shape[1] + 2,
        "Use fewer folds",
        1 + is_extended,
    )
    return [
        problem.with_rows(rows.take_rows(part)).gram(scaling, is_extended) for part in folds.parts
    ]


def total_of(parts: list[Gram]) -> Gram:
    """Add Gram matrices that share a scaling."""
    values = parts[0].values
    if len(parts) > _MAX_PLAINLY_ADDED:
        values = DoubleDouble.exactly(values)
    for part in parts[1:]:
        values = values + part.values
    values = rounded(values) if parts[0].unit == PLAIN_UNIT else values
    return parts[0]._replace(values=values, n_rows=sum(part.n_rows for part in parts))


def _training_grams(parts: list[Gram], trains_on: Array, shared: list[Gram]) -> Iterator[Gram]:
    """Yield the total of each split. Halves add what they share once: K log K additions in all."""
    is_common = trains_on.all(axis=0)
    added = [*shared, *(parts[index] for index in np.flatnonzero(is_common))]
    shared = [total_of(added)] if added else []
    if len(trains_on) == 1:
        yield shared[0]
    else:
        for half in np.array_split(trains_on & ~is_common, 2):
            yield from _training_grams(parts, half, shared)


def squares_from_gram(test: Gram, parameters: Floats) -> Floats | None:
    """Return the weighted squared errors of some fits, or None if they cancel too much."""
    values, design = rounded(test.values), len(parameters)
    repeats = parameters.shape[1] // (len(values) - design)
    products = symmetric(values[:design, :design])
    squares = np.tile(values[design:, design], repeats)
    rhs = np.tile(values[design:, :design].T, repeats)
    errors: Floats = squares + np.einsum("ij,ij->j", parameters, products @ parameters - 2 * rhs)
    error_norm = squares + products.diagonal() @ parameters**2
    return errors if (SUM_ERROR * error_norm <= _ERROR_TOLERANCE * errors).all() else None


def _squares_from_rows(problem: Problem, scaling: ShiftScale, parameters: Floats) -> Floats:
    squares, repeats = np.zeros(parameters.shape[1]), parameters.shape[1] // problem.rows.y.shape[1]
    for block in row_blocks(problem, scaling, parameters):
        squares += block.weights @ np.square(np.tile(block.y, repeats) - block.fitted)
    return squares


def kfold_errors(
    problem: Problem, folds: Folds, parts: list[Gram], fit_path: FitPath
) -> FoldErrors:
    """Fit a path to each training set, and return its errors on the test set, in scaled units."""
    scaling, targets = parts[0].scaling, problem.rows.y.shape[1]

    def over_folds(grams: list[Gram]) -> FoldErrors | None:
        errors, weights, worst = [], [], 0.0
        training = _training_grams(grams, folds.trains_on, [])
        for train, tested in zip(training, map(np.flatnonzero, folds.tests_on), strict=True):
            if (path := fit_path(train)) is None:
                return None
            test = total_of([grams[index] for index in tested])
            if (squares := squares_from_gram(test, path.parameters)) is None:
                rows = problem.rows.take_rows(np.concatenate([folds.parts[at] for at in tested]))
                squares = _squares_from_rows(problem.with_rows(rows), scaling, path.parameters)
            weights.append(float(rounded(test.weight)))
            errors.append(squares.reshape(-1, targets) / weights[-1])
            worst = max(worst, path.error)
        return FoldErrors(np.array(errors), np.array(weights), worst)

    found = escalate(
        "auto",
        lambda: over_folds(parts),
        lambda: over_folds(part_grams(problem, folds, scaling, is_extended=True)),
    )
    assert found
    return found
