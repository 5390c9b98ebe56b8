"""The arguments of `fit_batched` as three-dimensional views."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastreg._base.arrays import Array
from fastreg._data.columns import as_matrix
from fastreg._data.names import Names
from fastreg._data.read.arrays import as_cells, read_x
from fastreg._data.rows import beside


def _repeated(array: Any, shape: tuple[int, ...]) -> Any:
    is_on_host = isinstance(array, np.ndarray)
    return np.broadcast_to(array, shape) if is_on_host else array.broadcast_to(shape)


def read_stack(X: ArrayLike, count: int, names: Names, may_be_empty: bool = False) -> Array:
    """Return X as (count, m, n), whether it has that shape or is one (m, n) or (m,) for all."""
    x = read_x(X, names)
    x = x if getattr(x, "gpu", None) else as_matrix(x)
    if not 1 <= x.ndim <= 3 or (x.ndim == 3 and len(x) != count):
        raise ValueError(
            f"X has shape {x.shape}, but there are {count:,} fits. Pass ({count}, rows, columns), "
            "or (rows, columns) for an X that all share."
        )
    if x.size == 0 and (x.shape[x.ndim == 3] or not may_be_empty):
        raise ValueError(f"X has shape {x.shape}. Pass at least one row and one column.")
    x = x if x.ndim == 3 else x[None] if x.ndim == 2 else x[None, :, None]
    stack: Array = _repeated(x, (count, *x.shape[1:]))
    return stack


def read_batch(
    X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None, names: Names
) -> tuple[tuple[Array, Array, Array | None], bool]:
    """Return x, y and the weights where X lies, and whether each item's y is a vector."""
    given = as_cells("y", y)
    given = given if getattr(given, "gpu", None) else np.asarray(given)
    if given.ndim not in (2, 3) or given.size == 0:
        raise ValueError(
            f"y has shape {given.shape}. Pass (fits, rows) or (fits, rows, targets), with at least "
            "one of each. For a single fit, call fit."
        )
    x, (count, m) = read_stack(X, len(given), names), given.shape[:2]
    if x.shape[1] != m:
        remedy = "Pass y as (fits, rows)."
        if x.shape[1:] == (count, m):
            remedy = "If each fit has one feature of its own, pass X[:, :, None]."
        elif x.shape[1] == count:
            remedy = "If y has a column per fit, pass y.T."
        raise ValueError(f"X has {x.shape[1]:,} rows for each fit, but y has {m:,}. {remedy}")
    weights = None
    if sample_weight is not None:
        weights = as_cells("sample_weight", sample_weight)
        if weights.shape not in ((), (m,), (count, m)):
            raise ValueError(
                f"sample_weight has shape {weights.shape}. Pass ({count}, {m}), or ({m},) for all."
            )
        spread = weights[(*[None] * (2 - weights.ndim), *[slice(None)] * weights.ndim, None)]
        weights = _repeated(beside(x, "sample_weight", spread), (count, m, 1))
    targets = beside(x, "y", given if given.ndim == 3 else given[:, :, None])
    return (x, targets, weights), given.ndim == 2
