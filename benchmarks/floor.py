"""The least time that this machine could take: reading the bytes, or doing the arithmetic."""

import functools
import os
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
from timing import race

_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


@numba.njit(nogil=True, fastmath=True)
def _sum_in_four_streams(cells):
    a, b, c, d = cells.reshape(4, -1)
    total = 0.0
    for at in range(len(a)):
        total += (a[at] + b[at]) + (c[at] + d[at])
    return total


@functools.cache
def bytes_per_second():
    """Return the best rate at which any of several readers gets through 512 MB on all cores."""
    parts = np.random.default_rng(0).random((_CORES, (1 << 26) // _CORES // 4096 * 4096))
    matrix, vector = parts.reshape(-1, 4096), np.ones(4096)
    with ThreadPoolExecutor(_CORES) as pool:
        readers = {
            "streams": lambda: list(pool.map(_sum_in_four_streams, parts)),
            "dot": lambda: parts.ravel() @ parts.ravel(),
            "gemv": lambda: matrix @ vector,
        }
        return parts.nbytes / min(race(readers).values())


@functools.cache
def operations_per_second():
    """Return the rate of dgemm."""
    a, b = np.random.default_rng(0).random((2, 3000, 3000))
    out = np.empty_like(a)
    return 2 * len(a) ** 3 / race({"dgemm": lambda: np.matmul(a, b, out=out)})["dgemm"]


def floor_seconds(arrays, operations):
    """Count all bytes that the arrays span, since memory is read a whole line at a time."""
    spans = (np.lib.array_utils.byte_bounds(array) for array in arrays if array is not None)
    size = sum(stop - start for start, stop in spans)
    return max(size / bytes_per_second(), operations / operations_per_second())
