"""Measure memory, growth with the rows, import and compilation."""

import os
import statistics
import subprocess
import sys
import tempfile
import tracemalloc
from functools import partial

from suite.problems import gaussian
from timing import print_table, race

import fastreg

_TIMED = "import time; {}; t = time.perf_counter(); {}; print(time.perf_counter() - t)"
_DATA = "import numpy as np, fastreg; X = np.random.default_rng(0).random(({}, {} + 1))"


def seconds_in_new_process(set_up, statement, **environment):
    command = [sys.executable, "-c", _TIMED.format(set_up, statement)]
    return float(subprocess.check_output(command, env={**os.environ, **environment}))


def first_fit(m, n, cache):
    set_up, statement = _DATA.format(m, n), "fastreg.fit(X[:, 1:], X[:, 0])"
    return seconds_in_new_process(set_up, statement, NUMBA_CACHE_DIR=cache)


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

    imports = [seconds_in_new_process("import numpy", "import fastreg") for _ in range(9)]
    yield "`import fastreg` after NumPy", f"{1e3 * statistics.median(imports):.0f} ms", "50 ms"

    for m, n in [(100, 5), (200_000, 8), (200_000, 32)]:
        with tempfile.TemporaryDirectory() as cache:
            cold, warm = first_fit(m, n, cache), first_fit(m, n, cache)
        work = f"First fit of {m:,} x {n}: new machine, later process"
        yield work, f"{cold:.1f} s, {warm:.1f} s", "under 10 s"


def main():
    print_table(["What", "Measured", "Target"], rows())
