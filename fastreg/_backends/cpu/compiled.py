"""The host's way to the kernels and packers, which are built with the package or else at need."""

import ctypes
import functools
import struct
from collections.abc import Callable
from typing import Any

from .signatures import KERNELS, ArrayOf
from .target import built_library, vector_unit

# ctypes releases the GIL for the call.
_ENTRY_POINT = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.c_void_p)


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


def _add_words(words: list[Any], kinds: tuple[Any, ...], values: tuple[Any, ...]) -> None:
    for kind, value in zip(kinds, values, strict=True):
        if type(kind) is type:
            words.append(kind(value))
        elif type(kind) is not ArrayOf:
            _add_words(words, kind, value)
        elif (value.dtype, value.ndim) == kind and value.flags.c_contiguous:
            words += value.ctypes.data, *value.shape, *value.strides
        else:
            raise TypeError(f"A kernel got {value.dtype} of strides {value.strides} for {kind}.")


@functools.cache
def kernel(name: str) -> Callable[..., Any]:
    """Return a function that calls one of the `KERNELS`."""
    entry_point, signature = _ENTRY_POINT(_address_of(name)), KERNELS[name]
    packing = struct.Struct(_format_of(signature.parameters))
    new_result = ctypes.c_double if signature.result is float else ctypes.c_int64

    def call(*arguments: Any) -> Any:
        words: list[Any] = []
        _add_words(words, signature.parameters, arguments)
        result = new_result()
        if entry_point(packing.pack(*words), ctypes.byref(result)):
            raise RuntimeError(f"A check failed in the kernel {name}. Please report this.")
        return result.value

    return call
