"""Time cross-validation and inference beside scikit-learn and statsmodels."""

from functools import partial

import numpy as np
import statsmodels.api as sm
from sklearn.linear_model import RidgeCV
from suite.problems import gaussian
from timing import extra_megabytes, milliseconds, print_table, race, verdict

import fastreg

ROWS, FEATURES, ALPHAS = 200_000, 100, np.logspace(-2, 5, 20)
MOST_FITS, FOLDS_RATIO, LOO_RATIO = 2, 200, 15


def cross_validation(X, y):
    for name, own, theirs, target in [
        ("5 folds", 5, 5, FOLDS_RATIO),
        ("Leave-one-out", "loo", None, LOO_RATIO),
    ]:
        peer = RidgeCV(ALPHAS, cv=theirs, scoring=theirs and "neg_mean_squared_error")
        ours = partial(fastreg.fit_cv, X, y, alphas=ALPHAS, cv=own)
        ours()  # This loads or compiles the kernels.
        times = race(
            {"peer": partial(peer.fit, X, y), "ours": ours, "fit": partial(fastreg.fit, X, y)}
        )
        np.testing.assert_allclose(ours(shuffle=False).validation_error.min(), -peer.best_score_)
        ratio, fits = times["peer"] / times["ours"], times["ours"] / times["fit"]
        targets = f"{target}, {verdict(ratio >= target)}"
        if theirs:
            targets += f"; under {MOST_FITS} fits, {verdict(fits < MOST_FITS)}"
        timed = map(milliseconds, (times["peer"], times["ours"]))
        yield [name, *timed, f"{ratio:.0f}", f"{fits:.2f}", f"{extra_megabytes(ours):.0f}", targets]


def inference(X, y):
    design, clusters = sm.add_constant(X), np.random.default_rng(0).integers(0, 1000, len(X))

    def ours(options):
        return fastreg.fit(X, y).summary(X, y, **options).stderr

    def theirs(kind, options):
        return sm.OLS(y, design).fit(cov_type=kind, cov_kwds=options).bse

    for kind, own, their_options in [
        ("nonrobust", {}, None),
        ("HC0", {"cov": "HC0"}, None),
        ("HC3", {"cov": "HC3"}, None),
        ("HAC", {"cov": "HAC", "lags": 10}, {"maxlags": 10}),
        ("cluster", {"cov": "cluster", "clusters": clusters}, {"groups": clusters}),
    ]:
        calls = {"peer": partial(theirs, kind, their_options), "ours": partial(ours, own)}
        np.testing.assert_allclose(calls["ours"](), calls["peer"](), rtol=1e-9)
        times = race(calls, rounds=3)
        yield [
            own.get("cov", "classical"),
            *map(milliseconds, times.values()),
            f"{times['peer'] / times['ours']:.1f}",
        ]


def main():
    data = gaussian(ROWS, FEATURES)
    print(f"{ROWS:,} x {FEATURES}, with {len(ALPHAS)} alphas. Times are in ms.\n")
    print_table(
        ["Work", "RidgeCV", "fastreg", "Ratio", "In fits", "Extra MB", "Target"],
        cross_validation(*data),
    )
    print()
    print_table(["Fit and standard errors", "statsmodels", "fastreg", "Ratio"], inference(*data))
