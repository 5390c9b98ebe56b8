"""`Factors`: the levels that each row has, and how those of different factors are connected."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fastreg._backends.cpu import levels
from fastreg._backends.cpu.layout import CrossTable
from fastreg._base.arrays import Array, Floats, Integers


class Components(NamedTuple):
    """For two factors whose levels are not all connected, the component of each level of each."""

    first: int
    second: int
    of_first: Integers
    of_second: Integers

    @property
    def number(self) -> int:
        """How many components there are."""
        return int(self.of_first.max()) + 1

    def swapped(self) -> "Components":
        """Return the same with the factors the other way round."""
        return Components(self.second, self.first, self.of_second, self.of_first)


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
        self.split = list(self._split_pairs())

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

    def spanning_tree(self, factors: Sequence[int]) -> Iterator[Components]:
        """Join each of some factors to the first, by the pairs with the most components (Prim).

        Each component of such a pair makes one effect redundant. With over two factors, others may
        be so too.
        """
        pairs = {own[:2]: own for pair in self.split for own in (pair, pair.swapped())}
        joined, left = list(factors[:1]), list(factors[1:])
        while left:
            first, second = max(
                itertools.product(joined, left), key=lambda own: own in pairs and pairs[own].number
            )
            zeros = (np.zeros(self.sizes[at], np.int64) for at in (first, second))
            yield pairs.get((first, second)) or Components(first, second, *zeros)
            joined.append(second)
            left.remove(second)

    def rank(self, factors: Sequence[int]) -> int:
        """Return the degrees of freedom of some factors. It is exact for up to two."""
        redundant = sum(pair.number for pair in self.spanning_tree(factors))
        return sum(self.sizes[at] for at in factors) - redundant

    def nested_in(self, clusters: Sequence[Integers]) -> list[int]:
        """Return the factors whose levels each lie in one cluster, of some dimension."""
        present = slice(None) if self.n_rows == self.codes.shape[1] else self.codes[0] >= 0
        of_levels = np.empty(self.starts[-1], np.int64)

        def is_nested(codes: Array, groups: Integers) -> bool:
            of_levels[codes] = groups
            return np.array_equal(of_levels.take(codes), groups)

        few = np.s_[: 1 << 12]  # Mostly these show that a factor is not.
        return [
            at
            for at, codes in enumerate(own[present] for own in self.codes)
            if any(is_nested(codes[few], own[few]) and is_nested(codes, own) for own in clusters)
        ]
