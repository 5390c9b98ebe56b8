"""Checks of `penalty_factor`, `bounds` and `l1_ratio`."""

import numbers
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastreg._base.arrays import Floats
from fastreg._data.names import Texts, is_reordered, text_of
from fastreg._data.options import Options, as_float
from fastreg._data.read.arrays import as_numbers

Bounds = tuple[ArrayLike | None, ArrayLike | None]

# Returns the names of n features. They are made only for an error or a labelled argument.
FeatureNames = Callable[[int], Texts]

_LISTED_NAMES = 30


class WrongLength(ValueError):
    """An argument does not have an entry for each feature."""


def _per_feature(name: str, given: Any, n: int, names: FeatureNames) -> Floats:
    """Read one number, or n. Those of a pandas series must not be in another order."""
    if hasattr(given, "iloc") and is_reordered(tuple(map(text_of, given.index)), names(n)):
        rest = ", and so on along the columns of X" * (n > _LISTED_NAMES)
        raise ValueError(
            f"{name} is labelled with the features, but in another order. Put it in the order "
            f"{list(names(n)[:_LISTED_NAMES])}{rest}."
        )
    if isinstance(given, dict | str):
        raise TypeError(f"{name} is a {type(given).__name__}. Pass a number for each feature.")
    values = np.array(as_numbers(name, given), dtype=np.float64)
    if values.shape not in ((), (n,)):
        raise WrongLength(
            f"{name} has shape {values.shape}, but there are {n:,} feature(s), after any dummies "
            f"and maps. Pass one number for each, in a list of length {n:,}."
        )
    return np.broadcast_to(values, n)


def _read_factors(given: Any, n: int, names: FeatureNames) -> Floats | None:
    factors = _per_feature("penalty_factor", given, n, names)
    for at in np.flatnonzero(~((factors >= 0) & (factors < np.inf))):
        remedy = " To leave a feature out, bound it by 0 on both sides." * int(factors[at] > 0)
        remedy += " Pass 1 for the usual penalty, or 0 for none." * int(np.isnan(factors[at]))
        raise ValueError(
            f"penalty_factor is {factors[at]} for {names(n)[at]!r}. "
            f"It must be finite and at least 0.{remedy}"
        )
    return None if (factors == 1).all() else factors.copy()


def _read_side(name: str, given: Any, open_end: float, n: int, names: FeatureNames) -> Floats:
    if isinstance(given, list | tuple):
        given = [open_end if entry is None else entry for entry in given]
    return _per_feature(name, open_end if given is None else given, n, names)


def _read_bounds(given: Any, n: int, names: FeatureNames) -> Floats | None:
    is_sequence = isinstance(given, tuple | list) or getattr(given, "ndim", 0) > 0
    if not (is_sequence and len(given) == 2) or hasattr(given, "columns"):
        raise (ValueError if is_sequence else TypeError)(
            "bounds is not a pair. Pass (lower, upper), where each is None, a number, or a number "
            "for each feature. For a list of pairs, pass tuple(zip(*pairs))."
        )
    lower, upper = given
    lower = _read_side("The lower side of bounds", lower, -np.inf, n, names)
    upper = _read_side("The upper side of bounds", upper, np.inf, n, names)
    for at in np.flatnonzero(np.isnan(lower) | np.isnan(upper)):
        raise ValueError(
            f"bounds has NaN for {names(n)[at]!r}. Pass None for an open end, or in an array -inf "
            "below and inf above."
        )
    for at in np.flatnonzero(~((lower <= upper) & (lower < np.inf) & (upper > -np.inf))):
        raise ValueError(
            f"bounds has {lower[at]} below and {upper[at]} above for {names(n)[at]!r}, which no "
            "number lies between. Pass the lower bound first, and None for an open end."
        )
    bounds = np.array([lower, upper])
    return None if np.isinf(bounds).all() else bounds


def with_penalties(
    options: Options, penalty_factor: Any, bounds: Any, n: int, names: FeatureNames
) -> Options:
    """Add two arguments for n features. One that changes nothing becomes None."""
    return options._replace(
        penalty_factor=None if penalty_factor is None else _read_factors(penalty_factor, n, names),
        bounds=None if bounds is None else _read_bounds(bounds, n, names),
    )


def read_l1_ratio(l1_ratio: object) -> float:
    """Check the share of the L1 penalty."""
    remedy = "Pass one number from 0, for ridge, to 1, for the lasso."
    if isinstance(l1_ratio, bool) or not isinstance(l1_ratio, numbers.Real):
        raise TypeError(f"l1_ratio is {l1_ratio!r}. {remedy}")
    if not 0 <= as_float(l1_ratio) <= 1:
        raise ValueError(f"l1_ratio is {l1_ratio}. {remedy}")
    return float(l1_ratio)


def check_max_norm_is_alone(max_norm: object, penalty_factor: object, bounds: object) -> None:
    """Refuse `max_norm` beside factors or bounds."""
    if max_norm is not None and (penalty_factor is not None or bounds is not None):
        other = "bounds" if penalty_factor is None else "penalty_factor"
        raise ValueError(f"max_norm cannot be combined with {other}. Pass alpha in its place.")
