"""Time tall float64 fits over the floor, by width, layout and number of targets."""

from functools import partial

import floor
import numpy as np
from suite.problems import gaussian
from timing import print_table, race

import fastreg

CELLS = 32_000_000
WIDTHS = 2, 4, 6, 8, 12, 16, 24, 32, 48, 64, 100
KINDS = [(order, p) for p in (1, 3) for order in "CF"]
TARGET = 1.3


def over_floor(n):
    problems = {}
    for order, p in KINDS:
        X, y = gaussian(CELLS // (n + p), n, p, order=order)
        problems[order, p] = X, np.asarray(y, order=order)
    fits = {kind: partial(fastreg.fit, *problem) for kind, problem in problems.items()}
    times = race(fits, rounds=4, beside=floor.calls())
    return [
        times[kind] / floor.seconds(times, problem, floor.fit_operations(*problem))
        for kind, problem in problems.items()
    ]


def main():
    ratios = np.array([over_floor(n) for n in WIDTHS]).T
    rows = (
        [f"{order} order, {p} target{'s' * (p > 1)}", *(f"{ratio:.2f}" for ratio in own)]
        for (order, p), own in zip(KINDS, ratios, strict=True)
    )
    print_table(["Features", *map(str, WIDTHS)], rows)
    print(f"\n{(ratios <= TARGET).sum()} of {ratios.size} are within {TARGET} times the floor.")
