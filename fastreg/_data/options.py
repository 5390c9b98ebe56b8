"""Checks of the arguments that follow the data."""

import numbers
import sys
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastreg._base.arrays import Array, Floats, Integers
from fastreg._base.tolerances import FLOAT32_TOLERANCE, FLOAT64_TOLERANCE
from fastreg._data.read.arrays import as_numbers
from fastreg._data.rows import Rows

Precision = Literal["auto", "double", "extended"]
Missing = Literal["raise", "drop"]
IntervalKind = Literal["observation", "mean"]

_NO_PENALTY = np.zeros(1)
_NO_PENALTY.flags.writeable = False

# By the size of a floating-point cell. Integers are exact, and longer floats are read as float64.
_RANK_TOLERANCES = {2: 2 * 2.0**-10, 4: FLOAT32_TOLERANCE}


class PenaltyUnits(NamedTuple):
    """How a ridge penalty differs among the features."""

    standardize: bool = False
    factors: Floats | None = None

    @property
    def is_scaled(self) -> bool:
        """Whether it may differ at all."""
        return self.standardize or self.factors is not None

    @property
    def controls(self) -> Integers:
        """The features that have no penalty."""
        return np.arange(0) if self.factors is None else np.flatnonzero(self.factors == 0)

    def penalised(self, n: int, alpha: float) -> Array:
        """Return which of n features have a penalty at some alpha."""
        return np.full(n, alpha > 0) if self.factors is None else (self.factors > 0) & (alpha > 0)


AS_GIVEN = PenaltyUnits()


class Options(NamedTuple):
    """What to solve for. `alpha` has one entry, or one per target.

    `penalty_factor` is (n,) and `bounds` (2, n), in the user's units. With an `l1_ratio`, `alpha`
    is that of the lasso, and without one that of ridge.
    """

    alpha: Floats
    fit_intercept: bool
    precision: Precision
    rank_tolerance: float
    tolerance_was_given: bool = False
    standardize: bool = False
    penalty_factor: Floats | None = None
    bounds: Floats | None = None
    l1_ratio: float | None = None

    @property
    def units(self) -> PenaltyUnits:
        """Those of a ridge penalty."""
        return PenaltyUnits(self.standardize, self.penalty_factor)

    def as_given(self) -> "Options":
        """Return the options with the same penalty on every coefficient."""
        return self._replace(standardize=False, penalty_factor=None)

    def of_features(self, kept: Integers | list[int]) -> "Options":
        """Return the options for some of the features."""
        factors, bounds = self.penalty_factor, self.bounds
        return self._replace(
            penalty_factor=None if factors is None else factors[kept],
            bounds=None if bounds is None else bounds[:, kept],
        )


def rounding_of(dtype: np.dtype[Any]) -> float:
    """Return the default `rank_tol` for the dtype of X."""
    return _RANK_TOLERANCES.get(dtype.itemsize, FLOAT64_TOLERANCE) if dtype.kind == "f" else 0.0


def as_float(number: numbers.Real) -> float:
    """Convert a number. One beyond the range of float64, as an integer may be, is infinite."""
    try:
        return float(number)
    except OverflowError:
        return -np.inf if number < 0 else np.inf


def read_number(
    name: str,
    value: object,
    is_valid: Callable[[float], bool],
    remedy: str,
    takes_bool: bool = False,
) -> float:
    """Return a real number that passes a test. True and False count only if it `takes_bool`."""
    if not isinstance(value, numbers.Real) or (isinstance(value, bool) and not takes_bool):
        raise TypeError(f"{name} is {value!r}. {remedy}")
    if not is_valid(number := as_float(value)):
        raise ValueError(f"{name} is {value}. {remedy}")
    return number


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


def read_size(name: str, size: object, least: int = 1) -> int:
    """Return a whole number from `least` up."""
    if isinstance(size, bool) or not isinstance(size, numbers.Integral) or int(size) < least:
        error = ValueError if isinstance(size, numbers.Integral) else TypeError
        raise error(f"{name} is {size!r}. Pass a whole number from {least} up.")
    return int(size)


