"""From a problem to the fields of a `LinearFit`, by the direct or the iterative solver."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal, TypeVar

from fastreg._base.limits import TooLarge
from fastreg._data.options import Options
from fastreg._linalg.gram import Gram
from fastreg._linalg.iterative.cost import LEAST_USEFUL_STEPS, OutOfSteps, affordable_steps
from fastreg._linalg.problem import Problem
from fastreg._linalg.solution import Solution
from fastreg._linalg.solve import solve
from fastreg._models.common.metadata import Metadata
from fastreg._models.linear import accuracy
from fastreg._models.linear.fields import LinearFields

Solver = Literal["auto", "direct", "iterative"]
Found = TypeVar("Found")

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


def by_solver(
    solver: Solver,
    directly: Callable[[], Found],
    iteratively: Callable[[int | None], Found],
    most_steps: Callable[[], int],
) -> Found:
    """Take the way that a solver stands for. `iteratively` gets the most steps of a run, or None.

    `most_steps` returns how many each run may take before `directly` would be cheaper.
    """
    if solver is CHEAPER and (steps := most_steps()) >= LEAST_USEFUL_STEPS:
        with suppress(OutOfSteps):
            return iteratively(steps)
    if solver != "iterative":
        try:
            return directly()
        except TooLarge:
            if solver == "direct":
                raise
    return iteratively(None)


def fitted_fields(
    problem: Problem,
    options: Options,
    metadata: Metadata,
    gram: Gram | None,
    solver: Solver = "direct",
    iterated: Solution | None = None,
) -> LinearFields:
    """Solve, and warn of any inaccuracy. Pass a float64 Gram matrix or an iterated fit at hand."""

    def iteratively(max_steps: int | None) -> Solution:
        from fastreg._linalg.iterative.solve import solve_iteratively

        return iterated or solve_iteratively(problem, options, max_steps)

    solution = by_solver(
        solver,
        lambda: solve(problem, options, gram),
        iteratively,
        lambda: affordable_steps(problem.rows, len(set(options.alpha.tolist()))),
    )
    fields = LinearFields(solution, options, problem.backend.NAME, problem.log_weight(), metadata)
    is_iterative = fields.rank is None
    if solution.error_estimate:
        remedy = accuracy.ITERATIVE_REMEDY if is_iterative else accuracy.LAST_STEP_REMEDY
        is_pinned = options.precision == "double"
        accuracy.warn_of_inaccuracy(solution, accuracy.PINNED_REMEDY if is_pinned else remedy)
    return fields.lean() if is_iterative else fields
