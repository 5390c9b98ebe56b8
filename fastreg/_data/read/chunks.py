"""Dask arrays and frames cut at the same rows, and the one way to compute on them: map and add."""

import copy
import functools
import itertools
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import dask
import numpy as np

from fastreg._base.warnings import Deferred, deferring, warn_caller
from fastreg._data.read.arrays import check_shapes, is_sparse
from fastreg._data.read.indexes import check_index, is_data_array
from fastreg._data.read.lazy import has_row_chunks, is_dask, is_dask_frame

_MERGED_AT_ONCE = 8
_ROW_NUMBER = re.compile(r"(?<=[Rr]ow )\d+")


def _blocks(values: Any) -> list[Any]:
    if is_dask_frame(values):
        return list(values.to_delayed())
    if hasattr(values, "dims"):
        bounds = itertools.pairwise(np.cumsum([0, *values.chunks[0]]).tolist())
        labels = (_labels_of(values[start:stop]) for start, stop in bounds)
        pairs = zip(labels, _blocks(values.data), strict=True)
        return [dask.delayed(label, pure=False)(block) for label, block in pairs]
    whole_rows = (
        values.rechunk(dict.fromkeys(range(1, values.ndim), -1)) if values.ndim > 1 else values
    )
    # Unless it is left as it is, what X and y both come from would be computed for each.
    return list(whole_rows.to_delayed(optimize_graph=False).ravel())


def _together(*partitions: Any) -> tuple[Any, ...]:
    return partitions


def _shared_blocks(frames: dict[int, Any]) -> dict[int, list[Any]]:
    """Return the blocks of frames that come from one, as one query, so that it is read once."""
    first, *others = frames.values()
    if any(own.npartitions != first.npartitions for own in others):
        return {}
    options = {"meta": first._meta, "enforce_metadata": False, "transform_divisions": False}
    try:
        from dask.dataframe.dask_expr._expr import are_co_aligned

        if not are_co_aligned(*(own.expr for own in frames.values())):
            return {}
        tuples = first.map_partitions(_together, *others, **options).to_delayed()
    except Exception:
        # That function is not public, and Dask's optimiser fails on some joint queries, as after
        # categorize(). Each frame is then a query of its own, which shows any real error again.
        return {}
    return {at: [own[place] for own in tuples] for place, at in enumerate(frames)}


def _labels_of(array: Any) -> Callable[[Any], Any]:
    """Return a function that gives cells the labels of a ``DataArray``."""
    coords = {dim: array[dim].variable for dim in array.dims if dim in array.indexes}
    kind: Any = type(array)
    return functools.partial(kind, coords=coords, dims=array.dims, name=array.name)


def _rows_of(values: Any, start: int, stop: int) -> Any:
    return (values.iloc if hasattr(values, "iloc") else values)[start:stop]


def _count(values: Any) -> int:
    return int(values.shape[0])  # A sparse matrix has no len.


def _joined(*parts: Any) -> Any:
    if len(parts) == 1:
        return parts[0]
    if hasattr(parts[0], "iloc"):
        import pandas

        return pandas.concat(parts)
    if hasattr(parts[0], "dims"):
        import xarray

        return xarray.concat(parts, parts[0].dims[0])
    join = np.ma.concatenate if any(map(np.ma.is_masked, parts)) else np.concatenate
    return join([part.toarray() if is_sparse(part) else part for part in parts])


def _recut(blocks: list[Any], own: list[int], wanted: list[int]) -> list[Any]:
    """Return blocks that start at the `wanted` rows, of some that start at their `own`."""
    if wanted[-1] == 0:
        return blocks[:1]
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


class _Outcome(NamedTuple):
    """What some adjacent chunks gave. `lengths` is None if X and y differ in those.

    Errors travel as values, so that the first in the order of the rows is raised whatever the
    schedule. It and the warnings have the row at which their chunk starts.
    """

    lengths: list[int] | None
    value: Any = None
    error: tuple[Exception, int] | None = None
    warnings: Sequence[tuple[Deferred, int]] = ()


@np.errstate(all="ignore")
def _of_chunk(function: Callable[..., Any], cut: list[int], *arguments: Any) -> _Outcome:
    lengths = list({_count(arguments[at]) for at in cut})
    if len(lengths) > 1 or lengths == [0]:
        return _Outcome(None if len(lengths) > 1 else lengths)
    try:
        with deferring() as warnings:
            value = function(*arguments)
    except (TypeError, ValueError) as error:
        return _Outcome(lengths, None, (error.with_traceback(None), 0))
    return _Outcome(lengths, value, None, [(own, 0) for own in warnings])


@np.errstate(all="ignore")
def _merged(add: Callable[[Any, Any], Any], *parts: _Outcome) -> _Outcome:
    lengths: list[int] = []
    errors, warnings = [], dict[str, tuple[Deferred, int]]()
    for part in parts:
        if part.lengths is None:
            return part
        start = sum(lengths)
        lengths += part.lengths
        errors += [(part.error[0], start + part.error[1])] if part.error else []
        for warning, row in part.warnings:
            warnings.setdefault(_ROW_NUMBER.sub("", warning.message), (warning, start + row))
    if errors:
        return _Outcome(lengths, None, errors[0])
    values = [part.value for part in parts if part.value is not None]
    total = functools.reduce(add, values) if values else None
    return _Outcome(lengths, total, None, list(warnings.values()))


def _renumbered(message: str, start: int) -> str:
    return _ROW_NUMBER.sub(lambda row: str(start + int(row[0])), message)


def _as_rows(values: Any) -> Any:
    """Return an argument in a form that can be sliced, unless all chunks share it."""
    if values is None or isinstance(values, str) or has_row_chunks(values):
        return values
    if is_dask(values):
        return values.compute()
    if is_sparse(values):
        return values.tocsr()
    return values if hasattr(values, "shape") else np.asarray(values)


