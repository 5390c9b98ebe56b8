"""Arguments and status codes of the C library. cffi releases the GIL in every call."""

import ctypes
import functools
import threading
from typing import Any

from _fastreg_c import ffi, lib

from fastreg._base.arrays import Array
from fastreg._data.dtypes import NATIVE_DTYPES
from fastreg._data.rows import RowArrays
from fastreg._data.shift_scale import ShiftScale

_pending = threading.local()


def _keep_exception(_: type, error: BaseException, __: object) -> None:
    _pending.error = error


@ffi.def_extern(error=1, onerror=_keep_exception)  # type: ignore[untyped-decorator]
def fastreg_check_signals() -> int:
    """Let Python run its signal handlers, as it does on entering any function."""
    return 0


def _capsule_function(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, ctypes.py_object, *arguments)((name, ctypes.pythonapi))


@functools.cache
def blas_host() -> Any:
    """Return the table of SciPy's BLAS and LAPACK routines, which takes 0.1 s or more to load."""
    from scipy.linalg import cython_blas, cython_lapack

    signature_of = _capsule_function("PyCapsule_GetName", ctypes.c_char_p)
    address_of = _capsule_function("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.c_char_p)
    capsules = cython_blas.__pyx_capi__ | cython_lapack.__pyx_capi__
    table = ffi.new("fastreg_host *", {"interrupted": lib.fastreg_check_signals})
    for name in ("dgemm", "dsyrk", "dtrsm", "dpotrf"):
        address = address_of(capsules[name], signature_of(capsules[name]))
        setattr(table, name, ffi.cast("fastreg_routine", address))
    table.integer_bytes = integer_bytes(signature_of(capsules["dpotrf"]).decode())
    return table


# C does without the routines that a host lacks, but for `dsyrk`. The shapes alone choose a host, so
# that bits do not depend on what is loaded.
BARE_HOST = ffi.new(
    "fastreg_host *", {"integer_bytes": 8, "interrupted": lib.fastreg_check_signals}
)

_MOST_UNBLOCKED_TARGETS = 2
_NARROW_ORDER, _SERIAL_ORDER = lib.NARROW_ORDER, lib.SERIAL_ORDER


def host_for_products(targets: int) -> Any:
    """Return the host for products of rows with the parameters of so many targets."""
    return BARE_HOST if targets <= _MOST_UNBLOCKED_TARGETS else blas_host()


def host_for_gram(n: int, targets: int) -> Any:
    """Return the host for the Gram matrix of n features, the constant and some targets."""
    return host_for_products(targets) if n + 2 <= _NARROW_ORDER else blas_host()


def host_for_solves(order: int, count: int = 1) -> Any:
    """Return the host for a Cholesky factor, and for `count` right-hand sides."""
    is_small = order <= _SERIAL_ORDER and order * order * count <= lib.UNBLOCKED_SOLVE_WORK
    return BARE_HOST if is_small else blas_host()


def integer_bytes(dpotrf_signature: str) -> int:
    """Read the width of SciPy's BLAS integers, which a source build may set to 64 bits."""
    integer = dpotrf_signature.split(",")[1].strip(" *")
    if integer.endswith("int64_t"):
        return 8
    if integer == "int":
        return 4
    raise RuntimeError(
        f"SciPy's LAPACK takes integers of type {integer!r}, whose width is unknown. "
        "Install a SciPy wheel."
    )


def check(status: int) -> bool:
    """Raise the error that a status stands for, or return whether the call found an answer."""
    if status <= lib.FASTREG_HARD:
        return bool(status == lib.FASTREG_OK)
    if status == lib.FASTREG_INTERRUPTED:
        raise _pending.__dict__.pop("error")
    if status == lib.FASTREG_NO_MEMORY:
        raise MemoryError("There is no memory left for a work matrix. Use fewer columns.")
    raise ValueError("There are more columns than a 32-bit BLAS can index. Use fewer.")


def doubles(array: Array) -> Any:
    """Point at a C-ordered float64 array, and keep it alive for as long as the pointer."""
    return ffi.from_buffer("double[]", array)


def address(array: Array) -> Any:
    """Point at the first cell of any array, which the caller must keep alive."""
    if array.flags.c_contiguous:
        return ffi.from_buffer(array)  # Several times quicker than asking for the address.
    return ffi.cast("void *", array.ctypes.data)


def matrix(array: Array) -> tuple[Any, ...]:
    """Return the fields of a ``fastreg_matrix``."""
    return address(array), NATIVE_DTYPES[array.dtype], array.shape[1], *array.strides


def rows_struct(rows: RowArrays) -> Any:
    """Describe rows of native dtypes, which the caller must keep alive."""
    weights = () if rows.weights is None else matrix(rows.weights)
    return ffi.new("fastreg_rows *", (len(rows.x), matrix(rows.x), matrix(rows.y), weights))


def scaling_struct(scaling: ShiftScale) -> Any:
    """Describe a `ShiftScale`, which the caller must keep alive."""
    fields = doubles(scaling.shift), doubles(scaling.scale), scaling.weight_scale
    return ffi.new("fastreg_frame *", fields)
