"""More features than rows: the dual form if it works, else a basis of the columns."""

import functools
from collections.abc import Iterator

import numpy as np
from scipy.linalg import norm  # Unlike NumPy's, it does not overflow.

from fastreg._base.arrays import Array, Floats, Integers
from fastreg._base.double_double import DoubleDouble
from fastreg._base.tolerances import PLAIN_UNIT
from fastreg._data.bad_cells import check_cells
from fastreg._data.options import Options
from fastreg._data.rows import Rows
from fastreg._linalg.direct.finish import joined, r_squared
from fastreg._linalg.precision import escalate
from fastreg._linalg.problem import Problem
from fastreg._linalg.solution import INTERCEPT, LEVEL, R2, RSS, ErrorEstimate, Solution
from fastreg._linalg.target_batches import (
    LEAST_TARGETS_PER_PASS,
    batches_of,
    has_many_alphas,
    target_batches,
    targets_by_alpha,
)
from fastreg._linalg.underdetermined.column_basis import ColumnBasis
from fastreg._linalg.underdetermined.controls import Controls
from fastreg._linalg.underdetermined.dual import Dual
from fastreg._linalg.underdetermined.repeated_rows import Distinct, merge_repeats
from fastreg._linalg.underdetermined.wide_rows import WideRows
from fastreg._native import algebra

# The relative error of a row of X after partialling out.
_PROJECTION_ERROR = 4 * PLAIN_UNIT


class _TooHardForDual(Exception):
    pass


