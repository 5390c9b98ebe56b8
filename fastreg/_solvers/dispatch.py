"""The way into the solvers: the quick paths in C first, and the general ones if those decline."""

import numpy as np

from fastreg._backends.blas import fitting
from fastreg._inputs.options import Options
from fastreg._limits import check_work_matrix
from fastreg._solvers.solution import Solution
from fastreg._solvers.sums import Data, is_worth_polishing, plain_sums

# Up to this many cells, a fit that one call to C declines loses little by starting again.
_ONE_CALL_CELLS = 1 << 19

# An n x n matrix of this order is too small to be worth avoiding, or checking against the limit.
_TRIVIAL_ORDER = 20


def _has_more_features_than_rows(data: Data) -> bool:
    count, n = data.rows.x.shape
    if count >= n > _TRIVIAL_ORDER:
        count = data.rows.count_present()
    return bool(count < n)


def solve(data: Data, options: Options) -> Solution:
    """Fit all targets."""
    rows, n = data.rows, data.rows.x.shape[1]
    if n > _TRIVIAL_ORDER:
        if _has_more_features_than_rows(data):
            from fastreg._solvers.wide import solve_wide

            with np.errstate(all="ignore"):
                return solve_wide(data, options)
        check_work_matrix(rows.width, n + 2, "Use fewer columns")

    may_be_plain = options.precision != "extended"
    is_small = data.backend.NAME == "blas" and rows.x.size + rows.y.size <= _ONE_CALL_CELLS
    if may_be_plain and is_small:
        readable = rows if rows.is_native else rows.take(slice(None))
        if answer := fitting.fit_rows(readable, options):
            table, origin, report = answer
            solver = "cholesky + refinement" if report.refined else "cholesky"
            return Solution(table, origin, n, report.counted, report.condition, solver)
    sums = plain_sums(data)
    is_untried = may_be_plain and not is_small and not is_worth_polishing(rows)
    if is_untried and (answer := fitting.solve_sums(sums.values, sums.frame.shift, options)):
        table, origin, report = answer
        return Solution(table, origin, n, sums.n_rows, report.condition, "cholesky")

    from fastreg._solvers.ladder import solve_primal

    with np.errstate(all="ignore"):
        return solve_primal(data, sums, options)
