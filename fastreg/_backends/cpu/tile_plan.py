"""The order and shapes of the register tiles that cover the Gram matrix of row panels."""

import functools
from collections.abc import Iterator

import numpy as np

from fastreg._base.arrays import Integers

from . import tuning
from .target import vector_unit

# The columns of a plan. A tile covers `ACROSS` panels from `PANEL`, in `DOWN` rows of the Gram
# matrix from `ROW`. With no rows, it is the panel's diagonal tile. `WORK` counts the
# multiplications per data row in this tile and all before it.
PANEL, ROW, ACROSS, DOWN, WORK = range(5)


def _bands(width: int) -> Iterator[tuple[int, int]]:
    """Cut the Gram matrix into bands of rows. The last may overshoot by one, into padding."""
    row = 0
    while row < width:
        height = next(h for h in (tuning.WIDE_TILE_HEIGHT, 4, 2) if h <= width - row + 1)
        yield row, height
        row += height


def _split_evenly(panels: int, longest: int) -> list[int]:
    """Cut panels into the fewest runs, as even as can be: a short tile waits on its loads."""
    count = -(-panels // longest)
    return [panels // count + (index < panels % count) for index in range(count)]


def diagonal_tiles(design: int, width: int, in_place_order: str | None) -> int:
    """Count the panels that get a diagonal tile. For one of two columns, a band is less work."""
    if not tuning.has_diagonal_tiles(in_place_order, width):
        return 0
    lanes = vector_unit().lanes
    return min(-(-design // lanes), -(-(width - 2) // lanes))


@functools.lru_cache(maxsize=32)
def tile_plan(design: int, width: int, block_rows: int, diagonal: int) -> Integers:
    """Cover the design's lower triangle and its products with the other columns."""
    lanes = vector_unit().lanes
    design_panels = -(-design // lanes)
    resident = max(1, tuning.RESIDENT_BYTES // (8 * lanes * block_rows) // 3) * 3
    tiles, work = [], 0
    for panel in range(diagonal):
        work += tuning.diagonal_tile_work()
        tiles.append((panel, panel * lanes, 1, 0, work))
    for first in range(0, design_panels, resident):
        for row, height in _bands(width):
            last = (row + height - 1) // lanes
            stop = min(first + resident, design_panels, last + (last >= diagonal))
            panel = first
            for across in _split_evenly(max(stop - first, 0), 5 if height == 2 else 3):
                work += across * height
                tiles.append((panel, row, across, height, work))
                panel += across
    return np.array(tiles, dtype=np.int64)
