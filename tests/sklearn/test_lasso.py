"""The lasso's estimators, against scikit-learn's when those iterate to the end."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut, TimeSeriesSplit

import fastreg.sklearn as ours
from tests.sklearn.comparing import VERSION, assert_same_attributes

TO_THE_END = {"tol": 1e-13, "max_iter": 100_000}
COUNT = "alphas" if VERSION >= (1, 7) else "n_alphas"


def data(rng, n, targets=()):
    X = rng.normal(0.5, 1, (32, n)) * (rng.random((32, n)) < 0.7)
    coef = np.multiply.outer([1, -3, 0.5], np.ones(targets))
    return X, 2 + X[:, :3] @ coef + rng.normal(size=(32, *targets))


def compare(name, options, X, y, weights=None, **params):
    found = getattr(ours, name)(**options).fit(X, y, weights, **params)
    expected = getattr(linear_model, name)(**options, **TO_THE_END).fit(X, y, weights, **params)
    assert_same_attributes(found, expected, 1e-8, 1e-10, but=["n_iter_"])
    assert np.shape(found.n_iter_) == np.shape(expected.n_iter_)
    assert_allclose(found.predict(X), expected.predict(X), atol=1e-8, strict=True)
    return found, expected


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("Lasso", {"alpha": 0.2}),
        ("Lasso", {"alpha": 0.1, "positive": True, "selection": "random", "random_state": 0}),
        ("ElasticNet", {"alpha": 0.3, "l1_ratio": 0.7, "fit_intercept": False, "precompute": True}),
    ],
)
@pytest.mark.parametrize("targets", [(), (1,), (2,)])
@pytest.mark.parametrize(("n", "form"), [(5, np.asarray), (50, np.asarray), (9, sparse.csc_array)])
def test_one_alpha(rng, name, options, targets, n, form):
    X, y = data(rng, n, targets)
    weights = None if n == 5 else rng.integers(3, size=32)
    found, expected = compare(name, options, form(X), y, weights)
    assert_array_equal(*((own.sparse_coef_ != 0).toarray() for own in (found, expected)))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("LassoCV", {COUNT: 12, "eps": 0.02}),
        ("LassoCV", {COUNT: 1, "cv": TimeSeriesSplit(2)}),
        ("LassoCV", {"alphas": [0.1, 3, 0.5], "cv": KFold(3, shuffle=True, random_state=0)}),
        ("LassoCV", {COUNT: 8, "eps": 0.05, "positive": True, "cv": 3}),
        ("ElasticNetCV", {COUNT: 8, "eps": 0.02, "fit_intercept": False}),
        ("ElasticNetCV", {COUNT: 8, "eps": 0.02, "l1_ratio": [0.2, 1, 0.6], "cv": 3}),
        ("ElasticNetCV", {"alphas": [0.1, 1], "l1_ratio": [0.2, 0.9], "cv": 2}),
    ],
)
@pytest.mark.parametrize(
    ("n", "form", "least_weight"),
    [(5, np.asarray, None), (50, np.asarray, 1), (9, sparse.csc_array, 0)],
)
def test_cross_validation(rng, name, options, n, form, least_weight):
    if "positive" in options and VERSION < (1, 9):
        pytest.skip("This scikit-learn leaves positive out of the grid.")
    X, y = data(rng, n)
    weights = None if least_weight is None else rng.integers(least_weight, 4, size=32)
    compare(name, options, form(X), y, weights)


def test_a_heavy_fold_counts_no_more_than_the_others():
    X, weights = np.resize([1.0, -1.0], (32, 1)), np.repeat([4, 1, 1, 1], 8)
    y = X[:, 0] * np.repeat([0, 1, 1, 1], 8)
    found, _ = compare("LassoCV", {"alphas": [0.01, 10], "cv": 4}, X, y, weights)
    assert found.alpha_ != found.alphas_[(found.mse_path_ @ weights[::8]).argmin()]


def test_a_fold_for_each_row(rng):
    compare("LassoCV", {COUNT: 5, "cv": LeaveOneOut()}, *data(rng, 4))


def test_a_fold_without_weight_is_left_out(rng):
    (X, y), weights = data(rng, 4), np.arange(32) >= 8
    found, expected = ours.LassoCV(cv=4).fit(X, y, weights), ours.LassoCV(cv=3).fit(X[8:], y[8:])
    assert_same_attributes(found, expected, 1e-10, 1e-12)


def test_groups_are_routed_to_the_splitter(rng):
    (X, y), groups, options = data(rng, 5), np.arange(32) % 3, {COUNT: 5, "cv": GroupKFold(3)}
    with sklearn.config_context(enable_metadata_routing=True):
        compare("LassoCV", options, X, y, groups=groups)
    with pytest.raises(ValueError, match="only supported if enable_metadata_routing=True"):
        ours.LassoCV(**options).fit(X, y, groups=groups)


@pytest.mark.parametrize("offset", [0, 2.0**40])
def test_the_grid_starts_where_the_last_coefficient_reaches_0(rng, offset):
    X, y = (np.round(8 * own) for own in data(rng, 5))
    search = ours.ElasticNetCV(**{COUNT: 1}).fit(X + offset, y + offset)
    assert search.alpha_ == pytest.approx(2 * np.abs(X.T @ (y - y.mean())).max() / 32, rel=1e-11)
    assert not search.coef_.any()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_constant_y(rng):
    compare("LassoCV", {COUNT: 3}, rng.normal(size=(10, 2)), np.full(10, 5.0))


def test_float32_attributes(rng):
    X, y = (own.astype("f4") for own in data(rng, 5))
    found, expected = (
        own.LassoCV(**{COUNT: 5}, tol=1e-6).fit(X, y) for own in (ours, linear_model)
    )
    assert_same_attributes(found, expected, 1e-4, 1e-4, but=["n_iter_"])
    for name in ("coef_", "intercept_", "dual_gap_", "mse_path_"):
        assert getattr(found, name).dtype == getattr(expected, name).dtype, name


@pytest.mark.parametrize(
    ("estimator", "targets", "message"),
    [
        (ours.LassoCV(), (2,), "MultiTaskLassoCV"),
        (ours.ElasticNetCV(l1_ratio=[0, 1]), (), "not supported for l1_ratio=0"),
        (ours.ElasticNetCV(l1_ratio=[0.5, 2]), (), "l1_ratio is 2"),
        (ours.ElasticNetCV(l1_ratio=[]), (), "l1_ratio is empty"),
        (ours.LassoCV(alphas=[1, -1]), (), "alphas holds -1"),
    ],
)
def test_refusals(rng, estimator, targets, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(*data(rng, 5, targets))


@pytest.mark.parametrize("name", ["Lasso", "ElasticNet", "LassoCV", "ElasticNetCV"])
@pytest.mark.parametrize(
    "options", [{"alphas": [0.1, 2, 0.5], "positive": True}, {"eps": 0.05, "precompute": False}]
)
def test_the_static_path(rng, name, options):
    X, y = data(rng, 6)
    found = getattr(ours, name).path(X, y, max_iter=1, return_n_iter=True, **options)
    expected = getattr(linear_model, name).path(X, y, **TO_THE_END, **options)
    for values, wanted in zip(found[:3], expected, strict=True):
        assert_allclose(values, wanted, atol=1e-9, strict=True)
    assert len(found[3]) == len(found[0])


def test_the_static_path_leaves_the_rest_to_scikit_learn(rng):
    X, y = data(rng, 6, (2,))
    found, expected = (own.LassoCV.path(X, y, alphas=[1, 0.5])[1] for own in (ours, linear_model))
    assert_array_equal(found, expected)
    with pytest.raises(ValueError, match="Unexpected parameters"):
        ours.Lasso.path(X, y[:, 0], fit_intercept=True)
