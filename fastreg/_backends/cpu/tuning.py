"""Every block size, tile shape and crossover of the `cpu` backend.

The values were measured with AVX-512 and AVX2. They may depend on the shape of the data and on the
CPU, but never on the number of threads, because they decide the order in which rows are summed.
"""

import math

from fastreg._base.limits import max_bytes

from .target import vector_unit

# Rounding errors grow with both of these: the blocks between two compensated additions, and the
# most rows that a register sums. A longer block counts as several.
BLOCKS_PER_FOLD, ROWS_PER_SUM = 32, 128

# The row panels that stay in the L2 cache while all other columns pass by them.
RESIDENT_BYTES = 384 << 10

# A larger block would leave the cache between its prefetch and its use.
PREFETCH_BYTES = 384 << 10

# Rows up to this width can be one tile, as far as short_rows.py unrolls it.
SHORT_WIDTH = 10

# A loop that reads in place prefetches about this far ahead.
AHEAD_BYTES = 4096

# The sums of a wider Gram matrix leave the cache between blocks, so each tile prefetches its own.
CACHED_GRAM_WIDTH = 200

# A tile of residuals is this many registers of rows, by one target or by TARGET_TILE of them.
ROW_TILE = 4

# The residual pass packs at most this many columns at a time, so that any width stays in cache.
SLAB_COLUMNS = 512

# Features are made for so many rows at a time that those stay in cache: the rows that meet a panel
# of centres, the rows whose values wait for their projection, and the rows of a product of columns.
PAIR_ROWS, PROJECTED_ROWS, MONOMIAL_ROWS = 48, 96, 512

# Rows in random order are prefetched this many cache lines before they are needed.
GATHER_AHEAD_LINES = 128

# One thread takes all minibatch steps, and cannot keep up with more threads than this.
MOST_GATHERERS = 6
_CELLS_PER_SHUFFLED_BLOCK = 1 << 17

# Sums by level are taken over blocks of this many rows.
LEVEL_BLOCK_ROWS = 64

# All tasks in flight may hold this much memory, or more in proportion to sums of over 256 columns.
_WORKSPACE_BYTES = 24 << 20

# The memory of a task is kept for the next pass if it is no more than this.
KEPT_TASK_BYTES = 1 << 18

_CELLS_PER_TASK = 1 << 20  # Leaves enough tasks for many threads ...
_MIN_ROWS_PER_TASK = 2048  # ... unless merging them would cost too much.
_CONVERTED_CELLS_PER_TASK = 1 << 18  # No slower than more, and leaves memory for many threads.
_MAX_CYCLES_PER_TASK = 4e8  # Ctrl-C waits for the caller's current task.
_CYCLES_TO_START_TASK = 2e5  # Mostly that of waking a thread.


