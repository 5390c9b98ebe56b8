"""Fitting all items: in compiled code where that can vouch for them, and else by the solver."""

from typing import Any

import numpy as np

from fastreg._backends.blas.many import fit_items
from fastreg._backends.choice import (
    BackendName,
    choose_backend_name,
    is_gpu,
    is_serial,
    load_backend,
)
from fastreg._backends.items import PENDING, STATUSES, Batch, FitTable, Groups, Items, Rules
from fastreg._base.threads import default_threads
from fastreg._data.columns import Columns
from fastreg._data.rows import Rows, native
from fastreg._data.sparse import Sparse
from fastreg._models.many.hard_items import fit_one

# What C cannot read in place is gathered for it in parts of this many cells.
_FETCHED_CELLS = 1 << 22


def _readable(array: Any) -> Any:
    """Return an array on the host in a native dtype. What is shared is converted only once."""
    if array is None or (array.ndim == 3 and array.strides[0] == 0 and len(array) > 1):
        return array if array is None else np.broadcast_to(_readable(array[:1]), array.shape)
    return native(np.asarray(array))


def _finish(
    items: Items, rules: Rules, table: FitTable, backend: BackendName, threads: int
) -> None:
    for item in np.flatnonzero(table.counts[STATUSES] == PENDING).tolist():
        table.put(slice(item, item + 1), fit_one(items.rows_of(item), rules, backend, threads))


def _in_parts(groups: Groups, rules: Rules, threads: int) -> FitTable:
    """Gather a few groups of a frame or of a sparse matrix at a time. A large one goes alone."""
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
            part = rows.take(places if order is None else order[places])
            table.put(
                listed, fit_items(Groups(part, bounds[:-1], bounds[1:], None), rules, threads)
            )
    return table


def _on_host(items: Items, rules: Rules, backend: BackendName, threads: int) -> FitTable:
    fitters = 1 if is_serial(backend) else threads
    if isinstance(items, Batch):
        table = fit_items(items := Batch(*map(_readable, items)), rules, fitters)
    elif isinstance(items, Groups) and isinstance(items.rows.x, Columns | Sparse):
        table = _in_parts(items, rules, fitters)
    else:  # The results of windows take three times the memory of their X.
        items = items._replace(rows=Rows(*map(_readable, items.rows)))
        table = fit_items(items, rules, fitters)
    _finish(items, rules, table, backend if is_serial(backend) else "auto", threads)
    return table


def _on_gpu(batch: Batch, rules: Rules, threads: int) -> FitTable:
    from fastreg._backends.cuda.many import batches

    table = batches.fit_batch(batch, rules)
    if batches.takes(batch):
        pending = np.flatnonzero(table.counts[STATUSES] == PENDING)
        step = max(1, _FETCHED_CELLS * batch.size // (batch.x.size + batch.y.size))
        for listed in (pending[first : first + step] for first in range(0, len(pending), step)):
            x, y, weights = batch
            fetched = Batch(x[listed], y[listed], None if weights is None else weights[listed])
            table.put(listed, _on_host(fetched, rules, "auto", threads))
    _finish(batch, rules, table, "cuda", threads)
    return table


def fit_all(items: Items, rules: Rules, backend: BackendName, threads: int | None) -> FitTable:
    """Return the table of all items. Only a batch has kernels for a GPU."""
    rows = items.rows
    threads = threads or default_threads()[0]
    if is_gpu(choose_backend_name(backend, rows)):
        load_backend("cuda")  # This says what is missing.
        if isinstance(items, Batch):
            return _on_gpu(items, rules, threads)
    return _on_host(items, rules, backend, threads)
