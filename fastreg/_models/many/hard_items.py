"""Items that a backend has left pending go through the solver of `fit`, one at a time."""

import numpy as np

from fastreg._backends.choice import BackendName
from fastreg._backends.items import (
    DROPPED_ROWS,
    INTERCEPT_ERRORS,
    RANKS,
    STATUSES,
    USED_ROWS,
    FitTable,
    Rules,
)
from fastreg._base.limits import TooLarge
from fastreg._base.status import Status
from fastreg._base.tolerances import MAX_INVERSE_ERROR, PLAIN_UNIT
from fastreg._data.bad_cells import check_cells
from fastreg._data.names import NO_NAMES
from fastreg._data.rows import Rows
from fastreg._linalg.problem import Problem
from fastreg._linalg.solution import INTERCEPT, LEVEL, R2, RSS, Solution
from fastreg._linalg.solve import solve
from fastreg._models.common.metadata import Metadata
from fastreg._models.common.missing_rows import drop_missing_rows
from fastreg._models.inference.inverse import Inverse
from fastreg._models.inference.options import read_robust_options
from fastreg._models.linear.fields import LinearFields
from fastreg._models.linear.summarise import standard_errors

_NO_METADATA = Metadata(False, NO_NAMES)


def _write_errors(problem: Problem, solution: Solution, rules: Rules, out: FitTable) -> bool:
    """Write them as `summary` gives them, and return whether it would do so without warning."""
    options, gram = rules.options, solution.gram
    fields = LinearFields(solution._replace(kept=gram), options, "", np.nan, _NO_METADATA)
    if rules.cov is None or fields.df_resid < 1 or options.alpha.all() or gram is None:
        return True
    inverse = Inverse(gram, 0.0, options, solution.rank)
    if not inverse.error <= MAX_INVERSE_ERROR and gram.unit == PLAIN_UNIT:
        inverse = Inverse(problem.gram(gram.scaling, extended=True), 0.0, options, solution.rank)
    if inverse.error < 1 and (rules.lags or 0) < solution.n_rows:
        settings = read_robust_options(rules.cov, rules.lags, None, problem.rows, None)
        try:
            errors, untestable = standard_errors(fields, inverse, problem, settings)
        except TooLarge:
            raise
        except ValueError:  # The residuals do not add up to the rss.
            return False
        out.errors[0], out.untestable[0, -len(errors) :] = errors[-out.coef.shape[1] :], untestable
        out.scalars[INTERCEPT_ERRORS, 0] = errors[0] if options.fit_intercept else np.nan
    return inverse.is_accurate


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
    out.coef[0], out.origins[0] = solution.predictor[:2]
    out.scalars[:, 0] = solution.table[[LEVEL, INTERCEPT, INTERCEPT, RSS, R2]]
    out.scalars[INTERCEPT_ERRORS] = np.nan
    are_accurate = _write_errors(problem, solution, rules, out)
    out.counts[[RANKS, USED_ROWS], 0] = solution.rank, solution.n_rows
    if solution.error_estimate or not are_accurate:
        return Status.INACCURATE
    is_unique = solution.rank == rows.x.shape[1] or options.alpha.all()
    return Status.OK if is_unique else Status.RANK_DEFICIENT


@np.errstate(all="ignore")
def fit_one(rows: Rows, rules: Rules, backend: BackendName, threads: int | None) -> FitTable:
    """Return the table of one item."""
    out = FitTable.blank(rows.x.shape[1], rows.y.shape[1])
    if rules.drops_missing:
        rows, missing_rows = drop_missing_rows(rows, backend, threads)
        out.counts[DROPPED_ROWS] = len(missing_rows)
    out.counts[STATUSES] = _fit(Problem.of(rows, backend, threads), rules, out)
    if not out.counts[USED_ROWS, 0]:
        out.counts[USED_ROWS] = _count_usable(rows)
    return out
