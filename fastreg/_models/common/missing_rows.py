"""Dropping rows that hold NaN, by a weight of 0. X is read once more, and not copied."""

from typing import NoReturn

import numpy as np

from fastreg._backends.choice import BackendName, is_gpu
from fastreg._base.arrays import Array, Integers, runs
from fastreg._data.bad_cells import NO_WEIGHT, check_cells
from fastreg._data.matrix import DesignMatrix
from fastreg._data.rows import Rows
from fastreg._linalg.problem import Problem

NO_MISSING_ROWS = np.empty(0, np.int64)

_SCANNED_ROWS = 1 << 20
_INSPECTED_CELLS = 1 << 18


def _scan(matrix: DesignMatrix, backend: BackendName, threads: int | None) -> tuple[Array, int]:
    """Return which rows hold NaN, and how many others hold infinity.

    A product with zeros finds the rows that are not finite, and only those are looked at.
    """
    matrix = matrix.compacted()
    (count, n), has_nan, not_finite = matrix.shape, np.zeros(len(matrix), bool), 0
    if matrix.dtype.kind != "f" or n == 0:
        return has_nan, 0
    problem = Problem.of(Rows.of(matrix), backend, threads)
    for part in runs(count, _SCANNED_ROWS):
        with np.errstate(all="ignore"):
            products = problem.with_rows(problem.rows.slice_rows(part)).matvec(np.zeros((1, n)))
        suspects = part.start + np.flatnonzero(np.isnan(products))
        for listed in (suspects[own] for own in runs(len(suspects), _INSPECTED_CELLS // n)):
            has_nan[listed] = np.isnan(problem.rows.x.to_numpy(listed)).any(axis=1)
        not_finite += len(suspects)
    return has_nan, not_finite - int(np.count_nonzero(has_nan))


def leaving_out(rows: Rows, is_missing: Array) -> tuple[Rows, Integers]:
    """Leave out some rows, and those whose weight is NaN. Return which had not been absent."""
    if rows.weights is None:
        weights, missing_rows = ~is_missing[:, None], np.flatnonzero(is_missing)
    else:
        given = rows.weights.to_numpy()[:, 0]
        # A negative weight stays, to be refused.
        missing_rows = np.flatnonzero(np.isnan(given) | (is_missing & (given > 0)))
        weights = given[:, None].copy()
        weights[missing_rows] = 0
    return Rows.of(rows.x, rows.y, weights) if len(missing_rows) else rows, missing_rows


def drop_missing_rows(
    rows: Rows, backend: BackendName, threads: int | None
) -> tuple[Rows, Integers]:
    """Leave out the rows with NaN in X, y or the weight, and return their numbers too."""
    in_x, in_y = (_scan(cells, backend, threads)[0] for cells in (rows.x, rows.y))
    return leaving_out(rows, in_x | in_y)


def count_partly_missing(rows: Rows, missing_rows: Integers) -> int:
    """Return how many of the dropped rows are whole but for some, and not all, of the targets."""
    count, p = 0, rows.y.shape[1]
    for part in runs(len(missing_rows) * (p > 1), _INSPECTED_CELLS // rows.width):
        gaps = np.isnan(rows.y.to_numpy(missing_rows[part])).sum(axis=1)
        if len(listed := missing_rows[part][(gaps > 0) & (gaps < p)]):
            count += int(np.count_nonzero(~np.isnan(rows.x.to_numpy(listed)).any(axis=1)))
    return count


def refuse_all_missing(rows: Rows, missing_rows: Integers) -> None:
    """Raise an error if dropping has left no row."""
    if len(missing_rows) and rows.count_present() == 0:
        refuse_no_rows(has_dropped=True)


def refuse_no_rows(has_dropped: bool) -> NoReturn:
    """Raise the error for data in which no row is present."""
    if has_dropped:
        raise ValueError(
            "Every row has a missing value, so missing='drop' leaves none. Drop the columns that "
            "are mostly empty, or fill them in."
        )
    raise ValueError(NO_WEIGHT)


def check_all_but_nan(problem: Problem) -> None:
    """As `check_cells` on rows without y or weights, but let those with NaN pass."""
    rows, backend, threads = problem
    has_nan, infinite = _scan(rows.x.raw, "cuda" if is_gpu(backend.NAME) else "auto", threads)
    if infinite or (rows.is_mapped and not has_nan.all()):
        check_cells(leaving_out(rows, has_nan)[0])
