"""Send awkward data through each fit, beside its plain twin and the usual peer, to find cliffs."""

import warnings
from functools import partial

import numpy as np
import statsmodels.api as sm
from sklearn import kernel_ridge, linear_model
from timing import median_seconds, milliseconds, print_table

import fastreg

SHAPES = (300, 8), (20_000, 20)
MOST_OVER_PEER, MOST_OVER_TWIN = 3, 10
ALPHAS, GROUP_ROWS, KERNEL_ROWS = np.logspace(-2, 3, 6), 100, 800


def _with_first(X, *columns):
    return np.column_stack([*columns, X[:, len(columns) :]])


# Each turns plain X and y, and a generator, into awkward ones.
KINDS = {
    "a column of zeros": lambda X, y, _: (_with_first(X, 0 * y), y),
    "a column twice": lambda X, y, _: (_with_first(X, X[:, 1]), y),
    "a full set of dummies": lambda X, y, rng: (
        _with_first(X, *np.eye(4)[:, rng.integers(4, size=len(X))]),
        y,
    ),
    "a dummy of one row": lambda X, y, _: (_with_first(X, np.arange(len(X)) == 7), y),
    "Celsius and Fahrenheit": lambda X, y, _: (_with_first(X, 1.8 * X[:, 1] + 32), y),
    "the same in float32": lambda X, y, _: (_with_first(X, 1.8 * X[:, 1] + 32).astype("f4"), y),
    "a column and its rounding": lambda X, y, _: (_with_first(X, X[:, 1].round(5)), y),
    "timestamps": lambda X, y, _: (_with_first(X, 1.7e9 + 60 * np.arange(len(X))), y),
    "a year and its square": lambda X, y, rng: (
        _with_first(X, year := rng.integers(1990, 2026, len(X)), year**2),
        y,
    ),
    "units from 1e-6 to 1e6": lambda X, y, _: (X * np.logspace(-6, 6, X.shape[1]), y),
    "a row of 999,999,999": lambda X, y, _: (np.vstack([X[1:], 0 * X[0] + 999_999_999]), y),
    "a perfect fit": lambda X, y, _: (X, X.sum(axis=1)),
    "a constant target": lambda X, y, _: (X, 0 * y + 3),
}


def _lstsq(X, y):
    return np.linalg.lstsq(np.c_[X, np.ones(len(X))], y)


def _loop(X, y, step):
    return [
        _lstsq(X[at : at + GROUP_ROWS], y[at : at + GROUP_ROWS])
        for at in range(0, len(X) - GROUP_ROWS + 1, step)
    ]


def _on_first(count, *calls):
    return [lambda X, y, call=call: call(X[:count], y[:count]) for call in calls]


# Ours, and the peer if there is one.
FITS = {
    "fit": (fastreg.fit, _lstsq),
    "ridge": (partial(fastreg.fit, alpha=1), linear_model.Ridge().fit),
    "iterative ridge": (
        partial(fastreg.fit, alpha=1, solver="iterative"),
        linear_model.Ridge(solver="lsqr", tol=1e-10).fit,
    ),
    "HC1": (
        lambda X, y: fastreg.fit(X, y).summary(X, y, cov="HC1").stderr,
        lambda X, y: sm.OLS(y, np.c_[X, np.ones(len(X))]).fit(cov_type="HC1").bse,
    ),
    "moments": (lambda X, y: fastreg.moments(X, y).solve(), _lstsq),
    "5 folds": (partial(fastreg.fit_cv, alphas=ALPHAS), linear_model.RidgeCV(ALPHAS, cv=5).fit),
    "leave-one-out": (
        partial(fastreg.fit_cv, alphas=ALPHAS, cv="loo"),
        linear_model.RidgeCV(ALPHAS).fit,
    ),
    "fit_bayes": (fastreg.fit_bayes, linear_model.BayesianRidge().fit),
    "fit_gd": (fastreg.fit_gd, None),
    "fit_kernel": _on_first(
        KERNEL_ROWS, fastreg.fit_kernel, kernel_ridge.KernelRidge(kernel="rbf").fit
    ),
    "fit_grouped": (
        lambda X, y: fastreg.fit_grouped(X, y, np.arange(len(X)) // GROUP_ROWS),
        partial(_loop, step=GROUP_ROWS),
    ),
    "fit_rolling": _on_first(
        3 * GROUP_ROWS, partial(fastreg.fit_rolling, window=GROUP_ROWS), partial(_loop, step=1)
    ),
}


def _seconds(call, X, y):
    """Return the time of a call, or NaN if it refuses the data."""
    try:
        call(X, y)
    except (ValueError, np.linalg.LinAlgError):
        return np.nan
    return min(median_seconds(partial(call, X, y), 0.02) for _ in range(2))


def cliffs(shape):
    """Yield the rows of the points that are over either limit."""
    rng = np.random.default_rng(shape)
    X = rng.normal(size=shape)
    y = X @ rng.normal(size=shape[1]) + rng.normal(size=len(X))
    data = {kind: make(X, y, rng) for kind, make in KINDS.items()}
    for name, (ours, peer) in FITS.items():
        # All of ours go first, so that no BLAS thread of the peer spins beside them.
        twin, times = _seconds(ours, X, y), [_seconds(ours, *own) for own in data.values()]
        for (kind, own), taken in zip(data.items(), times, strict=True):
            over_peer = taken / _seconds(peer, *own) if peer else np.nan
            if over_peer > MOST_OVER_PEER or taken > MOST_OVER_TWIN * twin:
                work = "{}, {:,} x {}, {}".format(name, *shape, kind)
                yield [work, milliseconds(taken), f"{taken / twin:.1f}", f"{over_peer:.1f}"]


def main():
    print(f"Of {len(SHAPES) * len(KINDS) * len(FITS)} points, these are cliffs:\n")
    with warnings.catch_warnings(action="ignore"):
        rows = (row for shape in SHAPES for row in cliffs(shape))
        print_table(["Work", "ms", "Over the twin", "Over the peer"], rows)
