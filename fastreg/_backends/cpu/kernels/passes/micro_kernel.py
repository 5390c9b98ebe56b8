"""The micro-kernel over row panels, which holds a tile of the Gram matrix in registers."""

from typing import NamedTuple

import numpy as np

from fastreg._backends.cpu.tile_plan import ACROSS, DOWN, PANEL, ROW, WORK
from fastreg._backends.cpu.tuning import WIDE_TILE_HEIGHT
from fastreg._base.arrays import Floats, Integers

from ..compiling import routine, template
from ..simd.instructions import add_panel_outer, add_tile, load_group, prefetch, zero_tile
from ..simd.vector_type import LANES


class WideOperands(NamedTuple):
    """A packed block, the Gram matrix that it adds to, and the addresses to prefetch meanwhile."""

    block: Floats
    block_pitch: int
    block_rows: int
    gram: Floats
    gram_pitch: int
    prefetches: Integers


class _WideTile(NamedTuple):
    """Where a tile starts, and its share of the addresses to prefetch."""

    panel: int
    row: int
    first_line: int
    last_line: int


@template
def _micro_kernel(operands: WideOperands, tile: _WideTile, across: int, down: int) -> None:
    block, pitch = operands.block, operands.block_pitch
    vectors_at = tile.panel * pitch
    scalars_at = tile.row // LANES * pitch + tile.row % LANES
    line = tile.first_line
    products = zero_tile(across, down)
    for at in range(0, operands.block_rows * LANES, 2 * LANES):
        if line < tile.last_line:
            prefetch(operands.prefetches[np.uint64(line)])
            prefetch(operands.prefetches[np.uint64(line + 1)])
            line += 2
        vectors = load_group(block, vectors_at + at, pitch, across)
        products = add_panel_outer(products, vectors, block, scalars_at + at, pitch)
        vectors = load_group(block, vectors_at + at + LANES, pitch, across)
        products = add_panel_outer(products, vectors, block, scalars_at + at + LANES, pitch)
    at = tile.row * operands.gram_pitch + tile.panel * LANES
    add_tile(operands.gram, at, operands.gram_pitch, across, products)


@routine
def macro_kernel(operands: WideOperands, plan: Integers, lines: int) -> None:
    """Run all tiles of a plan, and spread the prefetching of `lines` addresses over them."""
    lines_per_work = lines / plan[-1, WORK]
    line = 0
    for entry in range(len(plan)):
        due = int(plan[entry, WORK] * lines_per_work)
        share = min((due - line + 1) // 2 * 2, operands.block_rows)
        tile = _WideTile(plan[entry, PANEL], plan[entry, ROW], line, line + share)
        line += share

        # Each shape is its own unrolled loop, so its sides must be constants.
        across, down = plan[entry, ACROSS], plan[entry, DOWN]
        if down == WIDE_TILE_HEIGHT:
            if across == 3:
                _micro_kernel(operands, tile, 3, WIDE_TILE_HEIGHT)
            elif across == 2:
                _micro_kernel(operands, tile, 2, WIDE_TILE_HEIGHT)
            else:
                _micro_kernel(operands, tile, 1, WIDE_TILE_HEIGHT)
        elif down == 4:
            if across == 3:
                _micro_kernel(operands, tile, 3, 4)
            elif across == 2:
                _micro_kernel(operands, tile, 2, 4)
            else:
                _micro_kernel(operands, tile, 1, 4)
        elif across == 5:
            _micro_kernel(operands, tile, 5, 2)
        elif across == 4:
            _micro_kernel(operands, tile, 4, 2)
        elif across == 3:
            _micro_kernel(operands, tile, 3, 2)
        elif across == 2:
            _micro_kernel(operands, tile, 2, 2)
        else:
            _micro_kernel(operands, tile, 1, 2)
