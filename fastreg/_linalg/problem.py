"""`Problem`: rows joined with their backend. Solvers reach the data through it alone."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from fastreg._backends.choice import BackendName, choose_backend, is_pinned_to_host, load_backend
from fastreg._backends.interface import Backend
from fastreg._base.arrays import Array, Floats, Integers
from fastreg._base.double_double import DoubleDouble, Numbers
from fastreg._base.limits import max_bytes
from fastreg._base.tolerances import EXTENDED_UNIT, PLAIN_UNIT, POLISHED_CELLS
from fastreg._data.matrix import DesignMatrix
from fastreg._data.options import check_count
from fastreg._data.rows import Rows
from fastreg._data.shift_scale import ShiftScale, unit_scales
from fastreg._linalg.gram import Gram, add_grams

_FEWER_COLUMNS = "Use fewer columns"

# An n x n matrix of this order is too small to be worth avoiding, or checking against the limit.
TRIVIAL_ORDER = 20

Total = TypeVar("Total")


def is_worth_polishing(count: int, n: int, p: int) -> bool:
    """Return whether rows are so few that their fit may as well get every digit."""
    return count * (n + 1) * p <= POLISHED_CELLS


class Mapping(Protocol):
    """What a `Problem` needs of a feature map."""

    @property
    def width(self) -> int:
        """The number of features."""

    def applied(self, rows: Rows, backend: Backend) -> Rows:
        """Return rows with the features in place of X."""


def _features_of(features: Mapping, backend: str, x: DesignMatrix) -> DesignMatrix:
    return features.applied(Rows.of(x), load_backend(backend)).x


def _on_chunk(
    function: Callable[..., Total], backend: BackendName, threads: int, rows: Rows, *more: Any
) -> Total:
    return function(Problem.of(rows, backend, threads), *more)


def add_alike(a: Gram, b: Gram) -> Gram:
    """Add the Gram matrices of two chunks that share a scaling, in double-double."""
    return a._replace(values=a.widened().values + b.values, n_rows=a.n_rows + b.n_rows)


def _add_pairs(a: tuple[Any, Any], b: tuple[Any, Any]) -> tuple[Any, Any]:
    """Add two pairs, entry by entry."""
    return a[0] + b[0], a[1] + b[1]


class Problem(NamedTuple):
    """Rows, and who passes over them. `fastreg._backends.interface` describes the passes.

    If the rows lie in Dask's chunks, each pass that returns sums goes there by `add_up`.
    """

    rows: Rows
    backend: Backend
    threads: int | None

    @classmethod
    def of(
        cls, rows: Rows, backend: BackendName, threads: object, features: Mapping | None = None
    ) -> "Problem":
        """Join rows with a caller's `backend` and `threads` arguments, which this checks."""
        chosen = choose_backend(backend, rows, features.width if features else 0)
        if rows.device and is_pinned_to_host(backend):
            rows = rows.on_host()
        if chunks := rows.x.chunks:
            # The solvers of such wide rows need all of them, which take no more room than sums.
            width = features.width if features else rows.x.shape[1]
            is_wide = width > TRIVIAL_ORDER and rows.count_present() <= 2 * width + 2
            if is_wide and 8 * rows.x.size <= max_bytes():
                rows = chunks.gathered(rows)
        if features and rows.x.chunks:
            make = partial(_features_of, features, chosen.NAME)
            rows = rows._replace(x=rows.x.mapped(make, features.width))
        elif features:
            rows = features.applied(rows, chosen)
        return cls(rows, chosen, check_count("threads", threads))

    def with_rows(self, rows: Rows) -> "Problem":
        """Return other rows with the same backend."""
        return Problem(rows, self.backend, self.threads)

    def of_targets(self, part: slice) -> "Problem":
        """Return the rows with some of the targets."""
        y = self.rows.y
        is_whole = len(range(y.shape[1])[part]) == y.shape[1]
        return self if is_whole else self.with_rows(self.rows._replace(y=y.slice_columns(part)))

    @property
    def is_chunked(self) -> bool:
        """Whether the rows lie in Dask's chunks, so that each pass computes them again."""
        return self.rows.x.chunks is not None

    def add_up(
        self, function: Callable[..., Total], add: Callable[[Any, Any], Any], *per_row: Array
    ) -> Total:
        """Return a function of this problem, or its total over the chunks that have present rows.

        The function also gets its part of any arrays that have an entry for each present row.
        """
        if not (chunks := self.rows.x.chunks):
            return function(self, *per_row)
        task = partial(_on_chunk, function, self.backend.NAME, self.threads or 1)  # type: ignore[arg-type]
        total: Total = chunks.reduce(task, add, *per_row, rows=self.rows)
        return total

    def _gram_about_mean(self) -> Gram | None:
        """Return the total of the chunks' sums, each about its own shift, unless it overflows."""
        assert self.rows.x.chunks
        rows, gram = self.rows.x.chunks.sums or (None, None)
        if gram is None or rows != self.rows:
            gram = self.add_up(lambda own: own.gram().widened(), add_grams)
        return gram.in_own_precision() if gram.is_finite else None

    @property
    def is_worth_polishing(self) -> bool:
        """The function of that name, for these rows."""
        return not self.is_chunked and is_worth_polishing(*self.rows.x.shape, self.rows.y.shape[1])

    def centering(self) -> ShiftScale:
        """Return a shift to a point amid the data, with no scales."""
        if self.is_chunked:
            gram = self._gram_about_mean()
            return gram.scaling if gram else self.add_up(Problem.centering, lambda first, _: first)
        return ShiftScale(self.backend.choose_shift(self.rows), unit_scales(self.rows.width))

    def gram(self, scaling: ShiftScale | None = None, extended: bool = False) -> Gram:
        """Make one pass, in float64 or double-double, by default about `centering`.

        No cell is checked: a bad one shows in the result.
        """
        rows, backend, threads = self
        remedy = f"{_FEWER_COLUMNS}, pass precision='double'" if extended else _FEWER_COLUMNS
        rows.check_work_matrix(rows.width, rows.x.shape[1] + 2, remedy, 1 + extended)
        if self.is_chunked:
            if not (scaling or extended) and (gram := self._gram_about_mean()):
                return gram
            of_chunk = partial(Problem.gram, scaling=scaling or self.centering(), extended=extended)
            return self.add_up(of_chunk, add_alike).in_own_precision()
        at_once = None if scaling or extended else getattr(backend, "centered_gram", None)
        if at_once and (found := at_once(rows)):
            return Gram(
                found[0], ShiftScale(found[1], np.ones(rows.width)), len(rows.x), PLAIN_UNIT
            )
        scaling = scaling or self.centering()
        sum_up = backend.extended_gram if extended else backend.gram
        values, n_rows = sum_up(rows, scaling, threads)
        unit = EXTENDED_UNIT if extended else PLAIN_UNIT
        return Gram(values, scaling, n_rows, unit, None, rows.subtracted)

    def matvec(self, vectors: Floats) -> Floats:
        """Return X times each of (k, n) vectors, as (k, m)."""
        parameters = np.vstack([vectors.T, np.zeros(len(vectors))])
        identity = ShiftScale.identity(self.rows.without_y())
        return self.quadratic_forms(identity, parameters, np.empty((0, 0))).T

    def rmatvec(self, vectors: Numbers) -> Numbers:
        """Return X' times each of (k, m) vectors, as (k, n) and in their precision."""
        if isinstance(vectors, DoubleDouble):
            return self.backend.extended_rmatvec(self.rows.x, vectors, self.threads)
        return self.backend.rmatvec(self.rows.x, vectors, self.threads)

    def residual(
        self, scaling: ShiftScale, parameters: Floats, gradient: bool = False
    ) -> tuple[Floats, float]:
        """Return the products of the residuals with the design and themselves, and the weight."""
        if self.is_chunked:
            of_chunk = operator.methodcaller("residual", scaling, parameters, gradient)
            products, weight = self.add_up(of_chunk, _add_pairs)
            return products, weight
        return self.backend.residual(self.rows, scaling, parameters, gradient, self.threads)

    def compensated_residual(
        self, scaling: ShiftScale, parameters: DoubleDouble, targets: Integers
    ) -> DoubleDouble:
        """Return those products in double-double, for some targets. Target -1 is all zeros."""
        if self.is_chunked:
            of_chunk = operator.methodcaller("compensated_residual", scaling, parameters, targets)
            total: DoubleDouble = self.add_up(of_chunk, operator.add)
            return total
        rows, backend, threads = self
        return backend.compensated_residual(rows, scaling, parameters, targets, threads)

    def quadratic_forms(self, scaling: ShiftScale, parameters: Floats, mixes: Floats) -> Floats:
        """With z for ``design @ parameters``, return ``[z[:, :r]**2 @ mixes, z[:, r:]]``."""
        return self.backend.forms(Rows.of(self.rows.x), scaling, parameters, mixes, self.threads)

    def log_weight(self) -> float:
        """Return the sum of the logarithms of the positive weights."""
        if chunks := self.rows.x.chunks:
            return chunks.log_weight
        weights = self.rows.weights
        if weights is None or weights.dtype == bool:
            return 0.0
        return self.backend.log_weight(self.rows, self.threads)
