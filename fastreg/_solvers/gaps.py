"""Dropping rows that hold NaN, by a weight of 0. X is read once more, and not copied."""

import numpy as np

from fastreg._arrays import Array, Integers
from fastreg._backends.choice import BackendName, is_gpu
from fastreg._backends.interface import Frame
from fastreg._inputs.bad_cells import check_cells
from fastreg._inputs.rows import Rows
from fastreg._solvers.sums import Data

NO_GAPS = np.empty(0, np.int64)

_SCANNED_ROWS = 1 << 20
_INSPECTED_CELLS = 1 << 18


def _scan(cells: Array, backend: BackendName, threads: int | None) -> tuple[Array, int]:
    """Return which rows hold NaN, and how many others hold infinity.

    A pass that multiplies by 0 finds the rows that are not finite, and only those are looked at.
    """
    (count, n), has_nan, not_finite = cells.shape, np.zeros(len(cells), bool), 0
    if cells.dtype.kind != "f" or n == 0:
        return has_nan, 0
    rows, chosen, threads = Data.of(Rows(cells, cells[:, :0], None), backend, threads)
    frame, zeros, no_mixes = Frame.identity(rows), np.zeros((n + 1, 1)), np.empty((0, 0))
    step = max(1, _INSPECTED_CELLS // n)
    for first in range(0, count, _SCANNED_ROWS):
        part = rows.part(slice(first, first + _SCANNED_ROWS))
        with np.errstate(all="ignore"):
            suspects = np.flatnonzero(np.isnan(chosen.forms(part, frame, zeros, no_mixes, threads)))
        for listed in (first + suspects[at : at + step] for at in range(0, len(suspects), step)):
            has_nan[listed] = np.isnan(rows.x[listed]).any(axis=1)
        not_finite += len(suspects)
    return has_nan, not_finite - int(np.count_nonzero(has_nan))


def leaving_out(rows: Rows, is_gap: Array) -> tuple[Rows, Integers]:
    """Leave out some rows, and those whose weight is NaN. Return which had not been absent."""
    if rows.weights is None:
        weights, gaps = ~is_gap[:, None], np.flatnonzero(is_gap)
    else:
        given = np.asarray(rows.weights)[:, 0]
        # A negative weight stays, to be refused.
        gaps = np.flatnonzero(np.isnan(given) | (is_gap & (given > 0)))
        weights = given[:, None].copy()
        weights[gaps] = 0
    return rows._replace(weights=weights).beside_x() if len(gaps) else rows, gaps


def without_gaps(rows: Rows, backend: BackendName, threads: int | None) -> tuple[Rows, Integers]:
    """Leave out the rows with NaN in X, y or the weight, and return their numbers too."""
    in_x, in_y = (_scan(cells, backend, threads)[0] for cells in (rows.x, rows.y))
    return leaving_out(rows, in_x | in_y)


def refuse_only_gaps(rows: Rows, gaps: Integers) -> None:
    """Raise an error if dropping has left no row."""
    if len(gaps) and rows.count_present() == 0:
        raise ValueError(
            "Every row has a missing value, so missing='drop' leaves none. Drop the columns that "
            "are mostly empty, or fill them in."
        )


def check_all_but_gaps(data: Data) -> None:
    """As `check_cells` on rows without y or weights, but let those with NaN pass."""
    rows, backend, threads = data
    has_nan, infinite = _scan(rows.raw_x, "cuda" if is_gpu(backend.NAME) else "auto", threads)
    if infinite or (rows.is_mapped and not has_nan.all()):
        check_cells(leaving_out(rows, has_nan)[0])
