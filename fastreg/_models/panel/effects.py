"""`Effects`: what a fit keeps of its absorbed columns, and their values for new rows."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastreg._base.arrays import Array, Floats, Integers
from fastreg._data.read.keys import comparable
from fastreg._linalg.absorb.factors import Components, Factors
from fastreg._saving.state import ANY, State, is_index, require

UNSEEN = -1


def _as_objects(keys: Array) -> list[Any]:
    """Return keys that match across dtypes. Polars and Arrow give zoned times as plain UTC."""
    if keys.dtype.kind in "mM":  # Those of a finer unit would become integers.
        keys = keys.astype(f"{keys.dtype.kind}8[us]")
    listed = comparable(keys).tolist()
    return [key.replace(tzinfo=None) if getattr(key, "tzinfo", None) else key for key in listed]


def places_among(levels: Array, keys: Array) -> Integers:
    """Return the place of each key among sorted levels, or `UNSEEN`."""
    if levels.dtype.kind == keys.dtype.kind != "O":
        places = np.minimum(np.searchsorted(levels, keys), len(levels) - 1)
        return np.where(levels[places] == keys, places, UNSEEN)

    known = {level: at for at, level in enumerate(_as_objects(levels))}
    return np.array([known.get(key, UNSEEN) for key in _as_objects(keys)], np.int64)


class Effects(NamedTuple):
    """For each absorbed column: its label, its levels, and their (levels, p) values.

    A prediction is ``(x - origin) @ coef + level`` plus those values. `split` has the pairs of
    columns whose levels are not all connected, and `rank` is the degrees of freedom of all.
    """

    labels: tuple[Any, ...]
    levels: tuple[Array, ...]
    values: tuple[Floats, ...]
    origin: Floats
    level: Floats
    split: tuple[Components, ...]
    rank: int
    n_singletons: int
    drops_singletons: bool

    @classmethod
    def of(
        cls,
        factors: Factors,
        labels: Sequence[Any],
        levels: Sequence[Array],
        values: Floats,
        origins: tuple[Floats, Floats],
        drops_singletons: bool,
    ) -> "Effects":
        """Normalise the `values` of all levels in place, and go back to the user's order."""
        places = np.argsort(factors.order).tolist()
        parts = [values[factors.levels_of(at)] for at in range(len(places))]
        for first, second, of_first, of_second in reversed([*factors.spanning_tree(places)]):
            references = parts[second][np.unique(of_second, return_index=True)[1]]
            parts[second] -= references[of_second]
            parts[first] += references[of_first]
        return cls(
            tuple(labels),
            tuple(own[factors.used[at]] for own, at in zip(levels, places, strict=True)),
            tuple(parts[at] for at in places),
            *origins,
            tuple(
                own._replace(first=factors.order[own.first], second=factors.order[own.second])
                for own in factors.split
            ),
            factors.rank(places),
            factors.n_singletons,
            drops_singletons,
        )

    def at(self, codes: Sequence[Integers]) -> tuple[Floats, Array, Array]:
        """Return each row's total effect, and which rows have unseen or unconnected levels.

        The total is NaN in those rows.
        """
        is_unseen = np.logical_or.reduce([own == UNSEEN for own in codes])
        is_apart = np.zeros_like(is_unseen)
        for first, second, of_first, of_second in self.split:
            is_apart |= of_first[codes[first]] != of_second[codes[second]]
        totals = self.values[0].take(codes[0], axis=0)
        for values, own in zip(self.values[1:], codes[1:], strict=True):
            totals += values.take(own, axis=0)
        totals[is_unseen | is_apart] = np.nan
        return totals, is_unseen, is_apart & ~is_unseen

    def state(self) -> dict[str, Any]:
        """Return built-in types and arrays."""
        factors = zip(self.labels, self.levels, self.values, strict=True)
        return {
            **{name: getattr(self, name) for name in self._fields[3:]},
            "factors": [
                dict(zip(("label", "levels", "values"), own, strict=True)) for own in factors
            ],
            "split": [own._asdict() for own in self.split],
        }

    @classmethod
    def restore(cls, state: State, count: int, n: int, p: int) -> "Effects":
        """Undo `state`, for so many factors, regressors and targets."""
        require(len(factors := state.parts("factors")) == count, "factors")
        levels = tuple(own.array("levels", ANY, dtype=None) for own in factors)
        require(all(map(len, levels)), "levels")
        values = (own.array("values", len(at), p) for own, at in zip(factors, levels, strict=True))
        split = []
        for pair in state.parts("split"):
            first, second = pair["first"], pair["second"]
            require(is_index(first, count) and is_index(second, count), "split")
            of_first = pair.array("of_first", len(levels[first]), dtype=np.int64)
            of_second = pair.array("of_second", len(levels[second]), dtype=np.int64)
            split.append(Components(first, second, of_first, of_second))
        return cls(
            tuple(own.of_type("label", Hashable) for own in factors),
            levels,
            tuple(values),
            state.array("origin", n),
            state.array("level", p),
            tuple(split),
            state.count("rank", sum(map(len, levels))),
            state.count("n_singletons"),
            state.flag("drops_singletons"),
        )
