"""The micro-kernel over row panels, which holds a tile of the Gram matrix in registers."""

from typing import NamedTuple

import numpy as np

from fastreg._backends.cpu.target import LINE_BYTES
from fastreg._backends.cpu.tile_plan import ACROSS, DOWN, PANEL, ROW, WORK
from fastreg._backends.cpu.tuning import CACHED_GRAM_WIDTH, ROWS_PER_SUM, WIDE_TILE_HEIGHT
from fastreg._base.arrays import Floats, Integers

from ..compiling import inline, routine, template
from ..packers.calling import BlockRows
from ..packers.memory import address_of
from ..simd.instructions import (
    add_panel_outer,
    add_tile,
    load_group,
    prefetch,
    prefetch_for_next_block,
    zero_tile,
)
from ..simd.vector_type import LANES
from .diagonal_tiles import DiagonalTile, add_diagonal_tile
from .in_place import InPlace


class WideOperands(NamedTuple):
    """A packed block, the Gram matrix that it adds to, and the addresses to prefetch meanwhile.

    The tiles on the diagonal add to `diagonals` instead.
    """

    block: Floats
    block_pitch: int
    block_rows: int
    gram: Floats
    gram_pitch: int
    prefetches: Integers
    diagonals: Floats
    scaling: Floats


class _WideTile(NamedTuple):
    """Where a tile lies, the block's rows that it sums, and the addresses that it prefetches."""

    panel: int
    row: int
    gram_at: int
    start: int
    stop: int
    first_line: int
    last_line: int


@routine
def _prefetch_sums(gram: Floats, at: int, pitch: int, across: int, down: int) -> None:
    for row in range(down):
        first = address_of(gram) + 8 * (at + row * pitch)
        for address in range(first - first % LINE_BYTES, first + 8 * across * LANES, LINE_BYTES):
            prefetch(address)


@template
def _micro_kernel(operands: WideOperands, tile: _WideTile, across: int, down: int) -> None:
    block, pitch = operands.block, operands.block_pitch
    vectors_at = tile.panel * pitch
    scalars_at = tile.row // LANES * pitch + tile.row % LANES
    line = tile.first_line
    # A small tile has other sums for the odd rows, or its additions would wait for each other.
    products = odd_products = zero_tile(across, down)
    is_small = across * down < 8
    for at in range(tile.start * LANES, tile.stop * LANES, 2 * LANES):
        if line < tile.last_line:
            prefetch_for_next_block(operands.prefetches[np.uint64(line)])
            prefetch_for_next_block(operands.prefetches[np.uint64(line + 1)])
            line += 2
        vectors = load_group(block, vectors_at + at, pitch, across)
        products = add_panel_outer(products, vectors, block, scalars_at + at, pitch)
        vectors = load_group(block, vectors_at + at + LANES, pitch, across)
        odd_at = scalars_at + at + LANES
        if is_small:
            odd_products = add_panel_outer(odd_products, vectors, block, odd_at, pitch)
        else:
            products = add_panel_outer(products, vectors, block, odd_at, pitch)
    if is_small:
        products = products + odd_products
    add_tile(operands.gram, tile.gram_at, operands.gram_pitch, across, products)


@inline
def _run_tile(operands: WideOperands, tile: _WideTile, across: int, down: int) -> None:
    # Each shape is its own unrolled loop, so its sides must be constants.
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


@routine
def macro_kernel(
    operands: WideOperands,
    plan: Integers,
    lines: int,
    in_place: InPlace,
    unpacked: int,
    rows: BlockRows,
) -> None:
    """Run all tiles of a plan, and spread the prefetching of `lines` addresses over them.

    The first `unpacked` panels are not in the block yet. Their diagonal tiles read `rows` in place.
    """
    lines_per_work, block_rows = lines / plan[-1, WORK], operands.block_rows
    due = 0
    for entry in range(len(plan)):
        panel, row = plan[entry, PANEL], plan[entry, ROW]
        across, down = plan[entry, ACROSS], plan[entry, DOWN]
        line, share = due, (int(plan[entry, WORK] * lines_per_work) - due + 1) // 2 * 2
        due += min(share, block_rows)
        if down == 0:
            cells = operands.block[panel * operands.block_pitch :]
            diagonal = DiagonalTile(
                panel, panel >= unpacked, cells, operands.prefetches, line, min(due, lines)
            )
            add_diagonal_tile(diagonal, in_place, operands.scaling, rows, operands.diagonals)
            continue
        gram_at = row * operands.gram_pitch + panel * LANES
        if operands.gram_pitch > CACHED_GRAM_WIDTH:
            _prefetch_sums(operands.gram, gram_at, operands.gram_pitch, across, down)
        for start in range(0, block_rows, ROWS_PER_SUM):
            stop = min(start + ROWS_PER_SUM, block_rows)
            _run_tile(
                operands,
                _WideTile(panel, row, gram_at, start, stop, line + start, due),
                across,
                down,
            )
