"""Many small fits as backends see them: which rows each item has, and the table of results."""

from typing import NamedTuple

import numpy as np

from fastreg._base.arrays import Array, Floats, Integers
from fastreg._base.status import Status
from fastreg._data.matrix import Cells
from fastreg._data.options import Options
from fastreg._data.rows import Rows

# The layers of a table, in the order of csrc/library.h. A level is the fitted value at an origin.
LEVELS, INTERCEPTS, INTERCEPT_ERRORS, RSS_VALUES, R2_VALUES = range(SCALARS := 5)
STATUSES, RANKS, USED_ROWS, DROPPED_ROWS = range(COUNTS := 4)

# The status of an item that a backend leaves to the shared solver.
PENDING = -1


class Batch(NamedTuple):
    """(B, m, n), (B, m, p) and (B, m, 1) arrays. What all items share has a first stride of 0."""

    x: Cells
    y: Cells
    weights: "Cells | None"

    @property
    def size(self) -> int:
        """The number of items."""
        return len(self.x)

    @property
    def rows(self) -> Rows:
        """Those of the first item, which show the shapes and dtypes of all."""
        return self.rows_of(0)

    def rows_of(self, item: int) -> Rows:
        """Return the rows of an item."""
        return Rows.of(
            self.x[item], self.y[item], None if self.weights is None else self.weights[item]
        )


def _rows_at(rows: Rows, order: Integers | None, places: slice) -> Rows:
    return rows.slice_rows(places) if order is None else Rows.of(*rows.to_numpy(order[places]))


class Groups(NamedTuple):
    """Item k has the rows from ``starts[k]`` to ``stops[k]``, of `order` if there is one."""

    rows: Rows
    starts: Integers
    stops: Integers
    order: Integers | None

    @property
    def size(self) -> int:
        """The number of items."""
        return len(self.starts)

    def rows_of(self, item: int) -> Rows:
        """Return the rows of an item, which are a copy if they are scattered."""
        return _rows_at(self.rows, self.order, slice(int(self.starts[item]), int(self.stops[item])))


class Windows(NamedTuple):
    """The window at place k has the places from ``starts[k]`` to k, of `order` if there is one.

    It is the item of that place's row. With a `clock`, which has two words for each place, its
    weights halve with each unit of time before place k.
    """

    rows: Rows
    starts: Integers
    order: Integers | None = None
    clock: Floats | None = None

    @property
    def size(self) -> int:
        """The number of items."""
        return len(self.starts)

    def rows_of(self, place: int) -> Rows:
        """Return the rows of the window at a place, with its weights."""
        part = slice(int(self.starts[place]), place + 1)
        rows = _rows_at(self.rows, self.order, part)
        if self.clock is None:
            return rows
        ages = (self.clock[:, place, None] - self.clock[:, part]).sum(axis=0)
        with np.errstate(under="ignore"):
            return Rows.of(rows.x, rows.y, (rows.weight_vector() * np.exp2(-ages))[:, None])


Items = Batch | Groups | Windows


class Rules(NamedTuple):
    """What to solve for, whether to drop rows with NaN, and the fewest rows that give a fit.

    `cov` and `lags` are those of `summary`. With a `cov` of None there are no standard errors.
    """

    options: Options
    drops_missing: bool
    least_rows: int
    cov: str | None = "classical"
    lags: int | None = None

    @property
    def is_robust(self) -> bool:
        """Whether standard errors need the residuals."""
        return self.cov not in (None, "classical")


class FitTable(NamedTuple):
    """(B, n, p) coefficients and their errors, (B, n) origins, and layers of (B, p) and of (B,).

    The (B, 1 + n, p) parameters that are `untestable` are 0 to within rounding, in a perfect fit.
    """

    coef: Floats
    errors: Floats
    origins: Floats
    scalars: Floats
    counts: Integers
    untestable: Array

    @classmethod
    def empty(cls, count: int, n: int, p: int) -> "FitTable":
        """Allocate a table."""
        shapes = (count, n, p), (count, n, p), (count, n), (SCALARS, count, p)
        coef, errors, origins, scalars = map(np.empty, shapes)
        counts, untestable = np.empty((COUNTS, count), np.int64), np.zeros((count, 1 + n, p), bool)
        return cls(coef, errors, origins, scalars, counts, untestable)

    @classmethod
    def blank(cls, n: int, p: int) -> "FitTable":
        """Return the table of one item without rows."""
        table = cls.empty(1, n, p)
        for array in table[:4]:
            array[...] = np.nan
        table.counts[:] = 0
        table.counts[STATUSES] = Status.TOO_FEW_ROWS
        return table

    def put(self, items: slice | Integers, other: "FitTable") -> None:
        """Overwrite some items with all those of another table."""
        self.coef[items], self.errors[items], self.origins[items] = other[:3]
        self.scalars[:, items], self.counts[:, items] = other.scalars, other.counts
        self.untestable[items] = other.untestable
