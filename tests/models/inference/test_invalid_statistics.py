"""A statistic that does not exist is NaN with a note, and one that exists is not refused."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import fastreg


def words_of(summary):
    return " ".join(repr(summary).split())


@pytest.mark.parametrize("repeats", [1, 3000])
@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (1e6, 1), (0, 1e-90), (-3, 1e90)])
def test_cluster_scores_that_are_0_by_construction(backend, repeats, offset, scale):
    x, y = np.tile([[0, 0, 0, 1, 1, 1], [0.1, 0.7, 0.3, 0.2, 0.9, 0.4]], repeats)
    X, y = (x + offset) * scale, (y + offset * x) * scale
    summary = fastreg.fit(X, y, backend=backend).summary(X, y, cov="cluster", clusters=x)
    for values in (
        summary.stderr,
        summary.pvalues,
        summary.cov,
        summary.conf_int(),
        summary.fvalue,
    ):
        assert np.isnan(values).all()
    assert "0 by construction" in words_of(summary)


@pytest.mark.parametrize("options", [{"cov": "HC0"}, {"cov": "HC1"}, {"cov": "HAC", "lags": 2}])
def test_a_level_with_one_row_has_no_robust_error(rng, options):
    level, y = np.r_[0, np.arange(40) % 2 + 1], rng.normal(size=41)
    X = np.eye(3)[level][:, 1:]
    summary = fastreg.fit(X, y).summary(X, y, **options)
    assert np.isnan(summary.stderr).tolist() == [True, False, False]
    assert "0 by construction" in words_of(summary)


@pytest.mark.parametrize("options", [{"cov": "HC0"}, {"cov": "HAC", "lags": 0}])
def test_a_robust_error_that_is_just_small_keeps_its_digits(rng, options):
    x = np.arange(40) % 2
    y = rng.normal(size=40) * np.where(x, 1, 1e-8)
    summary = fastreg.fit(x, y).summary(x, y, **options)
    assert summary.stderr[0] == pytest.approx(y[::2].std() / np.sqrt(20), rel=1e-6)


@pytest.mark.parametrize("cov", ["classical", "HC1"])
def test_a_perfect_fit_has_no_test_of_what_is_only_rounding(rng, cov):
    X = rng.normal(size=(30, 2))
    y = np.c_[0.3 * X[:, 0] + 0.7, X[:, 0] + rng.normal(size=30), np.full(30, 0.1)]
    summary = fastreg.fit(X, y).summary(X, y, cov=cov)
    assert np.isnan(summary.pvalues).T.tolist() == [[0, 0, 1], [0, 0, 0], [0, 1, 1]]
    assert np.isnan(summary.fvalue[2])
    assert (summary.stderr[:, 0] < 1e-15).all()
    assert "perfect to within rounding" in words_of(summary)


@pytest.mark.parametrize("cov", ["HC1", "HC3"])
def test_the_robust_f_of_columns_that_hold_the_constant(rng, cov):
    X, level, y = rng.normal(size=(60, 2)), np.arange(60) % 3, rng.normal(size=60)
    dummies = np.eye(3)[level]
    with_constant = np.c_[X[:, 0], np.full(60, 2.5), X[:, 1], dummies[:, 1:]]
    expected = sm.OLS(y, with_constant).fit(cov_type=cov).fvalue
    for columns in (with_constant, np.c_[X, dummies], np.c_[with_constant, dummies[:, 0]]):
        summary = fastreg.fit(columns, y, fit_intercept=False).summary(columns, y, cov=cov)
        assert summary.fvalue == pytest.approx(expected, rel=1e-9)


def test_a_constant_alone_has_no_f_and_says_so():
    summary = fastreg.fit([1, 1, 1], [1, 2, 4], fit_intercept=False).summary()
    assert np.isnan(summary.fvalue)
    assert "no more than a constant" in words_of(summary)


def test_only_an_intercept_that_is_not_identified_suggests_leaving_it_out(rng):
    x, y = rng.normal(size=(2, 20))
    assert "pass fit_intercept=False" in words_of(fastreg.fit(np.c_[x, np.ones(20)], y).summary())
    assert "fit_intercept" not in words_of(fastreg.fit(np.c_[x, 2 * x], y).summary())


@pytest.mark.parametrize("n", [1, 30])
def test_leverage_warns_of_weights_that_are_left_out(rng, n):
    X, y, weights = rng.normal(size=(4, n)), rng.normal(size=4), [1, 2, 3, 4]
    model = fastreg.fit(X, y, alpha=1, sample_weight=weights)
    with pytest.warns(UserWarning, match="Pass the sample_weight of the fit"):
        unweighted = model.leverage(X)
    assert_allclose(model.leverage(X, sample_weight=1), unweighted)


def test_weights_of_0_and_1_need_no_such_warning():
    model = fastreg.fit([0, 1, 2, 3, 9], [0, 1, 1, 3, 9], sample_weight=[1, 1, 1, 1, 0])
    assert_allclose(model.leverage([0, 1, 2, 3]), [0.7, 0.3, 0.3, 0.7])


def test_an_absent_row_with_a_level_of_its_own_has_no_residual(backend):
    X = pd.DataFrame({"x": [0, 1, 2, 3, 4, 5], "k": pd.Categorical(list("aabbbc"))})
    y, given = [1, 3, 2, 5, 4, 9], {"sample_weight": [1, 1, 1, 1, 1, 0], "backend": backend}
    record = fastreg.fit(X, y, **given).influence(X, y, **given)
    for values in (record.residuals, record.loo_residuals):
        assert np.isnan(values).tolist() == [0, 0, 0, 0, 0, 1]


@pytest.mark.parametrize("count", [60, 6000])
def test_its_own_rows_far_from_the_origin_pass_without_an_intercept(rng, backend, count):
    t = 1.7e9 + np.linspace(0, 60, count)
    u = 1.00001 * t + 1e-5 * rng.normal(size=count)
    model = fastreg.fit(t, u, fit_intercept=False, backend=backend)
    # All rows have about the same x, so HC1 is about classical. The rounding of u limits both.
    assert_allclose(model.summary(t, u, cov="HC1").stderr, model.summary().stderr, rtol=1e-2)
    assert model.influence(t, u).residuals.std() == pytest.approx(1e-5, rel=0.3)
    with pytest.raises(ValueError, match="rows have an rss"):
        model.summary(t, u + 1e-3 * rng.normal(size=count), cov="HC1")


def test_a_wide_ridge_without_an_intercept_says_why_it_has_no_r2(rng):
    X, y = rng.normal(size=(5, 30)), rng.normal(size=5)
    assert fastreg.fit(X, y, fit_intercept=False).summary().r2 == 1
    summary = fastreg.fit(X, y, alpha=1, fit_intercept=False).summary()
    assert np.isnan(summary.r2)
    assert "too little for R2" in words_of(summary)


@pytest.mark.parametrize("alpha", [0, 1e-4])
def test_the_leverage_of_wide_rows_has_the_rank_of_their_fit(rng, alpha):
    X, y = rng.normal(size=(30, 31)), rng.normal(size=30)
    X[0] = X[1] + 0.05 * X[0]
    short, exact = X.astype("f2"), X.astype("f2").astype("f8")
    found, expected = (fastreg.fit(own, y, alpha=alpha).influence(own, y) for own in (short, exact))
    assert_allclose(found.loo_residuals, expected.loo_residuals, rtol=1e-7)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_scores_that_are_0_give_no_f_with_all_dummies_either(rng, fit_intercept):
    level, y = np.arange(200) % 3, rng.normal(size=200)
    X = np.eye(3)[level]
    model = fastreg.fit(X, y, fit_intercept=fit_intercept)
    summary = model.summary(X, y, cov="cluster", clusters=level)
    assert np.isnan(summary.fvalue)
    assert "0 by construction" in words_of(summary)


@pytest.mark.parametrize("offset", [1e6, 1.7e9])
def test_the_robust_f_keeps_its_digits_beside_an_offset(rng, offset):
    x, noise = rng.normal(size=(2, 200))
    X, y = np.c_[np.eye(3)[np.arange(200) % 3], x + offset], x + noise
    found, expected = (
        fastreg.fit(X, y, fit_intercept=own).summary(X, y, cov="HC1").fvalue
        for own in (False, True)
    )
    assert found == pytest.approx(expected, rel=1e-6)


def test_groups_of_wildly_different_noise_have_their_errors(rng):
    (x, noise), is_loud = rng.normal(size=(2, 200)), np.arange(200) % 2 == 1
    X = np.c_[is_loud, x * is_loud, x * ~is_loud]
    y = np.where(is_loud, 1e9 * x + 1e6 * noise, x + 0.01 * noise)
    quiet = fastreg.fit(x[::2], y[::2]).summary(x[::2], y[::2], cov="HC0").stderr
    assert_allclose(fastreg.fit(X, y).summary(X, y, cov="HC0").stderr[[0, 3]], quiet, rtol=1e-3)
