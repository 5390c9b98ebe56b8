"""Minibatch descent, with the parameters on the device.

Small batches leave nothing to share among blocks, so one block takes them all in a single launch.
A large batch gets a grid of its own, and a second kernel takes its step. Neither waits for the
host.
"""

import functools
from typing import NamedTuple

import numpy as np

from fastreg._backends.cuda.runtime.instructions import advance, pointer_to
from fastreg._backends.cuda.runtime.kernels import kernel
from fastreg._backends.cuda.runtime.language import (
    Doubles,
    Indices,
    cuda,
    device_function,
    thread_in_block,
    thread_in_grid,
)
from fastreg._backends.cuda.sources import resident_arrays
from fastreg._backends.interface import (
    DECAY,
    DRIFT,
    GAIN,
    PARAMETERS,
    PENDING,
    VISITED,
    Minibatches,
)
from fastreg._base.arrays import Array, Integers
from fastreg._data.rows import Rows
from fastreg._data.shift_scale import ShiftScale

from . import applying, tuning
from .applying import Cut, Parameters
from .numbers import kept_words
from .sources import DeviceRows, Feed
from .totals import Totals
from .tuning import ROW_THREADS

# Each block descends on one target, since the targets do not depend on each other.
_SHAPE = tuning.MINIBATCH
_WORDS = kept_words(is_extended=False)


class Update(NamedTuple):
    """The layers of the rule and of the state, which have `size` entries each."""

    rule: Doubles
    state: Doubles
    size: int


class Batches(NamedTuple):
    """Batch i is ``order[bounds[i]:bounds[i + 1]]``. Only the first `steps` end with a step."""

    order: Indices
    bounds: Indices
    length: int
    steps: int


@device_function
def _settle(descent: Update, entry: int, parts: Doubles, count: int, takes_step: bool) -> None:
    """Move an entry's partial sums to the pending ones, and take a step if the batch has ended."""
    rule, state, size = advance(descent.rule, entry), advance(descent.state, entry), descent.size
    pending = state[PENDING * size]
    for part in range(count):
        pending += parts[part * size + entry]
        parts[part * size + entry] = 0.0
    if takes_step:
        parameter = state[PARAMETERS * size]
        parameter += rule[GAIN * size] * pending - (
            rule[DECAY * size] * parameter + rule[DRIFT * size]
        )
        state[PARAMETERS * size] = parameter
        state[VISITED * size] += parameter
        pending = 0.0
    state[PENDING * size] = pending


@kernel(ROW_THREADS)
def settle(descent: Update, parts: Doubles, count: int, takes_step: int) -> None:
    """Settle all entries."""
    if thread_in_grid() < descent.size:
        _settle(descent, thread_in_grid(), parts, count, takes_step != 0)


@kernel(ROW_THREADS, _SHAPE.blocks)
def walk_batches(
    source: DeviceRows,
    cut: Cut,
    model: Parameters,
    batches: Batches,
    descent: Update,
    parts: Doubles,
    settles: int,
) -> None:
    """Sum the gradient of each batch. Only a grid with one block per target can settle it too."""
    job, design = applying.start_job(source, cut, model, _SHAPE), source.x.columns + 1
    unused_squares = pointer_to(cuda.local.array(4, cuda.types.float64))
    for at in range(4):
        unused_squares[at] = 0.0
    for batch in range(batches.length):
        first = batches.bounds[batch] + int(cuda.blockIdx.y) * cut.layout.rows
        stop = batches.bounds[batch + 1]
        while first < stop:
            stretch = applying.stretch_from(job, first, stop, batches.order, True)
            applying.take_residuals(job, stretch, unused_squares)
            applying.add_gradient(job, stretch, parts)
            first += int(cuda.gridDim.y) * cut.layout.rows
        if settles:
            cuda.syncthreads()
            for column in range(thread_in_block(), design, ROW_THREADS):
                entry = job.first_target * design + column
                _settle(descent, entry, parts, cut.layout.lanes * _WORDS, batch < batches.steps)


def _walk(
    feed: Feed, source: DeviceRows, model: Parameters, descent: Update, order: Integers, ends: Array
) -> None:
    """Queue the steps of some rows on the device."""
    gpu, stops = feed.gpu, np.flatnonzero(ends) + 1
    bounds = np.concatenate([[0], stops, [] if ends[-1] else [len(ends)]]).astype(np.int64)
    longest, count = int(np.diff(bounds).max()), len(bounds) - 1
    cut = applying.cut_of(feed, _SHAPE, most_rows=longest)
    batches = Batches(gpu.upload(order), gpu.upload(bounds), count, len(stops))
    sums, parts_per_split = Totals(gpu, descent.size), cut.layout.lanes * _WORDS
    walk = functools.partial(walk_batches.launch, gpu)
    if longest * cut.layout.columns * cut.chunks <= tuning.MAX_BATCH_CELLS_PER_BLOCK:
        parts = sums.new_parts(parts_per_split)
        walk((model.targets, 1), source, cut, model, batches, descent, parts, True)
        return

    panels, split_bytes = -(-longest // cut.layout.rows), 8 * parts_per_split * descent.size
    splits = tuning.splits_for(model.targets, panels, walk_batches.capacity(gpu), split_bytes)
    for batch in range(count):
        parts = sums.new_parts(splits * parts_per_split)
        one = batches._replace(bounds=batches.bounds.address + 8 * batch, length=1)
        walk((model.targets, splits), source, cut, model, one, descent, parts, False)
        sums.add(parts)
        settle.launch_threads(
            gpu, descent.size, descent, sums.memory, _WORDS, batch < batches.steps
        )


def descend(rows: Rows, scaling: ShiftScale, batches: Minibatches, threads: int | None) -> None:
    """Take the steps of some minibatches, and update their `state`."""
    order, ends_batch, rule, state = batches
    if len(order) == 0:
        return
    feed = Feed.of(rows, scaling)
    model = applying.model_of(feed, state, _SHAPE)  # The parameters are the first layer.
    descent = Update(feed.gpu.upload(rule), model.parameters, state[PARAMETERS].size)
    for part, source in feed.blocks(order):
        listed = order if resident_arrays(rows) else np.arange(source.rows)
        _walk(feed, source, model, descent, listed.astype(np.int64, copy=False), ends_batch[part])
    state[...] = feed.gpu.download(descent.state.address, np.empty(state.shape))
