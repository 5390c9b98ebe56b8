"""`fit` with bounds. The fit without them comes first, and stands if they are slack."""

from contextlib import suppress

from fastreg._base.limits import TooLarge
from fastreg._data.options import Options
from fastreg._linalg.gram import Gram
from fastreg._linalg.lasso.fits import MODEL
from fastreg._linalg.lasso.on_gram import GramSolver
from fastreg._linalg.lasso.solve import (
    LassoSolution,
    LassoSolver,
    alpha_per_target,
    solve_lasso,
    solver_for,
    suits_gram,
)
from fastreg._linalg.problem import Problem
from fastreg._linalg.solution import LEVEL, Solution
from fastreg._linalg.solve import solve
from fastreg._models.common.metadata import Metadata
from fastreg._models.linear import accuracy
from fastreg._models.linear.fields import LinearFields


def are_slack(unbounded: Solution, options: Options) -> bool:
    """Return whether an accurate fit without the bounds lies within them."""
    assert options.bounds is not None
    coef, (lower, upper) = unbounded.table[:LEVEL].T, options.bounds
    return not unbounded.error_estimate and bool(((lower <= coef) & (coef <= upper)).all())


def solve_bounded(
    solver: LassoSolver, options: Options, unbounded: Solution | None
) -> LassoSolution:
    """Fit within the bounds. The rank and the moments are those of the `unbounded` fit."""
    found = solve_lasso(solver, options, alpha_per_target(solver, options), MODEL)
    if unbounded is None:
        return found
    facts = {name: getattr(unbounded, name) for name in ("rank", "condition", "dependent")}
    return found._replace(solution=found.solution._replace(kept=unbounded.gram, **facts))


def within_bounds(unbounded: Solution, gram: Gram, options: Options) -> tuple[Solution, Options]:
    """As `bounded_fields` with no warning, for rows that cannot be read again."""
    if are_slack(unbounded, options):
        return unbounded, options._replace(bounds=None)
    return solve_bounded(GramSolver(gram, options), options, unbounded).solution, options


def bounded_fields(problem: Problem, options: Options, metadata: Metadata) -> LinearFields:
    """Solve, and warn of any inaccuracy. The fields keep the bounds only if one is active."""
    gram, unbounded = problem.gram() if suits_gram(problem) else None, None
    facts = problem.backend.NAME, problem.log_weight(), metadata
    with suppress(TooLarge):
        unbounded = solve(problem, options, gram)
        if are_slack(unbounded, options):
            return LinearFields(unbounded, options._replace(bounds=None), *facts)
    found = solve_bounded(solver_for(problem, options, gram), options, unbounded)
    is_pinned = options.precision == "double"
    accuracy.warn_of_shortfall(
        found, accuracy.PINNED_REMEDY if is_pinned else accuracy.LASSO_REMEDY
    )
    fields = LinearFields(found.solution, options, *facts)
    return fields if unbounded else fields.lean()
