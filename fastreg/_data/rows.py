"""`Rows`: X, y and the weights together, which is how data reaches a backend."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastreg._base.arrays import Array, Floats, Integers, runs
from fastreg._data.dtypes import native
from fastreg._data.legend import check_matrix_for
from fastreg._data.matrix import Cells, DenseMatrix, DesignMatrix, to_host

if TYPE_CHECKING:
    from fastreg._backends.cuda.runtime.driver import Device

# The size of the pieces in which NumPy itself goes over the data, as it does to explain an error.
_PIECE_CELLS = 1 << 18


def as_matrix(cells: "Cells | DesignMatrix") -> DesignMatrix:
    """Return a two-dimensional array of the host or of a GPU as a matrix."""
    if isinstance(cells, np.ndarray):
        return DenseMatrix(cells)
    if isinstance(cells, DesignMatrix):
        return cells
    return _device_matrix()(cells)


@functools.cache
def _device_matrix() -> Callable[[Any], DesignMatrix]:
    # The statement is slow, even a second time.
    from fastreg._data.kinds.device import DeviceMatrix

    return DeviceMatrix


def moved_to(device: "Device | None", name: str, cells: Cells) -> Cells:
    """Return an array on the device of X, which is None for the host."""
    if device is None:
        return to_host(cells)
    if isinstance(cells, np.ndarray):
        from fastreg._backends.cuda.runtime.arrays import DeviceArray

        return DeviceArray.copy_of(device, native(cells))
    if cells.gpu.ordinal != device.ordinal:
        raise ValueError(f"X is on {device}, but {name} is on {cells.gpu}. Move {name} to X's GPU.")
    return cells


class RowArrays(NamedTuple):
    """Rows in NumPy arrays of native dtypes."""

    x: Array
    y: Array
    weights: Array | None


class Rows(NamedTuple):
    """Views of the user's data: x (m, n), y (m, p) and weights (m, 1). n or p may be 0.

    A row is *present* if its weight is not 0.
    """

    x: DesignMatrix
    y: DesignMatrix
    weights: DesignMatrix | None

    @classmethod
    def of(
        cls,
        x: "Cells | DesignMatrix",
        y: "Cells | DesignMatrix | None" = None,
        weights: "Cells | DesignMatrix | None" = None,
    ) -> "Rows":
        """Join arrays or matrices, with y and the weights copied to where X is if need be."""
        matrix = as_matrix(x)

        def beside_x(name: str, given: "Cells | DesignMatrix") -> DesignMatrix:
            own = as_matrix(given)
            if own.device is matrix.device:
                return own
            return as_matrix(moved_to(matrix.device, name, own.materialize()))

        targets = matrix.without_columns() if y is None else beside_x("y", y)
        return cls(matrix, targets, None if weights is None else beside_x("sample_weight", weights))

    @property
    def width(self) -> int:
        """The number of columns in ``[X, 1, Y]``."""
        return self.x.shape[1] + 1 + self.y.shape[1]

    @property
    def device(self) -> "Device | None":
        """The GPU that holds X, if one does."""
        return self.x.device

    @property
    def is_mapped(self) -> bool:
        """Whether some columns are features, which have to be made. Descent passes those as y."""
        return self.x.raw is not self.x or self.y.raw is not self.y

    @property
    def subtracted(self) -> Floats | None:
        """`DesignMatrix.subtracted`, for ``[X, 1, Y]``."""
        if self.x.subtracted is None or self.y.subtracted is None:
            return None
        return np.concatenate([self.x.subtracted, [0.0], self.y.subtracted])

    @property
    def prediction_dtype(self) -> np.dtype[Any]:
        """Float32 if X is, and otherwise float64."""
        dtype = self.x.raw.dtype
        return np.dtype("f4" if dtype.kind == "f" and dtype.itemsize == 4 else "f8")

    def check_width(self, n: int) -> None:
        """Refuse an X that does not have the n columns that were fitted."""
        count, width = self.x.shape
        if width != n and (count or width > 1):  # An empty list has no width to go by.
            is_one_row = width == 1 and count == n
            remedy = "For one row, pass shape (1, n)." if is_one_row else "Pass the same columns."
            raise ValueError(f"X has {width} column(s), but the model has {n}. {remedy}")

    def check_work_matrix(self, rows: int, columns: int, remedy: str, words: int = 1) -> None:
        """Refuse a matrix over the limit, and name any categorical column of X that is to blame."""
        check_matrix_for(self.x.raw.legend, rows, columns, remedy, words)

    def _map(self, function: Callable[[DesignMatrix], DesignMatrix]) -> "Rows":
        x, y, weights = self
        return Rows(function(x), function(y), None if weights is None else function(weights))

    def slice_rows(self, part: slice) -> "Rows":
        """Return a view of some rows."""
        return self._map(lambda matrix: matrix.slice_rows(part))

    def take_rows(self, listed: Integers) -> "Rows":
        """Return the listed rows, which are not gathered until they are read."""
        is_short = len(listed) and listed[-1] - listed[0] + 1 == len(listed)
        if is_short and (np.diff(listed) == 1).all():
            return self.slice_rows(slice(int(listed[0]), int(listed[-1]) + 1))
        return self._map(lambda matrix: matrix.take_rows(listed))

    def without_x(self) -> "Rows":
        """Return y and the weights alone."""
        return self._replace(x=self.x.without_columns())

    def without_y(self) -> "Rows":
        """Return X and the weights alone."""
        return self._replace(y=self.y.without_columns())

    def for_binding(self) -> "Rows":
        """Return the rows, or only their columns if they lie in chunks, where no map may learn."""
        return Rows.of(np.empty((0, self.x.shape[1]))) if self.x.chunks else self

    def on_host(self) -> "Rows":
        """Return the rows as dense matrices on the host, in their own dtypes."""
        return self._map(lambda matrix: matrix.on_host())

    def in_place(self) -> RowArrays | None:
        """Return the arrays, if the C library and the CPU's kernels can read them as they are."""
        x, y, weights = self.x.native_array, self.y.native_array, self.weights
        if x is None or y is None or (weights is not None and weights.native_array is None):
            return None
        return RowArrays(x, y, None if weights is None else weights.native_array)

    def to_numpy(self, listed: Integers | None = None) -> RowArrays:
        """Return all rows or the listed ones on the host, converted if they are not native."""
        x, y, *weights = (native(own.to_numpy(listed)) for own in self if own is not None)
        return RowArrays(x, y, weights[0] if weights else None)

    def deliver(self, values: Array) -> Array:
        """Return what the host has computed in an array of X's library, where X lies."""
        if not self.device:
            return values
        return self.x.raw.new_output(
            values.shape, values.dtype, lambda out: out.__setitem__(slice(None), values)
        )

    def weight_vector(self) -> Floats:
        """Return the weights in float64 on the host, which are ones if none were given."""
        if self.weights is None:
            return np.ones(len(self.x))
        return self.weights.to_numpy()[:, 0].astype(np.float64)

    def count_present(self) -> int:
        """Return the number of present rows."""
        return len(self.x) if self.weights is None else self.weights.count_nonzero()

    def present(self) -> Integers:
        """Return the numbers of the present rows."""
        if self.weights is None:
            return np.arange(len(self.x))
        return self.weights.nonzero_rows()

    @property
    def piece_rows(self) -> int:
        """The number of rows in each of the `pieces`."""
        return max(1, _PIECE_CELLS // self.width)

    def pieces(self, *wanted: Iterable[bool]) -> Iterator[tuple[int, RowArrays]]:
        """Yield the first row and the cells of each of a series of small pieces, on the host.

        Given results of `DesignMatrix.pieces_with`, skip the pieces that none of them marks.
        """
        for part, *marks in zip(runs(len(self.x), self.piece_rows), *wanted, strict=True):
            if not marks or any(marks):
                yield part.start, self.slice_rows(part).to_numpy()
