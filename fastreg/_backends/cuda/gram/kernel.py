"""The moments kernel, in plain, double-double and tensor-core variants.

Block (job, split) stages the job's columns of every n-th panel of rows. Its teams each sum a patch,
while the loads of the next panel are under way. Where there are more teams than patches, several
*lanes* of teams take turns at the rows. Each lane of each split writes its own partial sums.
"""

import functools
import math
from typing import NamedTuple

from fastreg._backends.cuda import panels, tuning
from fastreg._backends.cuda.numbers import store
from fastreg._backends.cuda.panels import LOW_WORDS, Column, Layout, Walk
from fastreg._backends.cuda.runtime.cells import LOW_HALF
from fastreg._backends.cuda.runtime.driver import Device
from fastreg._backends.cuda.runtime.instructions import (
    advance,
    afresh,
    divide,
    pointer_to,
    rounded_product,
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
)
from fastreg._backends.cuda.sources import DeviceRows, Feed
from fastreg._backends.cuda.totals import Totals
from fastreg._backends.cuda.tuning import (
    ANY_SIZE,
    EXTENDED,
    PANEL_CELLS,
    TENSOR,
    DirectShape,
    GramShape,
)
from fastreg._data.rows import Rows
from fastreg._data.shift_scale import ShiftScale

from . import patches, tiles
from .direct import add_direct
from .tiles import TENSOR_ROWS, TENSOR_SPACING, Share, ThreadTile


class Plan(NamedTuple):
    """The tables of `patches.Jobs`, and how the teams of a patch take its rows."""

    columns: Indices
    patches: Indices
    patches_per_job: int
    lanes: int
    panels_per_fold: int
    words_per_part: int


class Staging(NamedTuple):
    """A thread's first cell in a panel, and how to read the job's columns.

    That is found once, and kept in shared memory: `sources` has an address, a stride and a dtype
    for each column, and `scalings` a scale and a shift.
    """

    place: int
    lane: int
    sources: Indices
    scalings: Doubles


class Workspace(NamedTuple):
    """The panel and the counts in shared memory, and a thread's registers."""

    panel: Doubles
    counts: Doubles
    bits: Indices
    sums: Doubles
    totals: Doubles
    spare: Doubles


@device_function
def _keep_column(staging: Staging, place: int, column: Column) -> None:
    own = advance(staging.sources, 3 * place)
    own[0], own[1], own[2] = column.address, column.down, column.size << 32 | column.family
    staging.scalings[2 * place], staging.scalings[2 * place + 1] = column.scale, column.shift


@device_function
def _kept_column(staging: Staging, place: int, cell_size: int) -> Column:
    own, scaling = advance(staging.sources, 3 * place), advance(staging.scalings, 2 * place)
    size = own[2] >> 32 if cell_size == ANY_SIZE else cell_size
    return Column(own[0], own[1], small(size), small(own[2] & LOW_HALF), scaling[0], scaling[1])


@device_function
def _fetch_panel(
    layout: Layout, staging: Staging, walk: Walk, bits: Indices, shape: GramShape
) -> None:
    for slot in range(shape.slots):
        place = small(staging.place + slot * layout.span)
        if place < small(layout.columns):
            column = _kept_column(staging, place, shape.cell_size)
            panels.fetch(advance(bits, slot * shape.depth), column, walk, bits, False)


@device_function
def _deposit_panel(layout: Layout, staging: Staging, work: Workspace, shape: GramShape) -> None:
    for slot in range(shape.slots):
        place = small(staging.place + slot * layout.span)
        if place < small(layout.columns):
            column = _kept_column(staging, place, shape.cell_size)
            cells = advance(work.panel, small(afresh(staging.lane) * layout.pitch + place))
            bits = advance(work.bits, slot * shape.depth)
            panels.deposit(cells, bits, column, layout, shape.depth, shape.method == EXTENDED)


