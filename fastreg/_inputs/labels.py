"""Labels that put rows into groups, and the names of columns."""

import datetime
from typing import Any, NamedTuple

import numpy as np

from fastreg._arrays import Array, Integers
from fastreg._gpu import presence
from fastreg._inputs.arrays import as_numbers
from fastreg._inputs.lazy import is_dask, refuse_dask
from fastreg._inputs.tables import is_frame


class Names(NamedTuple):
    """The names of the features and of the targets, where they were given with any."""

    features: tuple[str, ...] | None = None
    targets: tuple[str, ...] | None = None

    def of_features(self, count: int) -> tuple[str, ...]:
        """Return the given names, or else numbered ones."""
        return self.features or tuple(f"x{index}" for index in range(count))

    def of_targets(self, count: int) -> tuple[str, ...]:
        """Return the given names, or else numbered ones."""
        return self.targets or tuple(f"y{index}" for index in range(count))

    def shared_with(self, other: "Names") -> "Names":
        """Return the names of two chunks together, or refuse columns that differ."""
        for name, own, others in zip(("X", "y"), self, other, strict=True):
            if own and others and own != others:
                place = next(
                    at
                    for at, pair in enumerate(zip(own, others, strict=False))
                    if pair[0] != pair[1]
                )
                raise ValueError(
                    f"Column {place} of {name} is {own[place]!r} in one chunk, and "
                    f"{others[place]!r} in another. Select the same columns, in the same order."
                )
        return Names(self.features or other.features, self.targets or other.targets)


NO_NAMES = Names()


def _names_of(table: Any) -> tuple[str, ...] | None:
    if is_dask(table) and not is_frame(table):
        return None  # The name of a Dask array is that of its graph.
    names = tuple(table.columns) if is_frame(table) else (getattr(table, "name", None),)
    return names if all(isinstance(name, str) and name for name in names) else None


def read_names(X: object, y: object) -> Names:
    """Return the names in data frames and series."""
    if type(X) is type(y) is np.ndarray:
        return NO_NAMES
    return Names(_names_of(X), _names_of(y))


def _is_missing(label: Any) -> bool:
    try:
        return label is None or bool(label != label)
    except TypeError:
        return True  # pandas' NA is neither equal to itself nor not.


def are_missing(labels: Array) -> Array:
    """Return which labels are None, NaN, NaT or NA."""
    if labels.dtype.kind in "OT":
        return np.array(list(map(_is_missing, labels.tolist())), bool)
    is_missing: Array = labels != labels
    return is_missing


def codes_of_objects(labels: Array) -> tuple[Integers, Integers]:
    """Return a code for each label, in the order of appearance, and the first row of each code."""
    seen: dict[Any, int] = {}
    try:
        numbered = (seen.setdefault(label, len(seen)) for label in labels.tolist())
        codes = np.fromiter(numbered, np.int64, len(labels))
    except TypeError as error:
        raise TypeError(
            f"A label cannot be used: {error}. Pass numbers, strings or dates."
        ) from None
    return codes, np.searchsorted(np.maximum.accumulate(codes), np.arange(len(seen)))


def plain_keys(keys: Array) -> Array:
    """Return objects as NumPy's own strings, numbers or dates, if all of them are of one kind."""
    if keys.dtype.kind not in "OT":
        return keys
    listed = keys.tolist()
    if all(isinstance(key, datetime.datetime) for key in listed):
        # NumPy has no time zones, so those that have one become UTC.
        return np.array(
            [
                key.astimezone(datetime.UTC).replace(tzinfo=None) if key.tzinfo else key
                for key in listed
            ],
            "M8[us]",
        )
    if all(type(key) is datetime.date for key in listed):
        return np.array(listed, "M8[D]")
    is_one_kind = len(set(map(type, listed))) == 1 and np.isscalar(listed[0])
    return np.array(listed) if is_one_kind else keys


def read_vector(name: str, labels: Any, count: int) -> Array:
    """Return a label for each row, in any dtype."""
    refuse_dask(name, labels)
    array = as_numbers(name, labels) if presence.is_on_gpu(labels) else np.asarray(labels)
    if array.dtype.kind in "US" and not isinstance(labels, np.ndarray):
        array = np.asarray(labels, object)  # NumPy has made text of any number or NaN among them.
    elif array.dtype.kind == "f" and (np.abs(array) >= 2**53).any():
        # It has made floats of whole numbers beside a gap, and so may have merged large ones.
        array = np.array(labels.to_list() if hasattr(labels, "to_list") else labels, object)
    if array.shape not in ((count,), (count, 1)):
        raise ValueError(
            f"{name} has shape {array.shape}, but X has {count:,} rows. Pass one label per row."
        )
    if np.ma.is_masked(labels):
        array = np.where(np.ma.getmaskarray(labels), np.array(None), array)
    return array.reshape(count)


def read_labels(name: str, labels: Any, count: int, present: Integers) -> Integers:
    """Return the group of each present row, from 0 up in the labels' order if they have one."""
    array = read_vector(name, labels, count)[present]
    codes, firsts = codes_of_objects(array) if array.dtype.kind in "OT" else (None, np.s_[:])
    keys = array[firsts]
    for row in present[firsts][are_missing(keys)][:1]:
        raise ValueError(f"{name} has no label at row {row}. Fill it in or drop it.")
    if (keys := plain_keys(keys)).dtype.kind == "O" and codes is not None:
        return codes
    places = np.unique(keys, return_inverse=True)[1]
    return places if codes is None else places[codes]
