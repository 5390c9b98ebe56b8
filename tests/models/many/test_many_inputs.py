"""The keys, arguments and results of many fits."""

import datetime
import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fastreg

X, Y = np.array([1.0, 0, 2, 1, 4, 3]), np.array([2.0, 0, 4, 3, 8, 9])
DAYS = np.array(["2026-03-01", "2025-12-31"], "M8[D]")


def alternating(first, second):
    """Key the rows of slope 2 with the first, which must sort after the second."""
    return [first, second] * 3


KEYS = {
    "integers": np.array(alternating(7, -1), np.int8),
    "huge integers": alternating(2**70 + 1, 2**70),
    "floats with both zeros": [1.5, 0.0, 1.5, -0.0, 1.5, 0.0],
    "long doubles": np.array(alternating(2, 1), np.longdouble),
    "unsigned hashes": alternating(2**63 + 1, 2**63),
    "nanoseconds in a list": alternating(pd.Timestamp(2), pd.Timestamp(1)),
    "months": np.tile(DAYS, 3).astype("M8[M]"),
    "periods": pd.Series(np.tile(DAYS, 3)).dt.to_period("M"),
    "tuples": alternating(("a", 2), ("a", 1)),
    "float16": np.array(alternating(2, 1), "f2"),
    "booleans": alternating(True, False),
    "list of strings": alternating("éa", "b"),
    "long strings": np.array(alternating("customer number 2", "customer number 1")),
    "StringDType": np.array(alternating("b", "a"), "T"),
    "bytes": alternating(b"a\0", b"a"),
    "strided": np.array(alternating(2, 1)).repeat(2)[::2],
    "column": np.array(alternating(2, 1))[:, None],
    "NumPy dates": np.tile(DAYS, 3),
    "Python dates": DAYS.tolist() * 3,
    "zoned times": pd.Series(np.tile(DAYS, 3)).dt.tz_localize("Asia/Tokyo"),
    "durations": alternating(datetime.timedelta(2), datetime.timedelta(1)),
    "pandas strings": pd.Series(alternating("b", "a")),
    "pandas categories": pd.Series(alternating("b", "a"), dtype="category"),
    "pandas nullable": pd.Series(alternating(2, 1), dtype="Int64"),
    "Polars strings": pl.Series(alternating("b", "a")),
    "Polars dates": pl.Series(np.tile(DAYS, 3)),
    "Arrow strings": pa.chunked_array([alternating("b", "a")]),
}


@pytest.mark.parametrize("kind", KEYS)
def test_keys(kind):
    fits = fastreg.fit_grouped(X, Y, KEYS[kind])
    assert fits.coef[:, 0] == pytest.approx([3, 2])
    assert fits.keys[0] < fits.keys[1]
    assert fits.predict(X, KEYS[kind]) == pytest.approx(Y)
    assert fits.predict([1, 1], fits.keys) == pytest.approx([3, 2])
    if kind != "long doubles":
        assert len(fits.to_frame("polars")) == len(fits.to_frame("pyarrow")) == 2


@pytest.mark.parametrize(
    "keys",
    [
        [2, 1, 2, 1, np.nan, 1],
        ["b", "a", "b", "a", None, "a"],
        ["b", "a", "b", "a", np.nan, "a"],
        pd.Series([2, 1, 2, 1, None, 1], dtype="Int64"),
        pl.Series(["b", "a", "b", "a", None, "a"]),
        np.array([*DAYS, *DAYS, "NaT", DAYS[1]], "M8[D]"),
    ],
)
def test_a_row_without_a_key(keys):
    with pytest.raises(ValueError, match=r"no key at row 4.*missing='drop'"):
        fastreg.fit_grouped(X, Y, keys)
    fits = fastreg.fit_grouped(X, Y, keys, missing="drop")
    assert fits.n_rows.tolist() == [3, 2]
    assert fits.predict(X, keys) == pytest.approx([2, 0, 4, 3, np.nan, 9], nan_ok=True)


def test_large_keys_are_not_rounded():
    fits = fastreg.fit_grouped([1, 1, 1], [1, 2, 3], [1, 2**63, 2**63 + 1], alpha=1)
    assert fits.predict([1], np.array([2**63 + 1], "u8")) == [3]


def test_many_keys_in_random_order(rng):
    keys = rng.permutation(np.repeat(rng.choice(2**62, 5000, replace=False), 3))
    x = rng.normal(size=len(keys))
    for labels in (keys, keys.astype(str)):
        fits = fastreg.fit_grouped(x, x * (keys % 97), labels, fit_intercept=False)
        np.testing.assert_array_equal(fits.keys, np.unique(labels))
        np.testing.assert_allclose(fits.coef[:, 0], fits.keys.astype(int) % 97)


