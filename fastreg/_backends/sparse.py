"""The passes for a sparse X, on the host. csrc/passes/sparse.c says how they stay sparse."""

import functools
import itertools
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from _fastreg_c import ffi, lib

from fastreg._backends.blas import products
from fastreg._backends.interface import Backend
from fastreg._backends.recipes import Recipe
from fastreg._base.arrays import Array, Floats, Integers
from fastreg._base.double_double import DoubleDouble
from fastreg._base.limits import max_bytes
from fastreg._base.pool import run_in_order
from fastreg._base.threads import default_threads
from fastreg._data.dtypes import NATIVE_DTYPES, native
from fastreg._data.mapped import Expand
from fastreg._data.matrix import DesignMatrix
from fastreg._data.rows import Rows
from fastreg._data.shift_scale import ShiftScale
from fastreg._data.sparse import SparseMatrix
from fastreg._native.binding import address, check, doubles, matrix, scaling_struct
from fastreg._native.fitting import choose_shift
from fastreg._native.weights import log_weight

# A task has so many products for each sum that it merges, within limits for Ctrl-C and the threads.
_PRODUCTS_PER_SUM, _LEAST_PRODUCTS, _MOST_PRODUCTS = 32, 1 << 20, 1 << 27

_PLAIN, _EXTENDED = 2, 3  # The words of a sum.


