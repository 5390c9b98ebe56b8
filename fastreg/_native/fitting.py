"""Whole fits in C. Each returns None for a problem that needs `fastreg._linalg`."""

from itertools import compress
from typing import Any

import numpy as np
from _fastreg_c import ffi, lib

from fastreg._base.arrays import Array, Floats
from fastreg._base.double_double import DoubleDouble
from fastreg._data.dtypes import NATIVE_DTYPES
from fastreg._data.options import Options
from fastreg._data.rows import RowArrays, Rows

from .binding import (
    BARE_HOST,
    address,
    check,
    doubles,
    host_for_gram,
    host_for_solves,
    matrix,
    rows_struct,
)
from .merging import Chunk, chunk_fields

# The solution table, the shift that its levels refer to, and the C library's report.
Answer = tuple[Floats, Floats, Any]

# The same, and then the rank and the columns that take part in a dependence.
Ranked = tuple[Floats, Floats, Any, int, tuple[int, ...]]

_EXTRA_ROWS = lib.FASTREG_EXTRA_ROWS
_NO_WEIGHTS = ffi.new("fastreg_matrix *")

# The size of the sample of rows that have to be converted, or fetched from a GPU.
_MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS, _SAMPLE_CELLS = 16, 1024, 1 << 13


def sample_slice(rows: Rows) -> slice:
    """Return a few evenly spaced rows, for data that has to be converted or downloaded."""
    count = max(_MIN_SAMPLE_ROWS, min(_MAX_SAMPLE_ROWS, _SAMPLE_CELLS // rows.width))
    # A sample of a whole store would read it a second time.
    span = min(rows.x.raw.block_rows or len(rows.x), len(rows.x))
    return slice(0, span, -(-span // count))


def medians(arrays: RowArrays) -> Floats:
    """Return the median of each column of ``[X, 1, Y]`` over a few rows, but 0 for the constant."""
    shift = np.empty(arrays.x.shape[1] + 1 + arrays.y.shape[1])
    lib.fastreg_choose_shift(rows_struct(arrays), doubles(shift))
    return shift


def choose_shift(rows: Rows) -> Floats:
    """Return a point amid the columns ``[X, 1, Y]``, about which their sums do not cancel."""
    return medians(rows.in_place() or rows.slice_rows(sample_slice(rows)).to_numpy())


def fit_rows(
    rows: RowArrays,
    options: Options,
    kept: Floats,
    is_aliased: Any = ffi.NULL,
    rank: Any = ffi.NULL,
) -> Answer | None:
    """Fit rows of native dtypes in one call, and leave their Gram matrix and its shift in `kept`.

    With room for a `rank`, that is in double-double. Every line here shows in a small fit's time.
    """
    x, y, weights = rows
    alpha, fit_intercept, precision, rank_tolerance = options[:4]
    (count, n), p = x.shape, y.shape[1]
    (x_down, x_across), (y_down, y_across) = x.strides, y.strides
    table, shift = np.empty((n + _EXTRA_ROWS, p)), np.empty(n + 1 + p)
    report = lib.fastreg_fit_flat(
        host_for_gram(n, p), count,
        address(x), NATIVE_DTYPES[x.dtype], n, x_down, x_across,
        address(y), NATIVE_DTYPES[y.dtype], p, y_down, y_across,
        _NO_WEIGHTS if weights is None else [matrix(weights)],
        ffi.from_buffer(alpha), len(alpha) > 1, fit_intercept, precision == "auto", rank_tolerance,
        ffi.from_buffer(shift), ffi.from_buffer(table), ffi.from_buffer(kept), is_aliased, rank,
    )  # fmt: skip
    return (table, shift, report) if check(report.status) else None


def sum_few_rows(x: Array, y: Array) -> tuple[DoubleDouble, Floats] | None:
    """Return the double-double Gram matrix of unweighted rows and its shift, without a fit."""
    (count, n), p, null = x.shape, y.shape[1], ffi.NULL
    width = n + 1 + p
    kept = np.empty(width * (2 * n + 5))
    report = lib.fastreg_fit_flat(
        BARE_HOST, count, address(x), NATIVE_DTYPES[x.dtype], n, *x.strides,
        address(y), NATIVE_DTYPES[y.dtype], p, *y.strides, _NO_WEIGHTS,
        null, False, False, False, 0.0, null, null, ffi.from_buffer(kept), null, null,
    )  # fmt: skip
    if not check(report.status):
        return None
    return DoubleDouble(kept[:-width].reshape(2, width, n + 2)), kept[-width:]


def _settings(options: Options) -> list[Any]:
    alpha = options.alpha
    return [(doubles(alpha), len(alpha) > 1, options.fit_intercept, False, options.rank_tolerance)]


def _with_rank(answer: Answer, is_aliased: Any, rank: int) -> Ranked:
    n = len(is_aliased)
    return *answer, rank, tuple(compress(range(n), is_aliased)) if rank < n else ()


def fit_any_rank(rows: RowArrays, options: Options, kept: Floats) -> Ranked | None:
    """As `fit_rows`, in double-double."""
    is_aliased, rank = ffi.new("bool[]", rows.x.shape[1]), ffi.new("int64_t *")
    answer = fit_rows(rows, options, kept, is_aliased, rank)
    return answer and _with_rank(answer, is_aliased, rank[0])


def solve_any_rank(sums: Chunk, n_rows: int, options: Options) -> Ranked | None:
    """Solve from a double-double Gram matrix with no scales."""
    (_, width, length), alpha = sums[0].words.shape, options.alpha
    n, p = length - 2, width - length + 1
    table, origin = np.empty((n + _EXTRA_ROWS, p)), np.empty(width)
    is_aliased, rank = ffi.new("bool[]", n), ffi.new("int64_t *")
    report = lib.fastreg_solve_flat(
        BARE_HOST, n, p, *chunk_fields(sums), n_rows,
        ffi.from_buffer(alpha), len(alpha) > 1, options.fit_intercept, options.rank_tolerance,
        ffi.from_buffer(origin), ffi.from_buffer(table), is_aliased, rank,
    )  # fmt: skip
    answer = table, origin, report
    return _with_rank(answer, is_aliased, rank[0]) if check(report.status) else None


def solve_gram(
    gram: Floats, shift: Floats, options: Options, error_scale: Floats | None = None
) -> Answer | None:
    """Solve from a float64 Gram matrix with no scales, without refinement."""
    n = gram.shape[1] - 2
    p = len(gram) - n - 1
    table, shift = np.empty((n + _EXTRA_ROWS, p)), shift.copy()
    report = lib.fastreg_solve(
        host_for_solves(n, p), n, p, ffi.cast("double *", address(gram)), gram.strides[0] // 8,
        ffi.NULL if error_scale is None else doubles(error_scale), ffi.NULL, _settings(options),
        doubles(shift), doubles(table),
    )  # fmt: skip
    return (table, shift, report) if check(report.status) else None
