"""Arrays of double-double numbers, which hold about 106 bits as the sum of two float64 words."""

from functools import partial
from typing import Any

import numpy as np
from _fastreg_c import ffi, lib

from fastreg._base.arrays import Array, Floats

# A float64 array or a `DoubleDouble`, in code that is written once for both.
Numbers = Any

_INTEGER_LOW_BITS = 2047  # A 64-bit integer without these fits the 53 bits of a float64.

_doubles = partial(ffi.from_buffer, ffi.typeof("double[]"))


def _stacked(value: Numbers) -> Floats:
    words = value.words if isinstance(value, DoubleDouble) else np.asarray(value)[None]
    return np.ascontiguousarray(words, np.float64)


def _apply(operation: int, first: Numbers, second: Numbers) -> "DoubleDouble":
    a, b = _stacked(first), _stacked(second)
    shape = np.broadcast(a[0], b[0]).shape
    out = np.empty((2, *(shape[:-1] if operation == lib.FASTREG_DOT else shape)))
    operands = (_doubles(a), a.ndim, a.shape), (_doubles(b), b.ndim, b.shape)
    lib.fastreg_extended_apply(operation, operands, len(shape), shape, _doubles(out))
    return DoubleDouble(out)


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
        total = high + low
        low_part = total - high
        return cls(np.array([total, (high - (total - low_part)) + (low - low_part)]))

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
        """Sum over the last axis."""
        return _apply(lib.FASTREG_DOT, self, 1.0)

    def __getitem__(self, index: Any) -> "DoubleDouble":
        return DoubleDouble(np.array([self.high[index], self.low[index]]))

    def __setitem__(self, index: Any, value: Numbers) -> None:
        self.high[index], self.low[index] = _words(value)

    def __neg__(self) -> "DoubleDouble":
        return DoubleDouble(-self.words)

    def __add__(self, other: Numbers) -> "DoubleDouble":
        return _apply(lib.FASTREG_ADD, self, other)

    def __mul__(self, other: Numbers) -> "DoubleDouble":
        return _apply(lib.FASTREG_MULTIPLY, self, other)

    def __truediv__(self, other: Numbers) -> "DoubleDouble":
        return _apply(lib.FASTREG_DIVIDE, self, DoubleDouble.exactly(other))

    def __sub__(self, other: Numbers) -> "DoubleDouble":
        return _apply(lib.FASTREG_SUBTRACT, self, other)

    def __rsub__(self, other: Numbers) -> "DoubleDouble":
        return _apply(lib.FASTREG_SUBTRACT, other, self)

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
    if isinstance(a, DoubleDouble) or isinstance(b, DoubleDouble):
        return _apply(lib.FASTREG_DOT, a, b)
    return (a * b).sum(axis=-1)
