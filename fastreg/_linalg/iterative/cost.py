"""How many steps of conjugate gradients take as long as a direct fit. Only shapes count."""

from fastreg._data.rows import Rows

# In multiply-adds of a matrix product, by timings on an x86 server.
_DENSE_CELL, _SPARSE_ENTRY, _SPARSE_PRODUCT = 12, 250, 150
_CELL_OF_GRAM, _STEP = 2_000, 2e7

# Few fits converge in fewer steps than this, so with no more to spend they are not tried.
LEAST_USEFUL_STEPS = 100


class OutOfSteps(Exception):
    """A fit missed the tolerance within the steps that it was given."""


def affordable_steps(rows: Rows, alphas: int, direct_fits: int = 1) -> int:
    """Share the time of some direct fits among alphas. Each takes two runs, one the probe."""
    (m, n), p = rows.x.shape, rows.y.shape[1]
    order, entries = min(m, n), m * rows.x.entries_per_row
    if entries < m * n:
        gram, step = _SPARSE_PRODUCT * entries**2 / max(m, n) / 2, _SPARSE_ENTRY * entries * p
    else:
        gram, step = entries * order / 2, entries * max(_DENSE_CELL, 2 * p)
    direct = direct_fits * (gram + order**3 / 6 + _CELL_OF_GRAM * order**2)
    return int(direct / (step + _STEP) / (2 * alphas))
