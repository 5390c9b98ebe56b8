"""The shortcut of `fit` for a few rows in NumPy arrays, where every microsecond shows.

It gives what the general path gives, and leaves to that all that is unusual or wrong.
"""

from numpy.typing import ArrayLike

from fastreg._backends.choice import is_small
from fastreg._base.arrays import Array
from fastreg._base.limits import max_bytes
from fastreg._base.tolerances import PLAIN_UNIT, POLISHED_CELLS
from fastreg._data.dtypes import NATIVE_DTYPES
from fastreg._data.names import NO_NAMES
from fastreg._data.options import Precision, read_options, rounding_of
from fastreg._data.rows import RowArrays
from fastreg._linalg.solve import MAX_PLAIN_CONDITION, TRIVIAL_ORDER, solve_in_c
from fastreg._models.common.metadata import Metadata
from fastreg._models.linear.fields import LinearFields

_METADATA = {ndim: Metadata(ndim == 1, NO_NAMES) for ndim in (1, 2)}


def fit_small_arrays(
    X: Array,
    y: Array,
    alpha: ArrayLike,
    fit_intercept: bool,
    precision: Precision,
    rank_tol: float | None,
) -> LinearFields | None:
    """Return an unweighted fit that C gives by itself, or None."""
    is_native = X.dtype in NATIVE_DTYPES and y.dtype in NATIVE_DTYPES
    if not (is_native and X.ndim == 2 and y.ndim in _METADATA and y.size):
        return None
    (count, n), targets = X.shape, y[:, None] if y.ndim == 1 else y
    if not (len(y) == count and n and is_small(X.size + y.size, n)) or precision == "extended":
        return None
    if count <= n > TRIVIAL_ORDER:
        return None
    p = targets.shape[1]
    options = read_options(alpha, fit_intercept, precision, rank_tol, rounding_of(X.dtype), p)
    if n > TRIVIAL_ORDER and 8 * (n + 1 + p) * (n + 2) > max_bytes():
        return None
    solution = solve_in_c(RowArrays(X, targets, None), options)
    if solution is None:
        return None
    if solution.condition > MAX_PLAIN_CONDITION and count * (n + 1) * p <= POLISHED_CELLS:
        # Such a fit keeps a double-double Gram matrix.
        assert solution.gram
        if solution.gram.unit == PLAIN_UNIT:
            return None
    return LinearFields(solution, options, "blas", 0.0, _METADATA[y.ndim])
