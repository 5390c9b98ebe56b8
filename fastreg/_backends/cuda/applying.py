"""Applying parameters to a panel of rows: the steps that residuals, predictions and descent share.

A block serves a *job* of a few targets. It stages the columns ``[its targets, weights, X, 1]``.
A row that is too long for one panel takes several *chunks* of columns. The first chunk, which has
the targets, is staged last, so that it is still there when the fitted values are complete.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from fastreg._backends.cuda.runtime.driver import Memory
from fastreg._backends.cuda.runtime.instructions import (
    advance,
    afresh,
    divide,
    pointer_to,
    rounded_product,
    small,
)
from fastreg._backends.cuda.runtime.language import (
    Doubles,
    Indices,
    cuda,
    device_function,
    thread_in_block,
)
from fastreg._base.arrays import Floats, Integers
from fastreg._data.rows import Rows

from . import panels, tuning
from .numbers import Number, add, add_product, add_to_total, load, multiply, normalised, store
from .panels import LOW_WORDS, Layout, Walk
from .sources import DeviceRows, Feed
from .tuning import DOT_CELLS, MOST_DEPTH, PANEL_CELLS, ROW_THREADS, RowShape

# Where the low words of double-double dot products start.
_LOW_DOTS = DOT_CELLS // 2

_WORDS_PER_JOB = 2 * tuning.MOST_TARGETS

# The parameters of a chunk lie at the end of these cells, and the panel at the start.
_STAGED_CELLS = PANEL_CELLS + ROW_THREADS


class Cut(NamedTuple):
    """How rows are cut into panels. `lead` columns come before X."""

    layout: Layout
    chunks: int
    lead: int


class Parameters(NamedTuple):
    """A row of parameters for each of the `targets`, then as many rows of low words.

    `columns` names each target among ``[X, 1, Y, weights, 0]``. Zeros fill up the last job.
    """

    parameters: Doubles
    columns: Indices
    targets: int


def cut_of(
    feed: Feed, shape: RowShape, has_targets: bool = True, most_rows: int = DOT_CELLS
) -> Cut:
    """Return how to stage the rows of a feed."""
    x, _, weights = feed.rows
    lead = shape.targets + (weights is not None) if has_targets else 0
    return _cut(lead + x.shape[1] + 1, lead, feed.by_columns, shape, most_rows)


@functools.lru_cache(maxsize=256)
def _cut(length: int, lead: int, by_columns: bool, shape: RowShape, most_rows: int) -> Cut:
    chunks = -(-length // tuning.chunk_columns(by_columns))
    most_rows = min(most_rows, (_LOW_DOTS if shape.is_extended else DOT_CELLS) // shape.targets)
    columns, threads = -(-length // chunks), ROW_THREADS
    reserved = max(0, shape.targets * (1 + shape.is_extended) * columns - ROW_THREADS)
    layout = panels.layout_of(
        columns,
        by_columns,
        threads,
        shape.depth,
        shape.is_extended,
        most_rows=most_rows,
        reserved=reserved,
    )
    return Cut(layout, chunks, lead)


def padded_targets(targets: int, shape: RowShape) -> int:
    """Return the number of targets that fills whole jobs."""
    return -(-targets // shape.targets) * shape.targets


def packed_model(
    rows: Rows, layers: Floats, shape: RowShape, targets: Integers | None = None, room: int = 0
) -> Floats:
    """Pack layers of parameters, for all columns of Y or the listed ones. Target -1 is zeros.

    The result has `room` words of zeros, then the `columns` of `Parameters`, and then the layers.
    """
    (depth, count, design), zeros = layers.shape, rows.width + 1
    padded = padded_targets(count, shape)
    words = np.zeros(room + padded + depth * padded * design)
    words[room + padded :].reshape(depth, padded, design)[:, :count] = layers
    listed = range(count) if targets is None else targets.tolist()
    columns = [design + target if target >= 0 else zeros for target in listed]
    words.view(np.int64)[room : room + padded] = columns + [zeros] * (padded - count)
    return words


def model_in(memory: Memory, targets: int, shape: RowShape) -> Parameters:
    """Describe a `packed_model` of so many targets on the device."""
    padded = padded_targets(targets, shape)
    return Parameters(memory.after(8 * padded), memory, padded)


def model_of(
    feed: Feed, layers: Floats, shape: RowShape, targets: Integers | None = None
) -> Parameters:
    """Upload a `packed_model`."""
    memory = feed.gpu.upload(packed_model(feed.rows, layers, shape, targets))
    return model_in(memory, layers.shape[1], shape)


class Job(NamedTuple):
    """What a thread works with.

    It stages the cells at (`lane`, `place`) and below. For dot products, it takes every `parts`-th
    column from `part` on, of `row` and of each row that lies a whole block of threads further.
    """

    source: DeviceRows
    cut: Cut
    model: Parameters
    shape: RowShape
    first_target: int
    panel: Doubles
    dots: Doubles
    parameters: Doubles
    place: int
    lane: int
    row: int
    part: int
    parts: int


class Stretch(NamedTuple):
    """The rows of a panel. If `is_listed`, they are places in `order`.

    The block's next panel lies `ahead` rows on, which is 0 unless that is a whole one.
    """

    first: int
    rows: int
    order: Indices
    is_listed: bool
    ahead: int


@device_function
def _parameter_words(shape: RowShape) -> int:
    return 2 * shape.targets if shape.is_extended else shape.targets


@device_function
def start_job(source: DeviceRows, cut: Cut, model: Parameters, shape: RowShape) -> Job:
    """Set up this thread for job ``blockIdx.x``."""
    panel = pointer_to(cuda.shared.array(_STAGED_CELLS, cuda.types.float64))
    dots = pointer_to(cuda.shared.array(DOT_CELLS, cuda.types.float64))
    parameters = advance(panel, small(_STAGED_CELLS - _parameter_words(shape) * cut.layout.columns))
    place, lane = panels.place_and_lane(cut.layout)
    at_once = min(cut.layout.rows, ROW_THREADS)
    (part, row), (parts, _) = divide(thread_in_block(), at_once), divide(ROW_THREADS, at_once)
    first_target = int(cuda.blockIdx.x) * shape.targets
    return Job(
        source,
        cut,
        model,
        shape,
        first_target,
        panel,
        dots,
        parameters,
        place,
        lane,
        row,
        part,
        parts,
    )


@device_function
def stretch_from(job: Job, first: int, stop: int, order: Indices, is_listed: bool) -> Stretch:
    """Return as many rows as fit a panel."""
    rows = job.cut.layout.rows
    ahead = small(int(cuda.gridDim.y) * rows)
    is_whole = job.shape.prefetches and not is_listed and first + ahead + rows <= stop
    return Stretch(
        first, small(min(stop - first, rows)), order, is_listed, ahead if is_whole else small(0)
    )


@device_function
def _column_index(job: Job, place: int) -> int:
    """Return which column of the source stands at a place of the whole staged row."""
    design = job.source.x.columns + 1
    width = design + job.source.y.columns
    if place >= job.cut.lead:
        return place - job.cut.lead if place - job.cut.lead < design else width + 1
    return int(job.model.columns[job.first_target + place]) if place < job.shape.targets else width


@device_function
def _stage_parameters(job: Job, chunk: int) -> None:
    """Copy a chunk's parameters to shared memory, with those of one column together."""
    targets, is_extended = job.shape.targets, job.shape.is_extended
    design, place = small(job.source.x.columns + 1), thread_in_block()
    column = small(chunk * job.cut.layout.columns - job.cut.lead + place)
    if place < job.cut.layout.columns and 0 <= column < design:
        staged = advance(job.parameters, place * _parameter_words(job.shape))
        for target in range(targets):
            at = (job.first_target + target) * design + column
            value = load(job.model.parameters, at, job.model.targets * design, is_extended)
            store(staged, target, targets, value, is_extended)


