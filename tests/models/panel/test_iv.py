"""Two-stage least squares against hand results, linearmodels and exact arithmetic."""

import numpy as np
import pandas as pd
import pytest
from linearmodels.datasets import card
from linearmodels.iv import IV2SLS
from numpy.testing import assert_allclose

import fastreg
from tests.models.panel.dummies import independent_dummies
from tests.oracle import shortest_solution
from tests.reference import Exact

SMALL = pd.DataFrame({"z": [0, 0, 1, 1, 2, 2], "x": [0, 2, 1, 3, 5, 4]})
Y = [1, 3, 4, 5, 9, 9]


@pytest.mark.parametrize("instruments", [["z"], ["z", "copy"]])
def test_by_hand(backend, instruments):
    X = SMALL.assign(copy=SMALL["z"] + 10)[["x", *instruments]]
    model = fastreg.fit_iv(X, Y, endogenous="x", instruments=instruments, backend=backend)
    assert (*model.coef, model.intercept, *model.first_stage_f) == pytest.approx((2, 1 / 6, 28 / 3))
    assert (model.sargan, model.effects, model.feature_names) == (None, {}, ("x",))
    errors = [
        model.summary(X, Y, cov=cov, backend=backend).stderr[1] for cov in ("classical", "HC0")
    ]
    assert errors == pytest.approx([0.424585, 0.289655], abs=5e-7)
    assert model.predict(pd.DataFrame({"x": [3]})) == pytest.approx([6 + 1 / 6])


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        (
            {"w": [1, 0, 0, 2, 7, 1], "copy": SMALL["z"] + 10},
            {"endogenous": ["x", "w"], "instruments": ["z", "copy"]},
        ),
        ({"w": [1, 0, 0, 2, 7, 1]}, {"endogenous": ["x", "w"], "instruments": "z"}),
        ({"control": 0.1 * SMALL["z"]}, {"endogenous": "x", "instruments": "z"}),
        ({"unit": list("aabbcc")}, {"endogenous": "x", "instruments": "z", "absorb": "unit"}),
        ({"x": [0.1, 0.5, 0.2, 0.4, 0.6, 0.0]}, {"endogenous": "x", "instruments": "z"}),
        ({}, {"endogenous": "x", "instruments": []}),
    ],
)
def test_an_underidentified_model_is_refused_by_name(columns, options):
    with pytest.raises(ValueError, match=r"underidentified.*coefficients of \['x'"):
        fastreg.fit_iv(SMALL.assign(**columns), Y, **options)


def test_returns_to_schooling():
    """The data are those of Card (1995), from linearmodels."""
    data = card.load()
    X = data[["educ", "exper", "expersq", "black", "smsa", "south", "nearc4"]]
    model = fastreg.fit_iv(X, data["lwage"], endogenous="educ", instruments="nearc4")
    assert (model.coef[0], model.summary().stderr[1]) == pytest.approx((0.1323, 0.0492), abs=5e-5)


@pytest.mark.parametrize("constant", ["none", "intercept", "absorbed"])
@pytest.mark.parametrize("rows", [600, 6000])  # Only the larger is solved in float64.
def test_it_agrees_with_linearmodels(data, rng, backend, constant, rows):
    data = data.sample(rows, replace=rows > 600, random_state=0).reset_index(drop=True)
    data = data.assign(u=data["b"] + rng.normal(size=rows) + 4, c=data["c"] + 9)
    absorb = ["worker", "year"] * (constant == "absorbed")
    fixed = {"none": np.empty((rows, 0)), "intercept": np.ones((rows, 1))}.get(constant)
    fixed = independent_dummies(data[absorb]) if fixed is None else fixed
    controls, instruments = np.c_[fixed, data["a"]], ["z", "u", "v"]
    peer = IV2SLS(data["y"], controls, data[["c", "b"]], data[instruments], weights=data["weight"])
    given = {"sample_weight": data["weight"], "backend": backend}
    model = fastreg.fit_iv(
        data[["z", "a", "c", *absorb, "u", "b", "v"]],
        data["y"],
        endogenous=["b", "c"],
        instruments=instruments,
        absorb=absorb,
        fit_intercept=constant != "none",
        **given,
    )
    kinds = [({}, "unadjusted", {}), ({"cov": "HC1"}, "robust", {})]
    kinds.append(({"cov": "cluster", "clusters": "firm"}, "clustered", {"clusters": data["firm"]}))
    for options, kind, own in kinds:
        summary = model.summary(data, data["y"], **options, **given)
        expected, shown = (
            peer.fit(cov_type=kind, debiased=True, **own),
            np.s_[-len(summary.names) :],
        )
        assert_allclose(summary.params, expected.params[shown], rtol=1e-9)
        assert_allclose(summary.cov, expected.cov.iloc[shown, shown], rtol=1e-8)
        assert summary.fvalue == pytest.approx(summary.wald_test(["a", "c", "b"]).statistic)
    assert model.rss == pytest.approx(data["weight"] @ expected.resids**2, rel=1e-10)
    assert model.score(data, data["y"], **given) == pytest.approx(model.r2, rel=1e-10)

    roots = np.sqrt(data["weight"].to_numpy())[:, None]
    columns = roots * np.c_[data[["c", "b"]], expected.resids]
    whole, (_, without) = (
        np.c_[controls, data[instruments]],
        np.linalg.lstsq(roots * controls, columns)[:2],
    )
    rss = np.linalg.lstsq(roots * whole, columns)[1]
    assert_allclose(model.first_stage_f, ((without / rss - 1) * (rows - whole.shape[1]) / 3)[:2])
    assert model.sargan.statistic == pytest.approx(rows * (1 - rss[2] / model.rss), rel=1e-8)
    assert (model.sargan.df_num, model.sargan.df_denom) == (1, np.inf)


