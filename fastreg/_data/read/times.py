"""The times or numbers of `on`, spans of them, and the keys that name many fits."""

import datetime
import math
import numbers
import zoneinfo
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from fastreg._base.arrays import Array
from fastreg._data.read.arrays import table_of
from fastreg._data.read.groups import as_label_array
from fastreg._data.read.keys import are_missing, comparable, plain_keys
from fastreg._data.read.lazy import refuse_dask

_MONTHS = {"Y": 12, "M": 1}
_SECONDS = {"W": Fraction(604_800), "D": Fraction(86_400), "h": Fraction(3600), "m": Fraction(60)}
_SECONDS |= {f"{own}s": Fraction(1, 1000**k) for k, own in enumerate(["", *"munpfa"])}

_MOST_DAYS_IN_MICROSECONDS = 10**8

_SPANS = "datetime.timedelta(days=30), numpy.timedelta64(30, 'D') or pandas.Timedelta('30D')"


class Keys(NamedTuple):
    """A key for each fit. Times of a named `zone` are kept in UTC, since objects are slow."""

    values: Array
    zone: str | None = None

    def as_given(self) -> Array:
        """Return the keys, with times of a zone as objects, which is how NumPy holds those."""
        if self.zone is None:
            return self.values
        if (self.values.astype("M8[us]") != self.values)[~np.isnat(self.values)].any():
            import pandas  # Python's own times have no nanoseconds.

            return np.asarray(pandas.DatetimeIndex(self.values, tz="UTC").tz_convert(self.zone))
        zone, times = zoneinfo.ZoneInfo(self.zone), self.values.astype("M8[us]").tolist()
        zoned = (own and own.replace(tzinfo=datetime.UTC).astimezone(zone) for own in times)
        return np.fromiter(zoned, object, len(times))


def is_zone(name: object) -> bool:
    """Return whether something names a time zone, and is no fixed offset or path."""
    try:
        return isinstance(name, str) and bool(zoneinfo.ZoneInfo(name))
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        return False


def _of_series(series: Any) -> Keys:
    from fastreg._data.read.series import unwrapped

    series = unwrapped(series)
    if zone := getattr(series.dtype, "time_zone", None):
        if not is_zone(zone):
            return Keys(np.fromiter(series.to_list(), object, len(series)))
        return Keys(series.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy(), zone)
    if series.dtype.is_temporal() or (series.dtype.is_numeric() and not series.null_count()):
        return Keys(series.to_numpy())
    return Keys(np.fromiter(series.to_list(), object, len(series)))


def read_keys(name: str, given: Any, count: int, each: str) -> Keys:
    """Read a label for each of `count` rows or fits into an array of its own."""
    refuse_dask(name, given)
    if hasattr(given, "to_series") and hasattr(given, "nlevels") and given.nlevels == 1:
        given = given.to_series()  # An index of pandas.
    table = table_of(name, given)
    if table and table.frame.shape == (count, 1):
        values, zone = _of_series(table.frame[:, 0])
    else:
        values, zone = as_label_array(name, given), None
    if values.shape not in ((count,), (count, 1)):
        raise ValueError(
            f"{name} has shape {values.shape}, but there are {count:,} {each}s. Pass one value for "
            f"each {each}, and not the name of a column."
        )
    values = plain_keys(values.reshape(count))
    times = keys_of_times(values)
    if times and (times.zone or np.isnat(times.values).any()):
        return times
    return Keys(values.copy(), zone)


def keys_of_times(values: Array, other_zone: str | None = None) -> Keys | None:
    """Return objects as NumPy's times, if all that are not missing are times of one kind.

    Times of several zones, or of one without a name, go to `other_zone` if there is one.
    """
    if values.dtype.kind != "O":
        return None
    present = values[~(is_missing := are_missing(values))]
    kinds, zone = set(map(type, present)), None
    are_times = kinds == {datetime.date} or any(
        all(issubclass(kind, base) for kind in kinds)
        for base in (datetime.datetime, datetime.timedelta)
    )
    if not (kinds and are_times):
        return None
    zones = {str(getattr(time, "tzinfo", None)) for time in present}
    if zones != {"None"}:
        zone = min(zones) if len(zones) == 1 and is_zone(min(zones)) else other_zone
        if zone is None or "None" in zones:
            return None
    times = _of_objects(values, is_missing)
    times[is_missing] = "NaT"
    return Keys(times, zone)


