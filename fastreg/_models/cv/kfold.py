"""K-fold cross-validation of any path, from the Gram matrices of the parts. None is subtracted."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from fastreg._base.arrays import Array, Floats, Integers, runs
from fastreg._base.double_double import DoubleDouble, rounded
from fastreg._base.tolerances import PLAIN_UNIT, SUM_ERROR
from fastreg._data.shift_scale import ShiftScale
from fastreg._linalg.gram import Gram, symmetric
from fastreg._linalg.precision import escalate
from fastreg._linalg.problem import Problem, add_alike
from fastreg._linalg.recenter import recenter_and_rescale
from fastreg._linalg.row_blocks import row_blocks
from fastreg._linalg.target_batches import target_batches
from fastreg._models.cv.folds import Folds

# An error that cancels more than this in a Gram matrix is taken from the rows.
_ERROR_TOLERANCE = 1e-8


# Adding more parts than this in float64 would use up the margin of their rounding errors.
_MAX_PLAINLY_ADDED = 8


class FittedPath(NamedTuple):
    """The number of points on a path, the fits there, and their relative error.

    `parameters` returns (n + 1, points * targets) for a run of targets, in the Gram's scaling.
    """

    points: int
    parameters: Callable[[slice], Floats]
    error: float


# From the Gram matrix of a training set to its path, or to None if it has to be in double-double.
FitPath = Callable[[Gram], FittedPath | None]


class FoldErrors(NamedTuple):
    """(folds, points, p) mean squared errors, the folds' weights, and a relative error bound."""

    errors: Floats
    weights: Floats
    error: float


def _grams_of_parts(
    scaling: ShiftScale, is_extended: bool, problem: Problem, parts: list[Integers]
) -> dict[int, Gram]:
    return {
        at: problem.with_rows(problem.rows.take_rows(part)).gram(scaling, is_extended)
        for at, part in enumerate(parts)
        if len(part)
    }


def _parts_within(folds: Folds, block: slice) -> list[Integers]:
    bounds = [np.searchsorted(part, [block.start, block.stop]) for part in folds.parts]
    return [part[a:b] - block.start for part, (a, b) in zip(folds.parts, bounds, strict=True)]


def _add_by_group(a: dict[int, Gram], b: dict[int, Gram]) -> dict[int, Gram]:
    return a | b | {group: add_alike(a[group], b[group]) for group in a.keys() & b.keys()}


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
    grams_of = partial(_grams_of_parts, scaling, is_extended)
    if folds.groups is not None:
        totals = problem.add_up(
            lambda own, groups: grams_of(own, Folds.of_groups(own.rows.present(), groups).parts),
            _add_by_group,
            folds.groups,
        )
    elif step := rows.x.raw.block_rows:  # Part by part, all of a store would be read for each.
        of_blocks = (
            grams_of(problem.with_rows(rows.slice_rows(block)), _parts_within(folds, block))
            for block in runs(len(rows.x), step)
        )
        totals = reduce(_add_by_group, of_blocks)
    else:
        totals = grams_of(problem, folds.parts)
    return [totals[at].in_own_precision()._replace(scaling=scaling) for at in range(len(totals))]


def total_of(parts: list[Gram]) -> Gram:
    """Add Gram matrices that share a scaling."""
    values = parts[0].values
    if len(parts) == 1 and not isinstance(values, DoubleDouble):
        return parts[0]
    if len(parts) > _MAX_PLAINLY_ADDED:
        values = DoubleDouble.exactly(values)
    for part in parts[1:]:
        values = values + part.values
    values = rounded(values) if parts[0].unit == PLAIN_UNIT else values
    return parts[0]._replace(values=values, n_rows=sum(part.n_rows for part in parts))


def grams_by_parts(problem: Problem, folds: Folds) -> tuple[Gram, list[Gram]]:
    """Return the Gram matrices of all rows and of the parts. Mostly that is one read."""
    scaling = problem.centering()
    parts = part_grams(problem, folds, scaling)
    total = recenter_and_rescale(
        problem, total_of(parts) if folds.is_partition else problem.gram(scaling)
    )
    return total, parts if total.scaling is scaling else part_grams(problem, folds, total.scaling)


def about_shift(scaling: ShiftScale, parameters: Floats, fit_intercept: bool) -> Floats:
    """Refer fits to the Gram matrix's shift. Without an intercept, their own is 0."""
    n = len(parameters) - 1
    if not fit_intercept:
        y_shifts = np.resize(scaling.shift[n + 1 :], parameters.shape[1])
        parameters[n] = scaling.shift[:n] @ parameters[:n] - y_shifts
    return parameters


