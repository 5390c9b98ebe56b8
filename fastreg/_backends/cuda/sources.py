"""Bringing rows to the kernels. Those on a GPU are read in place, and others are streamed."""

import itertools
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from fastreg._backends.cuda.runtime.arrays import DeviceArray
from fastreg._backends.cuda.runtime.cells import Matrix
from fastreg._backends.cuda.runtime.driver import Device, PinnedBuffer, current_device
from fastreg._backends.cuda.runtime.language import Doubles
from fastreg._base.arrays import Array, Integers
from fastreg._data.mapped import Mapped
from fastreg._data.rows import Rows, native, native_dtype
from fastreg._data.shift_scale import ShiftScale
from fastreg._data.subset import pick

from . import tuning

_NO_CELLS = Matrix(0, 0, 0, 0, 0, 0)

# Each array of a streamed block starts at a multiple of this.
_ALIGNMENT = 256


class DeviceRows(NamedTuple):
    """Rows on a device, as the columns ``[X, 1, Y, weights, 0]``.

    `scaling` has a scale and a shift for each. Constant columns are all shift, and read the 8 bytes
    at the address `zero`.
    """

    rows: int
    x: Matrix
    y: Matrix
    weights: Matrix
    scaling: Doubles
    zero: int
    weight_scale: float


def lies_by_columns(rows: Rows) -> bool:
    """Return whether neighbours in memory mostly share a column, not a row."""
    down, across = (rows.x if rows.x.shape[1] >= rows.y.shape[1] else rows.y).strides
    return abs(down) < abs(across)


def on_device(gpu: Device, array: Any) -> DeviceArray:
    """Return a block of cells or of features on a device, where it may already be."""
    array = array.block() if isinstance(array, Mapped) else array
    if isinstance(array, DeviceArray):
        return array
    return DeviceArray.copy_of(gpu, native(np.asarray(array)))


class Feed:
    """The rows of a pass, in a frame, and the device that they go to."""

    def __init__(self, rows: Rows, scaling: ShiftScale) -> None:
        self.gpu: Device = rows.gpu or current_device()
        self.rows = rows
        self.by_columns = lies_by_columns(rows)
        pairs = np.zeros((rows.width + 2, 2))
        pairs[: rows.width, 0], pairs[: rows.width, 1] = scaling.scale, scaling.shift
        pairs[rows.x.shape[1]], pairs[rows.width] = (0.0, -1.0), (1.0, 0.0)
        table = self.gpu.upload(pairs)
        self._scaling = table, table.address + table.size - 8, scaling.weight_scale

    def _source(self, x: Any, y: Any, weights: Any = None) -> DeviceRows:
        weight_cells = _NO_CELLS if weights is None else weights.matrix
        return DeviceRows(len(x), x.matrix, y.matrix, weight_cells, *self._scaling)

    def blocks(
        self, order: Integers | None = None, output_bytes: int = 0
    ) -> Iterator[tuple[slice, DeviceRows]]:
        """Yield rows that kernels can read until the next are taken, and which part they are.

        Arrays on a GPU come all at once, and as they are. Of other rows, the parts of `order` come
        if there is one, and so few at a time that `output_bytes` for each would fit too.
        """
        rows, count = self.rows, len(self.rows.x if order is None else order)
        if isinstance(rows.x, DeviceArray) and not rows.is_mapped:
            yield slice(0, count), self._source(*rows)
            return
        if rows.gpu or rows.is_mapped:  # They are picked or made there.
            step = max(1, tuning.PICKED_BYTES // (8 * rows.width + output_bytes))
            listed = rows if order is None else pick(rows, order)
            for part in (slice(first, first + step) for first in range(0, count, step)):
                made = [on_device(self.gpu, a) for a in listed.part(part) if a is not None]
                yield part, self._source(*made)
            return
        arrays = [array for array in rows if array is not None]
        row_bytes = sum(array.shape[1] * native_dtype(array.dtype).itemsize for array in arrays)
        step = max(1, tuning.STREAMED_BYTES // (row_bytes + output_bytes))
        size = max(tuning.STREAMED_BYTES, row_bytes) + len(rows) * _ALIGNMENT
        # The host fills one buffer while the device reads the other.
        with self.gpu.pinned(size) as one, self.gpu.pinned(size) as other:
            for first, buffer in zip(range(0, count, step), itertools.cycle((one, other))):
                part = slice(first, min(first + step, count))
                which = part if order is None else order[part]
                sent = self._send(buffer, [array[which] for array in arrays])
                yield part, self._source(*sent)

    def _send(self, buffer: PinnedBuffer, arrays: list[Array]) -> list[DeviceArray]:
        """Copy arrays side by side into a buffer, and queue its upload."""
        room, end, copies = self.gpu.bytes_of(buffer), 0, []
        order: Literal["C", "F"] = "F" if self.by_columns else "C"
        for array in arrays:
            start, dtype = -(-end // _ALIGNMENT) * _ALIGNMENT, native_dtype(array.dtype)
            copy: Array = np.ndarray(array.shape, dtype, room, start, order=order)
            with np.errstate(over="ignore"):
                copy[...] = array
            copies.append((start, copy))
            end = start + copy.nbytes
        memory = self.gpu.send(buffer, end)
        return [
            DeviceArray(self.gpu, memory.address + at, copy.shape, copy.strides, copy.dtype, memory)
            for at, copy in copies
        ]
