"""`Status`."""

from enum import IntEnum


class Status(IntEnum):
    """How one of many fits ended. From `TOO_FEW_ROWS` on there is no fit, and its values are NaN.

    Attributes
    ----------
    OK
        It keeps the accuracy promise of `fit`.
    RANK_DEFICIENT
        So does this, but columns are dependent and the coefficients have the minimum norm.
    INACCURATE
        `fit` or its `summary` would have warned, or a coefficient is beyond the range of float64.
    TOO_FEW_ROWS
        It has fewer usable rows than parameters, than `min_rows`, or with a penalty than 1.
    NOT_FINITE
        A row holds infinity, or NaN that was not to be dropped.
    BAD_ARGUMENT
        A row has a negative weight.
    """

    __module__ = "fastreg"

    OK = 0
    RANK_DEFICIENT = 1
    INACCURATE = 2
    TOO_FEW_ROWS = 3
    NOT_FINITE = 4
    BAD_ARGUMENT = 5
