"""Counting the rows of each level, and dropping those that are alone in one."""

import numpy as np

from fastreg._base.arrays import Array, Integers

from ..compiling import kernel


@kernel
def count_levels(codes: Array, counts: Integers) -> int:
    """Count the rows of each level. A code of -1 has none."""
    for factor in range(len(codes)):
        for level in codes[factor]:
            if level >= 0:
                counts[np.uint64(level)] += 1
    return 0


@kernel
def drop_singletons(codes: Array, counts: Integers, row_sums: Integers, stack: Integers) -> int:
    """Set the codes of singletons to -1 until none is left, and return how many there were.

    When a level has one row left, the sum of its rows' numbers is that row. So chains of any length
    take one pass.
    """
    for factor in range(len(codes)):
        for row, level in enumerate(codes[factor]):
            if level >= 0:
                row_sums[level] += row
    size = dropped = 0
    for level in range(len(counts)):
        stack[size] = level
        size += counts[level] == 1
    while size:
        size -= 1
        if counts[stack[size]] == 0:
            continue
        row = row_sums[stack[size]]
        dropped += 1
        for factor in range(len(codes)):
            level, codes[factor, row] = codes[factor, row], -1
            counts[level] -= 1
            row_sums[level] -= row
            stack[size] = level
            size += counts[level] == 1
    return dropped
