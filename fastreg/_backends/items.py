"""Many small fits as backends see them: which rows each item has, and the table of results."""

from typing import NamedTuple

import numpy as np

from fastreg._base.arrays import Floats, Integers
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
        part = slice(int(self.starts[item]), int(self.stops[item]))
        if self.order is None:
            return self.rows.slice_rows(part)
        return Rows.of(*self.rows.to_numpy(self.order[part]))


class Windows(NamedTuple):
    """Item k has up to `length` rows, of which the last is row k."""

    rows: Rows
    length: int

    @property
    def size(self) -> int:
        """The number of items."""
        return len(self.rows.x)

    def rows_of(self, item: int) -> Rows:
        """Return the rows of an item."""
        return self.rows.slice_rows(slice(max(0, item + 1 - self.length), item + 1))


Items = Batch | Groups | Windows


class Rules(NamedTuple):
    """What to solve for, whether to drop rows with NaN, and the fewest rows that give a fit."""

    options: Options
    drops_missing: bool
    least_rows: int


class FitTable(NamedTuple):
    """(B, n, p) coefficients and their errors, (B, n) origins, and layers of (B, p) and of (B,)."""

    coef: Floats
    errors: Floats
    origins: Floats
    scalars: Floats
    counts: Integers

    @classmethod
    def empty(cls, count: int, n: int, p: int) -> "FitTable":
        """Allocate a table."""
        shapes = (count, n, p), (count, n, p), (count, n), (SCALARS, count, p)
        coef, errors, origins, scalars = map(np.empty, shapes)
        return cls(coef, errors, origins, scalars, np.empty((COUNTS, count), np.int64))

    def put(self, items: slice | Integers, other: "FitTable") -> None:
        """Overwrite some items with all those of another table."""
        self.coef[items], self.errors[items], self.origins[items] = other[:3]
        self.scalars[:, items], self.counts[:, items] = other.scalars, other.counts