@device_function
def _stage(job: Job, stretch: Stretch, chunk: int) -> None:
    bits = pointer_to(cuda.local.array(MOST_DEPTH, cuda.types.int64))
    layout, depth = job.cut.layout, job.shape.depth
    index = _column_index(job, chunk * layout.columns + job.place)
    column = panels.column_at(job.source, index)
    if job.place < layout.columns:
        walk = Walk(stretch.first, stretch.rows, job.lane, layout.lanes, depth)
        panels.fetch(bits, column, walk, stretch.order, stretch.is_listed)
        if stretch.ahead:
            panels.prefetch_walk(column, walk, stretch.ahead)
    cuda.syncthreads()
    _stage_parameters(job, chunk)
    if job.place < layout.columns:
        cells = advance(job.panel, small(afresh(job.lane) * layout.pitch + job.place))
        panels.deposit(cells, bits, column, layout, depth, job.shape.is_extended)
    cuda.syncthreads()


@device_function
def _dot_at(job: Job, target: int, part: int, row: int) -> int:
    return (part * job.cut.layout.rows + row) * job.shape.targets + target


@device_function
def _add_dots(job: Job, rows: int, chunk: int, dots: Doubles) -> None:
    """Add the products of the staged chunk with the parameters to this thread's partial dots."""
    layout, targets, is_extended = job.cut.layout, job.shape.targets, job.shape.is_extended
    design = job.source.x.columns + 1
    first_column = chunk * layout.columns - job.cut.lead
    start, stop = small(max(0, -first_column)), small(min(layout.columns, design - first_column))
    row = job.row if job.part < job.parts else rows
    while row < rows:
        for target in range(targets):
            store(dots, target, targets, (0.0, 0.0), is_extended)
        cells, place = advance(job.panel, row * layout.pitch), small(start + job.part)
        while place < stop:
            cell = load(cells, place, LOW_WORDS, is_extended)
            factors = advance(job.parameters, place * _parameter_words(job.shape))
            for target in range(targets):
                factor = load(factors, target, targets, is_extended)
                dot = add_product(
                    load(dots, target, targets, is_extended), cell, factor, is_extended
                )
                store(dots, target, targets, normalised(dot, is_extended), is_extended)
            place = small(place + job.parts)
        for target in range(targets):
            dot, at = load(dots, target, targets, is_extended), _dot_at(job, target, job.part, row)
            if chunk < job.cut.chunks - 1:
                dot = add(load(job.dots, at, _LOW_DOTS, is_extended), dot, is_extended)
            store(job.dots, at, _LOW_DOTS, normalised(dot, is_extended), is_extended)
        row += ROW_THREADS


