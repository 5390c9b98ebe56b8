"""Time `fit` at many widths and odd row counts, to show a shape that lags its neighbours.

Usage: python benchmarks/widths.py [widths ...]
"""

import sys
from functools import partial

import floor
from peers import by_hand
from suite.problems import gaussian
from timing import milliseconds, print_table, race

import fastreg

WIDTHS = [1, 2, 3, 5, 7, 9, 13, 17, 18, 19, 23, 31, 33, 39, 47, 63, 65, 99, 129, 255, 513]
CELLS = 30_000_000


def measure(n):
    m = CELLS // (n + 1) | 1
    X, y = gaussian(m, n)
    times = race({call: partial(call, X, y) for call in (by_hand, fastreg.fit)}, rounds=2)
    ours, least = times[fastreg.fit], floor.floor_seconds(X, y, m * n * (n + 3))
    ratios = times[by_hand] / ours, ours / least
    return f"{m:,} x {n}", milliseconds(ours), *(f"{ratio:.2f}" for ratio in ratios)


if __name__ == "__main__":
    header = ["Shape", "fastreg, ms", "By hand over fastreg", "fastreg over floor"]
    print_table(header, map(measure, map(int, sys.argv[1:] or WIDTHS)))
