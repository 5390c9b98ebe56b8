"""How many threads a call may use."""

import os


def usable_cores() -> int:
    """Return the number of cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def default_threads() -> tuple[int, str]:
    """Return the thread count for a call that names none, and where it comes from."""
    if own := os.environ.get("FASTREG_NUM_THREADS", "").strip():
        if not own.isdecimal() or int(own) < 1:
            raise ValueError(
                f"FASTREG_NUM_THREADS is {own!r}. Set it to a whole number from 1 up, or unset it."
            )
        return int(own), "FASTREG_NUM_THREADS"
    # OpenMP allows a count per nesting level. A value that makes no sense is not ours to refuse.
    outermost = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if outermost.isdecimal() and int(outermost) >= 1:
        return int(outermost), "OMP_NUM_THREADS"
    return usable_cores(), "usable cores"
