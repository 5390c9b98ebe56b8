"""The warnings for trouble that still yields a result."""


class AccuracyWarning(UserWarning):
    """A result may have fewer correct digits than promised. The message says how many."""

    __module__ = "fastreg"


class ConvergenceWarning(UserWarning):
    """An iterative fit stopped short of a minimiser. The message says what to try."""

    __module__ = "fastreg"
