"""Arrays of double-double numbers, which hold about 106 bits as the sum of two float64 words."""

from typing import Any

import numpy as np

from fastreg._base.arrays import Array, Floats

# A float64 array or a `DoubleDouble`, in code that is written once for both.
Numbers = Any

_SPLIT_BITS = 27
_INTEGER_LOW_BITS = 2047  # A 64-bit integer without these fits the 53 bits of a float64.


def _two_sum(a: Any, b: Any) -> tuple[Any, Any]:
    rounded = a + b
    b_part = rounded - a
    return rounded, (a - (rounded - b_part)) + (b - b_part)


def _split(values: Floats) -> tuple[Floats, Floats]:
    """Halve the significand. Rounding its bits cannot overflow, as Dekker's multiplication can."""
    bits = np.asarray(values).view(np.int64) + (1 << _SPLIT_BITS - 1)
    upper = (bits >> _SPLIT_BITS << _SPLIT_BITS).view(np.float64)
    return upper, values - upper


def _words(value: Numbers) -> tuple[Any, Any]:
    if isinstance(value, DoubleDouble):
        return value.high, value.low
    return np.asarray(value, dtype=np.float64), 0.0


class DoubleDouble:
    """An array with NumPy's indexing and broadcasting. `words` stacks the high and low words."""

    __array_ufunc__ = None  # Makes NumPy leave mixed arithmetic to this class.
    __slots__ = ("words",)

    def __init__(self, words: Floats) -> None:
        self.words = words

    @classmethod
    def of(cls, high: Any, low: Any) -> "DoubleDouble":
        """Return the exact sum of two float64 arrays."""
        return cls(np.array(_two_sum(high, low)))

    @classmethod
    def zeros(cls, *shape: int) -> "DoubleDouble":
        """Return an array of zeros."""
        return cls(np.zeros((2, *shape)))

    @classmethod
    def exactly(cls, values: Numbers) -> "DoubleDouble":
        """Convert without rounding, 64-bit integers included."""
        if isinstance(values, cls):
            return values
        values = np.asarray(values)
        if values.dtype.kind in "iu" and values.itemsize == 8:
            low_bits = values & _INTEGER_LOW_BITS
            return cls.of((values - low_bits).astype(np.float64), low_bits.astype(np.float64))
        result = cls.zeros(*values.shape)
        result.words[0] = values
        return result

    @property
    def high(self) -> Floats:
        """The nearest float64 values."""
        return self.words[0, ...]

    @property
    def low(self) -> Floats:
        """What the nearest float64 values miss."""
        return self.words[1, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the array of numbers."""
        return self.words.shape[1:]

    @property
    def T(self) -> "DoubleDouble":
        """The transpose of a matrix."""
        return DoubleDouble(self.words.swapaxes(1, 2))

    def copy(self) -> "DoubleDouble":
        """Return a C-ordered copy."""
        return DoubleDouble(self.words.copy())

    def ldexp(self, exponents: Array | int) -> "DoubleDouble":
        """Multiply by powers of two."""
        return DoubleDouble(np.array([np.ldexp(word, exponents) for word in self.words]))

    def sum(self) -> "DoubleDouble":
        """Sum over the last axis, in pairs."""
        terms = self
        while (count := terms.shape[-1]) != 1:
            halves = DoubleDouble.zeros(*terms.shape[:-1], max(1, (count + 1) // 2))
            halves[..., : count // 2] = terms[..., 1::2]
            terms = halves + terms[..., ::2] if count else halves
        return terms[..., 0]

    def __getitem__(self, index: Any) -> "DoubleDouble":
        return DoubleDouble(np.array([self.high[index], self.low[index]]))

    def __setitem__(self, index: Any, value: Numbers) -> None:
        self.high[index], self.low[index] = _words(value)

    def __neg__(self) -> "DoubleDouble":
        return DoubleDouble(-self.words)

    def __add__(self, other: Numbers) -> "DoubleDouble":
        other_high, other_low = _words(other)
        high, spill = _two_sum(self.high, other_high)
        low, low_error = _two_sum(self.low, other_low)
        high, spill = _two_sum(high, spill + low)
        return DoubleDouble.of(high, spill + low_error)

    def __mul__(self, other: Numbers) -> "DoubleDouble":
        other_high, other_low = _words(other)
        (a, a_rest), (b, b_rest) = _split(self.high), _split(other_high)
        product = self.high * other_high
        error = ((a * b - product) + a * b_rest + a_rest * b) + a_rest * b_rest
        return DoubleDouble.of(product, error + (self.high * other_low + self.low * other_high))

    def __truediv__(self, other: Numbers) -> "DoubleDouble":
        divisor = DoubleDouble.exactly(other)
        first = self.high / divisor.high
        return DoubleDouble.of(first, (self - divisor * first).high / divisor.high)

    def __sub__(self, other: Numbers) -> "DoubleDouble":
        return self.__add__(-other)

    def __rsub__(self, other: Numbers) -> "DoubleDouble":
        return (-self).__add__(other)

    __radd__ = __add__
    __rmul__ = __mul__


def rounded(values: Numbers) -> Floats:
    """Return the nearest float64 values."""
    return values.high if isinstance(values, DoubleDouble) else np.asarray(values)


def shifted(cells: Array, scale: Floats, shift: Floats, out: Floats | None = None) -> Floats:
    """Return ``cells * scale - shift`` in float64, where 64-bit integers are rounded last."""
    out = np.empty(cells.shape) if out is None else out
    if cells.dtype.kind in "iu" and cells.itemsize == 8:
        out[...] = (DoubleDouble.exactly(cells) * scale - shift).high
    elif (scale == 1).all():
        np.subtract(cells, shift, out=out, dtype=np.float64)
    else:
        np.subtract(np.multiply(cells, scale, out=out, dtype=np.float64), shift, out=out)
    return out


def dot_rows(a: Numbers, b: Numbers) -> Numbers:
    """Return the sums of ``a * b`` along the last axis."""
    products = a * b
    return products.sum() if isinstance(products, DoubleDouble) else products.sum(axis=-1)
