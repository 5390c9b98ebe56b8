"""Running the kernels on the levels of fixed effects and clusters. Every backend uses these.

`codes` are int32, with a row per factor, and number the levels of all factors together. They are -1
in an absent row. Tables of levels have a row per level, whose length is a `pitch`.
"""

import numpy as np

from fastreg._base.arrays import Array, Floats, Integers, runs
from fastreg._base.pool import run_in_order
from fastreg._base.threads import default_threads
from fastreg._data.rows import Rows
from fastreg._data.shift_scale import ShiftScale

from . import compiled, tuning
from .launching import Launch, SumsShape, run
from .layout import CrossTable, aligned_zeros
from .target import vector_unit

_NO_WEIGHTS = np.empty(0)


def zero_table(levels: int, columns: int) -> Floats:
    """Return zeros, in rows of whole registers. A spare register follows the last."""
    lanes = vector_unit().lanes
    pitch = tuning.round_up(columns, lanes)
    return aligned_zeros([levels * pitch, lanes])[0].reshape(levels, pitch)


def level_sums(
    rows: Rows, scaling: ShiftScale, codes: Array, weights: Floats | None, sums: Floats
) -> None:
    """Add the rows of ``[X, 1, Y]`` to a table. `weights` replace theirs, and may be negative."""
    block_rows, lanes = tuning.LEVEL_BLOCK_ROWS, vector_unit().lanes
    launch = Launch(
        compiled.kernel("level_sums"),
        block_rows,
        [(sums.shape[1] + lanes) * (block_rows + 1)],
        SumsShape(0, 0),
        lanes * len(codes) * sums.shape[1],
        (codes, _NO_WEIGHTS if weights is None else weights, sums),
        row_panels=True,
    )
    run(launch, rows._replace(weights=None), scaling, threads=1)


def count_levels(codes: Array, levels: int) -> Integers:
    """Return the number of rows of each level."""
    compiled.kernel("count_levels")(codes, counts := np.zeros(levels, np.int64))
    return counts


def drop_singletons(codes: Array, counts: Integers) -> int:
    """Make absent the rows that are alone in a level, until none is. Return how many they were."""
    if not (counts == 1).any():
        return 0
    row_sums, stack = np.zeros((2, len(counts) + 1), np.int64)
    return int(compiled.kernel("drop_singletons")(codes, counts, row_sums, stack))


def cross_tabulate(
    codes: Array, weights: Floats | None, first_level: int, counts: Integers, columns: int
) -> CrossTable:
    """Sum the weights by the first factor's levels, which have `counts`, and all later ones."""
    ends = np.cumsum(counts) * (len(codes) - 1)
    starts = np.concatenate([[0, 0], ends[:-1]])
    table = CrossTable(starts, np.empty(ends[-1], np.int32), np.empty(ends[-1]))
    given = _NO_WEIGHTS if weights is None else weights
    count = compiled.kernel("cross_tabulate")(
        codes, given, first_level, table, np.full(columns, -1)
    )
    entries = (own[:count].copy() if 2 * count < len(own) else own[:count] for own in table[1:])
    return CrossTable(starts, *entries)


def components(table: CrossTable, columns: range) -> tuple[Integers, Integers] | None:
    """Return the component of each row and each of some columns, or None if there is only one."""
    parents, of_rows = np.arange(len(columns)), np.empty(len(table.starts) - 1, np.int64)
    if compiled.kernel("connect")(table, columns.start, parents, of_rows) == 1:
        return None
    numbers = np.cumsum(parents == np.arange(len(parents))) - 1
    return numbers[of_rows], numbers[parents]


def eliminate(
    table: CrossTable,
    inverses: Floats,
    sums: Floats | None,
    effects: Floats | None,
    product_rows: int,
    threads: int | None,
) -> Floats:
    """With C for the table, return ``C' @ means``, for ``means = inverses * (sums - C @ effects)``.

    If that is to have no rows, put the means in place of the sums. None stands for zeros.
    """
    pitch = next(own.shape[1] for own in (sums, effects) if own is not None)
    given = [np.empty((0, pitch)) if own is None else own for own in (sums, effects)]
    step = tuning.levels_per_task(len(inverses), len(table.columns), product_rows, pitch)
    parts, total = list(runs(len(inverses), step)), zero_table(product_rows, pitch)

    def run_task(index: int) -> Floats:
        products, part = zero_table(product_rows, pitch), parts[index]
        compiled.kernel("eliminate")(table, inverses, *given, products, part.start, part.stop)
        return products

    threads = threads or default_threads()[0]
    in_flight = tuning.tasks_in_flight(threads, 0, total.nbytes + 1)
    run_in_order(run_task, total.__iadd__, len(parts), threads, in_flight)
    return total
