"""Predicting each row by one of many fits, on the host and a block at a time."""

from typing import Any

import numpy as np

from fastreg._backends.items import LEVELS, FitTable
from fastreg._base.arrays import Array, Floats, Integers, runs
from fastreg._base.double_double import shifted
from fastreg._data.bad_cells import check_levels
from fastreg._data.matrix import Cells, DesignMatrix, to_host
from fastreg._data.read.groups import read_labels
from fastreg._data.rows import Rows
from fastreg._models.common.metadata import Metadata
from fastreg._models.many.grouping import places_among

_PREDICTED_CELLS = 1 << 17


@np.errstate(all="ignore")
def _fitted(table: FitTable, which: slice | Integers, x: Array) -> Floats:
    """Return (items, rows, p) values for (items, rows, n) cells."""
    centred = shifted(x, np.ones(1), table.origins[which, None])
    centred[np.isinf(centred)] = np.nan
    values: Floats = np.einsum("irn,inp->irp", centred, table.coef[which])
    return values + table.scalars[LEVELS, which, None]


def of_batch(table: FitTable, x: Cells, first: DesignMatrix, metadata: Metadata) -> Array:
    """Return (B, m) or (B, m, p) predictions, for what `read_stack` gives."""
    count, n, p = table.coef.shape
    rows = Rows.of(first)
    rows.check_width(n)
    check_levels(rows.x)
    out = np.empty((count, x.shape[1], p), rows.prediction_dtype)
    for part in runs(count * (out.size > 0), _PREDICTED_CELLS // max(1, x.shape[1] * max(n, p))):
        out[part] = _fitted(table, part, to_host(x[part]))
    return rows.deliver(out[..., 0] if metadata.is_vector else out)


def of_rows(
    table: FitTable,
    rows: Rows,
    metadata: Metadata,
    keys: Array | None,
    groups: Any,
) -> Array:
    """Return (m,) or (m, p) predictions, by key if there are keys, and else by row."""
    count, n, p = table.coef.shape
    rows.check_width(n)
    check_levels(rows.x)
    if keys is not None:
        which = places_among(
            keys, read_labels("groups", groups, len(rows.x)), metadata.drops_missing
        )
    elif len(rows.x) == count:
        which = np.arange(count)
    else:
        raise ValueError(
            f"X has {len(rows.x):,} row(s), but there are {count:,} windows. Pass a row for each."
        )
    out = np.empty((len(which), p), rows.prediction_dtype)
    for part in runs(len(which), _PREDICTED_CELLS // (n * p)):
        out[part] = _fitted(table, which[part], rows.x.slice_rows(part).to_numpy()[:, None])[:, 0]
    out[which < 0] = np.nan
    return rows.deliver(out[:, 0] if metadata.is_vector else out)