def _per_target(name: str, given: ArrayLike, targets: int) -> Floats:
    values = np.array(as_numbers(name, given), dtype=np.float64, ndmin=1)
    if values.shape not in ((1,), (targets,)):
        raise ValueError(
            f"{name} has shape {values.shape}, but y has {targets} target(s). "
            "Pass one number, or one per target."
        )
    return values


def _check_penalties(name: str, values: Floats) -> None:
    for value in values.tolist():
        if not 0 <= value < np.inf:
            raise ValueError(f"{name} holds {value}. It must be finite and at least 0.")


def _read_alpha(alpha: ArrayLike, targets: int) -> Floats:
    if (type(alpha) is float or type(alpha) is int) and 0 <= alpha <= sys.float_info.max:
        return np.array([float(alpha)]) if alpha else _NO_PENALTY
    if alpha is None or isinstance(alpha, str):
        raise TypeError(f"alpha is {alpha!r}. Pass a number, such as 0 for no penalty.")
    values = _per_target("alpha", alpha, targets)
    _check_penalties("alpha", values)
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
    remedy = "Pass the relative rounding error of X, from 0 to below 1, or None for the default."
    tolerance = read_number("rank_tol", rank_tol, lambda own: 0 <= own < 1, remedy, takes_bool=True)
    return Options(_read_alpha(alpha, targets), fit_intercept, precision, tolerance, True)


def options_for(
    rows: Rows,
    alpha: ArrayLike = 0.0,
    fit_intercept: bool = True,
    precision: Precision = "auto",
    rank_tol: float | None = None,
) -> Options:
    """As `read_options`, for the dtype and the targets of some rows."""
    rounding = rounding_of(rows.x.dtype)
    return read_options(alpha, fit_intercept, precision, rank_tol, rounding, rows.y.shape[1])


def with_standardize(options: Options, standardize: bool) -> Options:
    """Add the `standardize` argument."""
    return options._replace(standardize=check_flag("standardize", standardize))


def read_max_norm(max_norm: object, options: Options) -> float:
    """Check a `max_norm` that was given."""
    remedy = "Pass a number above 0, or None for no bound."
    number = read_number("max_norm", max_norm, lambda own: own > 0, remedy)
    if options.alpha.any():
        raise ValueError("max_norm chooses alpha, so both cannot be given. Pass only one of them.")
    return number


def read_level(level: object) -> float:
    """Check the level of an interval."""
    remedy = "Pass a number between 0 and 1, such as 0.95."
    return read_number("level", level, lambda own: 0 < own < 1, remedy, takes_bool=True)


def read_positive(name: str, values: ArrayLike | None, targets: int) -> Floats | None:
    """Return a number above 0 for each target, or None if none was given."""
    if values is None:
        return None
    array = _per_target(name, values, targets)
    if not ((array > 0) & (array < np.inf)).all():
        raise ValueError(
            f"{name} holds {array[~((array > 0) & (array < np.inf))][0]}. It must be finite and "
            "above 0. Pass None to choose it by the evidence."
        )
    return np.broadcast_to(array, targets)


def read_alphas(alphas: ArrayLike | None) -> Floats | None:
    """Check a grid of alphas, if one was given."""
    if alphas is None:
        return None
    grid = np.array(as_numbers("alphas", alphas), dtype=np.float64, ndmin=1)
    if grid.ndim != 1 or grid.size == 0:
        raise ValueError(f"alphas has shape {grid.shape}. Pass a list of numbers, or None.")
    _check_penalties("alphas", grid)
    return grid


def is_observation(kind: object) -> bool:
    """Check the kind of an interval, and return whether it includes the noise."""
    if not isinstance(kind, str) or kind not in ("observation", "mean"):
        raise ValueError(f"kind is {kind!r}. Pass 'observation' or 'mean'.")
    return kind == "observation"


def is_dropping(missing: object) -> bool:
    """Check the `missing` argument, and return whether it drops rows."""
    if not isinstance(missing, str) or missing not in ("raise", "drop"):
        raise ValueError(f"missing is {missing!r}. Pass 'raise' or 'drop'.")
    return missing == "drop"


def read_seed(seed: object) -> int:
    """Check a seed."""
    return read_size("seed", seed, least=0)