GROUPED = fastreg.fit_grouped(X, Y, alternating("b", "a"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fastreg.fit_batched(X, Y), "For a single fit, call fit"),
        (lambda: fastreg.fit_batched(X, np.c_[Y, Y]), r"pass y\.T"),
        (lambda: fastreg.fit_batched([X, X], [Y, Y]), r"X\[:, :, None\]"),
        (lambda: fastreg.fit_batched(np.ones((3, 6, 1)), [Y, Y]), "there are 2 fits"),
        (lambda: fastreg.fit_batched(X, [Y], sample_weight=[1, 2]), r"Pass \(1, 6\)"),
        (lambda: fastreg.fit_batched(X, [Y], missing="skip"), "'raise' or 'drop'"),
        (lambda: fastreg.fit_batched(X, [Y], alpha=-1), "at least 0"),
        (lambda: fastreg.fit_batched(X, [Y], backend="gpu"), "backend is 'gpu'"),
        (lambda: fastreg.fit_batched(X, [Y], keys=["a", "b"]), "one value for each fit"),
        (lambda: fastreg.fit_batched(X, [Y], cov="HC3"), "call fit and its summary"),
        (lambda: fastreg.fit_batched(X, [Y], lags=2), "Pass cov=.HAC. with it"),
        (lambda: fastreg.fit_batched(X, [Y], cov="HAC", lags=6), "Pass 0 to 5"),
        (lambda: fastreg.fit_grouped(X, Y, [1, 2]), "one label per row"),
        (lambda: fastreg.fit_grouped(X, Y, alternating(1, "a")), "one type"),
        (lambda: fastreg.fit_grouped(X, Y, [None] * 6, missing="drop"), "no key in any row"),
        (lambda: fastreg.fit_rolling(X, Y, 0), "window is 0"),
        (lambda: fastreg.fit_rolling(X, Y, "3D"), "window is '3D'"),
        (lambda: fastreg.fit_rolling(X, Y, 3, min_rows=4), "only 3 rows"),
        (lambda: fastreg.fit_rolling(X, Y, 3).predict(X[:2]), "a row for each"),
        (lambda: fastreg.fit_rolling(X, Y, 3).predict(X, Y), "Leave it out"),
        (lambda: GROUPED.predict(X), "key of each row"),
        (lambda: GROUPED.predict([1, 2], ["a", "c"]), "'c' at row 1, which was not fitted"),
        (lambda: GROUPED.predict([1, 2], [1, 2]), "1 at row 0, which was not fitted"),
        (lambda: GROUPED.predict([[1, 2]], ["a"]), "the model has 1"),
        (lambda: GROUPED.to_frame("excel"), "Pass 'pandas'"),
    ],
)
def test_errors(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_to_frame(library):
    targets = pd.DataFrame({"up": Y, "down": -Y})
    fits = fastreg.fit_grouped(pd.DataFrame({"dose": X}), targets, alternating("b", "a"))
    frame = fits.to_frame(library)
    frame = frame.reset_index() if library == "pandas" else frame.to_pandas()
    assert frame["key"].tolist() == ["a", "a", "b", "b"]
    assert frame["target"].tolist() == ["up", "down"] * 2
    assert frame["coef_dose"].tolist() == pytest.approx([3, -3, 2, -2])


def test_the_result_is_immutable_and_pickles():
    fits = pickle.loads(pickle.dumps(fastreg.fit_rolling(X.astype("f4"), Y, 3)))
    assert repr(fits).endswith("4 OK, 2 TOO_FEW_ROWS")
    assert fits.predict(X.astype("f4")).dtype == np.float32
    with pytest.raises(ValueError, match="read-only"):
        fits.coef[0] = 1


@pytest.mark.parametrize("kind", sorted(set(KEYS) - {"column"}))
def test_keys_name_the_items_of_a_batch(kind):
    fits = fastreg.fit_batched(X, np.outer(np.arange(6), X), keys=KEYS[kind])
    grouped = fastreg.fit_grouped(X, Y, fits.keys)
    assert grouped.keys.tolist() == fastreg.fit_grouped(X, Y, KEYS[kind]).keys.tolist()
    assert fits.to_frame()["coef_x0"].tolist() == pytest.approx(range(6))
    assert fits.predict([1])[:, 0] == pytest.approx(range(6))


def test_keys_with_the_gaps_of_pandas_are_saved(tmp_path):
    fastreg.fit_batched(X, [Y, Y], keys=[("a", pd.NaT), ("b", pd.NA)]).save(tmp_path / "fits.npz")
    (_, first), (_, second) = fastreg.load(tmp_path / "fits.npz").keys
    assert first is pd.NaT
    assert second is pd.NA


def test_a_batch_warns_of_rows_that_are_labelled_in_another_order():
    x = pd.Series(X, pd.date_range("2026", periods=6))
    y = pd.DataFrame({"a": Y, "b": -Y}, x.index)
    for other in (y[::-1].T, y.shift(1, "D").T, y[::-1].to_xarray().to_dataarray()):
        with pytest.warns(UserWarning, match="X and y label the rows differently: row 0"):
            fastreg.fit_batched(x, other)
    with pytest.warns(UserWarning, match="X and sample_weight label"):
        fastreg.fit_batched(x, y.T, sample_weight=x[::-1])
    with warnings.catch_warnings(action="error"):
        fastreg.fit_batched(x, y.T, sample_weight=x)
        fastreg.fit_batched(x, y.reset_index(drop=True).T)


def test_a_fit_points_to_a_batch_if_rows_are_dropped_for_other_targets():
    x = pd.Series([*X[:5], np.nan])
    y = pd.DataFrame({"a": [np.nan, np.nan, *Y[2:]], "b": [np.nan, *Y[1:5], np.nan]})
    model = pickle.loads(pickle.dumps(fastreg.fit(x, y, missing="drop")))
    assert "1 of those lack only some targets" in repr(model)
    assert "fit_batched(X, y.T, missing='drop')" in repr(model)
    total = sum(fastreg.moments(x[at], y[at], missing="drop") for at in np.s_[:3, 3:])
    assert "1 of those lack only some targets" in repr(total.solve())
    assert fastreg.fit_batched(x, y.T, missing="drop").n_rows.tolist() == [3, 4]
    for others in (y["a"], y[["a"]].assign(b=y["a"]), y[["b"]].assign(a=[np.nan, *Y[1:]])):
        assert "fit_batched" not in repr(fastreg.fit(x, others, missing="drop"))
