"""Running minibatch descent: any thread packs rows, and the caller steps through them in order.

Rows in random order take longer to fetch than to use, and only the fetching can be shared.
"""

import numpy as np

from fastreg._backends.interface import Minibatches
from fastreg._backends.minibatches import readable_parts
from fastreg._base.pool import run_in_order
from fastreg._base.threads import default_threads
from fastreg._data.rows import RowArrays, Rows
from fastreg._data.shift_scale import ShiftScale

from . import compiled, tuning
from .compiled import Encoded
from .layout import aligned_zeros, minibatch_scratch, padded_scaling
from .sources import array_source
from .target import vector_unit


def _descend_in_place(
    rows: RowArrays, scaling: ShiftScale, batches: Minibatches, threads: int | None
) -> None:
    order, ends_batch, rule, state = batches
    _, targets, design = state.shape
    pitch = tuning.round_up(design, vector_unit().lanes)
    block_rows = max(1, min(tuning.gathered_rows(pitch + targets), len(order)))
    padded = aligned_zeros([6 * targets * pitch])[0].reshape(2, 3, targets, pitch)
    padded[0, ..., :design], padded[1, ..., :design] = rule, state
    pack_block, take_steps = compiled.kernel("pack_shuffled_block"), compiled.kernel("take_steps")
    table = np.array([array_source(array, "shuffled") for array in rows], np.int64)
    sources = pack_block.encode(0, table)
    shifts_and_scales = pack_block.encode(1, padded_scaling(design - 1, scaling))
    rule_and_state = [take_steps.encode(2, own) for own in padded.reshape(2, 3, -1)]
    order, ends_batch = np.ascontiguousarray(order, np.int64), np.ascontiguousarray(ends_batch)
    spare: list[Encoded] = []

    def pack(index: int) -> tuple[slice, Encoded]:
        try:
            scratch = spare.pop()
        except IndexError:
            arrays = aligned_zeros(minibatch_scratch(pitch, targets, block_rows))
            arrays[0][design - 1 :: pitch] = arrays[2][:] = 1.0  # The constant, and weights.
            scratch = pack_block.encode(3, arrays)
        part = slice(index * block_rows, (index + 1) * block_rows)
        pack_block(sources, shifts_and_scales, order[part], scratch)
        return part, scratch

    def step(packed: tuple[slice, Encoded]) -> None:
        part, scratch = packed
        take_steps(scratch, ends_batch[part], *rule_and_state)
        spare.append(scratch)

    threads = min(threads or default_threads()[0], tuning.MOST_GATHERERS)
    run_in_order(pack, step, -(-len(order) // block_rows), threads, threads + 3)
    state[...] = padded[1, ..., :design]


def descend(rows: Rows, scaling: ShiftScale, batches: Minibatches, threads: int | None) -> None:
    """Take the steps of some minibatches, and update their `state`."""
    for arrays, own in readable_parts(rows, batches):
        _descend_in_place(arrays, scaling, own, threads)
