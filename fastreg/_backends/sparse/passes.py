"""The passes for a sparse X, on the host. csrc/passes/sparse.c says how they stay sparse.

A categorical column is one entry in each row, so its products come out as counts, cross-tabulations
and sums by level.
"""

import functools
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from _fastreg_c import ffi, lib

from fastreg._backends.blas import products
from fastreg._backends.interface import Backend, Minibatches
from fastreg._backends.recipes import Recipe
from fastreg._base.arrays import Array, Floats, Integers, runs
from fastreg._base.double_double import DoubleDouble, Numbers
from fastreg._data.kinds.categorical import CategoricalMatrix
from fastreg._data.kinds.mapped import Expand
from fastreg._data.kinds.sparse import SparseRowMatrix
from fastreg._data.matrix import DesignMatrix
from fastreg._data.rows import Rows
from fastreg._data.shift_scale import ShiftScale
from fastreg._native.binding import doubles
from fastreg._native.fitting import choose_shift
from fastreg._native.weights import log_weight

from .forms import forms, predict
from .launching import (
    EXTENDED,
    PLAIN,
    SparsePass,
    SparsePiece,
    check_indices,
    sparse_side,
    unshifted,
    with_moved,
)

# Fewer numeric columns and targets are not worth a second read by the dense pass.
_MIN_DENSE_COLUMNS = 12


def _dense_columns(rows: Rows) -> Array | None:
    """Mark the columns of ``[X, 1, Y]`` whose products with each other are for the dense pass."""
    if not isinstance(x := rows.x, CategoricalMatrix):
        return None
    is_dense = np.arange(rows.width) >= x.shape[1]
    is_dense[x.numeric_columns] = True
    return is_dense if np.count_nonzero(is_dense) >= _MIN_DENSE_COLUMNS else None


def _residual(
    job: SparsePass, parameters: DoubleDouble, targets: Integers, words: int, gradient: bool
) -> tuple[DoubleDouble, Floats]:
    count, n = len(targets), parameters.shape[0] - 1
    more = doubles(parameters.T.copy().words), ffi.new("int64_t[]", targets.tolist()), count
    cost = 2 * count * job.entries
    return job.add_up(lib.fastreg_sparse_residual, cost, (count, n, 0), words, *more, gradient)


def _or_dense(method: Callable[..., Any]) -> Any:
    """Hand rows that are not sparse, such as y alone, to the dense backend."""

    @functools.wraps(method)
    def choose(self: "SparseBackend", rows: Rows, *arguments: Any) -> Any:
        if isinstance(rows.x, SparseRowMatrix) or isinstance(rows.y, SparseRowMatrix):
            *others, threads = arguments
            with np.errstate(all="ignore"):
                # This binds a method, and leaves a static one as it is.
                return method.__get__(self)(rows, *others, 1 if self._is_serial else threads)
        return getattr(self._dense(), method.__name__)(rows, *arguments)

    return choose


