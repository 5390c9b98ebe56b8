"""Time online updates and the summing of chunks, each beside `fit`."""

from functools import partial

import numpy as np
from suite.problems import gaussian
from timing import milliseconds, print_table, race, verdict

import fastreg
import fastreg.sklearn

CHUNK_ROWS, FACTOR = 100_000, 0.99


def measure_updates(columns=10, rows=100):
    """Yield the time per row, over a stream in which each update builds on the last."""
    X, y = gaussian(2 * rows, columns)
    first, estimator = fastreg.moments(X[:rows], y[:rows]), fastreg.sklearn.Ridge()
    singles = [(X[at : at + 1], y[at : at + 1]) for at in range(rows, 2 * rows)]

    def stream(solves):
        total = first
        for row in singles:
            total = FACTOR * total + fastreg.moments(*row)
            if solves:
                total.solve()
        return total

    weights = FACTOR ** np.minimum(np.arange(2 * rows), rows)[::-1]
    expected = fastreg.fit(X, y, sample_weight=weights).coef
    np.testing.assert_allclose(stream(False).solve().coef, expected, rtol=1e-10)
    plain, aimed, block = f"`fit` of {rows} x {columns}", "update and solve", (X[:rows], y[:rows])
    calls = {
        plain: lambda: [fastreg.fit(*block) for _ in singles],
        "update": partial(stream, False),
        aimed: partial(stream, True),
        "`Ridge.partial_fit`": lambda: [estimator.partial_fit(*row) for row in singles],
    }
    times = race(calls)
    for name, seconds in times.items():
        ratio = seconds / times[plain]
        aim = f"3, {verdict(ratio <= 3)}" if name == aimed else ""
        yield [name, f"{1e6 * seconds / rows:.1f}", f"{ratio:.1f}", aim]


def measure_chunks(columns):
    X, y = gaussian(64_000_000 // columns // CHUNK_ROWS * CHUNK_ROWS, columns)
    parts = [slice(first, first + CHUNK_ROWS) for first in range(0, len(X), CHUNK_ROWS)]
    calls = {
        "whole": partial(fastreg.fit, X, y),
        "chunks": lambda: sum(fastreg.moments(X[part], y[part]) for part in parts).solve(),
    }
    np.testing.assert_allclose(*(call().coef for call in calls.values()), rtol=1e-10)
    times = race(calls)
    share = times["whole"] / times["chunks"]
    shown = *map(milliseconds, times.values()), f"{share:.0%}", f"70%, {verdict(share >= 0.7)}"
    return [f"{len(X):,} x {columns}", *shown]


def main():
    print_table(["One row of 10 features", "Time, µs", "Over `fit`", "Target"], measure_updates())
    print()
    header = ["In chunks of 100,000", "`fit`, ms", "Chunks, ms", "Share of the rate", "Target"]
    print_table(header, map(measure_chunks, (8, 32, 100)))
