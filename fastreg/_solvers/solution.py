"""What a solver returns: numbers in the user's units, and how they were found."""

from typing import NamedTuple

from fastreg._arrays import Floats

# The last rows of a table, in the order of csrc/fastreg.h.
LEVEL, INTERCEPT, RSS, R2 = range(-4, 0)


class Doubt(NamedTuple):
    """The estimated relative errors of a solution that misses the promise."""

    coefficient_error: float
    rss_error: float
    rank_is_unsure: bool


class Solution(NamedTuple):
    """A linear model.

    `table` has a column per target, with the coefficients first. Its level is the fitted value at
    the first n entries of `origin`, a point amid the data from which predictions do not cancel.
    `dependent` lists the columns that take part in a dependence.
    """

    table: Floats
    origin: Floats
    rank: int
    n_rows: int
    condition: float
    solver: str
    dependent: tuple[int, ...] = ()
    doubt: Doubt | None = None
