"""Items that a backend has left pending go through the solver of `fit`, one at a time."""

import numpy as np

from fastreg._arrays import Floats
from fastreg._backends.choice import BackendName
from fastreg._backends.items import DROPPED_ROWS, RANKS, STATUSES, USED_ROWS, Rules, Table
from fastreg._inputs.bad_cells import check_cells
from fastreg._inputs.options import Options
from fastreg._inputs.rows import Rows
from fastreg._limits import TooLarge
from fastreg._solvers.dispatch import solve
from fastreg._solvers.gaps import without_gaps
from fastreg._solvers.inverse import Inverse
from fastreg._solvers.solution import INTERCEPT, LEVEL, R2, RSS, Solution
from fastreg._solvers.sums import PLAIN_UNIT, Data, extended_sums
from fastreg._status import Status

# Standard errors are as good as those of the compiled fits, or come from double-double sums.
_MAX_INVERSE_ERROR = 1e-9


def _standard_errors(data: Data, solution: Solution, options: Options) -> tuple[Floats, bool]:
    """Return them as `summary` does, but as (1 + n, p), and whether it would do without warning."""
    errors = np.full((len(solution.plane.coef) + 1, solution.table.shape[1]), np.nan)
    freedom, sums = solution.n_rows - solution.rank - options.fit_intercept, solution.sums
    if freedom < 1 or options.alpha.all() or sums is None:
        return errors, True
    inverse = Inverse(sums, 0.0, options, solution.rank)
    if not inverse.error <= _MAX_INVERSE_ERROR and sums.unit == PLAIN_UNIT:
        inverse = Inverse(extended_sums(data, sums.frame), 0.0, options, solution.rank)
    if inverse.error < 1:
        _, covariance, units = inverse.response
        roots = np.where(inverse.is_identified(), np.sqrt(covariance.diagonal()) * units, np.nan)
        noise = np.sqrt(solution.table[RSS] / freedom) * np.sqrt(inverse.frame.weight_scale)
        errors[-len(roots) :] = np.outer(roots, np.where(options.alpha == 0, noise, np.nan))
    return errors, inverse.is_accurate


def _fault_of(rows: Rows) -> Status | None:
    if rows.weights is not None and (np.asarray(rows.weights) < 0).any():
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


def _fit(data: Data, rules: Rules, out: Table) -> Status:
    rows, options = data.rows, rules.options
    if rows.count_present() < rules.least_rows:
        return _fault_of(rows) or Status.TOO_FEW_ROWS
    try:
        solution = solve(data, options)
    except TooLarge:
        raise
    except ValueError:  # Where the cells are sound, a coefficient is out of range.
        return _fault_of(rows) or Status.INACCURATE
    table, (errors, are_accurate) = solution.table, _standard_errors(data, solution, options)
    out.coef[0], out.origins[0] = solution.plane[:2]
    out.errors[0] = errors[1:]
    out.scalars[:, 0] = table[LEVEL], table[INTERCEPT], errors[0], table[RSS], table[R2]
    out.counts[[RANKS, USED_ROWS], 0] = solution.rank, solution.n_rows
    if solution.doubt or not are_accurate:
        return Status.INACCURATE
    is_unique = solution.rank == rows.x.shape[1] or options.alpha.all()
    return Status.OK if is_unique else Status.RANK_DEFICIENT


@np.errstate(all="ignore")
def fit_one(rows: Rows, rules: Rules, backend: BackendName, threads: int | None) -> Table:
    """Return the table of one item."""
    out = Table.empty(1, rows.x.shape[1], rows.y.shape[1])
    for array in out:
        array[...] = 0 if array is out.counts else np.nan
    if rules.drops_missing:
        rows, gaps = without_gaps(rows, backend, threads)
        out.counts[DROPPED_ROWS] = len(gaps)
    out.counts[STATUSES] = _fit(Data.of(rows, backend, threads), rules, out)
    if not out.counts[USED_ROWS, 0]:
        out.counts[USED_ROWS] = _count_usable(rows)
    return out
