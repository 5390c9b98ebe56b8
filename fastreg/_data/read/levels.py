"""A categorical column of a data frame as dummies."""

import itertools
from collections.abc import Callable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from fastreg._base.arrays import Integers
from fastreg._data.kinds.categorical import NO_LEVEL, UNKNOWN_LEVEL, Dummies
from fastreg._data.names import OF_FORMULA, Category, text_of
from fastreg._data.read.labels import Labels
from fastreg._data.read.series import indexable, is_categorical, unwrapped


def _texts_of(levels: list[Any]) -> list[str]:
    has_floats = any(issubclass(kind, float) for kind in set(map(type, levels)))
    return list(map(text_of if has_floats else str, levels))


def _names(place: str, levels: list[Any]) -> list[str]:
    """Return the text by which levels match across libraries, and which must tell them apart."""
    names, named = _texts_of(levels), dict[str, Any]()
    if len(set(names)) == len(names):
        return names
    for name, level in zip(names, levels, strict=True):
        if (other := named.setdefault(name, level)) != level:
            raise ValueError(
                f"{place} has the levels {other!r} and {level!r}, which have the same name. Rename "
                "one if they differ, or else merge them."
            )
    return names


def _read(series: Any) -> tuple[Integers, list[Any]]:
    """Return a code for each row, and the level of each code as the library shows it."""
    labels = Labels.of_series(series := indexable(series))
    return labels.codes, series[labels.firsts].to_list()


def _declared_levels(series: Any) -> list[Any] | None:
    """Return the levels that are part of a column's type, and do not just follow from its rows."""
    native = (series := unwrapped(series)).to_native()
    if series.implementation.is_pyarrow():
        dictionaries = (chunk.dictionary.drop_null().to_pylist() for chunk in native.chunks)
        return [*itertools.chain(*dictionaries)] if native.type.ordered else None
    if series.implementation.is_polars():
        return native.dtype.categories.to_list() if series.dtype == nw.Enum else None
    levels: list[Any] = native.dtype.categories.to_list()
    return levels


def has_reference(series: Any) -> bool:
    """Return whether a formula has chosen the first level of a column as its reference."""
    levels = getattr(getattr(series.to_native(), "dtype", None), "categories", None)
    return getattr(levels, "name", None) == OF_FORMULA


def ordered_levels(place: str, series: Any) -> tuple[Integers, list[Any]]:
    """Return a code for each row, or -1, and the levels in their declared order or else sorted."""
    codes, values = _read(series)
    names = _names(place, values)
    levels = dict(zip(names, values, strict=True))
    if is_categorical(series.dtype) and (declared := _declared_levels(series)) is not None:
        order = [name for name in dict.fromkeys(_texts_of(declared)) if name in levels]
    else:
        try:
            order = sorted(levels, key=levels.__getitem__)
        except TypeError:
            order = sorted(levels)
    places = {name: at for at, name in enumerate(order)}
    renumbered = np.array([*(places[name] for name in names), -1])
    return renumbered[codes], [levels[name] for name in order]


def levels_of(
    place: str, series: Any, present: Integers | None, keeps_unseen: bool
) -> tuple[list[str], tuple[str, ...]]:
    """Return the levels, in their declared order or else sorted, and those in no present row."""
    (codes, values), declared = _read(series), _declared_levels(series)
    counts = np.bincount((codes if present is None else codes[present]) + 1, minlength=1)[1:]
    seen = set(_names(place, [values[code] for code in np.flatnonzero(counts).tolist()]))
    levels = sorted(values) if declared is None else declared
    if keeps_unseen:
        names = list(dict.fromkeys(_names(place, levels)))
        return names, tuple(sorted({*names} - seen))
    return [name for name in dict.fromkeys(_texts_of(levels)) if name in seen], ()


def read_dummies(
    place: str, series: Any, category: Category
) -> tuple[Dummies, Callable[[int], str]]:
    """Return the dummies of a column of any type, and a function from a row to its level."""
    codes, values = _read(series)
    unseen, count = set(category.unseen), len(category.levels)
    known = {level: at for at, level in enumerate(category.levels) if level not in unseen}
    names = _names(place, values)
    places = [known.get(name, UNKNOWN_LEVEL) for name in names]
    levels = np.array([*places, NO_LEVEL], np.min_scalar_type(-count - 2))[codes]
    return Dummies.of(levels, range(category.skipped, count)), lambda row: names[codes[row]]
