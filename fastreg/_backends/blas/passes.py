"""The passes of the `blas` backend, as `fastreg._backends.interface` describes them.

They run on the calling thread and on those of the BLAS, so `threads` has no effect.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from _fastreg_c import ffi, lib

from fastreg._backends.interface import Minibatches
from fastreg._backends.minibatches import readable_parts
from fastreg._base.arrays import Array, Floats, Integers
from fastreg._base.double_double import DoubleDouble, Numbers, rounded
from fastreg._data.rows import RowArrays, Rows
from fastreg._data.shift_scale import ShiftScale
from fastreg._native import weights
from fastreg._native.binding import (
    BARE_HOST,
    check,
    doubles,
    host_for_gram,
    host_for_products,
    rows_struct,
    scaling_struct,
)
from fastreg._native.fitting import choose_shift as choose_shift

from .expanding import expander as expander
from .forms import forms as forms
from .products import extended_rmatvec as extended_rmatvec
from .products import rmatvec as rmatvec

NAME = "blas"


def _readable_pieces(rows: Rows) -> Iterable[tuple[int, RowArrays]]:
    return [(0, arrays)] if (arrays := rows.in_place()) else rows.pieces()


def _add_up(
    function: Callable[..., int],
    host: Any,
    rows: Rows,
    scaling: ShiftScale,
    inputs: tuple[Any, ...],
    room: Numbers,
    tally: Any = None,
) -> tuple[Numbers, Any]:
    """Add up a pass over all pieces. It writes sums like `room`, and maybe a count or a weight."""
    total, total_tally = None, 0
    for _, piece in _readable_pieces(rows):
        sums = room if total is None else room.copy()
        cells = doubles(sums.words if isinstance(sums, DoubleDouble) else sums)
        outputs = [cells] if tally is None else [cells, tally]
        check(function(host, rows_struct(piece), scaling_struct(scaling), *inputs, *outputs))
        with np.errstate(all="ignore"):
            total = sums if total is None else DoubleDouble.exactly(total) + sums
        total_tally += 0 if tally is None else tally[0]
    return total, total_tally


def gram(rows: Rows, scaling: ShiftScale, threads: int | None) -> tuple[Floats, int]:
    """Return the sums of all columns, and the number of rows of positive weight."""
    empty = np.empty((rows.width, rows.x.shape[1] + 2))
    host = host_for_gram(rows.x.shape[1], rows.y.shape[1])
    sums, counted = _add_up(
        lib.fastreg_moments, host, rows, scaling, (), empty, ffi.new("int64_t *")
    )
    return rounded(sums), counted


def extended_gram(rows: Rows, scaling: ShiftScale, threads: int | None) -> tuple[DoubleDouble, int]:
    """As `gram`, in double-double and with an exact shift."""
    empty = DoubleDouble.zeros(rows.width, rows.x.shape[1] + 2)
    return _add_up(
        lib.fastreg_extended_moments, BARE_HOST, rows, scaling, (), empty, ffi.new("int64_t *")
    )


def residual(
    rows: Rows, scaling: ShiftScale, parameters: Floats, gradient: bool, threads: int | None
) -> tuple[Floats, float]:
    """Return the sums of each column of ``Y - design @ parameters``, and the total weight."""
    inputs = doubles(np.ascontiguousarray(parameters)), gradient
    empty = np.empty((parameters.shape[1], len(parameters) + 1))
    host = host_for_products(parameters.shape[1])
    sums, weight = _add_up(
        lib.fastreg_residual, host, rows, scaling, inputs, empty, ffi.new("double *")
    )
    return rounded(sums), weight


def compensated_residual(
    rows: Rows,
    scaling: ShiftScale,
    parameters: DoubleDouble,
    targets: Integers,
    threads: int | None,
) -> DoubleDouble:
    """Return the sums of ``Y[:, targets] - design @ parameters``. Target -1 is all zeros."""
    inputs = doubles(parameters.T.copy().words), targets.tolist(), len(targets)
    empty = DoubleDouble.zeros(len(targets), parameters.shape[0] + 1)
    sums: DoubleDouble = _add_up(
        lib.fastreg_compensated_residual, BARE_HOST, rows, scaling, inputs, empty
    )[0]
    return sums


def predict(
    rows: Rows, scaling: ShiftScale, parameters: Floats, out: Array, threads: int | None
) -> bool:
    """Write ``design @ parameters`` to `out`, and return whether all of it is finite."""
    model = doubles(np.ascontiguousarray(parameters)), parameters.shape[1]
    host = host_for_products(parameters.shape[1])
    finite, all_finite = ffi.new("bool *"), True
    for start, piece in _readable_pieces(rows):
        output = ffi.from_buffer(out[start:]), out.dtype == np.float32, finite
        check(
            lib.fastreg_predict(host, rows_struct(piece), scaling_struct(scaling), *model, *output)
        )
        all_finite &= finite[0]
    return all_finite


def descend(rows: Rows, scaling: ShiftScale, batches: Minibatches, threads: int | None) -> None:
    """Take the steps of some minibatches, and update their `state`."""
    for part, (order, ends, rule, state) in readable_parts(rows, batches):
        walk = len(order), ffi.from_buffer("int64_t[]", order), ffi.from_buffer("bool[]", ends)
        arrays = doubles(rule), doubles(state)
        check(lib.fastreg_descend(rows_struct(part), scaling_struct(scaling), *walk, *arrays))


def log_weight(rows: Rows, threads: int | None) -> float:
    """Return the sum of the logarithms of the positive weights."""
    return weights.log_weight(rows, 1)
