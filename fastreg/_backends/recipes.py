"""How to make features from rows, in plain arrays that each backend's `expander` reads.

A row's features do not depend on the rows beside it. One that holds NaN or infinity gets a feature
that is not finite.
"""

import math
from typing import NamedTuple

from fastreg._base.arrays import Floats, Integers

# What a row x and a centre c give, with s for `factor`:
RBF = 0  # exp(-s * |x - c|^2)
LAPLACIAN = 1  # exp(-s * sum(abs(x - c)))
POWER = 2  # (s * x'c + offset) ** degree
WAVE = 3  # s * cos(2 pi * (x'c + offset))

# Taylor's series of sin(2 pi u) / u in u^2, highest first. It is exact to rounding up to u = 1/4.
SINE_SERIES = tuple(
    (-1) ** k * math.tau ** (2 * k + 1) / math.factorial(2 * k + 1) for k in reversed(range(11))
)


class Monomials(NamedTuple):
    """Each feature is the product of the columns in a row of `factors`, which ends at a -1."""

    factors: Integers

    @property
    def width(self) -> int:
        """The number of features."""
        return len(self.factors)

    @property
    def room(self) -> int:
        """The cells that a row takes while it is made."""
        return self.width

    def columns(self, part: slice) -> "Monomials":
        """Return the recipe of some features."""
        return Monomials(self.factors[part])


class Pairs(NamedTuple):
    """A value for each centre, and then their product with `projection`, if there is one.

    The (k, n) `centres` are less `origin`, which rows lose too before they are rounded to float64.
    """

    kind: int
    centres: Floats
    origin: Floats
    factor: float
    offsets: Floats
    degree: int = 1
    projection: Floats | None = None

    @property
    def width(self) -> int:
        """The number of features."""
        return len(self.centres) if self.projection is None else int(self.projection.shape[1])

    @property
    def room(self) -> int:
        """The cells that a row takes while it is made."""
        return max(*self.centres.shape, self.width)

    def columns(self, part: slice) -> "Pairs":
        """Return the recipe of some features."""
        if self.projection is None:
            return self._replace(centres=self.centres[part], offsets=self.offsets[part])
        return self._replace(projection=self.projection[:, part])


Recipe = Monomials | Pairs
