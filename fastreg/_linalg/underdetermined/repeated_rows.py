"""Merging rows of X that are the same, which would make the dual form singular."""

from typing import NamedTuple

import numpy as np

from fastreg._base.arrays import Array, Floats, Integers
from fastreg._base.double_double import DoubleDouble, Numbers
from fastreg._data.rows import Rows


class Distinct(NamedTuple):
    """The rows to fit and their weights. `repeats` has those of each set that was merged."""

    rows: Integers
    weights: Floats
    repeats: tuple[tuple[Integers, Floats], ...] = ()

    def targets(self, y: Array) -> tuple[Numbers, Floats]:
        """Return the exact (p, rows) means of all rows' y, and the rss among the repeats."""
        within_rss, is_long = np.zeros(y.shape[1]), y.dtype.kind in "iu" and y.itemsize == 8
        if not (self.repeats or is_long):
            return y.T[:, self.rows].astype(np.float64, copy=False), within_rss
        exact = DoubleDouble.exactly(y.T)
        for members, weights in self.repeats:
            mean = (exact[:, members] * weights).sum() / DoubleDouble.exactly(weights).sum()
            within_rss += (exact[:, members] - mean[:, None]).high ** 2 @ weights
            exact[:, members[0]] = mean
        return exact[:, self.rows], within_rss


def merge_repeats(rows: Rows, present: Distinct) -> Distinct:
    """Keep the first of each set of equal rows, with their total weight."""
    groups: dict[bytes, list[int]] = {}
    for place, row in enumerate(present.rows):
        groups.setdefault(rows.x.row_bytes(row), []).append(place)
    sets = [(present.rows[places], present.weights[places]) for places in groups.values()]
    return Distinct(
        np.array([members[0] for members, _ in sets]),
        np.array([weights.sum() for _, weights in sets]),
        tuple(each for each in sets if len(each[0]) > 1),
    )
