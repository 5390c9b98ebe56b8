"""The `forms` pass, as predictions that are squared and then predicted from."""

import numpy as np

from fastreg._backends.cuda.runtime.array_kernels import square
from fastreg._backends.cuda.runtime.driver import current_device
from fastreg._base.arrays import Floats
from fastreg._data.rows import Rows
from fastreg._data.shift_scale import ShiftScale

from .predictions import predicted
from .sources import on_device


def forms(
    rows: Rows, scaling: ShiftScale, parameters: Floats, mixes: Floats, threads: int | None
) -> Floats:
    """Return sums of squares of the first columns of ``design @ parameters``, then the others."""
    x = on_device(rows.device or current_device(), rows.x.materialize())
    squared = len(mixes)
    squares = predicted(x, scaling, parameters[:, :squared])
    square.launch_threads(x.gpu, squares.size, squares.matrix, len(x), squares.address)
    identity = ShiftScale(np.zeros(squared + 1), np.ones(squared + 1))
    sums = predicted(squares, identity, np.pad(mixes, ((0, 1), (0, 0))))
    return np.hstack([sums.to_numpy(), predicted(x, scaling, parameters[:, squared:]).to_numpy()])
