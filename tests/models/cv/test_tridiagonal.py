"""Folds of many columns, which take a tridiagonal reduction in place of a spectrum."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold

import fastreg
from fastreg._linalg.paths import svd_path
from fastreg._linalg.paths.tridiagonal_path import TridiagonalPath
from fastreg._models.cv import ridge_path
from tests.models.cv.test_selection import assert_honest, make_problem


@pytest.fixture
def few_columns_are_many(monkeypatch):
    monkeypatch.setattr(ridge_path, "_MAX_EASY_COLUMNS", 1)


@pytest.mark.parametrize("kind", ["plain", "badly scaled", "collinear", "dummies", "rare dummy"])
@pytest.mark.parametrize(
    ("standardize", "fit_intercept"), [(False, True), (True, True), (False, False)]
)
def test_no_spectrum_is_needed(
    few_columns_are_many, monkeypatch, rng, kind, standardize, fit_intercept
):
    monkeypatch.delattr(svd_path, "graded_svd")
    (X, y), weights = make_problem(kind, rng), rng.uniform(0.2, 3, 24)
    options = {"sample_weight": weights, "standardize": standardize, "fit_intercept": fit_intercept}
    selection = fastreg.fit_cv(X, y, alphas=[30, 0.1], cv=3, shuffle=False, **options)
    assert_honest(selection, X, y, KFold(3).split(X), 1e-10, **options)


@pytest.mark.parametrize("kind", ["collinear", "dummies", "rare dummy", "outlier"])
def test_hard_folds_still_take_one(few_columns_are_many, rng, kind):
    X, y = make_problem(kind, rng)
    selection = fastreg.fit_cv(X, y, alphas=[0, 1], cv=3, shuffle=False)
    assert_honest(selection, X, y, KFold(3).split(X))


def test_a_poor_reduction_is_noticed(few_columns_are_many, monkeypatch, rng):
    (X, y), solve = make_problem("plain", rng), TridiagonalPath._solve
    monkeypatch.setattr(TridiagonalPath, "_solve", lambda *own: 1.001 * solve(*own))
    selection = fastreg.fit_cv(X, y, alphas=[0, 1], cv=3, shuffle=False)
    assert_honest(selection, X, y, KFold(3).split(X), 1e-10)


def test_a_category_beside_large_numbers_has_the_grid_of_its_spectrum(monkeypatch, rng):
    x, codes = rng.normal(size=(3000, 3)), np.arange(3000) % 170
    y = x.sum(axis=1) + codes % 7 + rng.normal(size=3000)
    frame = pd.DataFrame(x * [30, 1e7, 1e-3], columns=list("abc"))
    frame["level"] = pd.Categorical(codes)
    with monkeypatch.context() as patch:
        patch.delattr(svd_path, "graded_svd")
        found = fastreg.fit_cv(frame, y, cv=3)
    monkeypatch.setattr(ridge_path, "_reduced", lambda *_: None)
    expected = fastreg.fit_cv(frame, y, cv=3)
    assert_allclose(found.alphas, expected.alphas, rtol=1e-9)
    assert_allclose(found.fold_errors, expected.fold_errors, rtol=1e-9)
