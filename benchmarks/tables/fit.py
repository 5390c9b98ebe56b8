"""Time whole calls beside the peers and the machine's floor, and check the answers.

A row meets its target if it has that ratio over the fastest peer, or leads within 1.3 of the floor.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import floor
import numpy as np
from peers import peers_for
from suite.problems import gaussian, ill_conditioned, with_dummies
from timing import milliseconds, print_table, race

import fastreg

PEERS = ["LinearRegression", "Ridge", "lstsq", "by hand", "intelex"]
NEAR_FLOOR = 1.3


class Contest(NamedTuple):
    calls: dict[str, Callable]
    arrays: list[np.ndarray]
    operations: int


def fitting(make, *shape, only=None, **options):
    X, y = make(*shape, **options)
    peers = peers_for(X, [only] if only else PEERS)
    calls = {name: partial(peer, X, y) for name, peer in peers.items()}

    # Compare fitted values, which unlike coefficients are unique and well-conditioned.
    sample, coef = X[:1000] - X[:1000].mean(axis=0, dtype=float), fastreg.fit(X, y).coef
    with_ones = np.column_stack([X, np.ones(len(X))])
    expected = sample @ np.linalg.lstsq(with_ones, y.astype(float), rcond=1e-12)[0][:-1]
    tolerance = 1e-4 if make is ill_conditioned else 1e-9  # The error of lstsq.
    np.testing.assert_allclose(sample @ coef, expected, atol=tolerance)
    for name, call in calls.items():
        if not np.allclose(sample @ call(), expected, atol=1e-2):
            print(f"{name} gives a wrong answer here, but is timed anyway.", file=sys.stderr)

    calls["fastreg"] = lambda: fastreg.fit(X, y).coef
    return Contest(calls, [X, y], floor.fit_operations(X, y))


def numpy_loss(X, y, coef, intercept):
    residuals = X @ coef
    residuals -= y
    residuals += intercept
    return residuals @ residuals / len(y)


def numpy_gradient(X, y, coef, intercept):
    residuals = X @ coef
    residuals -= y
    residuals += intercept
    return 2 / len(y) * (residuals @ X), 2 * residuals.mean()


def evaluating(ours, theirs, m, n):
    X, y = gaussian(m, n)
    arguments = X, y, np.linspace(-1, 1, n), 0.5
    np.testing.assert_allclose(np.r_[ours(*arguments)], np.r_[theirs(*arguments)])
    calls = {"by hand": partial(theirs, *arguments), "fastreg": partial(ours, *arguments)}
    return Contest(calls, [X, y], 2 * m * n)


M = 1_000_000
ROWS = {
    "4,000,000 x 8": (4.5, partial(fitting, gaussian, 4 * M, 8)),
    "1,000,000 x 32": (4, partial(fitting, gaussian, M, 32)),
    "1,000,000 x 32, Fortran order": (3, partial(fitting, gaussian, M, 32, order="F")),
    "1,000,000 x 32, float32": (1.5, partial(fitting, gaussian, M, 32, dtype=np.float32)),
    "500,000 x 100": (2.5, partial(fitting, gaussian, 500_000, 100)),
    "200,000 x 100, 50 targets": (2, partial(fitting, gaussian, 200_000, 100, 50)),
    "40,000 x 1,000": (1, partial(fitting, gaussian, 40_000, 1000)),
    "20,000 x 2,000": (1, partial(fitting, gaussian, 20_000, 2000)),
    "10,000 x 20": (1, partial(fitting, gaussian, 10_000, 20)),
    "loss, 1,000,000 x 32": (1, partial(evaluating, fastreg.loss, numpy_loss, M, 32)),
    "gradient, 1,000,000 x 32": (2, partial(evaluating, fastreg.gradient, numpy_gradient, M, 32)),
    "1,000,000 x 32, 8 dummies": (10, partial(fitting, with_dummies, M, 32, 8, only="lstsq")),
    "1,000,000 x 32, condition 1e10": (
        2,
        partial(fitting, ill_conditioned, M, 32, 1e10, only="lstsq"),
    ),
}


def measure(name):
    target, prepare = ROWS[name]
    contest = prepare()
    raced = race(contest.calls, beside=floor.calls())
    least = floor.seconds(raced, contest.arrays, contest.operations)
    times = {name: raced[name] for name in contest.calls}
    ours = times.pop("fastreg")
    ratio, over_floor = min(times.values()) / ours, ours / least
    is_near = over_floor <= NEAR_FLOOR and ratio >= 1
    verdict = "met" if ratio >= target else "at floor" if is_near else "missed"
    return [
        name,
        *(milliseconds(times[peer]) if peer in times else "" for peer in PEERS),
        milliseconds(ours),
        milliseconds(least) if least > 1e-3 else "",
        f"{ratio:.2f}",
        f"{target:g}, {verdict}",
    ]


def main():
    header = ["Work", *PEERS, "fastreg", "Floor", "Ratio", "Target"]
    print_table(header, map(measure, ROWS))
