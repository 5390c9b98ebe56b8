"""Arrays of CuPy, PyTorch, JAX and Numba: viewing them, and making more of the same type."""

import math
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
from cuda.core.utils import StridedMemoryView

from .arrays import DeviceArray, contiguous_strides
from .driver import STREAM, Device, current_device, device_at, device_holding
from .driver import UnsupportedDevice as UnsupportedDevice
from .language import cuda


def _library_of(values: object, module: str, class_name: str) -> Any:
    """Return a library if the array is one of its own. This imports none."""
    library = sys.modules.get(module)
    return library if library and isinstance(values, getattr(library, class_name)) else None


def _device_of(values: Any) -> Device:
    if hasattr(values, "__dlpack_device__"):
        return device_at(int(values.__dlpack_device__()[1]))
    address = values.__cuda_array_interface__["data"][0]
    return device_holding(address) if address else current_device()


def _exported(values: Any, gpu: Device) -> Any:
    if not (torch := _library_of(values, "torch", "Tensor")):
        return StridedMemoryView.from_any_interface(values, STREAM)
    # PyTorch exports only from its own current device, and drops a sign that is still pending.
    with torch.cuda.device(gpu.ordinal):
        return StridedMemoryView.from_any_interface(values.detach().resolve_neg(), STREAM)


def view_of(name: str, values: Any) -> DeviceArray:
    """View an array without a copy. Work queued from now on waits for that of its producer."""
    gpu = _device_of(values)
    try:
        view = gpu.while_current(_exported, values, gpu)
        dtype, shape, strides = view.dtype, tuple(view.shape), view.strides
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise TypeError(
            f"{name} is on a GPU, but cannot be read there: {error}. "
            "Pass a dense array of float32 or float64, from CuPy, PyTorch, JAX or Numba."
        ) from error
    if dtype.type.__module__ != "numpy" or not dtype.isnative:
        raise TypeError(f"{name} has dtype {dtype} on a GPU. Convert it to float32 or float64.")
    if not view.ptr and math.prod(shape):  # A kernel that read it would end all work on the GPU.
        raise TypeError(
            f"{name} is a {type(values).__name__}, which has no cells of its own on the GPU. Pass "
            "a plain tensor, as from a DTensor's full_tensor or a MaskedTensor's to_tensor."
        )
    if view.ptr % dtype.alignment:
        raise ValueError(f"{name} is not aligned to the size of its cells. Pass a copy of it.")
    if strides is None:
        strides = contiguous_strides(shape, dtype.itemsize)
    else:  # Some versions of CuPy export a negative stride as if it had no sign.
        strides = tuple((dtype.itemsize * stride + 2**63) % 2**64 - 2**63 for stride in strides)
    return DeviceArray(gpu, view.ptr, shape, strides, dtype, view, values)


def _empty_like(x: DeviceArray, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
    """Allocate in the library of x, whose pool may hold most of the free memory."""
    if torch := _library_of(x.original, "torch", "Tensor"):
        return torch.empty(shape, dtype=getattr(torch, dtype.name), device=f"cuda:{x.gpu.ordinal}")
    if cupy := _library_of(x.original, "cupy", "ndarray"):
        with cupy.cuda.Device(x.gpu.ordinal):
            return cupy.empty(shape, dtype)
    return x.gpu.while_current(lambda: cuda.device_array(shape, dtype))


def _copy_to_jax(jax: Any, array: DeviceArray) -> Any:
    interface = {"data": (array.address, False), "shape": array.shape, "typestr": array.dtype.str}
    exported = SimpleNamespace(
        __cuda_array_interface__={**interface, "strides": None, "version": 3}
    )
    # JAX does not keep the memory alive, so the copy has to be complete.
    return jax.numpy.array(exported, copy=True).block_until_ready()


def new_array(
    like: DeviceArray, shape: tuple[int, ...], dtype: np.dtype[Any], fill: Callable[[Any], None]
) -> Any:
    """Return a C-ordered array of the type and on the device of a user's, ready on any stream.

    `fill` writes it through a view. A type that is not known gives a Numba array.
    """
    if jax := _library_of(like.original, "jax", "Array"):  # Its arrays cannot be written to.
        view = DeviceArray.over(like.gpu.allocate(dtype.itemsize * math.prod(shape)), shape, dtype)
    else:
        result = _empty_like(like, shape, dtype)
        view = view_of("The result", result)
    fill(view)
    like.gpu.wait()
    return _copy_to_jax(jax, view) if jax else result
