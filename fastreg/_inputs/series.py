"""One column of a data frame as numbers, or as dummies. Nulls become NaN."""

import bisect
import decimal
import itertools
import numbers
import reprlib
from collections.abc import Callable
from typing import Any, NoReturn

import narwhals.stable.v2 as nw
import numpy as np

from fastreg._arrays import Array, Integers
from fastreg._inputs.columns import Column, Lazy
from fastreg._inputs.names import Category
from fastreg._inputs.rounded_integers import LARGEST_EXACT_INTEGER, warn_of_rounding

_FLOAT64 = np.dtype(np.float64)
_REAL = numbers.Real, decimal.Decimal, np.bool_
_MISSING, _UNSEEN = -1, -2
_SEARCHED_VALUES = 100_000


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
        what, remedy = "dates or times", "Convert them to numbers in the unit you want"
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
    return values.astype(np.float64)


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


def read_numbers(place: str, series: Any) -> Column:
    """Return a column, in place if NumPy can read it there. `place` names it in errors."""
    native, dtype = series.to_native(), series.dtype
    own = getattr(native, "dtype", None)
    if isinstance(own, np.dtype) and own.kind in "fiub":
        return np.asarray(native)
    if hasattr(own, "pyarrow_dtype"):
        return read_numbers(place, nw.from_native(native.array.__arrow_array__(), series_only=True))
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
    cells: Column = (
        _by_chunks(series, chunks) if len(chunks) > 1 and dtype != nw.Boolean else series.to_numpy()
    )
    return cells


def is_categorical(dtype: Any) -> bool:
    """Return whether a column of a narwhals dtype becomes dummies."""
    return isinstance(dtype, nw.Categorical | nw.Enum)


def _text(level: Any) -> str:
    """Name a level. Whole numbers turn into floats beside a gap, and must still match."""
    return str(int(level) if isinstance(level, float) and level.is_integer() else level)


def _coded(series: Any) -> tuple[Array, list[Any]]:
    """Return codes, with -1 for null, and the value of each. Narwhals has no way to these."""
    native = series.to_native()
    if series.implementation.is_polars():
        values = native.unique().drop_nulls()
        physical, known = native.to_physical(), values.to_physical()
        codes = physical.replace_strict(known, np.arange(len(known)), default=_MISSING)
        return codes.to_numpy(), values.to_list()
    if series.implementation.is_pyarrow():
        encoded = native.combine_chunks().dictionary_encode()
        codes = encoded.indices.cast("int64").fill_null(_MISSING)
        return codes.to_numpy(), encoded.dictionary.to_pylist()
    codes, values = native.factorize()
    return codes, values.to_list()


def _declared_levels(series: Any) -> list[Any] | None:
    """Return the levels that are part of a column's type, and do not just follow from its rows."""
    native = series.to_native()
    if series.implementation.is_pyarrow():
        return native.combine_chunks().dictionary.to_pylist() if native.type.ordered else None
    if series.implementation.is_polars():
        return native.dtype.categories.to_list() if series.dtype == nw.Enum else None
    if hasattr(native.dtype, "pyarrow_dtype"):
        return _declared_levels(nw.from_native(native.array.__arrow_array__(), series_only=True))
    levels: list[Any] = native.dtype.categories.to_list()
    return levels


def levels_of(series: Any, present: Integers | None) -> tuple[list[str], set[str]]:
    """Return all levels, in their declared order or else sorted, and those in some or all rows."""
    codes, values = _coded(series)
    counts = np.bincount((codes if present is None else codes[present]) + 1, minlength=1)[1:]
    seen = {_text(values[code]) for code in np.flatnonzero(counts) if values[code] is not None}
    declared = _declared_levels(series)
    levels = (
        sorted(value for value in values if value is not None) if declared is None else declared
    )
    return list(dict.fromkeys(map(_text, levels))), seen


def read_dummies(series: Any, category: Category) -> tuple[list[Column], Callable[[int], str]]:
    """Return the dummies of a column of any type, and a function from a row to its level."""
    codes, values = _coded(series)
    known = {level: at for at, level in enumerate(category.levels) if level not in category.unseen}
    places = [_MISSING if v is None or v != v else known.get(_text(v), _UNSEEN) for v in values]
    levels = np.array([*places, _MISSING], np.min_scalar_type(-len(category.levels) - 2))[codes]
    is_whole = len(levels) == 0 or levels.min() >= 0

    def dummy(level: int) -> Lazy:
        if is_whole:
            return Lazy(lambda rows: levels[rows] == level, np.dtype(bool))
        table = np.zeros(len(category.levels) + 2, np.float32)
        table[[level, _MISSING, _UNSEEN]] = 1, np.nan, np.inf
        return Lazy(lambda rows: table[levels[rows]], table.dtype)

    dummies: list[Column] = [dummy(at) for at in range(category.skipped, len(category.levels))]
    return dummies, lambda row: _text(values[codes[row]])