def __getattr__(name: str) -> int:
    """Define the sizes that depend on the vector unit at first use, since asking may load Numba."""
    if name.isupper():
        _, _, registers, is_amd = vector_unit()
        sizes = {
            # The side of a tile over column panels. It takes side * (side + 1) + 1 registers, so 5
            # is the most that fits, and the most that narrow_gram.py unrolls.
            "NARROW_TILE": 5 if registers >= 32 else 3,
            # A full tile over row panels is 3 registers across and this many columns down.
            "WIDE_TILE_HEIGHT": 8 if registers >= 32 else 4,
            "TARGET_TILE": 3 if registers >= 32 else 2,
            # The cache that prefetches fill. Intel reads narrow rows a tenth faster short of L1.
            "PREFETCH_LEVEL": 1 if is_amd else 2,
            # That for the next block of row panels, which overflows the L1 of AMD's older cores.
            "BLOCK_PREFETCH_LEVEL": 1 if is_amd and registers >= 32 else 2,
        }
        globals().update(sizes)
        if name in sizes:
            return sizes[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def round_up(value: int, multiple: int) -> int:
    """Return the least multiple that is at least `value`."""
    return -(-value // multiple) * multiple


def strips(row_stride: int, column_stride: int) -> int:
    """Return from how many places in X a block takes its rows.

    Intel's prefetchers follow each page separately, so several streams read faster than one.
    AMD's gain nothing by it, and in Fortran order each column is a stream already.
    """
    is_row_major = abs(row_stride) >= abs(column_stride)
    return 4 if is_row_major and not vector_unit().is_amd else 1


def narrow_width(in_place_order: str | None) -> int:
    """Return the widest Gram matrix for column panels, which waste no lanes on short rows.

    Row panels win sooner where their tiles can read the cells in place.
    """
    _, lanes, _, is_amd = vector_unit()
    if in_place_order is None:
        return 15 if lanes < 8 else 17 if is_amd else 20
    if lanes == 4 and is_amd:
        return 9
    return 8 if in_place_order == "C" and lanes == 8 else SHORT_WIDTH


def short_block_rows() -> int:
    """Return the rows per block where those are one tile. Each lane sums 64 of them."""
    return 64 * vector_unit().lanes


def row_panel_rows(design: int, width: int) -> int:
    """Return the rows per block of row panels. Longer ones spread the cost of updating the sums.

    Where most columns are targets, reading costs more, so the block stays small enough to prefetch.
    """
    if width > 2 * design:
        return 64 if width <= 600 else 32
    _, lanes, _, is_amd = vector_unit()
    if is_amd and lanes < 8:  # Small tiles need longer runs, but L2 is small too.
        return 96 if width <= 200 else 128
    return 64 if width <= 200 else 128 if width <= 400 else 256


def blocks_per_fold(block_rows: int) -> int:
    """Return how many blocks of row panels lie between two compensated additions."""
    return BLOCKS_PER_FOLD * ROWS_PER_SUM // max(block_rows, ROWS_PER_SUM)


def column_panel_rows(width: int) -> int:
    """Return the rows per block of column panels.

    AMD is fastest if the block and the next one share L1. Intel gains more by starting fewer.
    """
    if vector_unit().is_amd:
        return 256 if width <= 6 else 128 if width <= 17 else 64 if width <= 40 else 32
    return 256 if width <= 40 else 128 if width <= 128 else 32


def gathered_rows(width: int) -> int:
    """Return the rows per block of minibatch descent, which is also a task."""
    return round_up(_CELLS_PER_SHUFFLED_BLOCK // width + 1, ROW_TILE)


def extended_rows(width: int) -> int:
    """Return the rows per double-double block, in which each lane adds at most 16 products."""
    return (16 if width <= 2048 else 4) * vector_unit().lanes


def rows_per_task(rows: int, block_rows: int, width: int, products: float, sums: int) -> int:
    """Split a pass that makes `products` multiplications per row into `sums` results per task.

    Fewer tasks cost less to start and merge, and more of them end closer together.
    The square root balances the two.
    """
    row_cycles = width + products / (2 * vector_unit().lanes)
    task_cycles = _CYCLES_TO_START_TASK + 4 * sums
    tasks = 2 ** max(0, round(math.log2(max(rows, 1) * row_cycles / task_cycles) / 2 - 0.5))
    most = min(max(_CELLS_PER_TASK / width, _MIN_ROWS_PER_TASK), _MAX_CYCLES_PER_TASK / row_cycles)
    tasks *= math.ceil(max(rows, 1) / tasks / most)
    return round_up(math.ceil(max(rows, 1) / tasks), block_rows)


def rows_per_copy(block_rows: int, width: int, sums: int) -> int:
    """Return the most rows for a task that converts them, or makes their features."""
    return round_up(max(_CONVERTED_CELLS_PER_TASK, 2 * sums) // width + 1, block_rows)


def levels_per_task(levels: int, entries: int, product_rows: int, pitch: int) -> int:
    """Split a product with a cross-tabulation. Each task has to clear and add all of its result."""
    work = (entries + levels) * pitch
    tasks = min(work // (2 * _CELLS_PER_TASK), entries // (64 * product_rows + 1))
    return math.ceil(levels / max(tasks, work / _MAX_CYCLES_PER_TASK, 1))


def tasks_in_flight(threads: int, sums: int, task_bytes: int) -> int:
    """Return how many tasks may hold memory at once. Spare ones keep a fast thread from waiting."""
    allowed = min(_WORKSPACE_BYTES * max(1.0, sums / 270**2), max_bytes())
    wanted = threads + 1 if task_bytes > 4 << 20 else 4 * threads
    return max(1, min(wanted, int(allowed // task_bytes)))


def has_diagonal_tiles(in_place_order: str | None, width: int) -> bool:
    """Return whether the diagonal gets tiles of its own, or is left to the bands.

    With AVX-512 on AMD, their permutations cost a tenth more than they save, unless they can read
    whole rows in place, or there are only two panels.
    """
    _, lanes, _, is_amd = vector_unit()
    return not (is_amd and lanes == 8) or in_place_order == "C" or width <= 2 * lanes


def diagonal_tile_work() -> int:
    """Return how many multiplications take as long as reading and permuting a row of a panel."""
    return vector_unit().lanes + 2
