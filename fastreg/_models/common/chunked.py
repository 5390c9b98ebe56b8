"""Reading a call's data where it lies in Dask's chunks."""

import operator
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastreg._backends.choice import BackendName, choose_backend_name
from fastreg._base.limits import TooLarge
from fastreg._data.bad_cells import check_cells
from fastreg._data.kinds.chunked import ChunkedMatrix, ChunkedWeights, Presence, RowChunks
from fastreg._data.names import Names
from fastreg._data.options import Missing, check_count, check_flag, is_dropping
from fastreg._data.read.arrays import read_features, read_names, read_rows
from fastreg._data.read.lazy import computed, is_dask
from fastreg._data.rows import Rows
from fastreg._features.binding import bind, check_map, learns_from_rows
from fastreg._linalg.gram import Gram, add_grams
from fastreg._linalg.problem import Problem
from fastreg._models.common.metadata import Metadata
from fastreg._models.common.missing_rows import count_partly_missing, refuse_no_rows
from fastreg._models.common.reading import complete_rows, read_problem

# Above this many columns, a chunk with fewer rows is not summed before it is clear that X is tall.
_ALWAYS_SUMMED_COLUMNS = 1024

# From the X, y and weights of a chunk to its complete rows, and what it knows of them.
Reader = Callable[[Any, Any, Any], tuple[Rows, Metadata]]
Add = Callable[[Any, Any], Any]


def chunks_of(X: Any, y: Any = None, sample_weight: Any = None) -> Any:
    """Return a `Chunked`. Only this imports Dask."""
    from fastreg._data.read.chunks import Chunked

    return Chunked(X, y, sample_weight)


def task_threads(backend: BackendName, threads: int | None) -> int:
    """Check two arguments, and return the threads of a task. Dask runs several of those at once."""
    choose_backend_name(backend, Rows.of(np.empty((0, 0))))
    return check_count("threads", threads) or 1


def check_has_y(y: Any) -> None:
    """Refuse None, with which chunks would be read as rows without targets."""
    if y is None:
        raise TypeError("y is a NoneType. Pass an array or a list.")


def check_is_bound(features: object) -> None:
    """Refuse a map that would have to see the rows of all chunks."""
    check_map(features)
    if learns_from_rows(features):
        raise ValueError(
            "features has to learn from rows, which are spread over Dask's chunks. Bind it "
            "first, as in features.bind(X[:10_000].compute()) for a Dask array, or "
            "features.bind(X.partitions[0].compute()) for a frame. A bound map of your own "
            "must have no bind method."
        )


def add_some(add: Add, a: Any, b: Any) -> Any:
    """Add two values, of which None is nothing."""
    return b if a is None else a if b is None else add(a, b)


def _of_chunk(read: Reader, function: Callable[..., Any], *data: Any) -> tuple[Any, ...]:
    rows, metadata = read(*data)
    presence = Presence.of(rows)
    return function(rows, metadata) if presence.n_rows else None, metadata, [presence]


def _added(add: Add, a: tuple[Any, ...], b: tuple[Any, ...]) -> tuple[Any, ...]:
    return add_some(add, a[0], b[0]), a[1].together_with(b[1]), a[2] + b[2]


def add_up(
    chunked: Any, read: Reader, function: Callable[[Rows, Metadata], Any], add: Add
) -> tuple[Any, Metadata, list[Presence]]:
    """Add up a function of the chunks that have present rows, and refuse data that has none."""
    total, metadata, presence = chunked.reduce(
        partial(_of_chunk, read, function), partial(_added, add)
    )
    if not any(own.n_rows for own in presence):
        refuse_no_rows(metadata.n_dropped > 0)
    return total, metadata, presence


