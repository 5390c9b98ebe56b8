"""Cross-validation of the lasso, against a fit of each fold."""

import numpy as np
import pytest
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LassoCV
from sklearn.model_selection import KFold, LeaveOneOut, TimeSeriesSplit

import fastreg
from tests.models.lasso.test_lasso import passes, sparse_truth  # noqa: F401

ALPHAS = [0.03, 1.0, 0.2]


def errors_by_refits(X, Y, splits, weights, **options):
    def error(train, test, alpha):
        fit = {"alpha": alpha, "sample_weight": weights[train], **options}
        squares = (fastreg.fit_lasso(X[train], Y[train], **fit).predict(X[test]) - Y[test]) ** 2
        return np.average(squares, 0, weights[test])

    return np.array([[error(*split, alpha) for alpha in ALPHAS] for split in splits])


@pytest.mark.parametrize("shape", [(36, 5), (18, 30), (18, 410)], ids=str)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"standardize": True, "l1_ratio": 0.5},
        {"fit_intercept": False, "bounds": (0, 1)},
    ],
    ids=str,
)
def test_errors_are_those_of_a_fit_of_each_fold(rng, shape, options, backend):
    X, Y = sparse_truth(rng, *shape, p=(2,))
    weights = rng.uniform(0.5, 2, len(X))
    options = options | {"penalty_factor": np.arange(shape[1]) % 7 * 0.3 + (shape[1] > 5)}
    splits, shared = list(TimeSeriesSplit(2).split(X)), {"sample_weight": weights, **options}
    found = fastreg.fit_lasso_cv(X, Y, alphas=ALPHAS, cv=splits, backend=backend, **shared)
    expected = errors_by_refits(X, Y, splits, weights, **options)
    np.testing.assert_allclose(found.fold_errors, expected, rtol=1e-8)
    models = [fastreg.fit_lasso(X, Y, alpha=alpha, **shared) for alpha in ALPHAS]
    np.testing.assert_allclose(found.train_error, [own.rss / weights.sum() for own in models])
    best = models[found.validation_error.sum(axis=1).argmin()]
    assert isinstance(found.model, fastreg.LassoFit)
    np.testing.assert_allclose(found.model.coef, best.coef, atol=1e-11)


def test_leaving_one_out_is_a_fold_for_each_row(rng):
    X, y = sparse_truth(rng, 14, 4)
    expected = errors_by_refits(X, y, LeaveOneOut().split(X), np.ones(14), standardize=True)
    spoiled = np.r_[X, [[np.nan] * 4]], np.append(y, 1)
    options = {"alphas": ALPHAS, "standardize": True, "missing": "drop"}
    found = fastreg.fit_lasso_cv(*spoiled, cv="loo", **options)
    np.testing.assert_allclose(found.fold_errors, expected)
    assert found.model.n_dropped == 1


def test_the_diabetes_data_as_scikit_learn_has_it():
    X, y = load_diabetes(return_X_y=True)
    found = fastreg.fit_lasso_cv(X, y, cv=2, shuffle=False)
    peer = LassoCV(cv=2, tol=1e-13, max_iter=10**6).fit(X, y)
    np.testing.assert_allclose(found.alphas, peer.alphas_)
    np.testing.assert_allclose(found.fold_errors, peer.mse_path_.T, rtol=1e-8)
    assert found.model.alpha == pytest.approx(peer.alpha_)
    simpler = fastreg.fit_lasso_cv(X, y, rule="1se").model
    assert 2 < simpler.n_nonzero < found.model.n_nonzero


def test_each_target_can_have_its_alpha(rng):
    X, y = sparse_truth(rng, 100, 6)
    Y = np.c_[y, rng.normal(size=100)]
    found = fastreg.fit_lasso_cv(X, Y, per_target=True)
    alone = [fastreg.fit_lasso_cv(X, own, alphas=found.alphas).model for own in Y.T]
    assert found.model.alpha.tolist() == [own.alpha for own in alone]
    assert alone[0].alpha < alone[1].alpha
    np.testing.assert_allclose(found.model.coef.T, [own.coef for own in alone], atol=1e-12)


def test_maps_are_compared_and_landmarks_come_from_the_training_rows(rng):
    X = rng.normal(size=(60, 2))
    y, maps = np.sin(2 * X[:, 0]), [None, fastreg.Nystroem(12, gamma=0.5)]
    found = fastreg.fit_lasso_cv(X, y, alphas=ALPHAS, features=maps, cv=KFold(3))
    expected = errors_by_refits(X, y, KFold(3).split(X), np.ones(60), features=maps[1])
    np.testing.assert_allclose(found.fold_errors[:, 1], expected, rtol=1e-6)


def test_folds_of_hard_columns_keep_their_digits(rng):
    X = rng.normal(size=(60, 1)) + 1e-7 * rng.normal(size=(60, 3))
    y = X @ [1e7, -1e7, 0] + rng.normal(size=60)
    X *= 1e9  # So that the alphas are faint enough to let all columns in.
    found = fastreg.fit_lasso_cv(X, y, alphas=ALPHAS, cv=KFold(3))
    expected = errors_by_refits(X, y, KFold(3).split(X), np.ones(60))
    assert found.model.n_nonzero == 3
    np.testing.assert_allclose(found.fold_errors, expected, rtol=1e-6)


def test_tall_data_is_read_once(rng, passes):  # noqa: F811
    fastreg.fit_lasso_cv(*sparse_truth(rng, 3000, 20))
    assert passes == [20] * 5  # A fifth of the rows each.


def test_a_best_alpha_at_the_end_of_the_default_grid_asks_for_smaller_ones(rng):
    X = rng.normal(size=(50, 3))
    assert "try smaller ones" in fastreg.fit_lasso_cv(X, X @ [1, 2, 3]).diagnosis


def test_the_diagnosis_tells_a_target_below_the_grid_from_one_that_nothing_explains(rng):
    X, y = sparse_truth(rng, 60, 5)
    Y = np.c_[y, 1e-6 * y, np.ones(60)]
    lines = fastreg.fit_lasso_cv(X, Y, per_target=True).diagnosis.splitlines()
    assert ["of larger scale: try smaller ones" in line for line in lines] == [False, True, False]
    assert "no feature helps" not in lines[1]
    assert "no feature helps" in fastreg.fit_lasso_cv(X, Y[:, 2]).diagnosis


def test_the_diagnosis_advises_no_alphas_above_the_top(rng):
    X = np.tile([[-1.0], [1.0]], (10, 1))
    y = np.r_[X[:10, 0], -0.9 * X[10:, 0]]
    options = {"cv": 2, "shuffle": False}
    assert "no feature helps" in fastreg.fit_lasso_cv(X, y, alphas=[1e-3, 9], **options).diagnosis
    assert "try larger" in fastreg.fit_lasso_cv(X, y, alphas=[1e-3, 1e-2], **options).diagnosis
    assert "try smaller" in fastreg.fit_lasso_cv(X, y, alphas=[8, 9], **options).diagnosis


@pytest.mark.parametrize("call", [fastreg.fit_cv, fastreg.fit_lasso_cv])
def test_factors_that_suit_no_search(rng, call):
    X, y = sparse_truth(rng, 30, 4)
    assert "alpha has no effect" in call(X, y, alphas=[1, 2], penalty_factor=0).diagnosis
    with pytest.raises(ValueError, match="make a call for each map"):
        call(X, y, features=[None, fastreg.Polynomial(2)], penalty_factor=[0, 1, 1, 1])
