"""Merging rows of X that are the same, which would make the dual form singular."""

from typing import NamedTuple

import numpy as np

from fastreg._base.arrays import Floats, Integers
from fastreg._base.double_double import DoubleDouble, Numbers
from fastreg._data.rows import Rows


class Distinct(NamedTuple):
    """The rows to fit and their weights. `y` has all rows. `within_rss` is that among repeats."""

    rows: Integers
    weights: Floats
    y: Numbers
    within_rss: Floats


def merge_repeats(rows: Rows, present: Distinct) -> Distinct:
    """Keep the first of each set of equal rows, with their total weight and their mean y."""
    groups: dict[bytes, list[int]] = {}
    for place, row in enumerate(present.rows):
        groups.setdefault(rows.x.row_bytes(row), []).append(place)

    y, within_rss = DoubleDouble.exactly(present.y), present.within_rss.copy()
    for places in (places for places in groups.values() if len(places) > 1):
        members, weights = present.rows[places], DoubleDouble.exactly(present.weights[places])
        mean = (y[members].T * weights).sum() / weights.sum()
        within_rss += weights.high @ (y[members] - mean).high ** 2
        y[members[0]] = mean
    firsts = present.rows[[places[0] for places in groups.values()]]
    totals = np.array([present.weights[places].sum() for places in groups.values()])
    return Distinct(firsts, totals, y, within_rss)
