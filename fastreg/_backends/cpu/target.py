"""The vector unit that the kernels are compiled for."""

import functools
from typing import NamedTuple

LINE_BYTES = 64

_LANES_AND_REGISTERS = {
    "AVX-512": (8, 32),
    "AVX2": (4, 16),
    "AVX": (4, 16),
    "NEON": (2, 32),
    "generic": (2, 16),
}


class VectorUnit(NamedTuple):
    """An instruction set, its float64 lanes per register, and its count of registers."""

    name: str
    lanes: int
    registers: int
    is_amd: bool


@functools.cache
def vector_unit() -> VectorUnit:
    """Ask the compiler, which this loads.

    It is apart from `compiled`, because the kernels there take their tile shapes from the answer.
    """
    from .kernels.probe import CPU_NAME, UNIT_NAME

    return VectorUnit(UNIT_NAME, *_LANES_AND_REGISTERS[UNIT_NAME], CPU_NAME.startswith("znver"))
