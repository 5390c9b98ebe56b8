"""A small result of each kind that `save` writes, and what to read from it.

``python -m tests.saved_results`` adds the files that tests/saved lacks. It rewrites none.
"""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd

import fastreg

FOLDER = Path(__file__).parent / "saved"

X = pd.DataFrame({"dose": [0, 1, 2, 3, 4, 5, 6, 7], "âge": [3, 1, 4, 1, 5, 9, 2, 6]}, dtype=float)
Y = pd.Series([2, 7, 1, 8, 2, 8, np.nan, 9], name="effect")
KEYS = np.array(["2026-01-01", "2025-01-01"] * 4, "M8[D]")
MONTHS = pd.Series(KEYS).dt.to_period("M")
TIMES = pd.date_range("2026-03-29", periods=8, freq="h", tz="Europe/Berlin")
WITH_LEVELS = X.assign(ward=pd.Categorical(list("abcabcab")))
DROP = {"missing": "drop"}

MAKERS = {
    "linear_fit": lambda: fastreg.fit(X, Y, **DROP),
    "categorical_fit": lambda: fastreg.fit(WITH_LEVELS, Y, **DROP),
    "polynomial_fit": lambda: fastreg.fit(X, Y, features=fastreg.Polynomial(2, "dose"), **DROP),
    "nystroem_fit": lambda: fastreg.fit(X, Y, alpha=1, features=fastreg.Nystroem(4), **DROP),
    "lean_fit": lambda: fastreg.fit(X, Y, **DROP).lean(),
    "iterative_fit": lambda: fastreg.fit(X, Y, solver="iterative", **DROP),
    "moments": lambda: fastreg.moments(X, Y, **DROP),
    "forgetting_moments": lambda: (
        0.5 * fastreg.moments(X[:4], Y[:4], **DROP) + fastreg.moments(X, Y, **DROP)
    ),
    "forgetting_fit": lambda: MAKERS["forgetting_moments"]().solve(),
    "descent_fit": lambda: fastreg.fit_gd(X, Y, features=fastreg.RandomFourier(2), **DROP),
    "bayes_fit": lambda: fastreg.fit_bayes(X, Y, alpha=2, **DROP),
    "kernel_fit": lambda: fastreg.fit_kernel(X, Y, gamma=0.1, **DROP),
    "linear_kernel_fit": lambda: fastreg.fit_kernel(X, Y, kernel="linear", **DROP),
    "selection": lambda: fastreg.fit_cv(
        X, Y, features=[None, fastreg.Polynomial(2)], alphas=[1, 10], cv=3, **DROP
    ),
    "lasso_fit": lambda: fastreg.fit_lasso(WITH_LEVELS, Y, alpha=0.3, l1_ratio=0.9, **DROP),
    "lasso_path": lambda: fastreg.lasso_path(X, Y, alphas=[1, 10], **DROP),
    "lasso_selection": lambda: fastreg.fit_lasso_cv(X, Y, alphas=[1, 10], cv=3, **DROP),
    "bounded_fit": lambda: fastreg.fit(X, Y, bounds=(None, 0.1), **DROP),
    "factored_fit": lambda: fastreg.fit(X, Y, alpha=9, penalty_factor=[0, 2], **DROP),
    "fixed_effects_fit": lambda: fastreg.fit_fixed_effects(WITH_LEVELS, Y, "ward", **DROP),
    "iv_fit": lambda: fastreg.fit_iv(
        WITH_LEVELS, Y, endogenous="dose", instruments="âge", absorb="ward", **DROP
    ),
    "batched_fits": lambda: fastreg.fit_batched(X, [Y, 2 * Y], **DROP),
    "grouped_fits": lambda: fastreg.fit_grouped(X, Y, KEYS, **DROP),
    "monthly_fits": lambda: fastreg.fit_grouped(X, Y, MONTHS, **DROP),
    "numbered_fit": lambda: fastreg.fit(X.set_axis([7, 5], axis=1), Y, **DROP),
    "rolling_fits": lambda: fastreg.fit_rolling(X, Y, 5, min_rows=4, **DROP),
    "robust_fits": lambda: fastreg.fit_batched(X, [Y, -Y], keys=["a", "b"], cov="HAC", **DROP),
    "timed_fits": lambda: fastreg.fit_rolling(
        X, Y, None, on=TIMES, groups=[*"aaaaaaab"], halflife=pd.Timedelta("3h"), **DROP
    ),
}


def predictions(result):
    if isinstance(result, fastreg.LassoPath):
        return X.to_numpy() @ result.coef.T + result.intercept
    if isinstance(result, fastreg.ManyFits):
        is_grouped = len(result.keys) < len(X)
        return result.predict(X, {"M": KEYS, "O": MONTHS}.get(result.keys.dtype.kind * is_grouped))
    model = result.solve() if isinstance(result, fastreg.Moments) else result
    model = getattr(model, "model", model)
    return model.predict(WITH_LEVELS if model.feature_names else X)


if __name__ == "__main__":
    for name, make in MAKERS.items():
        if not (path := FOLDER / f"{name}_1.npz").exists():
            (result := make()).save(path)
            np.savetxt(path.with_suffix(".txt"), predictions(result))
    if not (path := FOLDER / f"results_{fastreg.LinearFit._FORMAT}.pickle").exists():
        # Periods would tie the file to a version of pandas.
        results = {name: make() for name, make in MAKERS.items() if name != "monthly_fits"}
        results["summary"] = results["linear_fit"].summary(X, Y, cov="HC1")
        path.write_bytes(pickle.dumps(results))
    if not (path := FOLDER / f"results_of_panels_{fastreg.IVFit._FORMAT}.pickle").exists():
        results = {name: MAKERS[name]() for name in ("linear_fit", "fixed_effects_fit", "iv_fit")}
        results["summary"] = results["linear_fit"].summary(X, Y, cov="HC1")
        path.write_bytes(pickle.dumps(results))
