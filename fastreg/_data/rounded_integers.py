"""Whole numbers, such as nanoseconds, that lose digits when they share a matrix with floats."""

from typing import Any

import numpy as np

from fastreg._base.arrays import Array
from fastreg._base.warnings import AccuracyWarning, warn_caller

LARGEST_EXACT_INTEGER = 2**53

_HARMLESS_ROUNDING = 1e-11
_SAMPLED_CELLS = 10_000


def _spread(distinct: list[int]) -> int:
    """Return the range of sorted numbers, less a few far ones such as stand in for gaps."""
    if len(distinct) < 4:
        return min(map(int.__sub__, distinct[1:], distinct), default=0)
    trimmed = 1 + len(distinct) // 100
    return distinct[-1 - trimmed] - distinct[trimmed]


def warn_of_rounding(place: str, column: Array) -> None:
    """Warn if float64 loses digits of some integers that tell their rows apart.

    Only the large ones count, since the others may all be in rows that a fit leaves out.
    """
    large = column[(column >= LARGEST_EXACT_INTEGER) | (column <= -LARGEST_EXACT_INTEGER)]
    step = len(large) // _SAMPLED_CELLS + 1
    distinct = sorted(set(map(int, large[::step])))
    if len(distinct) == 1:
        distinct = sorted({int(large.min()), int(large.max())})
    lost = max((abs(cell - int(float(cell))) for cell in distinct), default=0)
    if lost > _HARMLESS_ROUNDING * _spread(distinct) > 0:
        warn_caller(
            f"The whole numbers in {place[0].lower()}{place[1:]} change by up to {lost:,} in "
            "float64, which is a noticeable part of their range. Subtract an offset first.",
            AccuracyWarning,
        )


def warn_of_rounded_objects(place: str, column: Array) -> None:
    """As `warn_of_rounding`, for the integers among some Python objects."""
    warn_of_rounding(place, column[[isinstance(cell, int | np.integer) for cell in column]])


def warn_of_rounded_lists(name: str, values: Any, converted: Array) -> None:
    """As `warn_of_rounding`, for each column of what NumPy has converted."""
    if converted.dtype != np.float64 or converted.ndim not in (1, 2, 3) or converted.size == 0:
        return
    given_dtype = getattr(values, "dtype", None)
    if isinstance(given_dtype, np.dtype) and given_dtype.kind == "f":
        return  # They were floats already, as those of a memory map may be.
    table = converted.reshape(-1, converted.shape[-1] if converted.ndim > 1 else 1)
    peaks = np.maximum(np.fmax.reduce(table), -np.fmin.reduce(table))
    if len(large := np.flatnonzero(peaks >= LARGEST_EXACT_INTEGER)):
        given = np.asarray(values, object).reshape(table.shape)
        for column in large:
            warn_of_rounded_objects(f"column {column} of {name}", given[:, column])
