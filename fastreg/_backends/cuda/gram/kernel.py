"""The moments kernel, in plain, double-double and tensor-core variants.

Block (job, split) stages the job's columns of every n-th panel of rows. Its teams each sum a patch,
while the loads of the next panel are under way. Where there are more teams than patches, several
*lanes* of teams take turns at the rows. Each lane of each split writes its own partial sums.
"""

import functools
import math
from typing import NamedTuple

from fastreg._backends.cuda import panels, tuning
from fastreg._backends.cuda.panels import Layout, Walk
from fastreg._backends.cuda.runtime.driver import Device
from fastreg._backends.cuda.runtime.instructions import advance, afresh, divide, pointer_to, small
from fastreg._backends.cuda.runtime.kernels import GpuKernel, kernel
from fastreg._backends.cuda.runtime.language import (
    Doubles,
    Indices,
    cuda,
    device_function,
    thread_in_block,
)
from fastreg._backends.cuda.sources import DeviceRows, Feed
from fastreg._backends.cuda.totals import Totals
from fastreg._backends.cuda.tuning import EXTENDED, PANEL_CELLS, TENSOR, DirectShape, GramShape
from fastreg._data.rows import Rows
from fastreg._data.shift_scale import ShiftScale

from . import patches, tiles
from .direct import add_direct
from .tiles import PanelOperands, Share, ThreadTile


class Plan(NamedTuple):
    """The tables of `patches.Jobs`, and how the teams of a patch take its rows."""

    columns: Indices
    patches: Indices
    patches_per_job: int
    lanes: int
    panels_per_fold: int


class Staging(NamedTuple):
    """A thread's column in each slot, and its first cell in a panel."""

    columns: Indices
    place: int
    lane: int


class Workspace(NamedTuple):
    """The panel and the counts in shared memory, and a thread's registers."""

    panel: Doubles
    counts: Doubles
    columns: Indices
    bits: Indices
    sums: Doubles
    totals: Doubles
    spare: Doubles


@device_function
def _fetch_panel(
    source: DeviceRows,
    layout: Layout,
    staging: Staging,
    first: int,
    bits: Indices,
    shape: GramShape,
) -> None:
    rows = small(min(layout.rows, source.rows - first))
    walk = Walk(first, rows, staging.lane, layout.lanes, shape.depth)
    for slot in range(shape.slots):
        place = small(staging.place + slot * layout.span)
        if place < small(layout.columns):
            column = panels.column_at(source, afresh(staging.columns[slot]), shape.cell_size)
            panels.fetch(advance(bits, slot * shape.depth), column, walk, bits, False)


@device_function
def _deposit_panel(
    source: DeviceRows, layout: Layout, staging: Staging, work: Workspace, shape: GramShape
) -> None:
    for slot in range(shape.slots):
        place = small(staging.place + slot * layout.span)
        if place < small(layout.columns):
            column = panels.column_at(source, afresh(staging.columns[slot]), shape.cell_size)
            cells = advance(work.panel, afresh(staging.lane) * layout.pitch + place)
            bits = advance(work.bits, slot * shape.depth)
            panels.deposit(cells, bits, column, layout, shape.depth, shape.method == EXTENDED)


@device_function
def _count_present(counts: Doubles, weights: Doubles, rows: int, pitch: int, threads: int) -> None:
    """Add the positive weights of a panel to a count per thread. A negative one gives NaN."""
    row = small(thread_in_block())
    while row < rows:
        weight = weights[row * pitch]
        counts[thread_in_block()] += 1.0 if weight > 0 else 0.0 if weight == 0 else math.nan
        row = small(row + threads)


@device_function
def _write_totals(
    parts: Doubles,
    part: int,
    totals: Doubles,
    source: DeviceRows,
    patch: Indices,
    tile: ThreadTile,
    member: int,
) -> None:
    design = source.x.columns + 1
    width = design + source.y.columns
    words = 3 if tile.method == EXTENDED else 1
    for i in range(tile.rows):
        for j in range(tile.columns):
            down, across = tiles.place_in_patch(tile, member, i, j)
            row, column = patch[patches.FIRST_ROW] + down, patch[patches.FIRST_COLUMN] + across
            if row < width and (column == row or column < min(row, design)):
                for word in range(words):
                    at = ((part * words + word) * width + row) * (design + 1) + min(column, design)
                    parts[at] = totals[(word * tile.rows + i) * tile.columns + j]


