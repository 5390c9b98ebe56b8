"""The CUDA driver: memory, copies and launches.

All work goes to the legacy default stream of a device's primary context, which it shares with the
array libraries. So it runs in the order of the calls, and only downloads, large uploads and `wait`
block. Each method leaves the thread's current context as it was.
"""

import array
import contextlib
import ctypes
import functools
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
from cuda.bindings import driver as api

from fastreg._base.arrays import Array

# The legacy default stream has this number in the driver, in DLPack and in the array interface.
STREAM = 1

OLDEST_CAPABILITY = (7, 5)

# Freed work memory stays with fastreg up to this size, since allocating it anew is slow.
_KEPT_BYTES = 256 << 20

# A larger upload waits for the device, which is cheaper than a second copy on the host.
_MOST_QUEUED_BYTES = 1 << 20

# Where single precision is at most this many times as fast, the tensor cores have FP64 units.
_FULL_RATE_RATIO = 4

_NO_FORK = "A process that has used CUDA must start its workers by 'spawn', not by 'fork'."

Words: TypeAlias = "array.array[int]"
Method = TypeVar("Method", bound=Callable[..., Any])


class UnsupportedDevice(RuntimeError):
    """A GPU lacks something that fastreg needs."""


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call the driver and return its one result, if any."""
    returned = function(*arguments)
    if not (status := returned[0]):
        return returned[-1]
    if status == api.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise MemoryError(
            "CUDA has no memory left for fastreg's work arrays. Free some on the GPU, such as the "
            "cache of PyTorch or CuPy, or pass backend='cpu'."
        )
    is_forked = status == api.CUresult.CUDA_ERROR_NOT_INITIALIZED
    remedy = _NO_FORK if is_forked else "Check nvidia-smi."
    raise RuntimeError(f"CUDA's {function.__name__} failed with {status.name}. {remedy}")


def _address(cells: Array) -> int:
    """Return where a writable array in C order starts, sooner than ``cells.ctypes`` would."""
    return ctypes.addressof(ctypes.c_char.from_buffer(cells))  # type: ignore[arg-type]


def obstacle() -> str | None:
    """Return why the driver offers no device, or None if it offers one."""
    try:
        (status,) = api.cuInit(0)
    except (OSError, RuntimeError):
        return "No NVIDIA driver was found. Install it, or use a machine with an NVIDIA GPU."
    if status == api.CUresult.CUDA_ERROR_NO_DEVICE:
        return "The NVIDIA driver finds no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES."
    if status != api.CUresult.CUDA_SUCCESS:
        return f"The NVIDIA driver does not start ({status.name}). Check nvidia-smi. {_NO_FORK}"
    supported = _call(api.cuDriverGetVersion) // 1000
    if supported < (installed := api.CUDA_VERSION // 1000):
        return (
            f"The NVIDIA driver supports CUDA {supported}, but the packages are for CUDA "
            f"{installed}. Update the driver, or install fastreg's cu12 extra for CUDA 12."
        )
    return None


class _Entered(threading.local):
    """The device whose context a method of this thread has made current."""

    device: "Device | None" = None


_entered = _Entered()


def _in_context(method: Method) -> Method:
    @functools.wraps(method)
    def wrapper(device: "Device", *arguments: Any) -> Any:
        if _entered.device is device:
            return method(device, *arguments)
        return device.while_current(method, device, *arguments)

    return cast(Method, wrapper)


class Memory:
    """Bytes on a device, which are freed after the work that was queued while this object lived."""

    __slots__ = "_whole", "address", "device", "size"

    def __init__(self, device: "Device", address: int, size: int, whole: object = None) -> None:
        self.device, self.address, self.size, self._whole = device, address, size, whole

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if self._whole is None and not is_finalizing():
            self.device.free(self.address)

    def after(self, offset: int) -> "Memory":
        """Return a view of all but the first bytes."""
        return Memory(self.device, self.address + offset, self.size - offset, self)

    def __index__(self) -> int:
        return self.address


class PinnedBuffer:
    """Host memory that a device can read while the host goes on."""

    def __init__(self, address: int, size: int, last_copy: Any) -> None:
        self.address, self.size, self.last_copy = address, size, last_copy

    @property
    def __array_interface__(self) -> dict[str, Any]:
        return {"data": (self.address, False), "shape": (self.size,), "typestr": "|u1"}


class Device:
    """One GPU. Get it from `device_at`."""

    def __init__(self, ordinal: int) -> None:
        self.ordinal, self._handle = ordinal, _call(api.cuDeviceGet, ordinal)
        self.name = _call(api.cuDeviceGetName, 256, self._handle).partition(b"\0")[0].decode()
        major, minor = (
            self._attribute(f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR")
        )
        self.capability = major, minor
        if self.capability < OLDEST_CAPABILITY:
            raise UnsupportedDevice(
                f"{self} is not supported: fastreg needs compute capability 7.5 or later. "
                "Pass host arrays, and backend='cpu'."
            )
        self.processors = self._attribute("MULTIPROCESSOR_COUNT")
        ratio = self._attribute("SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO")
        self.has_fp64_tensor_cores = major >= 8 and ratio <= _FULL_RATE_RATIO
        self.context = _call(api.cuDevicePrimaryCtxRetain, self._handle)
        # Fractional GPUs and Windows' TCC mode have no pools.
        self._pool = self._new_pool() if self._attribute("MEMORY_POOLS_SUPPORTED") else None
        self._unread: list[Array] = []
        self._spare_buffers: list[PinnedBuffer] = []

    def __str__(self) -> str:
        return f"GPU {self.ordinal} ({self.name})"

    def _attribute(self, name: str) -> int:
        attribute = getattr(api.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(_call(api.cuDeviceGetAttribute, attribute, self._handle))

    @_in_context
    def _new_pool(self) -> Any:
        """Make a pool of fastreg's own, so that no setting of the default one has to change."""
        properties = api.CUmemPoolProps()
        properties.allocType = api.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        properties.location.type = api.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        properties.location.id = self.ordinal
        pool = _call(api.cuMemPoolCreate, properties)
        threshold = api.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
        _call(api.cuMemPoolSetAttribute, pool, threshold, api.cuuint64_t(_KEPT_BYTES))
        return pool

    def while_current(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call code that needs the device to be current, or calls enough methods to gain by it."""
        if (outer := _entered.device) is self:
            return function(*arguments)
        _call(api.cuCtxPushCurrent, self.context)
        try:
            _entered.device = self
            return function(*arguments)
        finally:
            _entered.device = outer
            api.cuCtxPopCurrent()

    @_in_context
    def allocate(self, size: int) -> Memory:
        """Return memory that is not initialised."""
        if self._pool is None:
            address = _call(api.cuMemAlloc, max(size, 1))
        else:
            address = _call(api.cuMemAllocFromPoolAsync, max(size, 1), self._pool, STREAM)
        return Memory(self, int(address), size)

    def free(self, address: int) -> None:
        """Free memory. Errors are ignored, since after a fork or a fault none can be mended."""
        try:
            self.while_current(self._free, address)
        except RuntimeError:
            pass

    def _free(self, address: int) -> None:
        if self._pool is None:
            self.wait()
            _call(api.cuMemFree, address)
        else:
            _call(api.cuMemFreeAsync, address, STREAM)

    @_in_context
    def zeros(self, words: int) -> Memory:
        """Return 8-byte words of zeros."""
        memory = self.allocate(8 * words)
        _call(api.cuMemsetD32Async, memory.address, 0, 2 * words, STREAM)
        return memory

    @_in_context
    def write(self, address: int, values: Array) -> None:
        """Copy an array in C order. The caller may change it once this returns."""
        if values.nbytes > _MOST_QUEUED_BYTES:
            cells = np.ascontiguousarray(values)
            _call(api.cuMemcpyHtoD, address, cells.ctypes.data, cells.nbytes)
        elif values.size:
            # A queued copy may read its source late, so it gets its own until the next wait.
            cells = np.array(values, order="C")
            _call(api.cuMemcpyHtoDAsync, address, _address(cells), cells.nbytes, STREAM)
            self._unread.append(cells)

    @_in_context
    def upload(self, values: Array) -> Memory:
        """As `write`, to new memory."""
        memory = self.allocate(values.nbytes)
        self.write(memory.address, values)
        return memory

    def _after_queued_work(self, function: Callable[..., Any], *arguments: Any) -> None:
        """Make a call that waits, and let go of the sources of the copies before it."""
        unread, self._unread = self._unread, []
        _call(function, *arguments)
        del unread

    @_in_context
    def download(self, address: int, out: Array) -> Array:
        """Wait for all queued work, then fill an array in C order and return it."""
        if out.size:
            # Given an array of one cell, the bindings would take its value for the address.
            self._after_queued_work(api.cuMemcpyDtoH, _address(out), address, out.nbytes)
        return out

    @_in_context
    def wait(self) -> None:
        """Wait for all queued work."""
        self._after_queued_work(api.cuStreamSynchronize, STREAM)

    @_in_context
    def _buffer_of(self, size: int) -> PinnedBuffer:
        with contextlib.suppress(IndexError):
            if (spare := self._spare_buffers.pop()).size >= size:
                return spare
            self.wait()
            _call(api.cuMemFreeHost, spare.address)
            _call(api.cuEventDestroy, spare.last_copy)
        event = _call(api.cuEventCreate, api.CUevent_flags.CU_EVENT_DISABLE_TIMING)
        return PinnedBuffer(int(_call(api.cuMemHostAlloc, size, 0)), size, event)

    @contextlib.contextmanager
    def pinned(self, size: int) -> Iterator[PinnedBuffer]:
        """Lend a buffer of at least this size. It is kept afterwards, since pinning is slow."""
        buffer = self._buffer_of(size)
        try:
            yield buffer
        finally:
            self._spare_buffers.append(buffer)

    @_in_context
    def bytes_of(self, buffer: PinnedBuffer) -> Array:
        """Wait until the device has read a buffer, and return it for writing."""
        _call(api.cuEventSynchronize, buffer.last_copy)
        return np.asarray(buffer)

    @_in_context
    def send(self, buffer: PinnedBuffer, size: int) -> Memory:
        """Queue a copy of the start of a buffer."""
        memory = self.allocate(size)
        _call(api.cuMemcpyHtoDAsync, memory.address, buffer.address, size, STREAM)
        _call(api.cuEventRecord, buffer.last_copy, STREAM)
        return memory

    @_in_context
    def load(self, cubin: bytes, name: str, threads: int) -> tuple[Any, int]:
        """Return a function for `launch`, and how many of its blocks the device runs at once."""
        function = _call(api.cuModuleGetFunction, _call(api.cuModuleLoadData, cubin), name.encode())
        blocks = _call(api.cuOccupancyMaxActiveBlocksPerMultiprocessor, function, threads, 0)
        return function, blocks * self.processors

    def launch(self, function: Any, grid: tuple[int, int], threads: int, pointers: int) -> None:
        """Queue a kernel `while_current`, given where the `pointers_into` its arguments lie."""
        _call(api.cuLaunchKernel, function, *grid, 1, threads, 1, 1, 0, STREAM, pointers, 0)


def pointers_into(words: Words) -> Words:
    """Return the address of each of a kernel's arguments, which are all 8 bytes long."""
    first, count = words.buffer_info()
    return array.array("Q", range(first, first + 8 * count, 8))


@functools.cache
def device_at(ordinal: int) -> Device:
    """Return a device by its number."""
    return Device(ordinal)


def current_device() -> Device:
    """Return the device that the thread last selected in any library, or else the first."""
    status, handle = api.cuCtxGetDevice()
    return device_at(int(handle) if status == api.CUresult.CUDA_SUCCESS else 0)


def device_holding(address: int) -> Device:
    """Return the device that some memory belongs to."""
    attribute = api.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    return device_at(int(_call(api.cuPointerGetAttribute, attribute, address)))
