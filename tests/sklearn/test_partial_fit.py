"""`partial_fit` gives what `fit` gives on all rows so far."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

from fastreg.sklearn import LinearRegression, Ridge
from tests.oracle import Oracle

ESTIMATORS = [
    LinearRegression(),
    LinearRegression(fit_intercept=False),
    LinearRegression(positive=True),
    Ridge(3),
    Ridge(positive=True, fit_intercept=False),
]
CONTAINERS = {
    "array": np.asarray,
    "float32": np.float32,
    "sparse": sparse.csr_array,
    "frame": lambda X: pd.DataFrame(X, columns=list("abcd")),
}
EACH_CLASS = pytest.mark.parametrize("make", [LinearRegression, Ridge])


@pytest.fixture
def data(rng):
    return rng.normal(2, 1, (60, 4)), rng.normal(size=60)


@pytest.mark.parametrize("targets", [(), (1,), (2,)])
@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_each_call_gives_the_fit_so_far(rng, estimator, container, targets):
    X, y, w = rng.normal(2, 1, (60, 4)), rng.normal(size=(60, *targets)), rng.random(60)
    w[20:30] = 0
    found, held = clone(estimator), CONTAINERS[container]
    for start, stop in [(0, 10), (10, 11), (11, 20), (20, 30), (30, 60)]:
        found = pickle.loads(pickle.dumps(found))
        assert found.partial_fit(held(X[start:stop]), y[start:stop], w[start:stop]) is found
        expected = clone(estimator).fit(held(X[:stop]), y[:stop], w[:stop])
        names = [name for name in dir(expected) if name.endswith("_") and name[0] != "_"]
        assert [hasattr(found, name) for name in names] == [hasattr(expected, own) for own in names]
        for name in ("coef_", "intercept_", "rank_", "singular_", "n_iter_", "n_features_in_"):
            if hasattr(expected, name):
                rtol = 1e-6 if container == "float32" else 1e-10
                assert_allclose(getattr(found, name), getattr(expected, name), rtol, strict=True)
    assert_allclose(found.predict(held(X)), expected.predict(held(X)), 1e-5, strict=True)


@EACH_CLASS
def test_single_rows_of_timestamps(data, make):
    X, y = data[0] + 1.7e9, data[1]
    estimator = make()
    for at in range(60):
        estimator.partial_fit(X[at : at + 1], y[at : at + 1])
    assert Oracle(X, y).errors(estimator._model).keep_promise()


@EACH_CLASS
def test_it_starts_afresh_after_fit(data, make):
    X, y = data
    estimator = make().partial_fit(X, y).fit(X, y)
    with pytest.warns(UserWarning, match="starts afresh"):
        estimator.partial_fit(X[:20, :2], y[:20])
    estimator.partial_fit(X[20:30, :2], y[20:30])
    assert_allclose(estimator.coef_, make().fit(X[:30, :2], y[:30]).coef_)


def test_only_partial_fit_keeps_moments(rng):
    X, y = rng.normal(size=(200, 100)), rng.normal(size=200)
    estimator = Ridge().partial_fit(X, y)
    assert len(pickle.dumps(estimator)) > 8 * 100**2 > 10 * len(pickle.dumps(estimator.fit(X, y)))


@EACH_CLASS
def test_a_refused_chunk_changes_nothing(data, make):
    X, y = data
    estimator = make().partial_fit(X[:30], y[:30])
    for bad in [(np.nan * X, y), (X[:, :3], y), (X, np.c_[y, y]), (X, y, -y)]:
        with pytest.raises(ValueError, match=r"NaN|features|target|negative"):
            estimator.partial_fit(*bad)
    expected = make().partial_fit(X[:30], y[:30]).partial_fit(X[30:], y[30:])
    assert_array_equal(estimator.partial_fit(X[30:], y[30:]).coef_, expected.coef_)


def test_parameters_may_change_between_calls(data):
    (X, y), later = data, {"alpha": 9, "fit_intercept": False}
    estimator = Ridge().partial_fit(X[:30], y[:30]).set_params(**later).partial_fit(X[30:], y[30:])
    assert_allclose(estimator.coef_, Ridge(**later).fit(X, y).coef_)


def test_number_labels_go_by_position(data):
    X, y = data
    estimator = Ridge().partial_fit(pd.DataFrame(X[:30], columns=[5, 6, 7, 8]), y[:30])
    estimator.partial_fit(pd.DataFrame(X[30:], columns=[8, 7, 6, 5]), y[30:])
    assert_allclose(estimator.coef_, Ridge().fit(X, y).coef_)
