"""The public functions and methods. To add one, list it in `FUNCTIONS`, `METHODS` or `EXCUSED`.

The properties of a result need no listing: all are read.
"""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

import fastreg
import fastreg.jit
import fastreg.sklearn

EXCUSED = {
    "AccuracyWarning": "takes no data",
    "ConvergenceWarning": "takes no data",
    "Status": "takes no data",
    "get_include": "takes no data",
    "show_config": "takes no data",
    "plot": "draws only properties",
    "backend": "names the way, which may differ",
    "solver": "names the way, which may differ",
    "condition": "is an estimate, of what that way factored",
    "diagnosis": "prints rounded errors",
    "names": "come from the container",
    "feature_names": "come from the container",
    "target_names": "come from the container",
    "features": "is the map that was passed",
}


class Given(NamedTuple):
    """The data of a call. Methods get `again`, which is X with any names in another order.

    `rows` has a number for each row, which it keeps when others are deleted. `common` has those of
    `missing`, `backend` and `threads` that the case sets.
    """

    X: Any
    again: Any
    y: Any
    weights: Any
    rows: Any
    host_y: Any
    host_weights: Any
    shape: tuple
    fit_intercept: bool
    has_gaps: bool
    common: dict
    features: Any = None

    @property
    def weighted(self):
        return {"sample_weight": self.weights, **self.common}

    @property
    def fitting(self):
        mapped = {} if self.features is None else {"features": self.features}
        return {"fit_intercept": self.fit_intercept, **self.weighted, **mapped}


class Function(NamedTuple):
    """`call` takes a `Given` and a generator, which makes the same choices for both sides.

    `dask` is what the manual says of Dask: "reduces", "gathers" or "refuses". `dummies` says
    whether the first level has one: "all", "but first", or None if `fit_intercept` decides.
    Only an iteration has a `tolerance` of its own, and properties that are `unread`. `with_gpu` is
    what the manual says of an X on a GPU.
    """

    call: Callable
    takes: frozenset = frozenset({"levels", "gaps", "backends"})
    affords: Callable = lambda m, n, p: True
    dask: str = "refuses"
    dummies: str | None = None
    tolerance: float | None = None
    unread: tuple = ()
    with_gpu: str = "runs there"


_ON_HOST = "copies X"

_ALL = frozenset({"levels", "gaps", "backends", "maps"})
_WITH_LABELS = frozenset({"levels", "gaps", "backends", "labels"})


def _pick(rng, *options):
    return options[rng.integers(len(options))]


def _ridge(given, rng):
    return _pick(rng, 3.0, 1.0 + np.arange(given.shape[2]) % 2)


def _alpha(given, rng):
    return _pick(rng, 0.0, 0.0, _ridge(given, rng))


def _fit(given, rng):
    penalty = _pick(rng, *[{"alpha": _alpha(given, rng)}] * 5, {"max_norm": 0.3})
    precision = _pick(rng, "auto", "auto", "auto", "extended" if given.shape[1] < 300 else "auto")
    options = {"standardize": rng.random() < 0.25, "precision": precision, **penalty}
    options["penalty_factor"] = _factors(given, rng) if "alpha" in penalty else None
    return fastreg.fit(given.X, given.y, **options, **given.fitting)


def _fit_iteratively(given, rng):
    m, n, _ = given.shape
    # A nearly square X takes as many steps as it has columns.
    alpha = _ridge(given, rng) if m / 2 < n < 2 * m else _alpha(given, rng)
    options = {"alpha": alpha, "standardize": rng.random() < 0.25, "solver": "iterative"}
    options["penalty_factor"] = _factors(given, rng)
    return fastreg.fit(given.X, given.y, **options, **given.fitting)


