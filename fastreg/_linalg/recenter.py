"""Finding shifts and scales in which a Gram matrix neither cancels nor leaves float64's range."""

import numpy as np

from fastreg._base.arrays import Array, Floats
from fastreg._base.tolerances import MAX_CANCELLATION, SAFE_SQUARE
from fastreg._data.bad_cells import check_cells
from fastreg._data.rows import Rows
from fastreg._data.shift_scale import ShiftScale
from fastreg._linalg.gram import SAFE_WEIGHT, Gram
from fastreg._linalg.problem import Problem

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
    # Mostly these are columns of zeros, which need not leave their GPU, or be made dense.
    listed = (rows.x, features), (rows.y, targets)
    wanted = (matrix.pieces_with("non_zero", rows.piece_rows, own) for matrix, own in listed)
    for _, piece in rows.pieces(*wanted):
        cells = np.abs(np.hstack([piece.x[:, features], piece.y[:, targets]], dtype=np.float64))
        if piece.weights is not None:
            roots = np.sqrt(piece.weights.astype(np.float64) * weight_scale)
            cells = np.where(roots > 0, cells * roots, 0.0)
        peaks = np.maximum(peaks, cells.max(axis=0))
    return np.minimum(peaks, np.finfo(np.float64).max)


def _rescaling(problem: Problem, gram: Gram) -> ShiftScale | None:
    """Return scales for the squares that are, or may be, out of range, or None if none is."""
    rows = problem.rows
    squares, magnitudes = gram.squares(), np.abs(gram.scaling.shift)
    # Zero squares are true zeros if any difference from the shift would have been large enough.
    is_suspect = (squares < 1 / SAFE_SQUARE) & (magnitudes < SAFE_SQUARE**-0.25)
    is_suspect |= ~(squares <= SAFE_SQUARE) | (magnitudes > SAFE_SQUARE**0.5)
    weight_scale = 1.0
    if rows.weights is not None and not 1 / SAFE_WEIGHT <= gram.weight <= SAFE_WEIGHT:
        heaviest = problem.add_up(lambda own: own.rows.weight_vector().max(), max)
        weight_scale = float(_scale_for(heaviest, even=True))
        is_suspect[:] = True
    is_suspect[gram.features] = False
    if not is_suspect.any():
        return None
    scale = np.ones(rows.width)
    suspects = np.flatnonzero(is_suspect)
    peaks = problem.add_up(lambda own: _peaks(own.rows, suspects, weight_scale), np.maximum)
    scale[is_suspect] = _scale_for(peaks)
    if weight_scale == 1 and (scale == 1).all() and np.isfinite(squares).all():
        return None  # Only columns of zeros.
    shift = gram.scaling.shift * scale
    # The median of light rows can lie far outside the weighted range.
    shift[is_suspect & ~(np.abs(shift) <= SAFE_WEIGHT)] = 0.0
    return ShiftScale(shift, scale, weight_scale)


def _recentering(gram: Gram) -> ShiftScale | None:
    """Return the mean in place of each shift that is far from it, or None if none is."""
    totals, squares, shift = gram.totals(), gram.squares(), gram.scaling.shift
    offsets = totals / gram.weight
    is_far = squares > MAX_CANCELLATION * (squares - totals * offsets)
    is_far[gram.features] = False
    nearer = np.where(is_far, shift + offsets, shift)
    return None if (nearer == shift).all() else gram.scaling._replace(shift=nearer)


def rescale(problem: Problem, gram: Gram) -> Gram:
    """Refuse bad cells, and pass again with scales if the first Gram matrix is out of range."""
    with np.errstate(all="ignore"):
        if gram.n_rows == 0 or not np.isfinite(gram.squares()).all():
            problem.add_up(lambda own: check_cells(own.rows), lambda *_: None)
        scaling = _rescaling(problem, gram)
    return problem.gram(scaling) if scaling else gram


def recenter_and_rescale(problem: Problem, gram: Gram | None = None) -> Gram:
    """As `rescale`, and pass again about the mean if centring would cancel.

    A Gram matrix that has been taken spares the first pass.
    """
    gram = rescale(problem, gram or problem.gram())
    for _ in range(_MAX_RESHIFTS):
        with np.errstate(all="ignore"):
            scaling = _recentering(gram)
        if not scaling:
            break
        gram = problem.gram(scaling)
    return gram
