"""The sum of the logarithms of the weights, which the likelihood needs."""

from _fastreg_c import lib

from fastreg._base.pool import run_in_order
from fastreg._base.threads import default_threads
from fastreg._data.dtypes import native
from fastreg._data.rows import RowArrays, Rows

from .binding import rows_struct

_ROWS_PER_TASK = 1 << 18


def log_weight(rows: Rows, threads: int | None) -> float:
    """Return the sum of the logarithms of the positive weights."""
    assert rows.weights is not None
    weights = rows.weights.to_numpy()

    def run(index: int) -> float:
        own = native(weights[index * _ROWS_PER_TASK :][:_ROWS_PER_TASK])
        return float(lib.fastreg_log_weight(rows_struct(RowArrays(own[:, :0], own[:, :0], own))))

    if (tasks := -(-len(weights) // _ROWS_PER_TASK)) == 1:
        return run(0)
    parts: list[float] = []
    run_in_order(run, parts.append, tasks, threads or default_threads()[0], tasks)
    return sum(parts)
