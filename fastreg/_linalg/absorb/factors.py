"""`Factors`: the levels that each row has, and their cross-tabulations."""

import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from fastreg._backends.cpu import levels
from fastreg._backends.cpu.layout import CrossTable
from fastreg._base.arrays import Array, Floats
from fastreg._linalg.absorb.connections import Components, Connections

# Multiplies each row, which has an entry for each level of all factors but the largest.
Operator = Callable[[Floats], Floats]


class Factors:
    """The factors in descending order of their number of levels. Levels without rows are left out.

    Attributes
    ----------
    codes : int32 array of shape (factors, m)
        As in `fastreg._backends.cpu.levels`.
    weights : array or None
        Those of the rows, in a unit in which none is above 1.
    order : list of int
        The place of each factor among those given.
    used : list of array
        For each factor, which of the given levels have rows.
    starts : list of int
        The first level of each factor, and then the number of all.
    tables : list of CrossTable
        The cross-tabulation of each factor but the last with all later ones.
    """

    def __init__(
        self, codes: Array, sizes: Sequence[int], weights: Floats | None, drops_singletons: bool
    ) -> None:
        """Take over `codes`, which number the given levels of all factors together."""
        counts = levels.count_levels(codes, sum(sizes))
        self.n_singletons = levels.drop_singletons(codes, counts) if drops_singletons else 0
        given_starts = np.cumsum([0, *sizes])
        used = [np.flatnonzero(own) for own in np.split(counts, given_starts[1:-1])]
        self.order = sorted(range(len(sizes)), key=lambda at: -len(used[at]))
        self.used = [used[at] for at in self.order]
        self.sizes = [len(own) for own in self.used]
        self.starts = [0, *itertools.accumulate(self.sizes)]
        kept = np.concatenate([given_starts[at] + used[at] for at in self.order])
        self.codes, self.counts, self.weights = codes, counts[kept], weights
        if self.order != sorted(self.order) or len(kept) < len(counts):
            renumbered, self.codes = np.full(len(counts) + 1, -1, np.int32), np.empty_like(codes)
            renumbered[kept] = np.arange(len(kept))
            for own, at in zip(self.codes, self.order, strict=True):
                renumbered.take(codes[at], out=own, mode="wrap")
        self.n_rows = int(self.counts[: self.starts[1]].sum())
        self.tables = [self._table(at) for at in range(len(sizes) - 1) if self.n_rows]
        self.connections = Connections(self.sizes, list(self._split_pairs()))

    def levels_of(self, factor: int) -> slice:
        """Return the place of a factor's levels among all."""
        return slice(*self.starts[factor : factor + 2])

    def _table(self, at: int) -> CrossTable:
        own, later = self.levels_of(at), sum(self.sizes[at + 1 :])
        return levels.cross_tabulate(
            self.codes[at:], self.weights, own.start, self.counts[own], later
        )

    def _split_pairs(self) -> Iterator[Components]:
        for first, table in enumerate(self.tables):
            for second in range(first + 1, len(self.sizes)):
                start = self.starts[second] - self.starts[first + 1]
                if found := levels.components(table, range(start, start + self.sizes[second])):
                    yield Components(first, second, *found)
