"""`DesignMatrix`, the one type in which X, y and the weights travel, and its two plainest kinds."""

import functools
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, NoReturn, TypeAlias

import numpy as np

from fastreg._base.arrays import Array, Floats, Integers, runs
from fastreg._base.double_double import DoubleDouble, shifted
from fastreg._base.limits import check_work_matrix
from fastreg._data.dtypes import NATIVE_DTYPES, native
from fastreg._data.legend import Legend

if TYPE_CHECKING:
    from fastreg._backends.cuda.runtime.arrays import DeviceArray
    from fastreg._backends.cuda.runtime.driver import Device
    from fastreg._data.kinds.chunked import RowChunks

# An array of any shape, on the host or on a GPU.
Cells: TypeAlias = "Array | DeviceArray"

CellTest = Literal["non_zero", "not_finite", "negative"]
CELL_TESTS: dict[CellTest, Callable[[Array], Array]] = {
    "non_zero": lambda cells: cells != 0,
    "not_finite": lambda cells: ~np.isfinite(cells),
    "negative": lambda cells: cells < 0,
}

# A block of differences has this many cells, but no fewer columns than this. Fewer would cost more
# to add to the products of its rows than to multiply.
_DIFFERENCE_CELLS, MIN_DIFFERENCE_COLUMNS = 1 << 19, 1024

_COMBINED_CELLS = 1 << 18

# Above this, sums of rows are too large to copy, and a block adds only to those that it has.
_MOST_CELLS_ADDED_WHOLE = 1 << 22


def to_host(cells: Cells) -> Array:
    """Return an array in NumPy, downloaded if it lies on a GPU."""
    return cells if isinstance(cells, np.ndarray) else cells.to_numpy()


class Differences(NamedTuple):
    """Some `columns` of a matrix less one of its rows. `low` is what rounding took from them."""

    columns: slice | Array
    block: "StoredMatrix"
    low: Floats | None = None


