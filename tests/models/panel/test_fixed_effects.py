"""The slopes, effects and errors of `fit_fixed_effects` are those of the regression on dummies."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal

import fastreg
from tests.models.panel.dummies import all_dummies, exact_fit, independent_dummies

SLOPES, BOTH = ["a", "b", "c"], ["worker", "year"]


def fitted(data, absorb=BOTH, slopes=SLOPES, **options):
    return fastreg.fit_fixed_effects(data[[*slopes, *absorb]], data["y"], absorb, **options)


@pytest.mark.parametrize("absorb", [["year"], ["year", "worker"], ["firm", "worker", "year"]])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_it_agrees_with_statsmodels(data, absorb, is_weighted):
    weights = {"sample_weight": data["weight"]} if is_weighted else {}
    model, design = (
        fitted(data, absorb, **weights),
        np.c_[data[SLOPES], independent_dummies(data[absorb])],
    )
    peer = sm.WLS(data["y"].to_numpy(), design, data["weight"].to_numpy() if is_weighted else 1.0)
    for cov in ("HC0", "HC1", "classical"):
        expected = peer.fit(cov_type=cov.replace("classical", "nonrobust"), use_t=True)
        summary = model.summary(data, data["y"], cov=cov, **weights)
        assert_allclose(summary.params, expected.params[:3], rtol=1e-10)
        assert_allclose(summary.cov, expected.cov_params()[:3, :3], rtol=1e-8)
        assert_allclose(summary.pvalues, expected.pvalues[:3], rtol=1e-8)
        assert summary.fvalue == pytest.approx(expected.f_test(np.eye(3, design.shape[1])).fvalue)
    found = (
        model.rss,
        model.r2,
        summary.r2_adj,
        summary.log_likelihood,
        summary.aic,
        summary.df_resid,
    )
    wanted = expected.ssr, expected.rsquared, expected.rsquared_adj, expected.llf, expected.aic
    assert found == pytest.approx((*wanted, expected.df_resid), rel=1e-10)
    assert_allclose(model.predict(data), expected.fittedvalues, rtol=1e-10)
    assert model.score(data, data["y"], **weights) == pytest.approx(model.r2, rel=1e-10)
    total = data["weight"].sum() if is_weighted else len(data)
    assert model.loss(data, data["y"], **weights) == pytest.approx(model.rss / total, rel=1e-10)
    effects_alone = fitted(data, absorb, [], **weights)
    assert model.r2_within == pytest.approx(1 - model.rss / effects_alone.rss, rel=1e-10)


def test_several_targets_are_each_fitted_alone(data):
    Y = data[["y", "z", "v"]]
    model = fastreg.fit_fixed_effects(data[SLOPES + BOTH], Y, BOTH)
    summary = model.summary(data, Y, cov="cluster", clusters="firm")
    for at, name in enumerate(Y):
        alone = fastreg.fit_fixed_effects(data[SLOPES + BOTH], Y[name], BOTH)
        errors = alone.summary(data, Y[name], cov="cluster", clusters="firm").stderr
        assert_allclose([summary.params[:, at], summary.stderr[:, at]], [alone.coef, errors])
        assert_allclose(model.effects["year"][1][:, at], alone.effects["year"][1], atol=1e-12)


def test_effects_are_normalised_as_documented(data):
    model = fitted(data, ["year", "worker", "firm"])
    assert list(model.effects) == ["year", "worker", "firm"]
    total = data[SLOPES] @ model.coef
    for name, (levels, values) in model.effects.items():
        assert_array_equal(levels, np.unique(data[name]))
        assert (values[0] == 0) == (name != "year")
        total += values[np.searchsorted(levels, data[name])]
    assert_allclose(model.predict(data), total, rtol=1e-12)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize(
    "explained", ["year > 2003", "year - worker % 7", "1.1 * year + sin(worker)", "0 * a + 5"]
)
def test_an_explained_regressor_disturbs_no_other(data, explained, dtype):
    data = data.assign(x=data.eval(explained)).astype(dict.fromkeys([*SLOPES, "x"], dtype))
    model, without = fitted(data, slopes=["a", "x", "b", "c"]), fitted(data)
    assert model.coef[1] == 0
    assert "not identified: x" in repr(model)
    for options in ({}, {"cov": "cluster", "clusters": "worker"}):
        summary, expected = (own.summary(data, data["y"], **options) for own in (model, without))
        assert_allclose(np.delete(summary.params, 1), expected.params, rtol=1e-10)
        assert_allclose(summary.stderr, np.insert(expected.stderr, 1, np.nan), rtol=1e-9)
        assert "absorbed effects explain" in " ".join(repr(summary).split())
        assert summary.fvalue == pytest.approx(expected.fvalue)


def test_regressors_that_differ_by_an_effect_share_their_slope(data):
    data["x"] = data["a"] + 1e3 * np.sin(data["worker"]) + data["year"]
    model, without = fitted(data, slopes=[*SLOPES, "x"]), fitted(data)
    assert_allclose(model.coef, without.coef[[0, 1, 2, 0]] / [2, 1, 1, 2], rtol=1e-9)
    assert_array_equal(np.isnan(model.summary().stderr), [True, False, False, True])
    assert_allclose(model.predict(data), without.predict(data), rtol=1e-10)


def test_a_perfect_fit_has_no_test_of_a_slope_of_zero(data):
    for slope in (2, 0):
        data["y"] = slope * data["a"] + np.sin(data["worker"]) + data["year"] / 7
        model = fitted(data)
        assert_allclose(model.coef, [slope, 0, 0], atol=1e-12)
        assert_array_equal(np.isnan(model.summary().pvalues), [not slope, True, True])
        assert (model.r2, model.r2_within) == pytest.approx(
            (1, 1 if slope else np.nan), nan_ok=True
        )


def test_singletons_come_in_chains():
    X = pd.DataFrame(
        {"x": [0, 1, 3, 2, 7, 9], "worker": [1, 1, 2, 2, 3, 3], "firm": list("ABABBC")}
    )
    y, absorb = [1, 4, 2, 1, 8, 3], ["worker", "firm"]
    model = fastreg.fit_fixed_effects(X, y, absorb)
    assert (model.n_singletons, model.n_rows, model.n_dropped, *model.coef) == (2, 4, 0, 2)
    assert model.score(X, y) == pytest.approx(model.r2)
    with pytest.warns(RuntimeWarning, match="2 row.s., from row 4 on, have a level that no"):
        assert_allclose(model.predict(X), [1, 4, 2, 1, np.nan, np.nan])
    kept = fastreg.fit_fixed_effects(X, y, absorb, drop_singletons=False)
    assert (kept.n_singletons, kept.n_rows) == (0, 6)
    assert_allclose(kept.predict(X), y)


def test_a_long_chain_of_singletons_and_a_level_that_only_they_have(data):
    steps = np.arange(50_000)
    tail = data.iloc[steps % 600].assign(
        worker=99 + (steps + 1) // 2, year=3000 + steps // 2, kind="rare"
    )
    data["kind"] = np.where(data["z"] > 0, "up", "down")
    longer = pd.concat([data, tail], ignore_index=True)
    model, expected = (
        fitted(own.astype({"kind": "category"}), slopes=["a", "kind"]) for own in (longer, data)
    )
    assert (model.n_singletons, model.feature_names) == (50_000, ("a", "kind[up]"))
    errors = (
        own.summary(rows, rows["y"], cov="cluster", clusters="year").stderr
        for own, rows in ((model, longer), (expected, data))
    )
    assert_allclose(*errors, rtol=1e-10)


def test_unconnected_components_give_back_degrees_of_freedom(rng):
    X = np.c_[rng.normal(size=8), [1, 1, 2, 2, 3, 3, 4, 4], [1, 2, 1, 2, 3, 4, 3, 4]]
    model = fastreg.fit_fixed_effects(X, rng.normal(size=8), [1, 2])
    assert model.summary().df_resid == 1
    assert_array_equal(model.effects[2][1] == 0, [True, False, True, False])
    with pytest.warns(RuntimeWarning, match="1 row.s., from row 1 on, join levels"):
        assert_array_equal(np.isnan(model.predict([[0, 1, 2], [0, 1, 3]])), [False, True])


@pytest.mark.parametrize("seed", range(40))
def test_degrees_of_freedom_against_the_rank_of_the_dummies(seed):
    rng = np.random.default_rng(seed)
    count = 2 + seed % 2
    blocks = rng.integers(rng.integers(1, 5), size=(150, 1))
    labels = 100 * blocks * (np.arange(count) < 2) + rng.integers(
        rng.integers(1, [25, 25, 4][:count]), size=(150, count)
    )
    X, y, weights = rng.normal(size=(150, 2)), rng.normal(size=150), rng.integers(4, size=150)
    options = {"drop_singletons": False, "sample_weight": weights}
    model = fastreg.fit_fixed_effects(np.c_[labels, X], y, range(count), **options)
    design = np.c_[X, all_dummies(labels)] * np.sqrt(weights)[:, None]
    coef, _, rank, _ = np.linalg.lstsq(design, y * np.sqrt(weights), rcond=1e-10)
    assert_allclose(model.coef, coef[:2], rtol=1e-9)
    excess = (weights > 0).sum() - rank - model.summary().df_resid
    assert excess == 0 if count == 2 else 0 <= excess < 3


def test_nested_factors_take_no_degrees_of_freedom(data):
    data["cell"] = data["year"] * 10 + data["firm"] % 4
    nested, plain = fitted(data, ["year", "worker", "cell"]), fitted(data, ["worker", "cell"])
    assert_allclose(nested.summary().cov, plain.summary().cov, rtol=1e-10)


@pytest.mark.parametrize("units", [1e12, 1e-150, 1e200])
def test_units_do_not_matter(data, units):
    scaled = data.assign(**{name: data[name] * units for name in (*SLOPES, "y")})
    for absorb in (BOTH, ["worker", "firm"]):
        model, expected = fitted(scaled, absorb, sample_weight=1 / units), fitted(data, absorb)
        assert_allclose(
            [*model.coef, model.r2_within], [*expected.coef, expected.r2_within], rtol=1e-11
        )


@pytest.mark.parametrize("seed", range(12))
def test_hard_data_keeps_the_promise(seed):
    rng, m = np.random.default_rng(seed), 40
    labels = np.c_[np.arange(m) % 6, rng.permutation(m) % 4]
    X, weights = rng.normal(size=(m, 3)), 10.0 ** rng.uniform(-3, 3, m) if seed % 2 else None
    X[:, 1] = X[:, 0] + 10.0 ** -(seed % 3 * 4) * X[:, 1]
    y = X @ [1, 2, 3] + 10.0 ** -(seed % 5) * rng.normal(size=m)
    if seed % 3 == 0:  # Effects and offsets that dwarf the variation within.
        X += 1e7 * rng.normal(size=(6, 3))[labels[:, 0]] + 1e6 * labels[:, 1:]
        y += 1e10
    model = fastreg.fit_fixed_effects(np.c_[X, labels], y, [3, 4], sample_weight=weights)
    _, rss, error_of = exact_fit(X, y, labels, weights)
    assert error_of(model.coef) < 1e-10
    assert model.rss == pytest.approx(rss, rel=1e-8)


def test_effects_that_float64_cannot_hold_are_warned_of(rng):
    labels = np.c_[np.arange(40) % 6, rng.permutation(40) % 4]
    X, y = (rng.normal(size=40) + 1e13 * np.sin(labels).sum(axis=1) for _ in range(2))
    with pytest.warns(fastreg.AccuracyWarning, match=r"vouch for [2-7] digits.*fixed effects"):
        model = fastreg.fit_fixed_effects(np.c_[X, labels], y, [1, 2])
    assert exact_fit(X[:, None], y, labels)[2](model.coef) < 1e-3


def test_threads_and_backends_do_not_change_the_bits(rng):
    m = 300_000
    X = np.c_[rng.normal(size=(m, 3)), np.arange(m) // 4, rng.integers(200, size=m)]
    y = rng.normal(size=m)
    first, *others = (
        fastreg.fit_fixed_effects(X, y, [3, 4], **options)
        for options in ({"threads": 1}, {"threads": 3}, {"backend": "blas"})
    )
    for model in others:
        assert_array_equal(model.coef, first.coef)
        assert_array_equal(model.effects[4][1], first.effects[4][1])


def test_x_is_not_copied(rng):
    m, n = 200_000, 40
    X = pd.DataFrame(rng.normal(size=(m, n))).add_prefix("x")
    X.insert(n // 2, "worker", np.arange(m) // 50)
    X["year"], y = np.arange(m) % 10, rng.normal(size=m)
    fastreg.fit_fixed_effects(X, y, BOTH).summary(X, y, cov="HC1")
    tracemalloc.start()
    model = fastreg.fit_fixed_effects(X, y, BOTH, threads=2)
    of_fit = tracemalloc.get_traced_memory()[1]
    model.summary(X, y, cov="cluster", clusters="worker", threads=2)
    of_summary = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert of_fit < 8 * m * 6
    assert of_summary < 8 * m * n / 2


def test_it_pickles_and_saves(data, tmp_path):
    data["year"] = pd.to_datetime(data["year"].astype(str))
    data["worker"] = data["worker"].map("w{}".format)
    (model := fitted(data)).save(tmp_path / "model")
    for loaded in (fastreg.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert repr(loaded) == repr(model)
        assert_array_equal(loaded.predict(data), model.predict(data))
        summaries = (own.summary(data, data["y"], cov="HC1") for own in (loaded, model))
        assert_array_equal(*(summary.cov for summary in summaries))
