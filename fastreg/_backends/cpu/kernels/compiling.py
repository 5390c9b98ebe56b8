"""Numba's decorators, with the options and the disk cache that all kernels share."""

import hashlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numba.extending

from fastreg._backends.fingerprint import source_digest

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they do without reference counts (`_nrt`), whose atomic updates
# would have threads fight over shared arrays. `fastmath` stays off: it deletes compensated sums.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
_INTERNAL = {**_OPTIONS, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def _fingerprint() -> str:
    """Digest what Numba's own cache key misses: other files, and two settings."""
    settings = str((numba.config.BOUNDSCHECK, int(numba.config.OPT))).encode()
    return hashlib.sha256(settings + source_digest("cpu")).hexdigest()[:12]


_FINGERPRINT = _fingerprint()
_CALLBACKS: list[Any] = []  # An address does not keep its code alive.


def _cached(compiled: Any) -> Any:
    try:
        compiled.enable_caching()
    except RuntimeError:
        pass  # No folder is writable, so each process compiles for itself.
    return compiled


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    function.__qualname__ += f"_{_FINGERPRINT}"  # Numba names its cache files after this.
    return cast(Function, _cached(numba.njit(nogil=True, **_OPTIONS)(function)))


def callback(function: Callable[[Any], None], variant: str) -> int:
    """Compile a cached ``void (*)(void *)``, and return the address by which kernels call it.

    The function may close over plain values only: Numba's cache key is a pickle of them.
    """
    function.__qualname__ = f"{function.__name__}_{variant}_{_FINGERPRINT}"
    signature = numba.void(numba.types.voidptr)
    try:
        compiled = numba.cfunc(signature, cache=True, **_OPTIONS)(function)
    except RuntimeError:
        compiled = numba.cfunc(signature, **_OPTIONS)(function)
    _CALLBACKS.append(compiled)
    return int(compiled.address)


def routine(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return cast(Function, numba.njit(**_INTERNAL)(function))


def inline(function: Function) -> Function:
    """Compile a function that LLVM must inline, so that vectors stay in registers."""
    return cast(Function, numba.njit(forceinline=True, **_INTERNAL)(function))


def template(function: Function) -> Function:
    """Paste a function into its caller before typing, so that constant arguments size tiles."""
    return cast(Function, numba.njit(inline="always", **_INTERNAL)(function))


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Define an instruction by the LLVM that it emits."""
    return cast(Callable[..., Any], numba.extending.intrinsic(definition))


def sized_intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """As `intrinsic`, for an instruction that needs the values of its constant arguments."""
    return cast(Callable[..., Any], numba.extending.intrinsic(prefer_literal=True)(definition))
