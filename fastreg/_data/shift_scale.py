"""`ShiftScale`, the origin and the units in which a pass sees the data."""

import functools
from typing import NamedTuple

import numpy as np

from fastreg._base.arrays import Floats, Integers
from fastreg._data.rows import Rows


@functools.lru_cache(maxsize=16)
def unit_scales(width: int) -> Floats:
    """Return scales of 1. They are shared, so that ``is`` can spare a small call the comparison."""
    ones = np.ones(width)
    ones.flags.writeable = False
    return ones


class ShiftScale(NamedTuple):
    """The units and origin in which a pass sees the data: ``cell * scale - shift``.

    Shifts keep sums from cancelling. Scales are powers of two, which keep them in range.
    The constant column has a shift of 0 and a scale of 1.
    """

    shift: Floats
    scale: Floats
    weight_scale: float = 1.0

    @property
    def is_unscaled(self) -> bool:
        """Whether all scales are 1."""
        _, scale, weight_scale = self
        return weight_scale == 1 and (
            scale is unit_scales(len(scale)) or not np.count_nonzero(scale != 1)
        )

    @classmethod
    def identity(cls, rows: Rows) -> "ShiftScale":
        """Return the one that leaves the rows as they are."""
        return cls(np.zeros(rows.width), np.ones(rows.width))


def exponents_of(powers_of_two: Floats | float) -> Integers:
    """Return the base-2 logarithms of some scales."""
    exponents: Integers = np.frexp(powers_of_two)[1].astype(np.int64) - 1
    return exponents
