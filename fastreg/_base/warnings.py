"""The warnings for trouble that still yields a result."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple


class AccuracyWarning(UserWarning):
    """A result may have fewer correct digits than promised. The message says how many."""

    __module__ = "fastreg"


class ConvergenceWarning(UserWarning):
    """An iterative fit stopped short of a minimiser. The message says what to try."""

    __module__ = "fastreg"


class Deferred(NamedTuple):
    """A warning that has yet to be given."""

    message: str
    category: type[Warning]


_deferred: ContextVar[list[Deferred] | None] = ContextVar("deferred", default=None)


@contextmanager
def deferring() -> Iterator[list[Deferred]]:
    """Collect this thread's warnings, for a caller in another thread or on another machine."""
    token = _deferred.set(found := list[Deferred]())
    try:
        yield found
    finally:
        _deferred.reset(token)


def warn_caller(message: str, category: type[Warning]) -> None:
    """Warn the first code outside fastreg, however deep the call has gone."""
    if (found := _deferred.get()) is not None:
        found.append(Deferred(message, category))
        return
    frame, level = sys._getframe(), 1
    # NumPy's errstate wraps some of the functions in between.
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(
        ("fastreg.", "numpy._core.")
    ):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
