"""Fitting a batch of small items on a device, in parts whose work space is bounded."""

import numpy as np

from fastreg._backends.cuda import tuning
from fastreg._backends.cuda.runtime.arrays import DeviceArray
from fastreg._backends.cuda.runtime.cells import NO_CELLS
from fastreg._backends.cuda.runtime.driver import Device, current_device
from fastreg._backends.cuda.sources import on_device
from fastreg._backends.items import PENDING, STATUSES, Batch, FitTable, Rules
from fastreg._base.arrays import runs

from .item_solves import FACTS, ItemOutput, ItemTask, solve_items
from .item_sums import ItemSums, Stack, Stacks, sum_items

_NO_WEIGHTS = Stack(NO_CELLS, 0)


def takes(batch: Batch) -> bool:
    """Return whether the kernels suit the items. Larger ones fill a device by themselves."""
    _, m, n = batch.x.shape
    width = n + 1 + batch.y.shape[2]
    return bool(width <= tuning.MAX_ITEM_WIDTH and m * width <= tuning.MAX_ITEM_CELLS)


def _pairs(n: int, p: int) -> list[tuple[int, int]]:
    lower = [(i, j) for i in range(n + 1 + p) for j in range(min(i, n) + 1)]
    return lower + [(i, i) for i in range(n + 1, n + 1 + p)]


def _stack(array: DeviceArray) -> Stack:
    return Stack(array[0].matrix, array.strides[0])


def _fit_part(gpu: Device, part: list[DeviceArray], rules: Rules) -> FitTable:
    (count, m, n), p, options = part[0].shape, part[1].shape[2], rules.options
    width, pairs = n + 1 + p, np.array(_pairs(n, p))
    weights = _stack(part[2]) if len(part) > 2 else _NO_WEIGHTS
    stacks = Stacks(_stack(part[0]), _stack(part[1]), weights, count, m, rules.drops_missing)
    totals, carries, shifts, counts = (
        gpu.zeros(count * size) for size in (width * (n + 2), width * (n + 2), width, 2)
    )
    sums = ItemSums(gpu.upload(pairs), len(pairs), totals, carries, shifts, counts)
    sum_items.launch(gpu, (count, 1), stacks, sums)

    table = FitTable.empty(count, n, p)
    arrays = [getattr(table, name) for name in ItemOutput._fields]
    out = ItemOutput(*(gpu.allocate(array.nbytes) for array in arrays))
    room = (gpu.allocate(8 * count * size) for size in (n * (n + 2), width * FACTS))
    settings = options.fit_intercept, rules.least_rows, options.rank_tolerance
    task = ItemTask(count, n, p, gpu.upload(np.resize(options.alpha, p)), *settings, *room)
    solve_items.launch_threads(gpu, count, task, sums, out)
    for memory, array in zip(out, arrays, strict=True):
        gpu.download(memory.address, array)
    return table


def fit_batch(batch: Batch, rules: Rules) -> FitTable:
    """Return the table on the host, with the hard items pending.

    All are if they are too large, or need robust errors, for which there are no kernels.
    """
    (count, m, n), p = batch.x.shape, batch.y.shape[2]
    table = FitTable.empty(count, n, p)
    if rules.is_robust or not takes(batch):
        table.counts[STATUSES] = PENDING
        return table
    resident = batch.rows.device
    gpu = resident or current_device()
    cells_per_item = (n + 2 + p) * (5 * (n + 2) + FACTS + (0 if resident else m))
    for part in runs(count, tuning.PICKED_BYTES // (8 * cells_per_item)):
        arrays = [on_device(gpu, array[part]) for array in batch if array is not None]
        table.put(part, _fit_part(gpu, arrays, rules))
    return table
