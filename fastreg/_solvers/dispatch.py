"""The way into the solvers: the quick paths in C first, and the general ones if those decline."""

import numpy as np

from fastreg._backends.blas import fitting
from fastreg._backends.choice import is_serial
from fastreg._inputs.columns import check_matrix_for
from fastreg._inputs.options import Options
from fastreg._solvers.solution import Solution
from fastreg._solvers.sums import (
    PLAIN_UNIT,
    Data,
    Sums,
    extended_sums,
    is_worth_polishing,
    plain_sums,
)

# Up to this many cells, a fit that one call to C declines loses little by starting again.
_ONE_CALL_CELLS = 1 << 19

# An n x n matrix of this order is too small to be worth avoiding, or checking against the limit.
_TRIVIAL_ORDER = 20

# Above this condition plain sums may leave standard errors fewer than 10 digits.
_MAX_PLAIN_CONDITION = 100


def has_more_features_than_rows(data: Data, spare: int = 0) -> bool:
    """Return whether X is wide enough to avoid an n x n matrix, with `spare` fewer rows."""
    count, n = data.rows.x.shape
    if count - spare >= n > _TRIVIAL_ORDER:
        count = data.rows.count_present()
    return bool(count - spare < n > _TRIVIAL_ORDER)


def _solve_tall(data: Data, options: Options, sums: Sums | None) -> Solution:
    rows, backend, _ = data
    x, y, _ = rows
    n = x.shape[1]
    may_be_plain = options.precision != "extended" and not (
        options.standardize and options.alpha.any()
    )
    is_small = is_serial(backend.NAME) and x.size + y.size <= _ONE_CALL_CELLS
    if may_be_plain and is_small:
        readable = rows if rows.is_native else rows.take(slice(None))
        kept = np.empty((n + 1 + y.shape[1]) * (n + 3))
        if answer := fitting.fit_rows(readable, options, kept):
            table, origin, report = answer
            solver = "cholesky + refinement" if report.refined else "cholesky"
            return Solution(
                table, origin, n, report.counted, report.condition, solver, (), None, kept
            )
    sums = sums or plain_sums(data)
    is_untried = may_be_plain and not is_small and not is_worth_polishing(rows)
    is_unscaled = sums.frame.is_unscaled
    if (
        is_untried
        and is_unscaled
        and (answer := fitting.solve_sums(sums.values, sums.frame.shift, options))
    ):
        table, origin, report = answer
        return Solution(table, origin, n, sums.n_rows, report.condition, "cholesky", kept=sums)

    from fastreg._solvers.ladder import solve_primal

    with np.errstate(all="ignore"):
        return solve_primal(data, sums if is_unscaled else plain_sums(data), options)


def solve(data: Data, options: Options, sums: Sums | None = None) -> Solution:
    """Fit all targets. Plain sums of the rows spare a pass."""
    n = data.rows.x.shape[1]
    if n > _TRIVIAL_ORDER:
        if has_more_features_than_rows(data):
            from fastreg._solvers.wide import solve_wide

            with np.errstate(all="ignore"):
                return solve_wide(data, options)
        check_matrix_for(data.rows.raw_x, data.rows.width, n + 2, "Use fewer columns")

    solution = _solve_tall(data, options, sums)
    if solution.condition > _MAX_PLAIN_CONDITION and options.precision == "auto":
        assert solution.sums
        if solution.sums.unit == PLAIN_UNIT and is_worth_polishing(data.rows):
            return solution._replace(kept=extended_sums(data, solution.sums.frame))
    return solution
