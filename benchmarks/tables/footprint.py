"""Measure memory, and the growth of time with the rows."""

import tracemalloc
from functools import partial

from suite.problems import gaussian
from timing import print_table, race

import fastreg


def extra_megabytes(m, n):
    X, y = gaussian(m, n)
    fastreg.fit(X, y)
    tracemalloc.start()
    fastreg.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def rows():
    for m, n in [(4_000_000, 8), (100_000, 256), (1_000_000, 256)]:
        yield f"Extra memory, {m:,} x {n}", f"{extra_megabytes(m, n):.1f} MB", "under 32 MB"

    times = race({m: partial(fastreg.fit, *gaussian(m, 32)) for m in (1_000_000, 10_000_000)})
    growth = times[10_000_000] / times[1_000_000]
    yield "Time for 10,000,000 x 32 over 1,000,000 x 32", f"{growth:.1f}", "about 10"


def main():
    print_table(["What", "Measured", "Target"], rows())
