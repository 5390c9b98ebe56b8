"""The table of a scale and a shift for each of the columns ``[X, 1, Y, weights, 0]``.

Kernels take ``cell * scale - shift``. The cells of a constant column are zeros, so it is all shift.
"""

import numpy as np

from fastreg._backends.cuda.runtime.instructions import advance, small
from fastreg._backends.cuda.runtime.language import Doubles, device_function
from fastreg._base.arrays import Floats
from fastreg._data.shift_scale import ShiftScale

_SCALE, _SHIFT, _FIELDS = 0, 1, 2
_SHIFT_OF_ONES = -1.0


def columns_for(width: int) -> int:
    """Return the number of columns in the table of ``[X, 1, Y]`` of some width."""
    return width + 2


def words_for(width: int) -> int:
    """Return the size of the table. Its last word is zero."""
    return _FIELDS * columns_for(width)


def fill(table: Floats, scaling: ShiftScale, n: int) -> None:
    """Write a scaling of n features to a table of zeros on the host."""
    end = _FIELDS * len(scaling.shift)
    table[_SCALE:end:_FIELDS], table[_SHIFT:end:_FIELDS] = scaling.scale, scaling.shift
    table[_FIELDS * n + _SHIFT], table[end + _SCALE] = _SHIFT_OF_ONES, 1.0


def shifts_of(table: Floats, n: int, width: int) -> Floats:
    """Return the `shift` of a `ShiftScale` from a table on the host."""
    shifts = np.array(table[_SHIFT : _FIELDS * width : _FIELDS])
    shifts[n] = 0.0
    return shifts


@device_function
def read(table: Doubles, column: int) -> tuple[float, float]:
    """Return the scale and the shift of a column."""
    entry = advance(table, small(_FIELDS * column))
    return entry[_SCALE], entry[_SHIFT]


@device_function
def write_unscaled(table: Doubles, column: int, n: int, shift: float) -> None:
    """Write the entry of a column, with a scale of 1. The ones of column n ignore `shift`."""
    entry = advance(table, _FIELDS * column)
    entry[_SCALE], entry[_SHIFT] = 1.0, _SHIFT_OF_ONES if column == n else shift
