"""`Effects`: what a fit keeps of its absorbed columns, and their values for new rows."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastreg._backends.cpu.levels import zero_table
from fastreg._base.arrays import Array, Floats, Integers
from fastreg._data.read.keys import comparable
from fastreg._linalg.absorb.connections import Components, Connections
from fastreg._linalg.absorb.factors import Factors
from fastreg._linalg.direct.finish import check_in_range
from fastreg._saving.state import ANY, State, require

UNSEEN = -1

_ROWS_TO_REFUTE_NESTING = 4096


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

    Those are about the origin in the last row of `table`. That has the effects of each column of
    ``[X, 1, Y]``, with which a summary demeans the rows again. Each factor has its `starts` there.
    """

    labels: tuple[Any, ...]
    levels: tuple[Array, ...]
    values: tuple[Floats, ...]
    starts: tuple[int, ...]
    table: Floats
    connections: Connections
    n_singletons: int

    @classmethod
    def of(
        cls,
        factors: Factors,
        labels: Sequence[Any],
        levels: Sequence[Array],
        table: Floats,
        coef: Floats,
    ) -> "Effects":
        """Find those of a fit, normalise them, and go back to the user's order of factors."""
        places, connections = (
            np.argsort(factors.order),
            factors.connections.reordered(factors.order),
        )
        values = table[:-1, len(coef) + 1 :] - table[:-1, : len(coef)] @ coef
        check_in_range(values)
        parts = [values[factors.levels_of(at)] for at in places]
        for pair in reversed([*connections.spanning_tree()]):
            references = parts[pair.second][pair.references]
            parts[pair.second] -= references[pair.of_second]
            parts[pair.first] += references[pair.of_first]
        used = tuple(own[factors.used[at]] for own, at in zip(levels, places, strict=True))
        starts = tuple(factors.starts[at] for at in places)
        return cls(
            tuple(labels), used, tuple(parts), starts, table, connections, factors.n_singletons
        )

    def n_nested(self, codes: Array, clusters: Sequence[Integers]) -> int:
        """Return the degrees of freedom, but the constant's, of the factors that clusters nest.

        Each level of those lies in one cluster, of some dimension. `codes` are rows of the `table`.
        """
        of_levels, few = np.empty(len(self.table), np.int64), np.s_[:_ROWS_TO_REFUTE_NESTING]

        def is_nested(levels: Array, groups: Integers) -> bool:
            of_levels[levels] = groups
            return np.array_equal(of_levels.take(levels), groups)

        nested = [
            at
            for at, own in enumerate(codes)
            if any(is_nested(own[few], of[few]) and is_nested(own, of) for of in clusters)
        ]
        return self.connections.rank(nested) - 1 if nested else 0

    def at(self, codes: Array) -> tuple[Floats, Array, Array]:
        """Return each row's total effect, and which rows have unseen or unconnected levels.

        The total is NaN in those rows.
        """
        is_unseen = (codes == UNSEEN).any(axis=0)
        is_apart = np.zeros_like(is_unseen)
        for first, second, of_first, of_second in self.connections.split:
            is_apart |= of_first[codes[first]] != of_second[codes[second]]
        totals = self.values[0].take(codes[0], axis=0)
        for values, own in zip(self.values[1:], codes[1:], strict=True):
            totals += values.take(own, axis=0)
        totals[is_unseen | is_apart] = np.nan
        return totals, is_unseen, is_apart & ~is_unseen

    def state(self) -> dict[str, Any]:
        """Return built-in types and arrays."""
        names = "label", "levels", "values", "start"
        return {
            "factors": [dict(zip(names, own, strict=True)) for own in zip(*self[:4], strict=True)],
            "table": np.ascontiguousarray(self.table),
            "split": [own._asdict() for own in self.connections.split],
            "n_singletons": self.n_singletons,
        }

    @classmethod
    def restore(cls, state: State, count: int, n: int, p: int) -> "Effects":
        """Undo `state`, for so many factors, columns of X that are not absorbed, and targets."""
        require(len(factors := state.parts("factors")) == count, "factors")
        levels = tuple(own.array("levels", ANY, dtype=None) for own in factors)
        require(all(sizes := list(map(len, levels))), "levels")
        sized, split = list(zip(factors, sizes, strict=True)), []
        for pair in state.parts("split"):
            first, second = pair.count("first", count - 1), pair.count("second", count - 1)
            of_first = pair.array("of_first", sizes[first], dtype=np.int64)
            of_second = pair.array("of_second", sizes[second], dtype=np.int64)
            split.append(Components(first, second, of_first, of_second))
        saved = state.array("table", sum(sizes) + 1, n + 1 + p)
        table = zero_table(*saved.shape)[:, : saved.shape[1]]
        table[:] = saved
        return cls(
            tuple(own.of_type("label", Hashable) for own in factors),
            levels,
            tuple(own.array("values", size, p) for own, size in sized),
            tuple(own.count("start", sum(sizes) - size) for own, size in sized),
            table,
            Connections(sizes, split),
            state.count("n_singletons"),
        )
