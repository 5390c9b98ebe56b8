"""Data frames and series of pandas, Polars and Arrow."""

import decimal
import io
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pytest
from numpy.testing import assert_allclose

import fastreg
from fastreg._data.read import frames


def in_chunks(frame):
    return pl.concat([pl.from_pandas(frame[:37]), pl.from_pandas(frame[37:])], rechunk=False)


LIBRARIES = {
    "pandas": pd.DataFrame.copy,
    "nullable pandas": lambda frame: frame.convert_dtypes(),
    "pandas on Arrow": lambda frame: pa.table(frame).to_pandas(types_mapper=pd.ArrowDtype),
    "Polars": pl.from_pandas,
    "Polars in chunks": in_chunks,
    "Arrow": pa.table,
    "Arrow in chunks": lambda frame: pa.concat_tables(
        pa.Table.from_pandas(part, preserve_index=False) for part in (frame[:37], frame[37:])
    ),
}
COLUMNS = ["size", "rooms", "town", "lift"]


@pytest.fixture(params=LIBRARIES)
def convert(request):
    return LIBRARIES[request.param]


@pytest.fixture(params=["gathered", "in place"])
def reading(request, monkeypatch):
    """Read even small frames as large ones are read."""
    if request.param == "in place":
        monkeypatch.setattr(frames, "_GATHERED_CELLS", 0)


@pytest.fixture
def homes(rng):
    """Return a frame, and the matrix that its `COLUMNS` stand for."""
    size, rooms, lift = rng.normal(80, 9, 150), rng.integers(1, 6, 150), rng.random(150) < 0.4
    town = rng.choice(["Oslo", "Bodø", "Ås"], 150)
    X = np.c_[size, rooms, town == "Oslo", town == "Ås", lift]
    price, weight = X @ [1, 2, 3, 4, 5] + rng.normal(size=150), rng.random(150)
    columns = {"size": size, "rooms": rooms, "town": pd.Categorical(town), "lift": lift}
    return pd.DataFrame({**columns, "price": price, "weight": weight}), X


def evaluations(model, X, y, weights):
    return [model.predict(X), model.score(X, y, sample_weight=weights), model.loss(X, y)]


def inference(model, X, y, weights):
    given = {"sample_weight": weights}
    return [
        *model.predict_interval(X),
        model.leverage(X, **given),
        model.influence(X, y, **given).cooks_distance,
        *(model.summary(X, y, cov=cov, **given).stderr for cov in ("HC3", "HAC")),
    ]


def many(fits, *arguments):
    return [fits.coef, fits.coef_stderr, fits.predict(*arguments)]


GROUPS = np.arange(150) % 2
CALLS = {
    "fit": lambda X, y, w, **k: evaluations(fastreg.fit(X, y, **k), X, y, w),
    "extended": lambda X, y, w, **k: [fastreg.fit(X, y, precision="extended", **k).coef],
    "inference": lambda X, y, w, **k: inference(fastreg.fit(X, y, sample_weight=w, **k), X, y, w),
    "mapped": lambda X, y, w, **k: evaluations(
        fastreg.fit(X, y, alpha=1, features=fastreg.Nystroem(9, gamma=0.01), **k), X, y, w
    ),
    "moments": lambda X, y, w, **k: evaluations(fastreg.moments(X, y, **k).solve(), X, y, w),
    "loss": lambda X, y, w, **k: [
        fastreg.loss(X, y, np.arange(5), **k),
        fastreg.gradient(X, y, np.arange(5), sample_weight=w, **k)[0],
    ],
    "fit_gd": lambda X, y, w, **k: [
        fastreg.fit_gd(X, y, batch_size=size, max_iter=3, tol=0, **k).coef for size in (None, 16)
    ],
    "fit_cv": lambda X, y, w, **k: [
        fastreg.fit_cv(X, y, alphas=[0, 9], cv=cv, sample_weight=w, **k).validation_error
        for cv in (3, "loo")
    ],
    "fit_bayes": lambda X, y, w, **k: [*fastreg.fit_bayes(X, y, **k).predict_interval(X)],
    "fit_kernel": lambda X, y, w, **k: evaluations(fastreg.fit_kernel(X, y, **k), X, y, w),
    "fit_batched": lambda X, y, w, **k: many(fastreg.fit_batched(X, [np.asarray(y)], **k), X),
    "fit_grouped": lambda X, y, w, **k: many(
        fastreg.fit_grouped(X, y, GROUPS, sample_weight=w, **k), X, GROUPS
    ),
    "fit_rolling": lambda X, y, w, **k: many(fastreg.fit_rolling(X, y, 60, **k), X),
}


