"""The keys of groups that JSON has no type for, each as a name and some simpler values."""

import datetime
import decimal
import sys
import uuid
from typing import Any

import numpy as np

from fastreg._base.optional import import_optional

_OF_PANDAS = "Period", "Interval", "Timestamp", "Timedelta", "NaT", "NA"
_AS_TEXT: dict[str, Any] = {
    "datetime": (datetime.datetime, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.fromisoformat),
    "decimal": (decimal.Decimal, decimal.Decimal),
    "uuid": (uuid.UUID, uuid.UUID),
}


def _take_pandas_key_apart(pandas: Any, key: Any) -> tuple[str, Any] | None:
    if isinstance(key, pandas.Period):
        return "Period", [key.ordinal, key.freqstr]
    if isinstance(key, pandas.Interval):
        return "Interval", [key.left, key.right, key.closed]
    if key is pandas.NaT or key is pandas.NA:
        return "NaT" if key is pandas.NaT else "NA", []
    # Without nanoseconds, Python's own types serve, and the file opens without pandas.
    if getattr(key, "nanosecond", 0) or getattr(key, "nanoseconds", 0):
        return type(key).__name__, [key.isoformat()]
    return None


def _as_end(pandas: Any, end: Any) -> Any:
    """Return the end of an interval as pandas takes it. Both must be in one time zone."""
    if isinstance(end, datetime.datetime):
        return pandas.Timestamp(end.astimezone(datetime.UTC) if end.tzinfo else end)
    return pandas.Timedelta(end) if isinstance(end, datetime.timedelta) else end


def take_apart(key: object) -> tuple[str, Any] | None:
    """Return the name of a key's type and its parts, or None if it is of no known type."""
    if (pandas := sys.modules.get("pandas")) and (parts := _take_pandas_key_apart(pandas, key)):
        return parts
    if isinstance(key, np.datetime64 | np.timedelta64):
        return "numpy_time", [int(key.astype(np.int64)), key.dtype.name]
    if isinstance(key, datetime.timedelta):
        return "timedelta", [key.days, key.seconds, key.microseconds]
    if isinstance(key, bytes):
        return "bytes", key.hex()
    names = (name for name, (kind, _) in _AS_TEXT.items() if isinstance(key, kind))
    return next(((name, getattr(key, "isoformat", key.__str__)()) for name in names), None)


def put_together(name: str, parts: Any) -> object:
    """Undo `take_apart`."""
    if name in _OF_PANDAS:
        pandas = import_optional("pandas", f"A result with keys of type {name}")
        if name in ("NaT", "NA"):
            return getattr(pandas, name)
        if name == "Period":
            return pandas.Period(ordinal=parts[0], freq=parts[1])
        return getattr(pandas, name)(*(_as_end(pandas, part) for part in parts))
    if name == "numpy_time":
        return np.int64(parts[0]).astype(parts[1])
    if name == "timedelta":
        return datetime.timedelta(*parts)
    return bytes.fromhex(parts) if name == "bytes" else _AS_TEXT[name][1](parts)
