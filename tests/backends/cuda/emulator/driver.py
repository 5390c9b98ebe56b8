"""The functions of the CUDA driver that fastreg and Numba's arrays use.

It is as unforgiving as a real one may be. Queued work runs only once something waits for it, even
the reading of a queued copy's source. New and freed memory holds NaN, and each launch runs its
blocks in the opposite order to the last.
"""

import collections
import ctypes
import inspect
import itertools
import threading
from dataclasses import dataclass

import numpy as np
from cuda.bindings import driver as api

Status, Attribute = api.CUresult, api.CUdevice_attribute

_GUARD_BYTES = 256
_JUNK = 0xFF
_FREED_KEPT = 64
_PROCESSORS = 2


@dataclass
class Model:
    name: str
    capability: tuple
    single_to_double_ratio: int
    has_pools: bool = True


HOPPER, AMPERE, CONSUMER = range(3)
MODELS = [Model("Emulated sm_90", (9, 0), 2), Model("Emulated sm_80", (8, 0), 2)]
MODELS.append(Model("Emulated sm_89", (8, 9), 64))


class DriverError(Exception):
    """A status that a real driver would return too."""


def cells_at(address, size):
    return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))


def _write(pointer, value, kind=ctypes.c_uint64):
    kind.from_address(pointer).value = value


class Short(int):
    """Marks an argument of 32 bits, whose upper half is junk."""


class Allocation:
    def __init__(self, device, size):
        self.device, self.size = device, size
        self.room = np.full(size + 3 * _GUARD_BYTES, _JUNK, np.uint8)
        self.offset = _GUARD_BYTES + -self.room.ctypes.data % _GUARD_BYTES
        self.address = self.room.ctypes.data + self.offset

    def release(self):
        self.room[self.offset : self.offset + self.size] = _JUNK
        assert (self.room == _JUNK).all(), "Something was written next to an allocation."


