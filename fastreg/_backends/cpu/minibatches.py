"""The kernels of minibatch descent: one gathers a block of rows, and one steps through it."""

from typing import NamedTuple

import numpy as np

from fastreg._backends.interface import DECAY, DRIFT, GAIN, PARAMETERS, PENDING, VISITED
from fastreg._base.arrays import Array, Floats, Integers

from .blocks import FEATURES, SCALE, SHIFT, TARGETS, WEIGHTS, source_of
from .compiling import inline, kernel, template
from .gathering import gather
from .simd import (
    broadcast_group,
    load,
    load_group,
    multiply_add,
    store,
    sum_registers,
    total,
    zeros,
)
from .target import LANES
from .tuning import ROW_TILE


def scratch_sizes(pitch: int, targets: int, block_rows: int) -> tuple[int, ...]:
    """Return the cells of the buffers of a `GatheredBlock`."""
    return block_rows * pitch, block_rows * targets, block_rows, ROW_TILE * LANES


class GatheredBlock(NamedTuple):
    """Whole rows of the design, `pitch` cells apart, their targets and weights, and spare room."""

    design: Floats
    y: Floats
    weights: Floats
    errors: Floats
    pitch: int
    targets: int


@template
def _add_tile(block: GatheredBlock, first: int, target: int, state: Floats, rows: int) -> None:
    """Add some rows times their weighted residuals to the pending sums of one target."""
    parameters, pending = state[PARAMETERS], state[PENDING]
    start, own = first * block.pitch, target * block.pitch
    fitted = zeros(rows)
    for at in range(0, block.pitch, LANES):
        cells = load_group(block.design, start + at, block.pitch, rows)
        fitted = multiply_add(cells, load(parameters, own + at), fitted)
    store(block.errors, 0, fitted)
    for row in range(rows):
        y = block.y[np.uint64((first + row) * block.targets + target)]
        error = y - total(load(block.errors, row * LANES))
        block.errors[np.uint64(row)] = error * block.weights[np.uint64(first + row)]
    errors = broadcast_group(block.errors, 0, rows)
    for at in range(0, block.pitch, LANES):
        terms = load_group(block.design, start + at, block.pitch, rows) * errors
        store(pending, own + at, load(pending, own + at) + sum_registers(terms))


@inline
def _take_step(rule: Floats, state: Floats) -> None:
    for at in range(0, state.shape[1], LANES):
        parameters = load(state[PARAMETERS], at)
        pull = multiply_add(load(rule[DECAY], at), parameters, load(rule[DRIFT], at))
        parameters = parameters + (load(rule[GAIN], at) * load(state[PENDING], at) - pull)
        store(state[PARAMETERS], at, parameters)
        store(state[VISITED], at, load(state[VISITED], at) + parameters)
        store(state[PENDING], at, zeros(1))


@inline
def _block_of(scratch: tuple[Floats, ...]) -> GatheredBlock:
    cells, y, weights, errors = scratch
    return GatheredBlock(
        cells, y, weights, errors, len(cells) // len(weights), len(y) // len(weights)
    )


@kernel
def gather_block(
    sources: Integers, scaling: Floats, order: Integers, scratch: tuple[Floats, ...]
) -> None:
    """Pack the listed rows, and leave the constant column, and absent weights, as they are."""
    x, y, w = source_of(sources, FEATURES), source_of(sources, TARGETS), source_of(sources, WEIGHTS)
    block, design, last = _block_of(scratch), x.columns + 1, scaling.shape[1] - LANES
    gather(x, order, block.pitch, scaling[SCALE], scaling[SHIFT], block.design)
    gather(y, order, block.targets, scaling[SCALE, design:], scaling[SHIFT, design:], block.y)
    gather(w, order, 1, scaling[SCALE, last:], scaling[SHIFT, last:], block.weights)


@kernel
def take_steps(scratch: tuple[Floats, ...], ends_batch: Array, rule: Floats, state: Floats) -> None:
    """Walk a block's rows. In `rule` and `state`, each target is padded to whole registers."""
    block, row = _block_of(scratch), 0
    while row < len(ends_batch):
        # A tile may not reach past the end of a batch.
        rows = 1
        while rows < min(ROW_TILE, len(ends_batch) - row) and not ends_batch[row + rows - 1]:
            rows += 1
        for target in range(block.targets):
            if rows == ROW_TILE:
                _add_tile(block, row, target, state, ROW_TILE)
            else:
                for single in range(row, row + rows):
                    _add_tile(block, single, target, state, 1)
        row += rows
        if ends_batch[row - 1]:
            _take_step(rule, state)
