"""Items that a backend has left pending go through the solver of `fit`, one at a time."""

import numpy as np

from fastreg._backends.choice import BackendName
from fastreg._backends.items import DROPPED_ROWS, RANKS, STATUSES, USED_ROWS, FitTable, Rules
from fastreg._base.arrays import Floats
from fastreg._base.limits import TooLarge
from fastreg._base.status import Status
from fastreg._base.tolerances import MAX_INVERSE_ERROR, PLAIN_UNIT
from fastreg._data.bad_cells import check_cells
from fastreg._data.options import Options
from fastreg._data.rows import Rows
from fastreg._linalg.problem import Problem
from fastreg._linalg.solution import INTERCEPT, LEVEL, R2, RSS, Solution
from fastreg._linalg.solve import solve
from fastreg._models.common.missing_rows import drop_missing_rows
from fastreg._models.inference.inverse import Inverse


def _standard_errors(problem: Problem, solution: Solution, options: Options) -> tuple[Floats, bool]:
    """Return them as `summary` does, but as (1 + n, p), and whether it would do without warning."""
    errors = np.full((len(solution.predictor.coef) + 1, solution.table.shape[1]), np.nan)
    df, gram = solution.n_rows - solution.rank - options.fit_intercept, solution.gram
    if df < 1 or options.alpha.all() or gram is None:
        return errors, True
    inverse = Inverse(gram, 0.0, options, solution.rank)
    if not inverse.error <= MAX_INVERSE_ERROR and gram.unit == PLAIN_UNIT:
        inverse = Inverse(problem.gram(gram.scaling, extended=True), 0.0, options, solution.rank)
    if inverse.error < 1:
        _, covariance, units, *_ = inverse.bread
        roots = np.sqrt(covariance.diagonal()) * units
        roots[~inverse.is_identified(solution.dependent)] = np.nan
        noise = np.sqrt(solution.table[RSS] / df) * np.sqrt(inverse.scaling.weight_scale)
        errors[-len(roots) :] = np.outer(roots, np.where(options.alpha == 0, noise, np.nan))
    return errors, inverse.is_accurate


def _fault_of(rows: Rows) -> Status | None:
    if (rows.weight_vector() < 0).any():
        return Status.BAD_ARGUMENT
    try:
        check_cells(rows)
    except ValueError:
        return Status.NOT_FINITE if rows.count_present() else Status.TOO_FEW_ROWS
    return None


def _count_usable(rows: Rows) -> int:
    count = 0
    for _, (x, y, weights) in rows.pieces():
        is_usable = np.isfinite(x).all(axis=1) & np.isfinite(y).all(axis=1)
        if weights is not None:
            is_usable &= (weights[:, 0] > 0) & (weights[:, 0] < np.inf)
        count += int(np.count_nonzero(is_usable))
    return count


def _fit(problem: Problem, rules: Rules, out: FitTable) -> Status:
    rows, options = problem.rows, rules.options
    if rows.count_present() < rules.least_rows:
        return _fault_of(rows) or Status.TOO_FEW_ROWS
    try:
        solution = solve(problem, options)
    except TooLarge:
        raise
    except ValueError:  # Where the cells are sound, a coefficient is out of range.
        return _fault_of(rows) or Status.INACCURATE
    table, (errors, are_accurate) = solution.table, _standard_errors(problem, solution, options)
    out.coef[0], out.origins[0] = solution.predictor[:2]
    out.errors[0] = errors[1:]
    out.scalars[:, 0] = table[LEVEL], table[INTERCEPT], errors[0], table[RSS], table[R2]
    out.counts[[RANKS, USED_ROWS], 0] = solution.rank, solution.n_rows
    if solution.error_estimate or not are_accurate:
        return Status.INACCURATE
    is_unique = solution.rank == rows.x.shape[1] or options.alpha.all()
    return Status.OK if is_unique else Status.RANK_DEFICIENT


@np.errstate(all="ignore")
def fit_one(rows: Rows, rules: Rules, backend: BackendName, threads: int | None) -> FitTable:
    """Return the table of one item."""
    out = FitTable.empty(1, rows.x.shape[1], rows.y.shape[1])
    for array in out:
        array[...] = 0 if array is out.counts else np.nan
    if rules.drops_missing:
        rows, missing_rows = drop_missing_rows(rows, backend, threads)
        out.counts[DROPPED_ROWS] = len(missing_rows)
    out.counts[STATUSES] = _fit(Problem.of(rows, backend, threads), rules, out)
    if not out.counts[USED_ROWS, 0]:
        out.counts[USED_ROWS] = _count_usable(rows)
    return out