def assert_same(found, expected):
    for own, other in zip(found, expected, strict=True):
        assert_allclose(own, other, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.usefixtures("reading")
def test_every_function_takes_a_frame(homes, backend, call):
    frame, X = homes
    found = CALLS[call](frame[COLUMNS], frame.price, frame.weight, backend=backend)
    assert_same(found, CALLS[call](X, frame.price.to_numpy(), frame.weight.to_numpy()))


@pytest.mark.usefixtures("reading")
def test_each_library_with_nulls(homes, backend, convert):
    frame, X = homes
    frame = frame.astype({"rooms": "Int64", "lift": "boolean"})
    for row, column in enumerate(frame.columns):
        frame.loc[20 * row, column] = None
    table, features, kept = convert(frame), convert(frame[COLUMNS]), np.arange(150) % 20 > 0
    kept[120::20] = True
    options = {"sample_weight": table["weight"], "missing": "drop", "backend": backend}
    model = fastreg.fit(features, table["price"], **options)
    y, weights = (frame[name].to_numpy()[kept] for name in ("price", "weight"))
    assert_allclose(model.coef, fastreg.fit(X[kept], y, sample_weight=weights).coef)
    assert model.feature_names == ("size", "rooms", "town[Oslo]", "town[Ås]", "lift")
    assert model.summary().to_frame().index[3] == "town[Oslo]"
    assert model.n_dropped == 6
    assert np.flatnonzero(np.isnan(model.predict(table, backend=backend))).tolist() == [
        0,
        20,
        40,
        60,
    ]
    with pytest.raises(ValueError, match=r"X has NaN at row 19, column 'rooms'.*missing='drop'"):
        fastreg.fit(features[1:], np.ones(149), backend=backend)


@pytest.mark.usefixtures("reading")
def test_predict_picks_columns_by_name_from_any_library(homes, convert, tmp_path):
    frame, X = homes
    fastreg.fit(convert(frame[COLUMNS]), frame.price.to_numpy()).save(tmp_path / "model")
    model = pickle.loads(pickle.dumps(fastreg.load(tmp_path / "model")))
    others = frame[frame.columns[::-1]].assign(note="text", town=frame.town.astype(str))
    for other in (others, pl.from_pandas(others), pa.table(others), pa.record_batch(others)):
        assert_allclose(model.predict(other), model.predict(X))
    assert_allclose(model.predict(frame[:1]), model.predict(X[:1]))
    with pytest.raises(ValueError, match=r"lacks the column\(s\) \['rooms', 'lift'\]"):
        model.predict(convert(frame[["town", "size"]]))
    with pytest.raises(ValueError, match="level 'Hamar' at row 149, column 'town'"):
        model.predict(convert(frame.assign(town=[*frame.town[:-1], "Hamar"])))


def test_targets_go_by_name_too(homes):
    frame, _ = homes
    model = fastreg.fit(frame[COLUMNS], frame[["price", "weight"]])
    assert model.target_names == ("price", "weight")
    assert_allclose(model.score(frame, frame[["weight", "price"]]), model.r2)
    assert_allclose(model.score(frame, frame), model.r2)


@pytest.mark.parametrize("n", [2, 7, 8, 21, 32, 33])
@pytest.mark.parametrize("m", [3, 1000, 70_001])
def test_columns_of_any_dtype_and_stride_in_the_kernels(rng, monkeypatch, m, n):
    monkeypatch.setattr(frames, "_GATHERED_CELLS", 0)
    X, y, weights = rng.integers(100, size=(m, n)), rng.normal(size=m), rng.random(m)
    dtypes = ["f8", "f4", "i8", "u1", "f2"]
    columns = {f"c{j}": X[:, j].astype(dtypes[j % 5], copy=False) for j in range(n)}
    frame = pd.DataFrame(columns, copy=False)
    chunked = pa.concat_tables(pa.table(part) for part in (frame[: m // 3], frame[m // 3 :]))
    for given, table in ((None, frame), (weights, frame), (weights, chunked.select(range(n)))):
        found, expected = (
            [
                fastreg.gram(x, sample_weight=given, backend="cpu"),
                fastreg.gradient(x, y, np.ones(n), sample_weight=given, backend="cpu")[0],
            ]
            for x in (table, X)
        )
        assert_same(found, expected)


@pytest.mark.parametrize("library", ["pandas", "Polars in chunks", "Arrow", "nullable pandas"])
def test_a_frame_is_read_with_no_copy_of_x(rng, library):
    frame = pd.DataFrame({f"c{j}": rng.normal(size=250_000) for j in range(32)}, copy=False)
    frame = frame.assign(c3=frame.c3.where(frame.c3 < 3), c4=pd.cut(frame.c4, 3, labels=[*"abc"]))
    table, y = LIBRARIES[library](frame), rng.normal(size=250_000)
    fastreg.fit(table, y, missing="drop")
    tracemalloc.start()
    fastreg.fit(table, y, missing="drop", threads=2).predict(table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 64e6 / 3


def test_more_columns_than_rows(rng, monkeypatch):
    monkeypatch.setattr(frames, "_GATHERED_CELLS", 0)
    X, y = rng.normal(size=(12, 40)), rng.normal(size=12)
    for call in (fastreg.fit, fastreg.fit_bayes, lambda *data: fastreg.fit_cv(*data, cv=3).model):
        assert_allclose(call(pl.from_numpy(X), y).coef, call(X, y).coef, atol=1e-12)


class TestLevels:
    def test_all_get_a_dummy_without_an_intercept(self, homes):
        frame, _ = homes
        model = fastreg.fit(frame.town, frame.price, fit_intercept=False)
        assert_allclose(model.coef, frame.groupby("town").price.mean())
        assert fastreg.loss(frame.town, frame.price, model.coef) == pytest.approx(model.rss / 150)
        assert_allclose(fastreg.gram(frame.town), np.diag(frame.town.value_counts(sort=False)))
        assert_allclose(fastreg.project(frame.town, frame.price), model.predict(frame.town))

    @pytest.mark.parametrize(
        "column",
        [
            pd.Series(
                pd.Categorical(["high", "low", "mid", "low"], ["low", "mid", "high"]), name="g"
            ),
            pl.Series("g", ["high", "low", "mid", "low"], pl.Enum(["low", "mid", "high"])),
            pa.table(
                {
                    "g": pa.DictionaryArray.from_arrays(
                        [2, 0, 1, 0], ["low", "mid", "high"], ordered=True
                    )
                }
            ),
        ],
    )
    def test_a_declared_order_is_kept(self, column):
        model = fastreg.fit(column, [9, 1, 4, 1])
        assert dict(zip(model.feature_names, model.coef, strict=True)) == {
            "g[mid]": 3,
            "g[high]": 8,
        }

    @pytest.mark.parametrize("fit_intercept", [True, False])
    def test_summed_dummies_keep_their_fit_intercept(self, fit_intercept):
        X, y = pd.DataFrame({"g": pd.Categorical(list("aabb"))}), [10, 10, 20, 20]
        total = fastreg.moments(X, y, fit_intercept=fit_intercept)
        assert_allclose(total.solve(fit_intercept=fit_intercept).predict(X), y)
        with pytest.raises(ValueError, match=f"Pass fit_intercept={not fit_intercept} to moments"):
            total.solve(fit_intercept=not fit_intercept)

    def test_numbers_as_levels_match_across_types(self):
        model = fastreg.fit(pd.DataFrame({"year": [10, 9, 11]}, dtype="category"), [5, 1, 7])
        assert model.feature_names == ("year[10]", "year[11]")
        found = model.predict(pl.DataFrame({"year": [11.0, None, 9.0]}), missing="drop")
        assert found == pytest.approx([7, np.nan, 1], nan_ok=True)

    def test_one_in_no_fitted_row_has_no_dummy(self, homes):
        frame, _ = homes
        kept, gappy = frame[frame.town != "Bodø"], frame.price.where(frame.town != "Bodø")
        expected = fastreg.fit(kept[COLUMNS], kept.price)
        model = fastreg.fit(frame[COLUMNS], gappy, missing="drop")
        assert (
            model.feature_names == expected.feature_names == ("size", "rooms", "town[Ås]", "lift")
        )
        assert model.score(frame, gappy) == pytest.approx(expected.r2)
        fits = fastreg.fit_rolling(kept[COLUMNS], kept.price, 30)
        for result in (model, fastreg.moments(kept[COLUMNS], kept.price).solve(), fits):
            with pytest.raises(ValueError, match="level 'Bodø'"):
                result.predict(frame[: len(kept)])

    def test_chunks_keep_all_declared_ones(self, homes):
        frame, _ = homes
        total = sum(fastreg.moments(part[COLUMNS], part.price) for _, part in frame.groupby("town"))
        expected = fastreg.fit(frame[COLUMNS], frame.price)
        assert_allclose(total.solve().predict(frame), expected.predict(frame))
        other = frame.assign(town=frame.town.cat.reorder_categories(["Ås", "Oslo", "Bodø"]))
        with pytest.raises(ValueError, match="other levels in one chunk"):
            total + fastreg.moments(other[COLUMNS], other.price)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table])
def test_decimals(kind):
    prices = [decimal.Decimal(text) if text else None for text in ("1.10", "2.25", "", "4.00")]
    model = fastreg.fit(kind({"price": prices}), [2.2, 4.5, 0, 8], missing="drop")
    assert (*model.coef, model.n_dropped) == pytest.approx((2, 1))


READERS = {
    "pandas": pd.read_csv,
    "Polars": lambda file: pl.read_csv(file, infer_schema_length=None),
    "Arrow": pyarrow.csv.read_csv,
}


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "?", "3"], r"Column 'b' of X holds text, such as '\?'.*categorical.*drop"),
        (['"1,5"', "2", "3"], r"holds text, such as '1,5'"),
        (["2026-01-01"] * 3, r"Column 'b' of X holds (text|dates).*2026-01-01"),
        (["", "", ""], r"Column 'b' of X is empty.*Drop the column"),
    ],
)
def test_columns_that_are_not_numbers(reader, cells, message):
    text = "a,b\n" + "".join(f"{row},{cell}\n" for row, cell in enumerate(cells))
    with pytest.raises((TypeError, ValueError), match=message):
        fastreg.fit(READERS[reader](io.BytesIO(text.encode())), [1, 2, 3], missing="drop")


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("name", ["winequality-red.csv", "ENB2012_data.csv"])
def test_published_files_with_blanks_and_a_stray_column(reference_data, reader, name):
    header, *lines = (reference_data / name).read_text("utf-8-sig").splitlines()
    separator = ";" if ";" in header else ","
    header, lines = header.replace(separator, ","), [line.replace(separator, ",") for line in lines]
    gappy = [lines[0][lines[0].index(",") :], "," * header.count(","), ""]
    messy = "\r\n".join(line and f"{line}," for line in [header, *lines[:9], *gappy, *lines[9:]])
    table, clean = READERS[reader](io.BytesIO(messy.encode())), np.loadtxt(lines, delimiter=",")
    *features, target, stray = getattr(table, "column_names", None) or list(table.columns)

    def select(names):
        return table[names] if reader == "pandas" else table.select(names)

    with pytest.raises(ValueError, match="is empty"):
        fastreg.fit(select([*features, stray]), table[target], missing="drop")
    model = fastreg.fit(select(features), table[target], missing="drop")
    assert_allclose(model.coef, fastreg.fit(clean[:, :-1], clean[:, -1]).coef, rtol=1e-9)
    assert np.isnan(model.predict(table)).sum() == model.n_dropped


