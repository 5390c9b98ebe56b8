"""A shuffle without branches, whose cache misses overlap. NumPy's would add a third to an epoch."""

import numpy as np
from _fastreg_c import ffi, lib

from fastreg._base.arrays import Integers

from .binding import doubles

_ENTRIES_PER_CALL = 1 << 14


def shuffle(order: Integers, rng: np.random.Generator) -> None:
    """Put the entries of a contiguous array in random order."""
    entries = ffi.from_buffer("int64_t[]", order)
    for first in range(0, len(order), _ENTRIES_PER_CALL):
        fractions = rng.random(min(_ENTRIES_PER_CALL, len(order) - first))
        lib.fastreg_shuffle(entries, first, len(fractions), doubles(fractions))
