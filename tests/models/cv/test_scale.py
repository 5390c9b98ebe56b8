"""Cross-validation with many folds, too many errors to keep, and levels of a single row."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from sklearn import linear_model, model_selection

import fastreg
from fastreg._data.rows import Rows
from fastreg._linalg.underdetermined.row_products import RowProducts
from fastreg._models.cv import kfold, leave_one_out
from fastreg._models.cv.folds import read_folds
from fastreg.sklearn import RidgeCV
from tests.models.cv.test_selection import ALPHAS, assert_honest, make_problem
from tests.models.test_many_targets import peak_of


def test_folds_take_memory_in_proportion():
    rows = Rows.of(np.ones((8000, 1)), np.ones((8000, 1)))
    assert peak_of(lambda: read_folds(4000, rows, 0)) < 4000 * 500


def test_many_folds_take_a_few_additions_each(monkeypatch, rng):
    X, y = make_problem("plain", rng, 120)
    added, total_of = [], kfold.total_of
    monkeypatch.setattr(kfold, "total_of", lambda own: added.append(len(own) - 1) or total_of(own))
    selection = fastreg.fit_cv(X, y, alphas=[0, 3], cv=60, shuffle=False)
    assert sum(added) < 10 * 60
    assert_honest(selection, X, y, model_selection.KFold(60).split(X))


@pytest.mark.parametrize("kind", ["plain", "wide"])
def test_folds_of_one_row_keep_their_order(rng, kind):
    (X, y), labels = make_problem(kind, rng), rng.permutation(24)
    weights = rng.uniform(0.2, 3, 24) * (np.arange(24) != 2)
    selection = fastreg.fit_cv(X, y, alphas=ALPHAS, cv=labels, sample_weight=weights)
    X, y, labels, weights = (own[weights > 0] for own in (X, y, labels, weights))
    splits = model_selection.LeaveOneGroupOut().split(X, groups=labels)
    assert_honest(selection, X, y, splits, sample_weight=weights)


@pytest.mark.parametrize(
    ("backend", "fit_intercept", "is_sparse"),
    [("blas", False, False), ("cpu", True, False), ("blas", True, True)],
)
def test_levels_of_one_row_are_not_refitted(monkeypatch, backend, rng, fit_intercept, is_sparse):
    levels = np.r_[np.arange(5), np.arange(19) % 3 + 5, 0]
    X, y = np.c_[rng.normal(size=25), 3 * np.eye(8)[levels]], rng.normal(size=(25, 2))
    weights, alphas = np.r_[rng.uniform(0.2, 3, 24), 0], [0, 1e-9, 50]
    monkeypatch.delattr(leave_one_out, "kfold_errors")
    options = {"cv": "loo", "alphas": alphas, "fit_intercept": fit_intercept, "backend": backend}
    selection = fastreg.fit_cv(
        csr_array(X) if is_sparse else X, y, sample_weight=weights, **options
    )
    splits = model_selection.LeaveOneOut().split(X[:24])
    options = {"sample_weight": weights[:24], "fit_intercept": fit_intercept}
    assert_honest(selection, X[:24], y[:24], splits, **options)


def test_standardize_does_not_change_the_unpenalised_errors_of_lone_rows(rng):
    levels = np.r_[0, 1, 2, np.arange(21) % 2 + 3]
    X, y = np.c_[rng.normal(size=24), np.eye(5)[levels]], rng.normal(size=24)
    selection = fastreg.fit_cv(X, y, alphas=[0], cv="loo", standardize=True)
    assert_honest(selection, X, y, model_selection.LeaveOneOut().split(X), standardize=True)


def test_a_row_that_is_only_nearly_alone_is_refitted(rng):
    X, y = make_problem("rare dummy", rng)
    X[12, 1] = 1e-9
    selection = fastreg.fit_cv(X, y, alphas=[0, 1e-18], cv="loo")
    assert_honest(selection, X, y, model_selection.LeaveOneOut().split(X))


def test_empty_columns_of_a_sparse_x_are_not_multiplied(monkeypatch, rng):
    X = csr_array((rng.random(200), (np.arange(200) % 20, rng.choice(10**5, 200))), (20, 10**5))
    y, widths, rmatvec = rng.normal(size=20), [], RowProducts.rmatvec
    monkeypatch.setattr(
        RowProducts, "rmatvec", lambda own, x, v: widths.append(x.shape[1]) or rmatvec(own, x, v)
    )
    selection = fastreg.fit_cv(X, y, alphas=[0.1, 1], cv="loo")
    assert max(widths) <= 200
    peer = linear_model.RidgeCV([0.1, 1], store_cv_results=True).fit(X, y)
    assert_allclose(selection.fold_errors, peer.cv_results_)


class TestTooManyErrors:
    alphas = np.geomspace(1e-6, 1e3, 300)

    @pytest.mark.parametrize("kind", ["rare dummy", "outlier", "wide"])
    @pytest.mark.parametrize("per_target", [False, True])
    def test_the_rest_is_given(self, monkeypatch, rng, kind, per_target):
        X, y = make_problem(kind, rng)
        options = {"alphas": self.alphas, "cv": "loo", "rule": "1se", "per_target": per_target}
        options |= {"features": [None, fastreg.Polynomial(1)], "sample_weight": rng.random(24)}
        expected = fastreg.fit_cv(X, y, **options)
        monkeypatch.setenv("FASTREG_MAX_BYTES", str(expected.fold_errors.nbytes - 1))
        selection = fastreg.fit_cv(X, y, **options)
        assert selection.fold_errors is None
        assert_allclose(selection.validation_error, expected.validation_error, rtol=1e-13)
        assert repr(selection) == repr(expected)

    def test_it_saves_and_plots(self, monkeypatch, rng, tmp_path):
        monkeypatch.setenv("FASTREG_MAX_BYTES", "50000")
        selection = fastreg.fit_cv(*make_problem("plain", rng), alphas=self.alphas, cv="loo")
        selection.save(tmp_path / "selection.npz")
        for again in (
            fastreg.load(tmp_path / "selection.npz"),
            pickle.loads(pickle.dumps(selection)),
        ):
            assert again.fold_errors is None
            assert repr(again) == repr(selection)
            ax = again.plot()
            assert_allclose(ax.lines[1].get_ydata(), selection.validation_error.sum(axis=1))
            plt.close(ax.figure)

    def test_other_folds_are_refused(self, monkeypatch, rng):
        monkeypatch.setenv("FASTREG_MAX_BYTES", "50000")
        with pytest.raises(ValueError, match="fewer alphas or folds"):
            fastreg.fit_cv(*make_problem("plain", rng), alphas=self.alphas, cv=12)

    def test_ridge_cv_keeps_them_only_if_asked(self, monkeypatch, rng):
        X, y = make_problem("plain", rng, 20_000)
        RidgeCV().fit(X, y)
        assert peak_of(lambda: RidgeCV(self.alphas).fit(X, y)) < y.nbytes * len(self.alphas) / 4
        monkeypatch.setenv("FASTREG_MAX_BYTES", "1e6")
        with pytest.raises(ValueError, match="store_cv_results=False"):
            RidgeCV(self.alphas, store_cv_results=True).fit(X, y)
