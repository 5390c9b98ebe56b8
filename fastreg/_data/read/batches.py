"""The arguments of `fit_batched` as three-dimensional views."""

import numpy as np
from numpy.typing import ArrayLike

from fastreg._data.bad_cells import warn_of_rounded_columns
from fastreg._data.matrix import Cells, DesignMatrix
from fastreg._data.names import Names
from fastreg._data.read.arrays import as_cells, read_x
from fastreg._data.read.indexes import check_batch_index
from fastreg._data.rows import Rows, as_matrix, moved_to


def _repeated(cells: Cells, shape: tuple[int, ...]) -> Cells:
    return (
        np.broadcast_to(cells, shape)
        if isinstance(cells, np.ndarray)
        else cells.broadcast_to(shape)
    )


def read_stack(
    X: ArrayLike, count: int, names: Names, may_be_empty: bool = False
) -> tuple[Cells, DesignMatrix]:
    """Return X as (count, m, n), whether it has that shape or is one (m, n) or (m,) for all.

    Also return the first item's matrix, which has the legend of a data frame.
    """
    x, shared = read_x(X, names), None
    if isinstance(x, DesignMatrix):
        x = (shared := x.on_host()).array
    if not 1 <= x.ndim <= 3 or (x.ndim == 3 and len(x) != count):
        raise ValueError(
            f"X has shape {x.shape}, but there are {count:,} fits. Pass ({count}, rows, columns), "
            "or (rows, columns) for an X that all share."
        )
    if x.size == 0 and (x.shape[x.ndim == 3] or not may_be_empty):
        raise ValueError(f"X has shape {x.shape}. Pass at least one row and one column.")
    x = x if x.ndim == 3 else x[None] if x.ndim == 2 else x[None, :, None]
    return _repeated(x, (count, *x.shape[1:])), as_matrix(x[0]) if shared is None else shared


def read_batch(
    X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None, names: Names
) -> "tuple[tuple[Cells, Cells, Cells | None], bool]":
    """Return x, y and the weights where X lies, and whether each item's y is a vector."""
    given = as_cells("y", y)
    if given.ndim not in (2, 3) or given.size == 0:
        raise ValueError(
            f"y has shape {given.shape}. Pass (fits, rows) or (fits, rows, targets), with at least "
            "one of each. For a single fit, call fit."
        )
    (x, first), (count, m) = read_stack(X, len(given), names), given.shape[:2]
    if x.shape[1] != m:
        remedy = "Pass y as (fits, rows)."
        if x.shape[1:] == (count, m):
            remedy = "If each fit has one feature of its own, pass X[:, :, None]."
        elif x.shape[1] == count:
            remedy = "If y has a column per fit, pass y.T."
        raise ValueError(f"X has {x.shape[1]:,} rows for each fit, but y has {m:,}. {remedy}")
    check_batch_index(X, "y", y)
    check_batch_index(X, "sample_weight", sample_weight)
    weights = None
    if sample_weight is not None:
        weights = as_cells("sample_weight", sample_weight)
        if weights.shape not in ((), (m,), (count, m)):
            raise ValueError(
                f"sample_weight has shape {weights.shape}. Pass ({count}, {m}), or ({m},) for all."
            )
        spread = weights[(*[None] * (2 - weights.ndim), *[slice(None)] * weights.ndim, None)]
        weights = _repeated(moved_to(first.device, "sample_weight", spread), (count, m, 1))
    targets = moved_to(first.device, "y", given if given.ndim == 3 else given[:, :, None])
    warn_of_rounded_columns(Rows.of(first), is_split=True)
    return (x, targets, weights), given.ndim == 2
