"""Adding and reweighting Gram matrices, in C. NumPy would take longer than a pass over a chunk."""

from typing import Any

import numpy as np
from _fastreg_c import ffi, lib

from fastreg._base.arrays import Floats
from fastreg._base.double_double import DoubleDouble

from .binding import check

# The values, shift, unit and error scale of a `fastreg._linalg.gram.Gram`.
Chunk = tuple[DoubleDouble, Floats, float, Floats | None]

_buffer = ffi.from_buffer


def chunk_fields(chunk: Chunk) -> tuple[Any, ...]:
    """Return the fields of a ``fastreg_chunk``, which keep its arrays alive."""
    values, shift, unit, error_scale = chunk
    errors = ffi.NULL if error_scale is None else _buffer(error_scale)
    return _buffer(np.ascontiguousarray(values.words)), _buffer(shift), errors, unit


def merge(a: Chunk, b: Chunk, forgets: bool) -> tuple[DoubleDouble, Floats, float, Floats]:
    """Return two chunks together, which share their scales."""
    _, width, length = shape = a[0].words.shape
    words, shift, error_scale = np.empty(shape), np.empty(width), np.empty(width)
    unit = lib.fastreg_merge_flat(
        length - 2, width, *chunk_fields(a), *chunk_fields(b), forgets,
        _buffer(words), _buffer(shift), _buffer(error_scale),
    )  # fmt: skip
    if not unit:
        check(lib.FASTREG_NO_MEMORY)
    return DoubleDouble(words), shift, unit, error_scale


def reweight(chunk: Chunk, factor: float) -> tuple[DoubleDouble, Floats]:
    """Return the values and error scale of a chunk with all weights times a factor."""
    _, width, length = shape = chunk[0].words.shape
    words, error_scale = np.empty(shape), np.empty(width)
    lib.fastreg_reweight_flat(
        length - 2, width, *chunk_fields(chunk), factor, _buffer(words), _buffer(error_scale)
    )
    return DoubleDouble(words), error_scale
