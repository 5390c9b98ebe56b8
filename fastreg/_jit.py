"""Numba's version of `fastreg.jit.fit`. It calls C by name, so that its callers can be cached."""

from collections.abc import Callable
from typing import Any

import llvmlite.binding
import numba
import numpy as np
from _fastreg_c import ffi, lib
from numba.core import types
from numba.core.errors import TypingError
from numba.extending import intrinsic, overload
from numba.np.numpy_support import as_dtype

from fastreg._base.status import Status
from fastreg._data.dtypes import NATIVE_DTYPES

_SYMBOL = "fastreg_fit_words"
_BAD_ARGUMENT = int(Status.BAD_ARGUMENT)

llvmlite.binding.add_symbol(_SYMBOL, int(ffi.cast("intptr_t", ffi.addressof(lib, _SYMBOL))))
_fit_words = types.ExternalFunction(_SYMBOL, types.int64(types.intp, types.int64))


def _describe(array: Any) -> Any:
    """Return the fields of a ``fastreg_matrix``, and then the number of rows."""


@overload(_describe)  # type: ignore[untyped-decorator]
def _describe_for(array: Any) -> Any:
    def describe_none(array: Any) -> Any:  # Numba compares annotations, which a lambda lacks.
        return 0, 0, 0, 0, 0, -1

    if not isinstance(array, types.Array):
        return describe_none
    code, is_vector = NATIVE_DTYPES[as_dtype(array.dtype)], array.ndim == 1

    def describe(array: Any) -> Any:
        columns, strides = 1 if is_vector else array.shape[-1], array.strides
        return np.int64(array.ctypes.data), code, columns, strides[0], strides[-1], len(array)

    return describe


@intrinsic  # type: ignore[untyped-decorator]
def _keep_alive(_: Any, arrays: Any) -> Any:
    """Use arrays that C has the addresses of. Numba frees each after its last use."""
    return types.void(arrays), lambda context, *_: context.get_dummy_value()


@numba.njit(no_cpython_wrapper=True)  # type: ignore[untyped-decorator]
def _solved(X: Any, Y: Any, alpha: Any, fit_intercept: bool, sample_weight: Any) -> Any:
    """Return a table of the coefficients, the intercepts and the rss, and the status."""
    x, y, weights = _describe(X), _describe(Y), _describe(sample_weight)
    count, n, p = len(X), x[2], y[2]
    table, alphas = np.full((n + 2, p), np.nan), np.empty(p)
    if len(Y) != count or weights[5] not in (-1, count) or n * p == 0 or len(alpha) not in (1, p):
        return table, _BAD_ARGUMENT
    for target in range(p):
        alphas[target] = alpha[target % len(alpha)]
    outputs = np.int64(alphas.ctypes.data), np.int64(table.ctypes.data)
    words = np.array((count,) + x[:5] + y[:5] + weights[:5] + outputs)  # noqa: RUF005
    status = _fit_words(words.ctypes.data, fit_intercept)
    _keep_alive((words, alphas, X, Y, sample_weight))
    return table, status


def _check_array(name: str, array: Any, dimensions: tuple[int, ...]) -> None:
    is_array = isinstance(array, types.Array) and array.ndim in dimensions
    if not (is_array and as_dtype(array.dtype) in NATIVE_DTYPES):
        raise TypingError(
            f"{name} is of type {array}. Pass a NumPy array of real numbers, with "
            f"{' or '.join(map(str, dimensions))} dimension(s)."
        )


def _fit_for(
    X: Any, y: Any, alpha: Any = 0.0, fit_intercept: Any = True, sample_weight: Any = None
) -> Any:
    _check_array("X", X, (1, 2))
    _check_array("y", y, (1, 2))
    if not (sample_weight is None or isinstance(sample_weight, types.NoneType | types.Omitted)):
        _check_array("sample_weight", sample_weight, (1,))
    shaped = numba.njit((lambda table: table[:, 0]) if y.ndim == 1 else (lambda table: table))

    def fit(
        X: Any, y: Any, alpha: Any = 0.0, fit_intercept: Any = True, sample_weight: Any = None
    ) -> Any:
        table, status = _solved(X, y, np.asarray(alpha).ravel(), fit_intercept, sample_weight)
        values = shaped(table)
        return values[:-2], values[-2], values[-1], status

    return fit


def compile_for(function: Callable[..., Any]) -> Any:
    """Let compiled code call a function, and return a version of it for Python to call."""
    overload(function, strict=False)(_fit_for)

    def call(X: Any, y: Any, alpha: Any, fit_intercept: bool, sample_weight: Any) -> Any:
        return function(X, y, alpha, fit_intercept, sample_weight)

    return numba.njit(call, nogil=True)
