"""Checks of the arguments that follow the data."""

import numbers
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastreg._arrays import Floats
from fastreg._inputs.arrays import as_numbers

Precision = Literal["auto", "double", "extended"]

_NO_PENALTY = np.zeros(1)
_NO_PENALTY.flags.writeable = False

# By the size of a floating-point cell. Integers are exact, and longer floats are read as float64.
_RANK_TOLERANCES = {2: 2 * 2.0**-10, 4: 2 * 2.0**-23}
FLOAT64_TOLERANCE = 4 * 2.0**-52


class Options(NamedTuple):
    """What to solve for. `alpha` has one entry, or one per target."""

    alpha: Floats
    fit_intercept: bool
    precision: Precision
    rank_tolerance: float
    tolerance_was_given: bool = False


def rounding_of(dtype: np.dtype[Any]) -> float:
    """Return the default `rank_tol` for the dtype of X."""
    return _RANK_TOLERANCES.get(dtype.itemsize, FLOAT64_TOLERANCE) if dtype.kind == "f" else 0.0


def check_flag(name: str, value: object) -> bool:
    """Refuse values such as ``"False"`` and None, whose truth is not what was meant."""
    if isinstance(value, bool | np.bool_ | int | np.integer) and value in (0, 1):
        return bool(value)
    raise TypeError(f"{name} is {value!r}. Pass True or False.")


def check_count(name: str, count: object) -> int | None:
    """Return a whole number from 1 up, or None for the default."""
    if count is None:
        return None
    if isinstance(count, bool) or not isinstance(count, numbers.Integral):
        raise TypeError(f"{name} is {count!r}. Pass a whole number, or None for the default.")
    if int(count) < 1:
        raise ValueError(f"{name} is {count}. Pass 1 or more, or None for the default.")
    return int(count)


def _read_alpha(alpha: ArrayLike, targets: int) -> Floats:
    if type(alpha) in (float, int) and alpha == 0:
        return _NO_PENALTY
    if alpha is None or isinstance(alpha, str):
        raise TypeError(f"alpha is {alpha!r}. Pass a number, such as 0 for no penalty.")
    values = np.array(as_numbers("alpha", alpha), dtype=np.float64, ndmin=1)
    if values.shape not in ((1,), (targets,)):
        raise ValueError(
            f"alpha has shape {values.shape}, but y has {targets} target(s). "
            "Pass one number, or one per target."
        )
    for value in values.tolist():
        if not 0 <= value < np.inf:
            raise ValueError(f"alpha holds {value}. It must be finite and at least 0.")
    return values


def read_options(
    alpha: ArrayLike,
    fit_intercept: bool,
    precision: Precision,
    rank_tol: float | None,
    rounding: float,
    targets: int,
) -> Options:
    """Check the options of a fit. `rounding` is the default for `rank_tol`."""
    if type(fit_intercept) is not bool:
        fit_intercept = check_flag("fit_intercept", fit_intercept)
    if precision not in ("auto", "double", "extended"):
        raise ValueError(f"precision is {precision!r}. Pass 'auto', 'double' or 'extended'.")
    if rank_tol is None:
        return Options(_read_alpha(alpha, targets), fit_intercept, precision, rounding)
    if not isinstance(rank_tol, numbers.Real):
        raise TypeError(f"rank_tol is {rank_tol!r}. Pass a number, or None for the default.")
    if not 0 <= rank_tol < 1:
        raise ValueError(
            f"rank_tol is {rank_tol}. Pass the relative rounding error of X, from 0 to below 1."
        )
    return Options(_read_alpha(alpha, targets), fit_intercept, precision, float(rank_tol), True)
