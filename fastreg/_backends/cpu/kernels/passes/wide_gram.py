"""The Gram matrix of many columns, with a register holding several columns of one row."""

import numpy as np

from fastreg._backends.cpu.layout import FEATURES, MAX_PREFETCH_LINES, SCALE, SHIFT, TARGETS, Task
from fastreg._base.arrays import Floats, Integers

from ..compiling import inline, kernel, routine
from ..packers.calling import BlockRows, Placement, Source, pack, slice_columns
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
from .diagonal_tiles import panels_in_place, place_diagonal_tiles
from .in_place import find_in_place
from .micro_kernel import WideOperands, macro_kernel
from .prefetch import advance, list_prefetches


@inline
def pack_from(
    first: int,
    source: Source,
    column: int,
    rows: BlockRows,
    scaling: Floats,
    block: Floats,
    pitch: int,
) -> None:
    """Pack a source that starts at `column` of the block, but none of it before the `first`."""
    start = max(first, column)
    count = column + source.columns - start
    if count > 0:
        part = slice_columns(source, start - column, count)
        panels, placement = block[start // LANES * pitch :], Placement(start % LANES, pitch, 0)
        pack(part, rows, placement, scaling[SCALE, start:], scaling[SHIFT, start:], panels)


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
        gram[row * pitch + design] = gram[row * pitch + row] if row < covered else squares[row]


@kernel
def wide_gram(
    sources: Integers,
    scaling: Floats,
    task: Task,
    scratch: tuple[Floats, ...],
    gram: Floats,
    plan: Integers,
    diagonal_tiles: int,
    blocks_per_fold: int,
    f8_packer: int,
) -> int:
    """Add the task's products to `gram`, and count its rows of positive weight.

    Each block is packed, but for the `unpacked` panels, which their diagonal tiles read in place.
    If the task is too short to fold, `gram` may have carries alone.
    """
    block, weights, squares, diagonals = scratch[:4]
    diagonal_carries = diagonals[len(diagonals) // 2 :]
    square_carries = squares[len(squares) // 2 :]
    prefetches, steps = scratch[4].view(np.int64), scratch[5].view(np.int64)
    in_place = find_in_place(sources, task, f8_packer, scratch[6].view(np.int64))
    unpacked = min(panels_in_place(in_place), diagonal_tiles)
    x, y = source_of(sources, FEATURES), source_of(sources, TARGETS)
    design = x.columns + 1
    width = design + y.columns
    design_panels, panels = (design + LANES - 1) // LANES, (width + LANES - 1) // LANES
    pitch = (task.block_rows + 1) * LANES  # The odd length keeps panels out of one cache set.
    gram_pitch = gram.shape[1] // (width + 1)
    ones_at = x.columns // LANES * pitch + x.columns % LANES
    operands = WideOperands(
        block,
        pitch,
        task.block_rows,
        gram[-1],
        gram_pitch,
        prefetches,
        diagonal_carries,
        scaling,
    )

    lines = list_prefetches(sources, task, prefetches, steps)
    n_present, blocks = 0, block_count(task)
    for index in range(blocks):
        rows = rows_of_block(task, index)
        is_weighted = needs_weights(sources, task, rows)
        first = 0 if is_weighted else unpacked * LANES
        pack_from(first, x, 0, rows, scaling, block, pitch)
        pack_from(first, y, design, rows, scaling, block, pitch)

        # The padded scaling makes a packer's overrun leave ones in place, but weights change them.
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
        if is_weighted:  # A short block is multiplied whole.
            rows = BlockRows(0, 1, task.block_rows, 0)
        macro_kernel(operands, plan, lines, in_place, first // LANES, rows)
        _add_squares(block, pitch, task.block_rows, range(design_panels, panels), square_carries)
        advance(prefetches, steps, lines)

        # The merge of tasks does the last fold.
        if (index + 1) % blocks_per_fold == 0 and index + 1 < blocks:
            for row in range(width):
                start = row * gram_pitch
                fold(gram[TOTAL], gram[CARRY], start, start + min(row + 1, gram_pitch))
            fold(squares, square_carries, 0, len(square_carries))
            fold(diagonals, diagonal_carries, 0, len(diagonal_carries))

    covered = min(diagonal_tiles * LANES, width)
    place_diagonal_tiles(gram[-1], gram_pitch, covered, diagonal_carries)
    _place_squares(gram[-1], gram_pitch, design, width, square_carries)
    if len(gram) == 2:
        place_diagonal_tiles(gram[TOTAL], gram_pitch, covered, diagonals)
        _place_squares(gram[TOTAL], gram_pitch, design, width, squares)
    diagonals[:] = 0.0
    squares[:] = 0.0
    return n_present
