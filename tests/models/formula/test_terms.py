"""Formulas without bars, against formulaic's own matrices and statsmodels."""

import io
import math
import pickle
import sys
import tracemalloc

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastreg
from fastreg import fit_formula
from tests.saved_results import FOLDER

TERMS = [
    "1",
    "x + z",
    "x + flag - 1",
    "g",
    "0 + g",
    "0 + g + h + x",
    "x * z",
    "x * g",
    "x:g",
    "g * h",
    "g:h",
    "0 + g:h",
    "g / x",
    "g * h * x",
    "(x + z + g)**2",
    "C(year)",
    "C(year, contr.treatment(2003)) * x",
    "C(g, contr.treatment('c')) + h",
    "0 + C(g, contr.treatment('b'))",
    "C(g, contr.SAS)",
    "C(g, contr.sum) * h",
    "C(year, contr.poly) + C(g, contr.helmert)",
    "C(g, levels=['c', 'a', 'b'])",
    "C(g, spans_intercept=False) - 1",
    "C(x > 0) + C(year // 2)",
    "center(x) * scale(z)",
    "poly(x, 3) + poly(p, 2, raw=True):g",
    "bs(p, df=5)",
    "bs(p, df=5, include_intercept=True)",
    "0 + cr(p, df=4)",
    "np.log(p) + I(x**2) + {x * z}",
    "center(np.log(p)) + np.log(center(p) + 9)",
    "I((x > 0) | (z > 0)) + I(g == 'a|~')",
    "2:x + 0.5:g",
    "Q('x')",
]

