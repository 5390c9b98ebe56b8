"""Checks of the arguments that only `fit_gd` takes."""

import math
import numbers
from typing import NamedTuple

from fastreg._data.options import as_float, check_count, read_seed

# The defaults of max_iter, the distance to stop at, and the one that still counts as converged.
_FULL_BATCH = 10_000, 1e-8, 1e-5
_MINIBATCH = 200, 1e-6, 1e-3
_NOISY_MINIBATCH = 200, 1e-2, 1e-2  # At a fixed rate the steps never settle.


class DescentOptions(NamedTuple):
    """How to descend. A `rate` of None is automatic, and a `tol` of 0 never stops early."""

    rate: float | None
    batch_size: int | None
    max_iter: int
    tol: float
    accepted: float
    starts_at_random: bool
    seed: int
    step_name: str


def _read_number(name: str, value: object, remedy: str, may_be_zero: bool) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        error = ValueError if isinstance(value, str) else TypeError
        raise error(f"{name} is {value!r}. {remedy}")
    number = as_float(value)
    if not (0 < number < math.inf or (may_be_zero and number == 0)):
        raise ValueError(f"{name} is {value}. {remedy}")
    return number


def read_descent_options(
    learning_rate: object,
    batch_size: object,
    max_iter: object,
    tol: object,
    seed: object,
    starts_at_random: bool,
    row_count: int,
) -> DescentOptions:
    """Check the options of a descent, and fill in the defaults."""
    rate = None
    if not (isinstance(learning_rate, str) and learning_rate == "auto"):
        remedy = "Pass 'auto', or a finite number above 0."
        rate = _read_number("learning_rate", learning_rate, remedy, may_be_zero=False)
    rows = check_count("batch_size", batch_size)
    rows = rows if rows and rows < row_count else None
    steps, goal, accepted = _FULL_BATCH if not rows else _NOISY_MINIBATCH if rate else _MINIBATCH
    if tol is not None:
        remedy = "Pass a relative distance of 0 or more, or None for the default."
        goal = _read_number("tol", tol, remedy, may_be_zero=True)
        accepted = goal or accepted
    steps = check_count("max_iter", max_iter) or steps
    name = "epoch" if batch_size else "step"
    return DescentOptions(
        rate, rows, steps, goal, accepted, starts_at_random, read_seed(seed), name
    )
