"""The host's way to the kernels and packers, which are built with the package or else at need."""

import ctypes
import functools
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from _fastreg_c import ffi

from .signatures import KERNELS, ArrayOf
from .target import built_library, vector_unit

# ctypes releases the GIL for the call.
_ENTRY_POINT = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.c_void_p)

_UINTPTR = ffi.typeof("uintptr_t")


@functools.cache
def _address_of(name: str) -> int:
    if library := built_library():
        return ctypes.cast(library.code[f"fastreg_{name}"], ctypes.c_void_p).value or 0
    vector_unit()  # Threads that import Numba by different routes can see it half loaded.
    from .kernels.machine_code import load

    return load(name)


def packer(kind: str, variant: str) -> int:
    """Return the address of one of the `PACKERS`."""
    return _address_of(f"{kind}__{variant}")


def _format_of(kind: Any) -> str:
    if isinstance(kind, ArrayOf):
        return "Q" + "qq" * kind.ndim
    if isinstance(kind, tuple):
        return "".join(map(_format_of, kind))
    return "d" if kind is float else "q"


def _flattener(kind: Any) -> Callable[[Any], Sequence[Any]]:
    """Return a function from a value of some type to its words."""
    if type(kind) is type:
        return lambda value: (kind(value),)
    if type(kind) is not ArrayOf:
        if all(field is int or field is bool for field in kind):
            return tuple  # `struct` checks and converts these.
        fields = [_flattener(field) for field in kind]
        return lambda value: [
            word for flatten, own in zip(fields, value, strict=True) for word in flatten(own)
        ]

    def of_array(value: Any) -> Sequence[Any]:
        if (value.dtype, value.ndim) != kind or not value.flags.c_contiguous:
            raise TypeError(f"A kernel got {value.dtype} of strides {value.strides} for {kind}.")
        return int(ffi.cast(_UINTPTR, ffi.from_buffer(value))), *value.shape, *value.strides

    return of_array


class Encoded(NamedTuple):
    """An argument in the words that a kernel takes. It keeps the `value` alive."""

    words: bytes
    value: Any


class CompiledKernel:
    """One of the `KERNELS`.

    Encoding holds the GIL, so an argument that many tasks share is best passed as `Encoded`.
    """

    def __init__(self, name: str) -> None:
        self._name, self._entry_point = name, _ENTRY_POINT(_address_of(name))
        self._kinds = KERNELS[name].parameters
        self._packings = [struct.Struct(_format_of(kind)) for kind in self._kinds]
        self._flatteners = [_flattener(kind) for kind in self._kinds]
        self._new_result = ctypes.c_double if KERNELS[name].result is float else ctypes.c_int64

    def encode(self, position: int, value: Any) -> Encoded:
        """Check and encode the argument at a position."""
        return Encoded(self._packings[position].pack(*self._flatteners[position](value)), value)

    def __call__(self, *arguments: Any) -> Any:
        """Run the kernel on this thread."""
        words = [
            value.words if type(value) is Encoded else packing.pack(*flatten(value))
            for packing, flatten, value in zip(
                self._packings, self._flatteners, arguments, strict=True
            )
        ]
        result = self._new_result()
        if self._entry_point(b"".join(words), ctypes.byref(result)):
            raise RuntimeError(f"A check failed in the kernel {self._name}. Please report this.")
        return result.value


@functools.cache
def kernel(name: str) -> CompiledKernel:
    """Load a kernel."""
    return CompiledKernel(name)