def _as_numpy(time: Any) -> Any:
    if isinstance(time, datetime.datetime):
        time = time.replace(tzinfo=None)
    if isinstance(time, datetime.date):  # Those of pandas have nanoseconds in `asm8`.
        return time.asm8 if hasattr(time, "asm8") else np.datetime64(time)
    if isinstance(time, datetime.timedelta):
        if abs(time.days) > _MOST_DAYS_IN_MICROSECONDS:
            return np.timedelta64(time.days, "D")
        return time.asm8 if hasattr(time, "asm8") else np.timedelta64(time)
    return time if isinstance(time, numbers.Real | np.datetime64) else str(time)


def _of_objects(values: Array, is_missing: Array) -> Array:
    listed = comparable(values[~is_missing]).tolist()
    if len({getattr(time, "tzinfo", None) is None for time in listed}) > 1:
        raise TypeError("on has times with a time zone and without. Give all of them one.")
    plain = [_as_numpy(time) for time in listed]
    if len({(type(own) is np.datetime64, type(own) is np.timedelta64) for own in plain}) > 1:
        raise TypeError("on mixes dates, durations or numbers. Give all values one type.")
    present = np.array(plain)
    times = np.zeros(len(values), present.dtype)
    times[~is_missing] = present
    return times


def read_times(keys: Keys) -> tuple[Array, Array]:
    """Return NumPy's own times or numbers, and which of them are missing."""
    times, is_missing = keys.values, are_missing(keys.values)
    if is_missing.all():
        raise ValueError("on has no value in any row. Pass a time or a number for each.")
    if times.dtype.kind == "O":
        times = _of_objects(times, is_missing)
    if times.dtype.kind not in "Mmiuf":
        example = keys.values[~is_missing][:1].tolist()[0]
        raise TypeError(
            f"on holds {example!r}, which is no time or number. Parse text with "
            "pandas.to_datetime, and convert periods with to_timestamp."
        )
    if times.dtype.kind == "f":
        for row in np.flatnonzero(np.isinf(times))[:1]:
            raise ValueError(f"on is {times[row]} at row {row}. Pass finite numbers.")
    return times.astype(times.dtype.newbyteorder("="), copy=False), is_missing


def read_span(name: str, given: Any, times: Array | None) -> np.timedelta64 | Fraction:
    """Return a positive span of time if there are times, and otherwise a number."""
    if times is None or times.dtype.kind not in "Mm":
        if isinstance(given, np.timedelta64 | bool) or not isinstance(given, numbers.Real):
            remedy = "Pass a number, or for a span of time pass the time of each row as on."
            raise TypeError(f"{name} is {given!r}. {remedy}")
        if not 0 < float(given) < math.inf:
            raise ValueError(f"{name} is {given!r}. Pass a finite number above 0, or None.")
        return Fraction(int(given) if isinstance(given, numbers.Integral) else float(given))
    span = _as_numpy(given)
    try:
        span = np.timedelta64(given.nanos, "ns")  # An offset of pandas, if its length is fixed.
    except (AttributeError, ValueError):
        pass
    unit = np.datetime_data(span.dtype)[0] if isinstance(span, np.timedelta64) else None
    is_monthly = np.datetime_data(times.dtype)[0] in _MONTHS
    if not (unit in _SECONDS or (unit in _MONTHS and is_monthly)):
        is_count = unit is None and isinstance(given, numbers.Real)
        raise TypeError(
            f"{name} is {given!r}, but on holds times. Pass a span of fixed length, as {_SPANS}."
            + " To count rows, leave out on." * is_count
        )
    if not span > 0:
        raise ValueError(f"{name} is {given!r}. Pass a span above 0, or None.")
    assert isinstance(span, np.timedelta64)
    return span


def in_ticks(times: Array, span: np.timedelta64 | Fraction) -> tuple[Array, Fraction]:
    """Return times as int64 or float64, and a span exactly in their unit, so nothing overflows."""
    if isinstance(span, Fraction):
        if times.dtype == np.uint64:  # This keeps the order and all differences.
            times = (times ^ np.uint64(2**63)).view(np.int64)
        return np.ascontiguousarray(times, float if times.dtype.kind == "f" else np.int64), span
    unit, multiple = np.datetime_data(span.dtype)
    lengths = _MONTHS if unit in _MONTHS else _SECONDS
    if np.datetime_data(times.dtype)[0] not in lengths:
        times = times.astype(f"{times.dtype.kind}8[D]")
    own, step = np.datetime_data(times.dtype)
    ticks = Fraction(int(span.astype(np.int64)) * multiple * lengths[unit], step * lengths[own])
    return np.ascontiguousarray(times).view(np.int64), ticks
