"""The least time that this machine could take: reading the bytes, or doing the arithmetic.

A shared machine has slow spells, so `calls` belong in the same rounds as the contenders.
"""

import functools
import os
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
from timing import race

_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
_READ_CELLS, _ORDER = (1 << 26) // (4096 * _CORES) * (4096 * _CORES), 2000


@numba.njit(nogil=True, fastmath=True)
def _sum_in_four_streams(cells):
    a, b, c, d = cells.reshape(4, -1)
    total = 0.0
    for at in range(len(a)):
        total += (a[at] + b[at]) + (c[at] + d[at])
    return total


@functools.cache
def calls():
    """Return the fastest of several ways to read 512 MB on all cores, and a call of dgemm."""
    rng, pool = np.random.default_rng(0), ThreadPoolExecutor(_CORES)
    cells, vector = rng.random(_READ_CELLS), np.ones(4096)
    readers = {
        "streams": lambda: list(pool.map(_sum_in_four_streams, cells.reshape(_CORES, -1))),
        "dot": lambda: cells @ cells,
        "gemv": lambda: cells.reshape(-1, len(vector)) @ vector,
    }
    times, (a, b, out) = race(readers), rng.random((3, _ORDER, _ORDER))
    return {"read": readers[min(times, key=times.get)], "dgemm": lambda: np.matmul(a, b, out=out)}


def rates(times):
    """Return the bytes and the operations per second, from the times of `calls`."""
    return 8 * _READ_CELLS / times["read"], 2 * _ORDER**3 / times["dgemm"]


def fit_operations(X, y):
    """Count the multiplications and additions in the triangle of X'X and in X'y."""
    return X.size * (X.shape[1] + 1 + 2 * y.size // len(y))


def seconds(times, arrays, operations):
    """Count all bytes that the arrays span, since memory is read a whole line at a time."""
    spans = (np.lib.array_utils.byte_bounds(array) for array in arrays if array is not None)
    size, (byte_rate, operation_rate) = sum(stop - start for start, stop in spans), rates(times)
    return max(size / byte_rate, operations / operation_rate)
