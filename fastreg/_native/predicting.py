"""Predictions for a few rows in one call to C, where every microsecond shows."""

import numpy as np
from _fastreg_c import ffi, lib

from fastreg._base.arrays import Array, Floats
from fastreg._data.dtypes import NATIVE_DTYPES
from fastreg._data.shift_scale import ShiftScale

from .binding import address, check, doubles, host_for_products, scaling_struct

_FLOAT32, _FLOAT64 = np.dtype("f4"), np.dtype("f8")


class PreparedModel:
    """The model ``[x - shift, 1] @ parameters``, with all that C needs of it converted once."""

    def __init__(self, scaling: ShiftScale, parameters: Floats, is_vector: bool) -> None:
        self.n, targets = len(parameters) - 1, parameters.shape[1]
        self._scaling, self._trailing = scaling, () if is_vector else (targets,)
        host, cells = host_for_products(targets), doubles(np.ascontiguousarray(parameters))
        self._arguments = host, scaling_struct(scaling), cells, self.n, targets

    def predict(self, x: Array) -> Array | None:
        """Return the predictions for (m, n) cells of a native dtype, unless some are not finite."""
        is_single = x.dtype == _FLOAT32
        out = np.empty((len(x), *self._trailing), _FLOAT32 if is_single else _FLOAT64)
        status = lib.fastreg_predict_flat(
            *self._arguments, len(x), address(x), NATIVE_DTYPES[x.dtype], *x.strides,
            ffi.from_buffer(out), is_single,
        )  # fmt: skip
        return out if check(status) else None
