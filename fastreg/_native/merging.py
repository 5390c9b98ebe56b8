"""Adding the Gram matrices of two chunks, in C. NumPy would take longer than a pass over one."""

import numpy as np
from _fastreg_c import ffi, lib

from fastreg._base.arrays import Floats
from fastreg._base.double_double import DoubleDouble

from .binding import check, doubles

# The values, shift, unit and error scale of a `fastreg._linalg.gram.Gram`.
Chunk = tuple[DoubleDouble, Floats, float, Floats | None]


def merge(*chunks: Chunk) -> tuple[DoubleDouble, Floats, Floats]:
    """Return the values, shift and error scale of two chunks together, which share their scales."""
    fields = [
        (
            *(
                ffi.NULL if a is None else doubles(np.ascontiguousarray(a))
                for a in (values.words, shift, error_scale)
            ),
            unit,
        )
        for values, shift, unit, error_scale in chunks
    ]
    width, entries = chunks[0][0].shape
    words, shift, error_scale = np.empty((2, width, entries)), np.empty(width), np.empty(width)
    check(lib.fastreg_merge(entries - 2, width, fields, *map(doubles, (words, shift, error_scale))))
    return DoubleDouble(words), shift, error_scale
