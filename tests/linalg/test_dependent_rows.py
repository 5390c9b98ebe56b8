"""Wide problems with dependent rows, against the column basis, which works in double-double."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from sklearn.model_selection import KFold

import fastreg
from fastreg._linalg.underdetermined import svd_path
from tests.models.cv.test_selection import assert_honest

M, N = 24, 200


def dependent_rows(kind, rng):
    X = rng.normal(size=(M, N))
    if kind == "mean":
        X[7] = (X[3] + X[20]) / 2
    elif kind == "pivot and repeats":
        X[0], X[9], X[11] = (X[1] + X[2] + X[3]) / 3, X[8], X[8]
    elif kind == "low rank":
        X = X[:, :6] @ X[:6]
    elif kind == "integers":
        X = rng.integers(-9, 9, (M, N)) + 10**6
        X[5] = 3 * X[6] - 2 * X[7]
    elif kind == "sparse":
        X *= rng.random((M, N)) < 0.1
        X[4], X[5], X[6] = 0, X[7] / 2, X[8] + X[9] - X[10]
    return X


KINDS = ["mean", "pivot and repeats", "low rank", "integers", "sparse"]


def assert_same_fit(model, expected):
    assert model.rank == expected.rank
    errors = np.linalg.norm(model.coef - expected.coef, axis=0)
    assert (errors <= 1e-10 * np.linalg.norm(expected.coef, axis=0)).all()
    assert_allclose(model.rss, expected.rss, rtol=1e-8, atol=1e-20 + 1e-12 * expected.rss.max())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_they_stay_in_the_dual_form(backend, rng, kind, fit_intercept):
    X, y = dependent_rows(kind, rng), rng.normal(size=(M, 3))
    X = X - 10**6 * (kind == "integers" and not fit_intercept)
    y[:, 1] = (X - X[0] * fit_intercept) @ rng.normal(size=N)
    weights = rng.uniform(0.2, 3, M) * (np.arange(M) != 15)
    options = {"alpha": [0, 0, 2], "sample_weight": weights, "fit_intercept": fit_intercept}
    model = fastreg.fit(csr_array(X) if kind == "sparse" else X, y, backend=backend, **options)
    expected = fastreg.fit(X, y, precision="extended", **options)
    assert model.solver.startswith("dual")
    assert model.rank < M - 1 - fit_intercept
    assert_same_fit(model, expected)
    assert_allclose(model.predict(X), expected.predict(X), atol=1e-9 * np.abs(y).max())


@pytest.mark.parametrize("kind", ["nearly", "in one small column", "beside a huge row"])
@pytest.mark.filterwarnings("ignore::fastreg.AccuracyWarning")
def test_rows_that_only_look_dependent_are_kept(rng, kind):
    X, y = dependent_rows("mean", rng), rng.normal(size=(M, 1))
    if kind == "nearly":
        X[7] += 1e-11 * rng.normal(size=N)
    elif kind == "in one small column":
        X[:, 0] = 1e-18 * rng.normal(size=M)
    else:
        X[7], X[0] = rng.normal(size=N), 1e9 * X[0]
        X = X.astype("f4")
    model = fastreg.fit(X, y)
    assert model.solver.startswith("column basis")
    assert_same_fit(model, fastreg.fit(X, y, precision="extended"))


@pytest.mark.parametrize("kind", ["independent", "mean", "low rank", "sparse"])
@pytest.mark.parametrize("cv", [3, "loo"])
def test_cross_validation_takes_no_qr(monkeypatch, rng, kind, cv):
    X, y = dependent_rows(kind, rng), rng.normal(size=(M, 2))
    monkeypatch.delattr(svd_path, "compress")
    weights = rng.uniform(0.2, 3, M)
    given = csr_array(X) if kind == "sparse" else X
    options = {"alphas": [0, 30], "cv": cv, "shuffle": False, "sample_weight": weights}
    selection = fastreg.fit_cv(given, y, **options)
    assert_honest(selection, X, y, KFold(M if cv == "loo" else cv).split(X), sample_weight=weights)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_penalty_does_not_hide_a_repeated_row(fit_intercept):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(45, 50)), rng.normal(size=45)
        X[3] = X[1]
        fit = fastreg.fit(X, y, alpha=1e-4, fit_intercept=fit_intercept)
        assert fit.rank == 44 - fit_intercept
