"""The sparse passes that give a result for each row: fitted values and quadratic forms."""

import numpy as np
from _fastreg_c import lib

from fastreg._base.arrays import Array, Floats, runs
from fastreg._data.rows import Rows
from fastreg._data.shift_scale import ShiftScale
from fastreg._native.binding import doubles

from .launching import SparsePass, SparsePiece, check_indices, unshifted, with_moved

_FITTED_CELLS = 1 << 20

# The BLAS does this many products of matrices in the time of one with a sparse row.
_BLAS_SPEEDUP = 32

# A form whose terms are more than this many times its value is taken as a sum of squares.
_MAX_CANCELLATION = 1000


def _without_shifts(
    rows: Rows, scaling: ShiftScale, parameters: Floats
) -> tuple[ShiftScale, Floats]:
    scaling, moved = unshifted(rows, scaling)
    return scaling, with_moved(parameters, moved)


def _fill(job: SparsePass, parameters: Floats, out: Array) -> None:
    def visit(part: slice, piece: SparsePiece) -> None:
        is_direct = out.dtype == np.float64 and out.flags.c_contiguous
        values = out[part] if is_direct else np.empty(out[part].shape)
        arrays = doubles(parameters), out.shape[1], doubles(values)
        check_indices(lib.fastreg_sparse_predict(piece.pointer, *arrays))
        if not is_direct:
            with np.errstate(over="ignore"):
                out[part] = values

    job.for_each_piece(job.entries * out.shape[1], visit)


def predict(
    rows: Rows, scaling: ShiftScale, parameters: Floats, out: Array, threads: int | None
) -> bool:
    """Write ``design @ parameters`` to `out`, and return whether all of it is finite."""
    scaling, parameters = _without_shifts(rows, scaling, parameters)
    _fill(SparsePass(Rows.of(rows.x), scaling, threads), parameters, out)
    return bool(np.isfinite(out).all())


def _by_squares(
    rows: Rows, scaling: ShiftScale, parameters: Floats, mixes: Floats, threads: int | None
) -> Floats:
    """As `forms`, from the fitted values of a block of rows at a time."""
    is_used = np.append(mixes.any(axis=1), np.ones(parameters.shape[1] - len(mixes), bool))
    parameters, mixes = parameters.compress(is_used, axis=1), mixes[is_used[: len(mixes)]]
    (squared, mixed), columns = mixes.shape, parameters.shape[1]
    out = np.empty((len(rows.x), mixed + columns - squared))
    for part in runs(len(out), _FITTED_CELLS // max(columns, 1)):
        values = np.empty((part.stop - part.start, columns))
        _fill(SparsePass(rows.slice_rows(part), scaling, threads), parameters, values)
        roots, out[part, mixed:] = np.hsplit(values, [squared])
        out[part, :mixed] = np.square(roots, out=roots) @ mixes
    return out


def _by_matrix(rows: Rows, scaling: ShiftScale, factor: Floats, threads: int | None) -> Floats:
    """Return ``x' A x`` for each row x, where A is ``factor @ factor.T``."""
    job, matrix = SparsePass(rows, scaling, threads), doubles(factor @ factor.T)
    found = np.empty((len(rows.x), 2))

    def visit(part: slice, piece: SparsePiece) -> None:
        check_indices(lib.fastreg_sparse_forms(piece.pointer, matrix, doubles(found[part])))

    job.for_each_piece(job.entries**2, visit)
    values, terms = found.T
    if len(unsure := np.flatnonzero(~(terms <= _MAX_CANCELLATION * values))):
        ones = np.ones((factor.shape[1], 1))
        values[unsure] = _by_squares(rows.take_rows(unsure), scaling, factor, ones, threads)[:, 0]
    return np.asarray(values)


def forms(
    rows: Rows, scaling: ShiftScale, parameters: Floats, mixes: Floats, threads: int | None
) -> Floats:
    """Return sums of squares of the first columns of ``design @ parameters``, and the rest.

    A sum of many squares, as leverage is, needs only the cells of one matrix that a row picks.
    """
    rows, (scaling, parameters) = Rows.of(rows.x), _without_shifts(rows, scaling, parameters)
    entries, squares = SparsePass(rows, scaling, threads).entries, np.count_nonzero(mixes, axis=0)
    is_long = squares > 2 * entries
    by_matrices = squares[is_long] * len(parameters) ** 2 / _BLAS_SPEEDUP + len(rows.x) * entries**2
    is_long &= by_matrices.sum() < len(rows.x) * entries * len(mixes)
    out = _by_squares(rows, scaling, parameters, np.where(is_long, 0.0, mixes), threads)
    for at in np.flatnonzero(is_long):
        used = np.flatnonzero(mixes[:, at])
        factor = parameters.take(used, axis=1) * np.sqrt(mixes[used, at])
        out[:, at] = _by_matrix(rows, scaling, factor, threads)
    return out
