"""Compensated sums, which keep their rounding errors.

A plain pass keeps two words per sum: tiles add to the *carry*, and a fold moves into the *total*
all of the carry that it can hold. A double-double pass keeps three words, largest first.
"""

from typing import Any

from fastreg._base.arrays import Floats

from ..compiling import inline, kernel, routine
from ..simd.instructions import load, store, zeros
from ..simd.vector_type import LANES

TOTAL, CARRY = range(2)


@inline
def two_sum(a: Any, b: Any) -> tuple[Any, Any]:
    """Return the rounded sum and its exact error (Knuth)."""
    rounded = a + b
    b_part = rounded - a
    return rounded, (a - (rounded - b_part)) + (b - b_part)


@routine
def fold(totals: Floats, carries: Floats, start: int, stop: int) -> None:
    """Move carries into their totals, and leave only what would be rounded off."""
    for at in range(start, stop, LANES):
        rounded, error = two_sum(load(totals, at), load(carries, at))
        store(totals, at, rounded)
        store(carries, at, error)


@inline
def add_to_three_words(sums: Floats, at: int, high: Any, low: Any) -> None:
    """Add a double-double to the three words of a register of sums."""
    first, roundoff = two_sum(load(sums[0], at), high)
    second, second_error = two_sum(load(sums[1], at), roundoff)
    second, low_error = two_sum(second, low)
    first, second = two_sum(first, second)
    store(sums[0], at, first)
    store(sums[1], at, second)
    store(sums[2], at, load(sums[2], at) + (second_error + low_error))


@kernel
def merge_two_words(sums: Floats, part: Floats, pitch: int, triangle: int) -> None:
    """Add a task's sums to the whole and zero them. See `SumsShape` for `triangle`.

    The `part` of a task that is too short to fold may have carries alone.
    """
    totals, carries, part_carries = sums[TOTAL], sums[CARRY], part[-1]
    for row in range(sums.shape[1] // pitch):
        for at in range(row * pitch, row * pitch + (row + 1 if row < triangle else pitch), LANES):
            total, carry = load(totals, at), load(carries, at)
            if len(part) == 2:
                total, error = two_sum(total, load(part[TOTAL], at))
                carry = carry + error
                store(part[TOTAL], at, zeros(1))
            rounded, error = two_sum(total, carry + load(part_carries, at))
            store(totals, at, rounded)
            store(carries, at, error)
            store(part_carries, at, zeros(1))


@kernel
def merge_three_words(sums: Floats, part: Floats, pitch: int, triangle: int) -> None:
    """As `merge_two_words`, for a double-double pass."""
    for row in range(sums.shape[1] // pitch):
        for at in range(row * pitch, row * pitch + (row + 1 if row < triangle else pitch), LANES):
            add_to_three_words(sums, at, load(part[0], at), load(part[1], at))
            store(sums[2], at, load(sums[2], at) + load(part[2], at))
            for word in range(3):
                store(part[word], at, zeros(1))
