"""Python in the place of `fastreg._backends.cuda.runtime.instructions`."""

import collections
import ctypes
import ctypes.util
import threading

import numpy as np

WARP = 32

# The simulator's set-up fills this with the emulated driver's memory.
allocations = {}


class Pointer:
    """Refuses any index outside the array that it points into, negative ones included."""

    def __init__(self, cells, offset=0):
        self.cells, self.offset = cells, offset

    def _place(self, index):
        if not 0 <= self.offset + index < len(self.cells):
            raise IndexError(f"cell {self.offset + index} of {len(self.cells)}")
        return self.offset + index

    def __getitem__(self, index):
        return self.cells[self._place(index)].item()

    def __setitem__(self, index, value):
        self.cells[self._place(index)] = value


def pointer_at(address, dtype):
    for allocation in allocations.values():
        if 0 <= (offset := address - allocation.address) < allocation.size:
            size = np.dtype(dtype).itemsize
            assert offset % size == 0
            return Pointer(
                np.ndarray(allocation.size // size, dtype, allocation.room, allocation.offset),
                offset // size,
            )
    return Pointer([])


pointer_to = Pointer


def advance(pointer, cells):
    return Pointer(pointer.cells, pointer.offset + cells)


def small(value):
    assert -(2**31) <= value < 2**31
    return value


afresh, as_one_term, divide = small, int, divmod


def _loader(dtype):
    return lambda address: pointer_at(address, dtype)[0]


def _reinterpreter(given, wanted):
    return lambda value: np.array(value).astype(given).view(wanted).item()


load_8_bytes, load_4_bytes, load_2_bytes, load_1_byte = map(_loader, ("i8", "u4", "u2", "u1"))
bits_of, from_float64_bits = _reinterpreter("f8", "i8"), _reinterpreter("i8", "f8")
from_float32_bits, from_float16_bits = _reinterpreter("u4", "f4"), _reinterpreter("u2", "f2")


def load_16_bytes(address):
    assert address % 16 == 0
    return load_8_bytes(address), load_8_bytes(address + 8)


def prefetch(address):
    load_1_byte(address)
    return address


def rounded_product(a, b):
    return a * b


multiply_add = ctypes.PYFUNCTYPE(*[ctypes.c_double] * 4)(
    ("fma", ctypes.CDLL(ctypes.util.find_library("m")))
)

_warps = collections.defaultdict(
    lambda: (threading.Barrier(WARP), np.empty((4, 16)), np.empty((4, 8)))
)
_warps_lock = threading.Lock()


def add_tensor_product(left, right, sums):
    warp, lane = divmod(threading.current_thread().threadIdx.x, WARP)
    with _warps_lock:
        barrier, lefts, rights = _warps[warp]
    group, row = divmod(lane, 4)
    lefts[row, group::8], rights[row, group] = left, right
    barrier.wait(60)
    products = lefts[:, group::8].T @ rights[:, 2 * row : 2 * row + 2]
    barrier.wait(60)
    return tuple((sums + products.ravel()).tolist())


add_tensor_product_in_halves = add_tensor_product
