"""The Gram kernel for up to 64 features, one target and no weights, which stages no panel.

A tensor core wants thread ``4 * g + t`` to hold column g of row t, so each thread loads just that,
in any strides, and a warp never waits for another. X is cut into *groups* of columns, and a warp
sums the products of two groups over every n-th batch of rows. One that has a group with itself also
takes that group's sums and its products with y, on the plain units.

Which columns a thread holds is a matter of naming. So where a row's cells are adjacent and aligned,
it takes neighbours, by one load. That changes no sum.
"""

import functools
from typing import NamedTuple

from fastreg._backends.cuda import scaling_table, tuning
from fastreg._backends.cuda.runtime.cells import load_bits, load_vector
from fastreg._backends.cuda.runtime.instructions import (
    advance,
    divide,
    from_float32_bits,
    from_float64_bits,
    multiply_add,
    pointer_to,
    small,
)
from fastreg._backends.cuda.runtime.kernels import GpuKernel, kernel
from fastreg._backends.cuda.runtime.language import (
    WARP,
    Doubles,
    Indices,
    cuda,
    device_function,
    thread_in_block,
    thread_in_grid,
)
from fastreg._backends.cuda.sources import DeviceRows, Feed
from fastreg._backends.cuda.totals import Totals
from fastreg._backends.cuda.tuning import DIRECT_THREADS, PLAIN_CHAIN, DirectShape

from .tiles import TENSOR_ROWS, TENSOR_SPACING, add_to_tile, fold_plain, tensor_product


class _Form(NamedTuple):
    """The constants of a warp's work.

    In a step of `TENSOR_ROWS` rows, a thread loads `side` cells of the left group, and then as many
    of the right group, or on the diagonal one of y. A batch has `depth` steps, and a thread has
    `kept` sums.
    """

    method: int
    cell_size: int
    side: int
    vector: int
    is_diagonal: bool
    loads: int
    depth: int
    kept: int


class _Registers(NamedTuple):
    """A thread's arrays.

    `shifts` and `cells` have an entry for each load of a step, and `bits` holds two batches.
    `sums` has a tile and, on the diagonal, each load's products with 1 and with y. Their `totals`
    are seldom needed, so they lie in shared memory, a block of threads apart.
    """

    shifts: Doubles
    bits: Indices
    cells: Doubles
    sums: Doubles
    totals: Doubles


class _Work(NamedTuple):
    """The first columns of a warp's two groups, its turn among `lanes` such warps, and a thread."""

    left: int
    right: int
    lane: int
    lanes: int
    column: int
    row: int


@device_function
def _first_column(source: DeviceRows, start: int, load: int, form: _Form) -> int:
    """Return where a warp's `load` of a group starts. The last ones move back to fit in X."""
    columns = TENSOR_SPACING * form.vector
    return min(start + load * columns, source.x.columns - columns)


@device_function
def _column(source: DeviceRows, start: int, at: int, within: int, form: _Form) -> int:
    """Return the column of cell `at` of a group, for the threads ``4 * within + t``."""
    load, place = divide(at, form.vector)
    return _first_column(source, start, load, form) + within * form.vector + int(place)


@device_function
def _fetch(
    bits: Indices, source: DeviceRows, work: _Work, row: int, steps: int, form: _Form
) -> None:
    """Start to load the thread's cells of some steps, in the first of which it has a `row`."""
    x, y, size, vector = source.x, source.y, form.cell_size, form.vector
    across = x.across if vector == 1 else size
    address = x.address + row * x.down + work.column * vector * across
    y_address = y.address + row * y.down
    for step in range(steps):
        for load in range(divide(form.side, vector)[0]):
            own = advance(bits, step * form.loads + load * vector)
            left = _first_column(source, work.left, load, form)
            load_vector(own, address + left * across, size, vector)
            if not form.is_diagonal:
                right = _first_column(source, work.right, load, form)
                load_vector(advance(own, form.side), address + right * across, size, vector)
        if form.is_diagonal:
            bits[step * form.loads + form.side] = load_bits(y_address, size)
        address += TENSOR_ROWS * x.down
        y_address += TENSOR_ROWS * y.down


