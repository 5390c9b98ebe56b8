"""The other ways to fit, and the entries for scikit-learn and Numba."""

import numpy as np
import pandas as pd

import fastreg

from .base import Calls
from .problems import gaussian, on, worker_panel

TALL, NARROW = on(gaussian, 200_000, 32), on(gaussian, 50_000, 10)
ITEMS = on(gaussian, 640_000, 8)


class Descent(Calls):
    cases = {
        "steps on the moments": TALL(fastreg.fit_gd, max_iter=1000, tol=0, learning_rate=0.01),
        "steps on the rows": on(gaussian, 500, 10_000)(fastreg.fit_gd, max_iter=10, tol=0),
        "epochs": TALL(fastreg.fit_gd, max_iter=3, tol=0, batch_size=64),
    }


def with_dependence(X):
    return np.c_[X, 1.8 * X[:, 0] + 32]


def with_category(X):
    return pd.DataFrame(X).assign(level=pd.Categorical(np.arange(len(X)) % (len(X) // 100 + 2)))


class Awkward(Calls):
    cases = {
        "conjugate gradients": TALL(fastreg.fit, alpha=1, solver="iterative"),
        "a category": NARROW(lambda X, y: fastreg.fit(with_category(X), y)),
        "small and dependent": on(gaussian, 200, 9)(
            lambda X, y: fastreg.fit(with_dependence(X), y)
        ),
        "dependent windows": on(gaussian, 2000, 3)(
            lambda X, y: fastreg.fit_rolling(with_dependence(X), y, 60)
        ),
        "wide, with many targets": on(gaussian, 500, 1000, 500)(fastreg.fit, alpha=1),
    }


class Selection(Calls):
    cases = {
        "5 folds": TALL(fastreg.fit_cv),
        "leave-one-out": TALL(fastreg.fit_cv, cv="loo"),
        "fit_bayes": TALL(fastreg.fit_bayes),
    }


class Lasso(Calls):
    cases = {
        "fit_lasso": TALL(fastreg.fit_lasso, alpha=0.05),
        "fit_lasso_cv": TALL(fastreg.fit_lasso_cv),
        "lasso_path, wide": on(gaussian, 200, 5000)(fastreg.lasso_path),
        "solve_lasso": TALL(lambda X, y: fastreg.moments(X, y).solve_lasso(alpha=0.05)),
        "non-negative": TALL(fastreg.fit, bounds=(0, None)),
    }


def absorbing(*names):
    return lambda X, y: fastreg.fit_fixed_effects(X, y, names)


def clustered(X, y):
    return absorbing("worker", "year")(X, y).summary(X, y, cov="cluster", clusters="worker")


class Panels(Calls):
    cases = {
        "worker and year": on(worker_panel, 200_000)(absorbing("worker", "year")),
        **{
            f"firms, {firms}": on(worker_panel, 200_000, firms)(absorbing("worker", "year", "firm"))
            for firms in ("random", "chain", "few movers")
        },
        "clustered errors": on(worker_panel, 200_000)(clustered),
        "fit_iv": TALL(lambda X, y: fastreg.fit_iv(X, y, endogenous=0, instruments=[1, 2])),
    }


def by_formula(formula):
    def call(X, y):
        rows = np.arange(len(X))
        data = pd.DataFrame(X, copy=False).add_prefix("x")
        return fastreg.fit_formula(formula, data.assign(y=y, worker=rows // 10, year=rows % 10))

    return TALL(call)


class Formulas(Calls):
    cases = {
        "plain columns": by_formula("y ~ ."),
        "effects": by_formula("y ~ . | worker + year"),
        "transforms and interactions": by_formula("y ~ center(x0) * C(year) + bs(x1, df=5)"),
    }


class Kernels(Calls):
    cases = {
        "Polynomial": NARROW(fastreg.fit, alpha=1, features=fastreg.Polynomial(3)),
        "RandomFourier": NARROW(fastreg.fit, alpha=1, features=fastreg.RandomFourier(200)),
        "Nystroem": NARROW(fastreg.fit, alpha=1, features=fastreg.Nystroem(200)),
        "fit_kernel": on(gaussian, 2000, 10)(fastreg.fit_kernel),
    }


def in_items_of_64(X, y, **options):
    whole = len(X) // 64 * 64
    items = X[:whole].reshape(-1, 64, X.shape[1]), y[:whole].reshape(-1, 64)
    return fastreg.fit_batched(*items, **options)


def by_time_and_group(X, y):
    days, assets = np.divmod(np.arange(len(X)), 50)
    return fastreg.fit_rolling(X, y, 250, on=days, groups=assets, halflife=60)


class Many(Calls):
    cases = {
        "fit_batched": ITEMS(in_items_of_64),
        "fit_grouped": ITEMS(lambda X, y: fastreg.fit_grouped(X, y, np.arange(len(X)) // 64)),
        "fit_rolling": on(gaussian, 100_000, 8)(fastreg.fit_rolling, window=52),
        "fit_rolling, by time and group": on(gaussian, 100_000, 8)(by_time_and_group),
        "fit_batched, HC1": ITEMS(in_items_of_64, cov="HC1"),
    }


def estimator(name):
    return lambda X, y: getattr(fastreg.sklearn, name)().fit(X, y)


class Entries(Calls):
    cases = {
        **{
            name: TALL(estimator(name))
            for name in ("LinearRegression", "Ridge", "RidgeCV", "BayesianRidge", "GDRegressor")
        },
        "KernelRidge": on(gaussian, 1000, 10)(estimator("KernelRidge")),
        "jit.fit": on(gaussian, 1000, 8)(lambda X, y: fastreg.jit.fit(X, y)),
    }