def _fixed_steps(given, rng):
    m, n, _ = given.shape
    options = {"learning_rate": 1e-5 / n, "max_iter": 2, "tol": 0, "alpha": _alpha(given, rng)}
    batch_size = _pick(rng, None, m // 5 + 1)
    return fastreg.fit_gd(given.X, given.y, batch_size=batch_size, **options, **given.fitting)


def _descent(given, rng):
    return fastreg.fit_gd(given.X, given.y, alpha=given.shape[0], tol=1e-9, **given.fitting)


def _fit_cv(given, rng):
    cv = _pick(rng, 3, 11 if given.shape[1] < 200 else 2, "loo", given.rows % 4)
    m, n, _ = given.shape
    # The errors of a nearly square training set, without a penalty, magnify any rounding.
    least = 5.0 if n > 30 and m / 2 < n < 1.2 * m else _pick(rng, 0.0, 5.0)
    alphas = [least, 20.0, 700.0]
    options = {name: rng.random() < 0.3 for name in ("standardize", "per_target", "shuffle")}
    # Without each row, the columns have other scales, which takes a factorisation for each.
    options["standardize"] &= not isinstance(cv, str) or m * n**3 < 1e8
    options["penalty_factor"] = None if isinstance(cv, str) and m > 100 else _factors(given, rng)
    return fastreg.fit_cv(given.X, given.y, alphas=alphas, cv=cv, **options, **given.fitting)


def _fit_cv_iteratively(given, rng):
    options = {name: rng.random() < 0.3 for name in ("standardize", "per_target", "shuffle")}
    options |= {"alphas": [20.0, 700.0], "cv": 2, "solver": "iterative"}
    return fastreg.fit_cv(given.X, given.y, **options, **given.fitting)


def _factors(given, rng):
    """Return none, or some that leave the first feature unpenalised."""
    n = given.shape[1]
    return _pick(rng, None, None, 1 + np.arange(n) % 3 / 2 - (np.arange(n) == 0) * (n > 1))


def _bounds(given, rng):
    return _pick(rng, (0, None), (-0.05, np.full(given.shape[1], 0.1)))


def _of_lasso(given, rng):
    """Return the options of a lasso. With few rows, a ridge part makes its minimiser unique."""
    m, n, _ = given.shape
    options = {"l1_ratio": _pick(rng, 0.5, 1.0 if m > 4 * n + 20 else 0.9)}
    options |= {"penalty_factor": _factors(given, rng), "standardize": rng.random() < 0.4}
    return options | {"bounds": _pick(rng, None, None, _bounds(given, rng))}


def _fit_lasso(given, rng):
    alpha = _ridge(given, rng) / 30
    return fastreg.fit_lasso(
        given.X, given.y, alpha=alpha, **_of_lasso(given, rng), **given.fitting
    )


def _lasso_path(given, rng):
    alphas = _pick(rng, [0.1, 2.0, 0.4], None if given.shape[1] < 100 else [0.2])
    options = _of_lasso(given, rng) | given.fitting
    return fastreg.lasso_path(given.X, given.y, alphas=alphas, **options)


def _fit_lasso_cv(given, rng):
    cv = _pick(rng, 3, given.rows % 2, "loo" if given.shape[0] * given.shape[1] < 1000 else 2)
    options = {name: rng.random() < 0.3 for name in ("per_target", "shuffle")}
    options |= _of_lasso(given, rng) | given.fitting
    return fastreg.fit_lasso_cv(given.X, given.y, alphas=[0.05, 0.4], cv=cv, **options)


def _fit_within_bounds(given, rng):
    m, n, _ = given.shape
    alpha = _alpha(given, rng) if m > 4 * n + 20 else _ridge(given, rng)
    options = {
        "alpha": alpha,
        "bounds": _bounds(given, rng),
        "penalty_factor": _factors(given, rng),
    }
    return fastreg.fit(given.X, given.y, **options, **given.fitting)


def _fit_bayes(given, rng):
    options = {"alpha": _ridge(given, rng), "sigma2": _pick(rng, None, 2.0)}
    return fastreg.fit_bayes(given.X, given.y, **options, **given.fitting)


def _evidence(given, rng):
    return fastreg.fit_bayes(given.X, given.y, sigma2=1.0, **given.fitting)


def _fit_kernel(given, rng):
    kernel = _pick(rng, "rbf", "laplacian", "polynomial", "linear")
    options = {"kernel": kernel, "gamma": 0.1 / given.shape[1], "alpha": _ridge(given, rng)}
    return fastreg.fit_kernel(given.X, given.y, **options, **given.fitting)


def _fit_formula(given, rng):
    """Fit all columns. Only this model finds y in the frame, so its methods are called here."""
    is_plain = isinstance(given.X, np.ndarray)
    X = pd.DataFrame(given.X).add_prefix("c") if is_plain else given.X
    frame = nw.from_native(X)
    targets = {f"y{at}": y for at, y in enumerate(given.host_y.reshape(len(given.rows), -1).T)}
    if isinstance(frame, nw.DataFrame):
        library = frame.implementation
        X = nw.concat([frame, nw.from_dict(targets, backend=library)], how="horizontal").to_native()
    formula = f"{' + '.join(targets)} ~ {int(given.fit_intercept)} + ."
    model = fastreg.fit_formula(formula, X, **given.weighted)
    return (
        model.coef,
        model.intercept,
        model.predict(X if is_plain else given.again, **given.common),
        model.score(X, **given.weighted),
        model.summary(X, cov=_pick(rng, "classical", "HC1"), **given.weighted).stderr,
    )


def _columns(given, *positions):
    """Name columns as the container does. Those at 1 and 2 hold labels."""
    has_names = any(hasattr(given.X, own) for own in ("columns", "indexes"))
    return [f"c{at}" if has_names else at for at in positions]


def _absorbed(given, rng):
    return _columns(given, *_pick(rng, [1], [1, 2], [2, 1]))


def _fit_fixed_effects(given, rng):
    options = {"drop_singletons": rng.random() < 0.8, **given.weighted}
    return fastreg.fit_fixed_effects(given.X, given.y, _absorbed(given, rng), **options)


def _of_instruments(absorbs):
    def call(given, rng):
        options = {"endogenous": _columns(given, 0), "absorb": _absorbed(given, rng) * absorbs}
        options["instruments"] = _columns(given, *_pick(rng, [3], [3, 4]))
        return fastreg.fit_iv(given.X, given.y, **options, **given.fitting)

    if absorbs:
        return Function(call, _WITH_LABELS, _is_a_panel, dummies="but first", with_gpu=_ON_HOST)
    return Function(call, _WITH_LABELS, _is_a_panel, "reduces")


def _is_a_panel(m, n, p):
    return n >= 5 and m > n + 20 and n < 300


def _of_items(given, rng, rows):
    """Return the options of many fits. Those with few rows to spare get a penalty."""
    alpha = _alpha(given, rng) if rows > 2 * given.shape[1] + 4 else _ridge(given, rng)
    return {**given.fitting, "alpha": alpha}


def _errors_of_items(rng):
    return {"cov": _pick(rng, "classical", "classical", "HC0", "HC1", "HAC")}


def _fit_batched(given, rng):
    y = np.stack([given.host_y, 1 - 2 * given.host_y])
    options = _of_items(given, rng, given.shape[0]) | _errors_of_items(rng)
    return fastreg.fit_batched(given.X, y, keys=_pick(rng, None, [7, 3]), **options)


def _stacked(given, rng):
    """Fit each half of the rows as an item, through views that keep X's layout."""

    def halves(array):
        half, (down, *others) = len(array) // 2, array.strides
        shape, strides = (2, half, *array.shape[1:]), (half * down, down, *others)
        view = np.lib.stride_tricks.as_strided(array.view(f"V{array.itemsize}"), shape, strides)
        return view.view(array.dtype)

    options = _of_items(given, rng, given.shape[0] // 2)
    options["sample_weight"] = None if given.weights is None else halves(given.weights)
    X, y = halves(given.X), halves(given.y)
    fits = fastreg.fit_batched(X, y, **options)
    return fits.coef, fits.coef_stderr, fits.rss, fits.predict(X)


def _fit_grouped(given, rng):
    options = _of_items(given, rng, given.shape[0] // 2) | _errors_of_items(rng)
    return fastreg.fit_grouped(given.X, given.y, _groups(given), **options)


def _groups(given):
    return given.rows % 2 if given.shape[1] % 2 else given.rows < given.shape[0] // 2


def _fit_rolling(given, rng):
    least = 2 * given.shape[1] + 8
    # A finite window counts absent rows too.
    window = None if given.has_gaps else _pick(rng, None, least, least + 60)
    options = _of_items(given, rng, least) | {"min_rows": min(least, given.shape[0])}
    options["alpha"] = options["alpha"] if given.shape[0] >= least else 2.0
    return fastreg.fit_rolling(given.X, given.y, window, **options)


def _fit_by_time(given, rng):
    """Fit windows by time, in which absent rows take no room."""
    least = 2 * given.shape[1] + 8
    spans = {"window": _pick(rng, None, 2 * least), "halflife": _pick(rng, None, 3.0 * least)}
    spans |= {"on": given.rows // 2, "groups": _pick(rng, None, _groups(given))}
    options = _of_items(given, rng, least) | {"min_rows": least}
    return fastreg.fit_rolling(given.X, given.y, **spans, **options)


def _of_plane(function):
    def call(given, rng):
        _, n, p = given.shape
        coef = rng.normal(size=(n, p)[: np.ndim(given.host_y)])
        return function(given.X, given.y, coef, rng.normal(size=p), **given.weighted)

    return Function(call, dask="reduces", dummies="but first")


def _of_map(make):
    def call(given, rng):
        return make(given.shape[1]).bind(given.X)

    return Function(call, frozenset({"levels"}), lambda m, n, p: m * n < 3e5, dummies="but first")


def _of_estimator(name, tolerance=None, affords=lambda m, n, p: True, calls=("fit",), **options):
    def call(given, rng):
        own = options if name == "KernelRidge" else options | {"fit_intercept": given.fit_intercept}
        takes_one = name in ("BayesianRidge", "LassoCV", "ElasticNetCV")
        y = given.host_y[:, 0] if takes_one and given.shape[2] > 1 else given.y
        y = np.arange(given.shape[0]) % 3 if "Classifier" in name else y
        estimator = getattr(fastreg.sklearn, name)(**own)
        for method in calls:
            getattr(estimator, method)(given.X, y, given.weights)
        learnt = "coef_", "intercept_", "dual_coef_", "alpha_", "best_score_", "rank_", "sigma_"
        values = [getattr(estimator, own) for own in learnt if hasattr(estimator, own)]
        return *values, getattr(estimator, "decision_function", estimator.predict)(given.X)

    return Function(
        call, frozenset({"what scikit-learn takes"}), affords, "gathers", None, tolerance
    )


def _compare(given, rng):
    """Return the printed estimates and errors. Their last digit may round either way."""
    table = fastreg.compare([fastreg.fit(given.X, given.y, **given.fitting).summary()])
    cells = table[:-3].stack().str.extract(r"(\S+) \((\S+)\)")
    return cells.replace("-", "nan").to_numpy(float)[None, None]


def _jit_fit(given, rng):
    arguments = given.X, given.host_y, 2.0, given.fit_intercept, given.host_weights
    return fastreg.jit.fit(*arguments)


def _is_narrow(m, n, p):
    return m > 2 * n + 20 and n < 300


def _has_few_rows(m, n, p):
    return m <= 700


# What follows a comma only tells several entries for one function apart.
FUNCTIONS = {
    "fit": Function(_fit, _ALL, dask="reduces"),
    "fit, by default": Function(
        lambda g, _: fastreg.fit(g.X, g.y, **g.fitting), _ALL, dask="reduces"
    ),
    "fit, iteratively": Function(_fit_iteratively, _ALL, lambda m, n, p: m * n < 2e5, "gathers"),
    "moments": Function(lambda g, _: fastreg.moments(g.X, g.y, **g.fitting), _ALL, dask="reduces"),
    "gram": Function(
        lambda g, rng: fastreg.gram(g.X, center=rng.random() < 0.5, **g.weighted),
        frozenset({"levels", "gaps in X", "backends"}),
        dask="reduces",
        dummies="all",
    ),
    "loss": _of_plane(fastreg.loss),
    "gradient": _of_plane(fastreg.gradient),
    "fit_gd, fixed steps": Function(_fixed_steps, _ALL, dask="reduces"),
    "fit_gd, to the end": Function(
        _descent, _ALL, dask="reduces", tolerance=1e-6, unread=("losses", "n_iter")
    ),
    "fit_cv": Function(_fit_cv, _ALL, lambda m, n, p: m >= 12, "reduces"),
    "fit_cv, iteratively": Function(_fit_cv_iteratively, _ALL, lambda m, n, p: 12 <= m < 3e4 / n),
    "fit, within bounds": Function(
        _fit_within_bounds, _ALL, lambda m, n, p: n * n * p < 2e6, "reduces"
    ),
    "fit_lasso": Function(_fit_lasso, _ALL, dask="reduces"),
    "lasso_path": Function(_lasso_path, _ALL, lambda m, n, p: n * p < 2e4, "reduces"),
    "fit_lasso_cv": Function(
        _fit_lasso_cv, _ALL, lambda m, n, p: m >= 12 and n * p < 2e4, "reduces"
    ),
    "fit_bayes": Function(_fit_bayes, _ALL, lambda m, n, p: m >= 3 and n < 700, "reduces"),
    "fit_bayes, by the evidence": Function(
        _evidence, _ALL, lambda m, n, p: m > 2 * n + 20 and n < 300, "reduces", tolerance=1e-5
    ),
    "fit_formula": Function(
        _fit_formula, frozenset({"only frames", "levels", "gaps", "backends"}), with_gpu="no"
    ),
    "fit_fixed_effects": Function(
        _fit_fixed_effects, _WITH_LABELS, _is_a_panel, dummies="but first", with_gpu=_ON_HOST
    ),
    "fit_iv": _of_instruments(absorbs=False),
    "fit_iv, with effects": _of_instruments(absorbs=True),
    "fit_kernel": Function(_fit_kernel, affords=_has_few_rows, with_gpu=_ON_HOST),
    "fit_batched": Function(_fit_batched),
    "fit_batched, stacked": Function(
        _stacked, frozenset({"only arrays", "backends"}), lambda m, n, p: m > 1
    ),
    "fit_grouped": Function(_fit_grouped, affords=lambda m, n, p: m > 3, with_gpu=_ON_HOST),
    "fit_rolling": Function(
        _fit_rolling, affords=lambda m, n, p: m * (n + p + 8) ** 3 < 4e8, with_gpu=_ON_HOST
    ),
    "fit_rolling, by time": Function(
        _fit_by_time,
        affords=lambda m, n, p: m > 4 * n + 20 and m * (n + p + 8) ** 3 < 4e8,
        with_gpu=_ON_HOST,
    ),
    "compare": Function(_compare, affords=_is_narrow, dask="reduces", tolerance=1e-3),
    "project": Function(
        lambda g, _: fastreg.project(g.X, g.y), frozenset({"levels"}), dummies="all"
    ),
    "projection_matrix": Function(
        lambda g, _: fastreg.projection_matrix(g.X),
        frozenset({"levels"}),
        _has_few_rows,
        dummies="all",
        with_gpu=_ON_HOST,
    ),
    "Polynomial": _of_map(lambda n: fastreg.Polynomial(2, range(0, n, n // 9 + 1))),
    "RandomFourier": _of_map(lambda n: fastreg.RandomFourier(37, gamma=0.1 / n)),
    "Nystroem": _of_map(lambda n: fastreg.Nystroem(5, "laplacian"))._replace(
        takes=frozenset({"distinct rows"})
    ),
    "jit.fit": Function(
        _jit_fit, frozenset({"what Numba takes"}), lambda m, n, p: n < 200, with_gpu="no"
    ),
    "sklearn.LinearRegression": _of_estimator("LinearRegression"),
    "sklearn.Ridge": _of_estimator("Ridge"),
    "sklearn.LinearRegression, in parts": _of_estimator(
        "LinearRegression", affords=_is_narrow, calls=["partial_fit"] * 2
    ),
    "sklearn.Ridge, in parts": _of_estimator(
        "Ridge", affords=_is_narrow, calls=["partial_fit"] * 2
    ),
    "sklearn.RidgeCV": _of_estimator("RidgeCV", affords=lambda m, n, p: m >= 12 and n < 300),
    "sklearn.BayesianRidge": _of_estimator(
        "BayesianRidge", affords=lambda m, n, p: m > 2 * n + 20 and n < 300, max_iter=4, tol=1e-99
    ),
    "sklearn.Lasso": _of_estimator("Lasso", affords=_is_narrow, alpha=0.1),
    "sklearn.ElasticNet": _of_estimator("ElasticNet", affords=_is_narrow, positive=True),
    "sklearn.LassoCV": _of_estimator("LassoCV", affords=_is_narrow, eps=0.05),
    "sklearn.ElasticNetCV": _of_estimator("ElasticNetCV", affords=_is_narrow, eps=0.05),
    "sklearn.RidgeClassifier": _of_estimator("RidgeClassifier", class_weight="balanced"),
    "sklearn.RidgeClassifierCV": _of_estimator("RidgeClassifierCV", affords=_is_narrow, cv=3),
    "sklearn.KernelRidge": _of_estimator("KernelRidge", affords=_has_few_rows, kernel="laplacian"),
    "sklearn.GDRegressor": _of_estimator("GDRegressor", 1e-6, alpha=1e4, tol=1e-9),
}


def _predict(result, given, rng):
    if not isinstance(result, fastreg.ManyFits):
        return result.predict(given.again, **given.common)
    return result.predict(given.again, None if result._fields.keys is None else _groups(given))


def _summary(model, given, rng):
    options = _pick(
        rng,
        {},
        {"cov": _pick(rng, "HC0", "HC1")},
        {"cov": _pick(rng, "HC2", "HC3")},
        {"cov": "HAC", "lags": min(3, given.shape[0] - 1)},
        {"cov": "cluster", "clusters": given.rows // 2},
        {"cov": "cluster", "clusters": np.c_[given.rows // 3, given.rows % 7]},
    )
    options["use_t"] = _pick(rng, None, True, False)
    return model.summary(given.again, given.y, **options, **given.weighted)


def _wald_test(summary, given, rng):
    rows = rng.normal(size=(2, len(summary.names)))
    return summary.wald_test(_pick(rng, summary.names[-2:], rows), 0.1)


def _saved(result, given, rng):
    with tempfile.TemporaryDirectory() as folder:
        result.save(path := Path(folder, "result"))
        loaded = fastreg.load(path)
    if isinstance(loaded, fastreg.LassoPath):
        return loaded.alphas, loaded.coef, loaded.intercept
    loaded = loaded.solve(alpha=1) if isinstance(loaded, fastreg.Moments) else loaded
    return _predict(getattr(loaded, "model", loaded), given, rng)


def _frame(result, given, rng):
    frame = result.to_frame().drop(columns=["n_dropped", "group"], errors="ignore")
    return frame.to_numpy(float).reshape(-1, given.shape[2], frame.shape[1])


METHODS = {
    "predict": _predict,
    "score": lambda model, g, _: model.score(g.again, g.y, **g.weighted),
    "loss": lambda model, g, _: model.loss(g.again, g.y, **g.weighted),
    "summary": _summary,
    "leverage": lambda model, g, _: model.leverage(g.again, **g.weighted),
    "influence": lambda model, g, _: model.influence(g.again, g.y, **g.weighted),
    "predict_interval": lambda model, g, rng: model.predict_interval(
        g.again, kind=_pick(rng, "mean", "observation"), **g.weighted
    ),
    "solve": lambda moments, g, rng: moments.solve(alpha=_alpha(g, rng)),
    "solve_lasso": lambda moments, g, rng: moments.solve_lasso(alpha=0.1, **_of_lasso(g, rng)),
    "__add__": lambda moments, g, _: (moments + moments).solve(alpha=2).coef,
    "__mul__": lambda moments, g, _: (0.3 * moments + moments * 2).solve(alpha=2).coef,
    "conf_int": lambda summary, g, _: summary.conf_int(0.9),
    "wald_test": _wald_test,
    "contrast": lambda summary, g, rng: summary.contrast(rng.normal(size=len(summary.names)), 0.1),
    "to_frame": _frame,
    "save": _saved,
    "lean": lambda model, g, rng: _predict(model.lean(), g, rng),
    "bind": lambda bound, g, _: bound.bind(g.again) is bound,
    "transform": lambda bound, g, _: bound.transform(g.again),
}

# These methods work on Dask's chunks. The others that take X refuse a Dask collection.
REDUCING = {"predict", "score", "loss", "summary", "save", "lean"}

# The options with which a call that otherwise works on chunks says that it cannot.
NOT_ON_CHUNKS = "cv='loo'", "cov='HAC'", "Minibatches"
