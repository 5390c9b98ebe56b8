"""The Gram matrix of a few columns, with a register holding several rows of one column."""

from typing import NamedTuple

import numpy as np

from fastreg._backends.cpu.layout import SCALE, SHIFT, Task
from fastreg._backends.cpu.tuning import BLOCKS_PER_FOLD, NARROW_TILE
from fastreg._base.arrays import Floats, Integers

from ..compiling import inline, kernel, routine, template
from ..packers.calling import BlockRows, Source, pack
from ..simd.instructions import (
    add_lower_outer,
    add_outer,
    add_tile,
    horizontal_sum,
    load,
    load_group,
    store,
    zero_tile,
    zeros,
)
from ..simd.vector_type import LANES
from .blocks import (
    block_count,
    fill_column,
    needs_weights,
    pack_weights,
    placed_at,
    rows_of_block,
    sqrt_weights,
    weighted,
)
from .compensated import CARRY, TOTAL, fold
from .in_place import find_in_place
from .short_rows import ShortOperands, add_short_rows, has_short_rows


class _NarrowOperands(NamedTuple):
    """A packed block, and the Gram matrix per lane that it adds to."""

    block: Floats
    pitch: int
    groups: int
    width: int
    lane_gram: Floats


@template
def _add_band(operands: _NarrowOperands, row: int, height: int) -> None:
    """Add some rows of the triangle, which start at a multiple of a full tile."""
    block, pitch, groups, width, lane_gram = operands
    for column in range(0, row, NARROW_TILE):
        tile = zero_tile(NARROW_TILE, height)
        for group in range(groups):
            across = load_group(block, group * pitch + column * LANES, LANES, NARROW_TILE)
            down = load_group(block, group * pitch + row * LANES, LANES, height)
            tile = add_outer(tile, across, down)
        add_tile(lane_gram, (row * width + column) * LANES, width * LANES, NARROW_TILE, tile)
    corner = zero_tile(height, height)
    for group in range(groups):
        corner = add_lower_outer(
            corner, load_group(block, group * pitch + row * LANES, LANES, height)
        )
    add_tile(lane_gram, (row * width + row) * LANES, width * LANES, height, corner)


@routine
def _add_products(operands: _NarrowOperands) -> None:
    """Add the lower triangle of the block's Gram matrix, lane by lane."""
    for row in range(0, operands.width, NARROW_TILE):
        # Each height is its own unrolled loop, so it must be a constant.
        height = min(operands.width - row, NARROW_TILE)
        if height == 1:
            _add_band(operands, row, 1)
        elif height == 2:
            _add_band(operands, row, 2)
        elif height == 3:
            _add_band(operands, row, 3)
        elif height == 4:
            _add_band(operands, row, 4)
        else:
            _add_band(operands, row, 5)


@routine
def _reduce_lanes(lane_gram: Floats, design: int, width: int, gram: Floats) -> None:
    """Move the Gram matrix per lane into the task's."""
    pitch = gram.shape[1] // width
    for row in range(width):
        for column in range(min(row, design) + 1):
            other = row if column == design else column  # A target's square follows the design.
            at = (row * width + other) * LANES
            gram[CARRY, row * pitch + column] += horizontal_sum(load(lane_gram, at))
            store(lane_gram, at, zeros(1))
    fold(gram[TOTAL], gram[CARRY], 0, gram.shape[1])


@inline
def _pack_block(
    operands: _NarrowOperands, x: Source, y: Source, rows: BlockRows, scaling: Floats
) -> None:
    block, pitch, design = operands.block, operands.pitch, x.columns + 1
    pack(x, rows, placed_at(0, pitch, x, rows), scaling[SCALE], scaling[SHIFT], block)
    fill_column(block, x.columns, pitch, operands.groups, 1.0)
    placement = placed_at(design, pitch, y, rows)
    pack(y, rows, placement, scaling[SCALE, design:], scaling[SHIFT, design:], block)


@inline
def _weigh_block(operands: _NarrowOperands, weights: Floats) -> None:
    block, pitch, groups, width, _ = operands
    sqrt_weights(weights, groups * LANES)
    for group in range(groups):
        roots = load(weights, group * LANES)
        for at in range(group * pitch, group * pitch + width * LANES, LANES):
            store(block, at, weighted(load(block, at), roots))


@kernel
def narrow_gram(
    sources: Integers,
    scaling: Floats,
    task: Task,
    scratch: tuple[Floats, ...],
    gram: Floats,
    f8_packer: int,
) -> int:
    """Add the task's products to `gram`, and count its rows of positive weight."""
    block, weights, lane_gram, starts = scratch
    in_place = find_in_place(sources, task, f8_packer, starts.view(np.int64))
    is_short = has_short_rows(in_place)
    design = in_place.x.columns + 1
    width = design + in_place.y.columns
    operands = _NarrowOperands(
        block, (width + LANES) * LANES, task.block_rows // LANES, width, lane_gram
    )

    n_present, blocks = 0, block_count(task)
    for index in range(blocks):
        rows = rows_of_block(task, index)
        is_weighted = needs_weights(sources, task, rows)
        n_present += (
            pack_weights(sources, scaling, task, rows, weights) if is_weighted else task.block_rows
        )
        if is_short and not is_weighted:
            add_short_rows(ShortOperands(in_place, scaling, rows, lane_gram))
        else:
            _pack_block(operands, in_place.x, in_place.y, rows, scaling)
            if is_weighted:
                _weigh_block(operands, weights)
            _add_products(operands)
        if (index + 1) % BLOCKS_PER_FOLD == 0 or index + 1 == blocks:
            _reduce_lanes(lane_gram, design, width, gram)
    return n_present
