"""Time data that is awkward but ordinary: categories, dependences, many targets, sparse text."""

import importlib.util
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import linear_model
from sklearn.model_selection import KFold
from timing import extra_megabytes, milliseconds, print_table, race, verdict

import fastreg
import fastreg.sklearn
from tables import awkward_sweep

ALPHAS = np.logspace(-1, 3, 10)


class Contest(NamedTuple):
    """Both calls return coefficients, unless `tolerance` is None. Ours may take `most` times."""

    work: str
    ours: Callable
    peer_name: str
    peer: Callable
    most: float = 1
    tolerance: float | None = 1e-6


def _lstsq(X, y):
    return np.linalg.lstsq(X - X.mean(axis=0), y - y.mean())[0]


def _coef(estimator, X, y):
    return lambda: estimator.fit(X, y).coef_.T


def small(rng):
    X, y = rng.normal(size=(200, 10)), rng.normal(size=200)
    cases = {
        "200 x 10, a column of zeros": (X * (np.arange(10) != 3), y, 0),
        "200 x 10, a full set of dummies": (np.c_[X[:, :6], np.eye(4)[np.arange(200) % 4]], y, 0),
        "8 x 10, ridge": (X[:8], y[:8], 1),
    }
    for work, (cells, target, alpha) in cases.items():
        # The peer is not charged for its column of ones, and its norm counts the intercept.
        peer = partial(np.linalg.lstsq, np.c_[cells, np.ones(len(cells))], target)
        yield Contest(
            work, partial(fastreg.fit, cells, target, alpha=alpha), "`lstsq`", peer, 2, None
        )


def category(rng):
    x, codes = rng.normal(size=(100_000, 4)), rng.integers(2000, size=100_000)
    y = x.sum(axis=1) + codes % 7 + rng.normal(size=len(x))
    frame = pd.DataFrame(x, columns=list("abcd")).assign(level=pd.Categorical(codes))
    csr = sparse.hstack([sparse.csr_array(x), sparse.eye_array(2000).tocsr()[codes][:, 1:]], "csr")
    calls = [lambda X=X: fastreg.fit(X, y).coef for X in (frame, csr)]
    yield Contest(
        "100,000 rows, a category of 2,000 levels", calls[0], "the same as CSR", calls[1], 1.25
    )


def many_dependent(rng):
    X, y = rng.normal(size=(60_000, 4)), rng.normal(size=60_000)
    X[:, 3] = 1.8 * X[:, 2] + 32

    def loop(starts):
        return np.array([_lstsq(X[at : at + 60], y[at : at + 60]) for at in starts])[:, :2]

    yield Contest(
        "`fit_rolling`, 2,000 x 4, window 60, dependent",
        lambda: fastreg.fit_rolling(X[:2000], y[:2000], 60).coef[59:, :2],
        "a loop over `lstsq`",
        partial(loop, range(2000 - 59)),
        tolerance=None,  # The peer takes some windows for independent.
    )
    groups = np.arange(60_000) // 60
    yield Contest(
        "`fit_grouped`, 1,000 such groups",
        lambda: fastreg.fit_grouped(X, y, groups).coef[:, :2],
        "a loop over `lstsq`",
        partial(loop, range(0, 60_000, 60)),
        tolerance=None,
    )


def wide(rng):
    X, y = rng.normal(size=(500, 5000)), rng.normal(size=500)
    X[2] = (X[0] + X[1]) / 2
    peer = _coef(linear_model.LinearRegression(), X, y)
    work = "500 x 5,000, a row that is the mean of two"
    yield Contest(work, lambda: fastreg.fit(X, y).coef, "`LinearRegression`", peer)


