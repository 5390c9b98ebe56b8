"""The dtypes that backends read in place, and the conversion of all others."""

from typing import Any

import numpy as np

from fastreg._base.arrays import Array

# The dtypes that backends read in place, in the order of `fastreg_type` in csrc/fastreg.h.
NATIVE_DTYPES = {
    np.dtype(name): code
    for code, name in enumerate(["f8", "f4", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"])
}


def native_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Return the dtype that cells are converted to for a backend, which is mostly their own."""
    swapped = dtype.newbyteorder("=")
    return swapped if swapped in NATIVE_DTYPES else np.dtype(np.float64)


def native(array: Array) -> Array:
    """Return cells in a dtype that backends read."""
    if array.dtype in NATIVE_DTYPES:
        return array
    with np.errstate(over="ignore"):
        return array.astype(native_dtype(array.dtype))
