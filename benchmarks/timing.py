"""Fair timing of several contenders in one run."""

import statistics
import time
import tracemalloc

PAUSE_SECONDS = 0.3  # BLAS threads spin for about this long after a call.
_ROUND_SECONDS = 0.25
_SLOW_SECONDS = 1.0


def median_seconds(call, seconds):
    """Return the median time of as many calls as fit in some seconds."""
    times, deadline = [], time.perf_counter() + seconds
    while not times or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def race(calls, rounds=5, seconds=_ROUND_SECONDS, beside=None):
    """Return each call's best round, in seconds. Rounds alternate, so that drift hits all alike.

    A slow call that is far behind gets no more rounds. Those `beside` the race set no pace.
    """
    best = {}
    for _ in range(rounds):
        for name, call in ((beside or {}) | calls).items():
            if name in best and best[name] > max(_SLOW_SECONDS, 8 * min(map(best.get, calls))):
                continue
            time.sleep(PAUSE_SECONDS)
            best[name] = min(best.get(name, float("inf")), median_seconds(call, seconds))
    return best


def extra_megabytes(call):
    """Return the most that a call has allocated at once, in Python and NumPy."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def verdict(is_met):
    return "met" if is_met else "missed"


def print_table(header, rows):
    """Print Markdown, a row as soon as it is known."""
    print("| " + " | ".join(header) + " |\n|---" + "|--:" * (len(header) - 1) + "|", flush=True)
    for row in rows:
        print("| " + " | ".join(row) + " |", flush=True)


def milliseconds(seconds):
    return f"{1e3 * seconds:,.0f}" if seconds >= 0.1 else f"{1e3 * seconds:.3g}"
