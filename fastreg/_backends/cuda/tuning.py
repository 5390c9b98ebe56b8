"""Every tile shape, block size and crossover of the `cuda` backend.

They come from the data sheet of an H100 and the register counts of ``ptxas``, and have not been
measured on a device. ``benchmarks/gpu.py`` sweeps the shapes and the size of the grid.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

PLAIN, EXTENDED, TENSOR, TENSOR_IN_HALVES = range(4)

ANY_SIZE, KNOWN_SIZES = 0, (4, 8)

# The float64 cells of shared memory for a panel of rows, and for their partial residuals.
# With a cell per thread for parameters, they fill the 48 KB that every device gives a block.
PANEL_CELLS = 4864
DOT_CELLS = 1024

# Rows that a sum takes between two compensated additions. Rounding errors grow with this.
PLAIN_CHAIN = 64
EXTENDED_CHAIN = 16

# Host arrays go to the device in blocks of this size.
STREAMED_BYTES = 16 << 20

# Rows that are picked from an array on the device are gathered in blocks of this size.
PICKED_BYTES = 128 << 20

# Plans and recorded launches are kept up to this width, where one has about 1 MB on the device.
MAX_WIDTH_OF_KEPT_PLAN = 2048

# How many partial sums one thread adds up, and how many threads may share those of one cell.
FAN_IN, MOST_ADDERS = 64, 32

# One block takes all minibatches up to this many cells. Larger ones are worth a launch each.
MAX_BATCH_CELLS_PER_BLOCK = 1 << 16

# The share of the blocks that a device can run at once which a grid aims to fill.
GRID_SHARE = 1.0

_MAX_WAVES = 4
_MAX_PARTIAL_BYTES = 128 << 20
_MAX_GRID_HEIGHT = 65_535


class GramShape(NamedTuple):
    """A variant of the moments kernel.

    A team of threads sums a patch of `side` x `side` products. To stage a panel, each thread loads
    `depth` rows of `slots` columns. A processor runs `blocks` blocks of `threads` at once.
    A kernel that knows the `cell_size` of all arrays has no branches around its loads. With them,
    the compiler moves loaded values between registers, and so waits for loads that should go on.
    """

    method: int
    side: int
    threads: int
    blocks: int
    slots: int
    depth: int
    cell_size: int = ANY_SIZE

    @property
    def tile(self) -> tuple[int, int]:
        """The rows and columns of a patch that one thread keeps in registers."""
        if self.method >= TENSOR:
            return self.side // 8, self.side // 4
        return (2, 2) if self.method == EXTENDED else (4, 4)

    @property
    def team_size(self) -> int:
        """The threads per patch."""
        return self.side**2 // math.prod(self.tile)

    @property
    def teams(self) -> int:
        """The teams in a block."""
        return self.threads // self.team_size


# Each shape serves up to a width of ``[X, 1, Y]``. A limit is near the most that one block covers.
PLAIN_SHAPES = {
    20: GramShape(PLAIN, 4, threads=192, blocks=2, slots=1, depth=12),
    72: GramShape(PLAIN, 8, threads=192, blocks=2, slots=1, depth=12),
    math.inf: GramShape(PLAIN, 16, threads=256, blocks=1, slots=4, depth=4),
}
EXTENDED_SHAPES = {
    40: GramShape(EXTENDED, 4, threads=256, blocks=2, slots=1, depth=8),
    math.inf: GramShape(EXTENDED, 16, threads=256, blocks=2, slots=2, depth=4),
}
TENSOR_SHAPES = {
    80: GramShape(TENSOR, 16, threads=512, blocks=1, slots=1, depth=8),
    math.inf: GramShape(TENSOR, 32, threads=256, blocks=1, slots=4, depth=4),
}

# From here on, plain tiles would wait for shared memory or for arithmetic, not for their rows.
MIN_TENSOR_WIDTH = 13


def shape_for(width: int, shapes: dict[float, GramShape]) -> GramShape:
    """Return the first shape that serves a width."""
    return next(shape for most, shape in shapes.items() if width <= most)


DIRECT_THREADS = 128


class DirectShape(NamedTuple):
    """A variant of the Gram kernel that loads straight into the operands of the tensor cores.

    X has one or two `groups` of ``8 * side`` columns, all of floats of one `cell_size`. One load
    takes a `vector` of adjacent cells.
    """

    method: int
    cell_size: int
    side: int
    groups: int
    vector: int = 1

    @property
    def widened(self) -> "DirectShape":
        """The variant with the widest loads."""
        return self._replace(vector=min(16 // self.cell_size, self.side))

    @property
    def most_features(self) -> int:
        """How wide X may be."""
        return 8 * self.side * self.groups

    @property
    def pairs(self) -> int:
        """The warps that share some rows: one for each pair of groups."""
        return self.groups * (self.groups + 1) // 2

    @property
    def depth(self) -> int:
        """The steps of four rows that a warp loads at once: up to 32 KB for all of an SM."""
        return 32 // self.cell_size

    @property
    def blocks(self) -> int:
        """How many blocks a processor runs at once."""
        return 3 if self.side == 2 else 2


# The `side` and the `groups` of each, from the narrowest up.
DIRECT_SIDES = (2, 1), (4, 1), (4, 2)

ROW_THREADS = 256
MOST_TARGETS = 4
MOST_DEPTH = 16


class RowShape(NamedTuple):
    """A variant of the kernels that apply parameters to rows, `targets` of them at a time.

    One that `prefetches` brings its next panel into the L2 cache while it works on this one.
    """

    targets: int
    is_extended: bool
    blocks: int
    depth: int
    prefetches: bool = True


ONE_TARGET = RowShape(1, is_extended=False, blocks=3, depth=16)
MANY_TARGETS = RowShape(MOST_TARGETS, is_extended=False, blocks=2, depth=16)
COMPENSATED = RowShape(1, is_extended=True, blocks=2, depth=8)
MINIBATCH = RowShape(1, is_extended=False, blocks=2, depth=8)


def row_shape(targets: int) -> RowShape:
    """Return the shape of a plain pass."""
    return ONE_TARGET if targets == 1 else MANY_TARGETS


def chunk_columns(lies_by_columns: bool) -> int:
    """Return the most columns of a row to stage at once. Fewer leave a column more threads."""
    # The parameters of a few more would not fit beside the panel.
    return ROW_THREADS // 4 if lies_by_columns else ROW_THREADS - 4


@functools.lru_cache(maxsize=256)
def _fullest_split(jobs: int, capacity: int, most: int) -> int:
    splits = np.arange(1, most + 1)
    waves = -(-jobs * splits // capacity)
    return int(splits[np.argmin(waves / splits)])


def splits_for(jobs: int, panels: int, capacity: int, bytes_per_split: int) -> int:
    """Return among how many blocks a job shares the panels, so that the last wave is full too."""
    capacity = max(1, round(GRID_SHARE * capacity))
    affordable = _MAX_PARTIAL_BYTES // max(1, bytes_per_split)
    most = min(panels, affordable, -(-_MAX_WAVES * capacity // jobs), _MAX_GRID_HEIGHT)
    return _fullest_split(jobs, capacity, max(1, most))


# A block of threads sums one item of a batch, and stages at most so many rows and cells at a time.
ITEM_THREADS, ITEM_ROWS, ITEM_PANEL_CELLS = 128, 64, 2048

# An item with more columns or cells than this gets the passes of a fit to itself.
MAX_ITEM_WIDTH, MAX_ITEM_CELLS = 64, 1 << 20
