"""Least squares and ridge within bounds. Where the bounds are slack, the usual fit stands."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fastreg._base.arrays import Array
from fastreg._base.limits import TooLarge
from fastreg._data.options import Options
from fastreg._linalg.direct import rank
from fastreg._linalg.direct.cholesky import Cholesky
from fastreg._linalg.gram import Gram
from fastreg._linalg.lasso.fits import MODEL
from fastreg._linalg.lasso.on_gram import GramSolver
from fastreg._linalg.lasso.solve import (
    LassoSolution,
    alpha_per_target,
    solve_lasso,
    solver_for,
    suits_gram,
)
from fastreg._linalg.problem import Problem
from fastreg._linalg.solution import LEVEL, Solution
from fastreg._linalg.solve import solve, solve_gram_in_c, without_empty_penalty
from fastreg._models.common.metadata import Metadata
from fastreg._models.linear import accuracy
from fastreg._models.linear.fields import LinearFields


def _is_within(plain: Solution | None, options: Options, targets: int) -> Array:
    """Return which targets have an accurate fit without bounds that lies within them."""
    if plain is None or plain.error_estimate or options.bounds is None:
        return np.zeros(targets, bool)
    coef, (lower, upper) = plain.table[:LEVEL].T, options.bounds
    found: Array = ((lower <= coef) & (coef <= upper)).all(axis=1)
    return found


def _unless_too_large(without_bounds: Callable[[], Solution]) -> Solution | None:
    try:
        return without_bounds()
    except TooLarge:
        return None


def _is_easier_without_bounds(gram: Gram | None, options: Options) -> bool:
    """Return whether X is wide or very sparse, so that a set of all its columns is the hard way."""
    return gram is None or (gram.n_rows <= gram.features and bool(options.alpha.all()))


@np.errstate(all="ignore")
def _with_rank(solution: Solution, solver: GramSolver, options: Options) -> Solution:
    """Add the rank as far as the Gram matrix shows it. As with ridge, the fit does not need it."""
    factor = Cholesky(solver.stats, 0.0, options.rank_tolerance)
    found = rank.dependence_in(factor)
    solution = solution._replace(rank=len(found.basis), dependent=found.involved())
    return solution._replace(condition=factor.condition, kept=solver.gram)


def _with_facts_of(plain: Solution, solution: Solution) -> Solution:
    """Add what the fit without bounds has found out about X."""
    facts = {name: getattr(plain, name) for name in ("rank", "condition", "dependent")}
    return solution._replace(kept=plain.gram, **facts)


def _with_slack_targets(solution: Solution, plain: Solution, is_slack: Array) -> Solution:
    """Take the fits of some targets from those without bounds."""
    table, origin, n = solution.table.copy(), solution.origin.copy(), len(plain.predictor.coef)
    level = plain.predictor.value_at(origin[:n])[is_slack]
    table[:, is_slack] = plain.table[:, is_slack]
    table[LEVEL, is_slack], origin[n + 1 :][is_slack] = level.high, level.low
    return solution._replace(table=table, origin=origin)


def solve_bounded(
    problem: Problem | None,
    gram: Gram | None,
    given: Options,
    without_bounds: Callable[[], Solution],
    targets: int,
) -> tuple[LassoSolution, Options]:
    """Fit some rows, or only their Gram matrix. The options keep the bounds if those matter.

    The fit without them may be far harder, so unless it is easy it waits until it is needed.
    """
    options, plain = without_empty_penalty(given), None
    is_within = partial(_is_within, options=options, targets=targets)
    quick = gram and solve_gram_in_c(gram, options)
    if is_tried := is_within(quick).any() or _is_easier_without_bounds(gram, options):
        plain = _unless_too_large(without_bounds)
    if plain and is_within(plain).all():
        return LassoSolution(plain), given._replace(bounds=None)

    solver = solver_for(problem, options, gram)
    fit_targets = partial(solve_lasso, solver, options, alpha_per_target(solver, options), MODEL)
    found = fit_targets(np.flatnonzero(~is_within(plain)))
    if not (is_tried or found.has_active_bound.all()):
        plain = _unless_too_large(without_bounds)
        if plain and is_within(plain).all():
            return LassoSolution(plain), given._replace(bounds=None)
        if is_within(plain).any():  # The warnings must be about the other targets alone.
            found = fit_targets(np.flatnonzero(~is_within(plain)))

    solution = found.solution
    if plain and is_within(plain).any():
        solution = _with_slack_targets(solution, plain, is_within(plain))
    if known := plain or quick:
        solution = _with_facts_of(known, solution)
    elif isinstance(solver, GramSolver):
        solution = _with_rank(solution, solver, options)
    return found._replace(solution=solution), given


def bounded_fields(problem: Problem, options: Options, metadata: Metadata) -> LinearFields:
    """Solve, and warn of any inaccuracy."""
    gram = problem.gram() if suits_gram(problem) else None
    without_bounds, targets = partial(solve, problem, options, gram), problem.rows.y.shape[1]
    found, options = solve_bounded(problem, gram, options, without_bounds, targets)
    is_pinned = options.precision == "double"
    accuracy.warn_of_shortfall(
        found, accuracy.PINNED_REMEDY if is_pinned else accuracy.LASSO_REMEDY
    )
    facts = problem.backend.NAME, problem.log_weight(), metadata
    fields = LinearFields(found.solution, options, *facts)
    return fields.lean() if fields.rank is None else fields
