"""The moments of a few columns, with a register holding several rows of one column."""

from fastreg._arrays import Floats, Integers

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
from .compiling import kernel, routine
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
from .tuning import BLOCKS_PER_FOLD, NARROW_TILE, round_up


def scratch_sizes(width: int, block_rows: int) -> tuple[int, ...]:
    """Return the cells of the block, the weights and the sums per lane."""
    side = round_up(width, NARROW_TILE)
    return block_rows * (side + LANES), block_rows + LANES**2, side * side * LANES


@routine
def _add_products(block: Floats, pitch: int, groups: int, side: int, lane_sums: Floats) -> None:
    """Add the lower triangle of the block's Gram matrix to the sums, lane by lane."""
    for row in range(0, side, NARROW_TILE):
        for column in range(0, row + 1, NARROW_TILE):
            tile = zero_tile(NARROW_TILE, NARROW_TILE)
            if column == row:
                for group in range(groups):
                    own = load_group(block, group * pitch + row * LANES, LANES, NARROW_TILE)
                    tile = add_lower_outer(tile, own)
            else:
                for group in range(groups):
                    across = load_group(block, group * pitch + column * LANES, LANES, NARROW_TILE)
                    down = load_group(block, group * pitch + row * LANES, LANES, NARROW_TILE)
                    tile = add_outer(tile, across, down)
            add_tile(lane_sums, (row * side + column) * LANES, side * LANES, NARROW_TILE, tile)


@routine
def _collect_lanes(lane_sums: Floats, side: int, design: int, width: int, sums: Floats) -> None:
    """Move the sums per lane into the task's sums."""
    pitch = sums.shape[1] // width
    for row in range(width):
        for column in range(min(row, design) + 1):
            other = row if column == design else column  # A target's square follows the design.
            at = (row * side + other) * LANES
            sums[CARRY, row * pitch + column] += total(load(lane_sums, at))
            store(lane_sums, at, zeros(1))
    fold(sums[TOTAL], sums[CARRY], 0, sums.shape[1])


@kernel
def narrow_moments(
    sources: Integers, frame: Floats, task: Task, scratch: tuple[Floats, ...], sums: Floats
) -> int:
    """Add the task's moments to `sums`, and count its rows of positive weight."""
    block, weights, lane_sums = scratch
    x, y = source_of(sources, FEATURES), source_of(sources, TARGETS)
    design = x.columns + 1
    width = design + y.columns
    side = (width + NARROW_TILE - 1) // NARROW_TILE * NARROW_TILE
    pitch, groups = (side + LANES) * LANES, task.block_rows // LANES

    counted, blocks = 0, block_count(task)
    for index in range(blocks):
        rows = rows_of_block(task, index)
        pack(x, rows, placed_at(0, pitch, x, rows), frame[SCALE], frame[SHIFT], block)
        fill_column(block, x.columns, pitch, groups, 1.0)
        placement = placed_at(design, pitch, y, rows)
        pack(y, rows, placement, frame[SCALE, design:], frame[SHIFT, design:], block)

        if needs_weights(sources, task, rows):
            counted += pack_weights(sources, frame, task, rows, weights)
            take_roots(weights, task.block_rows)
            for group in range(groups):
                roots = load(weights, group * LANES)
                for at in range(group * pitch, group * pitch + width * LANES, LANES):
                    store(block, at, weighted(load(block, at), roots))
        else:
            counted += task.block_rows

        _add_products(block, pitch, groups, side, lane_sums)
        if (index + 1) % BLOCKS_PER_FOLD == 0 or index + 1 == blocks:
            _collect_lanes(lane_sums, side, design, width, sums)
    return counted