class SparseBackend:
    """The passes of `fastreg._backends.interface`. `NAME` is that of the backend for dense rows."""

    choose_shift = staticmethod(choose_shift)
    predict = _or_dense(staticmethod(predict))
    forms = _or_dense(staticmethod(forms))

    def __init__(self, name: str, load_dense: Callable[[], Backend], is_serial: bool) -> None:
        self.NAME, self._dense, self._is_serial = name, load_dense, is_serial

    def log_weight(self, rows: Rows, threads: int | None) -> float:
        """Return the sum of the logarithms of the positive weights."""
        return log_weight(rows, 1 if self._is_serial else threads)

    def rmatvec(self, x: DesignMatrix, vectors: Floats, threads: int | None) -> Floats:
        """Return ``vectors @ x``."""
        if not isinstance(x, SparseRowMatrix):
            return products.rmatvec(x, vectors, threads)
        total = np.zeros((len(vectors), x.shape[1]))
        for part in runs(len(x), x.compressed_step):
            total += vectors[:, part] @ x.slice_rows(part).to_scipy()
        return total

    def extended_rmatvec(
        self, x: DesignMatrix, vectors: DoubleDouble, threads: int | None
    ) -> DoubleDouble:
        """As `rmatvec`, in double-double. The gradient pass gives that at parameters of zero."""
        if not isinstance(x, SparseRowMatrix):
            return products.extended_rmatvec(x, vectors, threads)
        count, n = vectors.shape[0], x.shape[1]
        if 0 in x.shape:
            return DoubleDouble.zeros(count, n)
        rows = Rows.of(x, np.vstack([*vectors.words]).T)
        zeros, words = DoubleDouble.zeros(n + 1, 2 * count), np.arange(2 * count)
        sums = self.compensated_residual(rows, ShiftScale.identity(rows), zeros, words, threads)
        return cast(DoubleDouble, sums[:count, :n] + sums[count:, :n])

    def _moments(self, rows: Rows, scaling: ShiftScale, threads: int | None, words: int) -> Any:
        job, (n, p) = SparsePass(rows, scaling, threads), (rows.x.shape[1], rows.y.shape[1])
        cost, is_dense = job.entries * (job.entries / 2 + p if n else 2), _dense_columns(rows)
        skipped: Any = ffi.NULL
        if is_dense is not None:
            skipped = ffi.from_buffer("bool[]", is_dense)
            cost = (job.entries + p) * (job.sparse.entries_per_row - np.count_nonzero(is_dense[:n]))
        shape = rows.width, n, n + 1
        sums, tally = job.add_up(lib.fastreg_sparse_moments, cost, shape, words, skipped)
        if is_dense is not None:
            lines = np.flatnonzero(is_dense)
            block = np.ix_(lines, np.append(lines[lines <= n], n + 1))
            sums[block] = self._numeric_moments(rows, scaling, lines, threads, words)
        return sums, int(tally[0])

    def _numeric_moments(
        self, rows: Rows, scaling: ShiftScale, lines: Integers, threads: int | None, words: int
    ) -> Numbers:
        """Return the sums of a frame's numeric columns, the constant and y, by the dense pass."""
        numeric = rows._replace(x=cast(CategoricalMatrix, rows.x).numbers())
        own = scaling._replace(shift=scaling.shift[lines], scale=scaling.scale[lines])
        sum_up = self._dense().gram if words == PLAIN else self._dense().extended_gram
        return sum_up(numeric, own, threads)[0]

    @_or_dense
    def gram(self, rows: Rows, scaling: ShiftScale, threads: int | None) -> tuple[Floats, int]:
        """Return the sums of all columns, and the number of rows of positive weight."""
        sums, counted = self._moments(rows, scaling, threads, PLAIN)
        return sums.high, counted

    @_or_dense
    def extended_gram(self, rows: Rows, scaling: ShiftScale, threads: int | None) -> Any:
        """As `gram`, in double-double."""
        return self._moments(rows, scaling, threads, EXTENDED)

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
        scaling, moved = unshifted(rows, scaling)
        adjusted = DoubleDouble.exactly(with_moved(parameters, moved))
        job, targets = SparsePass(rows, scaling, threads), np.arange(parameters.shape[1])
        sums, tally = _residual(job, adjusted, targets, PLAIN, gradient)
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
        job = SparsePass(rows, scaling, threads)
        return _residual(job, parameters, targets, EXTENDED, gradient=True)[0]

    def expander(self, recipe: Recipe) -> Expand:
        """Return the dense backend's."""
        return self._dense().expander(recipe)

    @_or_dense
    def descend(
        self, rows: Rows, scaling: ShiftScale, batches: Minibatches, threads: int | None
    ) -> None:
        """Take the steps of some minibatches, and update their `state`."""
        order, ends_batch, rule, state = batches
        scaling, moved = unshifted(rows, scaling)
        arrays, x = (doubles(rule), doubles(state)), sparse_side(rows)
        for part in runs(len(order), x.compressed_step):
            own, listed = rows, order[part]
            if x.compressed_step < len(x):
                own, listed = rows.take_rows(listed), np.arange(len(listed))
            piece, ends = SparsePiece(own, scaling), ffi.from_buffer("bool[]", ends_batch[part])
            walk = len(listed), ffi.from_buffer("int64_t[]", listed), ends
            check_indices(lib.fastreg_sparse_descend(piece.pointer, doubles(moved), *walk, *arrays))