class DesignMatrix(ABC):
    """A matrix of real numbers, however it is held. Only `to_numpy` makes it dense or downloads it.

    Attributes
    ----------
    device : Device or None
        The GPU that holds the cells.
    block_rows : int or None
        For an array in a store, the rows that are read at a time. Passes do well to go in order.
    chunks : RowChunks or None
        Dask's chunks, if they hold the cells.
    legend : Legend or None
        For all of a data frame, the names behind the columns.
    native_array : ndarray or None
        The cells, if the C library and the CPU's kernels can read them in place.
    subtracted : ndarray or None
        For demeaned columns, the typical size of what they have lost, but whose rounding they keep.
    """

    shape: tuple[int, int]
    dtype: np.dtype[Any]
    device: "Device | None" = None
    chunks: "RowChunks | None" = None
    block_rows: int | None = None
    legend: Legend | None = None
    native_array: Array | None = None
    subtracted: Floats | None = None

    @abstractmethod
    def slice_rows(self, part: slice) -> "DesignMatrix":
        """Return a view of some rows."""

    @abstractmethod
    def slice_columns(self, part: slice) -> "DesignMatrix":
        """Return some columns."""

    @abstractmethod
    def to_numpy(self, rows: Integers | None = None) -> Array:
        """Return all rows or the listed ones. It may be the user's array, so do not write to it."""

    def take_rows(self, rows: Integers) -> "DesignMatrix":
        """Return the listed rows, which are not gathered until they are read."""
        return RowSubset(self, rows)

    def take_columns(self, columns: Integers) -> "DesignMatrix":
        """Return the listed columns, on the host. They may be a copy."""
        check_work_matrix(len(self), len(columns), "Use fewer rows, or a larger alpha")
        parts = runs(len(self), _COMBINED_CELLS // self.shape[1])
        return DenseMatrix(np.vstack([self.slice_rows(at).to_numpy()[:, columns] for at in parts]))

    def materialize(self, rows: Integers | None = None) -> Cells:
        """As `to_numpy`, but leave on a GPU what lies there or is computed there."""
        return self.to_numpy(rows)

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("A DesignMatrix is not an array. Call its to_numpy.")

    @property
    def size(self) -> int:
        """The number of cells."""
        return self.shape[0] * self.shape[1]

    @property
    def strides(self) -> tuple[int, ...]:
        """The bytes to the next row and to the next column, in what `materialize` returns."""
        return self.dtype.itemsize * self.shape[1], self.dtype.itemsize

    @property
    def raw(self) -> "DesignMatrix":
        """The matrix as it was given, before any feature map."""
        return self

    @property
    def entries_per_row(self) -> float:
        """The average number of cells that a row stores."""
        return self.shape[1]

    @functools.cached_property
    def max_harmless_shift(self) -> Floats:
        """For each column of mostly zeros, the shift that can be left to the constant term.

        That keeps its zeros. A larger shift may be close to its values, which would then cancel.
        """
        return np.zeros(self.shape[1])

    def compacted(self) -> "DesignMatrix":
        """Return the same values in each row, less any zeros that the kind can leave out."""
        return self

    def without_empty_columns(self) -> "tuple[Integers | None, DesignMatrix]":
        """Return the columns with entries and their matrix, if they are few. Else None and all."""
        return None, self

    def without_columns(self) -> "DesignMatrix":
        """Return a matrix of no columns, with the same rows and device."""
        return self.slice_columns(slice(0))

    def on_host(self) -> "DenseMatrix":
        """Return the matrix in a NumPy array."""
        return DenseMatrix(self.to_numpy(), self.legend)

    def new_output(
        self, shape: tuple[int, ...], dtype: np.dtype[Any], fill: Callable[[Cells], None]
    ) -> Array:
        """Return an array of the user's library, where the matrix lies. `fill` writes it."""
        fill(out := np.empty(shape, dtype))
        return out

    def count_nonzero(self) -> int:
        """Return the number of cells that are not 0."""
        return int(np.count_nonzero(self.to_numpy()))

    def nonzero_rows(self) -> Integers:
        """Return the rows in which a matrix of one column is not 0."""
        return np.flatnonzero(self.to_numpy())

    def mapped(self, make: "Callable[[DesignMatrix], DesignMatrix]", width: int) -> "DesignMatrix":
        """Return the `width` features that a function makes of any part of the rows."""
        return make(self)

    def row_bytes(self, row: int) -> bytes:
        """Return bytes that only equal rows share."""
        return self.to_numpy(np.array([row])).tobytes()

    def pieces_with(
        self, test: CellTest, step: int, columns: Integers | None = None
    ) -> Iterable[bool]:
        """Say of each run of `step` rows if it may have a cell that passes a test.

        A kind that can tell without `to_numpy` does so, which spares the caller the other runs.
        """
        return itertools.repeat(columns is None or len(columns) > 0, -(-len(self) // step))

    def pieces_not_orthogonal(
        self, vectors: Floats, scale: Floats, tolerance: float, step: int
    ) -> Iterable[bool]:
        """As `pieces_with`, for rows of the unshifted `design` and (k, n + 1) vectors.

        A row is orthogonal to one if their product is within `tolerance` of its terms' magnitudes.
        """
        return itertools.repeat(True, -(-len(self) // step))

    def column_blocks(self, most: int) -> Iterator[tuple[slice, "DesignMatrix"]]:
        """Yield runs of columns, of at most this many unless the kind takes no room for more."""
        return ((part, self.slice_columns(part)) for part in runs(self.shape[1], most))

    def row_differences(
        self, rows: Integers, origin: int | None, is_exact: bool = False
    ) -> Iterator[Differences]:
        """Yield the listed rows less the row `origin`, if there is one, in blocks of columns.

        Blocks are float64. If they have to be exact, they may have low words or another dtype.
        """
        most = max(_DIFFERENCE_CELLS // max(len(rows), 1), MIN_DIFFERENCE_COLUMNS)
        for part, block in self.column_blocks(most):
            yield dense_differences(part, block.to_numpy(), rows, origin, is_exact)

    def design(self, scale: Floats, shift: Floats) -> Floats:
        """Return ``[cells * scale - shift, 1]`` in float64."""
        n = self.shape[1]
        design = np.ones((len(self), n + 1))
        shifted(self.to_numpy(), scale[:n], shift[:n], out=design[:, :n])
        return design

    def combine_rows(self, factors: Any, scale: Floats, shift: Floats, remedy: str) -> Any:
        """Return a CSC array of factors times the `design`, such as its sums by group.

        The result is a NumPy array, or a CSR array if it is mostly zeros. A row without a factor
        may hold anything. `remedy` is for a result over the limit on memory.
        """
        from scipy.sparse import csc_array

        count, width = factors.shape[0], self.shape[1] + 1
        check_work_matrix(count, width, remedy)
        sums = np.zeros((count, width))
        if sums.size <= _MOST_CELLS_ADDED_WHOLE:
            # Blocks are long enough to pay for adding to all sums.
            for part in runs(len(self), max(_COMBINED_CELLS // width, count // 2)):
                sums += factors[:, part] @ self.slice_rows(part).design(scale, shift)
            return sums
        for part in runs(len(self), _COMBINED_CELLS // width):
            own = factors[:, part]
            seen, places = np.unique(own.indices, return_inverse=True)
            of_seen = csc_array((own.data, places, own.indptr), (len(seen), own.shape[1]))
            sums[seen] += of_seen @ self.slice_rows(part).design(scale, shift)
        return sums


class StoredMatrix(DesignMatrix):
    """A matrix whose cells lie in one array, dense or sparse."""

    @abstractmethod
    def transposed(self) -> "StoredMatrix":
        """Return the transpose."""

    @abstractmethod
    def squared(self) -> "StoredMatrix":
        """Return the square of each cell of a float64 matrix."""


class DenseMatrix(StoredMatrix):
    """A NumPy array of any dtype and layout."""

    def __init__(self, array: Array, legend: Legend | None = None) -> None:
        self.array, self.shape, self.dtype, self.legend = array, array.shape, array.dtype, legend
        self.native_array = array if self.dtype in NATIVE_DTYPES else None

    @property
    def strides(self) -> tuple[int, ...]:
        return self.array.strides

    def slice_rows(self, part: slice) -> "DenseMatrix":
        return DenseMatrix(self.array[part])

    def slice_columns(self, part: slice) -> "DenseMatrix":
        return DenseMatrix(self.array[:, part])

    def take_columns(self, columns: Integers) -> "DenseMatrix":
        # `take` is quicker, but would first copy an array of any other layout.
        array = self.array
        return DenseMatrix(
            array.take(columns, 1) if array.flags.c_contiguous else array[:, columns]
        )

    def to_numpy(self, rows: Integers | None = None) -> Array:
        if rows is None:
            return self.array
        # `take` is quicker, but would first copy an array of any other layout.
        return self.array.take(rows, axis=0) if self.array.flags.c_contiguous else self.array[rows]

    def on_host(self) -> "DenseMatrix":
        return self

    def pieces_with(
        self, test: CellTest, step: int, columns: Integers | None = None
    ) -> Iterator[bool]:
        for part in runs(len(self), step):
            cells = self.array[part, slice(None) if columns is None else columns]
            yield bool(CELL_TESTS[test](native(cells)).any())

    def transposed(self) -> "DenseMatrix":
        return DenseMatrix(self.array.T)

    def squared(self) -> "DenseMatrix":
        return DenseMatrix(np.square(self.array))


class RowSubset(DesignMatrix):
    """The `listed` rows of another matrix, such as a fold."""

    def __init__(self, whole: DesignMatrix, listed: Integers) -> None:
        self.whole, self.listed, self.device = whole, listed, whole.device
        self.shape, self.dtype = (len(listed), whole.shape[1]), whole.dtype

    def slice_rows(self, part: slice) -> "RowSubset":
        return RowSubset(self.whole, self.listed[part])

    def slice_columns(self, part: slice) -> "RowSubset":
        return RowSubset(self.whole.slice_columns(part), self.listed)

    def take_columns(self, columns: Integers) -> DesignMatrix:
        return self.whole.take_columns(columns).take_rows(self.listed)

    def to_numpy(self, rows: Integers | None = None) -> Array:
        return self.whole.to_numpy(self.listed if rows is None else self.listed[rows])

    def materialize(self, rows: Integers | None = None) -> Cells:
        return self.whole.materialize(self.listed if rows is None else self.listed[rows])


def dense_differences(
    columns: slice | Array, cells: Array, rows: Integers, origin: int | None, is_exact: bool
) -> Differences:
    """Return a block of `DesignMatrix.row_differences`, from all rows of its columns."""
    if is_exact or (cells.dtype.kind in "iu" and cells.itemsize == 8):
        exact = DoubleDouble.exactly(cells[rows])
        exact = exact if origin is None else exact - DoubleDouble.exactly(cells[origin])
        return Differences(columns, DenseMatrix(exact.high), exact.low)
    block = cells[rows].astype(np.float64, copy=False)
    if origin is not None:
        block -= cells[origin].astype(np.float64)
    return Differences(columns, DenseMatrix(block))
