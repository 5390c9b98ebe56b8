"""The limit on the size of work matrices."""

import os

_DEFAULT_MAX_BYTES = 8 << 30


class TooLarge(ValueError):
    """A work matrix would be over the limit."""


def max_bytes() -> int:
    """Return the most bytes that one work matrix may take."""
    text = os.environ.get("FASTREG_MAX_BYTES", "").strip()
    if not text:
        return _DEFAULT_MAX_BYTES
    try:
        limit = int(float(text))
    except (ValueError, OverflowError):
        limit = 0
    if limit <= 0:
        raise ValueError(
            f"FASTREG_MAX_BYTES is {text!r}. Set it to a positive number of bytes, such as 16e9."
        )
    return limit


def check_work_matrix(rows: int, columns: int, remedy: str, words: int = 1) -> None:
    """Refuse a matrix of `words` float64 values per entry if it is over the limit."""
    needed, limit = 8 * words * rows * columns, max_bytes()
    if needed > limit:
        raise TooLarge(
            f"This needs a {rows:,} x {columns:,} work matrix of {needed:,} bytes, over the limit "
            f"of {limit:,}. {remedy}, or raise the limit with the environment variable "
            "FASTREG_MAX_BYTES."
        )
