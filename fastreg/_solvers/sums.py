"""Taking the moments of rows, in a frame where they neither cancel nor leave float64's range."""

from typing import NamedTuple, Protocol

import numpy as np

from fastreg._arrays import Array, Floats, Integers
from fastreg._backends.blas.fitting import choose_shift
from fastreg._backends.choice import BackendName, choose_backend_name, load_backend
from fastreg._backends.interface import Backend, Frame
from fastreg._double_double import DoubleDouble, Numbers, rounded
from fastreg._inputs.bad_cells import check_cells
from fastreg._inputs.options import check_count
from fastreg._inputs.rows import Rows
from fastreg._inputs.sparse import Sparse
from fastreg._limits import check_work_matrix

PLAIN_UNIT = 2.0**-53
EXTENDED_UNIT = PLAIN_UNIT**2

# The error of a sum and its factorisation, in roundings: 16, with a margin of 4.
ROUNDINGS = 64

# Squares within this and its reciprocal can be multiplied and divided freely.
SAFE_SQUARE = 2.0**400
_SAFE_WEIGHT = 2.0**100

# A shift is replaced by the mean if centring would cancel more than 10 bits.
_MAX_CANCELLATION = 1024
_MAX_RESHIFTS = 3

# Up to this many products, a double-double pass costs next to nothing. csrc/fit.c agrees.
_POLISHED_CELLS = 4096

_FEWER_COLUMNS = "Use fewer columns"


class Mapping(Protocol):
    """What `Data` needs of a feature map."""

    @property
    def width(self) -> int:
        """The number of features."""

    def applied(self, rows: Rows, backend: Backend) -> Rows:
        """Return rows with the features in place of X."""


class Data(NamedTuple):
    """Rows, and who passes over them."""

    rows: Rows
    backend: Backend
    threads: int | None

    @classmethod
    def of(
        cls, rows: Rows, backend: BackendName, threads: object, features: Mapping | None = None
    ) -> "Data":
        """Join rows with a caller's `backend` and `threads` arguments, which this checks."""
        name = choose_backend_name(backend, rows, features.width if features else 0)
        chosen = load_backend(name, isinstance(rows.x, Sparse) and not features)
        if backend in ("blas", "cpu") and rows.gpu:
            rows = rows.on_host()
        if features:
            rows = features.applied(rows, chosen)
        return cls(rows, chosen, None if threads is None else check_count("threads", threads))


class Sums(NamedTuple):
    """The result of a moments pass, or the total of several.

    `unit` is the size of the rounding errors, relative to the squares of the columns. A total has
    its `exposure` in their place: the squares that were rounded, each about its own chunk's shift.
    """

    values: Numbers
    frame: Frame
    n_rows: int
    unit: float
    exposure: Floats | None = None

    @property
    def features(self) -> int:
        """The number of columns of X, which is also the index of the constant."""
        return int(self.values.shape[1] - 2)

    @property
    def weight(self) -> Numbers:
        """The total weight."""
        return self.values[self.features, self.features]

    def totals(self) -> Numbers:
        """Return the weighted sum of each column of ``[X, 1, Y]``."""
        columns, n = np.arange(self.values.shape[0]), self.features
        return self.values[np.maximum(columns, n), np.minimum(columns, n)]

    def exposed_squares(self) -> Floats:
        """Return the squares that the rounding errors are relative to."""
        return rounded(self.squares()) if self.exposure is None else self.exposure

    def squares(self) -> Numbers:
        """Return the weighted sum of squares of each column of ``[X, 1, Y]``."""
        columns = np.arange(self.values.shape[0])
        return self.values[columns, np.minimum(columns, self.features + 1)]


def is_worth_polishing(rows: Rows) -> bool:
    """Return whether rows are so few that their fit may as well get every digit."""
    return bool(len(rows.x) * (rows.x.shape[1] + 1) * rows.y.shape[1] <= _POLISHED_CELLS)


def exponents_of(powers_of_two: Floats | float) -> Integers:
    """Return the base-2 logarithms of a frame's scales."""
    exponents: Integers = np.frexp(powers_of_two)[1].astype(np.int64) - 1
    return exponents


def plain_sums(data: Data, frame: Frame | None = None) -> Sums:
    """Make one plain pass, by default about the medians of a few rows. Nothing is checked yet."""
    rows, backend, threads = data
    check_work_matrix(rows.width, rows.x.shape[1] + 2, _FEWER_COLUMNS)
    frame = frame or Frame(choose_shift(rows), np.ones(rows.width))
    values, n_rows = backend.moments(rows, frame, threads)
    return Sums(values, frame, n_rows, PLAIN_UNIT)


def extended_sums(data: Data, frame: Frame) -> Sums:
    """Make one double-double pass."""
    rows, backend, threads = data
    remedy = f"{_FEWER_COLUMNS}, pass precision='double'"
    check_work_matrix(rows.width, rows.x.shape[1] + 2, remedy, words=2)
    values, n_rows = backend.extended_moments(rows, frame, threads)
    return Sums(values, frame, n_rows, EXTENDED_UNIT)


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


def symmetric(lower: Numbers) -> Numbers:
    """Return a square matrix with its lower triangle mirrored."""
    if isinstance(lower, DoubleDouble):
        return DoubleDouble(np.array([symmetric(word) for word in lower.words]))
    return np.where(np.tri(len(rounded(lower)), dtype=bool), lower, lower.T)
