"""Instructions that Numba lacks. All inline PTX and LLVM is here."""

import importlib
from collections.abc import Callable
from typing import Any

from llvmlite import ir

from .language import cuda

types, intrinsic = cuda.types, importlib.import_module("numba.cuda.extending").intrinsic

_DOUBLE, _LONG = ir.DoubleType(), ir.IntType(64)
_GLOBAL_SPACE = 1


def _instruction(result: Any, *arguments: Any) -> Callable[[Callable[..., Any]], Any]:
    """Define an instruction by a function that takes an LLVM builder and values."""

    def define(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            made = emit(builder, *values)
            return context.make_tuple(builder, result, made) if isinstance(made, list) else made

        typed = result(*arguments), generate
        # Numba takes the number of arguments from the definition.
        definitions = (lambda _, a: typed, lambda _, a, b: typed, lambda _, a, b, c: typed)
        return intrinsic(definitions[len(arguments) - 1])

    return define


def _ptx(builder: Any, result: Any, text: str, constraints: str, *values: Any) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(ir.InlineAsm(signature, text, constraints), values)


@intrinsic  # type: ignore[untyped-decorator]
def pointer_to(_: Any, array: Any) -> Any:
    """Point at the first cell of a shared or local array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.make_array(array)(context, builder, values[0]).data

    return types.CPointer(array.dtype)(array), generate


@intrinsic  # type: ignore[untyped-decorator]
def advance(_: Any, pointer: Any, cells: Any) -> Any:
    """Point some cells further on."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.gep(values[0], values[1:])

    return pointer(pointer, types.int64), generate


@_instruction(types.int32, types.int64)
def small(builder: Any, value: Any) -> Any:
    """Return a number that fits 32 bits as such. Numba's own take two registers and two steps."""
    return builder.trunc(value, ir.IntType(32))


@_instruction(types.UniTuple(types.int32, 2), types.int32, types.int32)
def divide(builder: Any, value: Any, divisor: Any) -> Any:
    """Return `divmod` of small numbers from 0 up. Numba's calls a routine that costs registers."""
    return [builder.udiv(value, divisor), builder.urem(value, divisor)]


@_instruction(types.int32, types.int32)
def afresh(builder: Any, value: Any) -> Any:
    """Return a number as if it had changed, so that no register keeps what a loop makes of it."""
    copy = ir.FunctionType(value.type, [value.type])
    return builder.call(ir.InlineAsm(copy, "mov.b32 $0, $1;", "=r,r", side_effect=True), [value])


@_instruction(types.int64, types.int64)
def as_one_term(builder: Any, value: Any) -> Any:
    """Return a sum that the compiler cannot regroup with later terms, and so computes only once."""
    return _ptx(builder, _LONG, "mov.b64 $0, $1;", "=l,l", value)


def _loader(bits: int) -> Any:
    """Return an instruction that reads an aligned integer of global memory, without its sign."""

    @_instruction(types.int64, types.int64)
    def load(builder: Any, address: Any) -> Any:
        pointer = builder.inttoptr(address, ir.IntType(bits).as_pointer(_GLOBAL_SPACE))
        return builder.zext(builder.load(pointer, align=bits // 8), _LONG)

    return load


load_8_bytes, load_4_bytes, load_2_bytes, load_1_byte = map(_loader, (64, 32, 16, 8))


@_instruction(types.UniTuple(types.int64, 2), types.int64)
def load_16_bytes(builder: Any, address: Any) -> Any:
    """Read two integers of global memory at once, from an address that is a multiple of 16."""
    pointer = builder.inttoptr(address, ir.VectorType(_LONG, 2).as_pointer(_GLOBAL_SPACE))
    words = builder.load(pointer, align=16)
    return [builder.extract_element(words, ir.IntType(32)(index)) for index in range(2)]


@_instruction(types.int64, types.int64)
def prefetch(builder: Any, address: Any) -> Any:
    """Start to bring a byte of global memory into the L2 cache, and return its address."""
    signature = ir.FunctionType(ir.VoidType(), [_LONG])
    builder.call(ir.InlineAsm(signature, "prefetch.global.L2 [$0];", "l", True), [address])
    return address


@_instruction(types.int64, types.float64)
def bits_of(builder: Any, value: Any) -> Any:
    """Return the bits of a float64."""
    return builder.bitcast(value, _LONG)


@_instruction(types.float64, types.int64)
def from_float64_bits(builder: Any, bits: Any) -> Any:
    """Return the float64 with these bits."""
    return builder.bitcast(bits, _DOUBLE)


@_instruction(types.float64, types.int64)
def from_float32_bits(builder: Any, bits: Any) -> Any:
    """Return the value of the float32 with these bits."""
    single = builder.bitcast(builder.trunc(bits, ir.IntType(32)), ir.FloatType())
    return builder.fpext(single, _DOUBLE)


@_instruction(types.float64, types.int64)
def from_float16_bits(builder: Any, bits: Any) -> Any:
    """Return the value of the float16 with these bits."""
    half = builder.trunc(bits, ir.IntType(16))
    return _ptx(builder, _DOUBLE, "cvt.f64.f16 $0, $1;", "=d,h", half)


@_instruction(types.float64, types.float64, types.float64)
def rounded_product(builder: Any, a: Any, b: Any) -> Any:
    """Return ``a * b``, which unlike the operator the compiler never fuses with an addition."""
    return _ptx(builder, _DOUBLE, "mul.rn.f64 $0, $1, $2;", "=d,d,d", a, b)


@_instruction(types.float64, types.float64, types.float64, types.float64)
def multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """Return ``a * b + c``, rounded once."""
    return _ptx(builder, _DOUBLE, "fma.rn.f64 $0, $1, $2, $3;", "=d,d,d,d", a, b, c)


def _tensor_product(builder: Any, rows: int, left: list[Any], right: Any, sums: list[Any]) -> Any:
    operands = iter(range(2 * len(sums) + len(left) + 1))
    groups = (
        ", ".join(f"${next(operands)}" for _ in group) for group in (sums, left, [right], sums)
    )
    text = f"mma.sync.aligned.m{rows}n8k4.row.col.f64.f64.f64.f64 "
    text += ", ".join(f"{{{group}}}" for group in groups) + ";"
    values = [*left, right, *sums]
    signature = ir.FunctionType(
        ir.LiteralStructType([_DOUBLE] * len(sums)), [_DOUBLE] * len(values)
    )
    constraints = ",".join(["=d"] * len(sums) + ["d"] * len(values))
    assembly = ir.InlineAsm(signature, text, constraints, side_effect=True)
    result = builder.call(assembly, values, attrs=("convergent",))
    return [builder.extract_value(result, index) for index in range(len(sums))]


def _fields(builder: Any, values: Any, *indices: int) -> list[Any]:
    return [builder.extract_value(values, index) for index in indices]


_PAIR, _QUARTET = types.UniTuple(types.float64, 2), types.UniTuple(types.float64, 4)


@_instruction(_QUARTET, _PAIR, types.float64, _QUARTET)
def add_tensor_product(builder: Any, left: Any, right: Any, sums: Any) -> Any:
    """Return ``sums + left' right`` for a 4 x 16 left and a 4 x 8 right, on sm_90 and later.

    A whole warp calls this. Its thread ``4 * g + t`` passes row t of left's columns g and g + 8,
    and of right's column g. It holds the sums in columns 2t and 2t + 1 of rows g and g + 8.
    """
    return _tensor_product(
        builder, 16, _fields(builder, left, 0, 1), right, _fields(builder, sums, 0, 1, 2, 3)
    )


@_instruction(_QUARTET, _PAIR, types.float64, _QUARTET)
def add_tensor_product_in_halves(builder: Any, left: Any, right: Any, sums: Any) -> Any:
    """As `add_tensor_product`, on sm_80 and later."""
    upper = _tensor_product(
        builder, 8, _fields(builder, left, 0), right, _fields(builder, sums, 0, 1)
    )
    lower = _tensor_product(
        builder, 8, _fields(builder, left, 1), right, _fields(builder, sums, 2, 3)
    )
    return upper + lower
