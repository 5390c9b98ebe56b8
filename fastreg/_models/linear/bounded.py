"""Least squares and ridge within bounds. Where the bounds are slack, the usual fit stands."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from fastreg._base.limits import TooLarge
from fastreg._data.options import Options
from fastreg._linalg import rank
from fastreg._linalg.cholesky import Cholesky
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
from fastreg._linalg.solve import solve, solve_gram_in_c
from fastreg._models.common.metadata import Metadata
from fastreg._models.linear import accuracy
from fastreg._models.linear.fields import LinearFields


def _lies_within(unbounded: Solution | None, options: Options) -> bool:
    if unbounded is None or unbounded.error_estimate or options.bounds is None:
        return False
    coef, (lower, upper) = unbounded.table[:LEVEL].T, options.bounds
    return bool(((lower <= coef) & (coef <= upper)).all())


@np.errstate(all="ignore")
def _with_rank(solution: Solution, solver: GramSolver, options: Options) -> Solution:
    """Add the rank as far as the Gram matrix shows it. As with ridge, the fit does not need it."""
    factor = Cholesky(solver.stats, 0.0, options.rank_tolerance)
    found = rank.dependence_in(factor)
    facts = {"rank": len(found.basis), "dependent": found.involved()}
    return solution._replace(condition=factor.condition, kept=solver.gram, **facts)


def solve_bounded(
    problem: Problem | None,
    gram: Gram | None,
    options: Options,
    without_bounds: Callable[[], Solution],
) -> tuple[LassoSolution, Options]:
    """Fit some rows, or only their Gram matrix. The options keep the bounds if those matter.

    The fit without them may be far harder, so unless it is easy it waits until it is needed.
    """
    plain = gram and solve_gram_in_c(gram, options)
    if _lies_within(plain, options) and _lies_within(plain := without_bounds(), options):
        return LassoSolution(plain), options._replace(bounds=None)
    solver = solver_for(problem, options, gram)
    found = solve_lasso(solver, options, alpha_per_target(solver, options), MODEL)
    if not plain and found.has_active_bound and isinstance(solver, GramSolver):
        return found._replace(solution=_with_rank(found.solution, solver, options)), options
    if not (plain and found.has_active_bound):
        with suppress(TooLarge):
            if _lies_within(plain := without_bounds(), options):
                return LassoSolution(plain), options._replace(bounds=None)
    if plain:
        facts = {name: getattr(plain, name) for name in ("rank", "condition", "dependent")}
        found = found._replace(solution=found.solution._replace(kept=plain.gram, **facts))
    return found, options


def bounded_fields(problem: Problem, options: Options, metadata: Metadata) -> LinearFields:
    """Solve, and warn of any inaccuracy."""
    gram = problem.gram() if suits_gram(problem) else None
    found, options = solve_bounded(problem, gram, options, partial(solve, problem, options, gram))
    is_pinned = options.precision == "double"
    accuracy.warn_of_shortfall(
        found, accuracy.PINNED_REMEDY if is_pinned else accuracy.LASSO_REMEDY
    )
    facts = problem.backend.NAME, problem.log_weight(), metadata
    fields = LinearFields(found.solution, options, *facts)
    return fields.lean() if fields.rank is None else fields
