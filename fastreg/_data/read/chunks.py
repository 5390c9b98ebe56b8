"""Dask arrays and frames as lists of delayed chunks, which are cut at the same rows."""

import itertools
from typing import Any

import dask
import dask.array as da
import numpy as np

from fastreg._data.read.arrays import check_shapes
from fastreg._data.read.lazy import is_dask


def _is_frame(values: Any) -> bool:
    return hasattr(type(values), "map_partitions") and hasattr(type(values), "ndim")


def _blocks(values: Any) -> list[Any]:
    if _is_frame(values):
        return list(values.to_delayed())
    whole_rows = (
        values.rechunk(dict.fromkeys(range(1, values.ndim), -1)) if values.ndim > 1 else values
    )
    # Unless it is left as it is, what X and y both come from would be computed for each.
    return list(whole_rows.to_delayed(optimize_graph=False).ravel())


def _rows_of(values: Any, start: int, stop: int) -> Any:
    return (values.iloc if hasattr(values, "iloc") else values)[start:stop]


def _joined(*parts: Any) -> Any:
    if len(parts) == 1:
        return parts[0]
    if hasattr(parts[0], "iloc"):
        import pandas

        return pandas.concat(parts)
    return np.concatenate(parts)


def _recut(blocks: list[Any], own: list[int], wanted: list[int]) -> list[Any]:
    """Return blocks that start at the `wanted` rows, of some that start at their `own`."""
    recut = []
    for start, stop in itertools.pairwise(wanted):
        first, last = np.searchsorted(own, [start, stop - 1], side="right") - 1
        parts = [
            dask.delayed(_rows_of)(blocks[at], max(start - own[at], 0), stop - own[at])
            for at in range(first, last + 1)
        ]
        is_whole = own[first : first + 2] == [start, stop]
        recut.append(blocks[first] if is_whole else dask.delayed(_joined)(*parts))
    return recut


class Chunked:
    """X, y and maybe weights, of which some are Dask collections."""

    def __init__(self, X: Any, y: Any, sample_weight: Any) -> None:
        given = {"X": X, "y": y, "sample_weight": sample_weight}
        for name, values in given.items():
            if is_dask(values) and not (isinstance(values, da.Array) or _is_frame(values)):
                raise TypeError(
                    f"{name} is a Dask {type(values).__name__}. Pass a Dask array or data frame, "
                    f"or {name}.compute()."
                )
        self._given = [
            v if v is None or hasattr(v, "shape") else np.asarray(v) for v in given.values()
        ]
        self._weight = None
        if sample_weight is None or len(self._given[2].shape) == 0:
            self._weight = dask.compute(self._given.pop())[0]
        self.trailing = [tuple(values.shape[1:]) for values in self._given]
        self._blocks = [_blocks(v) if is_dask(v) and v.ndim else None for v in self._given]

    def _with_weights(self, columns: list[list[Any]]) -> list[tuple[Any, ...]]:
        return [(*chunk, self._weight)[:3] for chunk in zip(*columns, strict=True)]

    def as_they_lie(self) -> list[tuple[Any, ...]] | None:
        """Pair up chunks of unknown sizes in the hope that they match, to spare counting them."""
        blocks = [own for own in self._blocks if own]
        if len(blocks) < len(self._blocks) or len(set(map(len, blocks))) > 1:
            return None
        is_unsized = any(_is_frame(v) or np.isnan(v.shape[0]) for v in self._given)
        return self._with_weights(blocks) if is_unsized else None

    def aligned(self) -> tuple[list[tuple[Any, ...]], list[int]]:
        """Return the chunks of the first collection that have rows, and where each starts."""

        def sizes(values: Any, blocks: list[Any] | None) -> list[Any]:
            if blocks is None:
                return list(values.shape[:1])
            is_known = not (_is_frame(values) or np.isnan(values.shape[0]))
            return list(values.chunks[0] if is_known else map(dask.delayed(len), blocks))

        lengths = dask.compute(*map(sizes, self._given, self._blocks))
        check_shapes(*((sum(own), *rest) for own, rest in zip(lengths, self.trailing, strict=True)))
        starts = [np.cumsum([0, *own]).tolist() for own in lengths]
        lazy = (own for own, blocks in zip(starts, self._blocks, strict=True) if blocks)
        wanted = sorted(set(next(lazy, starts[0])))
        columns = [
            _recut(blocks, own, wanted)
            if blocks
            else [_rows_of(values, *rows) for rows in itertools.pairwise(wanted)]
            for values, blocks, own in zip(self._given, self._blocks, starts, strict=True)
        ]
        return self._with_weights(columns), wanted[:-1]
