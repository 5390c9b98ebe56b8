"""The moments of a few columns, with a register holding several rows of one column."""

from typing import NamedTuple

from fastreg._base.arrays import Floats, Integers

from .blocks import (
    FEATURES,
    SCALE,
    SHIFT,
    TARGETS,
    Task,
    block_count,
    fill_column,
    needs_weights,
    pack_weights,
    placed_at,
    rows_of_block,
    source_of,
    take_roots,
    weighted,
)
from .compiling import kernel, routine, template
from .packing import pack
from .simd import (
    add_lower_outer,
    add_outer,
    add_tile,
    load,
    load_group,
    store,
    total,
    zero_tile,
    zeros,
)
from .summing import CARRY, TOTAL, fold
from .target import LANES
from .tuning import BLOCKS_PER_FOLD, NARROW_TILE


def scratch_sizes(width: int, block_rows: int) -> tuple[int, ...]:
    """Return the cells of the block, the weights and the sums per lane."""
    return block_rows * (width + LANES), block_rows + LANES**2, width * width * LANES


class _Operands(NamedTuple):
    """A packed block, and the square of sums per lane that it adds to."""

    block: Floats
    pitch: int
    groups: int
    width: int
    lane_sums: Floats


@template
def _add_band(operands: _Operands, row: int, height: int) -> None:
    """Add some rows of the triangle, which start at a multiple of a full tile."""
    block, pitch, groups, width, lane_sums = operands
    for column in range(0, row, NARROW_TILE):
        tile = zero_tile(NARROW_TILE, height)
        for group in range(groups):
            across = load_group(block, group * pitch + column * LANES, LANES, NARROW_TILE)
            down = load_group(block, group * pitch + row * LANES, LANES, height)
            tile = add_outer(tile, across, down)
        add_tile(lane_sums, (row * width + column) * LANES, width * LANES, NARROW_TILE, tile)
    corner = zero_tile(height, height)
    for group in range(groups):
        corner = add_lower_outer(
            corner, load_group(block, group * pitch + row * LANES, LANES, height)
        )
    add_tile(lane_sums, (row * width + row) * LANES, width * LANES, height, corner)


@routine
def _add_products(operands: _Operands) -> None:
    """Add the lower triangle of the block's Gram matrix to the sums, lane by lane."""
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
def _collect_lanes(lane_sums: Floats, design: int, width: int, sums: Floats) -> None:
    """Move the sums per lane into the task's sums."""
    pitch = sums.shape[1] // width
    for row in range(width):
        for column in range(min(row, design) + 1):
            other = row if column == design else column  # A target's square follows the design.
            at = (row * width + other) * LANES
            sums[CARRY, row * pitch + column] += total(load(lane_sums, at))
            store(lane_sums, at, zeros(1))
    fold(sums[TOTAL], sums[CARRY], 0, sums.shape[1])


@kernel
def narrow_moments(
    sources: Integers, scaling: Floats, task: Task, scratch: tuple[Floats, ...], sums: Floats
) -> int:
    """Add the task's moments to `sums`, and count its rows of positive weight."""
    block, weights, lane_sums = scratch
    x, y = source_of(sources, FEATURES), source_of(sources, TARGETS)
    design = x.columns + 1
    width = design + y.columns
    pitch, groups = (width + LANES) * LANES, task.block_rows // LANES

    counted, blocks = 0, block_count(task)
    for index in range(blocks):
        rows = rows_of_block(task, index)
        pack(x, rows, placed_at(0, pitch, x, rows), scaling[SCALE], scaling[SHIFT], block)
        fill_column(block, x.columns, pitch, groups, 1.0)
        placement = placed_at(design, pitch, y, rows)
        pack(y, rows, placement, scaling[SCALE, design:], scaling[SHIFT, design:], block)

        if needs_weights(sources, task, rows):
            counted += pack_weights(sources, scaling, task, rows, weights)
            take_roots(weights, task.block_rows)
            for group in range(groups):
                roots = load(weights, group * LANES)
                for at in range(group * pitch, group * pitch + width * LANES, LANES):
                    store(block, at, weighted(load(block, at), roots))
        else:
            counted += task.block_rows

        _add_products(_Operands(block, pitch, groups, width, lane_sums))
        if (index + 1) % BLOCKS_PER_FOLD == 0 or index + 1 == blocks:
            _collect_lanes(lane_sums, design, width, sums)
    return counted