LIBRARIES = {
    "pandas": lambda frame: frame,
    "objects": lambda frame: frame.astype(dict.fromkeys(["g", "x", "p", "flag"], object)),
    "nullable": lambda frame: frame.convert_dtypes(),
    "pandas on Arrow": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "shuffled index": lambda frame: frame.set_axis(np.arange(len(frame))[::-1] // 2),
    "Polars": lambda frame: pl.from_pandas(frame).cast({"h": pl.Enum(["low", "high"])}),
    "Arrow": lambda frame: pa.Table.from_pandas(
        frame.assign(h=frame.h.cat.as_ordered()), preserve_index=False
    ),
    "Arrow in chunks": lambda frame: pa.Table.from_batches(
        LIBRARIES["Arrow"](frame).to_batches(70)
    ),
}

MIXED = "y ~ center(x) * g + h + C(year) + flag + np.log(p) + I(g.str.upper() == 'A'):z"


def assert_same(model, other):
    assert model.feature_names == other.feature_names
    assert_allclose(model.coef, other.coef, atol=1e-10)
    assert_allclose(model.intercept, other.intercept, atol=1e-10)


@pytest.mark.parametrize("terms", TERMS)
def test_columns_and_names_are_those_of_formulaic(terms, data):
    matrix = formulaic.model_matrix(terms, data)
    expected = np.linalg.lstsq(matrix.to_numpy(float), data.y)[0]
    model = fit_formula(f"y ~ {terms}", data)
    summary = model.summary()
    assert list(summary.names) == [name.replace("Intercept", "intercept") for name in matrix]
    assert_allclose(summary.params, expected, atol=1e-9)
    # One row has one level, and no spread.
    for rows in (slice(None), slice(7, 8)):
        new = data[rows].drop(columns="y")
        assert_allclose(model.predict(new), matrix.to_numpy(float)[rows] @ expected, atol=1e-9)


@pytest.mark.parametrize("terms", ["1", "x * g + C(year)", "0 + g + h:x", "np.log(p) + center(x)"])
@pytest.mark.parametrize("cov", ["classical", "HC3", "cluster"])
def test_against_statsmodels(terms, cov, data):
    smf = pytest.importorskip("statsmodels.formula.api")
    clusters = data.firm if cov == "cluster" else None
    expected = smf.wls(f"y ~ {terms}", data, weights=data.w).fit(
        cov_type=cov.replace("classical", "nonrobust"),
        cov_kwds=None if clusters is None else {"groups": clusters},
    )
    model = fit_formula(f"y ~ {terms}", data, sample_weight="w")
    summary = model.summary(data, cov=cov, clusters=clusters)
    names = [name.replace("intercept", "Intercept") for name in summary.names]
    assert sorted(names) == sorted(expected.params.index)
    assert_allclose(summary.params, expected.params[names], rtol=1e-8)
    assert_allclose(summary.stderr, expected.bse[names], rtol=1e-8)


def test_transforms_keep_their_state():
    model = fit_formula("y ~ center(x)", pd.DataFrame({"x": [0, 1, 2, 3], "y": [0, 1, 1, 3]}))
    saved = pickle.loads((FOLDER / "formula_1.pickle").read_bytes())
    for own in (model, model.lean(), pickle.loads(pickle.dumps(model)), saved["centred"]):
        assert own.predict(pd.DataFrame({"x": [10]})) == pytest.approx([8.9])
    assert "y ~ center(x)" in repr(model)


def test_a_transform_twice_in_one_factor(data):
    model = fit_formula("y ~ I(center(x) ** 2 + center(x))", data)
    assert_allclose(model.predict(data[:3]), model.predict(data)[:3])


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("has_gaps", [False, True])
def test_every_library_gives_the_same(library, has_gaps, data):
    clean = data[8:] if has_gaps else data
    if has_gaps:
        data = data.astype({"year": "Int64", "flag": "boolean"})
        for row, name in enumerate(["y", "x", "g", "h", "year", "flag", "p", "w"]):
            data.loc[row, name] = None
    held, options = LIBRARIES[library](data), {"sample_weight": "w", "missing": "drop"}
    model, expected = fit_formula(MIXED, held, **options), fit_formula(MIXED, clean, **options)
    assert_same(model, expected)
    assert model.n_dropped == 8 * has_gaps
    predicted = expected.predict(held)
    assert_allclose(predicted[-len(clean) :], model.predict(clean))
    assert np.flatnonzero(np.isnan(predicted)).tolist() == [1, 2, 3, 4, 5, 6] * has_gaps
    errors = model.summary(held, cov="HC1").stderr
    assert_allclose(errors, expected.summary(clean, cov="HC1").stderr)


@pytest.mark.parametrize("gap", ["y", "z", "log", "weight 0", "weight NaN"])
def test_absent_rows_teach_nothing(gap, data):
    formula = "y ~ bs(p, df=4) + scale(z) + center(np.log(w)) + poly(x, 2) + g * h"
    formula += " + C(year, contr.sum)"
    spoilt, weights = data.copy(), np.ones(len(data))
    spoilt.loc[:2, ["p", "x", "g", "year"]] = 99.0, 1e9, "A", 1990
    if gap.startswith("weight"):
        weights[:3] = float(gap.split()[1])
    else:
        spoilt.loc[:2, gap.replace("log", "w")] = -1 if gap == "log" else np.nan
    model = fit_formula(formula, spoilt, sample_weight=weights, missing="drop")
    expected = fit_formula(formula, data[3:])
    assert_same(model, expected)
    errors = model.summary(spoilt, cov="HC1", sample_weight=weights).stderr
    assert_allclose(errors, expected.summary(data[3:], cov="HC1").stderr)
    assert model.score(spoilt, sample_weight=weights) == pytest.approx(expected.r2)


@pytest.mark.parametrize(
    ("name", "column"), [("x", r"center\(x\)"), ("y", "y"), ("h", "h"), ("z", "z:")]
)
def test_a_gap_is_named(name, column, data):
    data.loc[5, [name, "g"]] = None, "rare"
    with pytest.raises(ValueError, match=f"NaN at row 5, column '{column}"):
        fit_formula("y ~ g + scale(p) + center(x) + h + z:g", data)


def test_methods_take_the_frame(data):
    model = fit_formula("np.log(p) ~ x + g", data, sample_weight="w")
    X, y = data[["x", "g"]].astype({"g": "category"}), np.log(data.p)
    plain, weighted = fastreg.fit(X, y, sample_weight=data.w), {"sample_weight": data.w}
    assert model.target_names == ("np.log(p)",)
    assert model.score(data) == pytest.approx(plain.score(X, y))
    assert model.score(X, 2 * y) == pytest.approx(plain.score(X, 2 * y))
    assert model.loss(data, sample_weight="w") == pytest.approx(plain.loss(X, y, **weighted))
    assert_allclose(model.leverage(data, sample_weight="w"), plain.leverage(X, **weighted))
    assert_allclose(model.predict_interval(X), plain.predict_interval(X))
    assert_allclose(
        model.influence(data).studentized, plain.influence(X, y, **weighted).studentized
    )
    with pytest.raises(TypeError, match="Pass a data frame"):
        model.predict(np.ones((2, 3)))


@pytest.mark.parametrize("method", ["score", "loss", "influence"])
def test_other_models_need_y(method):
    with pytest.raises(TypeError, match="y is missing"):
        getattr(fastreg.fit([0, 1, 2, 3], [0, 1, 1, 3]), method)([0, 1, 2, 3])


def test_several_targets(data):
    model = fit_formula("y + np.log(p) ~ x + g", data)
    assert model.target_names == ("y", "np.log(p)")
    assert_allclose(model.coef[:, 1], fit_formula("np.log(p) ~ x + g", data).coef)
    assert_allclose(model.score(data), model.r2)


def test_a_dot_stands_for_the_other_columns(data):
    model = fit_formula("np.log(p) ~ . - z", data[["x", "p", "h", "z", "w"]], sample_weight="w")
    assert model.feature_names == ("x", "h[T.high]")
    assert model.score(data, sample_weight="w") == pytest.approx(model.r2)


def test_awkward_names(data):
    names = {"x": "a | b ~ (c", "z": "class", "g": "C", "p": "exp", "y": "it's", "v": 7}
    formula = "`it's` ~ `a | b ~ (c` + center(`class`) + C(C) + exp(exp) + I(`7` + Q('class'))"
    model = fit_formula(formula, renamed := data.rename(columns=names))
    expected = fit_formula("y ~ x + center(z) + C(g) + exp(p) + I(v + z)", data)
    assert model.feature_names[:2] == ("a | b ~ (c", "center(`class`)")
    assert_allclose(model.coef, expected.coef)
    assert_allclose(model.predict(renamed[:2]), expected.predict(data[:2]))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.float32, "Int8", np.int64])
