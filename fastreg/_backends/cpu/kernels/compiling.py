"""Numba's decorators, with the options that all kernels share."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numba.extending

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they do without reference counts (`_nrt`), whose atomic updates
# would have threads fight over shared arrays. `fastmath` stays off: it deletes compensated sums.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "_nrt": False,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}


def routine(function: Function) -> Function:
    """Compile a function that an entry point or another routine calls."""
    return cast(Function, numba.njit(**_OPTIONS)(function))


kernel = routine  # The name marks those that `signatures.py` lists.


def inline(function: Function) -> Function:
    """Compile a function that LLVM must inline, so that vectors stay in registers."""
    return cast(Function, numba.njit(forceinline=True, **_OPTIONS)(function))


def template(function: Function) -> Function:
    """Paste a function into its caller before typing, so that constant arguments size tiles."""
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Define an instruction by the LLVM that it emits."""
    return cast(Callable[..., Any], numba.extending.intrinsic(definition))


def sized_intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """As `intrinsic`, for an instruction that needs the values of its constant arguments."""
    return cast(Callable[..., Any], numba.extending.intrinsic(prefer_literal=True)(definition))
