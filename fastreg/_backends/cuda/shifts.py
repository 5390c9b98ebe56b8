"""Choosing the shift on the device, so that the host need not wait for a sample of the rows."""

from fastreg._backends.cuda.runtime.cells import Matrix, value_at
from fastreg._backends.cuda.runtime.instructions import pointer_to
from fastreg._backends.cuda.runtime.kernels import kernel
from fastreg._backends.cuda.runtime.language import Doubles, cuda, thread_in_block

from . import scaling_table

# A sample is taken from each of some equal stretches of rows. An odd count has a median.
_THREADS, _MOST_SAMPLES = 64, 63


@kernel(threads=_THREADS)
def center_columns(x: Matrix, y: Matrix, rows: int, scaling: Doubles) -> None:
    """Write the scaling table for a median of each column. A block takes one column."""
    values = pointer_to(cuda.shared.array(_THREADS, cuda.types.float64))
    column, thread, count = int(cuda.blockIdx.x), thread_in_block(), min(rows, _MOST_SAMPLES)
    matrix, within = (x, column) if column <= x.columns else (y, column - x.columns - 1)
    is_sampled = within < matrix.columns and thread < count
    if is_sampled:
        values[thread] = value_at(matrix, thread * (rows // count), within)[0]
    if thread == 0:
        scaling_table.write_unscaled(scaling, column, x.columns, 0.0)
    cuda.syncthreads()
    if is_sampled:
        own, rank = values[thread], 0
        for other in range(count):
            rank += values[other] < own or (values[other] == own and other < thread)
        if rank == count // 2 and own == own:  # Beside NaN, the shift may stay 0.
            scaling_table.write_unscaled(scaling, column, x.columns, own)
