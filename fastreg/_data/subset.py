"""`Picked`, some rows of an array that are only gathered a part at a time."""

from typing import Any, cast

import numpy as np

from fastreg._base.arrays import Array, Integers
from fastreg._data.mapped import Mapped
from fastreg._data.rows import Rows
from fastreg._data.sparse import Sparse


class Picked:
    """Stands in for ``array[listed]``. Backends treat it like an array that has to be converted."""

    def __init__(self, array: Any, listed: Integers) -> None:
        self.array, self.listed = array, listed
        self.gpu, self.dtype = getattr(array, "gpu", None), array.dtype
        self.shape = len(listed), array.shape[1]
        self.strides = array.itemsize * array.shape[1], array.itemsize

    def __len__(self) -> int:
        return len(self.listed)

    def __getitem__(self, part: slice) -> Any:
        if self.gpu:
            return self.array.picked(self.listed[part])
        # `take` is quicker, but would copy any other array.
        if isinstance(self.array, np.ndarray) and self.array.flags.c_contiguous:
            return np.take(self.array, self.listed[part], axis=0)
        return self.array[self.listed[part]]


def _picked(array: Any, listed: Integers) -> Any:
    if isinstance(array, Mapped):
        return Mapped(Picked(array.raw, listed), array.expansion)
    return None if array is None else Picked(array, listed)


def pick(rows: Rows, listed: Integers) -> Rows:
    """Return some rows without a copy, for the moments pass or `Rows.part`."""
    if len(listed) and listed[-1] - listed[0] + 1 == len(listed) and (np.diff(listed) == 1).all():
        return rows.part(slice(int(listed[0]), int(listed[-1]) + 1))
    if isinstance(x := rows.x, Sparse):
        weights = None if rows.weights is None else rows.weights[listed]
        return Rows(cast(Array, x.picked(listed)), rows.y[listed], weights)
    return Rows(*(_picked(array, listed) for array in rows))
