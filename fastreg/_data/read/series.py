"""One column of a data frame as numbers, in which nulls become NaN, or as codes."""

import bisect
import decimal
import itertools
import numbers
import reprlib
from typing import Any, NoReturn

import narwhals.stable.v2 as nw
import numpy as np

from fastreg._base.arrays import Array, Integers
from fastreg._data.legend import FrameColumn, Lazy
from fastreg._data.rounded_integers import (
    LARGEST_EXACT_INTEGER,
    warn_of_rounded_objects,
    warn_of_rounding,
)

_FLOAT64 = np.dtype(np.float64)
_REAL = numbers.Real, decimal.Decimal, np.bool_
_SEARCHED_VALUES = 100_000
_WITHOUT_VIEWS = {"string_view": "large_string", "binary_view": "large_binary"}


def _is_number(value: Any) -> bool:
    try:
        float(value)
    except (TypeError, ValueError):
        return False
    return True


def _refuse(place: str, values: list[Any]) -> NoReturn:
    """Show the value that most likely kept a reader of files from parsing a column."""
    value = next((value for value in values if not _is_number(value)), values[0])
    if isinstance(value, str | bytes):
        what, remedy = "text", "Parse it as numbers, cast it to a categorical type to get dummies"
    elif hasattr(value, "isoformat") or hasattr(value, "total_seconds"):
        what, remedy = (
            "dates or times",
            "Convert them to floats in the unit you want, with NaN for gaps",
        )
        value = str(value)
    else:
        what, remedy = "values that are not real numbers", "Convert them"
    raise TypeError(
        f"{place} holds {what}, such as {reprlib.repr(value)}. {remedy}, or drop the column."
    )


def _of_objects(place: str, series: Any) -> Array:
    values = np.asarray(series.to_native(), object).copy()
    values[series.is_null().to_numpy()] = np.nan
    if not all(issubclass(kind, _REAL) for kind in set(map(type, values))):
        _refuse(place, [value for value in values if not isinstance(value, _REAL)])
    floats = values.astype(np.float64)
    if (np.abs(floats) >= LARGEST_EXACT_INTEGER).any():
        warn_of_rounded_objects(place, values)
    return floats


def _by_blocks(series: Any, dtype: np.dtype[Any]) -> Lazy:
    wanted = nw.Float32 if dtype == np.float32 else nw.Float64
    return Lazy(lambda rows: series[rows].cast(wanted).to_numpy(), dtype)


def _by_chunks(series: Any, chunks: list[Any]) -> Lazy:
    """Read a column of Polars or Arrow that lies in several parts."""
    parts = [chunk.to_numpy() for chunk in chunks if len(chunk)]
    starts = [0, *itertools.accumulate(map(len, parts[:-1]))]

    def read(rows: slice | Integers) -> Array:
        if isinstance(rows, slice):
            at = bisect.bisect_right(starts, rows.start) - 1
            if rows.stop - starts[at] <= len(parts[at]):
                return np.asarray(parts[at][rows.start - starts[at] : rows.stop - starts[at]])
        return np.asarray(series[rows].to_numpy())

    return Lazy(read, parts[0].dtype, parts, starts)


def unwrapped(series: Any) -> Any:
    """Return a column of pandas that Arrow holds as one of Arrow's, and any other as it is."""
    native = series.to_native()
    if hasattr(getattr(native, "dtype", None), "pyarrow_dtype"):
        return nw.from_native(native.array.__arrow_array__(), series_only=True)
    return series


def read_numbers(place: str, series: Any) -> FrameColumn:
    """Return a column, in place if NumPy can read it there. `place` names it in errors."""
    native, dtype = (series := unwrapped(series)).to_native(), series.dtype
    own = getattr(native, "dtype", None)
    if isinstance(own, np.dtype) and own.kind in "fiub":
        return np.asarray(native)
    is_plain = dtype.is_numeric() or dtype == nw.Boolean
    if (nulls := series.null_count()) == len(series) and not is_plain:
        return np.broadcast_to(np.nan, len(series))
    if dtype in (nw.Object, nw.Unknown):
        return _of_objects(place, series)
    if not is_plain:
        _refuse(place, series.drop_nulls()[:_SEARCHED_VALUES].to_list())
    is_huge = dtype in (nw.Int128, nw.UInt128)
    is_converted = is_huge or (nulls and dtype in (nw.Int64, nw.UInt64))
    is_converted = is_converted and nulls < len(series)
    if is_converted and max(series.max(), -int(series.min())) > LARGEST_EXACT_INTEGER:
        warn_of_rounding(place, np.array(series.drop_nulls().to_list(), object))
    if nulls or is_huge or dtype == nw.Decimal:
        return _by_blocks(series, np.dtype(np.float32) if dtype == nw.Float32 else _FLOAT64)
    chunks = native.get_chunks() if hasattr(native, "get_chunks") else getattr(native, "chunks", [])
    cells: FrameColumn = (
        _by_chunks(series, chunks) if len(chunks) > 1 and dtype != nw.Boolean else series.to_numpy()
    )
    return cells


def is_categorical(dtype: Any) -> bool:
    """Return whether a column of a narwhals dtype becomes dummies."""
    return isinstance(dtype, nw.Categorical | nw.Enum)


def indexable(series: Any) -> Any:
    """Convert a column that Arrow cannot take rows from: of views, or with a null as a level."""
    native = unwrapped(series).to_native()
    if not hasattr(native, "chunks"):
        return series
    pyarrow, is_encoded = nw.dependencies.get_pyarrow(), is_categorical(series.dtype)
    values = [chunk.dictionary if is_encoded else chunk for chunk in native.chunks]
    kind = native.type.value_type if is_encoded else native.type
    plain = _WITHOUT_VIEWS.get(str(kind), kind)
    if plain is kind and not (is_encoded and any(own.null_count for own in values)):
        return series
    chunks = [own.cast(plain) for own in values]
    if is_encoded:
        chunks = [own.take(chunk.indices) for own, chunk in zip(chunks, native.chunks, strict=True)]
    return nw.from_native(pyarrow.chunked_array(chunks, plain), series_only=True)


def _arrow_codes(chunks: list[Any]) -> Array:
    """Return places in all dictionaries, which may differ by chunk."""
    parts, earlier = [], 0
    for chunk in (chunk.dictionary_encode() for chunk in chunks):
        parts.append(chunk.indices.cast("int64").fill_null(-1 - earlier).to_numpy() + earlier)
        earlier += len(chunk.dictionary)
    return np.concatenate(parts)


def library_codes(series: Any) -> Array | None:
    """Return codes that tell values apart, with -1 for null, or None if NumPy can hold the values.

    Narwhals has no way to these.
    """
    native, dtype = (series := unwrapped(series)).to_native(), series.dtype
    if series.implementation.is_pandas_like():
        if is_categorical(dtype):
            return np.asarray(native.array.codes, np.int64)
        return None if isinstance(native.dtype, np.dtype) else np.asarray(native.factorize()[0])
    if not (is_categorical(dtype) or dtype == nw.String or series.null_count()):
        return None
    if series.null_count() == len(series):
        return np.full(len(series), -1)
    if series.implementation.is_pyarrow():
        return _arrow_codes(native.chunks)
    physical = native.to_physical()
    # Polars may number the levels of all columns together, which leaves gaps.
    if is_categorical(dtype) and physical.max() < len(series):
        return np.asarray(physical.cast(int).fill_null(-1))
    known = physical.unique().drop_nulls()
    return np.asarray(physical.replace_strict(known, np.arange(len(known)), default=-1), np.int64)