class _SparseRows:
    """Sparse rows and their scaling, as C takes them. It keeps all that C points at alive."""

    def __init__(self, rows: Rows, scaling: ShiftScale, threads: int | None) -> None:
        is_x = isinstance(rows.x, SparseMatrix)
        self.sparse = sparse = cast(SparseMatrix, rows.x if is_x else rows.y)
        self.threads = threads or default_threads()[0]
        csr, other = sparse.csr, native((rows.y if is_x else rows.x).to_numpy())
        index_type = np.result_type(csr.indices, csr.indptr)
        starts, indices = (
            np.ascontiguousarray(a, index_type) for a in (sparse.indptr, csr.indices)
        )
        weights = None if rows.weights is None else native(rows.weights.to_numpy())
        self._kept = scaling, starts, indices, other, weights

        stored = address(csr.data), NATIVE_DTYPES[csr.dtype], csr.shape[1], csr.data.strides[0], 0
        x, y = (stored, matrix(other)) if is_x else (matrix(other), stored)
        described = len(sparse), x, y, () if weights is None else matrix(weights)
        fields = described, scaling_struct(scaling)[0], address(starts), address(indices)
        self.pointer = ffi.new("fastreg_sparse *", (*fields, index_type.itemsize == 8))
        # The average number of entries of the design in a row.
        self.entries = (
            float(starts[-1] - starts[0]) / len(sparse) + np.count_nonzero(scaling.shift) + 1
        )

    def tasks(self, products_per_row: float, sums: int = 0) -> list[tuple[int, int]]:
        """Cut the rows by their shape alone, into a power of two of parts where that is close."""
        count = len(self.sparse)
        size = min(max(_PRODUCTS_PER_SUM * sums, _LEAST_PRODUCTS), _MOST_PRODUCTS)
        parts = 1 << max(0, int(count * products_per_row / size).bit_length() - 1)
        return list(itertools.pairwise(np.unique(np.arange(parts + 1) * count // parts).tolist()))

    def add_up(
        self, function: Any, cost: float, shape: tuple[int, int, int], words: int, *more: Any
    ) -> tuple[DoubleDouble, Floats]:
        """Run a pass whose sums have the `shape` of fastreg_collect. Return them, and the tally."""
        lines, n, _ = shape
        tasks = self.tasks(cost * (words - 1) ** 2, lines * (n + 2))
        total, tallies = DoubleDouble.zeros(lines, n + 2), np.zeros((len(tasks), 3))
        spare: list[Floats] = []
        room = _EXTENDED * lines * (n + 2)  # Plain moments keep their recent sums in the rest.

        def run(index: int) -> Floats:
            try:
                part = spare.pop()
            except IndexError:
                part = np.zeros(room)
            outputs = doubles(part), doubles(tallies[index])
            _check(function(self.pointer, *tasks[index], words, *outputs, *more))
            return part

        def merge(part: Floats) -> None:
            lib.fastreg_collect(*shape, words, doubles(part), doubles(total.words))
            spare.append(part)

        in_flight = min(self.threads + 1, max_bytes() // max(8 * room, 1))
        run_in_order(run, merge, len(tasks), self.threads, max(1, in_flight))
        return total, np.array([tallies[:, 0].sum(), tallies[:, 1:].sum()])


def _check(status: int) -> None:
    if not check(status):
        raise ValueError(
            "X has column indices that are out of range. Check it with check_format()."
        )


def _unshifted(rows: Rows, scaling: ShiftScale) -> tuple[ShiftScale, Floats]:
    """Take out the shifts of columns that are mostly zeros, which cannot cancel."""
    x, n = cast(SparseMatrix, rows.x), rows.x.shape[1]
    if np.count_nonzero(scaling.shift[:n]) * len(x) <= 2 * int(x.indptr[-1] - x.indptr[0]):
        return scaling, np.zeros(n)
    moved = np.where(x.is_mostly_zero, scaling.shift[:n], 0.0)
    return scaling._replace(shift=np.append(scaling.shift[:n] - moved, scaling.shift[n:])), moved


def _with_moved(parameters: Floats, moved: Floats) -> Floats:
    adjusted = np.array(parameters, order="C")
    adjusted[-1] -= np.einsum("j,jk->k", moved, parameters[:-1])
    return adjusted


def _or_dense(method: Callable[..., Any]) -> Any:
    """Hand rows that are not sparse, such as y alone, to the dense backend."""

    @functools.wraps(method)
    def choose(self: "SparseBackend", rows: Rows, *arguments: Any) -> Any:
        if isinstance(rows.x, SparseMatrix) or isinstance(rows.y, SparseMatrix):
            *others, threads = arguments
            with np.errstate(all="ignore"):
                return method(self, rows, *others, 1 if self._is_serial else threads)
        return getattr(self._dense(), method.__name__)(rows, *arguments)

    return choose


class SparseBackend:
    """The passes of `fastreg._backends.interface`. `NAME` is that of the backend for dense rows."""

    def __init__(self, name: str, load_dense: Callable[[], Backend], is_serial: bool) -> None:
        self.NAME, self._dense, self._is_serial = name, load_dense, is_serial

    def choose_shift(self, rows: Rows) -> Floats:
        """Return a point amid the columns ``[X, 1, Y]``."""
        return choose_shift(rows)

    def log_weight(self, rows: Rows, threads: int | None) -> float:
        """Return the sum of the logarithms of the positive weights."""
        return log_weight(rows, 1 if self._is_serial else threads)

    def rmatvec(self, x: DesignMatrix, vectors: Floats, threads: int | None) -> Floats:
        """Return ``vectors @ x``."""
        if not isinstance(x, SparseMatrix):
            return products.rmatvec(x, vectors, threads)
        return np.asarray(vectors @ x.to_scipy())

    def extended_rmatvec(
        self, x: DesignMatrix, vectors: DoubleDouble, threads: int | None
    ) -> DoubleDouble:
        """As `rmatvec`, in double-double. The gradient pass gives that at parameters of zero."""
        if not isinstance(x, SparseMatrix):
            return products.extended_rmatvec(x, vectors, threads)
        count, n = vectors.shape[0], x.shape[1]
        if 0 in x.shape:
            return DoubleDouble.zeros(count, n)
        rows, zeros = (
            Rows.of(x, np.vstack([*vectors.words]).T),
            DoubleDouble.zeros(n + 1, 2 * count),
        )
        words = np.arange(2 * count)
        sums = self.compensated_residual(rows, ShiftScale.identity(rows), zeros, words, threads)
        return cast(DoubleDouble, sums[:count, :n] + sums[count:, :n])

    def _moments(self, rows: Rows, scaling: ShiftScale, threads: int | None, words: int) -> Any:
        job, (n, p) = _SparseRows(rows, scaling, threads), (rows.x.shape[1], rows.y.shape[1])
        cost = job.entries * (job.entries / 2 + p if n else 2)
        sums, tally = job.add_up(lib.fastreg_sparse_moments, cost, (rows.width, n, n + 1), words)
        return sums, int(tally[0])

    @_or_dense
    def gram(self, rows: Rows, scaling: ShiftScale, threads: int | None) -> tuple[Floats, int]:
        """Return the sums of all columns, and the number of rows of positive weight."""
        sums, counted = self._moments(rows, scaling, threads, _PLAIN)
        return sums.high, counted

    @_or_dense
    def extended_gram(self, rows: Rows, scaling: ShiftScale, threads: int | None) -> Any:
        """As `gram`, in double-double."""
        return self._moments(rows, scaling, threads, _EXTENDED)

    def _residual(
        self,
        job: _SparseRows,
        parameters: DoubleDouble,
        targets: Integers,
        words: int,
        gradient: bool,
    ) -> tuple[DoubleDouble, Floats]:
        count, n = len(targets), parameters.shape[0] - 1
        more = doubles(parameters.T.copy().words), ffi.new("int64_t[]", targets.tolist()), count
        cost = 2 * count * job.entries
        return job.add_up(lib.fastreg_sparse_residual, cost, (count, n, 0), words, *more, gradient)

    @_or_dense
    def residual(
        self,
        rows: Rows,
        scaling: ShiftScale,
        parameters: Floats,
        gradient: bool,
        threads: int | None,
    ) -> tuple[Floats, float]:
        """Return the sums of each column of ``Y - design @ parameters``, and the total weight."""
        scaling, moved = _unshifted(rows, scaling)
        adjusted = DoubleDouble.exactly(_with_moved(parameters, moved))
        job, targets = _SparseRows(rows, scaling, threads), np.arange(parameters.shape[1])
        sums, tally = self._residual(job, adjusted, targets, _PLAIN, gradient)
        sums.high[:, :-2] -= np.outer(sums.high[:, -2], moved)
        return sums.high, float(tally[1])

    @_or_dense
    def compensated_residual(
        self,
        rows: Rows,
        scaling: ShiftScale,
        parameters: DoubleDouble,
        targets: Integers,
        threads: int | None,
    ) -> DoubleDouble:
        """Return the sums of ``Y[:, targets] - design @ parameters``. Target -1 is all zeros."""
        return self._residual(
            _SparseRows(rows, scaling, threads), parameters, targets, _EXTENDED, True
        )[0]

    @_or_dense
    def predict(
        self, rows: Rows, scaling: ShiftScale, parameters: Floats, out: Array, threads: int | None
    ) -> bool:
        """Write ``design @ parameters`` to `out`, and return whether all of it is finite."""
        scaling, moved = _unshifted(rows, scaling)
        job, adjusted = (
            _SparseRows(Rows.of(rows.x), scaling, threads),
            _with_moved(parameters, moved),
        )
        tasks, targets = job.tasks(job.entries * parameters.shape[1]), parameters.shape[1]

        def run(index: int) -> None:
            first, last = tasks[index]
            values = np.empty((last - first, targets))
            arrays = doubles(adjusted), targets, doubles(values)
            _check(lib.fastreg_sparse_predict(job.pointer, first, last, *arrays))
            with np.errstate(over="ignore"):
                out[first:last] = values

        run_in_order(run, lambda _: None, len(tasks), job.threads, len(tasks))
        return bool(np.isfinite(out).all())

    @_or_dense
    def forms(
        self,
        rows: Rows,
        scaling: ShiftScale,
        parameters: Floats,
        mixes: Floats,
        threads: int | None,
    ) -> Floats:
        """Return sums of squares of the first columns of ``design @ parameters``, and the rest."""
        values = np.empty((len(rows.x), parameters.shape[1]))
        self.predict(rows, scaling, parameters, values, threads)
        roots, others = np.hsplit(values, [len(mixes)])
        return np.hstack([np.square(roots, out=roots) @ mixes, others])

    def expander(self, recipe: Recipe) -> Expand:
        """Return the dense backend's."""
        return self._dense().expander(recipe)

    @_or_dense
    def descend(
        self,
        rows: Rows,
        scaling: ShiftScale,
        order: Integers,
        ends_batch: Array,
        rule: Floats,
        state: Floats,
        threads: int | None,
    ) -> None:
        """Take the steps of some minibatches, and update `state`."""
        scaling, moved = _unshifted(rows, scaling)
        job = _SparseRows(rows, scaling, threads)
        walk = (
            len(order),
            ffi.from_buffer("int64_t[]", order),
            ffi.from_buffer("bool[]", ends_batch),
        )
        arrays = doubles(rule), doubles(state)
        _check(lib.fastreg_sparse_descend(job.pointer, doubles(moved), *walk, *arrays))
