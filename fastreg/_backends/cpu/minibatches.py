"""Minibatch descent. Each step needs the one before, so this runs on the calling thread."""

from fastreg._arrays import Array, Floats, Integers
from fastreg._backends.interface import DECAY, DRIFT, GAIN, PARAMETERS, PENDING, VISITED

from .blocks import FEATURES, SCALE, SHIFT, TARGETS, WEIGHTS, source_of
from .compiling import inline, kernel
from .gathering import gather
from .simd import load, multiply_add, splat, store, total, zeros
from .target import LANES


def scratch_sizes(pitch: int, targets: int, block_rows: int) -> tuple[int, ...]:
    """Return the cells of the blocks of the design, the targets and the weights."""
    return block_rows * pitch, block_rows * targets, block_rows


@inline
def _add_row(row: Floats, y: float, weight: float, parameters: Floats, pending: Floats) -> None:
    """Add a row times its weighted residual to the sums of the batch, for one target."""
    fitted = zeros(1)
    for at in range(0, len(row), LANES):
        fitted = multiply_add(load(row, at), load(parameters, at), fitted)
    error = splat(weight * (y - total(fitted)))
    for at in range(0, len(row), LANES):
        store(pending, at, multiply_add(load(row, at), error, load(pending, at)))


@inline
def _take_step(rule: Floats, state: Floats) -> None:
    for at in range(0, state.shape[1], LANES):
        parameters = load(state[PARAMETERS], at)
        pull = multiply_add(load(rule[DECAY], at), parameters, load(rule[DRIFT], at))
        parameters = parameters + (load(rule[GAIN], at) * load(state[PENDING], at) - pull)
        store(state[PARAMETERS], at, parameters)
        store(state[VISITED], at, load(state[VISITED], at) + parameters)
        store(state[PENDING], at, zeros(1))


@kernel
def descend(
    sources: Integers,
    frame: Floats,
    scratch: tuple[Floats, ...],
    order: Integers,
    ends_batch: Array,
    rule: Floats,
    state: Floats,
) -> None:
    """Walk the rows in order. In `rule` and `state`, each target is padded to whole registers."""
    block, packed_y, weights = scratch
    x, y, w = source_of(sources, FEATURES), source_of(sources, TARGETS), source_of(sources, WEIGHTS)
    design, last = x.columns + 1, frame.shape[1] - LANES
    block_rows, pitch = len(weights), len(block) // len(weights)
    for row in range(block_rows):
        block[row * pitch + x.columns] = weights[row] = 1.0

    for first in range(0, len(order), block_rows):
        listed, count = order[first:], min(block_rows, len(order) - first)
        gather(x, listed, count, pitch, frame[SCALE], frame[SHIFT], block)
        gather(y, listed, count, y.columns, frame[SCALE, design:], frame[SHIFT, design:], packed_y)
        gather(w, listed, count, 1, frame[SCALE, last:], frame[SHIFT, last:], weights)
        for row in range(count):
            cells = block[row * pitch : (row + 1) * pitch]
            for target in range(y.columns):
                at, value = target * pitch, packed_y[row * y.columns + target]
                _add_row(cells, value, weights[row], state[PARAMETERS, at:], state[PENDING, at:])
            if ends_batch[first + row]:
                _take_step(rule, state)
