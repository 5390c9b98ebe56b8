"""Moving plain sums to a frame in which they neither cancel nor leave float64's range."""

import numpy as np

from fastreg._arrays import Array, Floats
from fastreg._backends.interface import Frame
from fastreg._inputs.bad_cells import check_cells
from fastreg._inputs.rows import Rows
from fastreg._inputs.sparse import Sparse
from fastreg._solvers.sums import SAFE_SQUARE, Data, Sums, plain_sums

_SAFE_WEIGHT = 2.0**100

# A shift is replaced by the mean if centring would cancel more than 10 bits.
_MAX_CANCELLATION = 1024

_MAX_RESHIFTS = 3


def _scale_for(peaks: Floats, even: bool = False) -> Floats:
    """Return the powers of two that bring magnitudes near 1, and 1 for a magnitude of 0."""
    exponents = np.clip(-np.frexp(peaks)[1], -1022, 1022)
    scales: Floats = np.ldexp(1.0, exponents // 2 * 2 if even else exponents)
    return scales


def _peaks(rows: Rows, columns: Array, weight_scale: float) -> Floats:
    """Return the largest weighted magnitude of some columns of ``[X, 1, Y]``."""
    n = rows.x.shape[1]
    features, targets = columns[columns < n], columns[columns > n] - n - 1
    peaks = np.zeros(len(columns))
    wanted = None
    # Mostly these are columns of zeros, which need not leave their GPU, or be made dense.
    if rows.gpu and not rows.is_mapped:
        wanted = rows.tally(rows.x, features).non_zero + rows.tally(rows.y, targets).non_zero
    elif isinstance(rows.x, Sparse) and len(targets) == 0:
        wanted = rows.pieces_with(rows.x.rows_with(lambda _, at: np.isin(at, features)))
    elif isinstance(rows.y, Sparse):
        wanted = rows.pieces_with(rows.y.rows_with(lambda _, at: np.isin(at, targets)))
    for _, piece in rows.pieces(wanted):
        cells = np.abs(np.hstack([piece.x[:, features], piece.y[:, targets]], dtype=np.float64))
        if piece.weights is not None:
            roots = np.sqrt(piece.weights.astype(np.float64) * weight_scale)
            cells = np.where(roots > 0, cells * roots, 0.0)
        peaks = np.maximum(peaks, cells.max(axis=0))
    return np.minimum(peaks, np.finfo(np.float64).max)


def _ranged_frame(rows: Rows, sums: Sums) -> Frame | None:
    """Return a frame with scales where the sums are, or may be, out of range. Else None."""
    squares, magnitudes = sums.squares(), np.abs(sums.frame.shift)
    # Zero squares are true zeros if any difference from the shift would have been large enough.
    doubtful = (squares < 1 / SAFE_SQUARE) & (magnitudes < SAFE_SQUARE**-0.25)
    doubtful |= ~(squares <= SAFE_SQUARE) | (magnitudes > SAFE_SQUARE**0.5)
    weight_scale = 1.0
    if rows.weights is not None and not 1 / _SAFE_WEIGHT <= sums.weight <= _SAFE_WEIGHT:
        weight_scale = float(_scale_for(np.asarray(np.max(rows.weights), np.float64), even=True))
        doubtful[:] = True
    doubtful[sums.features] = False
    if not doubtful.any():
        return None
    scale = np.ones(rows.width)
    scale[doubtful] = _scale_for(_peaks(rows, np.flatnonzero(doubtful), weight_scale))
    if weight_scale == 1 and (scale == 1).all() and np.isfinite(squares).all():
        return None  # Only columns of zeros.
    shift = sums.frame.shift * scale
    # The median of light rows can lie far outside the weighted range.
    shift[doubtful & ~(np.abs(shift) <= _SAFE_WEIGHT)] = 0.0
    return Frame(shift, scale, weight_scale)


def _recentred_frame(sums: Sums) -> Frame | None:
    """Return a frame with the mean for each shift that is far from it, or None if none is."""
    totals, squares, shift = sums.totals(), sums.squares(), sums.frame.shift
    offsets = totals / sums.weight
    is_far = squares > _MAX_CANCELLATION * (squares - totals * offsets)
    is_far[sums.features] = False
    nearer = np.where(is_far, shift + offsets, shift)
    return None if (nearer == shift).all() else sums.frame._replace(shift=nearer)


def in_range(data: Data, sums: Sums) -> Sums:
    """Refuse bad cells, and pass again with scales if the first plain sums are out of range."""
    with np.errstate(all="ignore"):
        if sums.n_rows == 0 or not np.isfinite(sums.squares()).all():
            check_cells(data.rows)
        frame = _ranged_frame(data.rows, sums)
    return plain_sums(data, frame) if frame else sums


def settled(data: Data, sums: Sums) -> Sums:
    """As `in_range`, and pass again about the mean if centring would cancel."""
    sums = in_range(data, sums)
    for _ in range(_MAX_RESHIFTS):
        with np.errstate(all="ignore"):
            frame = _recentred_frame(sums)
        if not frame:
            break
        sums = plain_sums(data, frame)
    return sums
