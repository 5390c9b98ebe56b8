"""`fit_cv` by conjugate gradients gives the errors of the direct solver."""

import numpy as np
import pytest
from sklearn.model_selection import TimeSeriesSplit

import fastreg
from fastreg._linalg.iterative import solve
from tests.linalg.test_iterative import passes, word_counts  # noqa: F401


@pytest.mark.parametrize("shape", [(90, 8), (18, 50)])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"standardize": True, "per_target": True, "rule": "1se"},
        {"fit_intercept": False, "cv": TimeSeriesSplit(2)},
        {"features": [None, fastreg.Nystroem(4)], "alphas": [3, 0.5]},
    ],
)
def test_it_gives_the_direct_errors(rng, shape, options):
    X, weights = rng.normal(2, 1, shape), 1e40 * rng.integers(0, 6, shape[0])
    y = X[:, :2] + rng.normal(size=(len(X), 2))
    options = {"alphas": [3, 0, 500], "cv": 3, "sample_weight": weights} | options
    options["alphas"] = np.multiply(options["alphas"], 1e40)
    found, exact = (fastreg.fit_cv(X, y, solver=own, **options) for own in ("iterative", "direct"))
    for name in ("fold_errors", "validation_error", "train_error"):
        np.testing.assert_allclose(getattr(found, name), getattr(exact, name), 1e-7, 1e-20)
    np.testing.assert_allclose(found.model.coef, exact.model.coef, atol=1e-9)
    assert found.model.rank is None


def test_the_default_grid_holds_the_best_alpha(rng):
    X = word_counts(rng, 400, 60)
    y = X @ rng.normal(size=60) + 3 * rng.normal(size=400)
    found, exact = (fastreg.fit_cv(X, y, cv=2, solver=own) for own in ("iterative", "direct"))
    assert found.alphas.min() < found.model.alpha < found.alphas.max()
    assert found.validation_error.min() == pytest.approx(exact.validation_error.min(), rel=0.02)


@pytest.mark.parametrize("standardize", [False, True])
def test_the_default_grid_reaches_what_correlated_columns_differ_by(rng, standardize):
    Z = rng.normal(size=(100, 6))
    X, y = (Z[:, :1] + 0.01 * Z) * np.arange(1, 7), Z[:, 1] + 0.3 * rng.normal(size=100)
    found, exact = (
        fastreg.fit_cv(X, y, cv=2, standardize=standardize, solver=own)
        for own in ("iterative", "direct")
    )
    assert found.validation_error.min() == pytest.approx(exact.validation_error.min(), rel=0.02)


def test_a_fit_starts_from_that_of_the_last_alpha(rng, passes):  # noqa: F811
    X, y, counts = word_counts(rng, 400, 200), rng.normal(size=400), []
    for alphas in [30], [30, 30 * (1 + 1e-8)]:
        passes.clear()
        fastreg.fit_cv(X, y, alphas=alphas, cv=2, solver="iterative")
        counts.append(len(passes))
    assert counts[1] < 1.5 * counts[0]  # From scratch it would be twice.


@pytest.mark.parametrize("per_target", [False, True])
def test_the_chosen_fit_is_that_of_the_training_errors(rng, monkeypatch, per_target):
    X = rng.normal(5, 1, (60, 6))
    y = np.c_[rng.normal(size=60), X.sum(axis=1), rng.normal(size=60)]
    options = {"alphas": [1e-3, 1e3], "cv": 2, "per_target": per_target}
    exact = fastreg.fit_cv(X, y, **options).model
    monkeypatch.setattr(solve, "solve_iteratively", None)
    model = fastreg.fit_cv(X, y, solver="iterative", **options).model
    assert len(np.unique(model.alpha)) == 1 + per_target
    np.testing.assert_allclose(model.predict(X), exact.predict(X), atol=1e-9)
    np.testing.assert_allclose(model.rss, exact.rss, rtol=1e-8)


def test_auto_iterates_where_the_folds_would_be_refused(rng, monkeypatch):
    X, y = rng.normal(size=(400, 100)), rng.normal(size=400)
    exact = fastreg.fit_cv(X, y, alphas=[1, 100])
    monkeypatch.setenv("FASTREG_MAX_BYTES", "2e5")
    found = fastreg.fit_cv(X, y, alphas=[1, 100])
    np.testing.assert_allclose(found.fold_errors, exact.fold_errors, rtol=1e-8)
    assert found.model.rank == 100  # One Gram matrix is within the limit.
    with pytest.raises(ValueError, match="FASTREG_MAX_BYTES"):
        fastreg.fit_cv(X, y, alphas=[1, 100], solver="direct")


@pytest.mark.parametrize("cv", ["loo", 5])
def test_leaving_out_single_rows_is_refused(cv):
    with pytest.raises(ValueError, match="Leave-one-out needs the direct solver"):
        fastreg.fit_cv(np.arange(5), np.ones(5), cv=cv, solver="iterative")
