"""The sums of the rows that share a level, of a fixed effect or of clusters."""

import numpy as np

from fastreg._backends.cpu.layout import FEATURES, TARGETS, Task
from fastreg._base.arrays import Array, Floats, Integers

from ..compiling import kernel
from ..packers.memory import flat
from ..simd.instructions import load, multiply_add, splat, store
from ..simd.vector_type import LANES
from .blocks import block_count, rows_of_block, source_of
from .wide_gram import pack_from


@kernel
def level_sums(
    sources: Integers,
    scaling: Floats,
    task: Task,
    scratch: tuple[Floats, ...],
    _: Floats,
    codes: Array,
    weights: Floats,
    sums: Floats,
) -> int:
    """Add each row of ``[X, 1, Y]``, times any weight, to the rows of `sums` that its codes name.

    All tasks add to the same `sums`, so they must run one at a time.
    """
    block, x, y = scratch[0], source_of(sources, FEATURES), source_of(sources, TARGETS)
    pitch, sums_pitch = (task.block_rows + 1) * LANES, sums.shape[1]
    ones_at, cells = x.columns // LANES * pitch + x.columns % LANES, flat(sums)
    first = int(np.int64(0))  # A literal would have `pack_from` compiled twice.
    for index in range(block_count(task)):
        rows = rows_of_block(task, index)
        pack_from(first, x, 0, rows, scaling, block, pitch)
        pack_from(first, y, x.columns + 1, rows, scaling, block, pitch)
        for at in range(task.block_rows):
            block[np.uint64(ones_at + at * LANES)] = 1.0
        for factor in range(len(codes)):
            for at in range(rows.strips * rows.length):
                strip = at // rows.length if rows.strips > 1 else 0
                row = np.uint64(rows.first + at + strip * (rows.gap - rows.length))
                level = codes[factor, row]
                if level < 0:
                    continue
                weight = splat(weights[row] if len(weights) else 1.0)
                for column in range(0, sums_pitch, LANES):
                    own = load(block, column // LANES * pitch + at * LANES)
                    to = level * sums_pitch + column
                    store(cells, to, multiply_add(own, weight, load(cells, to)))
    return 0