@device_function
def _add_step(own: _Registers, bits: Indices, is_present: bool, form: _Form) -> None:
    cells, side = own.cells, form.side
    for load in range(form.loads):
        is_double = form.cell_size == 8
        value = from_float64_bits(bits[load]) if is_double else from_float32_bits(bits[load])
        cells[load] = value - own.shifts[load] if is_present else 0.0
    rights = cells if form.is_diagonal else advance(cells, side)
    add_to_tile(own.sums, cells, rights, side, form.is_diagonal, form.method)
    if form.is_diagonal:
        pairs = advance(own.sums, 2 * side * side)
        for load in range(form.loads):
            pairs[2 * load] += cells[load]
            pairs[2 * load + 1] = multiply_add(cells[load], cells[side], pairs[2 * load + 1])


@device_function
def _sum_rows(own: _Registers, source: DeviceRows, work: _Work, form: _Form) -> None:
    """Add up the warp's rows. The next batch is under way while one is multiplied."""
    batch_rows = TENSOR_ROWS * form.depth
    fetched, arrived = own.bits, advance(own.bits, form.depth * form.loads)
    whole = source.rows - source.rows % batch_rows
    first, unfolded = batch_rows * work.lane, small(0)
    if first < whole:
        _fetch(fetched, source, work, first + work.row, form.depth, form)
    while first < whole:
        for at in range(form.depth * form.loads):
            arrived[at] = fetched[at]
        first += batch_rows * work.lanes
        following = min(first, whole - batch_rows)  # Loading for nothing needs no branch.
        _fetch(fetched, source, work, following + work.row, form.depth, form)
        for step in range(form.depth):
            _add_step(own, advance(arrived, step * form.loads), True, form)
        unfolded = small(unfolded + batch_rows)
        if unfolded >= PLAIN_CHAIN:
            fold_plain(own.sums, own.totals, form.kept, DIRECT_THREADS)
            unfolded = small(0)

    first = whole + TENSOR_ROWS * work.lane
    while first < source.rows:
        _fetch(fetched, source, work, min(first + work.row, source.rows - 1), 1, form)
        _add_step(own, fetched, first + work.row < source.rows, form)
        first += TENSOR_ROWS * work.lanes
    fold_plain(own.sums, own.totals, form.kept, DIRECT_THREADS)


@device_function
def _owned_column(source: DeviceRows, start: int, at: int, within: int, form: _Form) -> int:
    """As `_column`, or -1 if it was moved back over one that an earlier load holds."""
    column = _column(source, start, at, within, form)
    return column if column >= start + (at & -form.vector) * TENSOR_SPACING else -1


@device_function
def _write_tile(part: Doubles, tile: Doubles, source: DeviceRows, work: _Work, form: _Form) -> None:
    for i in range(form.side):
        row = _owned_column(source, work.left, i, work.column, form)
        for j in range(2 * form.side):
            column = _owned_column(source, work.right, j >> 1, 2 * work.row + (j & 1), form)
            # On the diagonal, `add_to_tile` has both orders of a pair of cells, and else the lower.
            is_lower = not form.is_diagonal or i >> 1 > j >> 2
            if min(row, column) >= 0 and (is_lower or (i >> 1 == j >> 2 and column <= row)):
                at = max(row, column) * (source.x.columns + 2) + min(row, column)
                part[at] = tile[2 * form.side * i + j]


@device_function
def _write_pair(part: Doubles, pair: Doubles, at: int, apart: int, method: int) -> None:
    """Write a column's sums, unless `at` is negative. A product with ones adds up its threads."""
    sums = tensor_product((pair[0], pair[1]), 1.0, (0.0, 0.0, 0.0, 0.0), method)
    if at >= 0:
        part[at], part[at + apart] = sums[0], sums[2]


