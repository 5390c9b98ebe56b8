"""Intervals about predictions."""

import numpy as np

from fastreg._base.arrays import Array, Floats
from fastreg._data.rows import Rows
from fastreg._models.inference.leverage import RowStatistics, warn_of_undetermined


def bounds(
    statistics: RowStatistics, spread: Floats, is_observation: bool, rows: Rows, is_vector: bool
) -> tuple[Array, Array]:
    """Return intervals that reach `spread` far from the fitted value, for a variance of 1."""
    warn_of_undetermined(np.where(statistics.weights > 0, statistics.variances, 0.0))
    reach = spread * np.sqrt(
        statistics.variances + (1 / statistics.weights if is_observation else 0.0)
    )
    which, dtype = np.s_[:, 0] if is_vector else np.s_[:], rows.prediction_dtype
    lower, upper = (
        (statistics.values + sign * reach)[which].astype(dtype, copy=False) for sign in (-1, 1)
    )
    return lower, upper
