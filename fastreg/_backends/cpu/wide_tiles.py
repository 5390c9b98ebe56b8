"""The micro-kernel over row panels: a tile of the Gram matrix, held in registers."""

from typing import NamedTuple

import numpy as np

from fastreg._base.arrays import Floats, Integers

from .compiling import routine, template
from .simd import add_panel_outer, add_tile, load_group, prefetch, zero_tile
from .target import LANES
from .tile_plan import ACROSS, DOWN, PANEL, ROW, WORK
from .tuning import WIDE_TILE_HEIGHT


class Operands(NamedTuple):
    """A packed block, the sums that it adds to, and the addresses to prefetch meanwhile."""

    block: Floats
    block_pitch: int
    block_rows: int
    sums: Floats
    sums_pitch: int
    upcoming: Integers


class Tile(NamedTuple):
    """Where a tile starts, and its share of the addresses to prefetch."""

    panel: int
    row: int
    first_line: int
    last_line: int


@template
def _multiply(operands: Operands, tile: Tile, across: int, down: int) -> None:
    block, pitch = operands.block, operands.block_pitch
    vectors_at = tile.panel * pitch
    scalars_at = tile.row // LANES * pitch + tile.row % LANES
    line = tile.first_line
    products = zero_tile(across, down)
    for at in range(0, operands.block_rows * LANES, 2 * LANES):
        if line < tile.last_line:
            prefetch(operands.upcoming[np.uint64(line)])
            prefetch(operands.upcoming[np.uint64(line + 1)])
            line += 2
        vectors = load_group(block, vectors_at + at, pitch, across)
        products = add_panel_outer(products, vectors, block, scalars_at + at, pitch)
        vectors = load_group(block, vectors_at + at + LANES, pitch, across)
        products = add_panel_outer(products, vectors, block, scalars_at + at + LANES, pitch)
    at = tile.row * operands.sums_pitch + tile.panel * LANES
    add_tile(operands.sums, at, operands.sums_pitch, across, products)


@routine
def multiply_tiles(operands: Operands, plan: Integers, lines: int) -> None:
    """Run all tiles of a plan, and spread the prefetching of `lines` addresses over them."""
    lines_per_work = lines / plan[-1, WORK]
    line = 0
    for entry in range(len(plan)):
        due = int(plan[entry, WORK] * lines_per_work)
        share = min((due - line + 1) // 2 * 2, operands.block_rows)
        tile = Tile(plan[entry, PANEL], plan[entry, ROW], line, line + share)
        line += share

        # Each shape is its own unrolled loop, so its sides must be constants.
        across, down = plan[entry, ACROSS], plan[entry, DOWN]
        if down == WIDE_TILE_HEIGHT:
            if across == 3:
                _multiply(operands, tile, 3, WIDE_TILE_HEIGHT)
            elif across == 2:
                _multiply(operands, tile, 2, WIDE_TILE_HEIGHT)
            else:
                _multiply(operands, tile, 1, WIDE_TILE_HEIGHT)
        elif down == 4:
            if across == 3:
                _multiply(operands, tile, 3, 4)
            elif across == 2:
                _multiply(operands, tile, 2, 4)
            else:
                _multiply(operands, tile, 1, 4)
        elif across == 5:
            _multiply(operands, tile, 5, 2)
        elif across == 4:
            _multiply(operands, tile, 4, 2)
        elif across == 3:
            _multiply(operands, tile, 3, 2)
        elif across == 2:
            _multiply(operands, tile, 2, 2)
        else:
            _multiply(operands, tile, 1, 2)
