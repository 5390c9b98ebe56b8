"""Running a pass of csrc/passes/sparse.c: its tasks, their pieces, and the merge of their sums."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, cast

import numpy as np
from _fastreg_c import ffi, lib

from fastreg._base.arrays import Array, Floats, runs
from fastreg._base.double_double import DoubleDouble
from fastreg._base.limits import max_bytes
from fastreg._base.pool import run_in_order
from fastreg._base.threads import default_threads
from fastreg._data.dtypes import NATIVE_DTYPES, native
from fastreg._data.kinds.sparse import SparseRowMatrix
from fastreg._data.rows import Rows
from fastreg._data.shift_scale import ShiftScale
from fastreg._native.binding import address, check, doubles, matrix, scaling_struct

# A task has so many products for each sum that it merges, within limits for Ctrl-C and the threads.
_PRODUCTS_PER_SUM, _LEAST_PRODUCTS, _MOST_PRODUCTS = 32, 1 << 20, 1 << 27

PLAIN, EXTENDED = 2, 3  # The words of a sum.


def _strides_of(data: Array) -> tuple[int, int]:
    """Return the bytes to add for each earlier entry, and for each earlier row, to find a value."""
    if data.ndim == 1:
        return data.strides[0], 0
    down, across = data.strides
    return across, down - data.shape[1] * across


class SparsePiece:
    """Sparse rows and their scaling, as C takes them. It keeps all that C points at alive."""

    def __init__(self, rows: Rows, scaling: ShiftScale) -> None:
        sparse = sparse_side(rows)
        is_x, (data, *structure) = sparse is rows.x, sparse.compressed()
        other = native((rows.y if is_x else rows.x).to_numpy())
        index_type = np.result_type(*structure)
        indices, starts = (np.ascontiguousarray(array, index_type) for array in structure)
        weights = None if rows.weights is None else native(rows.weights.to_numpy())
        self._kept = scaling, data, starts, indices, other, weights

        stored = address(data), NATIVE_DTYPES[data.dtype], sparse.shape[1], *_strides_of(data)
        x, y = (stored, matrix(other)) if is_x else (matrix(other), stored)
        described = len(sparse), x, y, () if weights is None else matrix(weights)
        fields = described, scaling_struct(scaling)[0], address(starts), address(indices)
        self.pointer = ffi.new("fastreg_sparse *", (*fields, index_type.itemsize == 8))


def sparse_side(rows: Rows) -> SparseRowMatrix:
    """Return X, or y if X has no columns, as in descent's pass for the columns' statistics."""
    return cast(SparseRowMatrix, rows.x if isinstance(rows.x, SparseRowMatrix) else rows.y)


class SparsePass:
    """The rows of a pass, which threads take by tasks, and C by pieces of those."""

    def __init__(self, rows: Rows, scaling: ShiftScale, threads: int | None) -> None:
        self._rows, self._scaling, self.sparse = rows, scaling, sparse_side(rows)
        self.threads = threads or default_threads()[0]
        # The average number of entries of the design in a row.
        self.entries = self.sparse.entries_per_row + np.count_nonzero(scaling.shift) + 1

    def pieces(self, first: int, last: int) -> Iterator[tuple[slice, SparsePiece]]:
        """Yield the rows of a task, as many at a time as the matrix gives."""
        for run in runs(last - first, self.sparse.compressed_step):
            part = slice(first + run.start, first + run.stop)
            yield part, SparsePiece(self._rows.slice_rows(part), self._scaling)

    def tasks(self, products_per_row: float, sums: int = 0) -> list[tuple[int, int]]:
        """Cut the rows by their shape alone, into a power of two of parts where that is close."""
        count = len(self.sparse)
        size = min(max(_PRODUCTS_PER_SUM * sums, _LEAST_PRODUCTS), _MOST_PRODUCTS)
        # Tasks that are shorter than a piece would copy their rows at a higher cost for each.
        step = self.sparse.compressed_step
        wanted = min(count * products_per_row / size, count / step if step < count else count)
        parts = 1 << max(0, int(wanted).bit_length() - 1)
        return list(itertools.pairwise(np.unique(np.arange(parts + 1) * count // parts).tolist()))

    def for_each_piece(
        self, products_per_row: float, visit: Callable[[slice, SparsePiece], None]
    ) -> None:
        """Run a pass that has no sums to merge."""
        tasks = self.tasks(products_per_row)

        def run(index: int) -> None:
            for part, piece in self.pieces(*tasks[index]):
                visit(part, piece)

        run_in_order(run, lambda _: None, len(tasks), self.threads, len(tasks))

    def add_up(
        self, function: Any, cost: float, shape: tuple[int, int, int], words: int, *more: Any
    ) -> tuple[DoubleDouble, Floats]:
        """Run a pass whose sums have the `shape` of fastreg_collect. Return them, and the tally."""
        lines, n, _ = shape
        tasks = self.tasks(cost * (words - 1) ** 2, lines * (n + 2))
        total, tallies = DoubleDouble.zeros(lines, n + 2), np.zeros((len(tasks), 3))
        spare: list[Floats] = []
        room = EXTENDED * lines * (n + 2)  # Plain moments keep their recent sums in the rest.

        def run(index: int) -> Floats:
            try:
                part = spare.pop()
            except IndexError:
                part = np.zeros(room)
            outputs = doubles(part), doubles(tallies[index])
            for _, piece in self.pieces(*tasks[index]):
                check_indices(function(piece.pointer, words, *outputs, *more))
            return part

        def merge(part: Floats) -> None:
            lib.fastreg_collect(*shape, words, doubles(part), doubles(total.words))
            spare.append(part)

        in_flight = min(self.threads + 1, max_bytes() // max(8 * room, 1))
        run_in_order(run, merge, len(tasks), self.threads, max(1, in_flight))
        return total, np.array([tallies[:, 0].sum(), tallies[:, 1:].sum()])


def check_indices(status: int) -> None:
    """Raise an error unless a pass has ended well."""
    if not check(status):
        raise ValueError(
            "X has column indices that are out of range. Check it with check_format()."
        )


def unshifted(rows: Rows, scaling: ShiftScale) -> tuple[ShiftScale, Floats]:
    """Take out the shifts of columns that are mostly zeros, which cannot cancel."""
    x, n = sparse_side(rows), rows.x.shape[1]
    if np.count_nonzero(scaling.shift[:n]) <= 2 * x.entries_per_row:
        return scaling, np.zeros(n)
    is_harmless = np.abs(scaling.shift[:n]) < x.max_harmless_shift * scaling.scale[:n]
    moved = np.where(is_harmless, scaling.shift[:n], 0.0)
    return scaling._replace(shift=np.append(scaling.shift[:n] - moved, scaling.shift[n:])), moved


def with_moved(parameters: Floats, moved: Floats) -> Floats:
    """Return parameters whose constant makes up for the shifts that `unshifted` took out."""
    adjusted = np.array(parameters, order="C")
    adjusted[-1] -= np.einsum("j,jk->k", moved, parameters[:-1])
    return adjusted
