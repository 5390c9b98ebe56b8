"""Reading the cells of a matrix of any real dtype and any strides, in a kernel."""

from typing import NamedTuple

from . import instructions
from .language import Indices, device_function

FLOAT, SIGNED, UNSIGNED = range(3)
FAMILIES = {"f": FLOAT, "i": SIGNED, "u": UNSIGNED, "b": UNSIGNED}

LOW_HALF = 2**32 - 1


class Matrix(NamedTuple):
    """Where cells lie, with strides in bytes, and what they are."""

    address: int
    down: int
    across: int
    columns: int
    size: int
    family: int


NO_CELLS = Matrix(0, 0, 0, 0, 0, 0)


@device_function
def two_sum(a: float, b: float) -> tuple[float, float]:
    """Return the rounded sum and its exact error (Knuth)."""
    rounded = a + b
    b_part = rounded - a
    return rounded, (a - (rounded - b_part)) + (b - b_part)


@device_function
def load_bits(address: int, size: int) -> int:
    """Return the bits of a cell. Nothing waits for memory until they are used."""
    if size == 8:
        return int(instructions.load_8_bytes(address))
    if size == 4:
        return int(instructions.load_4_bytes(address))
    if size == 2:
        return int(instructions.load_2_bytes(address))
    return int(instructions.load_1_byte(address))


@device_function
def load_vector(bits: Indices, address: int, size: int, count: int) -> None:
    """As `load_bits`, for `count` adjacent cells. They are aligned to the size of them all."""
    if count == 1:
        bits[0] = load_bits(address, size)
    elif size == 8:
        bits[0], bits[1] = instructions.load_16_bytes(address)
    elif count == 2:
        word = instructions.load_8_bytes(address)
        bits[0], bits[1] = word & LOW_HALF, word >> 32 & LOW_HALF
    else:
        first, second = instructions.load_16_bytes(address)
        bits[0], bits[1] = first & LOW_HALF, first >> 32 & LOW_HALF
        bits[2], bits[3] = second & LOW_HALF, second >> 32 & LOW_HALF


@device_function
def value_of(bits: int, size: int, family: int) -> tuple[float, float]:
    """Return a cell as a double-double, which only 64-bit integers need."""
    if family == FLOAT:
        if size == 8:
            return instructions.from_float64_bits(bits), 0.0
        if size == 4:
            return instructions.from_float32_bits(bits), 0.0
        return instructions.from_float16_bits(bits), 0.0
    if family == SIGNED and size < 8:
        sign = 1 << 8 * size - 1
        bits = (bits ^ sign) - sign
    upper = bits >> 32 if family == SIGNED else bits >> 32 & LOW_HALF
    return two_sum(instructions.rounded_product(upper, 2.0**32), float(bits & LOW_HALF))


@device_function
def bits_at(matrix: Matrix, row: int, column: int) -> int:
    """Return the bits of one cell."""
    return load_bits(matrix.address + row * matrix.down + column * matrix.across, matrix.size)


@device_function
def value_at(matrix: Matrix, row: int, column: int) -> tuple[float, float]:
    """Return one cell as a double-double."""
    return value_of(bits_at(matrix, row, column), matrix.size, matrix.family)
