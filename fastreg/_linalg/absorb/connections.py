"""How the levels of different factors are connected by rows, and so which effects are redundant."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fastreg._base.arrays import Integers


class Components(NamedTuple):
    """For two factors, the connected component of each level of each."""

    first: int
    second: int
    of_first: Integers
    of_second: Integers

    @property
    def number(self) -> int:
        """How many components there are."""
        return int(self.of_second.max()) + 1

    @property
    def references(self) -> Integers:
        """The second factor's first level in each component, whose effect can be taken as 0."""
        return np.unique(self.of_second, return_index=True)[1]

    def swapped(self) -> "Components":
        """Return the same with the factors the other way round."""
        return Components(self.second, self.first, self.of_second, self.of_first)


class Connections(NamedTuple):
    """The number of levels of each factor, and the pairs that have several components."""

    sizes: list[int]
    split: list[Components]

    def between(self, first: int, second: int) -> Components:
        """Return the components of two factors."""
        for pair in self.split:
            if {pair.first, pair.second} == {first, second}:
                return pair if pair.first == first else pair.swapped()
        zeros = (np.zeros(self.sizes[at], np.int64) for at in (first, second))
        return Components(first, second, *zeros)

    def spanning_tree(self, factors: Sequence[int] | None = None) -> Iterator[Components]:
        """Join some factors, or all, to the first, by the pairs with the most components (Prim).

        Each component of such a pair makes one effect redundant. With over two factors, others may
        be so too.
        """
        numbers = {frozenset(pair[:2]): pair.number for pair in self.split}
        root, *left = range(len(self.sizes)) if factors is None else factors
        joined = [root]
        while left:
            first, second = max(
                itertools.product(joined, left), key=lambda own: numbers.get(frozenset(own), 1)
            )
            yield self.between(first, second)
            joined.append(second)
            left.remove(second)

    def rank(self, factors: Sequence[int] | None = None) -> int:
        """Return the degrees of freedom of some factors, or of all. It is exact for up to two."""
        sizes = self.sizes if factors is None else [self.sizes[at] for at in factors]
        return sum(sizes) - sum(pair.number for pair in self.spanning_tree(factors))

    def reordered(self, places: Sequence[int]) -> "Connections":
        """Return the same with each factor moved to its entry in `places`."""
        moved = [
            own._replace(first=places[own.first], second=places[own.second]) for own in self.split
        ]
        return Connections([self.sizes[at] for at in np.argsort(places)], moved)