def test_short_types_do_not_wrap_around(dtype, data):
    data["n"] = 4.0 * data.firm
    formula = "y ~ I(n**10 / 1e20) + I(60 - n) + n:I(n + n) + poly(n, 1, raw=True):x"
    assert_same(fit_formula(formula, data.astype({"n": dtype})), fit_formula(formula, data))


def test_levels_match_whatever_their_type(data):
    model = fit_formula("y ~ C(year) + h", data)
    new = data.astype({"year": float, "h": str})
    assert_array_equal(model.predict(new), model.predict(data))


def test_dates_in_code(data):
    data["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(data.firm * 3, "D")
    expected = fit_formula("y ~ C(month)", data.assign(month=data.day.dt.month))
    for held in (data, pl.from_pandas(data), pa.table(data)):
        assert_allclose(fit_formula("y ~ C(day.dt.month)", held).coef, expected.coef)


def squashed(x, scale):
    return np.tanh(x / scale)


def test_the_callers_names(data):
    C, x, knots = 3, "not the column", [2, 3]  # noqa: F841
    formula = "y ~ squashed(x, math.e) + bs(p, knots=knots) + C(g) + pd.cut(z, [-9, 0, 9])"
    model = fit_formula(formula, data)
    data["s"], data["k"] = np.tanh(data.x / math.e), data.z > 0
    expected = fit_formula("y ~ s + bs(p, knots=[2, 3]) + g + k", data)
    knots.clear()
    again = pickle.loads(pickle.dumps(model))
    assert_allclose(again.predict(data.assign(knots=1)), expected.predict(data))


def test_code_cannot_write_to_the_data(data):
    def careless(x):
        x.iloc[0] = 0.0
        return x

    before = data.copy()
    with pytest.raises(ValueError, match="read-only"):
        fit_formula("y ~ careless(x)", data)
    pd.testing.assert_frame_equal(data, before)


def test_a_model_keeps_no_rows(data):
    sizes = [len(pickle.dumps(fit_formula(MIXED, own))) for own in (data, pd.concat([data] * 9))]
    assert sizes[1] < sizes[0] + 100


def test_save_points_to_pickle(data, tmp_path):
    with pytest.raises(TypeError, match=r"formula is Python code.*Pickle it"):
        fit_formula("y ~ x", data).save(tmp_path / "model")
    assert list(tmp_path.iterdir()) == []


def test_a_state_of_plain_data_holds_no_formula(data):
    model = fit_formula("y ~ x", data)
    state = model.__getstate__()
    with pytest.raises(ValueError, match="damaged"):
        model.__setstate__(state | {"formula": state["formula"].__getstate__()})
    assert "formula" not in fastreg.fit(data.x, data.y).__getstate__()


def test_an_earlier_pickle():
    saved = pickle.loads((FOLDER / "formula_1.pickle").read_bytes())
    new = pd.read_csv(io.StringIO(saved["rows"]))
    assert_allclose(saved["mixed"].predict(new), new.predicted)


@pytest.mark.parametrize("library", ["pandas", "Polars", "Arrow"])
def test_columns_and_categories_stay_in_place(library):
    rng, m = np.random.default_rng(0), 100_000
    frame = pd.DataFrame(rng.normal(size=(m, 41))).add_prefix("x")
    frame["g"], frame["h"] = rng.integers(0, 200, m), pd.Categorical(rng.choice(["low", "high"], m))
    formula = "x0 ~ 0 + h + C(g, contr.treatment(7)) + " + " + ".join(frame.columns[1:41])
    held = LIBRARIES[library](frame)
    fit_formula(formula, held[:2000])
    tracemalloc.start()
    model = fit_formula(formula, held, threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(model.coef) == model.rank == 241
    assert peak < 8 * m * 20


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ yeer", "no column 'yeer'. Did you mean 'year'"),
        ("y ~ np.log(unknown)", "no column 'unknown'"),
        ("y ~ data", "no column 'data'"),
        ("y ~ I(outside)", "outside has a value for each row"),
        ("y ~ sqrt(p)", r"no function sqrt\(\). Define or import"),
        ("y ~ i(year, ref=2001)", r"Write C\(g, contr.treatment"),
        ("y ~ sw(x, z)", "in a loop"),
        ("y ~ x | csw0(g, h)", "in a loop"),
        ("y ~ x | firm[z]", "varying slopes"),
        ("y ~ x | firm[[z]]", "varying slopes"),
        ("y ~ x | firm * year", r"write a\^b"),
        ("y ~ x^2", r"I\(x\*\*2\)"),
        ("y ~ np.log(p)**2", r"I\(x\*\*2\)"),
        ("y ~ I(year^2)", r"Write \*\* for a power"),
        ("y - x ~ z", r"I\(a - b\)"),
        ("1 ~ z", "as targets"),
        ("~ z", "empty part"),
        ("y ~", "empty part"),
        ("y ~ x |", "empty part"),
        ("", "wrong places"),
        ("y ~ x ~ z", "wrong places"),
        ("y ~ x | g | h", "wrong places"),
        ("y ~ x | e ~ z | g", "wrong places"),
        ("y ~ x + [e ~ z]", "Write 'y ~ terms"),
        ("y ~ x | (e ~ z)", "Write 'y ~ terms"),
        ("y ~ (x | g)", "Write 'y ~ terms"),
        ("y ~ e | e ~ z", "Keep it in one"),
        ("y ~ z | e ~ z", "an instrument that is in no other part"),
        ("y ~ log(x", r"closing \)"),
        ("y ~ x)", "without its partner"),
        ("y ~ `x", "without its partner"),
        ("y ~ x +", "Cannot parse"),
        ("y ~ x z", "Cannot parse"),
        ("y ~ I(x +)", "Cannot parse"),
        ("y ~ 0", "nothing to fit"),
        ("y ~ I(3)", "a value for each row"),
        ("y ~ I(x.sort_values())", "another index"),
        ("y ~ np.log(g)", r"Cannot evaluate np.log\(g\)"),
        ("y ~ center(np.log(firm))", "infinite value at row"),
        ("y ~ C(g, contr.treatment('d'))", "reference level.*such as 'a'"),
        ("y ~ C(g, levels=['a', 'b'])", "does not list the level 'c'"),
        ("g ~ x", "holds text or categories"),
    ],
)
def test_refusals(formula, message, data):
    outside = data.x.to_numpy()  # noqa: F841
    with pytest.raises((ValueError, TypeError), match=message):
        fit_formula(formula, data)


