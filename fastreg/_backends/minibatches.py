"""Minibatch descent on the host, for rows that its kernels cannot read in place."""

from collections.abc import Iterator

import numpy as np

from fastreg._base.arrays import Array, Integers, runs
from fastreg._data.rows import RowArrays, Rows

# Such rows are converted for this many products at a time.
_CONVERTED_PRODUCTS = 1 << 19


def readable_parts(
    rows: Rows, order: Integers, ends_batch: Array
) -> Iterator[tuple[RowArrays, Integers, Array]]:
    """Yield arrays, an order of their rows, and where batches end, which make up the same walk."""
    if arrays := rows.in_place():
        yield arrays, order, ends_batch
        return
    for part in runs(len(order), _CONVERTED_PRODUCTS // (rows.width * rows.y.shape[1])):
        yield rows.to_numpy(order[part]), np.arange(part.stop - part.start), ends_batch[part]
