"""The one rule for when float64 gives way to double-double."""

from collections.abc import Callable
from typing import TypeVar

from fastreg._data.options import Precision

Trial = TypeVar("Trial")


def escalate(
    precision: Precision,
    in_double: Callable[[], Trial | None],
    in_extended: Callable[[], Trial],
    is_accurate: Callable[[Trial], bool] = lambda _: True,
) -> Trial:
    """Return the result in float64 if there is an accurate one, and else that in double-double.

    A `precision` other than ``"auto"`` pins the choice.
    """
    trial = None if precision == "extended" else in_double()
    if trial is not None and (precision == "double" or is_accurate(trial)):
        return trial
    return in_extended()