def many_targets(rng):
    X = rng.normal(size=(3000, 5000))
    y = X[:, :50] @ rng.normal(size=(50, 20_000)) + 10 * rng.normal(size=(3000, 20_000))
    some = y[:, :2000].copy()
    yield Contest(
        "Ridge, 3,000 x 5,000, 2,000 targets",
        lambda: fastreg.fit(X, some, alpha=1).coef,
        "`Ridge`",
        _coef(linear_model.Ridge(), X, some),
    )
    if importlib.util.find_spec("himalaya"):
        from himalaya.kernel_ridge import KernelRidgeCV

        def peer():
            batches = {"n_targets_batch": 1000, "n_alphas_batch": 5, "n_targets_batch_refit": 1000}
            model = KernelRidgeCV(
                100 * ALPHAS, cv=KFold(5), fit_intercept=True, solver_params=batches
            )
            return model.fit(X, y).get_primal_coef()

        options = {"alphas": 100 * ALPHAS, "shuffle": False, "per_target": True}
        yield Contest(
            "The same with 20,000 targets, 5 folds, an alpha each",
            lambda: fastreg.fit_cv(X, y, **options).model.coef,
            "himalaya",
            peer,
            tolerance=None,
        )


def word_counts(rng):
    for m, n in (200_000, 8192), (1_000_000, 100_000):
        shares = 1 / np.arange(1, n + 1)
        places = np.arange(m).repeat(20), rng.choice(n, 20 * m, p=shares / shares.sum())
        X = sparse.csr_array((np.ones(20 * m), places), shape=(m, n))
        y = X @ rng.normal(size=n) + rng.normal(size=m)
        ours, peer = (
            _coef(own, X, y) for own in (fastreg.sklearn.Ridge(), linear_model.Ridge(tol=1e-10))
        )
        yield Contest(f"`Ridge`, sparse {m:,} x {n:,}", ours, "`Ridge(tol=1e-10)`", peer, 1, 1e-4)


def leave_one_out(rng):
    hashed = sparse.random_array(
        (300, 262_144), density=15_000 / 300 / 262_144, format="csr", rng=rng
    )
    dummies = np.eye(201)[np.append(np.arange(100), rng.integers(100, 201, 2900))]
    for work, X, most in ("sparse 300 x 262,144", hashed, 2), ("3,000 x 201 dummies", dummies, 1):
        y = rng.normal(size=X.shape[0])
        ours, peer = (_coef(own.RidgeCV(ALPHAS), X, y) for own in (fastreg.sklearn, linear_model))
        yield Contest(f"Leave-one-out, {work}", ours, "`RidgeCV`", peer, most)


def row_of(contest):
    if contest.tolerance:
        np.testing.assert_allclose(contest.ours(), contest.peer(), atol=contest.tolerance)
    calls = {"peer": contest.peer, "ours": contest.ours}
    times = race(calls, rounds=1 if contest.peer_name == "himalaya" else 3)
    ratio = times["ours"] / times["peer"]
    return [
        contest.work,
        contest.peer_name,
        *map(milliseconds, times.values()),
        f"{ratio:.2f}",
        f"{contest.most:g}, {verdict(ratio <= contest.most)}",
        ", ".join(f"{extra_megabytes(call):,.0f}" for call in calls.values()),
    ]


def many_folds(rng):
    for count in 4000, 40_000:
        X, y = rng.normal(size=(2 * count, 3)), rng.normal(size=2 * count)
        call = partial(fastreg.fit_cv, X, y, alphas=ALPHAS, cv=count)
        seconds = race({"ours": call}, rounds=1)["ours"]
        yield [f"{count:,}", milliseconds(seconds), f"{extra_megabytes(call):.0f}"]


def main():
    rng = np.random.default_rng(0)
    makers = small, category, many_dependent, wide, many_targets, word_counts, leave_one_out
    header = ["Work", "Peer", "Peer, ms", "fastreg, ms", "Over the peer", "Target", "MB of each"]
    print_table(header, (row_of(contest) for make in makers for contest in make(rng)))
    print()
    print_table(["Folds of 2 x 3", "ms", "MB"], many_folds(rng))
    print()
    awkward_sweep.main()
