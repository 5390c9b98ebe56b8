"""The predict kernel."""

import functools
import math
from typing import NamedTuple

import numpy as np

from fastreg._backends.cuda.runtime.arrays import DeviceArray
from fastreg._backends.cuda.runtime.kernels import GpuKernel, kernel
from fastreg._backends.cuda.runtime.language import Doubles, Indices, Singles, cuda, thread_in_block
from fastreg._base.arrays import Floats
from fastreg._data.matrix import Cells
from fastreg._data.rows import Rows
from fastreg._data.shift_scale import ShiftScale

from . import applying, tuning
from .applying import Cut, Parameters
from .sources import DeviceRows, Feed
from .tuning import ROW_THREADS, RowShape


class Output(NamedTuple):
    """A C-ordered matrix, under both types that it may have, and a flag for a value not finite."""

    doubles: Doubles
    singles: Singles
    is_single: int
    columns: int
    flag: Indices


@functools.cache
def predict_kernel(shape: RowShape) -> GpuKernel:
    """Return the kernel of a shape. Block (job, split) takes every n-th panel of rows."""

    @kernel(ROW_THREADS, shape.blocks, variant=shape)
    def predict(source: DeviceRows, cut: Cut, model: Parameters, out: Output) -> None:
        job = applying.start_job(source, cut, model, shape)
        first = int(cuda.blockIdx.y) * cut.layout.rows
        while first < source.rows:
            stretch = applying.stretch_from(job, first, source.rows, model.columns, False)
            applying.multiply_rows(job, stretch)
            for cell in range(thread_in_block(), stretch.rows * shape.targets, ROW_THREADS):
                row, target = cell // shape.targets, cell % shape.targets
                if job.first_target + target < out.columns:
                    value = applying.fitted_value(job, target, row)[0]
                    at = (first + row) * out.columns + job.first_target + target
                    if out.is_single:
                        out.singles[at] = value
                    else:
                        out.doubles[at] = value
                    if not abs(value) < math.inf:
                        out.flag[0] = 1
            first += int(cuda.gridDim.y) * cut.layout.rows

    return predict


def predict(
    rows: Rows, scaling: ShiftScale, parameters: Floats, out: Cells, threads: int | None
) -> bool:
    """Write ``design @ parameters`` to `out`, which lies where X does, and say if it is finite."""
    feed, targets = Feed.of(rows, scaling), parameters.shape[1]
    gpu, shape, row_bytes = feed.gpu, tuning.row_shape(targets), targets * out.itemsize
    cut = applying.cut_of(feed, shape, has_targets=False)
    model = applying.model_of(feed, parameters.T[None], shape)
    write, jobs, flag = predict_kernel(shape), model.targets // shape.targets, gpu.zeros(1)
    for part, source in feed.blocks(output_bytes=row_bytes):
        target = out[part]
        cells = gpu.allocate(target.nbytes) if isinstance(target, np.ndarray) else target
        output = Output(cells.address, cells.address, out.dtype == np.float32, targets, flag)
        splits = tuning.splits_for(jobs, -(-source.rows // cut.layout.rows), write.capacity(gpu), 0)
        write.launch(gpu, (jobs, splits), source, cut, model, output)
        if isinstance(target, np.ndarray):
            gpu.download(cells.address, target)
    return not gpu.download(flag.address, np.empty(1, np.int64))[0]


def predicted(x: DeviceArray, scaling: ShiftScale, parameters: Floats) -> DeviceArray:
    """Return the float64 predictions for an array on a device, and leave them there."""
    shape = len(x), parameters.shape[1]
    out = DeviceArray.over(x.gpu.allocate(8 * shape[0] * shape[1]), shape, np.dtype(float))
    if out.size:
        predict(Rows.of(x), scaling, parameters, out, None)
    return out
