"""How a kernel calls a packer: the arguments, and the call by address."""

from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import cgutils, types

from ..compiling import inline, intrinsic
from ..simd.vector_type import INT32, Definition


class Source(NamedTuple):
    """A row of `layout`'s table of sources, cut to `columns` from the `first` on."""

    packer: int
    address: int
    row_stride: int
    column_stride: int
    columns: int
    first: int


@inline
def slice_columns(source: Source, first: int, columns: int) -> Source:
    """Return some columns of a source of any kind."""
    packer, address, rs, cs, _, earlier = source
    return Source(packer, address, rs, cs, columns, earlier + first)


@inline
def first_cell(array: Source) -> int:
    """Return the address of the first cell of a source that is an array."""
    return array.address + array.first * array.column_stride


class BlockRows(NamedTuple):
    """The rows of a block: `strips` runs of `length` rows, which start `gap` rows apart."""

    first: int
    strips: int
    length: int
    gap: int


class Placement(NamedTuple):
    """Where a source's first column goes in the block, and how many bytes ahead to prefetch."""

    column: int
    pitch: int
    ahead: int


def _type_of(fields: Any) -> Any:
    return types.NamedUniTuple(types.int64, len(fields._fields), fields)


SOURCE = _type_of(Source)
BUFFER = types.Array(types.float64, 1, "C")


def call_by_address(*parameters: Any) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Return the instructions that call a source's packer, and that unpack the call inside it."""
    request_type = types.Tuple(parameters)

    @intrinsic
    def call(_: Any, *given: Any) -> Definition:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            request = cgutils.alloca_once_value(builder, arguments[0])
            function = ir.FunctionType(INT32, [request.type] * 2)
            address = builder.extract_value(arguments[0], [0, 0])
            with builder.if_then(cgutils.is_not_null(builder, address)):  # Else it is absent.
                packer = builder.inttoptr(address, function.as_pointer())
                status = builder.call(packer, [request, request.type(None)])
                with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, status)):
                    context.call_conv.return_user_exc(builder, RuntimeError)

        return types.void(types.StarArgTuple(parameters)), emit

    @intrinsic
    def arguments_of(_: Any, request: Any) -> Definition:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pointer = context.get_value_type(request_type).as_pointer()
            return builder.load(builder.bitcast(arguments[0], pointer))

        return request_type(types.voidptr), emit

    return call, arguments_of


# Called as ``pack(source, rows, placement, scale, shift, block)``. It writes
# ``source * scale - shift`` to the block. The scaling starts at the source's column 0.
pack, arguments_of_pack = call_by_address(
    SOURCE, _type_of(BlockRows), _type_of(Placement), BUFFER, BUFFER, BUFFER
)
