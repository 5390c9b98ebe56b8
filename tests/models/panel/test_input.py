"""Labels and column arguments as people give them, and what is refused."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastreg

BOTH = ["worker", "year"]

LABELS = {
    "text": lambda own: own.map("é{}".format),
    "category": lambda own: pd.Categorical(own, range(-5, 3000)[::-1]),
    "floats": lambda own: own / 7,
    "far apart": lambda own: own * 10**15 - 10**17,
    "short": lambda own: (own * 2 - 100).astype("i1"),
    "unsigned": lambda own: own.astype("u8") + 2**63,
    "nullable": lambda own: own.astype("Int32"),
    "dates": lambda own: own.map(lambda day: datetime.date.fromordinal(730_000 + day)),
    "zoned times": lambda own: pd.to_datetime(own, unit="h", utc=True).dt.tz_convert("Asia/Tokyo"),
    "periods": lambda own: pd.PeriodIndex.from_ordinals(own, freq="M"),
    "tuples": lambda own: own.map(lambda at: divmod(at, 7)),
    "mixed": lambda own: own.map(lambda at: at if at % 2 else str(at)),
}


@pytest.fixture
def X(data):
    return data[["a", "worker", "b", "year"]]


@pytest.mark.parametrize("name", LABELS)
def test_labels_of_any_type(data, X, name, tmp_path):
    expected, given = (
        fastreg.fit_fixed_effects(X, data["y"], BOTH),
        X.assign(worker=LABELS[name](X["worker"])),
    )
    fastreg.fit_fixed_effects(given, data["y"], BOTH).save(tmp_path / "model")
    model = fastreg.load(tmp_path / "model")
    assert len(model.effects["worker"][0]) == 100
    assert_allclose(model.predict(given[:9]), expected.predict(X[:9]), rtol=1e-12)


@pytest.mark.parametrize("name", ["text", "category", "dates", "zoned times", "short"])
@pytest.mark.parametrize("convert", [pl.from_pandas, pa.table])
def test_levels_match_across_libraries(data, X, name, convert):
    given = X.assign(worker=LABELS[name](X["worker"]))
    for fitted, later in ((given, convert(given)), (convert(given), given)):
        model = fastreg.fit_fixed_effects(fitted, data["y"], BOTH)
        assert_allclose(model.predict(later), model.predict(fitted), rtol=1e-12)


def test_levels_match_across_types_and_columns_by_position(data, X):
    model = fastreg.fit_fixed_effects(X, data["y"], BOTH)
    for later in (X.astype(float), X.to_numpy(), X.to_numpy(object).tolist(), X.iloc[:, ::-1]):
        assert_allclose(model.predict(later), model.predict(X), rtol=1e-12)
    assert model.predict(X[:0]).shape == (0,)
    rows = X.assign(worker=X["worker"].astype(str)).to_numpy(object).tolist()
    assert_allclose(fastreg.fit_fixed_effects(rows, data["y"], [1, -1]).coef, model.coef)
    numbered = X.set_axis([9, 7, 0, 1], axis=1)
    model = fastreg.fit_fixed_effects(numbered, data["y"], [7, 1])
    assert (list(model.effects), model.feature_names) == ([7, 1], None)
    assert_allclose(model.predict(numbered.iloc[:, ::-1]), model.predict(numbered))


@pytest.mark.parametrize("name", ["text", "floats", "nullable", "category"])
def test_a_missing_label_is_a_missing_value(data, X, name):
    X = X.assign(
        worker=pd.Series(LABELS[name](X["worker"])).where(X.index != 5), a=X["a"].where(X.index > 0)
    )
    with pytest.raises(ValueError, match="no label at row 5, column 'worker'"):
        fastreg.fit_fixed_effects(X.fillna({"a": 0}), data["y"], BOTH)
    model = fastreg.fit_fixed_effects(X, data["y"], BOTH, missing="drop")
    expected = fastreg.fit_fixed_effects(X.dropna(), data["y"].drop([0, 5]), BOTH)
    assert model.n_dropped == 2
    assert_allclose(
        model.summary(X, data["y"], cov="cluster", clusters="worker").params, expected.coef
    )
    assert model.score(X, data["y"]) == pytest.approx(expected.r2)
    assert_array_equal(np.isnan(model.predict(X[:7])).nonzero()[0], [0, 5])


def test_unseen_levels_are_left_out_of_a_score(data, X):
    model = fastreg.fit_fixed_effects(X, data["y"], BOTH)
    later = X.assign(year=X["year"].where(X.index > 2, 1999))
    with pytest.warns(RuntimeWarning, match="3 row.s., from row 0 on.*left out"):
        assert model.score(later, data["y"]) == pytest.approx(model.score(X[3:], data["y"][3:]))
    with pytest.raises(ValueError, match="No row has effects"):
        model.score(X.assign(year=1), data["y"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X: {"absorb": "firm"}, "names the column 'firm'. Pass labels among"),
        (lambda X: {"absorb": 1}, "names the column 1. Pass labels among"),
        (lambda X: {"absorb": X["worker"]}, "600 entries.*put the values in X"),
        (lambda X: {"absorb": [X["worker"]]}, "labels of columns, and not their values"),
        (lambda X: {"absorb": []}, "names no column"),
        (lambda X: {"absorb": ["year", "year"]}, "twice in absorb"),
        (lambda X: {"X": X.to_numpy()}, "pass positions from 0 to 3"),
        (lambda X: {"X": X.set_axis(["year", *X.columns[1:]], axis=1)}, "several columns"),
        (lambda X: {"absorb": "a"}, "Every row is a singleton"),
        (lambda X: {"X": X.assign(b=X["b"].where(X.index != 7))}, "NaN at row 7, column 'b'"),
        (
            lambda X: {"X": X.assign(b=X["b"].where(X.index != 7)).to_numpy(), "absorb": 1},
            "row 7, column 2",
        ),
        (
            lambda X: {"X": X.assign(b=X["b"].where(X.index != 7), year=X.index == 7)},
            "NaN at row 7",
        ),
        (lambda X: {"sample_weight": np.arange(600) - 1}, "negative weight"),
        (lambda X: {"sample_weight": np.zeros(600)}, "0 in every row"),
        (lambda X: {"y": X["a"][::-1]}, "different indexes"),
        (lambda X: {"X": X.assign(year=None), "missing": "drop"}, "Every row has a missing value"),
        (lambda X: {"backend": "gpu"}, "backend is 'gpu'"),
    ],
)
def test_what_a_fit_refuses(data, X, change, message):
    with pytest.raises(ValueError, match=message):
        fastreg.fit_fixed_effects(**{"X": X, "y": data["y"], "absorb": BOTH} | change(X))


def test_what_methods_refuse(data, X):
    model, y = fastreg.fit_fixed_effects(X, data["y"], BOTH), data["y"]
    for call, message in [
        (lambda: model.predict(X.drop(columns="year")), r"lacks the column.s. \['year'\]"),
        (lambda: model.predict(np.ones((3, 2))), "the fit had 4"),
        (lambda: model.summary(X, y, cov="HC3"), "not offered with absorbed effects"),
        (lambda: model.summary(X, y, cov="HAC"), "not offered with absorbed effects"),
        (lambda: model.summary(X, 2 * y, cov="HC1"), "These rows have an rss"),
        (lambda: model.summary(X[9:], y[9:], cov="HC1"), "the fit had 600"),
        (
            lambda: fastreg.fit_iv(X, y, endogenous="a", instruments="a"),
            "in endogenous and in instruments",
        ),
        (
            lambda: fastreg.fit_iv(X, y, endogenous=[], instruments="a"),
            "endogenous names no column",
        ),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
