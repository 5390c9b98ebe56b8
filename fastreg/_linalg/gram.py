"""`Gram`, the products of the columns that one pass gives, and the sum of those of two chunks."""

from typing import NamedTuple

import numpy as np

from fastreg._base.arrays import Floats, Integers
from fastreg._base.double_double import DoubleDouble, Numbers, rounded
from fastreg._base.tolerances import PLAIN_UNIT
from fastreg._data.shift_scale import ShiftScale, exponents_of
from fastreg._native.merging import Chunk, merge


class Gram(NamedTuple):
    """The weighted products of ``[X, 1, Y]`` in a `scaling`, as the backends lay them out.

    `unit` is the size of their rounding errors, relative to the squares of the columns. A total of
    chunks has `error_scale` in place of those: the squares about each chunk's own shift.
    Demeaned rows have `subtracted`, as in `Rows`.
    """

    values: Numbers
    scaling: ShiftScale
    n_rows: int
    unit: float
    error_scale: Floats | None = None
    subtracted: Floats | None = None

    @property
    def features(self) -> int:
        """The number of columns of X, which is also the index of the constant."""
        return int(self.values.shape[1] - 2)

    @property
    def weight(self) -> Numbers:
        """The total weight."""
        return self.values[self.features, self.features]

    @property
    def given_weight(self) -> float:
        """The total weight, in the user's units."""
        return float(rounded(self.weight)) / self.scaling.weight_scale

    @property
    def chunk(self) -> Chunk:
        """Double-double values, with what else the C library needs of them."""
        return self.values, self.scaling.shift, self.unit, self.error_scale

    def totals(self) -> Numbers:
        """Return the weighted sum of each column of ``[X, 1, Y]``."""
        columns, n = np.arange(self.values.shape[0]), self.features
        return self.values[np.maximum(columns, n), np.minimum(columns, n)]

    def _of_lines(self, lines: Integers, values: Numbers) -> "Gram":
        shift, scale, weight_scale = self.scaling
        scaling = ShiftScale(shift[lines], scale[lines], weight_scale)
        sizes = (None if own is None else own[lines] for own in (self.error_scale, self.subtracted))
        return Gram(values, scaling, self.n_rows, self.unit, *sizes)

    def of_features(self, kept: list[int]) -> "Gram":
        """Return the Gram matrix of some of X's columns, which are listed in ascending order."""
        n = self.features
        lines = np.array([*kept, *range(n, self.values.shape[0])])
        return self._of_lines(lines, self.values[lines[:, None], [*kept, n, n + 1]].copy())

    def with_targets(self, kept: list[int], moved: list[int]) -> "Gram":
        """As `of_features`, with some other columns of X before the targets."""
        n, values = self.features, self.values.copy()
        values[: n + 1, : n + 1] = symmetric(values[: n + 1, : n + 1])
        values[:, n + 1] = self.squares()
        lines = np.array([*kept, n, *moved, *range(n + 1, values.shape[0])])
        return self._of_lines(lines, values[lines[:, None], [*kept, n, n + 1]].copy())

    def of_targets(self, part: slice) -> "Gram":
        """Return the Gram matrix of X with some of the targets."""
        n, width = self.features, self.values.shape[0]
        lines = lines_of_targets(n, width - n - 1, part)
        return self if len(lines) == width else self._of_lines(lines, self.values[lines])

    @property
    def is_finite(self) -> bool:
        """Whether no cell was bad, and no square has overflowed."""
        return bool(np.isfinite(rounded(self.squares())).all())

    def widened(self) -> "Gram":
        """Return the sums in double-double, in which they can be added without loss."""
        return self._replace(values=DoubleDouble.exactly(self.values))

    def in_own_precision(self) -> "Gram":
        """Drop the low words of float64 sums, which would only make their algebra slow."""
        return self._replace(values=rounded(self.values)) if self.unit == PLAIN_UNIT else self

    def error_squares(self) -> Floats:
        """Return the squares that the rounding errors are relative to."""
        return rounded(self.squares()) if self.error_scale is None else self.error_scale

    def squares(self) -> Numbers:
        """Return the weighted sum of squares of each column of ``[X, 1, Y]``."""
        columns = np.arange(self.values.shape[0])
        return self.values[columns, np.minimum(columns, self.features + 1)]


def lines_of_targets(n: int, p: int, part: slice) -> Integers:
    """Return the columns of ``[X, 1, Y]`` that are the design and some of the targets."""
    return np.concatenate([np.arange(n + 1), np.arange(n + 1, n + 1 + p)[part]])


def symmetric(lower: Numbers) -> Numbers:
    """Return a square matrix with its lower triangle mirrored."""
    words = lower.words if isinstance(lower, DoubleDouble) else lower
    index = np.arange(words.shape[-1])
    mirrored = np.where(index[:, None] >= index, words, words.swapaxes(-1, -2))
    return mirrored if words is lower else DoubleDouble(mirrored)


def _partners(gram: Gram) -> Integers:
    """Return, for each entry, the column that its row's own is multiplied with."""
    width, n = gram.values.shape[0], gram.features
    partners = np.tile(np.arange(n + 2), (width, 1))
    partners[:, n + 1] = np.arange(width)
    return partners


def _rescaled(gram: Gram, scale: Floats, weight_scale: float) -> Gram:
    bits = exponents_of(scale) - exponents_of(gram.scaling.scale)
    weight_bits = exponents_of(weight_scale) - exponents_of(gram.scaling.weight_scale)
    if not (bits.any() or weight_bits):
        return gram
    values = gram.values.ldexp(bits[:, None] + bits[_partners(gram)] + weight_bits)
    scaling = ShiftScale(np.ldexp(gram.scaling.shift, bits), scale, weight_scale)
    error_scale = np.ldexp(gram.error_squares(), 2 * bits + weight_bits)
    return gram._replace(values=values, scaling=scaling, error_scale=error_scale)


@np.errstate(all="ignore")
def at_one_scale(a: Gram, b: Gram) -> tuple[Gram, Gram]:
    """Return two double-double Gram matrices with the same scales, though their own shifts."""
    # The smaller scale fits both, but that of a column of zeros means nothing.
    a_scale, b_scale = (
        np.where((s.scaling.shift == 0) & (s.squares().high == 0), np.inf, s.scaling.scale)
        for s in (a, b)
    )
    scale = np.nan_to_num(np.minimum(a_scale, b_scale), posinf=1.0)
    weight_scale = min(a.scaling.weight_scale, b.scaling.weight_scale)
    return _rescaled(a, scale, weight_scale), _rescaled(b, scale, weight_scale)


def add_grams(a: Gram, b: Gram) -> Gram:
    """Return the Gram matrix of the rows of both, about their common mean."""
    if not (a.n_rows and b.n_rows):
        return a if a.n_rows else b
    (_, scale, weight_scale), (_, other_scale, other_weight_scale) = a.scaling, b.scaling
    if weight_scale != other_weight_scale or scale.tobytes() != other_scale.tobytes():
        a, b = at_one_scale(a, b)
    values, shift, error_scale = merge(a.chunk, b.chunk)
    scaling = ShiftScale(shift, *a.scaling[1:])
    return Gram(values, scaling, a.n_rows + b.n_rows, max(a.unit, b.unit), error_scale)