def test_different_indexes_are_an_error(homes):
    frame, _ = homes
    X, shuffled = frame[COLUMNS], frame.price[::-1]
    for call in (
        lambda: fastreg.fit(X, shuffled),
        lambda: fastreg.fit(X, frame.price, sample_weight=shuffled),
        lambda: fastreg.fit(X, frame.price).score(X, shuffled),
        lambda: fastreg.fit_cv(X, frame.price, cv=shuffled > 90),
        lambda: fastreg.fit_grouped(X, frame.price, shuffled > 90),
        lambda: fastreg.fit(X, frame.price).summary(
            X, frame.price, cov="cluster", clusters=shuffled
        ),
    ):
        with pytest.raises(ValueError, match="different indexes: row 0 is 0 in X, and 149 in"):
            call()


def test_columns_without_usable_names_go_by_position(rng):
    X, y = rng.normal(size=(9, 2)), rng.normal(size=9)
    expected = fastreg.fit(X, y).predict(X)
    for columns in (None, ["a", "a"], pd.MultiIndex.from_product([["a"], ["b", "c"]])):
        frame = pd.DataFrame(X, columns=columns)
        assert_allclose(fastreg.fit(frame, y).predict(frame), expected)
    assert_allclose(fastreg.fit(pl.from_numpy(X), y).predict(pd.DataFrame(X)), expected)