def test_sargan_and_newey_west_agree_with_linearmodels(data):
    model = fastreg.fit_iv(
        data[["a", "c", "z", "v"]], data["y"], endogenous="c", instruments=["z", "v"]
    )
    peer = IV2SLS(data["y"], np.c_[np.ones(600), data["a"]], data["c"], data[["z", "v"]])
    expected = peer.fit(cov_type="kernel", bandwidth=3)
    assert_allclose(model.summary(data, data["y"], cov="HAC", lags=3).cov, expected.cov, rtol=1e-8)
    assert (model.sargan.statistic, model.sargan.pvalue) == pytest.approx(
        (expected.sargan.stat, expected.sargan.pval)
    )


def test_categories_may_be_instruments_or_endogenous(data):
    data["side"] = pd.Categorical(np.where(data["c"] > 0, "high", "low"))
    data["judge"] = pd.qcut(data["z"], 4, labels=list("pqrs"))
    X = data[["judge", "a", "side"]]
    model = fastreg.fit_iv(X, data["y"], endogenous="side", instruments="judge")
    plain = pd.get_dummies(X, drop_first=True).to_numpy(float)
    expected = fastreg.fit_iv(plain, data["y"], endogenous=4, instruments=[1, 2, 3])
    assert model.summary().names == ("intercept", "a", "side[low]")
    assert expected.summary().names == ("intercept", "x0", "x4")
    assert_allclose(
        model.summary(X, data["y"], cov="HC1").cov,
        expected.summary(plain, data["y"], cov="HC1").cov,
    )
    assert_allclose(model.predict(X[["side", "a"]]), expected.predict(plain))


def test_dependent_controls_are_not_identified(data):
    X = data[["a", "c", "z"]]
    model, expected = (
        fastreg.fit_iv(own, data["y"], endogenous="c", instruments="z")
        for own in (X.assign(twice=2 * X["a"]), X)
    )
    assert_allclose(model.coef, expected.coef[[0, 1, 0]] * [0.2, 1, 0.4])
    assert_allclose(
        model.summary().stderr, expected.summary().stderr[[0, 1, 2, 1]] * [1, np.nan, 1, np.nan]
    )


@pytest.mark.parametrize("seed", range(10))
def test_hard_data_keeps_the_promise(seed):
    rng, m = np.random.default_rng(seed), 3000
    control, z, v, noise = rng.normal(size=(4, m))
    v = z + 10.0 ** -(seed % 3 * 3) * v
    x = 1e5 ** (seed % 2) * control + z + noise
    X = (np.c_[control, x, z, v] + 1e6 * (seed > 6)) * 10.0 ** rng.integers(-9, 9, 4)
    y = control + x + 10.0 ** -(seed % 4 * 2) * noise
    model = fastreg.fit_iv(X, y, endogenous=1, instruments=[2, 3])

    columns = Exact.of(np.c_[X, np.ones(m), y])
    sums, own, others = (columns.T @ columns).fractions(), [0, 1, 4], [0, 2, 3, 4]
    first = np.array(
        [shortest_solution(sums[np.ix_(others, others)], sums[others, at])[0] for at in own]
    )
    exact = shortest_solution(first @ sums[np.ix_(others, own)], first @ sums[others, 5])[0]
    rss = sums[5, 5] - 2 * exact @ sums[own, 5] + exact @ sums[np.ix_(own, own)] @ exact
    slopes, norms = exact[:2].astype(float), X[:, :2].std(axis=0)
    assert np.linalg.norm((model.coef - slopes) * norms) < 1e-10 * np.linalg.norm(slopes * norms)
    assert model.rss == pytest.approx(float(rss), rel=1e-8)


@pytest.mark.parametrize("cov", ["classical", "HC1", "HAC", "cluster"])
def test_a_full_set_of_dummies_has_the_f_of_an_intercept(backend, rng, cov):
    z, dummies = rng.normal(5, 1, (60, 2)), np.eye(3)[np.arange(60) % 3]
    x = z.sum(axis=1) + rng.normal(size=60)
    X, y = np.c_[x, z, rng.normal(20, 1, 60), dummies], x + rng.normal(size=60)
    options = {
        "cov": cov,
        **{"HAC": {"lags": 2}, "cluster": {"clusters": np.arange(60) // 2}}.get(cov, {}),
    }
    roles = {"endogenous": 0, "instruments": [1, 2], "backend": backend}
    found = fastreg.fit_iv(X, y, fit_intercept=False, **roles).summary(X, y, **options)
    expected = fastreg.fit_iv(X[:, :-1], y, **roles).summary(X[:, :-1], y, **options)
    assert found.fvalue == pytest.approx(expected.fvalue, rel=1e-9)
    assert found.fvalue == pytest.approx(expected.wald_test(expected.names[1:]).statistic, rel=1e-9)