class Chunked:
    """A Dask X, with y and the weights, which may also be in memory or be None.

    Attributes
    ----------
    lengths : list of int, or None
        The rows in each chunk, once they are known.
    """

    def __init__(self, X: Any, y: Any, sample_weight: Any) -> None:
        for name, values in {"X": X, "y": y}.items():
            if is_dask(values) and not has_row_chunks(values):
                raise TypeError(
                    f"{name} is a Dask {type(values).__name__}. Pass a Dask array or data frame "
                    f"with known columns, or {name}.compute()."
                )
        if is_data_array(X):  # Its labels are in memory, and only all of them show a shuffle.
            check_index(X, "y", y)
            check_index(X, "sample_weight", sample_weight)
            X = X.drop_vars(X.dims[0], errors="ignore")
        self._given = list(map(_as_rows, (X, y, sample_weight)))
        self._cut = [at for at, own in enumerate(self._given) if getattr(own, "shape", ())]
        self.trailing = [tuple(getattr(own, "shape", ())[1:]) for own in self._given]
        lazy = {at: own for at, own in enumerate(self._given) if is_dask(own)}
        frames = {at: own for at, own in lazy.items() if is_dask_frame(own)}
        shared = _shared_blocks(frames) if len(frames) > 1 else {}
        self._blocks = {at: shared.get(at) or _blocks(own) for at, own in lazy.items()}
        self._warned: set[str] = set()
        self._chunks: list[tuple[Any, ...]] = []
        self.lengths: list[int] | None = None
        if all(map(self._is_sized, self._cut)):
            self._align()

    def _is_sized(self, at: int) -> bool:
        return not (is_dask_frame(self._given[at]) or np.isnan(self._given[at].shape[0]))

    def _arrange(self, columns: dict[int, list[Any]]) -> None:
        count = len(next(iter(columns.values())))
        whole = (columns.get(at, [own] * count) for at, own in enumerate(self._given))
        self._chunks = list(zip(*whole, strict=True))

    def _align(self) -> None:
        """Cut all where X is. That takes a pass if sizes are unknown."""

        def sizes(at: int) -> list[Any]:
            if at not in self._blocks:
                return [_count(self._given[at])]
            if self._is_sized(at):
                return list(self._given[at].chunks[0])
            return list(map(dask.delayed(_count), self._blocks[at]))

        lengths = dask.compute(*map(sizes, self._cut))
        starts = {
            at: np.cumsum([0, *own]).tolist() for at, own in zip(self._cut, lengths, strict=True)
        }
        shapes = [(starts[at][-1], *self.trailing[at]) if at in starts else () for at in range(3)]
        if len(starts) > 1:
            check_shapes(shapes[0], shapes[1] or shapes[0][:1], *filter(None, shapes[2:]))
        wanted = sorted(set(starts[0])) if starts[0][-1] else [0, 0]
        self._arrange(
            {
                at: _recut(self._blocks[at], starts[at], wanted)
                if at in self._blocks
                else [_rows_of(self._given[at], *rows) for rows in itertools.pairwise(wanted)]
                for at in self._cut
            }
        )
        self.lengths = np.diff(wanted).tolist()

    def _outcome(
        self, function: Callable[..., Any], add: Callable[[Any, Any], Any], *more: Sequence[Any]
    ) -> _Outcome:
        # As a node of the graph, a function and the model in it are sent once, not with each task.
        shared = dask.delayed(functools.partial(function), pure=False)
        leaf, merge = dask.delayed(_of_chunk), dask.delayed(functools.partial(_merged, add))
        pairs = zip(self._chunks, *more, strict=True)
        level = [leaf(shared, self._cut, *chunk, *own) for chunk, *own in pairs]
        while len(level) > 1:
            starts = range(0, len(level), _MERGED_AT_ONCE)
            level = [merge(*level[at : at + _MERGED_AT_ONCE]) for at in starts]
        outcome: _Outcome = level[0].compute()
        return outcome

    def chunk(self, index: int) -> tuple[Any, ...]:
        """Bring X, y and the weights of one chunk into memory."""
        return tuple(dask.compute(*self._chunks[index], traverse=False))

    def reduce(
        self, function: Callable[..., Any], add: Callable[[Any, Any], Any], *more: Sequence[Any]
    ) -> Any:
        """Add up ``function(X, y, sample_weight)`` of each chunk, in order and in a fixed tree.

        A result of None adds nothing. Each of `more` has another argument for each of the
        `lengths`. Errors and warnings come to the caller, with rows numbered as in the whole.
        """
        outcome = _Outcome(None)
        counts = {len(self._blocks.get(at, ())) for at in self._cut}
        if self.lengths is None and len(counts) == 1:
            # Chunks of unknown sizes mostly match, which spares a pass to count them.
            self._arrange(self._blocks)
            outcome = self._outcome(function, add)
        if outcome.lengths is None:
            if self.lengths is None:
                self._align()
            outcome = self._outcome(function, add, *more)
        if outcome.lengths is None:
            raise ValueError(
                "The chunks of X, y or sample_weight do not have the sizes that they had, or that "
                "Dask has of them. Call persist() on them, or compute_chunk_sizes() on an array."
            )
        self.lengths = outcome.lengths
        if outcome.error:
            error = copy.copy(outcome.error[0])
            error.args = (_renumbered(str(error), outcome.error[1]),)
            raise error
        for (message, category), start in outcome.warnings:
            if message not in self._warned:  # Each pass reads the chunks again.
                self._warned.add(message)
                warn_caller(_renumbered(message, start), category)
        return outcome.value if any(self.lengths) else function(*self.chunk(0))
