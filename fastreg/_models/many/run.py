"""Fitting all items: in compiled code where that meets the tolerance, and else by the solver."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fastreg._backends.blas.many import fit_items
from fastreg._backends.choice import (
    BackendName,
    choose_backend_name,
    is_gpu,
    is_serial,
    load_backend,
)
from fastreg._backends.items import (
    PENDING,
    STATUSES,
    Batch,
    FitTable,
    Groups,
    Items,
    Rules,
    Windows,
)
from fastreg._base.arrays import Array, Integers, runs
from fastreg._base.threads import default_threads
from fastreg._data.dtypes import native
from fastreg._data.matrix import Cells, to_host
from fastreg._data.options import check_count
from fastreg._data.rows import Rows
from fastreg._models.many.hard_items import fit_one
from fastreg._models.many.shared_x import fit_together, is_worth_sharing

# What C cannot read in place is gathered for it in parts of this many cells.
_FETCHED_CELLS = 1 << 22


def _readable(cells: Cells) -> Array:
    """Return a stack on the host in a native dtype. What is shared is converted only once."""
    if cells.strides[0] == 0 and len(cells) > 1:
        return np.broadcast_to(_readable(cells[:1]), cells.shape)
    return native(to_host(cells))


def _on_each(batch: Batch, function: Callable[[Cells], Cells]) -> Batch:
    x, y, weights = batch
    return Batch(function(x), function(y), None if weights is None else function(weights))


def _fetched(cells: Cells, listed: Integers) -> Array:
    if cells.strides[0] == 0:
        return np.broadcast_to(to_host(cells[:1]), (len(listed), *cells.shape[1:]))
    return cells[listed] if isinstance(cells, np.ndarray) else cells.to_numpy(listed)


def _finish(
    items: Items, rules: Rules, table: FitTable, backend: BackendName, threads: int
) -> None:
    is_pending, order = table.counts[STATUSES] == PENDING, None
    if isinstance(items, Windows) and items.order is not None and is_pending.any():
        is_pending = is_pending[order := items.order]
    for place in np.flatnonzero(is_pending).tolist():
        item = place if order is None else int(order[place])
        table.put(slice(item, item + 1), fit_one(items.rows_of(place), rules, backend, threads))


def _one_by_one(
    batch: Batch, listed: Integers, table: FitTable, fit: Callable[[Batch], FitTable]
) -> None:
    """Fit some items, which are gathered on the host a few at a time."""
    own_cells = sum(own.size for own in batch if own is not None and own.strides[0])
    for part in runs(len(listed), _FETCHED_CELLS * batch.size // max(own_cells, 1)):
        table.put(listed[part], fit(_on_each(batch, partial(_fetched, listed=listed[part]))))


def _in_parts(groups: Groups, rules: Rules, threads: int) -> FitTable:
    """Gather a few groups at a time, if C cannot read them in place. A large one goes alone."""
    (rows, starts, stops, order), n = groups, groups.rows.x.shape[1]
    table, most = FitTable.empty(groups.size, n, rows.y.shape[1]), _FETCHED_CELLS // rows.width
    table.counts[STATUSES] = PENDING
    small = np.flatnonzero(stops - starts <= most)
    small = small[np.argsort(starts[small])]
    ends = np.cumsum((stops - starts)[small])
    for listed in np.split(small, np.flatnonzero(np.diff((ends - 1) // max(most, 1))) + 1):
        if len(listed):
            bounds = np.append(0, np.cumsum((stops - starts)[listed]))
            places = np.arange(bounds[-1]) + np.repeat(
                starts[listed] - bounds[:-1], np.diff(bounds)
            )
            part = Rows.of(*rows.to_numpy(places if order is None else order[places]))
            table.put(
                listed, fit_items(Groups(part, bounds[:-1], bounds[1:], None), rules, threads)
            )
    return table


def _on_host(items: Items, rules: Rules, backend: BackendName, threads: int) -> FitTable:
    fitters = 1 if is_serial(backend) else threads
    if isinstance(items, Batch):
        table = fit_items(items := _on_each(items, _readable), rules, fitters)
    elif isinstance(items, Groups) and not (items.rows.device or items.rows.in_place()):
        table = _in_parts(items, rules, fitters)
    else:  # The results of windows take three times the memory of their X.
        items = items._replace(rows=Rows.of(*items.rows.to_numpy()))
        table = fit_items(items, rules, fitters)
    _finish(items, rules, table, backend if is_serial(backend) else "auto", threads)
    return table


def _sharing_x(batch: Batch, rules: Rules, backend: BackendName, threads: int) -> FitTable:
    batch = _on_each(batch, _readable)
    table = FitTable.empty(batch.size, batch.x.shape[2], batch.y.shape[2])
    others = fit_together(batch, rules, table, backend, threads)
    if len(others) == batch.size:
        return _on_host(batch, rules, backend, threads)
    _one_by_one(batch, others, table, lambda own: _on_host(own, rules, backend, threads))
    return table


def _on_gpu(batch: Batch, rules: Rules, threads: int) -> FitTable:
    from fastreg._backends.cuda.many import batches

    table = batches.fit_batch(batch, rules)
    if batches.takes(batch):
        pending = np.flatnonzero(table.counts[STATUSES] == PENDING)
        _one_by_one(batch, pending, table, lambda own: _on_host(own, rules, "auto", threads))
    _finish(batch, rules, table, "cuda", threads)
    return table


def fit_all(items: Items, rules: Rules, backend: BackendName, threads: int | None) -> FitTable:
    """Return the table of all items. Only a batch has kernels for a GPU."""
    rows = items.rows
    threads = check_count("threads", threads) or default_threads()[0]
    if is_gpu(choose_backend_name(backend, rows)):
        load_backend("cuda")  # This says what is missing.
        if isinstance(items, Batch):
            return _on_gpu(items, rules, threads)
    if isinstance(items, Batch) and is_worth_sharing(items, rules):
        return _sharing_x(items, rules, backend, threads)
    return _on_host(items, rules, backend, threads)
