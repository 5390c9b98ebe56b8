"""The order and shapes of the register tiles that cover the moments of row panels."""

import functools
from collections.abc import Iterator

import numpy as np

from fastreg._base.arrays import Integers

from .target import LANES
from .tuning import RESIDENT_BYTES, WIDE_TILE_HEIGHT

# The columns of a plan. A tile covers `ACROSS` panels from `PANEL`, in `DOWN` rows of the sums from
# `ROW`. `WORK` is the number of multiplications per data row in this tile and all before it.
PANEL, ROW, ACROSS, DOWN, WORK = range(5)


def _bands(width: int) -> Iterator[tuple[int, int]]:
    """Cut the rows of the sums into bands. The last may overshoot by one, into padding."""
    row = 0
    while row < width:
        height = next(h for h in (WIDE_TILE_HEIGHT, 4, 2) if h <= width - row + 1)
        yield row, height
        row += height


def _runs(panels: int, longest: int) -> list[int]:
    """Cut panels into the fewest runs, as even as can be: a short tile waits on its loads."""
    count = -(-panels // longest)
    return [panels // count + (index < panels % count) for index in range(count)]


@functools.lru_cache(maxsize=32)
def tile_plan(design: int, width: int, block_rows: int) -> Integers:
    """Cover the design's lower triangle and its products with the other columns."""
    design_panels = -(-design // LANES)
    resident = max(1, RESIDENT_BYTES // (8 * LANES * block_rows) // 3) * 3
    tiles, work = [], 0
    for first in range(0, design_panels, resident):
        for row, height in _bands(width):
            stop = min(first + resident, design_panels, (row + height - 1) // LANES + 1)
            panel = first
            for across in _runs(max(stop - first, 0), 5 if height == 2 else 3):
                work += across * height
                tiles.append((panel, row, across, height, work))
                panel += across
    return np.array(tiles, dtype=np.int64)
