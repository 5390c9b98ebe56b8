"""Adding the Gram matrices of two chunks, in C. NumPy would take longer than a pass over one."""

from typing import Any

import numpy as np
from _fastreg_c import ffi, lib

from fastreg._base.arrays import Floats
from fastreg._base.double_double import DoubleDouble

from .binding import check, doubles

# The values, shift, unit and error scale of a `fastreg._linalg.gram.Gram`.
Chunk = tuple[DoubleDouble, Floats, float, Floats | None]


def chunk_fields(chunk: Chunk) -> tuple[Any, ...]:
    """Return the fields of a ``fastreg_chunk``, which keep its arrays alive."""
    values, shift, unit, error_scale = chunk
    errors = ffi.NULL if error_scale is None else doubles(error_scale)
    return doubles(np.ascontiguousarray(values.words)), doubles(shift), errors, unit


def merge(a: Chunk, b: Chunk) -> tuple[DoubleDouble, Floats, Floats]:
    """Return the values, shift and error scale of two chunks together, which share their scales."""
    _, width, length = shape = a[0].words.shape
    words, shift, error_scale = np.empty(shape), np.empty(width), np.empty(width)
    outputs = doubles(words), doubles(shift), doubles(error_scale)
    check(lib.fastreg_merge(length - 2, width, [chunk_fields(a), chunk_fields(b)], *outputs))
    return DoubleDouble(words), shift, error_scale
