"""From a key for each row to the rows of each key."""

from typing import NamedTuple

import numpy as np

from fastreg._arrays import Array, Integers
from fastreg._backends.blas.many import list_rows, number_keys
from fastreg._backends.items import Groups
from fastreg._inputs.labels import are_missing, codes_of_objects, plain_keys
from fastreg._inputs.rows import Rows


class Coded(NamedTuple):
    """A code for each row, the first row of each code, its key, and whether that is missing.

    Keys that are equal may have several codes, as 0.0 and -0.0 do.
    """

    codes: Integers
    firsts: Integers
    keys: Array
    is_missing: Array

    @classmethod
    def of(cls, labels: Array) -> "Coded":
        """Code a vector of any dtype."""
        if labels.dtype.kind in "OT":
            codes, firsts = codes_of_objects(labels)
        else:
            codes, firsts = number_keys(labels)
        keys = labels[firsts]
        return cls(codes, firsts, keys, are_missing(keys))

    def refuse_missing(self) -> None:
        """Raise an error if a row has no key."""
        if self.is_missing.any():
            raise ValueError(
                f"groups has no key at row {self.firsts[self.is_missing][0]}. Fill it in, or fit "
                "with missing='drop'."
            )


def _sorted(keys: Array) -> tuple[Array, Integers]:
    try:
        return np.unique(keys, return_inverse=True)
    except TypeError as error:
        raise TypeError(f"groups cannot be sorted: {error}. Give all keys one type.") from None


def group(rows: Rows, labels: Array, drops_missing: bool) -> tuple[Groups, Array]:
    """Return the groups in the order of their keys, and those keys."""
    coded = Coded.of(labels)
    if coded.is_missing.all():
        raise ValueError("groups has no key in any row. Pass a number, string or date for each.")
    if not drops_missing:
        coded.refuse_missing()
    keys, places = _sorted(plain_keys(coded.keys[~coded.is_missing]))
    # Rows without a key form one more group, which is left out.
    group_of_code = np.full(len(coded.keys), len(keys))
    group_of_code[~coded.is_missing] = places
    is_one_to_one = len(keys) == len(coded.keys)
    if is_one_to_one and (coded.codes[1:] >= coded.codes[:-1]).all():
        bounds, by_key = np.append(coded.firsts, len(labels)), np.argsort(places)
        return Groups(rows, bounds[:-1][by_key], bounds[1:][by_key], None), keys
    groups = group_of_code[coded.codes]
    bounds = np.append(0, np.cumsum(np.bincount(groups)))
    order = list_rows(groups, bounds[:-1])
    return Groups(rows, bounds[: len(keys)], bounds[1 : len(keys) + 1], order), keys


def places_among(keys: Array, labels: Array, drops_missing: bool) -> Integers:
    """Return the place of each label among sorted keys, or -1 for a missing one."""
    coded = Coded.of(labels)
    if not drops_missing:
        coded.refuse_missing()
    wanted = plain_keys(coded.keys[~coded.is_missing])
    if wanted.dtype.kind == keys.dtype.kind != "O":
        places = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        is_known = keys[places] == wanted
    else:  # NumPy would bring integers of two kinds together as floats.
        known = {key: place for place, key in enumerate(keys.tolist())}
        places = np.array([known.get(key, -1) for key in wanted.tolist()], np.int64)
        is_known = places >= 0
    for row in coded.firsts[~coded.is_missing][~is_known][:1]:
        raise ValueError(
            f"groups has the key {labels[row : row + 1].tolist()[0]!r} at row {row}, which was not "
            "fitted. Pass only keys from the result's keys."
        )
    place_of_code = np.full(len(coded.keys), -1)
    place_of_code[~coded.is_missing] = places
    return place_of_code[coded.codes]
