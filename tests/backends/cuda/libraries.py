"""The array libraries: the real ones on a GPU, and on the emulator stand-ins for their surface.

A stand-in shows that fastreg keeps to the protocols as the libraries document them. Only a real GPU
shows that the libraries do.
"""

import contextlib
import ctypes
import sys
from types import ModuleType, SimpleNamespace

import numpy as np

from fastreg._backends.cuda.runtime import driver
from tests.backends.cuda.emulator.driver import cells_at
from tests.backends.cuda.placing import resident, selected

_PRODUCER_STREAM = 77
_DLPACK_CUDA = 2

capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def as_if_on_gpu(capsule, ordinal):
    """Change the device in a DLPack capsule, which follows the address of the data."""
    device = (ctypes.c_int32 * 2).from_address(capsule_pointer(capsule, b"dltensor") + 8)
    device[:] = _DLPACK_CUDA, ordinal
    return capsule


class StandIn:
    """An array whose cells arrive late, on a stream of its own. It speaks DLPack."""

    def __init__(self, emulated, values, ordinal=0):
        with selected(ordinal):
            self.view = resident(values)
        self.view.gpu.wait()
        memory = self.view.owner
        room = cells_at(memory.address, memory.size)
        self.cells = np.ndarray(
            values.shape, values.dtype, room, self.view.address - memory.address, values.strides
        )
        late, room[:] = room.copy(), 0xFF
        emulated.queue(_PRODUCER_STREAM).append(lambda: np.copyto(room, late))
        self.emulated, self.shape, self.dtype = emulated, values.shape, values.dtype

    def __dlpack_device__(self):
        return _DLPACK_CUDA, self.view.gpu.ordinal

    def __dlpack__(self, stream=None, max_version=None):
        with selected(self.view.gpu.ordinal):
            self.emulated.cuEventRecord(id(self), _PRODUCER_STREAM)
            self.emulated.cuStreamWaitEvent(stream, id(self))
        return as_if_on_gpu(self.cells.__dlpack__(), self.view.gpu.ordinal)

    def on_host(self):
        """Read the cells as another stream would, which waits only for the producer's."""
        self.emulated.cuStreamSynchronize(_PRODUCER_STREAM)
        return self.cells.copy()


def _cupy(emulated):
    class ndarray(StandIn):
        pass

    def empty(shape, dtype):
        return ndarray(emulated, np.zeros(shape, dtype), emulated.device)

    return {"ndarray": ndarray, "empty": empty, "cuda": SimpleNamespace(Device=selected)}, ndarray


def _torch(emulated):
    class Tensor(StandIn):
        requires_grad = True

        def detach(self):
            detached = object.__new__(Tensor)
            vars(detached).update(vars(self), requires_grad=False)
            return detached

        def resolve_neg(self):
            return self

        def __dlpack__(self, **options):
            if self.requires_grad or emulated.device != self.view.gpu.ordinal:
                raise BufferError("Can't export this tensor")
            return super().__dlpack__(**options)

    def empty(shape, *, dtype, device):
        return Tensor(emulated, np.zeros(shape, dtype), int(device.removeprefix("cuda:")))

    cuda = SimpleNamespace(device=selected)
    return {
        "Tensor": Tensor,
        "cuda": cuda,
        "empty": empty,
        "float32": "f4",
        "float64": "f8",
    }, Tensor


def _jax(emulated):
    class Array(StandIn):
        def block_until_ready(self):
            return self

        def __array__(self, dtype=None, copy=None):
            return self.on_host()

    def array(exported, *, copy):
        interface = exported.__cuda_array_interface__
        cells = np.array(SimpleNamespace(__array_interface__=interface), copy=copy)
        return Array(emulated, cells, driver.device_holding(interface["data"][0]).ordinal)

    return {"Array": Array, "numpy": SimpleNamespace(array=array)}, Array


@contextlib.contextmanager
def stand_in(name, emulated, monkeypatch):
    """Give the functions that move an array to a library, and back."""
    names, array_type = {"cupy": _cupy, "torch": _torch, "jax": _jax}[name](emulated)
    monkeypatch.setitem(sys.modules, name, ModuleType(name))
    vars(sys.modules[name]).update(names)
    yield lambda values, ordinal=0: array_type(emulated, values, ordinal), StandIn.on_host


def sees_gpu(library):
    if library.__name__ == "jax":
        return library.default_backend() == "gpu"
    return library.cuda.is_available()


@contextlib.contextmanager
def real(library):
    """As `stand_in`. Where a library can, it works on a stream that waits for no other."""
    if library.__name__ == "cupy":
        with library.cuda.Stream(non_blocking=True):
            yield library.asarray, library.asnumpy
    elif library.__name__ == "torch":
        with library.cuda.stream(library.cuda.Stream()):
            yield lambda values: library.tensor(values, device="cuda"), lambda t: t.cpu().numpy()
    else:
        with library.enable_x64():
            yield library.numpy.asarray, np.asarray
