"""The `forms` pass, as predictions that are squared and then predicted from."""

from typing import Any

import numpy as np

from fastreg._arrays import Floats
from fastreg._backends.interface import Frame
from fastreg._gpu.arrays import DeviceArray
from fastreg._gpu.driver import current_device
from fastreg._gpu.kernels import kernel
from fastreg._gpu.language import Doubles, thread_in_grid
from fastreg._inputs.rows import Rows

from .predictions import predict


@kernel(threads=256)
def square(cells: Doubles, count: int) -> None:
    """Square cells in place."""
    if thread_in_grid() < count:
        cells[thread_in_grid()] *= cells[thread_in_grid()]


def _predicted(x: Any, frame: Frame, parameters: Floats) -> Any:
    shape = len(x), parameters.shape[1]
    out: Any = DeviceArray.over(x.gpu.allocate(8 * shape[0] * shape[1]), shape, np.dtype(float))
    if out.size:
        predict(Rows(x, x[:, :0], None), frame, parameters, out, None)
    return out


def forms(
    rows: Rows, frame: Frame, parameters: Floats, mixes: Floats, threads: int | None
) -> Floats:
    """Return sums of squares of the first columns of ``design @ parameters``, then the others."""
    x: Any = rows.x if rows.gpu else DeviceArray.copy_of(current_device(), rows.take(slice(None)).x)
    squared = len(mixes)
    squares = _predicted(x, frame, parameters[:, :squared])
    square.launch_threads(x.gpu, squares.size, squares.address, squares.size)
    identity = Frame(np.zeros(squared + 1), np.ones(squared + 1))
    sums = _predicted(squares, identity, np.pad(mixes, ((0, 1), (0, 0))))
    return np.hstack([sums, _predicted(x, frame, parameters[:, squared:])])
