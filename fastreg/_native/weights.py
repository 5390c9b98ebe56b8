"""The sum of the logarithms of the weights, which the likelihood needs."""

import numpy as np
from _fastreg_c import lib

from fastreg._base.pool import run_in_order
from fastreg._base.threads import default_threads
from fastreg._data.rows import Rows, native

from .binding import rows_struct

_ROWS_PER_TASK = 1 << 18


def log_weight(rows: Rows, threads: int | None) -> float:
    """Return the sum of the logarithms of the positive weights."""
    if rows.weights is None or rows.weights.dtype == bool:
        return 0.0
    if not isinstance(rows.weights, np.ndarray):
        return float(rows.weights.log_total())
    weights = rows.weights

    def run(index: int) -> float:
        own = native(weights[index * _ROWS_PER_TASK :][:_ROWS_PER_TASK])
        return float(lib.fastreg_log_weight(rows_struct(Rows(own[:, :0], own[:, :0], own))))

    if (tasks := -(-len(weights) // _ROWS_PER_TASK)) == 1:
        return run(0)
    parts: list[float] = []
    run_in_order(run, parts.append, tasks, threads or default_threads()[0], tasks)
    return sum(parts)