class ChunkReader(NamedTuple):
    """How a call that has no model reads. Without `names`, it keeps all declared levels."""

    skips_first: bool
    missing: Missing
    backend: BackendName
    threads: int
    names: Names | None = None

    def read(self, X: Any, y: Any, weights: Any) -> tuple[Rows, Metadata]:
        """Read a chunk, which may have no y."""
        names = self.names or read_names(X, y, self.skips_first, keeps_unseen=True)
        if y is None:
            rows, is_vector = read_features(X, weights, names), False
        else:
            rows, is_vector = read_rows(X, y, weights, names)
        rows, dropped = complete_rows(rows, self.missing, self.backend, self.threads)
        if not self.names and names.categories and rows.weights is not None:
            names = read_names(X, y, self.skips_first, True, rows.present())
        metadata = Metadata(is_vector, names, None, is_dropping(self.missing), len(dropped))
        partly = count_partly_missing(rows, dropped) if len(dropped) else 0
        return rows, metadata._replace(n_partly_missing=partly)

    def rows(self, X: Any, y: Any, weights: Any) -> Rows:
        """Return the rows alone."""
        return self.read(X, y, weights)[0]

    def for_seen_levels(self, names: Names) -> "ChunkReader":
        """Return the reader that makes the dummies of a call in memory."""
        categories = []
        for own in names.categories:
            seen = tuple(level for level in own.levels if level not in own.unseen) or ("",)
            skipped = int(own.skipped and len(seen) > 1)
            categories.append(own._replace(levels=seen, skipped=skipped, unseen=()))
        return self._replace(names=names._replace(categories=tuple(categories)))

    def add_up(
        self, chunked: Any, function: Callable[[Rows, Metadata], Any], add: Add
    ) -> tuple[Any, Metadata, list[Presence]]:
        """As the function of that name. It passes again if some level is in no present row."""
        found = add_up(chunked, self.read, function, add)
        if any(own.unseen for own in found[1].names.categories):
            return add_up(chunked, self.for_seen_levels(found[1].names).read, function, add)
        return found


class _Survey(NamedTuple):
    """What the first pass finds. `hollow` are rows with the right columns, but none of them."""

    hollow: Rows
    gram: Gram | None
    log_weight: float

    @classmethod
    def of(cls, reader: ChunkReader, wants_gram: bool, rows: Rows, _: Metadata) -> "_Survey":
        problem, gram = Problem.of(rows, reader.backend, reader.threads), None
        if wants_gram and rows.x.shape[1] <= max(_ALWAYS_SUMMED_COLUMNS, len(rows.x)):
            with suppress(TooLarge):
                gram = problem.gram().widened()
        if not (gram and gram.is_finite):
            check_cells(rows)
        hollow = (np.empty((0, own.shape[1]), own.dtype) for own in rows[:2])
        return cls(Rows.of(*hollow), gram, problem.log_weight())

    def merged(self, other: "_Survey") -> "_Survey":
        # A column may be of integers in one partition, and of floats in the next.
        pairs = zip(self.hollow[:2], other.hollow[:2], strict=True)
        hollow = Rows.of(*(np.concatenate([a.to_numpy(), b.to_numpy()]) for a, b in pairs))
        gram = self.gram and other.gram and add_grams(self.gram, other.gram)
        return _Survey(hollow, gram, self.log_weight + other.log_weight)


def read_any_problem(
    X: Any,
    y: Any,
    *,
    features: object = None,
    backend: BackendName = "auto",
    threads: int | None = None,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    missing: Missing = "raise",
) -> tuple[Problem, Metadata]:
    """As `read_problem`, for a model that needs only sums, and so can leave X in Dask's chunks.

    One pass over those checks and counts the rows, and takes their Gram matrix.
    """
    common: dict[str, Any] = {"features": features, "backend": backend, "threads": threads}
    common |= {"fit_intercept": fit_intercept, "missing": missing}
    if not is_dask(X):
        return read_problem(X, computed(y), sample_weight=computed(sample_weight), **common)
    check_is_bound(features)
    is_dropping(missing)
    check_has_y(y)
    chunked, own_threads = chunks_of(X, y, sample_weight), task_threads(backend, threads)
    reader = ChunkReader(check_flag("fit_intercept", fit_intercept), missing, backend, own_threads)
    survey = partial(_Survey.of, reader, features is None)
    (hollow, gram, log_weight), metadata, presence = reader.add_up(chunked, survey, _Survey.merged)
    chunks = RowChunks(chunked, reader._replace(names=metadata.names).rows)
    x, targets = (
        ChunkedMatrix(chunks, operator.itemgetter(at), hollow[at].shape[1], hollow[at].dtype)
        for at in range(2)
    )
    has_weights = sample_weight is not None or metadata.n_dropped
    rows = Rows(x, targets, ChunkedWeights(chunks) if has_weights else None)
    chunks.presence, chunks.log_weight, chunks.sums = presence, log_weight, gram and (rows, gram)
    metadata = metadata._replace(features=bind(features, rows.for_binding(), metadata.names))
    return Problem.of(rows, backend, threads, metadata.features), metadata
