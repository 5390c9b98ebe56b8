"""Which solver a cross-validation takes."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from fastreg._base.arrays import Floats
from fastreg._base.limits import TooLarge
from fastreg._data.rows import Rows
from fastreg._linalg.iterative.cost import LEAST_USEFUL_STEPS, steps_per_direct_fit
from fastreg._models.cv.iterative import IterativeValidation, OutOfSteps
from fastreg._models.cv.validation import Validate, validation_of
from fastreg._models.linear.solving import CHEAPER, Solver

# The decomposition behind a fold's direct path costs about as much as this many direct fits.
_FITS_PER_PATH = 4

Found = TypeVar("Found")


def by_solver(
    cross_validate: Callable[[Validate], Found], solver: Solver, rows: Rows, grid: Floats | None
) -> tuple[Found, Solver]:
    """Return what a cross-validation finds, and the solver for its final fit."""
    if solver is CHEAPER and grid is not None:
        steps = _FITS_PER_PATH * steps_per_direct_fit(rows) // (2 * len(grid))
        if steps >= LEAST_USEFUL_STEPS:
            with suppress(OutOfSteps):
                return cross_validate(partial(IterativeValidation, max_steps=steps)), solver
    if solver != "iterative":
        try:
            return cross_validate(validation_of), solver
        except TooLarge:
            if solver == "direct":
                raise
    return cross_validate(IterativeValidation), solver