@device_function
def _weigh_rows(
    source: DeviceRows, layout: Layout, rows: int, work: Workspace, shape: GramShape
) -> None:
    """Scale the weights, and zero the rows that are absent or past the last. They may hold NaN.

    Each thread counts the positive weights that it sees. A negative one makes its count NaN.
    """
    row, last = small(thread_in_block()), small(layout.columns - 1)
    while row < small(layout.rows):
        cell, lane = divide(row, layout.lanes)
        cells = advance(work.panel, small(lane * layout.pitch + cell * layout.apart))
        is_present = row < rows
        if is_present and source.weights.columns > 0:
            weight = cells[last]
            count = 1.0 if weight > 0 else 0.0 if weight == 0 else math.nan
            work.counts[thread_in_block()] += count
            cells[last] = rounded_product(weight, source.weight_scale)
            is_present = cells[last] != 0
        place = small(layout.columns if is_present else 0)
        while place <= last:
            store(cells, place, LOW_WORDS, (0.0, 0.0), shape.method == EXTENDED)
            place = small(place + 1)
        row = small(row + shape.threads)


@device_function
def _write_total(
    part: Doubles, total: Doubles, source: DeviceRows, row: int, column: int, tile: ThreadTile
) -> None:
    design = source.x.columns + 1
    width = design + source.y.columns
    if row < width and (column == row or column < min(row, design)):
        for word in range(3 if tile.method == EXTENDED else 1):
            at = (word * width + row) * (design + 1) + min(column, design)
            part[at] = total[word * tile.size]


@device_function
def _write_totals(
    part: Doubles,
    totals: Doubles,
    source: DeviceRows,
    patch: Indices,
    tile: ThreadTile,
    member: int,
) -> None:
    first_row, first_column = patch[patches.FIRST_ROW], patch[patches.FIRST_COLUMN]
    for i in range(tile.rows):
        for j in range(tile.columns):
            down, across = tiles.place_in_patch(tile, member, i, j)
            total = advance(totals, i * tile.columns + j)
            _write_total(part, total, source, first_row + down, first_column + across, tile)
    if tile.method >= TENSOR and patch[patches.BORDER_PLACE] != patches.NO_PATCH:
        border = (source.x.columns + source.y.columns) & -TENSOR_SPACING
        for i in range(tile.rows):
            for j in range(2):
                down, across = tiles.place_in_patch(tile, member, i, j)
                total = advance(totals, tiles.border_sums(tile, i) + j)
                _write_total(part, total, source, border + across, first_row + down, tile)


@device_function
def _share_of(
    source: DeviceRows,
    layout: Layout,
    plan: Plan,
    patch: Indices,
    lane: int,
    member: int,
    tile: ThreadTile,
) -> Share:
    left, right = tiles.first_operands(tile, member)
    row = member % TENSOR_ROWS * layout.apart if tile.method >= TENSOR else 0
    return Share(
        lane,
        small(plan.lanes),
        small(row + left + patch[patches.LEFT_PLACE]),
        small(row + right + patch[patches.RIGHT_PLACE]),
        small(row + right + patch[patches.BORDER_PLACE]),
        small(row + layout.columns - 1),
        patch[patches.BORDER_PLACE] != patches.NO_PATCH,
        source.weights.columns > 0,
    )