@device_function
def _sum_job(
    source: DeviceRows,
    layout: Layout,
    plan: Plan,
    parts: Doubles,
    work: Workspace,
    shape: GramShape,
    tile: ThreadTile,
) -> None:
    """Sum this block's patches into `parts`, and in the first job count the present rows."""
    job, split, thread = int(cuda.blockIdx.x), int(cuda.blockIdx.y), thread_in_block()
    place, staged_lane = panels.place_and_lane(layout)
    # Looked up later, a column would have to wait behind the loads of the slot before it.
    for slot in range(shape.slots):
        listed = min(place + slot * layout.span, layout.columns - 1)
        work.columns[slot] = plan.columns[job * layout.columns + listed]
    staging = Staging(work.columns, place, staged_lane)

    team_size = shape.side * shape.side // (tile.rows * tile.columns)
    team, member = thread // team_size, thread % team_size
    slot, lane = divide(team, plan.lanes)
    listed = small(job * plan.patches_per_job + min(slot, plan.patches_per_job - 1))
    patch = advance(plan.patches, listed * patches.PATCH_FIELDS)
    has_patch = slot < plan.patches_per_job and patch[patches.LEFT_PLACE] != patches.NO_PATCH
    left, right = tiles.first_operands(tile, member)
    left, right = small(left + patch[patches.LEFT_PLACE]), small(right + patch[patches.RIGHT_PLACE])
    is_weighted, weight = source.weights.columns > 0, layout.columns - 1
    operands = PanelOperands(left, right, weight, is_weighted, source.weight_scale)

    unfolded = small(0)
    stride = int(cuda.gridDim.y) * layout.rows
    first = split * layout.rows - stride  # The first round only fetches.
    while first < source.rows:
        if first >= 0:
            cuda.syncthreads()
            _deposit_panel(source, layout, staging, work, shape)
            cuda.syncthreads()
        if first + stride < source.rows:
            _fetch_panel(source, layout, staging, first + stride, work.bits, shape)
        rows = small(min(layout.rows, source.rows - first) if first >= 0 else 0)
        share = Share(rows if has_patch else small(0), layout.pitch, lane, plan.lanes, member)
        tiles.add_panel(work.sums, work.spare, work.panel, share, operands, tile)
        unfolded = small(unfolded + 1)
        if unfolded == small(plan.panels_per_fold):
            tiles.fold(work.sums, work.totals, tile)
            unfolded = small(0)
        if is_weighted and job == 0:
            weights = advance(work.panel, weight)
            _count_present(work.counts, weights, rows, layout.pitch, shape.threads)
        first += stride

    if has_patch:
        tiles.fold(work.sums, work.totals, tile)
        _write_totals(parts, split * plan.lanes + lane, work.totals, source, patch, tile, member)


def _spacing(shape: GramShape) -> int:
    return tiles.TENSOR_SPACING if shape.method >= TENSOR else shape.side // shape.tile[1]


@functools.cache
def moments_kernel(shape: GramShape) -> GpuKernel:
    """Return the kernel of a shape."""
    tile = ThreadTile(shape.method, *shape.tile, _spacing(shape))
    threads, slots = shape.threads, shape.slots
    bits_type = cuda.types.uint32 if shape.cell_size == 4 else cuda.types.int64
    fetched, kept, operands = shape.slots * shape.depth, 3 * math.prod(shape.tile), 2 * tile.rows

    @kernel(shape.threads, shape.blocks, variant=shape)
    def moments(
        source: DeviceRows, layout: Layout, plan: Plan, parts: Doubles, counts: Doubles
    ) -> None:
        panel = pointer_to(cuda.shared.array(PANEL_CELLS, cuda.types.float64))
        columns = pointer_to(cuda.local.array(slots, cuda.types.int32))
        bits = pointer_to(cuda.local.array(fetched, bits_type))
        sums = pointer_to(cuda.local.array(kept, cuda.types.float64))
        totals = pointer_to(cuda.local.array(kept, cuda.types.float64))
        spare = pointer_to(cuda.local.array(operands, cuda.types.float64))
        for at in range(kept):
            sums[at] = totals[at] = 0.0
        counted = pointer_to(cuda.shared.array(threads, cuda.types.float64))
        counted[thread_in_block()] = 0.0
        work = Workspace(panel, counted, columns, bits, sums, totals, spare)
        _sum_job(source, layout, plan, parts, work, shape, tile)
        if source.weights.columns > 0 and cuda.blockIdx.x == 0:
            counts[int(cuda.blockIdx.y) * threads + thread_in_block()] = counted[thread_in_block()]

    return moments


def _new_plan(
    gpu: Device, design: int, width: int, is_weighted: bool, by_columns: bool, shape: GramShape
) -> tuple[int, Layout, Plan]:
    """Return the number of jobs, and how each block goes about its own."""
    jobs = patches.jobs_for(design, width, is_weighted, shape)
    is_extended = shape.method == EXTENDED
    (job_count, columns), patches_per_job = jobs.columns.shape, jobs.patches.shape[1]
    lanes = shape.threads // shape.team_size // patches_per_job
    chained_rows = lanes * (tuning.EXTENDED_CHAIN if is_extended else tuning.PLAIN_CHAIN)
    layout = panels.layout_of(
        columns,
        by_columns,
        shape.threads,
        shape.depth,
        is_extended,
        slots=shape.slots,
        read_width=min(_spacing(shape), tiles.TENSOR_ROWS),
        most_rows=chained_rows,
    )
    tables = gpu.upload(jobs.columns), gpu.upload(jobs.patches)
    return job_count, layout, Plan(*tables, patches_per_job, lanes, chained_rows // layout.rows)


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
        moments.launch(gpu, (job_count, splits), source, layout, plan, parts, counted or 0)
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