def test_a_bound_map_keeps_its_columns(homes):
    frame, X = homes
    bound = fastreg.Polynomial(2, columns="size").bind(frame[COLUMNS])
    assert_allclose(bound.transform(frame), np.c_[X[:, 0], X[:, 0] ** 2, X[:, 1:]])
    with pytest.raises(ValueError, match="in the same order"):
        fastreg.fit(frame[COLUMNS[::-1]], frame.price, features=bound)


def test_a_lazy_frame_is_refused():
    with pytest.raises(TypeError, match="Collect it first"):
        fastreg.fit(pl.LazyFrame({"a": [1, 2]}), [1, 2])


class TestLevelsWithoutRows:
    frame = pd.DataFrame({"x": [3.0, 1, 4, 1, 5, 9, 2, 6], "g": pd.Categorical(list("aabbccdd"))})
    y = pd.Series([2.0, 7, 1, 8, 2, 8, 1, 9])

    @pytest.mark.parametrize("absent", ["a", "c", "ab"])
    @pytest.mark.parametrize("fit_intercept", [True, False])
    def test_chunks_solve_as_a_fit_does(self, absent, fit_intercept):
        frame = self.frame.assign(h=pd.Categorical(list("uv" * 4), list("tuv")))
        X, y = frame[(kept := ~frame.g.isin([*absent]))], self.y[kept]
        chunks = (fastreg.moments(X[at::2], y[at::2], fit_intercept=fit_intercept) for at in (0, 1))
        found = sum(chunks).solve(alpha=1)
        expected = fastreg.fit(X, y, alpha=1, fit_intercept=fit_intercept)
        assert found.feature_names == expected.feature_names
        assert_allclose(found.predict(X), expected.predict(X))

    def test_loss_does_not_guess_the_dummies(self):
        model = fastreg.fit(self.frame, self.y)
        with pytest.raises(ValueError, match="no row of the level 'd'"):
            fastreg.loss(self.frame[:6], self.y[:6], model.coef, model.intercept)
        undeclared = pl.from_pandas(self.frame[:6])
        with pytest.raises(ValueError, match="coef has shape"):
            fastreg.loss(undeclared, self.y[:6], model.coef, model.intercept)