@device_function
def _sum_groups(
    own: _Registers, source: DeviceRows, parts: Doubles, work: _Work, form: _Form
) -> None:
    n, side = source.x.columns, form.side
    for at in range(side):
        left = _column(source, work.left, at, work.column, form)
        own.shifts[at] = scaling_table.read(source.scaling, left)[1]
        right = n + 1 if form.is_diagonal else _column(source, work.right, at, work.column, form)
        own.shifts[side + at] = scaling_table.read(source.scaling, right)[1]
    for at in range(form.kept):
        own.sums[at] = own.totals[at * DIRECT_THREADS] = 0.0
    _sum_rows(own, source, work, form)
    for at in range(form.kept):
        own.sums[at] = own.totals[at * DIRECT_THREADS]

    part, pairs = advance(parts, work.lane * (n + 2) * (n + 2)), advance(own.sums, 2 * side * side)
    _write_tile(part, own.sums, source, work, form)
    if form.is_diagonal:
        ones_row, y_row = advance(part, n * (n + 2)), advance(part, (n + 1) * (n + 2))
        for at in range(side):
            column = (
                _owned_column(source, work.left, at, work.column, form) if work.row == 0 else -1
            )
            _write_pair(ones_row, advance(pairs, 2 * at), column, n + 2, form.method)
        column = n if work.left + work.column + work.row == 0 else -1
        _write_pair(y_row, advance(pairs, 2 * side), column, 1, form.method)


@functools.cache
def direct_kernel(shape: DirectShape) -> GpuKernel:
    """Return the kernel of a shape. Each of its `lanes` of warps writes a part of the sums."""
    method, cell_size, side, pairs = shape.method, shape.cell_size, shape.side, shape.pairs
    across = _Form(method, cell_size, side, shape.vector, False, 2 * side, shape.depth, 2 * side**2)
    diagonal = across._replace(is_diagonal=True, loads=side + 1, kept=across.kept + 2 * (side + 1))
    loads, fetched, kept = across.loads, 2 * shape.depth * across.loads, diagonal.kept
    bits_type = cuda.types.uint32 if cell_size == 4 else cuda.types.int64
    all_kept = kept * DIRECT_THREADS

    @kernel(DIRECT_THREADS, shape.blocks, variant=shape)
    def direct_moments(source: DeviceRows, lanes: int, parts: Doubles) -> None:
        totals = pointer_to(cuda.shared.array(all_kept, cuda.types.float64))
        own = _Registers(
            pointer_to(cuda.local.array(loads, cuda.types.float64)),
            pointer_to(cuda.local.array(fetched, bits_type)),
            pointer_to(cuda.local.array(loads, cuda.types.float64)),
            pointer_to(cuda.local.array(kept, cuda.types.float64)),
            advance(totals, thread_in_block()),
        )
        warp, member = divide(small(thread_in_grid()), WARP)
        (lane, pair), (column, row) = divide(warp, pairs), divide(member, TENSOR_ROWS)
        if lane >= lanes:
            return
        second = side * TENSOR_SPACING
        if pairs == 1 or pair < 2:
            work = _Work(pair * second, pair * second, lane, lanes, column, row)
            _sum_groups(own, source, parts, work, diagonal)
        else:
            _sum_groups(own, source, parts, _Work(second, 0, lane, lanes, column, row), across)
        if warp + member == 0:  # The product of the ones with themselves.
            parts[source.x.columns * (source.x.columns + 3)] = source.rows

    return direct_moments


def add_direct(feed: Feed, shape: DirectShape, sums: Totals) -> None:
    """Queue a pass over rows whose scales are all 1."""
    gpu, direct, warps = feed.gpu, direct_kernel(shape), DIRECT_THREADS // WARP
    most_lanes = max(1, round(tuning.GRID_SHARE * direct.capacity(gpu)) * warps // shape.pairs)
    for _, source in feed.blocks():
        lanes = min(most_lanes, source.rows // PLAIN_CHAIN + 1)
        parts = sums.new_parts(lanes)
        direct.launch(feed.queue, (-(-lanes * shape.pairs // warps), 1), source, lanes, parts)
        sums.add(parts)
