"""What the host and the kernel of the active-set method share.

A *program* is to minimise ``x' xx x / 2`` plus a term for each coordinate. That term is
``RIDGE * x**2 / 2`` and a line whose slope changes from `LEFT` to `RIGHT` at `KINK`, between the
bounds `LOWER` and `UPPER`. A coordinate is *free* unless it lies on its kink or on a bound.
"""

from typing import NamedTuple

from fastreg._base.arrays import Floats, Integers

# The rows of a program's terms. `NOISE` is the error of the slopes.
LEFT, RIGHT, RIDGE, KINK, LOWER, UPPER, NOISE, TERM_ROWS = range(8)

# The entries of a program's report. `INVERSE_NORM` is that of the free columns' scaled Gram matrix.
# `TIE_GAP` is the largest derivative of a column that ties, over its norm.
# `ROUNDS` counts the Newton steps, between which coordinate descent runs.
OUTCOME, INVERSE_NORM, TIE_GAP, ROUNDS, REPORT_ENTRIES = range(5)

# The outcomes. After a tie, a column that depends on the free ones could join them at no cost.
# An unresolved program would gain from such a column, by a step that the precision cannot find.
OPTIMAL, TIED, UNRESOLVED, OUT_OF_STEPS = range(4)

# The entries of a factor's counts: its columns, and the products spent since the host last ran.
SIZE, WORK = range(2)

# The kernel returns after about this many products, so that Ctrl-C gets through.
MAX_WORK = 200_000_000

# Above this count of new columns times the square of all, the host's blocked factorisation pays.
MAX_APPENDING = 60_000_000


class SharedGram(NamedTuple):
    """The Gram matrix that some programs share, and how far it can be trusted.

    Its entries are off by `sum_error` times the `norms` of their columns. A pivot below
    `resolution` times the square of its column's norm cannot be told from 0.
    """

    xx: Floats
    norms: Floats
    sum_error: float
    resolution: float


class UpdatedFactor(NamedTuple):
    """The Cholesky factor `upper` of the columns in `order`, which come and go one at a time.

    `ridges` has what was added to the diagonal of each column, or -1 if it is not in the factor.
    """

    upper: Floats
    order: Integers
    ridges: Floats
    counts: Integers
