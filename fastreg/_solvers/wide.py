"""More features than rows: the dual form if it works, else a basis of the columns."""

import functools

import numpy as np

from fastreg._arrays import Integers
from fastreg._inputs.bad_cells import check_cells
from fastreg._inputs.options import Options
from fastreg._inputs.rows import Rows
from fastreg._solvers.column_basis import ColumnBasis
from fastreg._solvers.dual import Dual
from fastreg._solvers.outcome import Outcome, for_each_alpha, to_solution
from fastreg._solvers.repeated_rows import Distinct, merge_repeats
from fastreg._solvers.resident_dual import ResidentDual
from fastreg._solvers.solution import Solution
from fastreg._solvers.sums import Data


class _TooHardForDual(Exception):
    pass


def _by_dual_form(data: Data, present: Distinct, options: Options) -> Solution:
    # A single row has no differences to leave on a GPU.
    form = ResidentDual if data.rows.gpu and len(present.rows) > 1 else Dual
    dual = form(data, present, options)
    if not dual.rows_are_surely_independent():
        distinct = merge_repeats(data.rows, present)
        if len(distinct.rows) < len(present.rows):
            dual = Dual(data, distinct, options)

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


def solve_wide(data: Data, options: Options) -> Solution:
    """Fit all targets."""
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
