"""Dropping rows that hold NaN, by a weight of 0. X is read once more, and not copied."""

import numpy as np

from fastreg._arrays import Array, Integers
from fastreg._backends.choice import BackendName
from fastreg._backends.interface import Frame
from fastreg._inputs.rows import Rows
from fastreg._solvers.sums import Data

_SCANNED_ROWS = 1 << 20
_INSPECTED_CELLS = 1 << 18


def _has_nan(cells: Array, backend: BackendName, threads: int | None) -> Array:
    """Find the rows that are not finite by a pass that multiplies by 0, and look only at those."""
    (count, n), found = cells.shape, np.zeros(len(cells), bool)
    if cells.dtype.kind != "f" or n == 0:
        return found
    rows, chosen, threads = Data.of(Rows(cells, cells[:, :0], None), backend, threads)
    frame, zeros, no_mixes = Frame.identity(rows), np.zeros((n + 1, 1)), np.empty((0, 0))
    step = max(1, _INSPECTED_CELLS // n)
    for first in range(0, count, _SCANNED_ROWS):
        part = rows.part(slice(first, first + _SCANNED_ROWS))
        suspects = np.flatnonzero(np.isnan(chosen.forms(part, frame, zeros, no_mixes, threads)))
        for listed in (first + suspects[at : at + step] for at in range(0, len(suspects), step)):
            found[listed] = np.isnan(rows.x[listed]).any(axis=1)
    return found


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
    return leaving_out(
        rows, _has_nan(rows.x, backend, threads) | _has_nan(rows.y, backend, threads)
    )
