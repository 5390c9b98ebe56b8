"""The distinct values of labels: which are missing, which are equal, and their plainest dtype."""

import datetime
from typing import Any

import numpy as np

from fastreg._base.arrays import Array


def _is_missing(key: Any, is_part: bool = False) -> bool:
    if isinstance(key, tuple):
        return any(_is_missing(part, is_part=True) for part in key)
    try:
        return not is_part if key is None else bool(key != key)
    except TypeError:
        return True  # pandas' NA is neither equal to itself nor not.


def are_missing(keys: Array) -> Array:
    """Return which keys are None, NaN, NaT or NA, or are tuples with one of the last three."""
    if keys.dtype.kind in "OT":
        return np.array(list(map(_is_missing, keys.tolist())), bool)
    is_missing: Array = keys != keys
    return is_missing


def _has_time_zone(key: Any) -> bool:
    if isinstance(key, tuple):
        return any(map(_has_time_zone, key))
    time = getattr(key, "left", key)  # An interval of pandas has two.
    return isinstance(time, datetime.datetime) and time.tzinfo is not None


def has_time_zones(keys: Array) -> bool:
    """Return whether `comparable` would change some key."""
    return keys.dtype.kind == "O" and any(map(_has_time_zone, keys.tolist()))


def _in_utc(key: Any) -> Any:
    if isinstance(key, tuple):
        return tuple(map(_in_utc, key))
    if not _has_time_zone(key):
        return key
    if isinstance(key, datetime.datetime):
        return key.astimezone(datetime.UTC)
    return type(key)(_in_utc(key.left), _in_utc(key.right), key.closed)


def comparable(keys: Array) -> Array:
    """Return keys that are equal only if they mean the same.

    In the hour that daylight saving repeats, Python takes two times of one zone as equal, and
    neither as equal to any time of another zone.
    """
    return np.fromiter(map(_in_utc, keys.tolist()), object) if has_time_zones(keys) else keys


def plain_keys(keys: Array) -> Array:
    """Return objects as NumPy's own strings, numbers or dates, if that changes none of them."""
    listed = keys.tolist() if keys.dtype.kind in "OT" else []
    if len(set(map(type, listed))) != 1 or getattr(listed[0], "tzinfo", None):
        return keys
    if isinstance(listed[0], datetime.date | datetime.timedelta):
        kind = "m8" if isinstance(listed[0], datetime.timedelta) else "M8"
        plain = np.array(listed, f"{kind}[{'D' if type(listed[0]) is datetime.date else 'us'}]")
    else:
        plain = np.array(listed) if np.isscalar(listed[0]) else keys
    return plain if plain.tolist() == listed else keys
