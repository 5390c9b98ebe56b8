"""Names for the array types in annotations, and two small helpers."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Integers = NDArray[np.int64]


def runs(count: int, step: int) -> Iterator[slice]:
    """Yield the slices that cut `count` things into runs of `step`, or of 1 if that is less."""
    step = max(step, 1)
    return (slice(first, min(first + step, count)) for first in range(0, count, step))


def row_norms(matrix: Floats) -> Floats:
    """Return the norm of each row."""
    norms: Floats = np.sqrt(np.einsum("ij,ij->i", matrix, matrix))
    return norms
