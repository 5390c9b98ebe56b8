"""The Gram matrix of many columns, with a register holding several columns of one row."""

import numpy as np

from fastreg._backends.cpu.layout import FEATURES, MAX_PREFETCH_LINES, SCALE, SHIFT, TARGETS, Task
from fastreg._backends.cpu.tuning import BLOCKS_PER_FOLD
from fastreg._base.arrays import Floats, Integers

from ..compiling import kernel, routine
from ..packers.calling import Placement, pack
from ..packers.pack_subset import list_subset_lines
from ..simd.instructions import load, load_group, multiply_add, splat, store, sum_registers, zeros
from ..simd.vector_type import LANES
from .blocks import (
    block_count,
    needs_weights,
    pack_weights,
    rows_of_block,
    source_of,
    sqrt_weights,
    weighted,
)
from .compensated import CARRY, TOTAL, fold
from .micro_kernel import WideOperands, macro_kernel
from .prefetch import advance, list_prefetches


@routine
def _add_squares(block: Floats, pitch: int, rows: int, panels: range, squares: Floats) -> None:
    """Add the squares of the columns in some panels."""
    for panel in panels:
        partial = zeros(4)
        for at in range(panel * pitch, panel * pitch + rows * LANES, 4 * LANES):
            cells = load_group(block, at, LANES, 4)
            partial = multiply_add(cells, cells, partial)
        store(squares, panel * LANES, load(squares, panel * LANES) + sum_registers(partial))


@routine
def _place_squares(gram: Floats, pitch: int, design: int, width: int, squares: Floats) -> None:
    """Put each target's square after its products with the design, over what tiles left there."""
    covered = (design + LANES - 1) // LANES * LANES
    for row in range(design, width):
        for word in range(2):
            if row < covered:
                gram[word, row * pitch + design] = gram[word, row * pitch + row]
            else:
                gram[word, row * pitch + design] = squares[word * (len(squares) // 2) + row]


@kernel
def wide_gram(
    sources: Integers,
    scaling: Floats,
    task: Task,
    scratch: tuple[Floats, ...],
    gram: Floats,
    plan: Integers,
) -> int:
    """Add the task's products to `gram`, and count its rows of positive weight."""
    block, weights, squares = scratch[:3]
    square_carries = squares[len(squares) // 2 :]
    prefetches, steps = scratch[3].view(np.int64), scratch[4].view(np.int64)
    x, y = source_of(sources, FEATURES), source_of(sources, TARGETS)
    design = x.columns + 1
    width = design + y.columns
    design_panels, panels = (design + LANES - 1) // LANES, (width + LANES - 1) // LANES
    pitch = (task.block_rows + 1) * LANES  # The odd length keeps panels out of one cache set.
    gram_pitch = gram.shape[1] // (width + 1)
    ones_at = x.columns // LANES * pitch + x.columns % LANES
    operands = WideOperands(block, pitch, task.block_rows, gram[CARRY], gram_pitch, prefetches)

    lines = list_prefetches(sources, task, prefetches, steps)
    n_present, blocks = 0, block_count(task)
    for index in range(blocks):
        rows = rows_of_block(task, index)
        pack(x, rows, Placement(0, pitch, 0), scaling[SCALE], scaling[SHIFT], block)
        placement = Placement(design, pitch, 0)
        pack(y, rows, placement, scaling[SCALE, design:], scaling[SHIFT, design:], block)

        # The padded scaling makes a packer's overrun leave ones in place, but weights change them.
        is_weighted = needs_weights(sources, task, rows)
        if is_weighted or index == 0:
            for row in range(task.block_rows):
                block[ones_at + row * LANES] = 1.0
        if is_weighted:
            n_present += pack_weights(sources, scaling, task, rows, weights)
            sqrt_weights(weights, task.block_rows)
            for row in range(task.block_rows):
                root = splat(weights[row])
                for panel in range(panels):
                    at = panel * pitch + row * LANES
                    store(block, at, weighted(load(block, at), root))
        else:
            n_present += task.block_rows

        if task.is_subset:
            lines = list_subset_lines(x, rows, prefetches, MAX_PREFETCH_LINES)
        macro_kernel(operands, plan, lines)
        _add_squares(block, pitch, task.block_rows, range(design_panels, panels), square_carries)
        advance(prefetches, steps, lines)

        # The merge of tasks does the last fold.
        if (index + 1) % BLOCKS_PER_FOLD == 0 and index + 1 < blocks:
            for row in range(width):
                start = row * gram_pitch
                fold(gram[TOTAL], gram[CARRY], start, start + min(row + 1, gram_pitch))
            fold(squares, square_carries, 0, len(square_carries))

    _place_squares(gram, gram_pitch, design, width, squares)
    squares[:] = 0.0
    return n_present
