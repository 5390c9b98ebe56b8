"""Dense algebra in C, which unlike SciPy's works in double-double and yields to Ctrl-C."""

import numpy as np
from _fastreg_c import ffi, lib

from fastreg._base.arrays import Array, Floats, Integers, runs
from fastreg._base.double_double import DoubleDouble
from fastreg._data.rows import RowArrays
from fastreg._data.shift_scale import ShiftScale

from .binding import BARE_HOST, check, doubles, host_for_solves, rows_struct, scaling_struct

# Up to here, a pivoted factor takes a millisecond or so, and is not worth loading SciPy for.
_MOST_UNBLOCKED_ORDER = 256

# The BLAS's rounding errors grow with the terms of a sum. With these, they are as those of `cpu`.
_TERMS_PER_SUM = 128

# From so many multiplications on, a product takes long enough for idle threads to slow it.
_LEAST_SHARED_WORK = 1 << 28


def product(a: Floats, b: Array) -> Floats:
    """Return ``a @ b``. If that is large, it comes from SciPy's BLAS, as the solves do.

    NumPy may have a BLAS of its own. The idle threads of each would spin while the other works.
    """
    if len(a) * b.size < _LEAST_SHARED_WORK:
        return a @ b
    from scipy.linalg import blas

    # Fortran sees the transpose of a C-ordered array, so this is b' a', with no copy of either.
    left, right = (own if own.flags.f_contiguous else own.T for own in (b, a))
    transposed: Floats = blas.dgemm(1.0, left, right, trans_a=left is b, trans_b=right is a)
    return transposed.T


def add_row_products(cells: Floats, sums: Floats) -> None:
    """Add ``cells @ cells.T`` to the lower triangle of a C-ordered matrix."""
    from scipy.linalg import blas

    for part in runs(cells.shape[1], _TERMS_PER_SUM):
        blas.dsyrk(1.0, cells[:, part].T, beta=1.0, c=sums.T, trans=True, overwrite_c=True)


def cholesky_in_place(matrix: Floats) -> bool:
    """Replace a lower triangle by its factor, and return whether it has one."""
    return bool(
        check(lib.fastreg_cholesky(host_for_solves(len(matrix)), len(matrix), doubles(matrix)))
    )


def cholesky(matrix: Floats) -> Floats | None:
    """Return a matrix whose lower triangle is the factor, or None if there is no factor."""
    lower = matrix.copy()
    return lower if cholesky_in_place(lower) else None


def pivoted_cholesky(matrix: Floats, priorities: Floats | float = 1.0) -> tuple[Floats, Integers]:
    """Return the factor and order of the columns with pivots above 1. This spoils `matrix`.

    Pivots are compared times their `priorities`, unless the matrix is large.
    """
    n, cells = len(matrix), np.ascontiguousarray(matrix)
    if n > _MOST_UNBLOCKED_ORDER:
        from scipy.linalg import lapack

        factor, pivots, rank, _ = lapack.dpstrf(cells.T, tol=1.0, overwrite_a=True)
        rank = np.count_nonzero(factor.diagonal()[:rank] > 1)  # LAPACK takes any first pivot.
        return np.tril(factor[:rank, :rank].T), pivots[:rank].astype(np.int64) - 1
    lower, work, order = np.zeros((n, n)), np.empty(n), np.empty(n, np.int64)
    arrays = cells, np.full(n, priorities), lower, work
    pointers = *map(doubles, arrays), ffi.from_buffer("int64_t[]", order)
    basis = order[: lib.fastreg_pivoted_cholesky(n, *pointers)]
    return lower[basis, : len(basis)], basis


def cholesky_solve(lower: Floats, rhs: Floats, overwrite: bool = False) -> Floats:
    """Solve ``lower @ lower.T @ x = b`` for each row b of `rhs`."""
    solutions = np.ascontiguousarray(rhs) if overwrite else rhs.copy()
    host = host_for_solves(len(lower), len(rhs))
    lib.fastreg_cholesky_solve(host, len(lower), doubles(lower), len(rhs), doubles(solutions))
    return solutions


def inverse_norm(lower: Floats) -> float:
    """Estimate the 1-norm of the inverse of ``lower @ lower.T``."""
    cells, work = np.ascontiguousarray(lower), np.empty(len(lower))
    return float(lib.fastreg_inverse_norm(len(lower), doubles(cells), doubles(work)))


def ridge_path(xx: Floats, xy: Floats, penalties: Floats, alphas: Floats) -> Floats:
    """Return the (n, alphas, p) solutions of ``(xx + alpha * diag(penalties)) w = xy.T``."""
    (p, n), out = xy.shape, np.empty((len(xx), len(alphas), len(xy)))
    *system, grid = (doubles(np.ascontiguousarray(a)) for a in (xx, xy, penalties, alphas))
    check(lib.fastreg_ridge_path(n, p, *system, len(alphas), grid, doubles(out)))
    return out


def extended_products(a: DoubleDouble, b: DoubleDouble) -> DoubleDouble:
    """Return ``a @ b.T``."""
    out = DoubleDouble.zeros(a.shape[0], b.shape[0])
    arrays = (doubles(np.ascontiguousarray(matrix.words)) for matrix in (a, b, out))
    check(lib.fastreg_extended_products(BARE_HOST, *out.shape, a.shape[1], *arrays))
    return out


def extended_cholesky(
    matrix: DoubleDouble, noise: Floats | None = None, constant_noise: Floats | None = None
) -> tuple[DoubleDouble, Integers]:
    """Return the factor of the independent columns and their order. See csrc/library.h."""
    n = matrix.shape[0]
    lower, order, rank = DoubleDouble.zeros(n, n), np.empty(n, np.int64), ffi.new("int64_t *")
    noises = (np.zeros(n) if given is None else given for given in (noise, constant_noise))
    inputs = (doubles(np.ascontiguousarray(array)) for array in (matrix.words, *noises))
    outputs = doubles(lower.words), ffi.from_buffer("int64_t[]", order), rank
    check(lib.fastreg_extended_cholesky(BARE_HOST, n, *inputs, *outputs))
    order = order[: rank[0]]
    return lower[order, : len(order)], order


def extended_solve(lower: DoubleDouble, rhs: DoubleDouble) -> DoubleDouble:
    """As `cholesky_solve`."""
    solutions, factor = rhs.copy(), doubles(np.ascontiguousarray(lower.words))
    count, n = rhs.shape
    check(lib.fastreg_extended_solve(BARE_HOST, n, factor, count, doubles(solutions.words)))
    return solutions


def rotate(
    rows: RowArrays, scaling: ShiftScale, columns: Integers, penalties: Floats
) -> tuple[DoubleDouble, DoubleDouble]:
    """Fit on some columns of the design by Givens rotations. Return the parameters and minima."""
    targets = rows.y.shape[1]
    parameters, minima = DoubleDouble.zeros(targets, len(columns)), DoubleDouble.zeros(targets)
    design = columns.tolist(), len(columns), penalties.tolist()
    outputs = doubles(parameters.words), doubles(minima.words)
    check(
        lib.fastreg_rotate(BARE_HOST, rows_struct(rows), scaling_struct(scaling), *design, *outputs)
    )
    return parameters, minima
