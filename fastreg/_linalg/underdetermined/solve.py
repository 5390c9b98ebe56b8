"""More features than rows: the dual form if it works, else a basis of the columns."""

import functools

import numpy as np

from fastreg._base.arrays import Floats, Integers
from fastreg._base.double_double import DoubleDouble
from fastreg._data.bad_cells import check_cells
from fastreg._data.columns import check_matrix_for
from fastreg._data.options import Options
from fastreg._data.rows import Rows
from fastreg._data.sparse import Sparse
from fastreg._linalg.error_bounds import dot_rows
from fastreg._linalg.gram import Problem
from fastreg._linalg.outcome import Outcome, for_each_alpha, to_solution
from fastreg._linalg.solution import INTERCEPT, LEVEL, LinearPredictor, Solution
from fastreg._linalg.underdetermined.column_basis import ColumnBasis
from fastreg._linalg.underdetermined.dual import Dual
from fastreg._linalg.underdetermined.repeated_rows import Distinct, merge_repeats
from fastreg._linalg.underdetermined.resident_dual import ResidentDual
from fastreg._linalg.underdetermined.sparse_dual import SparseDual
from fastreg._linalg.underdetermined.svd_path import WideRows


class _TooHardForDual(Exception):
    pass


def _by_dual_form(problem: Problem, present: Distinct, options: Options) -> Solution:
    # A single row has no differences to leave on a GPU.
    is_resident = problem.rows.gpu and not problem.rows.is_mapped and len(present.rows) > 1
    form = SparseDual if isinstance(problem.rows.x, Sparse) else Dual
    dual = (ResidentDual if is_resident else form)(problem, present, options)
    if not dual.rows_are_surely_independent():
        distinct = merge_repeats(problem.rows, present)
        if len(distinct.rows) < len(present.rows):
            dual = form(problem, distinct, options)

    def solve(alpha: float, targets: Integers) -> Outcome:
        outcome = dual.solve(alpha, targets)
        if outcome is None or not (outcome.meets_tolerance or options.precision == "double"):
            raise _TooHardForDual
        return outcome

    if not dual.is_in_range():
        raise _TooHardForDual
    outcomes = for_each_alpha(options.alpha, problem.rows.y.shape[1], solve)
    return to_solution(outcomes, len(present.rows), dual.rank(), ())


def _by_column_basis(problem: Problem, options: Options) -> Solution:
    @functools.cache
    def basis_at(tolerance: float) -> ColumnBasis:
        return ColumnBasis(problem, options._replace(rank_tolerance=tolerance))

    def solve(alpha: float, targets: Integers) -> Outcome:
        # A penalised fit uses even what rounding has put into the columns.
        return basis_at(0.0 if alpha else options.rank_tolerance).solve(alpha, targets)

    outcomes = for_each_alpha(options.alpha, problem.rows.y.shape[1], solve)
    rank = len(basis_at(options.rank_tolerance).dependence.basis)
    return to_solution(outcomes, len(problem.rows.x), rank, ())


def _value_at(predictor: LinearPredictor, point: Floats) -> DoubleDouble:
    rise: Floats = (point - predictor.origin) @ predictor.coef
    return DoubleDouble.of(predictor.level, predictor.remainder) + rise


def _on_standardised_copy(problem: Problem, options: Options) -> Solution:
    """Fit the penalised targets on scaled columns, and the others on the columns as they are."""
    fit_intercept = options.fit_intercept
    wide = WideRows.of(problem.rows, fit_intercept)
    check_matrix_for(wide.x, len(wide.listed), wide.x.shape[1], "Standardise X yourself")
    blocks = list(wide.blocks(fit_intercept, np.arange(len(wide.listed))))
    rows = Rows(np.hstack([block.cells for block in blocks]), wide.y, wide.weights[:, None])
    unscaled = options._replace(standardize=False)
    solution = solve_wide(problem._replace(rows=rows), unscaled)

    table, scales = solution.table, np.concatenate([block.scales for block in blocks])
    at_first_row = _value_at(solution.predictor, np.zeros(len(scales))) + wide.y_origin
    table[:LEVEL] /= scales[:, None]
    first_row = DoubleDouble.exactly(np.asarray(wide.x[wide.listed[0]]) * fit_intercept)
    level = at_first_row - dot_rows(table[:LEVEL].T, first_row.low)
    table[INTERCEPT] = (
        at_first_row - dot_rows(DoubleDouble.exactly(table[:LEVEL].T), first_row)
    ).high
    if not options.alpha.all():
        min_norm, which = solve_wide(problem, unscaled), options.alpha == 0
        table[:, which] = min_norm.table[:, which]
        level[which] = _value_at(min_norm.predictor, first_row.high)[which]
    table[LEVEL] = level.high
    return solution._replace(origin=np.concatenate([first_row.high, [0.0], level.low]))


def solve_wide(problem: Problem, options: Options) -> Solution:
    """Fit all targets."""
    if options.standardize and options.alpha.any():
        return _on_standardised_copy(problem, options)
    x = problem.rows.x
    _, y, given_weights = problem.rows._replace(x=x[:, :0]).on_host()
    weights = np.ones(len(x)) if given_weights is None else given_weights[:, 0].astype(np.float64)
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        check_cells(problem.rows)
    present = np.flatnonzero(weights)
    if options.precision != "extended":
        try:
            return _by_dual_form(
                problem, Distinct(present, weights[present], y, np.zeros(y.shape[1])), options
            )
        except _TooHardForDual:
            pass

    check_cells(problem.rows)
    kept = Rows(x[present], y[present], None if given_weights is None else given_weights[present])
    return _by_column_basis(problem._replace(rows=kept), options)
