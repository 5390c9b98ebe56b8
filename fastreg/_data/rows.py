"""`Rows`, the one form in which data reaches a backend."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from fastreg._base.arrays import Array, Integers
from fastreg._data.mapped import Mapped

if TYPE_CHECKING:
    from fastreg._backends.cuda.runtime.arrays import DeviceArray, Tally
    from fastreg._backends.cuda.runtime.driver import Device

# The dtypes that backends read in place, in the order of `fastreg_type` in csrc/fastreg.h.
NATIVE_DTYPES = {
    np.dtype(name): code
    for code, name in enumerate(["f8", "f4", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"])
}

# The size of the pieces in which NumPy itself goes over the data, as it does to explain an error.
_PIECE_CELLS = 1 << 18

# A GPU counts weights in pieces of this many, which are enough to keep it busy.
_COUNTED_ROWS = 1 << 13


def native_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Return the dtype that cells are converted to for a backend, which is mostly their own."""
    swapped = dtype.newbyteorder("=")
    return swapped if swapped in NATIVE_DTYPES else np.dtype(np.float64)


def native(array: Array) -> Array:
    """Return cells in a dtype that backends read."""
    if array.dtype in NATIVE_DTYPES:
        return array
    with np.errstate(over="ignore"):
        return array.astype(native_dtype(array.dtype))


def beside(x: Any, name: str, array: Any) -> Any:
    """Return an array where X is: on the host, or on its GPU."""
    if array is None or not getattr(x, "gpu", None):
        return array if array is None else np.asarray(array)
    if isinstance(array, np.ndarray):
        return type(x).copy_of(x.gpu, native(array))
    if array.gpu.ordinal != x.gpu.ordinal:
        raise ValueError(f"X is on {x.gpu}, but {name} is on {array.gpu}. Move {name} to X's GPU.")
    return array


class Rows(NamedTuple):
    """Views of the user's arrays: x (m, n), y (m, p) and weights (m, 1). n or p may be 0.

    On a GPU they are `DeviceArray`s, which stand in for NumPy's. So do a
    `Mapped` for the features of a map, `Columns` for a large data frame, and a `Sparse`.
    """

    x: Array
    y: Array
    weights: Array | None

    @property
    def width(self) -> int:
        """The number of columns in ``[X, 1, Y]``."""
        return int(self.x.shape[1] + 1 + self.y.shape[1])

    @property
    def gpu(self) -> "Device | None":
        """The device that holds X, if one does."""
        return getattr(self.x, "gpu", None)

    @property
    def is_mapped(self) -> bool:
        """Whether some columns are features, which have to be made. Descent passes those as y."""
        return isinstance(self.x, Mapped) or isinstance(self.y, Mapped)

    @property
    def raw_x(self) -> Array:
        """X as it was given, before any map."""
        return cast(Array, self.x.raw) if isinstance(self.x, Mapped) else self.x

    def check_width(self, n: int) -> None:
        """Refuse an X that does not have the n columns that were fitted."""
        count, width = self.x.shape
        if width != n and (count or width > 1):  # An empty list has no width to go by.
            is_one_row = width == 1 and count == n
            remedy = "For one row, pass shape (1, n)." if is_one_row else "Pass the same columns."
            raise ValueError(f"X has {width} column(s), but the model has {n}. {remedy}")

    @property
    def is_native(self) -> bool:
        """Whether the C library, and so any backend, can read all of it in place."""
        x, y, weights = self
        return (
            isinstance(x, np.ndarray)
            and isinstance(y, np.ndarray)
            and x.dtype in NATIVE_DTYPES
            and y.dtype in NATIVE_DTYPES
            and (weights is None or weights.dtype in NATIVE_DTYPES)
        )

    def beside_x(self) -> "Rows":
        """Return the rows with y and the weights where X is, copied there if need be."""
        (x, y, weights), raw = self, self.raw_x
        return Rows(x, beside(raw, "y", y), beside(raw, "sample_weight", weights))

    def on_host(self) -> "Rows":
        """Return the rows in NumPy arrays."""
        return self._replace(x=np.asarray(self.x)).beside_x()

    def new_output(
        self, shape: tuple[int, ...], dtype: np.dtype[Any], fill: Callable[[Array], None]
    ) -> Array:
        """Return an array of X's type, where X lies. `fill` writes it."""
        if self.gpu:
            from fastreg._backends.cuda.runtime.exchange import new_array

            return cast(Array, new_array(cast("DeviceArray", self.raw_x), shape, dtype, fill))
        fill(out := np.empty(shape, dtype))
        return out

    def deliver(self, values: Array) -> Array:
        """As `new_output`, for entries that the host has computed."""
        if not self.gpu:
            return values
        return self.new_output(
            values.shape, values.dtype, lambda out: out.__setitem__(slice(None), values)
        )

    @property
    def prediction_dtype(self) -> np.dtype[Any]:
        """Float32 if X is, and otherwise float64."""
        dtype = self.raw_x.dtype
        return np.dtype("f4" if dtype.kind == "f" and dtype.itemsize == 4 else "f8")

    def count_present(self) -> int:
        """Return the number of rows whose weight is not 0."""
        if self.weights is None:
            return len(self.x)
        if isinstance(self.weights, np.ndarray):
            return int(np.count_nonzero(self.weights))
        return int(self.weights.tally(_COUNTED_ROWS).non_zero.sum())

    def present(self) -> Integers:
        """Return the numbers of the rows whose weight is not 0."""
        return np.arange(len(self.x)) if self.weights is None else np.flatnonzero(self.weights)

    def part(self, which: slice) -> "Rows":
        """Return some of the rows where they lie."""
        return Rows(
            self.x[which], self.y[which], None if self.weights is None else self.weights[which]
        )

    def take(self, which: slice | Integers) -> "Rows":
        """Return some of the rows on the host, converted if they are not native."""
        arrays: list[Any] = [array for array in self if array is not None]
        if self.gpu and not self.is_mapped:
            taken = arrays[0].rows_of(arrays, which)
        else:
            taken = [np.asarray(array[which]) for array in arrays]
        x, y, *weights = map(native, taken)
        return Rows(x, y, weights[0] if weights else None)

    @property
    def _piece_rows(self) -> int:
        return max(1, _PIECE_CELLS // self.width)

    def tally(self, array: Array, columns: Integers | None = None) -> "Tally":
        """Count kinds of cell in each piece of one of the arrays, which must be on a GPU."""
        return cast("DeviceArray", array).tally(self._piece_rows, columns)

    def pieces_with(self, listed: Integers) -> Integers:
        """Return how many of the listed rows each piece has."""
        return np.bincount(
            listed // self._piece_rows, minlength=len(self.x) // self._piece_rows + 1
        )

    def pieces(self, wanted: Array | None = None) -> Iterator[tuple[int, "Rows"]]:
        """Yield the first row and the rows of each of a series of small pieces, on the host.

        `wanted` has an entry for each piece, as a tally has. Those where it is 0 are skipped.
        """
        step = self._piece_rows
        for start in range(0, len(self.x), step):
            if wanted is None or wanted[start // step]:
                yield start, self.take(slice(start, start + step))
