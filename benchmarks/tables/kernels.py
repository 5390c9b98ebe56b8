"""Time feature maps and kernel ridge beside scikit-learn, with the test error of both."""

from functools import partial

import numpy as np
from sklearn import kernel_approximation
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from timing import extra_megabytes, milliseconds, print_table, race, verdict

import fastreg

COLUMNS, TEST_ROWS = 10, 10_000

# The two draw different landmarks, so their errors differ by chance.
MOST_ERROR_RATIO = 1.1

# The rows, the peer, fastreg's call, the least ratio, and the most extra MB.
WORK = {
    "degree 3": (
        200_000,
        make_pipeline(PolynomialFeatures(3, include_bias=False), Ridge(copy_X=False)),
        partial(fastreg.fit, alpha=1, features=fastreg.Polynomial(3)),
        2.5,
        64,
    ),
    "Nystroem 500": (
        200_000,
        make_pipeline(
            kernel_approximation.Nystroem(n_components=500, random_state=0), Ridge(copy_X=False)
        ),
        partial(fastreg.fit, alpha=1, features=fastreg.Nystroem(500)),
        2.5,
        64,
    ),
    "exact RBF": (6_000, KernelRidge(kernel="rbf"), fastreg.fit_kernel, 1.7, 1.1 * 8 * 6**2),
}


def curved(rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, COLUMNS))
    return X, np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + 0.3 * rng.normal(size=rows)


def measure(name):
    rows, peer, fit, target, most = WORK[name]
    (X, y), (new_X, new_y) = curved(rows, 0), curved(TEST_ROWS, 1)
    calls = {"peer": partial(peer.fit, X, y), "ours": partial(fit, X, y)}
    errors = [np.mean((call().predict(new_X) - new_y) ** 2) for call in calls.values()]
    assert errors[1] <= MOST_ERROR_RATIO * errors[0], errors
    times, memory = race(calls, rounds=3), extra_megabytes(calls["ours"])
    ratio = times["peer"] / times["ours"]
    return [
        f"{name}, {rows:,} rows",
        *map(milliseconds, times.values()),
        f"{ratio:.2f}",
        f"{target}, {verdict(ratio >= target)}",
        f"{memory:.0f} of {most:.0f}, {verdict(memory < most)}",
        "{:.4f}, {:.4f}".format(*errors),
    ]


def main():
    print(f"{COLUMNS} columns. Times are in ms.\n")
    header = ["Work", "scikit-learn", "fastreg", "Ratio", "Target", "Extra MB", "Test errors"]
    print_table(header, map(measure, WORK))
