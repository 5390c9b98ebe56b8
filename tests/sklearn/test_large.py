"""The estimators keep little, and take the cheaper solver."""

import pickle

import numpy as np
import pytest

import fastreg
import fastreg.sklearn
from fastreg._models.cv import fit as cv_fit
from fastreg._models.linear import solving
from tests.linalg.test_iterative import word_counts


@pytest.mark.parametrize(
    "name", ["Ridge", "RidgeCV", "RidgeClassifier", "RidgeClassifierCV", "Lasso"]
)
def test_a_pickle_grows_only_with_the_features(rng, name):
    X, y = rng.normal(size=(400, 200)), rng.integers(2, size=400)
    estimator = getattr(fastreg.sklearn, name)().fit(X, y)
    pickled = pickle.dumps(estimator)
    assert len(pickled) < 5 * estimator.coef_.nbytes
    np.testing.assert_array_equal(pickle.loads(pickled).predict(X), estimator.predict(X))


def test_ridge_iterates_on_many_sparse_columns(rng):
    X, y = word_counts(rng, 6000, 3000), rng.normal(size=6000)
    ridge = fastreg.sklearn.Ridge().fit(X, y)
    assert (ridge._model.solver, ridge.solver_) == ("conjugate gradients", "cholesky")
    assert np.abs(X.T @ (y - ridge.predict(X)) - ridge.coef_).max() < 1e-7
    assert fastreg.sklearn.Ridge().fit(X[:, :100], y)._model.solver == "cholesky"


def test_ridge_factors_after_all_if_steps_cost_more(rng, monkeypatch):
    monkeypatch.setattr(solving, "affordable_steps", lambda *_: 3)
    monkeypatch.setattr(solving, "LEAST_USEFUL_STEPS", 1)
    X, y = word_counts(rng, 500, 50), rng.normal(size=500)
    found = fastreg.sklearn.Ridge().fit(X, y).coef_
    np.testing.assert_array_equal(found, fastreg.fit(X, y, alpha=1).coef)


@pytest.mark.parametrize("steps", [2, 10_000])
def test_ridge_cv_gives_the_same_by_either_solver(rng, monkeypatch, steps):
    X, y = word_counts(rng, 500, 50), rng.normal(size=500)
    direct = fastreg.sklearn.RidgeCV([1, 100, 1e4], cv=3).fit(X, y)
    monkeypatch.setattr(solving, "LEAST_USEFUL_STEPS", 1)
    for module in (solving, cv_fit):
        monkeypatch.setattr(module, "affordable_steps", lambda *_: steps)
    found = fastreg.sklearn.RidgeCV([1, 100, 1e4], cv=3).fit(X, y)
    assert (found._model.rank is None) == (steps > 2)
    assert (found.alpha_, found.best_score_) == (direct.alpha_, pytest.approx(direct.best_score_))
    np.testing.assert_allclose(found.coef_, direct.coef_, atol=1e-10)
