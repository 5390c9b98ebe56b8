"""`Vectors`, the Numba type of a group of SIMD registers, and helpers that emit LLVM for it."""

from collections.abc import Callable, Sequence
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import models, register_model

from fastreg._backends.cpu.target import vector_unit

LANES = vector_unit().lanes

INT32 = ir.IntType(32)
INT64 = ir.IntType(64)
VECTOR = ir.VectorType(ir.DoubleType(), LANES)

# What an intrinsic returns: its signature, and the function that emits its code.
Definition = tuple[Any, Callable[..., Any]]


class Vectors(types.Type):  # type: ignore[misc]
    """`count` registers of `LANES` float64 values each."""

    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(name=f"fastreg.Vectors({count}x{LANES})")


@register_model(Vectors)
class _VectorsModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vectors: Vectors) -> None:
        super().__init__(manager, vectors, ir.ArrayType(VECTOR, vectors.count))


def split(builder: Any, group: Any) -> list[Any]:
    """Return the registers of a group."""
    return [builder.extract_value(group, index) for index in range(group.type.count)]


def join(builder: Any, registers: Sequence[Any]) -> Any:
    """Return the group of some registers."""
    return cgutils.pack_array(builder, registers)


def lanewise(operation: Callable[..., Any]) -> Callable[..., Any]:
    """Turn ``operation(builder, *registers)`` into the code for whole groups."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        count = signature.return_type.count
        groups = [split(builder, group) * (count // group.type.count) for group in arguments]
        return join(builder, [operation(builder, *each) for each in zip(*groups, strict=True)])

    return emit


def shuffle(builder: Any, first: Any, second: Any, lanes: Sequence[int]) -> Any:
    """Pick `lanes` from two registers laid end to end."""
    mask = ir.Constant(ir.VectorType(INT32, len(lanes)), list(lanes))
    return builder.shuffle_vector(first, second, mask)


def repeat(builder: Any, value: Any, lanes: int = LANES) -> Any:
    """Copy a scalar into every lane."""
    empty = ir.Constant(ir.VectorType(value.type, lanes), ir.Undefined)
    return shuffle(builder, builder.insert_element(empty, value, INT32(0)), empty, [0] * lanes)


def call_llvm(builder: Any, name: str, result: Any, arguments: Sequence[Any]) -> Any:
    """Call one of LLVM's own intrinsics."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def call_math(builder: Any, name: str, *operands: Any) -> Any:
    """Call a lane-wise LLVM intrinsic, such as ``fma`` or ``sqrt``."""
    vector = operands[0].type
    return call_llvm(builder, f"llvm.{name}.v{vector.count}f64", vector, operands)


def load_barrier(builder: Any, registers: Sequence[Any]) -> list[Any]:
    """Have some registers computed before any later load.

    LLVM otherwise hoists loads until a sum spills, and lines up additions that wait for each other.
    """
    if vector_unit().name not in ("AVX2", "AVX-512"):
        return list(registers)
    barrier = ir.FunctionType(VECTOR, [VECTOR])
    return [builder.asm(barrier, "", "=v,0,~{memory}", [each], True) for each in registers]


def cell_pointer(
    context: Any, builder: Any, array_type: Any, array: Any, index: Any, cells: int
) -> Any:
    """Point at `cells` values of a flat array, checking both ends under ``NUMBA_BOUNDSCHECK``."""
    fields = context.make_array(array_type)(context, builder, array)
    if numba.config.BOUNDSCHECK:
        for end in (index, builder.add(index, INT64(cells - 1))):
            cgutils.do_boundscheck(context, builder, end, fields.nitems)
    return builder.gep(fields.data, [index], inbounds=True)
