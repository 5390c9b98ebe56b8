"""Arithmetic on a high and a low word, so that each kernel is written once for both precisions.

`is_extended` is a constant. Without it the low words are 0, and the compiler drops them.
Kernels that use this never multiply floats with ``*``. The compiler would fuse that with the next
addition, and so spoil the error terms.
"""

from fastreg._backends.cuda.runtime.cells import two_sum
from fastreg._backends.cuda.runtime.instructions import multiply_add, rounded_product
from fastreg._backends.cuda.runtime.language import Doubles, device_function

Number = tuple[float, float]


def kept_words(is_extended: bool) -> int:
    """Return how many words a running total has: one more than what is added to it."""
    return 3 if is_extended else 2


@device_function
def load(cells: Doubles, at: int, low_offset: int, is_extended: bool) -> Number:
    """Read a number whose low word lies `low_offset` further on."""
    return cells[at], cells[at + low_offset] if is_extended else 0.0


@device_function
def store(cells: Doubles, at: int, low_offset: int, value: Number, is_extended: bool) -> None:
    """Write a number for `load`."""
    cells[at] = value[0]
    if is_extended:
        cells[at + low_offset] = value[1]


@device_function
def multiply(a: Number, b: Number, is_extended: bool) -> Number:
    """Return ``a * b``."""
    product = rounded_product(a[0], b[0])
    if not is_extended:
        return product, 0.0
    error = multiply_add(a[0], b[0], -product)
    return product, multiply_add(a[0], b[1], multiply_add(a[1], b[0], error))


@device_function
def add(a: Number, b: Number, is_extended: bool) -> Number:
    """Return ``a + b``. The low word may outgrow half an ulp of the high one."""
    if not is_extended:
        return a[0] + b[0], 0.0
    high, spill = two_sum(a[0], b[0])
    return high, a[1] + (spill + b[1])


@device_function
def normalised(a: Number, is_extended: bool) -> Number:
    """Move into the high word all that it can hold."""
    return two_sum(a[0], a[1]) if is_extended else a


@device_function
def add_product(total: Number, a: Number, b: Number, is_extended: bool) -> Number:
    """Return ``total + a * b``, as `add` would."""
    if not is_extended:
        return multiply_add(a[0], b[0], total[0]), 0.0
    return add(total, multiply(a, b, is_extended), is_extended)


@device_function
def add_to_total(words: Doubles, at: int, apart: int, value: Number, is_extended: bool) -> None:
    """Add to a total of `kept_words` words, largest first, whose error does not pile up."""
    first, spill = two_sum(words[at], value[0])
    if is_extended:
        second, spill_error = two_sum(words[at + apart], spill)
        second, low_error = two_sum(second, value[1])
        words[at + 2 * apart] += spill_error + low_error
    else:
        second = words[at + apart] + spill
    words[at], words[at + apart] = two_sum(first, second)
