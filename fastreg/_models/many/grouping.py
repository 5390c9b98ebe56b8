"""From a label for each row to the rows of each key."""

import numpy as np

from fastreg._backends.blas.many import list_rows
from fastreg._backends.items import Groups
from fastreg._base.arrays import Array, Integers
from fastreg._data.read.keys import comparable, plain_keys
from fastreg._data.read.labels import MISSING, Labels
from fastreg._data.rows import Rows


def _refuse_missing(labels: Labels) -> None:
    for row in labels.missing_rows()[:1]:
        raise ValueError(f"groups has no key at row {row}. Fill it in, or fit with missing='drop'.")


def group(rows: Rows, labels: Labels, drops_missing: bool) -> tuple[Groups, Array, Integers]:
    """Return the groups in the order of their keys, those keys, and each code's place among them.

    The places end with one past the keys, for rows that have none.
    """
    if len(labels.keys) == 0:
        raise ValueError("groups has no key in any row. Pass a number, string or date for each.")
    if not drops_missing:
        _refuse_missing(labels)
    try:
        keys, places = labels.sorted_keys()
    except TypeError as error:
        raise TypeError(f"groups cannot be sorted: {error}. Give all keys one type.") from None
    codes, of_codes = labels.codes, np.append(places, len(keys))
    if len(keys) == len(places) and codes[0] != MISSING and (codes[1:] >= codes[:-1]).all():
        bounds, by_key = np.append(labels.firsts, len(codes)), np.argsort(places)
        return Groups(rows, bounds[:-1][by_key], bounds[1:][by_key], None), keys, of_codes
    groups = of_codes[codes]  # Rows without a key come last, and are left out.
    bounds = np.append(0, np.cumsum(np.bincount(groups)))
    order = list_rows(groups, bounds[:-1])
    return Groups(rows, bounds[: len(keys)], bounds[1 : len(keys) + 1], order), keys, of_codes


def places_among(keys: Array, labels: Labels, drops_missing: bool) -> Integers:
    """Return the place of each row's label among sorted keys, or `MISSING`."""
    if not drops_missing:
        _refuse_missing(labels)
    wanted = plain_keys(labels.keys)
    if wanted.dtype.kind == keys.dtype.kind != "O":
        places = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        is_known = keys[places] == wanted
    else:  # NumPy would bring integers of two kinds together as floats.
        known = {key: place for place, key in enumerate(comparable(keys).tolist())}
        places = np.array([known.get(key, -1) for key in comparable(wanted).tolist()], np.int64)
        is_known = places >= 0
    for code in np.flatnonzero(~is_known)[:1]:
        raise ValueError(
            f"groups has the key {labels.keys[[code]].tolist()[0]!r} at row {labels.firsts[code]}, "
            "which was not fitted. Pass only keys from the result's keys."
        )
    return np.append(places, MISSING)[labels.codes]
