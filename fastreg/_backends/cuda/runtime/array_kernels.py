"""The kernels behind the methods of `DeviceArray`. Each takes a thread per result."""

import math

from .cells import Matrix, bits_at, value_at
from .instructions import pointer_to
from .kernels import kernel
from .language import Doubles, Indices, cuda, thread_in_block, thread_in_grid

_THREADS = 256

NON_ZERO, NOT_FINITE, NEGATIVE = range(3)
KINDS = 3
LOGGED_ROWS = 1 << 13
_COUNTS = _THREADS * KINDS


@kernel(_THREADS)
def gather(matrix: Matrix, rows: Indices, is_listed: int, count: int, out: Indices) -> None:
    """Copy the bits of the first or the listed rows, to a word per cell."""
    cell = thread_in_grid()
    row = cell // matrix.columns
    if row < count:
        out[cell] = bits_at(matrix, rows[row] if is_listed else row, cell % matrix.columns)


@kernel(_THREADS)
def subtract_row(matrix: Matrix, rows: Indices, count: int, origin: int, out: Doubles) -> None:
    """Copy the listed rows as float64, less the row `origin` unless that is negative."""
    cell = thread_in_grid()
    row, column = cell // matrix.columns, cell % matrix.columns
    if row < count:
        high, low = value_at(matrix, rows[row], column)
        origin_high, origin_low = value_at(matrix, origin, column) if origin >= 0 else (0.0, 0.0)
        out[cell] = (high - origin_high) + (low - origin_low)


@kernel(_THREADS)
def square(matrix: Matrix, count: int, out: Doubles) -> None:
    """Write the squares of the first rows as float64, which may be over the cells themselves."""
    cell = thread_in_grid()
    if cell // matrix.columns < count:
        value = value_at(matrix, cell // matrix.columns, cell % matrix.columns)[0]
        out[cell] = value * value


@kernel(_THREADS)
def tally(
    matrix: Matrix, count: int, columns: Indices, width: int, piece_rows: int, out: Indices
) -> None:
    """Count three kinds of cell in the listed columns. Here a block takes each piece of rows."""
    counts = pointer_to(cuda.shared.array(_COUNTS, cuda.types.int64))
    piece, thread = int(cuda.blockIdx.x), thread_in_block()
    first = piece * piece_rows
    rows = min(piece_rows, count - first)
    lies_by_rows = abs(matrix.down) >= abs(matrix.across)
    non_zero = not_finite = negative = 0
    for cell in range(thread, rows * width, _THREADS):
        row, place = (cell // width, cell % width) if lies_by_rows else (cell % rows, cell // rows)
        value = value_at(matrix, first + row, columns[place])[0]
        non_zero += value != 0
        not_finite += not abs(value) < math.inf
        negative += value < 0
    counts[thread * KINDS + NON_ZERO] = non_zero
    counts[thread * KINDS + NOT_FINITE] = not_finite
    counts[thread * KINDS + NEGATIVE] = negative
    cuda.syncthreads()
    if thread < KINDS:
        total = 0
        for other in range(_THREADS):
            total += counts[other * KINDS + thread]
        out[piece * KINDS + thread] = total


@kernel(_THREADS)
def add_logarithms(matrix: Matrix, count: int, out: Doubles) -> None:
    """Sum the logarithms of the positive cells of a column. A block takes `LOGGED_ROWS` of them."""
    totals = pointer_to(cuda.shared.array(_THREADS, cuda.types.float64))
    first, total = int(cuda.blockIdx.x) * LOGGED_ROWS, 0.0
    for row in range(first + thread_in_block(), min(first + LOGGED_ROWS, count), _THREADS):
        value = value_at(matrix, row, 0)[0]
        total += math.log(value) if value > 0 else 0.0
    totals[thread_in_block()] = total
    cuda.syncthreads()
    if thread_in_block() == 0:
        for other in range(1, _THREADS):
            total += totals[other]
        out[cuda.blockIdx.x] = total
