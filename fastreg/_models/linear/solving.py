"""From a problem to the fields of a `LinearFit`, by the direct or the iterative solver."""

from typing import Any, Literal

from fastreg._base.limits import TooLarge
from fastreg._data.options import Options
from fastreg._linalg.gram import Gram
from fastreg._linalg.iterative.cost import LEAST_USEFUL_STEPS, steps_per_direct_fit
from fastreg._linalg.problem import Problem
from fastreg._linalg.solution import Solution
from fastreg._linalg.solve import solve
from fastreg._models.common.metadata import Metadata
from fastreg._models.linear import accuracy
from fastreg._models.linear.fields import LinearFields

Solver = Literal["auto", "direct", "iterative"]

# The solver of `fastreg.sklearn`, whose estimators need no moments.
CHEAPER: Any = object()


def read_solver(solver: Solver, **needs_direct: bool) -> Solver:
    """Check a `solver`. The keywords say which arguments that rule out iterating were given."""
    is_known = isinstance(solver, str) and solver in ("auto", "direct", "iterative")
    if not (is_known or solver is CHEAPER):
        raise ValueError(f"solver is {solver!r}. Pass 'auto', 'direct' or 'iterative'.")
    for name in filter(needs_direct.get, needs_direct):
        if solver == "iterative":
            raise ValueError(f"{name} needs the direct solver. Pass solver='auto'.")
        return "direct"
    return solver


def _iterate(problem: Problem, options: Options, max_steps: int | None = None) -> Solution:
    from fastreg._linalg.iterative.solve import solve_iteratively

    return solve_iteratively(problem, options, max_steps)


def _iterate_if_cheaper(problem: Problem, options: Options) -> Solution | None:
    """Spend no more than a direct fit would. Each alpha takes two runs, one of them the probe."""
    steps = steps_per_direct_fit(problem.rows) // (2 * len(set(options.alpha.tolist())))
    if steps < LEAST_USEFUL_STEPS:
        return None
    solution = _iterate(problem, options, steps)
    return None if solution.error_estimate else solution


def _solution(problem: Problem, options: Options, gram: Gram | None, solver: Solver) -> Solution:
    if solver == "iterative":
        return _iterate(problem, options)
    if solver is CHEAPER and (solution := _iterate_if_cheaper(problem, options)):
        return solution
    try:
        return solve(problem, options, gram)
    except TooLarge:
        if solver == "direct":
            raise
    return _iterate(problem, options)


def fitted_fields(
    problem: Problem,
    options: Options,
    metadata: Metadata,
    gram: Gram | None,
    solver: Solver = "direct",
) -> LinearFields:
    """Solve, from a float64 Gram matrix if one has been taken, and warn of any inaccuracy."""
    solution = _solution(problem, options, gram, solver)
    fields = LinearFields(solution, options, problem.backend.NAME, problem.log_weight(), metadata)
    is_iterative = fields.rank is None
    if solution.error_estimate:
        remedy = accuracy.ITERATIVE_REMEDY if is_iterative else accuracy.LAST_STEP_REMEDY
        is_pinned = options.precision == "double"
        accuracy.warn_of_inaccuracy(solution, accuracy.PINNED_REMEDY if is_pinned else remedy)
    return fields.lean() if is_iterative else fields
