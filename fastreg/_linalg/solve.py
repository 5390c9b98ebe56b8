"""The way into the solvers: the quick paths in C first, and the general ones if those decline."""

import numpy as np

from fastreg._backends.choice import is_serial
from fastreg._base.tolerances import PLAIN_UNIT
from fastreg._data.columns import check_matrix_for
from fastreg._data.options import Options
from fastreg._linalg.gram import Gram, Problem, extended_gram, is_worth_polishing, plain_gram
from fastreg._linalg.solution import Solution
from fastreg._native import fitting

# Up to this many cells, a fit that one call to C declines loses little by starting again.
_ONE_CALL_CELLS = 1 << 19

# An n x n matrix of this order is too small to be worth avoiding, or checking against the limit.
_TRIVIAL_ORDER = 20

# Above this condition plain sums may leave standard errors fewer than 10 digits.
_MAX_PLAIN_CONDITION = 100


def has_more_features_than_rows(problem: Problem, spare: int = 0) -> bool:
    """Return whether X is wide enough to avoid an n x n matrix, with `spare` fewer rows."""
    count, n = problem.rows.x.shape
    if count - spare >= n > _TRIVIAL_ORDER:
        count = problem.rows.count_present()
    return bool(count - spare < n > _TRIVIAL_ORDER)


def _solve_tall(problem: Problem, options: Options, gram: Gram | None) -> Solution:
    rows, backend, _ = problem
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
    gram = gram or plain_gram(problem)
    is_untried = may_be_plain and not is_small and not is_worth_polishing(rows)
    is_unscaled = gram.scaling.is_unscaled
    if (
        is_untried
        and is_unscaled
        and (answer := fitting.solve_gram(gram.values, gram.scaling.shift, options))
    ):
        table, origin, report = answer
        return Solution(table, origin, n, gram.n_rows, report.condition, "cholesky", kept=gram)

    from fastreg._linalg.adaptive import solve_primal

    with np.errstate(all="ignore"):
        return solve_primal(problem, gram if is_unscaled else plain_gram(problem), options)


def solve(problem: Problem, options: Options, gram: Gram | None = None) -> Solution:
    """Fit all targets. Plain sums of the rows spare a pass."""
    n = problem.rows.x.shape[1]
    if n > _TRIVIAL_ORDER:
        if has_more_features_than_rows(problem):
            from fastreg._linalg.underdetermined.solve import solve_wide

            with np.errstate(all="ignore"):
                return solve_wide(problem, options)
        check_matrix_for(problem.rows.raw_x, problem.rows.width, n + 2, "Use fewer columns")

    solution = _solve_tall(problem, options, gram)
    if solution.condition > _MAX_PLAIN_CONDITION and options.precision == "auto":
        assert solution.gram
        if solution.gram.unit == PLAIN_UNIT and is_worth_polishing(problem.rows):
            return solution._replace(kept=extended_gram(problem, solution.gram.scaling))
    return solution
