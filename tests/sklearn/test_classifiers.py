"""The ridge classifiers, against scikit-learn's."""

from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.metrics import get_scorer
from sklearn.model_selection import GroupKFold, LeaveOneOut, cross_val_predict

import fastreg
import fastreg.sklearn as ours
from tests.sklearn.comparing import VERSION, assert_same_attributes

ALPHAS = [1000, 0.1, 10]
LABELS = {
    "binary": lambda scores: scores[:, 0] > 0.4,
    "text": lambda scores: np.array(["pear", "fig", "plum"])[scores.argmax(axis=1)],
    "multilabel": lambda scores: (scores > 0.2).astype(int),
}


def data(rng, kind, n=4):
    X = rng.normal(size=(45, n))
    return X, LABELS[kind](X[:, :3] + 0.5 * rng.normal(size=(45, 3)))


def compare(name, options, X, y, weights=None, **params):
    found, expected = (
        getattr(own, name)(**options).fit(X, y, weights, **params) for own in (ours, linear_model)
    )
    assert_same_attributes(found, expected, 1e-8, 1e-10, but=["n_iter_", "solver_"])
    assert_allclose(found.decision_function(X), expected.decision_function(X), 1e-8, strict=True)
    assert_array_equal(found.predict(X), expected.predict(X), strict=True)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("RidgeClassifier", {"alpha": 3}),
        ("RidgeClassifier", {"class_weight": "balanced", "fit_intercept": False}),
        ("RidgeClassifierCV", {"alphas": ALPHAS, "store_cv_results": True}),
        ("RidgeClassifierCV", {"alphas": ALPHAS, "class_weight": "balanced", "cv": 3}),
        ("RidgeClassifierCV", {"alphas": ALPHAS, "cv": 2, "scoring": "f1_macro"}),
    ],
)
@pytest.mark.parametrize("kind", LABELS)
@pytest.mark.parametrize(("n", "is_weighted"), [(4, False), (60, True)])
def test_the_same_results(rng, name, options, kind, n, is_weighted):
    if VERSION < (1, 7) and "cv" in options and (is_weighted or "class_weight" in options):
        pytest.skip("This scikit-learn leaves weights out of the folds' scores.")
    compare(name, options, *data(rng, kind, n), rng.random(45) + 0.5 if is_weighted else None)


def test_a_scorer_and_weights_by_class(rng):
    options = {"scoring": "accuracy", "class_weight": {"fig": 4}, "store_cv_results": True}
    compare("RidgeClassifierCV", {"alphas": ALPHAS, **options}, *data(rng, "text"), 2.0)


@pytest.mark.parametrize("kind", ["binary", "multilabel"])
@pytest.mark.parametrize("scoring", ["accuracy", "roc_auc"])
def test_single_rows_are_scored_against_their_own_labels(rng, kind, scoring):
    X, y = data(rng, kind)
    method = "predict" if scoring == "accuracy" else "decision_function"
    made = cross_val_predict(linear_model.Ridge(), X, 2.0 * y - 1, cv=LeaveOneOut())
    wanted = get_scorer(scoring)._score_func(y, made > 0 if method == "predict" else made)
    found = ours.RidgeClassifierCV([1], scoring=scoring).fit(X, y).best_score_
    assert found == pytest.approx(wanted)


def test_groups_are_routed_to_the_splitter(rng):
    with sklearn.config_context(enable_metadata_routing=True):
        options, groups = {"alphas": ALPHAS, "cv": GroupKFold(3)}, np.arange(45) % 3
        compare("RidgeClassifierCV", options, *data(rng, "text"), rng.random(45), groups=groups)


@pytest.mark.parametrize("form", [pd.DataFrame, sparse.coo_array])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_folds_that_lack_a_class_or_repeat_rows(rng, form, fit_intercept):
    X, y = data(rng, "text")
    splits = [
        (np.flatnonzero(y != "fig"), np.arange(45)),
        (rng.integers(30, size=50), np.arange(30, 45)),
    ]
    options = {"alphas": np.geomspace(300, 0.1, 25), "cv": splits, "fit_intercept": fit_intercept}
    found = ours.RidgeClassifierCV(**options).fit(form(X), y)
    expected = linear_model.RidgeClassifierCV(**options).fit(X, y)
    assert_same_attributes(found, expected, 1e-8, 1e-10)


def test_folds_take_one_fit_for_all_alphas(rng, monkeypatch):
    calls = Mock(wraps=fastreg.fit)
    monkeypatch.setattr("fastreg.sklearn._classifiers.fit", calls)
    ours.RidgeClassifierCV(ALPHAS, cv=4).fit(*data(rng, "text"))
    assert calls.call_count == 4


def test_positive(rng):
    X, y = data(rng, "text")
    found = ours.RidgeClassifier(positive=True).fit(X, y)
    expected = linear_model.RidgeClassifier(positive=True, tol=1e-12).fit(X, y)
    assert_same_attributes(found, expected, 1e-5, 1e-7, but=["n_iter_"])
    assert (found.coef_ == 0).any()


@pytest.mark.parametrize("name", ["RidgeClassifier", "RidgeClassifierCV"])
@pytest.mark.parametrize("form", [pd.DataFrame, sparse.csr_array])
def test_frames_sparse_input_and_float32(rng, name, form):
    X, y = data(rng, "text")
    X, labels = X.astype("f4"), pd.Series(y, np.arange(45)[::-1], "category")
    found = getattr(ours, name)(class_weight="balanced").fit(form(X), labels)
    expected = getattr(linear_model, name)(class_weight="balanced").fit(X, y)
    scores = found.decision_function(form(X))
    assert_allclose(scores, expected.decision_function(X).astype("f4"), atol=1e-5, strict=True)
    assert found.predict(form(X)).tolist() == expected.predict(X).tolist()


@pytest.mark.parametrize("code", [lambda y: y > 0, lambda y: 2.0 * y - 1])
def test_other_codes_for_several_labels(rng, code):
    X, y = data(rng, "multilabel")
    assert_array_equal(*(ours.RidgeClassifier().fit(X, own).coef_ for own in (code(y), y)))


def test_sparse_labels_give_sparse_predictions(rng):
    X, y = data(rng, "multilabel")
    found = ours.RidgeClassifier().fit(X, sparse.csr_array(y)).predict(X)
    assert_array_equal(found.toarray(), linear_model.RidgeClassifier().fit(X, y).predict(X))
