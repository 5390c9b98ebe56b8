"""The kernels of minibatch descent: one packs a block of rows, and one steps through it."""

from typing import NamedTuple

import numpy as np

from fastreg._backends.cpu.layout import FEATURES, SCALE, SHIFT, TARGETS, WEIGHTS
from fastreg._backends.cpu.tuning import ROW_TILE
from fastreg._backends.interface import DECAY, DRIFT, GAIN, PARAMETERS, PENDING, VISITED
from fastreg._base.arrays import Array, Floats, Integers

from ..compiling import inline, kernel, template
from ..packers.pack_shuffled import pack_shuffled
from ..simd.instructions import (
    broadcast_group,
    horizontal_sum,
    load,
    load_group,
    multiply_add,
    store,
    sum_registers,
    zeros,
)
from ..simd.vector_type import LANES
from .blocks import source_of


class ShuffledBlock(NamedTuple):
    """Whole rows of the design, `pitch` cells apart, their targets and weights, and spare room."""

    design: Floats
    y: Floats
    weights: Floats
    residuals: Floats
    pitch: int
    targets: int


@template
def _add_tile(block: ShuffledBlock, first: int, target: int, state: Floats, rows: int) -> None:
    """Add some rows times their weighted residuals to the pending sums of one target."""
    parameters, pending = state[PARAMETERS], state[PENDING]
    start, own = first * block.pitch, target * block.pitch
    fitted = zeros(rows)
    for at in range(0, block.pitch, LANES):
        cells = load_group(block.design, start + at, block.pitch, rows)
        fitted = multiply_add(cells, load(parameters, own + at), fitted)
    store(block.residuals, 0, fitted)
    for row in range(rows):
        y = block.y[np.uint64((first + row) * block.targets + target)]
        residual = y - horizontal_sum(load(block.residuals, row * LANES))
        block.residuals[np.uint64(row)] = residual * block.weights[np.uint64(first + row)]
    residuals = broadcast_group(block.residuals, 0, rows)
    for at in range(0, block.pitch, LANES):
        terms = load_group(block.design, start + at, block.pitch, rows) * residuals
        store(pending, own + at, load(pending, own + at) + sum_registers(terms))


@inline
def _take_step(rule: Floats, state: Floats) -> None:
    for at in range(0, state.shape[1], LANES):
        parameters = load(state[PARAMETERS], at)
        penalty_step = multiply_add(load(rule[DECAY], at), parameters, load(rule[DRIFT], at))
        parameters = parameters + (load(rule[GAIN], at) * load(state[PENDING], at) - penalty_step)
        store(state[PARAMETERS], at, parameters)
        store(state[VISITED], at, load(state[VISITED], at) + parameters)
        store(state[PENDING], at, zeros(1))


@inline
def _block_of(scratch: tuple[Floats, ...]) -> ShuffledBlock:
    cells, y, weights, residuals = scratch
    rows = len(weights)
    return ShuffledBlock(cells, y, weights, residuals, len(cells) // rows, len(y) // rows)


@kernel
def pack_shuffled_block(
    sources: Integers, scaling: Floats, order: Integers, scratch: tuple[Floats, ...]
) -> None:
    """Pack the rows in `order`, and leave the constant column, and absent weights, as they are."""
    x, y, w = source_of(sources, FEATURES), source_of(sources, TARGETS), source_of(sources, WEIGHTS)
    block, design, last = _block_of(scratch), x.columns + 1, scaling.shape[1] - LANES
    scale, shift = scaling[SCALE], scaling[SHIFT]
    pack_shuffled(x, order, block.pitch, scale, shift, block.design)
    pack_shuffled(y, order, block.targets, scale[design:], shift[design:], block.y)
    pack_shuffled(w, order, 1, scale[last:], shift[last:], block.weights)


@kernel
def take_steps(scratch: tuple[Floats, ...], ends_batch: Array, rule: Floats, state: Floats) -> None:
    """Step through a block. In `rule` and `state`, each target is padded to whole registers."""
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
