"""`DeviceArray`, a view of cells on a GPU."""

import functools
import itertools
import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, NoReturn

import numpy as np

from fastreg._base.arrays import Array, Integers, runs

from . import array_kernels
from .cells import FAMILIES, Matrix
from .driver import Device, Memory

# A download of scattered cells takes this many at a time.
_GATHERED_CELLS = 1 << 22


class Tally(NamedTuple):
    """How many cells of each kind every piece of rows has."""

    non_zero: Integers
    not_finite: Integers
    negative: Integers


@dataclass(eq=False, slots=True)
class DeviceArray:
    """An array of any shape and strides. Indexing gives views, and `to_numpy` downloads.

    `owner` keeps the memory alive, and `original` is the user's array, if there is one.
    """

    gpu: Device
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]
    owner: object
    original: object = None

    @classmethod
    def over(
        cls, memory: Memory, shape: tuple[int, ...], dtype: np.dtype[Any], offset: int = 0
    ) -> "DeviceArray":
        """View memory as a C-ordered array."""
        strides = contiguous_strides(shape, dtype.itemsize)
        return cls(memory.device, memory.address + offset, shape, strides, dtype, memory)

    @classmethod
    def copy_of(cls, gpu: Device, array: Array) -> "DeviceArray":
        """Upload an array. What is broadcast stays so."""
        distinct = array[tuple(slice(None if stride else 1) for stride in array.strides)]
        return cls.over(gpu.upload(distinct), distinct.shape, array.dtype).broadcast_to(array.shape)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of cells."""
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        """The bytes per cell."""
        return self.dtype.itemsize

    @property
    def T(self) -> "DeviceArray":
        """The transposed view."""
        return replace(self, shape=self.shape[::-1], strides=self.strides[::-1])

    def as_column(self) -> "DeviceArray":
        """Return ``self[:, None]`` of a vector, several times as fast."""
        shape, strides = (*self.shape, 1), (*self.strides, 0)
        return DeviceArray(
            self.gpu, self.address, shape, strides, self.dtype, self.owner, self.original
        )

    @property
    def matrix(self) -> Matrix:
        """What a kernel needs to know of a two-dimensional array."""
        (down, across), family = self.strides, FAMILIES[self.dtype.kind]
        return Matrix(self.address, down, across, self.shape[1], self.itemsize, family)

    def __len__(self) -> int:
        return self.shape[0]

    def broadcast_to(self, shape: tuple[int, ...]) -> "DeviceArray":
        """Repeat the axes of length 1."""
        axes = zip(self.shape, self.strides, shape, strict=True)
        return replace(self, shape=shape, strides=tuple(s * (old == new) for old, s, new in axes))

    def __getitem__(self, index: Any) -> "DeviceArray":
        """Return a view by slices, new axes and places from 0 up, as NumPy does."""
        address, axes, kept = self.address, zip(self.shape, self.strides, strict=True), []
        for part in index if isinstance(index, tuple) else (index,):
            length, stride = (1, 0) if part is None else next(axes)
            if isinstance(taken := range(length)[slice(None) if part is None else part], int):
                address += taken * stride
            else:
                address += taken.start * stride if taken else 0
                kept.append((len(taken), stride * taken.step))
        shape, strides = zip(*kept, *axes, strict=True)
        return DeviceArray(self.gpu, address, shape, strides, self.dtype, self.owner, self.original)

    def _gather_layers(self, which: Integers) -> Array:
        """Download some matrices of a stack."""
        # In a matrix with a row at each byte, the number of a row is its offset.
        offsets = which[:, None] * self.strides[0] + np.arange(self.shape[1]) * self.strides[1]
        anywhere = replace(self, shape=(0, self.shape[2]), strides=(1, self.strides[2]))
        return anywhere._gather(offsets.ravel()).reshape(len(which), *self.shape[1:])

    def _gather(self, listed: Integers | None) -> Array:
        """Download all rows of a matrix, or the listed ones, through a buffer of bounded size."""
        out = np.empty((len(self if listed is None else listed), self.shape[1]), self.dtype)
        for part in runs(len(out), _GATHERED_CELLS // max(1, self.shape[1])):
            (out[part],) = (
                _gathered([self[part]], None) if listed is None else _gathered([self], listed[part])
            )
        return out

    @staticmethod
    def download_together(matrices: list["DeviceArray"]) -> list[Array]:
        """Download some small matrices that have the same number of rows, and wait only once."""
        return list(matrices[0].gpu.while_current(lambda: _gathered(matrices, None)))

    def _is_contiguous(self) -> bool:
        axes = zip(
            self.shape, self.strides, contiguous_strides(self.shape, self.itemsize), strict=True
        )
        return all(length == 1 or stride == expected for length, stride, expected in axes)

    def to_numpy(self, rows: Integers | None = None) -> Array:
        """Download the array, or the listed rows of a matrix, or such matrices of a stack."""
        if rows is not None:
            if len(rows) and not (rows.min() >= 0 and rows.max() < len(self)):
                raise IndexError(f"Rows must be from 0 to {len(self) - 1}.")
            rows = rows.astype(np.int64, copy=False)
            return self._gather(rows) if self.ndim == 2 else self._gather_layers(rows)
        if self._is_contiguous():
            return self.gpu.download(self.address, np.empty(self.shape, self.dtype))
        if self.ndim <= 2:
            return (self if self.ndim == 2 else self[:, None])._gather(None).reshape(self.shape)
        if self.ndim == 3:
            return self._gather_layers(np.arange(len(self)))
        return np.array([self[at].to_numpy() for at in range(len(self))])

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("A DeviceArray is not downloaded by itself. Call its to_numpy.")

    def tally(self, piece_rows: int, columns: Integers | None = None) -> Tally:
        """Count kinds of cell in each piece of rows of a matrix, over some columns or all."""
        listed = np.arange(self.shape[1]) if columns is None else columns
        counts = np.empty((-(-len(self) // piece_rows), array_kernels.KINDS), np.int64)
        out, places = self.gpu.allocate(counts.nbytes), self.gpu.upload(listed.astype(np.int64))
        arguments = self.matrix, len(self), places, len(listed), piece_rows, out
        array_kernels.tally.launch(self.gpu, (len(counts), 1), *arguments)
        return Tally(*self.gpu.download(out.address, counts).T)

    def log_total(self) -> float:
        """Return the sum of the logarithms of the positive cells of a column."""
        totals = np.empty(-(-len(self) // array_kernels.LOGGED_ROWS))
        out = self.gpu.allocate(totals.nbytes)
        array_kernels.add_logarithms.launch(self.gpu, (len(totals), 1), self.matrix, len(self), out)
        return float(self.gpu.download(out.address, totals).sum())

    def picked(self, rows: Integers) -> "DeviceArray":
        """Copy some rows of a matrix within the device, to a word per cell."""
        shape = len(rows), self.shape[1]
        out = self.gpu.allocate(8 * math.prod(shape))
        arguments = self.matrix, self.gpu.upload(rows.astype(np.int64)), True, len(rows), out
        array_kernels.gather.launch_threads(self.gpu, math.prod(shape), *arguments)
        return DeviceArray(self.gpu, out.address, shape, (8 * shape[1], 8), self.dtype, out)

    def __setitem__(self, part: slice, values: Array) -> None:
        """Upload some rows of a C-ordered array."""
        target = self[part]
        cells = np.broadcast_to(np.asarray(values, self.dtype), target.shape)
        self.gpu.write(target.address, cells)

    def differences(self, rows: Integers, origin: int | None) -> "DeviceArray":
        """Return some rows of a matrix in float64, less the row `origin` if there is one."""
        shape = len(rows), self.shape[1]
        out = self.gpu.allocate(8 * math.prod(shape))
        listed = self.gpu.upload(rows.astype(np.int64))
        arguments = self.matrix, listed, len(rows), -1 if origin is None else origin, out
        array_kernels.subtract_row.launch_threads(self.gpu, math.prod(shape), *arguments)
        return DeviceArray.over(out, shape, np.dtype(np.float64))

    def squared(self) -> "DeviceArray":
        """Return the squares of the cells of a matrix, in float64."""
        out = self.gpu.allocate(8 * self.size)
        array_kernels.square.launch_threads(self.gpu, self.size, self.matrix, len(self), out)
        return DeviceArray.over(out, self.shape, np.dtype(np.float64))


def _gathered(matrices: list[DeviceArray], listed: Integers | None) -> list[Array]:
    """Download all rows of some matrices, or the listed ones, in one copy."""
    gpu, count = matrices[0].gpu, len(matrices[0] if listed is None else listed)
    bounds = list(itertools.accumulate((count * m.shape[1] for m in matrices), initial=0))
    memory, rows = gpu.allocate(8 * bounds[-1]), 0 if listed is None else gpu.upload(listed)
    for matrix, start in zip(matrices, bounds, strict=False):
        arguments = matrix.matrix, rows, listed is not None, count, memory.address + 8 * start
        array_kernels.gather.launch_threads(gpu, count * matrix.shape[1], *arguments)
    words = gpu.download(memory.address, np.empty(bounds[-1], np.uint64))
    return [
        words[start:stop].astype(f"u{m.itemsize}").view(m.dtype).reshape(count, m.shape[1])
        for m, (start, stop) in zip(matrices, itertools.pairwise(bounds), strict=True)
    ]


@functools.lru_cache(maxsize=64)
def contiguous_strides(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    """Return the strides of a C-ordered array."""
    return tuple([itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape))])
