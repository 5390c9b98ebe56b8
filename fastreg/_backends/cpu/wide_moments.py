"""The moments of many columns, with a register holding several columns of one row."""

import numpy as np

from fastreg._base.arrays import Floats, Integers

from .blocks import (
    FEATURES,
    SCALE,
    SHIFT,
    TARGETS,
    Task,
    block_count,
    needs_weights,
    pack_weights,
    rows_of_block,
    source_of,
    take_roots,
    weighted,
)
from .compiling import kernel, routine
from .packing import Placement, pack
from .picking import list_picked_lines
from .simd import load, load_group, multiply_add, splat, store, sum_registers, zeros
from .summing import CARRY, TOTAL, fold
from .target import LANES
from .tuning import BLOCKS_PER_FOLD, round_up
from .upcoming import LIST_SIZE, MAX_LINES, advance, list_upcoming
from .wide_tiles import Operands, multiply_tiles


def scratch_sizes(width: int, block_rows: int) -> tuple[int, ...]:
    """Return the cells of the block, the weights, the squares, and two lists for prefetching."""
    padded = round_up(width + 1, LANES)
    return padded * (block_rows + 1), block_rows + LANES**2, 2 * padded, LIST_SIZE, LIST_SIZE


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
def _place_squares(sums: Floats, pitch: int, design: int, width: int, squares: Floats) -> None:
    """Put each target's square after its products with the design, over what tiles left there."""
    covered = (design + LANES - 1) // LANES * LANES
    for row in range(design, width):
        for word in range(2):
            if row < covered:
                sums[word, row * pitch + design] = sums[word, row * pitch + row]
            else:
                sums[word, row * pitch + design] = squares[word * (len(squares) // 2) + row]


@kernel
def wide_moments(
    sources: Integers,
    scaling: Floats,
    task: Task,
    scratch: tuple[Floats, ...],
    sums: Floats,
    plan: Integers,
) -> int:
    """Add the task's moments to `sums`, and count its rows of positive weight."""
    block, weights, squares = scratch[:3]
    square_carries = squares[len(squares) // 2 :]
    upcoming, steps = scratch[3].view(np.int64), scratch[4].view(np.int64)
    x, y = source_of(sources, FEATURES), source_of(sources, TARGETS)
    design = x.columns + 1
    width = design + y.columns
    design_panels, panels = (design + LANES - 1) // LANES, (width + LANES - 1) // LANES
    pitch = (task.block_rows + 1) * LANES  # The odd length keeps panels out of one cache set.
    sums_pitch = sums.shape[1] // (width + 1)
    ones_at = x.columns // LANES * pitch + x.columns % LANES
    operands = Operands(block, pitch, task.block_rows, sums[CARRY], sums_pitch, upcoming)

    lines = list_upcoming(sources, task, upcoming, steps)
    counted, blocks = 0, block_count(task)
    for index in range(blocks):
        rows = rows_of_block(task, index)
        pack(x, rows, Placement(0, pitch, 0), scaling[SCALE], scaling[SHIFT], block)
        placement = Placement(design, pitch, 0)
        pack(y, rows, placement, scaling[SCALE, design:], scaling[SHIFT, design:], block)

        # The frame makes a packer's overrun leave ones in place, but weights change them.
        is_weighted = needs_weights(sources, task, rows)
        if is_weighted or index == 0:
            for row in range(task.block_rows):
                block[ones_at + row * LANES] = 1.0
        if is_weighted:
            counted += pack_weights(sources, scaling, task, rows, weights)
            take_roots(weights, task.block_rows)
            for row in range(task.block_rows):
                root = splat(weights[row])
                for panel in range(panels):
                    at = panel * pitch + row * LANES
                    store(block, at, weighted(load(block, at), root))
        else:
            counted += task.block_rows

        if task.is_picked:
            lines = list_picked_lines(x, rows, upcoming, MAX_LINES)
        multiply_tiles(operands, plan, lines)
        _add_squares(block, pitch, task.block_rows, range(design_panels, panels), square_carries)
        advance(upcoming, steps, lines)

        # The merge of tasks does the last fold.
        if (index + 1) % BLOCKS_PER_FOLD == 0 and index + 1 < blocks:
            for row in range(width):
                start = row * sums_pitch
                fold(sums[TOTAL], sums[CARRY], start, start + min(row + 1, sums_pitch))
            fold(squares, square_carries, 0, len(square_carries))

    _place_squares(sums, sums_pitch, design, width, squares)
    squares[:] = 0.0
    return counted
