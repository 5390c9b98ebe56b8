"""The warnings for trouble that still yields a result."""

import sys
import warnings


class AccuracyWarning(UserWarning):
    """A result may have fewer correct digits than promised. The message says how many."""

    __module__ = "fastreg"


class ConvergenceWarning(UserWarning):
    """An iterative fit stopped short of a minimiser. The message says what to try."""

    __module__ = "fastreg"


def warn_caller(message: str, category: type[Warning]) -> None:
    """Warn the first code outside fastreg, however deep the call has gone."""
    frame, level = sys._getframe(), 1
    # NumPy's errstate wraps some of the functions in between.
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(
        ("fastreg.", "numpy._core.")
    ):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
