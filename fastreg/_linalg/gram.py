"""`Gram`, the products of the columns that one pass gives, and how those of chunks are combined."""

import math
from typing import NamedTuple

import numpy as np

from fastreg._base.arrays import Floats, Integers
from fastreg._base.double_double import DoubleDouble, Numbers, rounded
from fastreg._base.tolerances import EXTENDED_UNIT, PLAIN_UNIT
from fastreg._data.shift_scale import ShiftScale, exponents_of, unit_scales
from fastreg._native.merging import Chunk, merge, reweight

# A total weight within this and its reciprocal needs no scale.
SAFE_WEIGHT = 2.0**100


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

    @classmethod
    def empty(cls, n: int, width: int) -> "Gram":
        """Return that of no rows."""
        scaling = ShiftScale(np.zeros(width), unit_scales(width))
        return cls(DoubleDouble.zeros(width, n + 2), scaling, 0, EXTENDED_UNIT)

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


def _scale_for_sum(gram: Gram, share: float) -> Floats:
    """Return the largest scales that suit a chunk with some share of the weight."""
    (shift, scale, _), squares = gram.scaling, gram.squares().high
    # A scale that made room for huge cells must return to 1 as those are forgotten.
    sizes = np.sqrt(share) * np.hypot(shift, np.sqrt(squares) / np.sqrt(gram.weight.high))
    grown = np.where(sizes > 0, np.ldexp(scale, -np.frexp(sizes)[1]), 1.0)
    scale = np.maximum(scale, np.where(grown > 1 / SAFE_WEIGHT, 1.0, grown))
    return np.where((shift == 0) & (squares == 0), np.inf, scale)  # Any suits a column of zeros.


@np.errstate(all="ignore")
def at_one_scale(a: Gram, b: Gram) -> tuple[Gram, Gram]:
    """Return two double-double Gram matrices with the same scales, though their own shifts."""
    weight_scale = min(a.scaling.weight_scale, b.scaling.weight_scale)
    weights = [own.weight.high * (weight_scale / own.scaling.weight_scale) for own in (a, b)]
    scales = map(_scale_for_sum, (a, b), np.divide(weights, sum(weights)))
    scale = np.nan_to_num(np.minimum(*scales), posinf=1.0)
    return _rescaled(a, scale, weight_scale), _rescaled(b, scale, weight_scale)


def add_grams(a: Gram, b: Gram, forgets: bool = False) -> Gram:
    """Return the Gram matrix of the rows of both, about their common mean.

    If the sum `forgets`, a column becomes constant before its spread would underflow.
    """
    if not (a.n_rows and b.n_rows):
        return a if a.n_rows else b
    (_, scale, weight_scale), (_, other_scale, other_weight_scale) = a.scaling, b.scaling
    if weight_scale != other_weight_scale or scale.tobytes() != other_scale.tobytes():
        a, b = at_one_scale(a, b)
    values, shift, unit, error_scale = merge(a.chunk, b.chunk, forgets)
    _, scale, weight_scale = b.scaling
    return Gram(
        values, ShiftScale(shift, scale, weight_scale), a.n_rows + b.n_rows, unit, error_scale
    )


def _reweighting(weight: float, weight_scale: float, factor: float) -> tuple[float, float]:
    """Return a factor for the sums and their new weight scale, which keep them in range."""
    fraction, bits = math.frexp(factor)
    bits -= int(exponents_of(weight_scale))
    total_fraction, total_bits = math.frexp(weight * fraction)
    try:
        total = math.ldexp(total_fraction, total_bits + bits)
    except OverflowError:
        raise ValueError(
            f"A factor of {factor} takes the total weight beyond float64. Pass a smaller one."
        ) from None
    if not total:
        return 0.0, 1.0
    is_safe = 1 / SAFE_WEIGHT <= total <= SAFE_WEIGHT
    # Solvers take the root of a weight scale, so its exponent is even.
    scale_bits = 0 if is_safe else min(max(-total_bits - bits, -1022), 1022) // 2 * 2
    return math.ldexp(fraction, bits + scale_bits), math.ldexp(1.0, scale_bits)


def multiply_weights(gram: Gram, factor: float) -> Gram:
    """Return the Gram matrix with all weights times a factor. It is empty if their total is 0."""
    words, scaling = gram.values.words, gram.scaling
    n = words.shape[2] - 2
    weight = words.item(0, n, n)
    if not (scaling.weight_scale == 1 and 1 / SAFE_WEIGHT <= weight * factor <= SAFE_WEIGHT):
        factor, weight_scale = _reweighting(weight, scaling.weight_scale, factor)
        if not factor:
            return Gram.empty(n, words.shape[1])
        scaling = scaling._replace(weight_scale=weight_scale)
    values, error_scale = reweight(gram.chunk, factor)
    return Gram(values, scaling, gram.n_rows, gram.unit, error_scale)
