"""`ShiftScale`, the origin and the units in which a pass sees the data."""

from typing import NamedTuple

import numpy as np

from fastreg._base.arrays import Floats, Integers
from fastreg._data.rows import Rows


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
        return self.weight_scale == 1 and not np.count_nonzero(self.scale != 1)

    @classmethod
    def identity(cls, rows: Rows) -> "ShiftScale":
        """Return the one that leaves the rows as they are."""
        return cls(np.zeros(rows.width), np.ones(rows.width))


def exponents_of(powers_of_two: Floats | float) -> Integers:
    """Return the base-2 logarithms of some scales."""
    exponents: Integers = np.frexp(powers_of_two)[1].astype(np.int64) - 1
    return exponents