@pytest.mark.parametrize("terms", ["g", "x:g", "C(g, contr.sum)"])
def test_an_unseen_level_is_refused(terms, data):
    model = fit_formula(f"y ~ {terms}", data[data.g != "c"], missing="drop")
    with pytest.raises(ValueError, match=r"level 'c' at row \d+, which was in no fitted row"):
        model.predict(data)


def test_without_formulaic(data, monkeypatch):
    monkeypatch.setitem(sys.modules, "formulaic", None)
    with pytest.raises(ImportError, match="pip install formulaic"):
        fit_formula("y ~ x", data)


def test_bad_data(data, monkeypatch):
    with pytest.raises(ValueError, match="no column 'weight'"):
        fit_formula("y ~ x", data, sample_weight="weight")
    with pytest.raises(ValueError, match="one weight per row"):
        fit_formula("y ~ x", data, sample_weight=[1, 2])
    with pytest.raises(ValueError, match="different indexes"):
        fit_formula("y ~ x", data, sample_weight=data.w[::-1])
    with pytest.raises(ValueError, match="no rows"):
        fit_formula("y ~ g", data[:0])
    with pytest.raises(ValueError, match="several columns named 'x'"):
        fit_formula("y ~ x", data.rename(columns={"z": "x"}))
    with pytest.raises(TypeError, match="Pass text"):
        fit_formula(data, "y ~ x")
    with pytest.raises(TypeError, match="holds text, such as 'n/a'"):
        fit_formula("y ~ x", data.assign(x=["n/a", *data.x[1:]]))
    with pytest.raises(ValueError, match="X has no column 'p'"):
        fit_formula("y ~ np.log(p)", data).predict(data[["x"]])
    monkeypatch.setenv("FASTREG_MAX_BYTES", "1e5")
    with pytest.raises(ValueError, match="absorb it after a bar"):
        fit_formula("y ~ C(firm):C(year)", data)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_new_row_of_nulls(library, data):
    model = fit_formula("y ~ poly(x, 2) + bs(x, df=4) + np.exp(x) + g", data, missing="drop")
    assert np.isnan(model.predict(library({"x": [None], "g": [None]}))).all()


@pytest.mark.parametrize("terms", ["1", "poly(x, 2) + bs(p, df=4) + g * h"])
def test_no_rows_to_predict(terms, data):
    assert fit_formula(f"y ~ {terms}", data).predict(data[:0]).shape == (0,)
