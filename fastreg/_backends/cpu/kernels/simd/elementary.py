"""The exponential and the cosine of whole registers. LLVM would call libm for each lane."""

import math
from collections.abc import Sequence
from typing import Any

from llvmlite import ir

from fastreg._backends.recipes import SINE_SERIES

from ..compiling import intrinsic
from .vector_type import INT64, LANES, VECTOR, Definition, call_math, lanewise

# Taylor's series, highest first. It is exact to rounding up to ln(2) / 2.
_EXP_SERIES = tuple(1 / math.factorial(k) for k in reversed(range(14)))

# The first part has so few bits that its multiples are exact.
_LN2_HIGH = math.ldexp(round(math.ldexp(math.log(2), 32)), -32)
_LN2_LOW = -4.2009150726810846e-11

# Adding this rounds to a whole number, and leaves that, with the bias of an exponent, in the bits.
_TO_EXPONENT = 1.5 * 2.0**52 + 1023
_LEAST_NORMAL_LOG = -708.0

_WORDS = ir.VectorType(INT64, LANES)


def _constant(value: float) -> Any:
    return ir.Constant(VECTOR, [value] * LANES)


def _horner(builder: Any, coefficients: Sequence[float], x: Any) -> Any:
    total = _constant(coefficients[0])
    for coefficient in coefficients[1:]:
        total = call_math(builder, "fmuladd", total, x, _constant(coefficient))
    return total


@intrinsic
def exp_of_negative(_: Any, group: Any) -> Definition:
    """Return the exponential of values up to 0, or 0 where that is not a normal float."""

    def operation(builder: Any, x: Any) -> Any:
        biased = call_math(
            builder, "fmuladd", x, _constant(1 / math.log(2)), _constant(_TO_EXPONENT)
        )
        exponent, reduced = builder.fsub(biased, _constant(_TO_EXPONENT)), x
        for part in (_LN2_HIGH, _LN2_LOW):
            reduced = call_math(builder, "fmuladd", exponent, _constant(-part), reduced)
        bits = builder.shl(builder.bitcast(biased, _WORDS), ir.Constant(_WORDS, [52] * LANES))
        underflows = builder.fcmp_ordered("<", x, _constant(_LEAST_NORMAL_LOG))
        value = builder.fmul(_horner(builder, _EXP_SERIES, reduced), builder.bitcast(bits, VECTOR))
        return builder.select(underflows, _constant(0.0), value)

    return group(group), lanewise(operation)


@intrinsic
def cos_of_turns(_: Any, group: Any) -> Definition:
    """Return ``cos(2 pi t)``. Whole turns come off exactly, however many there are."""

    def operation(builder: Any, turns: Any) -> Any:
        reduced = builder.fsub(turns, call_math(builder, "rint", turns))
        angle = builder.fsub(_constant(0.25), call_math(builder, "fabs", reduced))
        return builder.fmul(angle, _horner(builder, SINE_SERIES, builder.fmul(angle, angle)))

    return group(group), lanewise(operation)