class Driver:
    """Besides the driver's functions, this keeps `counts` of what a test may want to limit."""

    def __init__(self):
        self.kernels, self.faults, self.counts = [], [], collections.Counter()
        self.allocations, self.pinned = {}, {}
        self.bytes_in_use, self.memory_limit, self.version = 0, np.inf, api.CUDA_VERSION
        self._freed = collections.deque(maxlen=_FREED_KEPT)
        self._streams, self._events = collections.defaultdict(collections.deque), {}
        self._handles, self._orders = itertools.count(1000), itertools.cycle((False, True))
        self._thread, self._lock, self._signatures = threading.local(), threading.RLock(), {}

    def handle(self, name, arguments):
        """Take a call from libcuda.c. A mistake of the caller's also goes to `faults`."""
        with self._lock:
            try:
                function = getattr(self, name.decode())
                if name not in self._signatures:
                    parameters = inspect.signature(function).parameters.values()
                    masks = [2**32 - 1 if p.annotation is Short else -1 for p in parameters]
                    self._signatures[name] = masks
                function(*(arguments[at] & mask for at, mask in enumerate(self._signatures[name])))
            except DriverError as error:
                return int(error.args[0])
            except BaseException as error:
                self.faults.append(error)
                return int(Status.CUDA_ERROR_UNKNOWN)
        return 0

    # Devices and contexts. The handle of a context is that of its device plus 1.

    @property
    def contexts(self):
        """The calling thread's stack."""
        return vars(self._thread).setdefault("contexts", [])

    @property
    def device(self):
        if not self.contexts:
            raise DriverError(Status.CUDA_ERROR_INVALID_CONTEXT)
        return self.contexts[-1] - 1

    def cuInit(self):
        pass

    def cuDriverGetVersion(self, out):
        _write(out, self.version, ctypes.c_int)

    def cuDeviceGetCount(self, out):
        _write(out, len(MODELS), ctypes.c_int)

    def cuDeviceGet(self, out, ordinal: Short):
        if ordinal >= len(MODELS):
            raise DriverError(Status.CUDA_ERROR_INVALID_DEVICE)
        _write(out, ordinal, ctypes.c_int)

    def cuDeviceGetName(self, out, _, device: Short):
        name = MODELS[device].name.encode() + b"\0"
        ctypes.memmove(out, name, len(name))

    def cuDeviceGetUuid(self, out, device: Short):
        ctypes.memset(out, device, 16)

    def cuDeviceGetAttribute(self, out, attribute: Short, device: Short):
        model = MODELS[device]
        values = {
            "COMPUTE_CAPABILITY_MAJOR": model.capability[0],
            "COMPUTE_CAPABILITY_MINOR": model.capability[1],
            "SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO": model.single_to_double_ratio,
            "MULTIPROCESSOR_COUNT": _PROCESSORS,
            "MEMORY_POOLS_SUPPORTED": model.has_pools,
        }
        _write(
            out,
            values[Attribute(attribute).name.removeprefix("CU_DEVICE_ATTRIBUTE_")],
            ctypes.c_int,
        )

    def cuDevicePrimaryCtxRetain(self, out, device: Short):
        _write(out, device + 1)

    def cuDevicePrimaryCtxRelease(self):
        pass

    def cuCtxPushCurrent(self, context):
        self.contexts.append(context)

    def cuCtxPopCurrent(self, out):
        context = self.contexts.pop()
        if out:
            _write(out, context)

    def cuCtxSetCurrent(self, context):
        self.contexts[-1:] = [context] if context else []

    def cuCtxGetCurrent(self, out):
        _write(out, self.contexts[-1] if self.contexts else 0)

    def cuCtxGetDevice(self, out):
        _write(out, self.device, ctypes.c_int)

    # Streams and events. No stream waits for the default one by itself, nor that for any other.

    def queue(self, stream):
        return self._streams[stream if stream > 2 else ("default", self.device)]

    @staticmethod
    def _run(queue, until=lambda: False):
        while queue and not until():
            queue.popleft()()

    def cuStreamCreate(self, out):
        _write(out, next(self._handles))

    cuEventCreate = cuMemPoolCreate = cuStreamCreate

    def cuStreamGetCtx(self, stream, out):
        _write(out, self.device + 1)

    def cuStreamSynchronize(self, stream):
        self.counts["waits"] += 1
        self._run(self.queue(stream))

    def cuEventRecord(self, event, stream):
        queue, reached = self.queue(stream), threading.Event()
        queue.append(reached.set)
        self._events[event] = lambda: self._run(queue, reached.is_set)

    def cuStreamWaitEvent(self, stream, event):
        self.queue(stream).append(self._events[event])

    def cuEventSynchronize(self, event):
        self._events.get(event, lambda: None)()

    def cuEventDestroy(self, event):
        self._events.pop(event, None)

    # Memory.

    def _allocation_of(self, address, size=1):
        for allocation in self.allocations.values():
            if allocation.address <= address <= allocation.address + allocation.size - size:
                return allocation
        raise DriverError(Status.CUDA_ERROR_INVALID_VALUE)

    def _device_cells(self, address, size):
        assert self._allocation_of(address, size).device == self.device
        return cells_at(address, size)

    def cuMemPoolSetAttribute(self):
        pass

    def cuMemAlloc(self, out, size):
        if size == 0:
            raise DriverError(Status.CUDA_ERROR_INVALID_VALUE)
        self.bytes_in_use += size
        if self.bytes_in_use > self.memory_limit:
            self.bytes_in_use -= size
            raise DriverError(Status.CUDA_ERROR_OUT_OF_MEMORY)
        allocation = Allocation(self.device, size)
        self.allocations[allocation.address] = allocation
        allocation.could_be_pooled = MODELS[self.device].has_pools
        _write(out, allocation.address)

    def cuMemAllocFromPoolAsync(self, out, size):
        assert MODELS[self.device].has_pools
        self.cuMemAlloc(out, size)

    def cuMemFreeAsync(self, address, stream):
        assert self.allocations[address].could_be_pooled

        def free():
            self._freed.append(self.allocations.pop(address))
            self._freed[-1].release()

        self.bytes_in_use -= self.allocations[address].size
        self.queue(stream).append(free)

    def cuMemFree(self, address):
        self._streams["default", self.allocations[address].device].append(
            lambda: self.allocations.pop(address).release()
        )
        self.bytes_in_use -= self.allocations[address].size

    def cuMemGetInfo(self, free, total):
        _write(free, 1 << 30)
        _write(total, 1 << 30)

    def cuMemHostAlloc(self, out, size):
        cells = np.empty(size, np.uint8)
        self.pinned[cells.ctypes.data] = cells
        _write(out, cells.ctypes.data)

    def cuMemFreeHost(self, address):
        self.pinned.pop(address)[:] = _JUNK

    def cuPointerGetAttribute(self, out, attribute: Short, address):
        assert attribute == api.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
        _write(out, self._allocation_of(address).device, ctypes.c_int)

    def cuMemsetD32Async(self, address, value: Short, count, stream):
        cells = self._device_cells(address, 4 * count).view(np.uint32)
        self.queue(stream).append(lambda: cells.fill(value))

    def cuMemcpyHtoDAsync(self, address, source, size, stream):
        cells, is_pinned = self._device_cells(address, size), source in self.pinned
        sent = self.pinned[source][:size] if is_pinned else cells_at(source, size)
        self.counts["pinned bytes up" if is_pinned else "bytes up"] += size
        self.queue(stream).append(lambda: np.copyto(cells, sent))

    def cuMemcpyHtoD(self, address, source, size):
        self.cuMemcpyHtoDAsync(address, source, size, 0)
        self.cuStreamSynchronize(0)

    def cuMemcpyDtoH(self, out, address, size):
        self.cuStreamSynchronize(0)
        self.counts["bytes down"] += size
        self._allocation_of(address, size)
        cells_at(out, size)[:] = cells_at(address, size)

    # Kernels. In place of a cubin comes the place of a name and a `HostKernel` in `kernels`.

    def cuModuleLoadData(self, out, image):
        _write(out, 1 + int(ctypes.string_at(image)))

    def cuModuleGetFunction(self, out, module, name):
        if ctypes.string_at(name).decode() != self.kernels[module - 1][0]:
            raise DriverError(Status.CUDA_ERROR_NOT_FOUND)
        _write(out, module * len(MODELS) + self.device)

    def cuOccupancyMaxActiveBlocksPerMultiprocessor(self, out):
        _write(out, 1, ctypes.c_int)

    def cuLaunchKernel(
        self,
        function,
        width: Short,
        height: Short,
        _,
        threads: Short,
        __,
        ___,
        ____,
        stream,
        pointers,
    ):
        module, device = divmod(function, len(MODELS))
        assert device == self.device, "The function belongs to another context."
        if not (width > 0 and 0 < height < 2**16):
            raise DriverError(Status.CUDA_ERROR_INVALID_VALUE)
        name, kernel = self.kernels[module - 1]
        addresses = (ctypes.c_uint64 * kernel.argument_count).from_address(pointers)
        words = b"".join(ctypes.string_at(address, 8) for address in addresses)
        self.counts[name] += 1

        def run():
            own = (a for a in self.allocations.values() if a.device == device)
            bounds = [(a.address, a.address + a.size) for a in own]
            kernel.run((width, height), threads, words, bounds, next(self._orders))

        self.queue(stream).append(run)
