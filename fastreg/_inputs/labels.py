"""Labels that put rows into groups, and the names of columns."""

from typing import Any, NamedTuple

import numpy as np

from fastreg._arrays import Array, Integers
from fastreg._gpu import presence
from fastreg._inputs.arrays import as_numbers
from fastreg._inputs.tables import is_frame


class Names(NamedTuple):
    """The names of the features and of the targets, where they were given with any."""

    features: tuple[str, ...] | None = None
    targets: tuple[str, ...] | None = None


NO_NAMES = Names()


def _names_of(table: Any) -> tuple[str, ...] | None:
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


def _codes_of_objects(labels: Array) -> tuple[Integers, Array]:
    """Code labels that may not have an order, and return which of them are missing too."""
    seen: dict[Any, int] = {}
    codes = np.array([seen.setdefault(label, len(seen)) for label in labels.tolist()])
    is_missing = np.array(list(map(_is_missing, seen)))[codes]
    if not is_missing.any() and len(set(map(type, seen))) == 1 and isinstance(labels[0], str):
        codes = np.argsort(np.argsort(list(seen)))[codes]
    return codes, is_missing


def read_labels(name: str, labels: Any, count: int, present: Integers) -> Integers:
    """Return the group of each present row, from 0 up in the labels' order if they have one."""
    array = as_numbers(name, labels) if presence.is_on_gpu(labels) else np.asarray(labels)
    if array.dtype.kind in "US" and not isinstance(labels, np.ndarray):
        array = np.asarray(labels, object)  # NumPy has made text of any number or NaN among them.
    if array.shape not in ((count,), (count, 1)):
        raise ValueError(
            f"{name} has shape {array.shape}, but X has {count:,} rows. Pass one label per row."
        )
    array = array.reshape(count)[present]
    if array.dtype.kind == "O":
        codes, is_missing = _codes_of_objects(array)
    else:
        codes, is_missing = np.unique(array, return_inverse=True)[1], array != array
    if is_missing.any():
        raise ValueError(
            f"{name} has no label at row {present[is_missing.argmax()]}. Fill it in or drop it."
        )
    return codes
