"""`fastreg.sklearn`, against scikit-learn's checks and its own estimators."""

import inspect
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from sklearn import config_context, kernel_ridge, linear_model
from sklearn.base import clone
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.model_selection import GridSearchCV, GroupKFold, LeaveOneOut, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastreg.sklearn as ours
from tests.sklearn.comparing import VERSION, assert_same_attributes

SHARED = [name for name in ours.__all__ if name != "GDRegressor"]
REGRESSORS = [name for name in ours.__all__ if "Classifier" not in name]


def theirs(name):
    return getattr(kernel_ridge if name == "KernelRidge" else linear_model, name)


@pytest.mark.filterwarnings("ignore:The least populated class")
@pytest.mark.filterwarnings("ignore:partial_fit starts afresh")
@parametrize_with_checks([getattr(ours, name)() for name in ours.__all__] + [ours.RidgeCV(cv=3)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", SHARED)
def test_the_same_arguments(name):
    for method in ("__init__", "fit", "predict"):
        found, expected = (
            inspect.signature(getattr(own, method)) for own in (getattr(ours, name), theirs(name))
        )
        assert [(p.name, p.default, p.kind) for p in found.parameters.values()] == [
            (p.name, p.default, p.kind) for p in expected.parameters.values()
        ]


def scaled_product(a, b, factor):
    return factor * a @ b


CASES = [
    ("LinearRegression", {"n_jobs": 2, "copy_X": True}),
    ("LinearRegression", {"fit_intercept": False}),
    ("LinearRegression", {"positive": True}),
    ("Ridge", {"alpha": 3, "solver": "svd"}),
    ("Ridge", {"fit_intercept": False}),
    ("RidgeCV", {"store_cv_results": True}),
    ("RidgeCV", {"alpha_per_target": True, "alphas": [0.01, 1, 30], "gcv_mode": "svd"}),
    ("RidgeCV", {"scoring": "neg_mean_absolute_error", "store_cv_results": True}),
    ("RidgeCV", {"scoring": "r2", "alpha_per_target": True}),
    ("RidgeCV", {"cv": 3, "fit_intercept": False}),
    ("RidgeCV", {"cv": TimeSeriesSplit(3), "scoring": "neg_root_mean_squared_error"}),
    ("RidgeCV", {"cv": 3, "scoring": "neg_mean_absolute_error"}),
    ("BayesianRidge", {"compute_score": True}),
    ("BayesianRidge", {"fit_intercept": False, "max_iter": 2, "lambda_1": 2, "alpha_init": 3}),
    ("KernelRidge", {}),
    ("KernelRidge", {"kernel": "rbf", "gamma": 0.1}),
    ("KernelRidge", {"kernel": "poly", "degree": 2}),
    ("KernelRidge", {"kernel": "cosine"}),
    ("KernelRidge", {"kernel": scaled_product, "kernel_params": {"factor": 2}}),
]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.DataConversionWarning")
@pytest.mark.parametrize(("name", "options"), CASES)
@pytest.mark.parametrize("targets", [(), (1,), (2,)])
@pytest.mark.parametrize(("n", "is_weighted"), [(4, False), (4, True), (45, True)])
def test_the_same_results(rng, name, options, targets, n, is_weighted):
    if VERSION < (1, 7) and is_weighted and (name == "BayesianRidge" or "cv" in options):
        pytest.skip("This scikit-learn leaves weights out of the noise, and of the folds' scores.")
    if options.get("positive") and n > 30:
        pytest.skip("There are many minimisers.")
    X = rng.normal(1, 1, (30, n))
    y = X[:, :4] @ rng.normal(size=(4, *targets)) + rng.normal(size=(30, *targets))
    y = y[:, :1] if name == "BayesianRidge" and targets else y
    if "scoring" in options and not targets:  # Scikit-learn cannot score a vector per target.
        options = options | {"alpha_per_target": False}
    given = {"sample_weight": rng.random(30) + 1} if is_weighted else {}
    found, expected = (
        own(**options).fit(X, y, **given) for own in (getattr(ours, name), theirs(name))
    )
    assert_same_attributes(found, expected, 1e-6, 1e-8, ("n_iter_", "solver_") * (name == "Ridge"))
    # Earlier versions do not centre X for the deviation.
    more = {"return_std": True} if name == "BayesianRidge" and VERSION >= (1, 9) else {}
    assert_allclose(*(own.predict(X + 1, **more) for own in (found, expected)), 1e-6, strict=True)


@pytest.mark.parametrize("option", ["store_cv_results", "store_cv_values"])
def test_each_way_to_store_the_results(rng, option):
    if option not in ours.RidgeCV().get_params():
        pytest.skip("Only scikit-learn 1.6 has this name.")
    X, y = rng.normal(size=(9, 2)), rng.normal(size=9)
    assert ours.RidgeCV(**{option: True}).fit(X, y).cv_results_.shape == (9, 3)
    assert not hasattr(ours.RidgeCV().fit(X, y), "cv_results_")


def test_ridge_cv_takes_groups_without_routing(rng):
    X, y, groups = rng.normal(size=(30, 2)), rng.normal(size=30), np.arange(30) % 3
    found = ours.RidgeCV(cv=GroupKFold(3)).fit(X, y, groups=groups)
    expected = linear_model.RidgeCV(cv=GroupKFold(3).split(X, y, groups)).fit(X, y)
    assert found.best_score_ == pytest.approx(expected.best_score_)


def test_bayesian_ridge_on_dependent_columns(rng):
    X, y = np.eye(3)[rng.integers(3, size=40)] * [1, 10, 1], rng.normal(size=40)
    found, expected = (
        own().fit(X, y + X[:, 0]) for own in (ours.BayesianRidge, theirs("BayesianRidge"))
    )
    assert_allclose(found.coef_, expected.coef_, rtol=1e-6)
    assert_allclose(found.sigma_, expected.sigma_, rtol=1e-6)


@pytest.mark.parametrize("name", REGRESSORS)
@pytest.mark.parametrize(
    "form", [pd.DataFrame, pl.DataFrame, lambda c: sparse.csr_array(pd.DataFrame(c))]
)
def test_frames_sparse_input_and_float32(rng, name, form):
    X, y = rng.normal(size=(40, 2)).astype("f4"), rng.normal(size=40).astype("f4")
    given = form({"a": X[:, 0], "b": X[:, 1]})
    found, expected = (getattr(ours, name)().fit(cells, y) for cells in (given, X))
    assert_allclose(found.predict(given), expected.predict(X), atol=1e-6, strict=True)
    assert getattr(found, "coef_", X).dtype == np.float32


def test_a_categorical_column_of_numbers_stays_one_column():
    frame = pd.DataFrame({"size": [1, 2, 4]}, dtype="category")
    assert ours.LinearRegression().fit(frame, [2, 4, 8]).coef_ == pytest.approx([2])


def test_in_a_pipeline_in_a_parallel_search(rng):
    X = rng.normal(size=(90, 3))
    steps = [clone(getattr(ours, name)()) for name in REGRESSORS]
    steps = [step.set_params(alpha=0.1) if hasattr(step, "warm_start") else step for step in steps]
    pipeline = make_pipeline(StandardScaler(), ours.Ridge())
    search = GridSearchCV(pipeline, {"ridge": steps}, cv=3, n_jobs=2, error_score="raise")
    search = pickle.loads(pickle.dumps(search.fit(X, X @ [1, 2, 3])))
    assert search.cv_results_["mean_test_score"].min() > 0.9
    assert search.score(X, X @ [1, 2, 3]) == pytest.approx(1)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_positive_ridge_with_an_alpha_per_target(rng, form):
    X, y, weights = rng.normal(size=(30, 5)), rng.normal(size=(30, 2)), rng.random(30)
    ridge = ours.Ridge(np.array([1, 9]), positive=True, fit_intercept=False).fit(
        form(X), y, weights
    )
    roots = np.sqrt(weights)
    for coef, target, alpha in zip(ridge.coef_, y.T, ridge.alpha, strict=True):
        design = np.vstack([roots[:, None] * X, np.sqrt(alpha) * np.eye(5)])
        assert_allclose(coef, optimize.nnls(design, np.pad(roots * target, (0, 5)))[0], 1e-10)
    assert (ridge.coef_ == 0).any()
    assert ridge.solver_ == "lbfgs"


@pytest.mark.parametrize("sign", [1, -1])
def test_positive_leaves_no_rank_of_an_earlier_fit(sign):
    X, y = [[0], [1], [2]], sign * np.arange(3)
    estimator = ours.LinearRegression().fit(X, y).set_params(positive=True).fit(X, y)
    assert estimator.coef_ == [max(sign, 0)]
    assert not hasattr(estimator, "rank_")
    assert not hasattr(estimator, "singular_")


def test_predictions_do_not_cancel_but_follow_attributes_that_are_set():
    X = 1.7e12 + np.arange(5.0)[:, None]
    estimator = ours.LinearRegression().fit(X, np.arange(5) / 3)
    assert_allclose(estimator.predict(X), np.arange(5) / 3, atol=1e-12)
    estimator.coef_[0], estimator.intercept_ = 2, 1
    assert estimator.predict([[3]]) == [7]


@pytest.mark.parametrize(
    "name", ["LinearRegression", "Ridge", "Lasso", "BayesianRidge", "GDRegressor"]
)
def test_x_is_neither_copied_nor_checked_again(rng, monkeypatch, name):
    X, y = rng.normal(size=(100_000, 64)), rng.normal(size=100_000)
    getattr(ours, name)().fit(X, y).predict(X)
    monkeypatch.setattr("sklearn.utils.validation._assert_all_finite", lambda *_, **__: 1 / 0)
    monkeypatch.setattr("fastreg.sklearn._bayes.column_or_1d", lambda y, warn: y)
    tracemalloc.start()
    getattr(ours, name)().fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 8


@pytest.mark.parametrize("dtype", ["u4", "i1", "?"])
@pytest.mark.parametrize("name", ["RidgeCV", "BayesianRidge"])
def test_targets_of_any_dtype(rng, name, dtype):
    X = rng.normal(size=(60, 8))
    y = rng.poisson(np.exp(X[:, 0] / 2)).astype(dtype)
    options = {"alphas": np.logspace(-1, 3, 9), "cv": 3} if name == "RidgeCV" else {}
    found, expected = (getattr(ours, name)(**options).fit(X, own) for own in (y, y.astype(float)))
    assert found.alpha_ == pytest.approx(expected.alpha_)


@pytest.mark.parametrize("cv", [LeaveOneOut(), 20])
def test_folds_of_one_row_have_no_r2(rng, cv):
    X, y, alphas = rng.normal(size=(30, 2)), rng.normal(size=30), [1e-3, 1, 10, 100]
    with pytest.warns(UserWarning, match="not well-defined|non-finite"):
        peer = linear_model.RidgeCV(alphas, cv=cv).fit(X, y)
    with pytest.warns(UndefinedMetricWarning, match="not well-defined"):
        own = ours.RidgeCV(alphas, cv=cv).fit(X, y)
    np.testing.assert_equal([own.best_score_, own.alpha_], [peer.best_score_, peer.alpha_])


@pytest.mark.skipif(VERSION < (1, 7), reason="This scikit-learn leaves weights out of the noise.")
@pytest.mark.parametrize(("n", "noise"), [(1, 1), (3, 1), (5, 0.1), (10, 5)])
def test_bayesian_ridge_with_weights_that_add_up_to_1(rng, n, noise):
    X, weights = rng.normal(size=(100, n)), rng.dirichlet(np.ones(100))
    y = X @ np.arange(1, n + 1) + noise * rng.normal(size=100)
    own, peer = (module.BayesianRidge().fit(X, y, weights) for module in (ours, linear_model))
    for name in ("coef_", "intercept_", "alpha_", "lambda_"):
        np.testing.assert_allclose(getattr(own, name), getattr(peer, name), rtol=1e-6)


def test_ridge_cv_gives_its_scorer_the_weights_if_routing_was_not_set_up(rng):
    X, y, weights = rng.normal(size=(20, 3)), rng.normal(size=20), rng.random(20)
    search = ours.RidgeCV(scoring="neg_mean_absolute_error")
    expected = search.fit(X, y, weights).best_score_
    with config_context(enable_metadata_routing=True):
        assert search.fit(X, y, weights).best_score_ == expected


@pytest.mark.parametrize("cv", [None, 2])
def test_ridge_cv_reads_alphas_that_are_text(rng, cv):
    X, y = rng.normal(size=(20, 3)), rng.normal(size=20)
    found, expected = (ours.RidgeCV(own, cv=cv).fit(X, y) for own in (["1e-3", 9], [1e-3, 9]))
    assert (found.alpha_, found.best_score_) == (expected.alpha_, expected.best_score_)
