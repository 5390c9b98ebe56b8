"""Whole numbers, such as nanoseconds, that lose digits when they share a matrix with floats."""

from typing import Any

import numpy as np

from fastreg._arrays import Array
from fastreg._warnings import AccuracyWarning, warn_caller

LARGEST_EXACT_INTEGER = 2**53

_HARMLESS_ROUNDING = 1e-11


def warn_of_rounding(place: str, column: Array) -> None:
    """Warn if float64 loses digits of some integers that tell their rows apart."""
    span = int(column.max()) - int(column.min())
    if np.spacing(float(max(column.max(), -int(column.min())))) <= _HARMLESS_ROUNDING * span:
        return
    if (
        (lost := max(abs(cell - int(float(cell))) for cell in map(int, column)))
        > _HARMLESS_ROUNDING * span
        > 0
    ):
        warn_caller(
            f"The whole numbers in {place} change by up to {lost:,} in float64, which is a "
            "noticeable part of their range. Subtract an offset first.",
            AccuracyWarning,
        )


def warn_of_rounded_lists(name: str, values: Any, converted: Array) -> None:
    """As `warn_of_rounding`, for each column of what NumPy has converted."""
    if converted.dtype.kind != "f" or converted.ndim not in (1, 2) or converted.size == 0:
        return
    given_dtype = getattr(values, "dtype", None)
    if isinstance(given_dtype, np.dtype) and given_dtype.kind == "f":
        return  # They were floats already, as those of a memory map may be.
    table = converted.reshape(len(converted), -1)
    # Rounding matters only if all of a column is large, so the first row tells.
    if len(large := np.flatnonzero(np.abs(table[0], dtype=np.float64) > LARGEST_EXACT_INTEGER)):
        given = np.asarray(values, object).reshape(table.shape)
        for column in large:
            if set(map(type, given[:, column])) <= {int, np.int64, np.uint64}:
                warn_of_rounding(f"column {column} of {name}", given[:, column])