def _dual_solutions(dual: Dual, y: Array, alphas: Floats) -> Iterator[tuple[Integers, Solution]]:
    """Yield batches of targets with their fits, from the least alpha on."""
    n = dual.n
    # Each batch reads X again, so it may take a share of the memory that the m x m matrices do.
    size = max(len(y), n), max(LEAST_TARGETS_PER_PASS, len(y) ** 2 // (2 * n))

    def by_factors(targets: Integers) -> Iterator[tuple[Integers, Solution]]:
        for group in targets_by_alpha(alphas, targets):
            for batch in batches_of(group, *size):
                if (solution := dual.solve(alphas[batch], y, batch)) is None:
                    raise _TooHardForDual
                yield batch, solution

    order = np.argsort(alphas, kind="stable")
    together = order[alphas[order] > 0] if has_many_alphas(alphas) else order[:0]
    yield from by_factors(order[: len(order) - len(together)])
    for batch in batches_of(together, *size):
        solution = dual.solve(alphas[batch], y, batch)
        yield from [(batch, solution)] if solution else by_factors(batch)


def _by_dual_form(problem: Problem, present: Distinct, options: Options) -> Solution | None:
    dual = Dual(problem, present, options)
    if not dual.rows_are_surely_independent:
        distinct = merge_repeats(problem.rows, present)
        if distinct.repeats:
            dual = Dual(problem, distinct, options)
    if not dual.products.is_in_range():
        return None
    y = problem.rows.y.to_numpy()
    try:
        alphas = np.broadcast_to(options.alpha, y.shape[1])
        return joined(_dual_solutions(dual, y, alphas), y.shape[1])
    except _TooHardForDual:
        return None


def _by_column_basis(problem: Problem, present: Integers, options: Options) -> Solution:
    check_cells(problem.rows)
    arrays = (None if matrix is None else matrix.to_numpy(present) for matrix in problem.rows[1:])
    problem = problem.with_rows(Rows.of(problem.rows.x.to_numpy(present), *arrays))

    @functools.cache
    def basis_at(tolerance: float) -> ColumnBasis:
        return ColumnBasis(problem, options._replace(rank_tolerance=tolerance))

    def solutions(alphas: Floats) -> Iterator[tuple[Integers, Solution]]:
        for group in targets_by_alpha(alphas, np.arange(len(alphas))):
            # A penalised fit uses even what rounding has put into the columns.
            basis = basis_at(0.0 if (alpha := float(alphas[group[0]])) else options.rank_tolerance)
            for batch in batches_of(group, 2 * problem.rows.x.shape[1], least=len(present)):
                yield batch, basis.solve(alpha, batch)

    p = problem.rows.y.shape[1]
    solution = joined(solutions(np.broadcast_to(options.alpha, p)), p)
    return solution._replace(rank=len(basis_at(options.rank_tolerance).dependence.basis))


def _beside_controls(problem: Problem, controls: Controls, options: Options) -> Solution:
    """Fit the scaled columns of a problem with some controls, whose own columns there are 0.

    The origin is the first row, or 0 without an intercept.
    """
    x, y, weights = problem.rows.x.to_numpy(), problem.rows.y.to_numpy(), controls.weights
    contrasts = controls.contrasts.T * np.sqrt(weights)
    contrasts = contrasts if len(contrasts) else np.zeros((1, len(x)))
    rest = problem.with_rows(Rows.of(contrasts @ x, contrasts @ y))
    found = solve_underdetermined(rest, options._replace(fit_intercept=False))
    table, own = found.table, controls.fit(y - x @ found.table[:LEVEL])
    table[controls.columns] = own.table[:LEVEL]
    table[LEVEL] = controls.predict(own.predictor, np.arange(1))[0] * options.fit_intercept
    squares = weights @ np.square(y - np.average(y, 0, weights))
    table[R2] = r_squared(table[RSS], squares, table[RSS] == 0)

    # What the controls explain cancels, and leaves its rounding errors in the rest.
    weighted = np.sqrt(weights)[:, None] * x
    whole, left = (
        norm(own.ravel(), check_finite=False) for own in (weighted, rest.rows.x.to_numpy())
    )
    cancellation = whole / left if left else 1.0
    error = _PROJECTION_ERROR * float(cancellation) * found.condition * own.condition
    estimates = found.error_estimate, own.error_estimate, ErrorEstimate(error, 0.0, False)
    worst = ErrorEstimate.worst_of(filter(None, estimates))
    found = found._replace(rank=found.rank + own.rank, n_rows=len(x))
    return found._replace(error_estimate=None if worst.meets_tolerance else worst)


def _on_scaled_copy(problem: Problem, options: Options) -> Solution:
    """Fit the penalised targets on scaled columns, and the others on the columns as they are."""
    fit_intercept, units, as_given = options.fit_intercept, options.units, options.as_given()
    wide = WideRows.of(problem.rows, fit_intercept)
    remedy = (
        "Standardise X yourself"
        if units.factors is None
        else "Leave solver and precision at 'auto'"
    )
    problem.rows.check_work_matrix(len(wide.listed), wide.x.shape[1], remedy)
    blocks = list(wide.blocks(fit_intercept, units))
    rows = Rows.of(np.hstack([block.cells for block in blocks]), wide.y, wide.weights[:, None])
    if len(units.controls):
        controls = Controls(wide, units.controls, options, np.arange(len(wide.listed)))
        solution = _beside_controls(problem.with_rows(rows), controls, as_given)
    else:
        solution = solve_underdetermined(problem.with_rows(rows), as_given)

    table, scales = solution.table, np.concatenate([block.scales for block in blocks])
    at_first_row = solution.predictor.value_at(np.zeros(len(scales))) + wide.y_origin
    scales[units.controls] = 1.0
    table[:LEVEL] /= scales[:, None]
    first_row = DoubleDouble.exactly(wide.first_row() * fit_intercept)
    level = at_first_row - first_row.low @ table[:LEVEL]
    for part in target_batches(table.shape[1], 2 * len(scales)):
        coefficients = DoubleDouble.exactly(table[:LEVEL, part].T)
        rise = algebra.extended_products(coefficients, first_row[None])[:, 0]
        table[INTERCEPT, part] = (at_first_row[part] - rise).high
    if not options.alpha.all():
        min_norm, which = solve_underdetermined(problem, as_given), options.alpha == 0
        table[:, which] = min_norm.table[:, which]
        level[which] = min_norm.predictor.value_at(first_row.high)[which]
    table[LEVEL] = level.high
    return solution._replace(origin=np.concatenate([first_row.high, [0.0], level.low]))


def solve_underdetermined(problem: Problem, options: Options) -> Solution:
    """Fit all targets."""
    if options.units.is_scaled and options.alpha.any():
        return _on_scaled_copy(problem, options)
    weights = problem.rows.weight_vector()
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        check_cells(problem.rows)
    present = np.flatnonzero(weights)
    distinct = Distinct(present, weights[present])
    return escalate(
        options.precision,
        functools.partial(_by_dual_form, problem, distinct, options),
        functools.partial(_by_column_basis, problem, present, options),
    )
