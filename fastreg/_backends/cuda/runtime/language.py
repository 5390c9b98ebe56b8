"""The part of Numba's CUDA dialect that kernels are written in.

Kernels index plain pointers, not arrays, so a negative index does not wrap around. Device functions
are inlined, so a constant argument, such as the size of a tile, unrolls their loops and keeps the
tile in registers. Loops with a step known only at run time use `while`, as `range` would divide.
The size of a shared or local array has to be a plain name, not an expression.
"""

import importlib
import warnings
from collections.abc import Callable
from typing import Annotated, Any, TypeVar, cast

import numpy as np


def _import_numba_cuda() -> Any:
    """Import numba-cuda, which under NumPy 2.5 warns at import and fails at its first compile."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", category=DeprecationWarning, module=r"numba\.")
        package = importlib.import_module("numba.cuda")
        if not hasattr(np, "row_stack"):
            vars(np)["row_stack"] = lambda arrays: np.vstack(arrays)
            try:
                importlib.import_module("numba.cuda.np.arrayobj")  # This alone looks the name up.
            finally:
                del vars(np)["row_stack"]
    return package


cuda = _import_numba_cuda()

# Pointers to device memory. The host passes a `Memory` or an address.
Doubles = Annotated[Any, "float64"]
Singles = Annotated[Any, "float32"]
Indices = Annotated[Any, "int64"]

WARP = 32
_MAX_THREADS = 1024

Function = TypeVar("Function", bound=Callable[..., Any])


def device_function(function: Function) -> Function:
    """Compile a function that kernels call."""
    return cast(Function, cuda.jit(device=True, forceinline=True)(function))


@device_function
def thread_in_block() -> int:
    """Return this thread's number in its block. The mask tells the compiler that it is small."""
    return int(cuda.threadIdx.x) & _MAX_THREADS - 1


@device_function
def thread_in_grid() -> int:
    """Return the number of this thread among those of a one-dimensional grid."""
    return int(cuda.blockIdx.x) * int(cuda.blockDim.x) + int(cuda.threadIdx.x)
