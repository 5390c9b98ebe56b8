"""Minibatch descent on the host, for rows that its kernels cannot read in place."""

from collections.abc import Iterator

import numpy as np

from fastreg._backends.interface import Minibatches
from fastreg._base.arrays import runs
from fastreg._data.rows import RowArrays, Rows

# Such rows are converted for this many products at a time.
_CONVERTED_PRODUCTS = 1 << 19


def readable_parts(rows: Rows, batches: Minibatches) -> Iterator[tuple[RowArrays, Minibatches]]:
    """Yield arrays, and minibatches of their rows, which make up the same steps."""
    if arrays := rows.in_place():
        yield arrays, batches
        return
    order, ends_batch, rule, state = batches
    for part in runs(len(order), _CONVERTED_PRODUCTS // (rows.width * rows.y.shape[1])):
        in_turn = np.arange(part.stop - part.start)
        yield rows.to_numpy(order[part]), Minibatches(in_turn, ends_batch[part], rule, state)
