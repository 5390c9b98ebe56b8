"""Dropping rows that hold NaN, by a weight of 0. X is read once more, and not copied."""

import numpy as np

from fastreg._backends.choice import BackendName, is_gpu
from fastreg._base.arrays import Array, Integers
from fastreg._data.bad_cells import check_cells
from fastreg._data.rows import Rows
from fastreg._data.shift_scale import ShiftScale
from fastreg._linalg.gram import Problem

NO_MISSING_ROWS = np.empty(0, np.int64)

_SCANNED_ROWS = 1 << 20
_INSPECTED_CELLS = 1 << 18


def _scan(cells: Array, backend: BackendName, threads: int | None) -> tuple[Array, int]:
    """Return which rows hold NaN, and how many others hold infinity.

    A pass that multiplies by 0 finds the rows that are not finite, and only those are looked at.
    """
    (count, n), has_nan, not_finite = cells.shape, np.zeros(len(cells), bool), 0
    if cells.dtype.kind != "f" or n == 0:
        return has_nan, 0
    rows, chosen, threads = Problem.of(Rows(cells, cells[:, :0], None), backend, threads)
    scaling, zeros, no_mixes = ShiftScale.identity(rows), np.zeros((n + 1, 1)), np.empty((0, 0))
    step = max(1, _INSPECTED_CELLS // n)
    for first in range(0, count, _SCANNED_ROWS):
        part = rows.part(slice(first, first + _SCANNED_ROWS))
        with np.errstate(all="ignore"):
            suspects = np.flatnonzero(
                np.isnan(chosen.forms(part, scaling, zeros, no_mixes, threads))
            )
        for listed in (first + suspects[at : at + step] for at in range(0, len(suspects), step)):
            has_nan[listed] = np.isnan(rows.x[listed]).any(axis=1)
        not_finite += len(suspects)
    return has_nan, not_finite - int(np.count_nonzero(has_nan))


def leaving_out(rows: Rows, is_missing: Array) -> tuple[Rows, Integers]:
    """Leave out some rows, and those whose weight is NaN. Return which had not been absent."""
    if rows.weights is None:
        weights, missing_rows = ~is_missing[:, None], np.flatnonzero(is_missing)
    else:
        given = np.asarray(rows.weights)[:, 0]
        # A negative weight stays, to be refused.
        missing_rows = np.flatnonzero(np.isnan(given) | (is_missing & (given > 0)))
        weights = given[:, None].copy()
        weights[missing_rows] = 0
    return rows._replace(weights=weights).beside_x() if len(missing_rows) else rows, missing_rows


def drop_missing_rows(
    rows: Rows, backend: BackendName, threads: int | None
) -> tuple[Rows, Integers]:
    """Leave out the rows with NaN in X, y or the weight, and return their numbers too."""
    in_x, in_y = (_scan(cells, backend, threads)[0] for cells in (rows.x, rows.y))
    return leaving_out(rows, in_x | in_y)


def refuse_all_missing(rows: Rows, missing_rows: Integers) -> None:
    """Raise an error if dropping has left no row."""
    if len(missing_rows) and rows.count_present() == 0:
        raise ValueError(
            "Every row has a missing value, so missing='drop' leaves none. Drop the columns that "
            "are mostly empty, or fill them in."
        )


def check_all_but_nan(problem: Problem) -> None:
    """As `check_cells` on rows without y or weights, but let those with NaN pass."""
    rows, backend, threads = problem
    has_nan, infinite = _scan(rows.raw_x, "cuda" if is_gpu(backend.NAME) else "auto", threads)
    if infinite or (rows.is_mapped and not has_nan.all()):
        check_cells(leaving_out(rows, has_nan)[0])