@device_function
def _sum_job(
    source: DeviceRows,
    layout: Layout,
    plan: Plan,
    parts: Doubles,
    staging: Staging,
    work: Workspace,
    shape: GramShape,
    tile: ThreadTile,
) -> None:
    """Sum this block's patches into `parts`, and count the present rows."""
    job, split, thread = int(cuda.blockIdx.x), int(cuda.blockIdx.y), thread_in_block()
    if thread < layout.columns:
        index = plan.columns[job * layout.columns + thread]
        _keep_column(staging, thread, panels.column_at(source, index))
    cuda.syncthreads()

    team_size = shape.side * shape.side // (tile.rows * tile.columns)
    team, member = thread // team_size, thread % team_size
    slot, lane = divide(team, plan.lanes)
    listed = small(job * plan.patches_per_job + min(slot, plan.patches_per_job - 1))
    patch = advance(plan.patches, listed * patches.PATCH_FIELDS)
    has_patch = slot < plan.patches_per_job and patch[patches.LEFT_PLACE] != patches.NO_PATCH
    share = _share_of(source, layout, plan, patch, lane, member, tile)

    first, rows, unfolded = split * layout.rows, small(0), small(0)
    while first < source.rows or rows > 0:  # The first round only fetches, and the last does not.
        if rows > 0:
            cuda.syncthreads()
            _deposit_panel(layout, staging, work, shape)
            cuda.syncthreads()
        following = small(min(layout.rows, source.rows - first))
        if following > 0:
            walk = Walk(first, following, staging.lane, layout.lanes, shape.depth)
            _fetch_panel(layout, staging, walk, work.bits, shape)
        if rows > 0 and (share.is_weighted or rows < small(layout.rows)):
            _weigh_rows(source, layout, rows, work, shape)
            cuda.syncthreads()
        if rows > 0 and has_patch:
            tiles.add_panel(work.sums, work.spare, work.panel, layout, rows, share, tile)
            unfolded = small(unfolded + 1)
            if unfolded == small(plan.panels_per_fold):
                tiles.fold(work.sums, work.totals, tile)
                unfolded = small(0)
        first, rows = first + int(cuda.gridDim.y) * layout.rows, following

    if has_patch:
        tiles.fold(work.sums, work.totals, tile)
        part = advance(parts, (split * plan.lanes + lane) * plan.words_per_part)
        _write_totals(part, work.totals, source, patch, tile, member)


