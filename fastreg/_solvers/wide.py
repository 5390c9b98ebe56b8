"""More features than rows: the dual form if it works, else a basis of the columns."""

import functools

import numpy as np

from fastreg._arrays import Floats, Integers
from fastreg._double_double import DoubleDouble
from fastreg._inputs.bad_cells import check_cells
from fastreg._inputs.columns import check_matrix_for
from fastreg._inputs.options import Options
from fastreg._inputs.rows import Rows
from fastreg._inputs.sparse import Sparse
from fastreg._solvers.column_basis import ColumnBasis
from fastreg._solvers.dual import Dual
from fastreg._solvers.estimates import dot_rows
from fastreg._solvers.outcome import Outcome, for_each_alpha, to_solution
from fastreg._solvers.repeated_rows import Distinct, merge_repeats
from fastreg._solvers.resident_dual import ResidentDual
from fastreg._solvers.row_spectrum import Wide
from fastreg._solvers.solution import INTERCEPT, LEVEL, Plane, Solution
from fastreg._solvers.sparse_dual import SparseDual
from fastreg._solvers.sums import Data


class _TooHardForDual(Exception):
    pass


def _by_dual_form(data: Data, present: Distinct, options: Options) -> Solution:
    # A single row has no differences to leave on a GPU.
    is_resident = data.rows.gpu and not data.rows.is_mapped and len(present.rows) > 1
    form = SparseDual if isinstance(data.rows.x, Sparse) else Dual
    dual = (ResidentDual if is_resident else form)(data, present, options)
    if not dual.rows_are_surely_independent():
        distinct = merge_repeats(data.rows, present)
        if len(distinct.rows) < len(present.rows):
            dual = form(data, distinct, options)

    def solve(alpha: float, targets: Integers) -> Outcome:
        outcome = dual.solve(alpha, targets)
        if outcome is None or not (outcome.keeps_promise or options.precision == "double"):
            raise _TooHardForDual
        return outcome

    if not dual.is_in_range():
        raise _TooHardForDual
    outcomes = for_each_alpha(options.alpha, data.rows.y.shape[1], solve)
    return to_solution(outcomes, len(present.rows), dual.rank(), ())


def _by_column_basis(data: Data, options: Options) -> Solution:
    @functools.cache
    def basis_at(tolerance: float) -> ColumnBasis:
        return ColumnBasis(data, options._replace(rank_tolerance=tolerance))

    def solve(alpha: float, targets: Integers) -> Outcome:
        # A penalised fit uses even what rounding has put into the columns.
        return basis_at(0.0 if alpha else options.rank_tolerance).solve(alpha, targets)

    outcomes = for_each_alpha(options.alpha, data.rows.y.shape[1], solve)
    rank = len(basis_at(options.rank_tolerance).dependence.basis)
    return to_solution(outcomes, len(data.rows.x), rank, ())


def _value_at(plane: Plane, point: Floats) -> DoubleDouble:
    rise: Floats = (point - plane.origin) @ plane.coef
    return DoubleDouble.of(plane.level, plane.remainder) + rise


def _on_standardised_copy(data: Data, options: Options) -> Solution:
    """Fit the penalised targets on scaled columns, and the others on the columns as they are."""
    fit_intercept = options.fit_intercept
    wide = Wide.of(data.rows, fit_intercept)
    check_matrix_for(wide.x, len(wide.listed), wide.x.shape[1], "Standardise X yourself")
    blocks = list(wide.blocks(fit_intercept, np.arange(len(wide.listed))))
    rows = Rows(np.hstack([block.cells for block in blocks]), wide.y, wide.weights[:, None])
    unscaled = options._replace(standardize=False)
    solution = solve_wide(data._replace(rows=rows), unscaled)

    table, scales = solution.table, np.concatenate([block.scales for block in blocks])
    at_first_row = _value_at(solution.plane, np.zeros(len(scales))) + wide.y_origin
    table[:LEVEL] /= scales[:, None]
    first_row = DoubleDouble.exactly(np.asarray(wide.x[wide.listed[0]]) * fit_intercept)
    level = at_first_row - dot_rows(table[:LEVEL].T, first_row.low)
    table[INTERCEPT] = (
        at_first_row - dot_rows(DoubleDouble.exactly(table[:LEVEL].T), first_row)
    ).high
    if not options.alpha.all():
        shortest, which = solve_wide(data, unscaled), options.alpha == 0
        table[:, which] = shortest.table[:, which]
        level[which] = _value_at(shortest.plane, first_row.high)[which]
    table[LEVEL] = level.high
    return solution._replace(origin=np.concatenate([first_row.high, [0.0], level.low]))


def solve_wide(data: Data, options: Options) -> Solution:
    """Fit all targets."""
    if options.standardize and options.alpha.any():
        return _on_standardised_copy(data, options)
    x = data.rows.x
    _, y, given_weights = data.rows._replace(x=x[:, :0]).on_host()
    weights = np.ones(len(x)) if given_weights is None else given_weights[:, 0].astype(np.float64)
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        check_cells(data.rows)
    present = np.flatnonzero(weights)
    if options.precision != "extended":
        try:
            return _by_dual_form(
                data, Distinct(present, weights[present], y, np.zeros(y.shape[1])), options
            )
        except _TooHardForDual:
            pass

    check_cells(data.rows)
    kept = Rows(x[present], y[present], None if given_weights is None else given_weights[present])
    return _by_column_basis(data._replace(rows=kept), options)
