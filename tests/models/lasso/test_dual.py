"""Penalised fits with more free columns than rows, which are solved on the dual."""

from unittest import mock

import numpy as np
import pytest

import fastreg
from fastreg._linalg.lasso import on_gram, working_set
from tests import lasso_sweep
from tests.lasso_oracle import LassoOracle
from tests.oracle import Errors


def wide_problem(seed):
    rng, m, n = np.random.default_rng(seed), 5, 16
    X = rng.normal(size=(m, n)) * 10 ** rng.uniform(0, rng.choice([0, 3, 8]), n)
    X = X + rng.choice([0, 1e3, 1e9]) * rng.normal(size=n)
    X = [X, (100 * X).astype(np.int64), X * 1e-120][seed % 3]
    X[:, 3] = X[0, 3]
    y, spread = rng.normal(rng.choice([0, 1e6]), size=(m, 1)), np.ptp(X, axis=0).mean()
    options = {
        "sample_weight": rng.choice([0, 1, 2, 30], m, replace=True, p=[0.1, 0.3, 0.3, 0.3])
        + np.eye(m)[0],
        "fit_intercept": bool(rng.random() < 0.7),
        "standardize": bool(rng.random() < 0.3),
        "penalty_factor": rng.choice([0.3, 1, 20], n),
        "bounds": [(0, None), (-0.1 / spread, 0.2 / spread), (0.001 / spread, None)][seed // 3 % 3],
    }
    unit = 1.0 if options["standardize"] else spread
    l1_ratio = rng.choice([0, 0.01]) / max(unit, 1) * min(unit, 1)
    return X, y, unit**2 * 10 ** rng.uniform(-16, 0), l1_ratio, options


@pytest.mark.parametrize("seed", range(9))
def test_it_keeps_the_promise(seed):
    X, y, alpha, l1_ratio, options = wide_problem(seed)
    model = lasso_sweep._by_working_sets(X, y, alpha=alpha, l1_ratio=l1_ratio, **options)
    found = model.coef[:, 0], model.intercept[0], model.r2[0], model.rss[0]
    oracle = LassoOracle(X, y, l1_ratio, **options)
    assert Errors(*oracle.errors_at(alpha, 0, *found)).keep_promise()
    np.testing.assert_array_equal(found[0] == 0, oracle.coef == 0)


@pytest.mark.parametrize(("m", "n"), [(30, 1000), (10, 100)])
@pytest.mark.parametrize(
    ("call", "options"),
    [
        (fastreg.fit, {"bounds": (0, None)}),
        (fastreg.fit_lasso, {"l1_ratio": 0}),
        (fastreg.fit_lasso, {"l1_ratio": 1e-9}),
    ],
)
def test_a_tiny_ridge_needs_no_active_set_in_double_double(rng, m, n, call, options):
    X, y = 1e6 * rng.normal(size=(m, n)), rng.normal(size=m)
    with mock.patch.object(on_gram, "ExtendedActiveSet", side_effect=AssertionError):
        model = call(X, y, alpha=1, **options)
    # The penalty's gradient is in the span of the rows on the free columns, and above it elsewhere.
    l1_ratio, is_free, X = options.get("l1_ratio", 0), model.coef != 0, X - X.mean(axis=0)
    slopes = (1 - l1_ratio) * model.coef + l1_ratio * np.sign(model.coef)
    products = np.linalg.lstsq(X[:, is_free].T, slopes[is_free], rcond=1e-10)[0] @ X
    np.testing.assert_allclose(products[is_free], slopes[is_free], atol=1e-11 * slopes.max())
    assert (products[~is_free] <= l1_ratio).all()
    np.testing.assert_allclose(model.predict(X) - model.intercept, y - y.mean(), atol=1e-9)


def test_a_bounded_ridge_needs_no_gram_matrix_of_its_free_columns(rng, monkeypatch):
    X, y = rng.normal(size=(20, 1200)), rng.normal(size=20)
    monkeypatch.setenv("FASTREG_MAX_BYTES", "2e6")
    coef = fastreg.fit(X, y, alpha=3, bounds=(0, None), fit_intercept=False).coef
    np.testing.assert_allclose(3 * coef, np.maximum((y - X @ coef) @ X, 0), atol=1e-12)
    monkeypatch.setenv("FASTREG_MAX_BYTES", "2e5")
    with pytest.raises(ValueError, match="Use fewer columns"):
        fastreg.fit(X, y, alpha=3, bounds=(0, None))


@pytest.mark.parametrize("call", [fastreg.fit_lasso, fastreg.fit])
def test_controls_that_fit_perfectly_end_the_search(rng, call):
    X = rng.integers(-9, 9, (30, 900))
    options = {"penalty_factor": np.arange(900) > 2, "bounds": (0, None), "alpha": 1e-20}
    with mock.patch.object(working_set, "_with_best", wraps=working_set._with_best) as growing:
        coef = call(X, X[:, :3] @ [1, 2, 3], **options).coef
    np.testing.assert_allclose(coef, np.r_[1, 2, 3, np.zeros(897)], atol=1e-14)
    assert growing.call_count <= 2
