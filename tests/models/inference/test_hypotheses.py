"""Wald's tests and contrasts."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse

import fastreg

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(300, 4)), columns=list("abcd"))
Y = 0.1 * X["a"] + RNG.normal(size=300) * (1 + X["b"].abs())
GROUPS = RNG.integers(0, [30, 25], (300, 2))
R = np.array([[0, 1, -1, 0, 0], [1, 0, 2, 0.5, 0], [0, 0, 0, 1, 1]])

KINDS = {
    "classical": ({}, {}),
    "HC3": ({"cov": "HC3"}, {"cov_type": "HC3"}),
    "HAC": ({"cov": "HAC", "lags": 2}, {"cov_type": "HAC", "cov_kwds": {"maxlags": 2}}),
    **{
        name: (
            {"cov": "cluster", "clusters": groups},
            {"cov_type": "cluster", "cov_kwds": {"groups": groups}},
        )
        for name, groups in (("one-way", GROUPS[:, 0]), ("two-way", GROUPS))
    },
}


def summary_of(x=X, y=Y, **options):
    return fastreg.fit(x, y).summary(x, y, **options)


def entries(contrast):
    return [contrast.estimate, contrast.stderr, contrast.tvalue, contrast.pvalue]


@pytest.mark.parametrize("use_t", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_against_statsmodels(kind, use_t):
    ours, theirs = KINDS[kind]
    summary = summary_of(**ours, use_t=use_t)
    results = sm.OLS(Y, sm.add_constant(X)).fit(**theirs, use_t=use_t)

    test, values = summary.wald_test(R, [0.1, 0, -0.2]), [0.1, 0, -0.2]
    as_f = results.f_test((R, values))
    assert (test.statistic, test.df_num) == pytest.approx((as_f.fvalue, 3), rel=1e-9)
    assert test.df_denom == (as_f.df_denom if use_t else np.inf)
    expected = results.wald_test((R, values), use_f=use_t, scalar=True)
    assert test.pvalue == pytest.approx(expected.pvalue, rel=1e-9)

    contrast, expected = summary.contrast(R[1], 0.3), results.t_test((R[1], 0.3), use_t=use_t)
    wanted = expected.effect, expected.sd, expected.tvalue, expected.pvalue
    assert_allclose(entries(contrast), [own.item() for own in wanted], rtol=1e-9)
    assert_allclose(contrast.conf_int(0.9), expected.conf_int(0.1)[0], rtol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_names_give_the_tests_that_the_summary_has(kind):
    summary = summary_of(**KINDS[kind][0])
    for names in (
        list("dcba"),
        X.columns,
        np.array(list("abcd")),
        iter("abcd"),
        pl.Series(list("abcd")),
    ):
        assert summary.wald_test(names).statistic == pytest.approx(summary.fvalue)
    assert summary.wald_test("intercept").pvalue == pytest.approx(summary.pvalues[0])
    assert summary.contrast({"b": 1}).conf_int() == pytest.approx(summary.conf_int()[2])
    in_order = summary.wald_test(["c", "a"], summary.params[[3, 1]])
    assert (in_order.statistic, in_order.pvalue) == (0, 1)
    assert summary.wald_test(["c", "a"], summary.to_frame()["coef"]).statistic == 0


def test_labelled_weights_go_by_name():
    summary, shuffled = summary_of(), pd.DataFrame(R, columns=["intercept", *X]).iloc[:, ::-1]
    for given in (shuffled, pl.from_pandas(shuffled), R.tolist(), sparse.csr_array(R)):
        assert summary.wald_test(given).statistic == pytest.approx(summary.wald_test(R).statistic)
    expected = summary.contrast(R[0])
    for given in ({"b": -1, "a": 1}, shuffled.iloc[0], pd.Series(R[0]), R[:1], shuffled[:1]):
        assert entries(summary.contrast(given)) == pytest.approx(entries(expected))
    for given in (R[0], shuffled.iloc[0]):
        assert summary.wald_test(given).pvalue == pytest.approx(expected.pvalue)


@pytest.mark.parametrize("kind", ["classical", "two-way"])
def test_targets_run_along_the_last_axis(kind):
    options, targets, values = KINDS[kind][0], np.c_[Y, Y**2, 1e6 * Y], np.arange(9).reshape(3, 3)
    summary = summary_of(y=targets, **options)
    singles = [summary_of(y=y, **options) for y in targets.T]
    expected = [
        own.wald_test(R, value).statistic for own, value in zip(singles, values.T, strict=True)
    ]
    assert_allclose(summary.wald_test(R, values).statistic, expected)
    expected = [own.wald_test(R, values[0]).statistic for own in singles]
    assert_allclose(summary.wald_test(R, values[0]).statistic, expected)
    found = summary.contrast(R[1], values[0])
    alone = [own.contrast(R[1], value) for own, value in zip(singles, values[0], strict=True)]
    assert_allclose(entries(found), np.transpose(list(map(entries, alone))))
    assert_allclose(found.conf_int(), np.transpose([own.conf_int() for own in alone]))
    assert summary_of(y=targets[:, :1]).wald_test("a", [[0]]).pvalue.shape == (1,)


def test_redundant_restrictions_do_not_count(rng):
    summary, values = summary_of(cov="HC1"), np.array([0.1, 0, -0.2])
    expected = summary.wald_test(R, values)
    for _ in range(50):
        mixes = rng.normal(size=(6, 3)) * 10.0 ** rng.integers(-9, 9, (6, 1))
        mixes[rng.integers(6)] = 0
        found = summary.wald_test(mixes @ R, mixes @ values)
        assert (found.statistic, found.df_num) == pytest.approx((expected.statistic, 3))
    assert summary.wald_test(["a", "b", "a"]).df_num == 2
    with pytest.raises(ValueError, match="Restriction 2 contradicts"):
        summary.wald_test(["a", "b", "a"], [0, 0, 1e-20])


@pytest.mark.parametrize("cov", ["classical", "HC1"])
@pytest.mark.parametrize("power", [12, 170])
def test_the_units_of_columns_change_nothing(cov, power):
    units = 10.0 ** (power * np.array([0, 1, -1, 0.5, 0]))
    plain, scaled = summary_of(cov=cov), summary_of(X * units[1:], cov=cov)
    assert scaled.wald_test(R * units).statistic == pytest.approx(plain.wald_test(R).statistic)
    assert entries(scaled.contrast(R[1] * units)) == pytest.approx(entries(plain.contrast(R[1])))
    both = scaled.wald_test([[0, 1, 1, 0, 0], [0, 1, -1, 0, 0]])
    assert both.statistic == pytest.approx(plain.wald_test(["a", "b"]).statistic)


def assert_no_test(summary, weights, reason):
    test, contrast = summary.wald_test(list(weights)), summary.contrast(weights)
    assert np.isnan([test.statistic, test.pvalue, contrast.tvalue, contrast.pvalue]).all()
    for record in (test, contrast):
        assert reason in " ".join(repr(record).split())


@pytest.mark.parametrize("cov", ["classical", "HC1"])
def test_a_parameter_that_is_not_identified_spoils_only_its_own_tests(cov):
    summary = summary_of(X.assign(e=2 * X["d"]), cov=cov)
    assert_no_test(summary, {"a": 1, "e": 1}, "not identified")
    assert np.isnan(summary.contrast({"d": 1}).estimate)
    expected = summary_of(cov=cov).wald_test(R[0]).pvalue
    assert summary.wald_test([*R[0], 0]).pvalue == pytest.approx(expected)
    assert summary.contrast({"a": 1, "b": -1, "e": 0}).pvalue == pytest.approx(expected)


@pytest.mark.parametrize("cov", ["classical", "HC1"])
@pytest.mark.parametrize(
    ("options", "reason"), [({"alpha": 1}, "ridge fit"), ({"bounds": (1, None)}, "on its bound")]
)
def test_ridge_and_bounded_fits_have_only_estimates(cov, options, reason):
    summary = (model := fastreg.fit(X, Y, **options)).summary(X, Y, cov=cov)
    assert_no_test(summary, {"a": 1, "b": 1}, reason)
    assert summary.contrast({"a": 1, "b": 1}).estimate == pytest.approx(model.coef[:2].sum())


@pytest.mark.parametrize("cov", ["classical", "HC1"])
def test_a_penalised_target_leaves_the_others_their_tests(cov):
    summary = fastreg.fit(X, np.c_[Y, Y], alpha=[1, 0]).summary(X, np.c_[Y, Y], cov=cov)
    expected = summary_of(cov=cov)
    assert_allclose(summary.wald_test(R).pvalue, [np.nan, expected.wald_test(R).pvalue])
    assert_allclose(summary.contrast(R[0]).stderr, [np.nan, expected.contrast(R[0]).stderr])


def test_no_more_clusters_than_restrictions():
    summary = summary_of(cov="cluster", clusters=np.arange(300) % 3)
    assert np.isfinite(summary.wald_test(R[:2]).pvalue)
    assert np.isnan(summary.wald_test(R).pvalue)
    assert "singular" in repr(summary.wald_test(R))
    without_variance = np.linalg.eigh(summary.cov)[1][:, 0]
    assert np.isnan(entries(summary.contrast(without_variance))[1:]).all()
    assert np.isnan(summary.wald_test(without_variance).pvalue)


def test_a_negative_variance_has_no_test():
    x, y, grid = np.ones(4), [6, 4, 4, 6], np.array([[0, 0, 1, 1], [0, 1, 0, 1]]).T
    summary = fastreg.fit(x, y, fit_intercept=False).summary(x, y, cov="cluster", clusters=grid)
    assert_no_test(summary, {"x0": 1}, "not positive")


def test_a_variance_that_offsets_leave_no_digits_is_nan():
    summary = summary_of(X["a"].to_numpy() + 1e9)
    assert_no_test(summary, {"intercept": 1, "x0": 1e9}, "centre the columns")


@pytest.mark.parametrize("cov", ["classical", "HC1"])
def test_a_perfect_fit_tests_no_rounding(cov):
    summary = summary_of(y=0.3 * X["a"] + 0.3 * X["b"], cov=cov)
    assert_no_test(summary, {"c": 1, "d": 1}, "perfect")
    assert np.isnan(summary.contrast({"a": 1, "b": -1}).pvalue)
    assert np.isnan(summary.wald_test(["a", "c"], [0.3, 0]).pvalue)
    assert summary.wald_test("a").pvalue == summary.contrast({"a": 1}).pvalue == 0


def test_a_fit_without_any_noise_rejects_what_it_breaks():
    summary = summary_of(y=np.full(300, 3.0))
    assert summary.wald_test("intercept").pvalue == summary.contrast({"intercept": 1}).pvalue == 0


@pytest.mark.parametrize("y", [Y, np.c_[Y, -Y]], ids=["vector", "matrix"])
def test_records_are_immutable_and_pickle(y):
    for record in (summary_of(y=y).wald_test(R), summary_of(y=y).contrast(R[0])):
        again = pickle.loads(pickle.dumps(record))
        assert repr(again) == repr(record)
        assert_allclose(again.pvalue, record.pvalue, rtol=0)
        with pytest.raises(AttributeError, match="immutable"):
            record.pvalue = 0


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda s: s.wald_test(["a", "intercep"]), ValueError, r"nearest are \['intercept'"),
        (lambda s: s.wald_test("a = b"), ValueError, "not a parameter"),
        (lambda s: s.wald_test("a", pd.Series({"b": 1})), ValueError, "no entry for 'a'"),
        (lambda s: s.wald_test([]), ValueError, "empty"),
        (lambda s: s.wald_test(R[:, 1:]), ValueError, r"shape \(3, 4\), for 5 parameter"),
        (lambda s: s.wald_test(1), ValueError, "shape"),
        (lambda s: s.wald_test(0 * R), ValueError, "no parameter"),
        (lambda s: s.wald_test(np.nan * R), ValueError, "NaN"),
        (lambda s: s.wald_test(R, [1, 2]), ValueError, r"or an array of shape \(3,\)"),
        (lambda s: s.wald_test(R, np.inf), ValueError, "value has NaN or infinity"),
        (lambda s: s.wald_test({"a": 1}), TypeError, "Pass it to contrast"),
        (lambda s: s.wald_test({"a", "b"}, [0, 1]), TypeError, "no order"),
        (lambda s: s.wald_test(R[0] != 0), TypeError, "mask"),
        (lambda s: s.contrast("a"), TypeError, "Pass a dict"),
        (lambda s: s.contrast(["a", "b"]), TypeError, "Pass a dict"),
        (lambda s: s.contrast({}), ValueError, "no parameter"),
        (lambda s: s.contrast({"z": 1}), ValueError, "not a parameter"),
        (lambda s: s.contrast(R), ValueError, "one at a time"),
        (lambda s: s.contrast(R[0], [1, 2]), ValueError, "Pass a number"),
        (lambda s: s.contrast(R[0]).conf_int(95), ValueError, "level"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call(summary_of())


def test_a_name_that_two_parameters_share_is_refused():
    with pytest.raises(ValueError, match="2 parameters have that name"):
        summary_of(X.rename(columns={"a": "intercept"})).wald_test("intercept")
