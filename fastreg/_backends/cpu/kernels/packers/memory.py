"""Instructions on raw addresses, for the packers that read a descriptor."""

from typing import Any

import numpy as np
from numba.core import cgutils, types

from fastreg._base.arrays import Floats

from ..compiling import inline, intrinsic, template
from ..simd.vector_type import INT64, Definition
from .calling import BUFFER


@intrinsic
def word_at(_: Any, address: Any, index: Any) -> Definition:
    """Read one of the 64-bit integers that start at an address."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        words = builder.inttoptr(arguments[0], INT64.as_pointer())
        return builder.load(builder.gep(words, [arguments[1]]))

    return types.int64(types.int64, types.int64), emit


@intrinsic
def doubles_at(_: Any, address: Any, count: Any) -> Definition:
    """View memory as a vector. ``numba.carray`` needs reference counts."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(BUFFER)(context, builder)
        cells, size = builder.inttoptr(arguments[0], array.data.type), INT64(8)
        layout = {"shape": [arguments[1]], "strides": [size], "itemsize": size}
        context.populate_array(array, data=cells, meminfo=None, **layout)
        return array._getvalue()

    return BUFFER(types.int64, types.int64), emit


@inline
def address_of(buffer: Floats) -> int:
    """Return where a buffer starts, as a signed integer like all other addresses."""
    return int(np.int64(buffer.ctypes.data))


@template
def flat(table: Floats) -> Floats:
    """View a C-ordered table as a vector."""
    cells: Floats = doubles_at(address_of(table), table.size)
    return cells


@intrinsic
def memcpy(_: Any, destination: Any, source: Any, size: Any) -> Definition:
    """Copy `size` bytes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointers = (builder.inttoptr(address, cgutils.voidptr_t) for address in arguments[:2])
        cgutils.raw_memcpy(builder, *pointers, arguments[2], 1)

    return types.void(types.int64, types.int64, types.int64), emit