@device_function
def multiply_rows(job: Job, stretch: Stretch) -> None:
    """Multiply some rows with the parameters, for `fitted_value`. The whole block calls this."""
    dots = pointer_to(cuda.local.array(_WORDS_PER_JOB, cuda.types.float64))
    chunk = job.cut.chunks - 1
    while chunk >= 0:
        _stage(job, stretch, chunk)
        _add_dots(job, stretch.rows, chunk, dots)
        chunk -= 1
    cuda.syncthreads()


@device_function
def fitted_value(job: Job, target: int, row: int) -> Number:
    """Return the product of a row of the panel with the parameters of a target of the job."""
    value, is_extended, part = (0.0, 0.0), job.shape.is_extended, 0
    while part < job.parts:
        dot = load(job.dots, _dot_at(job, target, part, row), _LOW_DOTS, is_extended)
        value = normalised(add(value, dot, is_extended), is_extended)
        part += 1
    return value


@device_function
def take_residuals(job: Job, stretch: Stretch, squares: Doubles) -> None:
    """Leave the weighted residuals for `add_gradient`, and add to this thread's `squares`.

    Those are running totals, one for each target of the job and then one of the weights.
    """
    multiply_rows(job, stretch)
    targets, is_extended = job.shape.targets, job.shape.is_extended
    row = thread_in_block()
    while row < stretch.rows:
        cells, weight = advance(job.panel, row * job.cut.layout.pitch), 1.0
        if job.cut.lead > targets:
            weight = cells[targets] if cells[targets] >= 0 else math.nan
            weight = rounded_product(weight, job.source.weight_scale)
        add_to_total(squares, targets, targets + 1, (weight, 0.0), is_extended)
        for target in range(targets):
            weighted = (0.0, 0.0)
            if weight != 0:
                high, low = fitted_value(job, target, row)
                error = add(load(cells, target, LOW_WORDS, is_extended), (-high, -low), is_extended)
                error = normalised(error, is_extended)
                weighted = multiply(error, (weight, 0.0), is_extended)
                square = multiply(weighted, error, is_extended)
                add_to_total(squares, target, targets + 1, square, is_extended)
            store(job.dots, _dot_at(job, target, 0, row), _LOW_DOTS, weighted, is_extended)
        row += ROW_THREADS


@device_function
def add_gradient(job: Job, stretch: Stretch, parts: Doubles) -> None:
    """Add the design times the weighted residuals to running totals in global memory.

    Each lane of each split has its own, shaped like the parameters, for each word.
    """
    layout, targets, is_extended = job.cut.layout, job.shape.targets, job.shape.is_extended
    sums = pointer_to(cuda.local.array(_WORDS_PER_JOB, cuda.types.float64))
    design = job.source.x.columns + 1
    apart, words = job.model.targets * design, 3 if is_extended else 2
    own = advance(parts, (int(cuda.blockIdx.y) * layout.lanes + job.lane) * words * apart)
    cuda.syncthreads()
    for chunk in range(job.cut.chunks):
        if chunk > 0:
            _stage(job, stretch, chunk)  # These cells were just read, so they come from a cache.
        column = chunk * layout.columns + job.place - job.cut.lead
        if job.place < layout.columns and 0 <= column < design:
            for target in range(targets):
                store(sums, target, targets, (0.0, 0.0), is_extended)
            row = job.lane
            while row < stretch.rows:
                cell = load(job.panel, row * layout.pitch + job.place, LOW_WORDS, is_extended)
                for target in range(targets):
                    weighted = load(job.dots, _dot_at(job, target, 0, row), _LOW_DOTS, is_extended)
                    if weighted[0] != 0:  # An absent row may hold NaN.
                        total = load(sums, target, targets, is_extended)
                        total = add_product(total, cell, weighted, is_extended)
                        store(sums, target, targets, total, is_extended)
                row = small(row + layout.lanes)
            for target in range(targets):
                at = (job.first_target + target) * design + column
                add_to_total(own, at, apart, load(sums, target, targets, is_extended), is_extended)
