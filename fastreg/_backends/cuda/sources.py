"""Bringing rows to the kernels. Those on a GPU are read in place, and others are streamed."""

import itertools
import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from fastreg._backends.cuda.runtime.arrays import DeviceArray
from fastreg._backends.cuda.runtime.cells import NO_CELLS, Matrix
from fastreg._backends.cuda.runtime.driver import Device, Memory, PinnedBuffer, current_device
from fastreg._backends.cuda.runtime.language import Doubles
from fastreg._backends.cuda.runtime.recording import Queue
from fastreg._base.arrays import Array, Integers, runs
from fastreg._data.dtypes import native, native_dtype
from fastreg._data.kinds.device import DeviceMatrix
from fastreg._data.matrix import Cells, DesignMatrix
from fastreg._data.rows import Rows
from fastreg._data.shift_scale import ShiftScale

from . import scaling_table, tuning

# Each array of a streamed block starts at a multiple of this.
_ALIGNMENT = 256


class DeviceRows(NamedTuple):
    """Rows on a device, as the columns ``[X, 1, Y, weights, 0]``.

    `scaling` is their `scaling_table`. Constant columns read the 8 bytes at the address `zero`.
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


def row_alignment(x: DesignMatrix) -> int:
    """Return the alignment of both ends of each row, up to 16 bytes, or 1 if rows have gaps."""
    if not isinstance(x, DeviceMatrix) or x.array.strides[1] != x.dtype.itemsize:
        return 1
    return math.gcd(x.array.address, x.array.strides[0], x.shape[1] * x.dtype.itemsize, 16)


def on_device(gpu: Device, cells: Cells) -> DeviceArray:
    """Return an array on a device, where it may already be."""
    return DeviceArray.copy_of(gpu, native(cells)) if isinstance(cells, np.ndarray) else cells


def resident_arrays(rows: Rows) -> list[DeviceArray] | None:
    """Return X, y and any weights, if kernels can read all of them where they lie."""
    x, y, weights = rows
    if not (type(x) is DeviceMatrix and type(y) is DeviceMatrix):
        return None
    if weights is None:
        return [x.array, y.array]
    return [x.array, y.array, weights.array] if type(weights) is DeviceMatrix else None


class Feed:
    """The rows of a pass, their scaling, and the queue of the device that they go to."""

    def __init__(self, queue: Queue, rows: Rows, table: Memory, weight_scale: float = 1.0) -> None:
        """Take some memory that starts with their scaling table."""
        self.queue, self.gpu, self.rows = queue, table.device, rows
        zero = table.address + 8 * (scaling_table.words_for(rows.width) - 1)
        self._scaling = table, zero, weight_scale

    @classmethod
    def of(cls, rows: Rows, scaling: ShiftScale) -> "Feed":
        """Upload a scaling."""
        table = np.zeros(scaling_table.words_for(rows.width))
        scaling_table.fill(table, scaling, rows.x.shape[1])
        gpu = rows.device or current_device()
        return cls(gpu, rows, gpu.upload(table), scaling.weight_scale)

    @property
    def by_columns(self) -> bool:
        """Whether neighbours in memory mostly share a column, not a row."""
        return lies_by_columns(self.rows)

    def _source(self, arrays: list[DeviceArray]) -> DeviceRows:
        """Describe arrays by address. The caller must hold them until its kernels are queued."""
        x, y, weights, *_ = *(array.matrix for array in arrays), NO_CELLS
        return DeviceRows(len(arrays[0]), x, y, weights, *self._scaling)

    def blocks(
        self, order: Integers | None = None, output_bytes: int = 0
    ) -> Iterator[tuple[slice, DeviceRows]]:
        """Yield rows that kernels can read until the next are taken, and which part they are.

        Arrays on a GPU come all at once, and as they are. Of other rows, the parts of `order` come
        if there is one, and so few at a time that `output_bytes` for each would fit too.
        """
        rows, count = self.rows, len(self.rows.x if order is None else order)
        if resident := resident_arrays(rows):
            yield slice(0, count), self._source(resident)
            return
        matrices = [m for m in (rows if order is None else rows.take_rows(order)) if m is not None]
        if rows.device or rows.is_mapped:  # They are gathered or made there.
            for part in runs(count, tuning.PICKED_BYTES // (8 * rows.width + output_bytes)):
                made = (matrix.slice_rows(part).materialize() for matrix in matrices)
                held = [on_device(self.gpu, cells) for cells in made]
                yield part, self._source(held)
            return
        row_bytes = sum(own.shape[1] * native_dtype(own.dtype).itemsize for own in matrices)
        parts = runs(count, tuning.STREAMED_BYTES // (row_bytes + output_bytes))
        size = max(tuning.STREAMED_BYTES, row_bytes) + len(rows) * _ALIGNMENT
        # The host fills one buffer while the device reads the other.
        with self.gpu.pinned(size) as one, self.gpu.pinned(size) as other:
            for part, buffer in zip(parts, itertools.cycle((one, other))):
                arrays = [matrix.slice_rows(part).to_numpy() for matrix in matrices]
                held = self._send(buffer, arrays)
                yield part, self._source(held)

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