def _totals_of_marked(parts: list[Gram], trains_on: Array, shared: list[Gram]) -> Iterator[Gram]:
    """Yield the total of each split. Halves add what they share once: K log K additions in all."""
    is_common = trains_on.all(axis=0)
    added = [*shared, *(parts[index] for index in np.flatnonzero(is_common))]
    shared = [total_of(added)] if added else []
    if len(trains_on) == 1:
        yield shared[0]
    else:
        for half in np.array_split(trains_on & ~is_common, 2):
            yield from _totals_of_marked(parts, half, shared)


def _totals_of_others(parts: list[Gram], shared: list[Gram]) -> Iterator[Gram]:
    """Yield for each part the total of all others, in a few additions each.

    The parts are cut into a few runs, and each run shares the total of the other runs.
    """
    if len(parts) == 1:
        yield total_of(shared)
        return
    cuts = list(runs(len(parts), -(-len(parts) // (_MAX_PLAINLY_ADDED - 1))))
    totals = [total_of(parts[cut]) for cut in cuts]
    for index, cut in enumerate(cuts):
        others = [*totals[:index], *totals[index + 1 :], *shared]
        yield from _totals_of_others(parts[cut], [total_of(others)])


def _training_grams(parts: list[Gram], folds: Folds) -> Iterator[Gram]:
    if folds.trains_on is None:
        return itertools.islice(_totals_of_others(parts, []), len(folds.tests_on))
    return _totals_of_marked(parts, folds.trains_on, [])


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


def squares_from_rows(problem: Problem, scaling: ShiftScale, parameters: Floats) -> Floats:
    """As `squares_from_gram`, from a pass."""
    squares, repeats = np.zeros(parameters.shape[1]), parameters.shape[1] // problem.rows.y.shape[1]
    for block in row_blocks(problem, scaling, parameters):
        squares += block.weights @ np.square(np.tile(block.y, repeats) - block.fitted)
    return squares


class _Cancelled(NamedTuple):
    """The fits of a split and some targets, whose errors have to be taken from the rows."""

    split: int
    targets: slice
    scaling: ShiftScale
    parameters: Floats

    def squares(self, problem: Problem, tested: Integers) -> Floats:
        """Return the squared errors on the listed rows."""
        own = problem.of_targets(self.targets)
        own = own.with_rows(own.rows.take_rows(tested))
        return squares_from_rows(own, self.scaling, self.parameters)


def _squares_in_chunk(fits: list[_Cancelled], chunk: Problem, groups: Array) -> list[Floats]:
    present = chunk.rows.present()
    return [own.squares(chunk, present[groups == own.split]) for own in fits]


def kfold_errors(
    problem: Problem, folds: Folds, parts: list[Gram], fit_path: FitPath
) -> FoldErrors:
    """Fit a path to each training set, and return its errors on the test set, in scaled units."""
    scaling, (n, p) = parts[0].scaling, (problem.rows.x.shape[1], problem.rows.y.shape[1])

    def over_folds(grams: list[Gram]) -> FoldErrors | None:
        squares, weights, worst, postponed = [], [], 0.0, []
        pairs = zip(_training_grams(grams, folds), folds.tests_on, strict=True)
        for split, (train, tested) in enumerate(pairs):
            if (path := fit_path(train)) is None:
                return None
            test = total_of([grams[index] for index in tested])
            weights.append(float(rounded(test.weight)))
            squares.append(np.empty((path.points, p)))
            for targets in target_batches(p, (n + 1) * path.points):
                parameters, own = path.parameters(targets), test.of_targets(targets)
                if (found := squares_from_gram(own, parameters)) is None:
                    fits = _Cancelled(split, targets, own.scaling, parameters)
                    if folds.groups is not None:  # One pass over the chunks serves all of these.
                        postponed.append(fits)
                        continue
                    found = fits.squares(problem, folds.rows_in(tested))
                squares[split][:, targets] = found.reshape(path.points, -1)
            worst = max(worst, path.error)
        if postponed and folds.groups is not None:
            totals = problem.add_up(
                partial(_squares_in_chunk, postponed),
                lambda a, b: list(map(np.add, a, b)),
                folds.groups,
            )
            for (split, targets, *_), total in zip(postponed, totals, strict=True):
                squares[split][:, targets] = total.reshape(len(squares[split]), -1)
        fold_weights = np.array(weights)
        return FoldErrors(np.array(squares) / fold_weights[:, None, None], fold_weights, worst)

    found = escalate(
        "auto",
        lambda: over_folds(parts),
        lambda: over_folds(part_grams(problem, folds, scaling, is_extended=True)),
    )
    assert found
    return found
