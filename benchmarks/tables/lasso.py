"""Time the lasso and non-negative least squares beside their peers, at the peers' own tolerances.

adelie, celer, glum and skglm take part if they are installed. adelie needs ``--no-deps``.
"""

import importlib.util
import os
import warnings
from functools import cache, partial

import numpy as np
from sklearn import linear_model
from suite.problems import sparse_truth
from timing import extra_megabytes, milliseconds, print_table, race, verdict

import fastreg

MOST_MEGABYTES = 32


def installed(calls):
    """Keep the peers whose package, which is the first word of the name, can be imported."""
    return {name: call for name, call in calls.items() if importlib.util.find_spec(name.split()[0])}


@cache
def import_adelie():
    """Undo its pinning of this thread to one core, which would slow all other contenders."""
    cores, module = os.sched_getaffinity(0), importlib.import_module("adelie")
    os.sched_setaffinity(0, cores)
    return module


def by_adelie(X, y, alphas, threads):
    adelie = import_adelie()
    options = {"lmda_path": alphas, "early_exit": False, "progress_bar": False}
    return (
        adelie.grpnet(X, adelie.glm.gaussian(y), n_threads=threads, **options)
        .betas.toarray()
        .squeeze()
    )


def adelie_peers(*data):
    counts = {"adelie": 1, "adelie on all threads": len(os.sched_getaffinity(0))}
    return {name: partial(by_adelie, *data, count) for name, count in counts.items()}


def by_estimator(package, X, y, alpha):
    module = importlib.import_module(package)
    if package == "glum":
        return module.GeneralizedLinearRegressor(alpha=alpha, l1_ratio=1).fit(X, y).coef_
    return module.Lasso(alpha=alpha).fit(X, y).coef_


def single(rows, features):
    X, y = sparse_truth(rows, features)
    alpha = fastreg.lasso_path(X, y).alphas[0] / 20
    estimator = linear_model.Lasso(alpha, precompute=rows > features)
    packages = ["celer", "skglm", *["glum"] * (rows > features)]  # glum forms an n x n matrix.
    peers = {name: partial(by_estimator, name, X, y, alpha) for name in packages}
    peers["sklearn Lasso"] = lambda: estimator.fit(X, y).coef_
    peers |= adelie_peers(X, y, np.array([alpha]))
    return lambda: fastreg.fit_lasso(X, y, alpha=alpha).coef, peers


def folds(rows, features):
    X, y = sparse_truth(rows, features)
    estimator = linear_model.LassoCV()
    peers = {"sklearn LassoCV": lambda: estimator.fit(X, y).coef_}
    return lambda: fastreg.fit_lasso_cv(X, y).model.coef, peers


def path(rows, features):
    X, y = sparse_truth(rows, features)
    alphas = fastreg.lasso_path(X, y).alphas

    def by_sklearn():
        return linear_model.lasso_path(X - X.mean(axis=0), y - y.mean(), alphas=alphas)[1].T

    peers = adelie_peers(X, y, alphas) | {"sklearn lasso_path": by_sklearn}
    return lambda: fastreg.lasso_path(X, y).coef, peers


def non_negative(rows, features):
    X, y = sparse_truth(rows, features)
    estimator = linear_model.LinearRegression(positive=True)
    peers = {"sklearn LinearRegression": lambda: estimator.fit(X, y).coef_}
    return lambda: fastreg.fit(X, y, bounds=(0, None)).coef, peers


WORK = [
    ("One lasso", single, 1_000_000, 32, 8),
    ("5 folds, 100 alphas", folds, 200_000, 100, 12),
    ("A path of 100 alphas", path, 500, 20_000, 1),
    ("Non-negative", non_negative, 1_000_000, 32, 30),
    ("One lasso", single, 500, 20_000, None),
    ("One lasso", single, 442, 10, None),
    ("5 folds, 100 alphas", folds, 442, 10, None),
    ("Non-negative", non_negative, 442, 10, None),
]


def timed():
    for name, prepare, rows, features, target in WORK:
        ours, peers = prepare(rows, features)
        peers, coef = installed(peers), ours()
        for call in peers.values():  # This also lets them compile.
            np.testing.assert_allclose(call(), coef, atol=0.1 * np.abs(coef).max())
        times = race({"ours": ours, **peers}, rounds=3)
        fastest = min(peers, key=times.get)
        ratio, megabytes = times[fastest] / times["ours"], extra_megabytes(ours)
        yield [
            f"{name}, {rows:,} x {features:,}",
            fastest,
            *map(milliseconds, (times[fastest], times["ours"])),
            f"{ratio:.1f}",
            f"{target}, {verdict(ratio >= target)}" if target else "",
            f"{megabytes:.0f}"
            + f" of {MOST_MEGABYTES}, {verdict(megabytes < MOST_MEGABYTES)}" * (rows > 10_000),
        ]


def main():
    header = ["Work", "Fastest peer", "Peer, ms", "fastreg, ms", "Ratio", "Target", "Extra MB"]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="adelie")  # It would like Fortran order.
        print_table(header, timed())
