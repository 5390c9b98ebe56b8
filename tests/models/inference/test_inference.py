"""`summary`, `predict_interval`, `leverage` and `influence`."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import fastreg
from tests.layouts import LAYOUTS

X11, Y11 = [0, 1, 2, 3], [0, 1, 1, 3]
CLUSTERS = np.arange(120) % 17
KINDS = {
    "classical": ({}, {"cov_type": "nonrobust"}),
    **{f"HC{k}": ({"cov": f"HC{k}"}, {"cov_type": f"HC{k}"}) for k in range(4)},
    **{
        f"HAC {lags}": (
            {"cov": "HAC", "lags": lags},
            {"cov_type": "HAC", "cov_kwds": {"maxlags": lags}},
        )
        for lags in (0, 1, 6, 119, None)
    },
    "cluster": (
        {"cov": "cluster", "clusters": CLUSTERS},
        {"cov_type": "cluster", "cov_kwds": {"groups": CLUSTERS}},
    ),
}


@pytest.fixture
def data(rng):
    X = rng.normal(1.0, 1.0, (120, 3)) * [1, 30, 0.02]
    noise = rng.normal(size=(120, 2)) * (1 + np.abs(X[:, :1]))
    return X, X @ rng.normal(size=(3, 2)) + 2 + noise, rng.uniform(0.2, 3, 120)


def theirs(X, y, weights, fit_intercept=True, **options):
    design = sm.add_constant(X) if fit_intercept else X
    return sm.WLS(y, design, 1.0 if weights is None else weights).fit(**options)


def assert_like_statsmodels(summary, target, expected):
    for own, name in [
        ("params", "params"),
        ("stderr", "bse"),
        ("tvalues", "tvalues"),
        ("pvalues", "pvalues"),
    ]:
        assert_allclose(getattr(summary, own)[:, target], getattr(expected, name), 1e-8, 1e-300)
    assert_allclose(summary.cov[target], expected.cov_params(), rtol=1e-8)
    assert_allclose(summary.conf_int(0.9)[:, target], expected.conf_int(0.1), rtol=1e-8)
    names = {"sigma2": "scale", "log_likelihood": "llf", "r2": "rsquared", "r2_adj": "rsquared_adj"}
    for own in ("aic", "bic", "fvalue", *names):
        assert getattr(summary, own)[target] == pytest.approx(
            getattr(expected, names.get(own, own)), 1e-8
        )
    assert summary.sigma2_mle[target] == pytest.approx(expected.ssr / expected.nobs)
    assert summary.df_resid == expected.df_resid


class TestSummary:
    @pytest.mark.parametrize("padding", [0, 2])
    def test_four_rows_with_and_without_rows_of_weight_0(self, backend, padding):
        X, y, weights = X11 + [9] * padding, Y11 + [np.nan] * padding, [1] * 4 + [0] * padding
        options = {"sample_weight": weights, "backend": backend}
        model = fastreg.fit(X, y, **options)
        summary = model.summary()
        assert_allclose(
            [summary.params, summary.stderr], [[-0.1, 0.9], [0.494975, 0.264575]], atol=5e-7
        )
        assert summary.log_likelihood == pytest.approx(-2.189816, abs=5e-7)
        assert_allclose(
            model.summary(X, y, cov="HC3", **options).stderr, [0.385508, 0.425225], atol=5e-7
        )
        assert_allclose(model.leverage(X, **options), [0.7, 0.3, 0.3, 0.7] + [0] * padding)
        assert_allclose(
            model.influence(X, y, **options).loo_residuals[:4], [1 / 3, 2 / 7, -1, 4 / 3]
        )

    @pytest.mark.parametrize("kind", KINDS)
    @pytest.mark.parametrize(
        ("weighted", "fit_intercept"), [(False, True), (True, True), (True, False)]
    )
    def test_agrees_with_statsmodels(self, backend, data, kind, weighted, fit_intercept):
        (X, y, weights), (own, their_options) = data, KINDS[kind]
        options = {"sample_weight": weights if weighted else None, "backend": backend}
        summary = fastreg.fit(X, y, fit_intercept=fit_intercept, **options).summary(
            X, y, **own, **options
        )
        for target in range(2):
            expected = theirs(
                X, y[:, target], options["sample_weight"], fit_intercept, **their_options
            )
            assert_like_statsmodels(summary, target, expected)

    @pytest.mark.parametrize("kind", ["HC3", "HAC 6", "cluster"])
    def test_rows_of_weight_0_are_absent_from_any_block(self, backend, monkeypatch, data, kind):
        monkeypatch.setattr("fastreg._models.inference.sandwich._SCORE_CELLS", 50)
        monkeypatch.setattr("fastreg._linalg.row_blocks._RETURNED_CELLS", 200)
        (X, y, weights), (own, their_options), places = data, KINDS[kind], [0, 5, 5, 120]
        more_x, more_y = (np.insert(array, places, np.nan, axis=0) for array in (X, y))
        options = {"sample_weight": np.insert(weights, places, 0), "backend": backend}
        own = own | (
            {"clusters": np.insert(1.0 * CLUSTERS, places, np.nan)} if kind == "cluster" else {}
        )
        summary = fastreg.fit(more_x, more_y, **options).summary(more_x, more_y, **own, **options)
        assert_like_statsmodels(summary, 1, theirs(X, y[:, 1], weights, **their_options))

    @pytest.mark.parametrize("kind", ["classical", "HC2", "HAC 6", "cluster"])
    def test_powers_of_timestamps_keep_their_digits(self, rng, kind):
        """The last power has the same standard error about any origin."""
        t, y = np.arange(120), rng.normal(size=120)
        near, far = (np.c_[s, s**2, s**3] for s in (t - 60, t + 200_000))
        found, expected = (
            fastreg.fit(X, y).summary(X, y, **KINDS[kind][0]).stderr[-1] for X in (far, near)
        )
        assert found == pytest.approx(expected, rel=1e-6)

    @pytest.mark.parametrize(
        ("x_scale", "y_scale", "weight"), [(1e-170, 1e-100, 1), (1e200, 1e80, 1e-60)]
    )
    @pytest.mark.parametrize("cov", ["classical", "HC3"])
    def test_units_change_no_test(self, data, x_scale, y_scale, weight, cov):
        def tests(X, y, w):
            summary = fastreg.fit(X, y, sample_weight=w).summary(X, y, cov=cov, sample_weight=w)
            return np.r_[summary.tvalues.ravel(), summary.fvalue, summary.r2_adj]

        X, y, weights = data
        assert_allclose(tests(X * x_scale, y * y_scale, weights * weight), tests(*data), rtol=1e-9)

    def test_chunks_give_the_summary_of_all_rows(self, data):
        X, y, weights = data
        total = sum(
            fastreg.moments(X[at::3], y[at::3], sample_weight=weights[at::3]) for at in range(3)
        )
        assert_like_statsmodels(total.solve().summary(), 0, theirs(X, y[:, 0], weights))

    @pytest.mark.parametrize("dtype", ["f2", "f4", "i8"])
    def test_the_likelihood_of_many_weights(self, backend, rng, dtype):
        X, y, weights = *rng.normal(size=(2, 9000)), rng.integers(0, 2000, 9000).astype(dtype)
        kept = weights > 0
        expected = theirs(X[kept], y[kept], weights[kept].astype(float)).llf
        found = fastreg.fit(X, y, sample_weight=weights, backend=backend).summary().log_likelihood
        assert found == pytest.approx(expected, rel=1e-12)

    def test_plain_sums_of_a_hard_problem_warn(self, rng):
        X, y = rng.normal(size=(3000, 1)) + 4e-6 * rng.normal(size=(3000, 2)), rng.normal(size=3000)
        with pytest.warns(
            fastreg.AccuracyWarning, match=r"only [45] correct digits.*'extended'"
        ) as caught:
            rough = fastreg.fit(X, y).summary().stderr
        assert caught[0].filename == __file__
        assert_allclose(rough, fastreg.fit(X, y, precision="extended").summary().stderr, rtol=1e-4)

    @pytest.mark.slow_to_emulate
    def test_intervals_cover_95_percent(self, rng):
        """Each of the targets is a simulation."""
        X, weights, runs = rng.normal(size=(9, 2)), rng.uniform(0.2, 4, 9), 20_000
        means = 1 + X @ [2.0, -3.0]
        y, fresh = means[:, None] + rng.normal(size=(2, 9, runs)) / np.sqrt(weights)[:, None]
        model = fastreg.fit(X, y, sample_weight=weights)
        for (lower, upper), truth in [
            (np.moveaxis(model.summary().conf_int(), -1, 0), np.c_[[1, 2, -3]]),
            (model.predict_interval(X, kind="mean"), means[:, None]),
            (model.predict_interval(X, sample_weight=weights), fresh),
        ]:
            assert_allclose(((lower < truth) & (truth < upper)).mean(axis=1), 0.95, atol=0.006)

    @pytest.mark.slow_to_emulate
    def test_robust_intervals_cover_where_classical_ones_do_not(self, rng):
        x = rng.normal(size=500)
        y = x[:, None] * (1 + rng.normal(size=(500, 1500)))
        model = fastreg.fit(x, y)
        classical, robust = (
            model.summary(x, y, cov=cov).conf_int()[1] for cov in ("classical", "HC3")
        )
        assert ((robust[:, 0] < 1) & (robust[:, 1] > 1)).mean() == pytest.approx(0.95, abs=0.017)
        assert ((classical[:, 0] < 1) & (classical[:, 1] > 1)).mean() < 0.8


class TestWhatDoesNotApply:
    @pytest.fixture
    def dummies(self, data):
        X, y, _ = data
        return np.c_[X[:, 0], np.eye(3)[np.arange(120) % 3]], y[:, 0]

    @pytest.mark.parametrize("kind", ["classical", "HC1", "HC3", "cluster"])
    def test_dependent_columns_have_no_standard_errors(self, backend, dummies, kind):
        (X, y), (own, their_options) = dummies, KINDS[kind]
        summary = fastreg.fit(X, y, backend=backend).summary(X, y, backend=backend, **own)
        expected = theirs(X[:, :3], y, None, **their_options)
        assert np.isnan([summary.stderr, summary.tvalues, summary.pvalues])[:, [0, 2, 3, 4]].all()
        assert np.isfinite(summary.cov).sum() == 1
        assert (summary.stderr[1], summary.fvalue) == pytest.approx(
            (expected.bse[1], expected.fvalue)
        )
        assert (summary.aic, summary.df_resid) == pytest.approx((expected.aic, 116))
        assert repr(summary).count("not identified") == 5

    def test_the_intercept_is_identified_if_no_dependence_moves_it(self, data):
        X, y, _ = data
        errors = fastreg.fit(np.c_[X, X[:, 0] + X[:, 1], 0 * y[:, 0]], y[:, 0]).summary().stderr
        assert_allclose(errors[[0, 3]], theirs(X, y[:, 0], None).bse[[0, 3]])
        assert np.isnan(errors[[1, 2, 4, 5]]).all()
        assert np.isnan(fastreg.fit(np.c_[X, np.full(120, 0.1)], y).summary().stderr[[0, 4]]).all()

    def test_dummies_without_an_intercept_hold_a_constant(self, dummies):
        X, y = dummies
        summary = fastreg.fit(X, y[:, None], fit_intercept=False).summary()
        assert_like_statsmodels(summary, 0, theirs(X, y, None, fit_intercept=False))

    def test_a_row_that_breaks_a_dependence_has_no_interval(self, backend, dummies):
        X, y = dummies
        rows = np.array([[1e7, 0, 1, 0], [0.5, 1, 1, 0], [0.5, 0.5, 0.5, 0]])
        with pytest.warns(RuntimeWarning, match="NaN in 1 row.*from row 1"):
            lower, _ = fastreg.fit(X, y).predict_interval(rows, backend=backend)
        expected, _ = fastreg.fit(X[:, :3], y).predict_interval(rows[:, :3])
        assert_allclose(lower, expected * [1, np.nan, 1])

    @pytest.mark.parametrize("cov", ["classical", "HC0"])
    def test_a_ridge_target_has_none(self, data, cov):
        X, y, _ = data
        summary = fastreg.fit(X, y, alpha=[0, 2]).summary(X, y, cov=cov)
        assert_like_statsmodels(summary, 0, theirs(X, y[:, 0], None, **KINDS[cov][1]))
        assert np.isnan(
            [*summary.stderr[:, 1], summary.aic[1], summary.fvalue[1], summary.sigma2[1]]
        ).all()
        assert "fit_bayes" in repr(summary)
        with pytest.raises(ValueError, match="fit_bayes"):
            fastreg.fit(X, y, alpha=2).predict_interval(X)

    @pytest.mark.parametrize("shape", [(1, 1), (3, 2), (4, 9), (10, 50)])
    @pytest.mark.parametrize("cov", ["classical", "HC3", "HAC"])
    def test_no_degrees_of_freedom(self, rng, shape, cov):
        X, y = rng.normal(size=shape), rng.normal(size=shape[0])
        model = fastreg.fit(X, y)
        summary = model.summary(X, y, cov=cov)
        assert np.isnan(
            [*summary.stderr, *summary.conf_int().flat, summary.sigma2, summary.aic, summary.fvalue]
        ).all()
        assert "No residual degrees of freedom" in repr(summary)
        assert_allclose(model.leverage(X), 1)
        with pytest.raises(ValueError, match="too few rows"):
            model.predict_interval(X)

    def test_a_row_of_leverage_1(self, data):
        X, y = np.c_[data[0], np.arange(120) == 7], data[1][:, 0]
        model = fastreg.fit(X, y)
        assert "leverage of 1" in repr(model.summary(X, y, cov="HC3"))
        assert np.isnan(model.summary(X, y, cov="HC3").stderr).all()
        influence = model.influence(X, y)
        for values in (influence.loo_residuals, influence.studentized, influence.cooks_distance):
            assert np.flatnonzero(np.isnan(values)).tolist() == [7]


class TestRows:
    @pytest.mark.parametrize("fit_intercept", [True, False])
    @pytest.mark.parametrize("layout", ["C", "F", "reversed"])
    def test_agree_with_statsmodels(self, backend, data, fit_intercept, layout):
        X, y, weights = LAYOUTS[layout](data[0]), *data[1:]
        options = {"sample_weight": weights, "backend": backend}
        model = fastreg.fit(X, y, fit_intercept=fit_intercept, **options)
        expected = theirs(X, y[:, 1], weights, fit_intercept)
        for kind in ("mean", "observation"):
            found = np.array(model.predict_interval(X, level=0.8, kind=kind, **options))[..., 1]
            assert_allclose(found.T, expected.get_prediction().conf_int(kind != "mean", 0.2))

        influence = model.influence(X, y, **options)
        whitened = sm.OLS(expected.model.wendog, expected.model.wexog).fit().get_influence()
        assert_allclose(influence.leverage, whitened.hat_matrix_diag)
        assert_allclose(influence.residuals[:, 1], expected.resid)
        assert_allclose(influence.studentized[:, 1], whitened.resid_studentized_external)
        assert_allclose(influence.cooks_distance[:, 1], whitened.cooks_distance[0])

    @pytest.mark.parametrize(("m", "n"), [(30, 4), (12, 40)])
    @pytest.mark.parametrize("fit_intercept", [True, False])
    def test_leave_one_out_residuals_are_those_of_refits(self, backend, rng, m, n, fit_intercept):
        X = rng.normal(5, 1, (m, n))
        y = rng.normal(size=(m, 2))
        weights = rng.random(m) * (np.arange(m) != 3)
        options = {"alpha": [0, 3], "fit_intercept": fit_intercept}
        model = fastreg.fit(X, y, sample_weight=weights, backend=backend, **options)
        influence = model.influence(X, y, sample_weight=weights, backend=backend)
        for row in (0, 3, m - 1):
            refit = fastreg.fit(X, y, sample_weight=weights * (np.arange(m) != row), **options)
            assert_allclose(influence.loo_residuals[row], y[row] - refit.predict(X)[row])
        assert_allclose(
            1 - influence.leverage[:, 1], influence.residuals[:, 1] / influence.loo_residuals[:, 1]
        )
        assert np.isnan(influence.studentized[:, 1]).all()

    def test_intervals_are_like_predictions(self, data):
        X, y = data[0].astype("f4"), data[1][:, :1]
        lower, upper = fastreg.fit(X, y).predict_interval(X)
        assert_allclose((lower + upper) / 2, fastreg.fit(X, y).predict(X), atol=1e-4, strict=True)


@pytest.mark.host_only
class TestPresentation:
    @pytest.fixture
    def named(self, data):
        X = pd.DataFrame(data[0], columns=["<b>&", "line\nbreak\x1b[2J", "größe"])
        return fastreg.fit(X, pd.Series(data[1][:, 0], name="<script>")).summary()

    def test_the_table(self):
        assert repr(fastreg.fit(X11, Y11).summary()).splitlines()[:4] == [
            "Summary of y: 4 rows, 2 residual df, classical standard errors",
            "             coef  stderr       t      p     2.5%  97.5%",
            "  intercept  -0.1   0.495  -0.202   0.86    -2.23   2.03",
            "  x0          0.9  0.2646   3.402  0.077  -0.2384  2.038",
        ]

    def test_names_stay_text(self, named):
        assert named.names == ("intercept", "<b>&", "line\nbreak\x1b[2J", "größe")
        assert "line\\nbreak\\x1b[2J" in repr(named)
        page = named._repr_html_()
        assert "&lt;b&gt;&amp;" in page
        assert "<b>" not in page
        assert "<script>" not in page

    @pytest.mark.parametrize(("n", "shown"), [(59, 60), (60, 40)])
    def test_a_long_table_shows_its_ends(self, rng, n, shown):
        X = pd.DataFrame(rng.normal(size=(99, n))).add_prefix("<i>")
        summary = fastreg.fit(X, rng.normal(size=(99, 2))).summary()
        assert len(summary.to_frame()) == 2 * (n + 1)
        for page, prefix in (repr(summary), "<i>"), (summary._repr_html_(), "&lt;i&gt;"):
            assert page.count(prefix) == 2 * (shown - 1)
            assert page.count("intercept") == page.count(f"{prefix}{n - 1}") == 2
            assert ("21 of the 61 parameters are not shown" in page) == ("..." in page) == (n == 60)

    def test_to_frame(self, data, named):
        assert named.to_frame().loc["größe", "stderr"] == named.stderr[3]
        summary = fastreg.fit(*data[:2]).summary()
        assert summary.to_frame().loc[("y1", "x0"), "upper"] == summary.conf_int()[1, 1, 1]
        assert summary.to_frame("polars")["p"].to_list() == summary.pvalues.T.ravel().tolist()
        assert summary.to_frame("pyarrow")["name"].to_pylist() == list(summary.names) * 2

    def test_all_of_it_pickles(self, data):
        X, y, weights = data
        model = fastreg.fit(X, y, sample_weight=weights, fit_intercept=False)
        results = model, model.summary(), model.influence(X, y, sample_weight=weights)
        copy, summary, influence = pickle.loads(pickle.dumps(results))
        assert repr(copy.summary()) == repr(summary) == repr(results[1])
        assert_allclose(copy.leverage(X, sample_weight=weights), influence.leverage, rtol=1e-14)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.summary(cov="HC3"), r"needs the residuals. Call summary\(X, y"),
        (lambda m: m.summary(X11, Y11, cov="hc3"), "Pass one of 'classical', 'HC0'"),
        (lambda m: m.summary(X11, Y11, lags=2), "Pass cov='HAC'"),
        (lambda m: m.summary(X11, Y11, cov="HC0", clusters=X11), "Pass cov='cluster'"),
        (lambda m: m.summary(X11, Y11, cov="HAC", lags=4), "Pass 0 to 3"),
        (lambda m: m.summary(X11, Y11, cov="HAC", lags=1.5), "whole number"),
        (lambda m: m.summary(X11, Y11, cov="cluster"), "Pass clusters"),
        (lambda m: m.summary(X11, Y11, cov="cluster", clusters=[1] * 4), "at least 2"),
        (lambda m: m.summary(X11, Y11, cov="cluster", clusters=[1, 2]), "one label per row"),
        (
            lambda m: m.summary(X11, Y11, cov="cluster", clusters=["a", "b", np.nan, "a"]),
            "at row 2",
        ),
        (lambda m: m.summary(X11, Y11, cov="cluster", clusters=[1, pd.NA, 2, 1]), "at row 1"),
        (lambda m: m.summary(X11[:3], Y11[:3], cov="HC0"), "the fit had 4"),
        (lambda m: m.summary(X11, Y11, cov="HC0", sample_weight=[1, 2, 1, 1]), "rss of 0.74"),
        (lambda m: m.summary(X11, [0, 1, np.nan, 3], cov="HC0"), "y has NaN at row 2"),
        (lambda m: m.influence(X11, Y11[::-1]), "Pass the X, y and sample_weight of the fit"),
        (lambda m: m.leverage([[1, 2]]), "X has 2 column"),
        (lambda m: m.leverage([1, np.inf]), "infinite value at row 1"),
        (lambda m: m.leverage([1, 2], sample_weight=[1, -1]), "negative weight"),
        (lambda m: m.predict_interval(X11, level=95), "such as 0.95"),
        (lambda m: m.predict_interval(X11, kind="prediction"), "'observation' or 'mean'"),
        (lambda m: m.summary().conf_int(0), "between 0 and 1"),
        (lambda m: m.summary().to_frame("numpy"), "'pandas', 'polars' or 'pyarrow'"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(fastreg.fit(X11, Y11))


def test_wide_influence_refuses_other_rows(rng):
    X, y = rng.normal(size=(12, 30)), rng.normal(size=12)
    with pytest.raises(ValueError, match="These rows have an rss"):
        fastreg.fit(X, y).influence(X, y[::-1])


def test_rounding_is_no_outlier(rng):
    X = rng.normal(size=(30, 3))
    y = X @ [1, 2, 3]
    assert np.isnan(fastreg.fit(X, y).influence(X, y).studentized).all()
    y += 1e-12 * rng.normal(size=30)
    assert np.isfinite(fastreg.fit(X, y).influence(X, y).studentized).all()


def test_too_few_clusters_for_an_f_test_are_named(rng):
    X, y = rng.normal(size=(30, 3)), rng.normal(size=30)
    summary = fastreg.fit(X, y).summary(X, y, cov="cluster", clusters=np.arange(30) % 2)
    assert "There is no F" in repr(summary)