def _tile_of(shape: GramShape) -> ThreadTile:
    rows, columns = shape.tile
    if shape.method >= TENSOR:
        size = rows * columns + (2 * rows if rows == 2 else 0)  # See `tiles.border_sums`.
        return ThreadTile(shape.method, rows, columns, size, TENSOR_SPACING, shape.depth)
    return ThreadTile(shape.method, rows, columns, rows * columns, shape.side // columns, 1)


@functools.cache
def moments_kernel(shape: GramShape) -> GpuKernel:
    """Return the kernel of a shape."""
    tile, threads, columns = _tile_of(shape), shape.threads, patches.most_columns(shape)
    source_words, scaling_words = 3 * columns, 2 * columns
    bits_type = cuda.types.uint32 if shape.cell_size == 4 else cuda.types.int64
    fetched, kept, operands = shape.slots * shape.depth, 3 * tile.size, 2 * tile.rows

    @kernel(shape.threads, shape.blocks, variant=shape)
    def moments(
        source: DeviceRows, layout: Layout, plan: Plan, parts: Doubles, counts: Doubles
    ) -> None:
        panel = pointer_to(cuda.shared.array(PANEL_CELLS, cuda.types.float64))
        sources = pointer_to(cuda.shared.array(source_words, cuda.types.int64))
        scalings = pointer_to(cuda.shared.array(scaling_words, cuda.types.float64))
        place, lane = panels.place_and_lane(layout)
        bits = pointer_to(cuda.local.array(fetched, bits_type))
        sums = pointer_to(cuda.local.array(kept, cuda.types.float64))
        totals = pointer_to(cuda.local.array(kept, cuda.types.float64))
        spare = pointer_to(cuda.local.array(operands, cuda.types.float64))
        for at in range(kept):
            sums[at] = totals[at] = 0.0
        counted = pointer_to(cuda.shared.array(threads, cuda.types.float64))
        counted[thread_in_block()] = 0.0
        work = Workspace(panel, counted, bits, sums, totals, spare)
        staging = Staging(place, lane, sources, scalings)
        _sum_job(source, layout, plan, parts, staging, work, shape, tile)
        if source.weights.columns > 0 and cuda.blockIdx.x == 0:
            counts[int(cuda.blockIdx.y) * threads + thread_in_block()] = counted[thread_in_block()]

    return moments


def _read_width(shape: GramShape) -> int:
    """Return how many adjacent cells half a warp reads from each of several rows, or else 1."""
    if shape.method >= TENSOR:
        return TENSOR_ROWS
    return _tile_of(shape).spacing if shape.team_size < WARP // 2 else 1


def _new_plan(
    gpu: Device, design: int, width: int, is_weighted: bool, by_columns: bool, shape: GramShape
) -> tuple[int, Layout, Plan]:
    """Return the number of jobs, and how each block goes about its own."""
    jobs = patches.jobs_for(design, width, is_weighted, shape)
    is_extended = shape.method == EXTENDED
    (job_count, columns), patches_per_job = jobs.columns.shape, jobs.patches.shape[1]
    lanes, tile = shape.teams // patches_per_job, _tile_of(shape)
    chain = tuning.EXTENDED_CHAIN if is_extended else tuning.PLAIN_CHAIN
    layout = panels.layout_of(
        columns,
        by_columns,
        shape.threads,
        shape.depth,
        is_extended,
        slots=shape.slots,
        read_width=_read_width(shape),
        most_rows=lanes * chain,
        keeps_order=shape.method < TENSOR,
    )
    turns = -(-layout.rows // (lanes * tile.depth))
    panels_per_fold, words = max(1, chain // (turns * tile.depth)), 3 if is_extended else 1
    tables = gpu.upload(jobs.columns), gpu.upload(jobs.patches)
    plan = Plan(*tables, patches_per_job, lanes, panels_per_fold, words * width * (design + 1))
    return job_count, layout, plan


_kept_plan = functools.lru_cache(maxsize=16)(_new_plan)


def _add_staged(feed: Feed, shape: GramShape, sums: Totals) -> float:
    """Queue a pass. Return the number of present rows, which a negative weight makes NaN."""
    rows = feed.rows
    design, is_weighted = rows.x.shape[1] + 1, rows.weights is not None
    gpu, moments, is_extended = feed.gpu, moments_kernel(shape), shape.method == EXTENDED
    plan_for = _kept_plan if rows.width <= tuning.MAX_WIDTH_OF_KEPT_PLAN else _new_plan
    job_count, layout, plan = plan_for(gpu, design, rows.width, is_weighted, feed.by_columns, shape)

    cells, parts_per_split = rows.width * (design + 1), plan.lanes * (3 if is_extended else 1)
    counts = Totals(gpu, 1) if is_weighted else None
    for _, source in feed.blocks():
        panel_count, split_bytes = -(-source.rows // layout.rows), 8 * parts_per_split * cells
        splits = tuning.splits_for(job_count, panel_count, moments.capacity(gpu), split_bytes)
        parts = sums.new_parts(splits * parts_per_split)
        counted = counts.new_parts(splits * shape.threads) if counts else None
        moments.launch(feed.queue, (job_count, splits), source, layout, plan, parts, counted or 0)
        sums.add(parts)
        if counts and counted:
            counts.add(counted)
    return float(counts.rounded()[0] if counts else len(rows.x))


def add_moments(feed: Feed, shape: GramShape | DirectShape, sums: Totals) -> float:
    """As `_add_staged`, by the kernel of any shape."""
    if isinstance(shape, GramShape):
        return _add_staged(feed, shape, sums)
    add_direct(feed, shape, sums)
    return len(feed.rows.x)


def sum_moments(
    rows: Rows, scaling: ShiftScale, shape: GramShape | DirectShape
) -> tuple[Totals, float]:
    """Return the flat sums, and the number of present rows, which a negative weight makes NaN."""
    feed = Feed.of(rows, scaling)
    sums = Totals(feed.gpu, rows.width * (rows.x.shape[1] + 2), shape.method == EXTENDED)
    return sums, add_moments(feed, shape, sums)
