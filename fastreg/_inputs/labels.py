"""Labels that put rows into groups."""

import datetime
from typing import Any

import numpy as np

from fastreg._arrays import Array, Integers
from fastreg._gpu import presence
from fastreg._inputs.arrays import as_numbers
from fastreg._inputs.lazy import refuse_dask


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


def read_vector(name: str, labels: Any, count: int) -> Array:
    """Return a label for each row, in any dtype."""
    refuse_dask(name, labels)
    array = as_numbers(name, labels) if presence.is_on_gpu(labels) else np.asarray(labels)
    if array.ndim == 2 and isinstance(labels, list) and isinstance(labels[0], tuple):
        array = np.fromiter(labels, object)
    elif array.dtype.kind in "US" and not isinstance(labels, np.ndarray):
        array = np.asarray(labels, object)  # NumPy has made text of any number or NaN among them.
    elif array.dtype.kind == "f" and (np.abs(array) >= np.float64(2**53)).any():
        # It has made floats of whole numbers beside a gap, and so may have merged large ones.
        array = np.array(labels.to_list() if hasattr(labels, "to_list") else labels, object)
    if array.shape not in ((count,), (count, 1)):
        raise ValueError(
            f"{name} has shape {array.shape}, but X has {count:,} rows. Pass one label per row"
            + (", such as a list of tuples." if array.ndim == 2 else ".")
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
