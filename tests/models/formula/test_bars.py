"""Formulas with effects and instruments, against the plain calls and pyfixest."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import fastreg
from fastreg import fit_formula
from tests.models.formula.test_terms import LIBRARIES


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x + z | firm",
        "y ~ x * g + np.log(p) | firm + year",
        "y ~ x + C(year, contr.treatment(2003)):z | firm + g^year",
        "y ~ x | firm^year^h",
        "y ~ x + g | e ~ z + v",
        "y ~ x | firm + year | e ~ z + v",
        "y ~ 1 | firm | e ~ z",
    ],
)
@pytest.mark.parametrize("cov", ["classical", "HC1", "cluster"])
@pytest.mark.long
def test_against_pyfixest(formula, cov, data):
    vcov = {"classical": "iid", "HC1": "hetero", "cluster": {"CRV1": "firm"}}[cov]
    with warnings.catch_warnings(action="ignore"):
        expected = pytest.importorskip("pyfixest").feols(formula, data, vcov, weights="w")
    model = fit_formula(formula, data, sample_weight="w")
    summary = model.summary(data, cov=cov, clusters="firm" if cov == "cluster" else None)
    names = [name.replace("intercept", "Intercept") for name in summary.names]
    assert sorted(names) == sorted(expected.coef().index)
    assert_allclose(summary.params, expected.coef()[names], rtol=1e-6)
    assert_allclose(summary.stderr, expected.se()[names], rtol=1e-6)


@pytest.mark.parametrize(
    ("formula", "dummies"),
    [
        ("y ~ center(x) * h | firm + g", "y ~ center(x) * h + C(firm) + g"),
        ("y ~ 0 + h + x | firm", "y ~ h + x + C(firm)"),
        ("y ~ x | g^year", "y ~ x + g:C(year)"),
        ("y ~ x | g:C(year) + year^g", "y ~ x + g:C(year)"),
        ("y ~ x * flag | flag + I(firm // 10)", "y ~ x * flag + C(firm // 10)"),
        ("y ~ 1 | firm", "y ~ C(firm)"),
        ("y + v ~ x | firm", "y + v ~ x + C(firm)"),
        ("y ~ x | firm | e ~ z * h", "y ~ x + C(firm) | e ~ z * h"),
        ("y ~ x | 0 | e ~ z + x", "y ~ x | e ~ z"),
    ],
)
def test_effects_are_their_dummies(formula, dummies, data):
    model, expected = fit_formula(formula, data), fit_formula(dummies, data)
    places = [expected.feature_names.index(name) for name in model.feature_names or ()]
    assert_allclose(model.coef, expected.coef[places], atol=1e-8)
    again = pickle.loads(pickle.dumps(model))
    assert_allclose(again.predict(data[5:9]), expected.predict(data)[5:9], atol=1e-7)
    assert_allclose(again.score(data), expected.r2, atol=1e-8)


@pytest.mark.parametrize("constant", [0, 1])
def test_the_first_stage_is_coded_beside_the_other_terms(constant, data):
    model = fit_formula(f"y ~ {constant} + h + x | e + e:h ~ g + z + z:h", data)
    high = data.h == "high"
    X = data[["h", "x", "e"]].assign(eh=data.e * high, b=data.g == "b", c=data.g == "c")
    expected = fastreg.fit_iv(
        X.assign(z=data.z, zh=data.z * high),
        data.y,
        endogenous=["e", "eh"],
        instruments=["b", "c", "z", "zh"],
        fit_intercept=bool(constant),
    )
    assert model.feature_names[-3:] == ("x", "e", "e:h[T.high]")
    assert_allclose(model.coef, expected.coef)
    assert_allclose(model.first_stage_f, expected.first_stage_f)
    assert_allclose(model.predict(data[["h", "x", "e"]]), model.predict(data))


@pytest.mark.parametrize("library", LIBRARIES)
def test_every_library_gives_the_same(library, data):
    formula, clean = "y ~ center(x) + h | firm + g^year | e ~ z + np.log(p)", data[6:]
    data = data.astype({"year": "Int64", "firm": "Int64"})
    for row, name in enumerate(["x", "g", "year", "firm", "y", "p"]):
        data.loc[row, name] = None
    held = LIBRARIES[library](data)
    model, expected = fit_formula(formula, held, missing="drop"), fit_formula(formula, clean)
    assert model.n_dropped == 6
    assert list(model.effects) == ["firm", "g^year"]
    assert_allclose(model.coef, expected.coef)
    assert_allclose(model.predict(clean), expected.predict(clean))
    predicted = expected.predict(held, missing="drop")
    assert_allclose(predicted[6:], expected.predict(clean))
    assert np.flatnonzero(np.isnan(predicted)).tolist() == [0, 1, 2, 3]
    options = {"cov": "cluster", "clusters": ["firm", "h"]}
    assert_allclose(
        model.summary(held, **options).stderr, expected.summary(clean, **options).stderr
    )


def test_terms_that_are_effects_are_left_out(data):
    model = fit_formula("y ~ x * C(year, contr.treatment(2002)) + g:h | year + h^g", data)
    events = [f"x:C(year, contr.treatment(2002))[T.{year}]" for year in (2001, 2003, 2004)]
    assert model.feature_names == ("x", *events)
    expected = fit_formula("y ~ x * C(year, contr.treatment(2002)) + g:h", data)
    assert_allclose(model.predict(data), expected.predict(data))


@pytest.mark.parametrize("call", ["lag(x)", "l(x, 1)"])
def test_a_lag_must_name_its_unit(call, data):
    with pytest.raises(ValueError, match=r"write I\(x.groupby\(unit\).shift\(1\)\)"):
        fit_formula(f"y ~ {call} | firm", data, missing="drop")
    model = fit_formula("y ~ I(x.groupby(firm).shift(1)) | firm", data, missing="drop")
    lagged = data.assign(x=data.groupby("firm").x.shift()).dropna()
    assert_allclose(model.coef, fit_formula("y ~ x | firm", lagged).coef)


def test_labels_in_the_index(data):
    indexed = data.set_index(["firm", "year"])
    with pytest.raises(ValueError, match="Call reset_index"):
        fastreg.fit_fixed_effects(indexed[["x"]], indexed.y, "firm")
    for formula in ("y ~ x | firm + year", "y ~ x + C(year)", "y ~ I(x.groupby(firm).cumsum())"):
        model, plain = fit_formula(formula, indexed), fit_formula(formula, data)
        assert_allclose(model.predict(indexed), plain.predict(data))
        assert_allclose(model.predict(data), plain.predict(indexed))
        by = {"cov": "cluster", "clusters": ["firm", "year"]}
        assert_allclose(model.summary(indexed, **by).cov, plain.summary(data, **by).cov)
    assert fit_formula("y ~ .", indexed[["y", "x"]]).feature_names == ("x",)


def test_values_and_names_in_each_others_place(data):
    with pytest.raises(TypeError, match="put those columns in X"):
        fastreg.fit_fixed_effects(data[["x", "z"]], data.y, data[["firm", "year"]])
    with pytest.raises(TypeError, match="pass the column itself"):
        fastreg.fit(data[["x"]], "y")


def test_a_category_too_large_to_demean_is_refused_at_once(data):
    data = data.sample(70_000, replace=True, random_state=0).assign(firm=np.arange(70_000) // 2)
    with pytest.raises(ValueError, match="Absorb any category of many levels"):
        fit_formula("y ~ x + C(firm) | year", data)


def test_effects_alone(data):
    for rows in range(390, 400):
        model = fit_formula("y ~ 1 | firm + year", data[:rows])
        assert model.r2_within == 0
    with pytest.raises(ValueError, match="no parameter to draw"):
        model.summary().plot()


def test_an_unseen_combination_is_nan(data):
    is_new = (data.g == "a") & (data.year == 2001)
    model = fit_formula("y ~ x | g^year", data[~is_new])
    assert "b^2001" in model.effects["g^year"][0]
    with pytest.warns(RuntimeWarning, match="a level that no fitted row has"):
        assert (np.isnan(model.predict(data.astype({"year": float}))) == is_new).all()


def test_combinations_that_print_alike_stay_apart():
    frame = pd.DataFrame({"a": ["p^q", "p"] * 2, "b": ["r", "q^r"] * 2, "y": [1, 5, 3, 7]})
    assert_allclose(fit_formula("y ~ 1 | a^b", frame).predict(frame), [2, 6, 2, 6])


@pytest.mark.parametrize("formula", ["y ~ x | firm", "y ~ x | firm | e ~ z"])
def test_singletons(formula, data):
    data.loc[0, "firm"] = 99
    assert fit_formula(formula, data).n_singletons == 1
    assert fit_formula(formula, data, drop_singletons=False).n_rows == len(data)


def test_a_reference_level_among_the_singletons(data):
    data.loc[0, ["firm", "g"]] = 99, "A"
    model, expected = (fit_formula("y ~ g | firm", own) for own in (data, data[1:]))
    assert model.feature_names == expected.feature_names
    assert_allclose(model.coef, expected.coef)
    for terms in ("x * g", "C(g, contr.treatment('A'))"):
        with pytest.raises(ValueError, match=r"reference level A of .* is only in singletons"):
            fit_formula(f"y ~ {terms} | firm", data)
    model = fit_formula("y ~ x * C(g, contr.treatment('a')) | firm", data)
    assert_allclose(model.coef[0], fit_formula("y ~ x * g | firm", data[1:]).coef[0])


@pytest.mark.parametrize("formula", ["y ~ C(day)", "y ~ x | day", "y ~ x | day^g"])
def test_dates_match_their_midnights(formula, data):
    data["day"] = pd.to_datetime(data.year.astype(str))
    model, dates = fit_formula(formula, data), pl.from_pandas(data).cast({"day": pl.Date})
    for held in (dates, dates.to_arrow(), data.assign(day=data.day.dt.date)):
        assert_allclose(model.predict(held), model.predict(data))
        assert_allclose(fit_formula(formula, held).predict(data), model.predict(data))


def test_no_rows_to_predict(data):
    assert fit_formula("y ~ x + g | firm^h", data).predict(data[:0]).shape == (0,)


@pytest.mark.parametrize("formula", ["y ~ x | firm", "y ~ x | e ~ z"])
def test_save_points_to_pickle(formula, data, tmp_path):
    with pytest.raises(TypeError, match="Pickle it"):
        fit_formula(formula, data).save(tmp_path / "model")
