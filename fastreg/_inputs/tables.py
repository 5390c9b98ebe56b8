"""Data frames and lists, whose columns NumPy would silently bring to one dtype."""

from typing import Any

import numpy as np

from fastreg._arrays import Array
from fastreg._warnings import AccuracyWarning, warn_caller

_LARGEST_EXACT_INTEGER = 2**53
_HARMLESS_ROUNDING = 1e-11


def is_frame(values: object) -> bool:
    """Return whether something has typed columns, as the frames of pandas and Polars do."""
    return hasattr(values, "columns") and hasattr(values, "dtypes")


def frame_to_array(name: str, frame: Any) -> Array:
    """Convert a frame. Its dates are refused, since beside a float they would turn into numbers."""
    for column, dtype in zip(frame.columns, frame.dtypes, strict=True):
        if str(dtype).lower().startswith(("date", "time", "duration")):
            raise TypeError(
                f"{name} holds {dtype} values in column {column!r}, not real numbers. "
                "Convert them to numbers in the unit you want."
            )
    if all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in frame.dtypes):
        # Left to itself, pandas makes Python objects of booleans beside numbers.
        return np.asarray(frame, np.result_type(bool, *set(frame.dtypes)))
    return np.asarray(frame)


def warn_of_rounded_integers(name: str, values: Any, converted: Array) -> None:
    """Warn if whole numbers, such as nanoseconds, lost digits that tell their rows apart."""
    if converted.dtype.kind != "f" or converted.ndim not in (1, 2) or converted.size == 0:
        return
    given_dtype = getattr(values, "dtype", None)
    if isinstance(given_dtype, np.dtype) and given_dtype.kind == "f":
        return  # They were floats already, as those of a memory map or a series may be.
    table = converted.reshape(len(converted), -1)
    # Rounding matters only if all of a column is large, so the first row tells.
    large = np.flatnonzero(np.abs(table[0], dtype=np.float64) > _LARGEST_EXACT_INTEGER)
    if len(large) and not is_frame(values):
        values = np.asarray(values, object).reshape(table.shape)
    for column in large:
        given = values[values.columns[column]] if is_frame(values) else values[:, column]
        cells = np.ravel(given).tolist()
        if set(map(type, cells)) <= {int, np.int64, np.uint64}:
            lost = max(abs(int(cell) - int(float(cell))) for cell in cells)
            if lost > _HARMLESS_ROUNDING * (max(cells) - min(cells)) > 0:
                warn_caller(
                    f"The whole numbers in column {column} of {name} change by up to {lost:,} in "
                    "float64, which is a noticeable part of their range. Subtract an offset first.",
                    AccuracyWarning,
                )
