"""`DeviceMatrix`, for cells on a GPU. Importing this loads NVIDIA's packages."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fastreg._backends.cuda.runtime.arrays import DeviceArray
from fastreg._backends.cuda.runtime.driver import Device
from fastreg._backends.cuda.runtime.exchange import new_array
from fastreg._base.arrays import Array, Integers, runs
from fastreg._data.matrix import MIN_DIFFERENCE_COLUMNS, Cells, CellTest, Differences, StoredMatrix

# Each block of differences sends its products to the host, so blocks are far larger than there.
_DIFFERENCE_CELLS = 1 << 24

# Cells are counted in pieces of this many rows, which are enough to keep a GPU busy.
_COUNTED_ROWS = 1 << 13


class DeviceMatrix(StoredMatrix):
    """A two-dimensional `DeviceArray`."""

    device: Device

    def __init__(self, array: DeviceArray) -> None:
        self.array, self.dtype, self.device = array, array.dtype, array.gpu
        self.shape = array.shape[0], array.shape[1]

    @property
    def strides(self) -> tuple[int, ...]:
        return self.array.strides

    def slice_rows(self, part: slice) -> "DeviceMatrix":
        return DeviceMatrix(self.array[part])

    def slice_columns(self, part: slice) -> "DeviceMatrix":
        return DeviceMatrix(self.array[:, part])

    def to_numpy(self, rows: Integers | None = None) -> Array:
        return self.array.to_numpy(rows)

    def materialize(self, rows: Integers | None = None) -> DeviceArray:
        return self.array if rows is None else self.array.picked(rows)

    def new_output(
        self, shape: tuple[int, ...], dtype: np.dtype[Any], fill: Callable[[Cells], None]
    ) -> Any:
        return new_array(self.array, shape, dtype, fill)

    def count_nonzero(self) -> int:
        return int(self.array.tally(_COUNTED_ROWS).non_zero.sum())

    def pieces_with(self, test: CellTest, step: int, columns: Integers | None = None) -> Array:
        counts: Integers = getattr(self.array.tally(step, columns), test)
        return counts > 0

    def row_differences(
        self, rows: Integers, origin: int | None, is_exact: bool = False
    ) -> Iterator[Differences]:
        """Yield blocks on the GPU, unless they have to be exact."""
        if is_exact or len(rows) == 0:
            yield from super().row_differences(rows, origin, is_exact)
            return
        most = max(_DIFFERENCE_CELLS // len(rows), MIN_DIFFERENCE_COLUMNS)
        for part in runs(self.shape[1], most):
            yield Differences(part, DeviceMatrix(self.array[:, part].differences(rows, origin)))

    def transposed(self) -> "DeviceMatrix":
        return DeviceMatrix(self.array.T)

    def squared(self) -> "DeviceMatrix":
        return DeviceMatrix(self.array.squared())
