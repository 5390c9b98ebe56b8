"""`Rows`, the one form in which data reaches a backend."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastreg._arrays import Array, Integers

# The dtypes that backends read in place, in the order of `fastreg_type` in csrc/fastreg.h.
NATIVE_DTYPES = {
    np.dtype(name): code
    for code, name in enumerate(["f8", "f4", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"])
}

# The size of the pieces in which NumPy itself goes over the data, as it does to explain an error.
_PIECE_CELLS = 1 << 18


def _native(array: Array) -> Array:
    if array.dtype in NATIVE_DTYPES:
        return array
    swapped = array.dtype.newbyteorder("=")
    with np.errstate(over="ignore"):
        return array.astype(swapped if swapped in NATIVE_DTYPES else np.float64)


class Rows(NamedTuple):
    """Views of the user's arrays: x (m, n), y (m, p) and weights (m, 1). n or p may be 0."""

    x: Array
    y: Array
    weights: Array | None

    @property
    def width(self) -> int:
        """The number of columns in ``[X, 1, Y]``."""
        return int(self.x.shape[1] + 1 + self.y.shape[1])

    @property
    def is_native(self) -> bool:
        """Whether a backend can read all of it in place."""
        return (
            self.x.dtype in NATIVE_DTYPES
            and self.y.dtype in NATIVE_DTYPES
            and (self.weights is None or self.weights.dtype in NATIVE_DTYPES)
        )

    def count_present(self) -> int:
        """Return the number of rows whose weight is not 0."""
        return len(self.x) if self.weights is None else int(np.count_nonzero(self.weights))

    def take(self, which: slice | Integers) -> "Rows":
        """Return some of the rows, converted if a backend could not read them in place."""
        weights = None if self.weights is None else _native(self.weights[which])
        return Rows(_native(self.x[which]), _native(self.y[which]), weights)

    def pieces(self) -> Iterator[tuple[int, "Rows"]]:
        """Yield the first row and the rows of each of a series of small pieces."""
        step = max(1, _PIECE_CELLS // self.width)
        for start in range(0, len(self.x), step):
            yield start, self.take(slice(start, start + step))
