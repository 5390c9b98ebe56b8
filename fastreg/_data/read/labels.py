"""`Labels`: a code for each row, for its group, cluster, fold or level."""

from typing import Any, NamedTuple

import numpy as np
from _fastreg_c import ffi, lib

from fastreg._base.arrays import Array, Integers
from fastreg._data.read.keys import are_missing, comparable, has_time_zones, plain_keys

MISSING = -1

# Mostly all levels show in so many rows, which spares a search of the others.
_ROWS_TO_SEE_FEW_LEVELS = 4096

# Up to here, a table of all possible pairs of groups is quicker than hashing, and no larger.
_MOST_PAIRS_PER_ROW = 4


def _number_cells(cells: Array) -> tuple[Integers, Integers]:
    """Return a code for each cell, in the order of appearance, and the first row of each code."""
    codes, firsts = np.empty((2, len(cells)), np.int64)
    outputs = (ffi.from_buffer("int64_t[]", array) for array in (codes, firsts))
    data = ffi.from_buffer(np.ascontiguousarray(cells).view(np.uint8))
    if (count := lib.fastreg_number_keys(data, cells.itemsize, len(cells), *outputs)) < 0:
        raise MemoryError("There is no memory left to number the labels. Use fewer distinct ones.")
    return codes, firsts[:count]


def _number_objects(objects: Array) -> tuple[Integers, Integers]:
    """As `_number_cells`, by Python's equality."""
    seen: dict[Any, int] = {}
    try:
        numbered = (seen.setdefault(label, len(seen)) for label in objects.tolist())
        codes = np.fromiter(numbered, np.int64, len(objects))
    except TypeError as error:
        raise TypeError(
            f"A label cannot be used: {error}. Pass numbers, strings or dates."
        ) from None
    return codes, np.searchsorted(np.maximum.accumulate(codes), np.arange(len(seen)))


class Labels(NamedTuple):
    """A code for each row, or `MISSING`. For each code, its first row and its key.

    Keys that are equal may have several codes, as 0.0 and -0.0 do.
    """

    codes: Integers
    firsts: Integers
    keys: Array

    @classmethod
    def of_array(cls, array: Array) -> "Labels":
        """Read a vector of any dtype."""
        codes, firsts = (_number_objects if array.dtype.kind in "OT" else _number_cells)(array)
        if has_time_zones(array[firsts]):
            codes, firsts = _number_objects(comparable(array))
        keys = array[firsts]
        return cls(codes, firsts, keys)._without(are_missing(keys))

    @classmethod
    def of_series(cls, series: Any) -> "Labels":
        """Read a series of narwhals.

        Its nulls never reach NumPy, which would give Arrow's the key of another row, and would
        turn the integers beside them into floats.
        """
        from fastreg._data.read.series import indexable, library_codes

        series = indexable(series)
        if (codes := library_codes(series)) is None:
            return cls.of_array(np.asarray(series.to_native()))
        firsts = np.full(codes.max(initial=MISSING) + 2, len(codes))  # The last is for nulls.
        for part in (codes[:_ROWS_TO_SEE_FEW_LEVELS], codes):
            if (firsts[:-1] == len(codes)).any():
                np.minimum.at(firsts, part, np.arange(len(part)))
        coded = cls(codes, firsts[:-1], firsts[:-1])._without(firsts[:-1] == len(codes))
        keys = np.asarray(series[coded.firsts].to_native())
        return coded._replace(keys=keys)._without(are_missing(keys))

    def _without(self, is_missing: Array) -> "Labels":
        if not is_missing.any():
            return self
        renumbered = np.append(np.where(is_missing, MISSING, np.cumsum(~is_missing) - 1), MISSING)
        return Labels(renumbered[self.codes], self.firsts[~is_missing], self.keys[~is_missing])

    def missing_rows(self) -> Integers:
        """Return the rows that have no label."""
        return np.flatnonzero(self.codes == MISSING)

    def sorted_keys(self) -> tuple[Array, Integers]:
        """Return the distinct keys in order, and the place of each code among those."""
        keys = plain_keys(self.keys)
        _, chosen, places = np.unique(comparable(keys), return_index=True, return_inverse=True)
        return keys[chosen], places


def intersect_groups(first: Integers, second: Integers) -> Integers:
    """Return a number from 0 up for each pair of two group numbers that occurs."""
    pairs: Integers = first * (int(second.max()) + 1) + second
    if (size := int(pairs.max()) + 1) > _MOST_PAIRS_PER_ROW * len(pairs):
        return _number_cells(pairs)[0]
    is_used, numbers = np.zeros(size, bool), np.empty(size, np.int64)
    is_used[pairs] = True
    (used,) = is_used.nonzero()
    numbers[used] = np.arange(len(used))
    return numbers[pairs]


def number_groups(name: str, labels: Labels, present: Integers) -> Integers:
    """Return the group of each present row, from 0 up in the order of the keys if they have one."""
    codes = labels.codes if len(present) == len(labels.codes) else labels.codes[present]
    for row in present[codes == MISSING][:1]:
        raise ValueError(f"{name} has no label at row {row}. Fill it in or drop it.")
    # Absent rows count nowhere, so their keys may not decide the order either.
    is_used, places = np.zeros(len(labels.keys), bool), np.empty(len(labels.keys), np.int64)
    is_used[codes] = True
    if (keys := plain_keys(labels.keys[is_used])).dtype.kind != "O":
        places[is_used] = np.unique(keys, return_inverse=True)[1]
        return places[codes]
    renumbered, firsts = _number_cells(codes)
    return _number_objects(comparable(labels.keys[codes[firsts]]))[0][renumbered]