@pytest.mark.parametrize("labels", [["a", "b", 2020], [("a", 1), ("a", 2), ("b", 1)]])
def test_labels_that_are_partly_text_are_names(rng, labels):
    X = pd.DataFrame(rng.normal(size=(9, 3)), columns=pd.Index(labels))
    model = fastreg.fit(X, rng.normal(size=9))
    assert_allclose(model.predict(X.iloc[:, ::-1]), model.predict(X))


def test_a_stray_cell_does_not_make_a_perfect_fit_quietly(rng):
    X = pd.DataFrame({"x": rng.normal(size=50), "stray": [1] + [None] * 49})
    with pytest.warns(fastreg.AccuracyWarning, match="'stray' of X lacks 49 of 50"):
        fastreg.fit(X, rng.normal(size=50), missing="drop")


@pytest.mark.parametrize(("first", "dtype"), [(None, pl.Int64), (-(2**62), pl.Int128)])
def test_large_integers_that_are_converted_warn(first, dtype):
    times = pl.Series("t", [first, *range(-(2**62), 20 - 2**62)], dtype)
    with pytest.warns(fastreg.AccuracyWarning, match="Subtract an offset"):
        fastreg.fit(times, range(21), missing="drop")


def test_indexes_may_differ_in_dtype():
    x = pd.Series([0.0, 1, 2])
    assert fastreg.fit(x, (2 * x).set_axis(x.index.astype("Int64"))).coef == [2]


def test_an_arrow_column_in_pandas_keeps_its_order():
    column = pa.DictionaryArray.from_arrays([0, 1, 0], ["low", "high"], ordered=True)
    frame = pa.table({"g": column}).to_pandas(types_mapper=pd.ArrowDtype)
    assert fastreg.fit(frame, [1, 2, 1]).feature_names == ("g[high]",)
