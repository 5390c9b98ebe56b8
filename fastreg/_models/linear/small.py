"""The shortcut of `fit` and `moments` for a few rows in NumPy arrays, where microseconds show.

It gives what the general path gives, and leaves to that all that is unusual or wrong.
"""

import numpy as np
from numpy.typing import ArrayLike

from fastreg._backends.choice import is_small
from fastreg._base.limits import TooLarge, check_work_matrix
from fastreg._data.dtypes import NATIVE_DTYPES
from fastreg._data.names import NO_NAMES
from fastreg._data.options import Precision, read_options, rounding_of
from fastreg._data.rows import RowArrays, Rows
from fastreg._linalg.problem import TRIVIAL_ORDER, Problem
from fastreg._linalg.solve import MAX_PLAIN_CONDITION, solve_in_c, with_precise_gram
from fastreg._models.common.metadata import Metadata
from fastreg._models.linear.fields import LinearFields

SmallData = tuple[RowArrays, Metadata]

_METADATA = {ndim: Metadata(ndim == 1, NO_NAMES) for ndim in (1, 2)}


def read_small(
    X: object,
    y: object,
    sample_weight: object,
    features: object,
    missing: object,
    backend: object,
    threads: object,
) -> SmallData | None:
    """Return small arrays that C can read as they are, if the other arguments are the defaults."""
    if not (
        sample_weight is features is threads is None
        and isinstance(missing, str)
        and (missing, backend) == ("raise", "auto")
        and type(X) is np.ndarray
        and type(y) is np.ndarray
        and X.dtype in NATIVE_DTYPES
        and y.dtype in NATIVE_DTYPES
        and X.ndim == 2
        and y.ndim in _METADATA
    ):
        return None
    (count, n), targets = X.shape, y[:, None] if y.ndim == 1 else y
    if not (len(y) == count and n and y.size and is_small(X.size + y.size, n)):
        return None
    if n > TRIVIAL_ORDER:
        try:
            check_work_matrix(n + 1 + targets.shape[1], n + 2, remedy="")
        except TooLarge:
            return None
    return RowArrays(X, targets, None), _METADATA[y.ndim]


def fit_small(
    data: SmallData,
    alpha: ArrayLike,
    fit_intercept: bool,
    precision: Precision,
    rank_tol: float | None,
) -> LinearFields | None:
    """Return the fit if C gives it."""
    arrays, metadata = data
    rounding, p = rounding_of(arrays.x.dtype), arrays.y.shape[1]
    options = read_options(alpha, fit_intercept, precision, rank_tol, rounding, p)
    if precision == "extended" or not (solution := solve_in_c(arrays, options)):
        return None
    if solution.condition > MAX_PLAIN_CONDITION:
        solution = with_precise_gram(solution, Problem.of(Rows.of(*arrays), "blas", None), options)
    return LinearFields(solution, options, "blas", 0.0, metadata)
