"""Windows by time, within groups and with weights that decay."""

import datetime
import pickle
import zoneinfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fastreg
from fastreg import Status
from tests.models.many.test_many import (
    OPTIONS,
    PER_TARGET,
    assert_has_no_fit,
    assert_is_fit,
    assert_keeps_promise,
    hard_items,
    no_python_per_fit,  # noqa: F401
    problem,
)


def window_of(end, window, on, groups, halflife):
    """Return the rows of a window and the factors of their weights, the slow way."""
    rows = (
        np.arange(end + 1) if groups is None else np.flatnonzero(groups[: end + 1] == groups[end])
    )
    ages = np.arange(len(rows))[::-1] if on is None else on[end] - on[rows]
    is_inside = ages < (window or np.inf)
    return rows[is_inside], 0.5 ** (ages[is_inside] / (halflife or np.inf))


def assert_same(fits, expected):
    for name in (*PER_TARGET, "n_rows", "status"):
        np.testing.assert_array_equal(getattr(fits, name), getattr(expected, name))


@pytest.mark.parametrize("halflife", [None, 90.5])
@pytest.mark.parametrize("layout", ["no groups", "runs", "interleaved"])
@pytest.mark.parametrize("has_times", [False, True])
@pytest.mark.parametrize("window", [20, 150, None])
@pytest.mark.usefixtures("no_python_per_fit")
def test_every_combination(rng, window, has_times, layout, halflife):
    X, y, weights = problem(rng, (900,))
    X[rng.random(900) < 0.03, 1], weights[[64, 150, 151]] = np.nan, 0
    steps = rng.integers(0, 3, 900) * (np.arange(900) % 400 > 150) + 140 * (rng.random(900) < 0.005)
    on, groups = steps.cumsum() if has_times else None, rng.choice(3, 900, p=[0.6, 0.39, 0.01])
    groups = {"runs": np.sort(groups)[::-1], "interleaved": groups}.get(layout)
    options = {"missing": "drop", **OPTIONS[rng.integers(4)]}
    spans = {"window": window, "on": on, "groups": groups, "halflife": halflife}
    fits = fastreg.fit_rolling(X, y, **spans, min_rows=8, sample_weight=weights, **options)
    for end in range(900):
        rows, factors = window_of(end, **spans)
        assert fits.n_rows[end] == np.count_nonzero(weights[rows] * X[rows, 1] ** 2 > 0)
        if fits.n_rows[end] < 8:
            assert fits.status[end] == Status.TOO_FEW_ROWS
        elif end % 17 == 0:
            own = {
                "sample_weight": weights[rows] * factors,
                "cov": None if halflife else "classical",
            }
            assert_is_fit(fits, end, X[rows], y[rows], **own, **options)
    expected = np.einsum("in,inp->ip", X, fits.coef) + fits.intercept
    np.testing.assert_allclose(fits.predict(X), expected, atol=1e-9)
    assert ("no precision weights" in repr(fits)) == bool(halflife)


@pytest.mark.parametrize("halflife", [None, 2.0, 700.0])
@pytest.mark.parametrize("window", [9000, None])
def test_long_windows_across_tasks_and_threads(rng, window, halflife):
    X, y, _ = problem(rng, (30_000,), 8)
    spans = {"window": window, "on": np.sort(rng.random(30_000)) * 30_000, "halflife": halflife}
    spans["groups"] = rng.integers(2, size=30_000)
    fits = fastreg.fit_rolling(X, y[:, 0], **spans, threads=3)
    assert_same(fits, fastreg.fit_rolling(X, y[:, 0], **spans, threads=1))
    for end in [*rng.integers(100, 30_000, 5), 29_999]:
        rows, factors = window_of(end, **spans)
        expected = fastreg.fit(X[rows], y[rows, 0], sample_weight=factors)
        np.testing.assert_allclose(fits.coef[end], expected.coef, rtol=1e-8)
        assert fits.rss[end] == pytest.approx(expected.rss, rel=1e-8)
        assert abs(fits.n_rows[end] - expected.n_rows) <= (halflife == 2)


@pytest.mark.parametrize("halflife", [None, 3.0])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_interleaved_hard_groups_keep_the_promise(rng, fit_intercept, halflife):
    items = hard_items(rng, 30)
    X, y = (np.stack(own, axis=1) for own in zip(*items, strict=True))
    X, y, groups = X.reshape(-1, 4), y.ravel(), np.tile(np.arange(len(items)), 30)
    spans = {"window": 25, "on": None, "groups": groups, "halflife": halflife}
    fits = fastreg.fit_rolling(X, y, **spans, fit_intercept=fit_intercept)
    ends = [end for end in range(len(y) - 2 * len(items), len(y)) if fits.status[end] < 2]
    assert len(ends) > 1.8 * len(items)
    for end in ends:
        rows, factors = window_of(end, **spans)
        options = {"sample_weight": factors, "fit_intercept": fit_intercept}
        assert_keeps_promise(fits, end, X[rows], y[rows], **options)


@pytest.mark.parametrize("how", ["dropped", "weight 0"])
@pytest.mark.usefixtures("no_python_per_fit")
def test_case_53_a_long_gap_does_not_underflow(how):
    x, is_kept = np.arange(2010.0), np.arange(2010) < 10
    y = np.where(is_kept | (how != "dropped"), 5 * x - 1, np.nan)
    gap = {"missing": "drop"} if how == "dropped" else {"sample_weight": is_kept}
    fits = fastreg.fit_rolling(x, y, None, halflife=1, **gap)
    np.testing.assert_allclose(fits.coef[1:], 5, rtol=1e-12)
    np.testing.assert_allclose(fits.intercept[1:], -1, rtol=1e-10)
    assert (fits.n_rows[-1], fits.status[-1]) == (10, Status.OK)


@pytest.mark.parametrize("alpha", [0.0, 2.0])
def test_the_rss_and_the_penalty_follow_the_weights_into_a_gap(rng, alpha):
    X, y, _ = problem(rng, (700,))
    y[20:] = np.nan
    fits = fastreg.fit_rolling(X, y, None, halflife=2, missing="drop", alpha=alpha)
    for end in (25, 300, 699):
        weights = 0.5 ** ((end - np.arange(20)) / 2)
        model = fastreg.fit(X[:20], y[:20], sample_weight=weights, alpha=alpha)
        np.testing.assert_allclose(fits.coef[end], model.coef, atol=1e-11)
        np.testing.assert_allclose(fits.rss[end], model.rss, rtol=1e-8)


@pytest.mark.parametrize("gap", [30, 70, 150, 5000, 10**15])
def test_rows_before_a_gap_in_time_settle_what_later_ones_leave_open(rng, gap):
    X, on = rng.integers(-99, 99, (30, 3)), np.arange(30) + gap * (np.arange(30) >= 20)
    fits = fastreg.fit_rolling(X, X @ [5, 2, -3] - 1, None, on=on, halflife=1)
    np.testing.assert_allclose(fits.coef[3:], [[5, 2, -3]] * 27, rtol=1e-9)


HOURS = np.array([0, 1, 1, 2, 3, 5, 6, 6, 7, 20, 21, 22])
X, Y = np.sin(np.arange(12.0)), np.cos(np.arange(12.0) ** 2)
TIMES = np.datetime64("2026-10-24T23") + HOURS  # Berlin repeats an hour among these.
ZONED = pd.Series(TIMES.astype("M8[us]")).dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin")
BERLIN = zoneinfo.ZoneInfo("Europe/Berlin")
ON = {
    "hours": TIMES,
    "nanoseconds": TIMES.astype("M8[ns]") + 1,
    "big-endian": TIMES.astype(">M8[s]"),
    "durations": HOURS.astype("m8[h]"),
    "datetimes": TIMES.astype("M8[s]").tolist(),
    "timedeltas": HOURS.astype("m8[h]").tolist(),
    "zoned datetimes": [own.to_pydatetime().astimezone(BERLIN) for own in ZONED],
    "timestamps": list(pd.Series(TIMES.astype("M8[ns]") + 1)),
    "index": pd.DatetimeIndex(ZONED),
    "pandas": ZONED,
    "zoned nanoseconds": ZONED + pd.Timedelta(1),
    "fixed offset": ZONED.dt.tz_convert(datetime.timezone(datetime.timedelta(hours=2))),
    "pandas on Arrow": ZONED.astype(pd.ArrowDtype(pa.timestamp("us", "Europe/Berlin"))),
    "Polars": pl.Series(TIMES.astype("M8[ms]")),
    "zoned Polars": pl.from_pandas(ZONED),
    "Polars durations": pl.Series(HOURS.astype("m8[h]").astype("m8[ms]")),
    "Arrow": pa.chunked_array([pa.array(ZONED[:5]), pa.array(ZONED[5:])]),
    "Arrow array": pa.array(ZONED),
    "Arrow with an offset": pa.array(ZONED).cast(pa.timestamp("us", "+05:30")),
}
SPANS = [
    np.timedelta64(4, "h"),
    np.timedelta64(4 * 3600 * 10**9, "ns"),
    datetime.timedelta(hours=4),
    pd.Timedelta("4h"),
    pd.offsets.Hour(4),
]


@pytest.mark.parametrize("kind", ON)
def test_kinds_of_time(kind, tmp_path):
    expected = fastreg.fit_rolling(X, Y, 4, on=HOURS, halflife=4)
    for span in SPANS:
        assert_same(fits := fastreg.fit_rolling(X, Y, span, on=ON[kind], halflife=span), expected)
    given = pd.Index(ON[kind].to_pandas() if hasattr(ON[kind], "to_pandas") else ON[kind])
    if kind != "big-endian":
        fits.save(tmp_path / "fits.npz")
        for own in (fits, pickle.loads(pickle.dumps(fits)), fastreg.load(tmp_path / "fits.npz")):
            assert list(map(pd.Index.tolist, [own.to_frame().index])) == [given.tolist()]
            assert_same(fastreg.fit_rolling(X, Y, span, on=own.keys, halflife=span), expected)
    assert fits.to_frame("polars")["key"].dtype.is_temporal()
    assert pa.types.is_temporal(fits.to_frame("pyarrow")["key"].type)


def test_a_span_is_that_of_pandas():
    counts = pd.Series(Y, pd.DatetimeIndex(ZONED)).rolling("4h").count()
    fits = fastreg.fit_rolling(X, Y, pd.Timedelta("4h"), on=counts.index)
    assert fits.n_rows.tolist() == counts.tolist()
    assert (fits.status == Status.TOO_FEW_ROWS).tolist() == (counts < 2).tolist()
    assert fits.to_frame().index.equals(counts.index)
    assert fits.to_frame("polars")["key"].dtype.time_zone == "Europe/Berlin"
    assert fits.keys[3].utcoffset() == datetime.timedelta(hours=1)


DAYS = np.datetime64("1500-01-01") + HOURS


@pytest.mark.parametrize(
    ("on", "window"),
    [
        (HOURS, 3.5),
        (HOURS / 4, 1),
        (HOURS.astype("f4"), 4),
        (HOURS.astype("u8") + np.uint64(2**63 - 4), 4),
        (HOURS + 2**62, 4),
        (pd.Series(HOURS, dtype="Int64"), 4),
        (DAYS, pd.Timedelta(days=3, nanoseconds=1)),
        (DAYS.tolist(), datetime.timedelta(4)),
        (pl.Series(DAYS), pd.offsets.Day(4)),
        (pa.chunked_array([DAYS]), datetime.timedelta(4)),
        (HOURS.astype("M8[M]"), np.timedelta64(4, "M")),
        (HOURS.astype("M8[M]"), np.timedelta64(100, "D")),
    ],
)
def test_units_are_exact(on, window):
    assert_same(fastreg.fit_rolling(X, Y, window, on=on), fastreg.fit_rolling(X, Y, 4, on=HOURS))


def test_a_span_beyond_the_range_of_the_times():
    fits = fastreg.fit_rolling(X, Y, datetime.timedelta(10**6), on=TIMES.astype("M8[ns]"))
    assert_same(fits, fastreg.fit_rolling(X, Y, None))
    huge = fastreg.fit_rolling(X, Y, datetime.timedelta.max, on=TIMES)
    assert_same(huge, fits)


GAP = np.arange(12) == 4


@pytest.mark.parametrize(
    "given",
    [
        {"on": np.where(GAP, np.datetime64("NaT"), TIMES)},
        {"on": ZONED.mask(GAP)},
        {"on": pl.from_pandas(ZONED.mask(GAP))},
        {"on": pa.chunked_array([pa.array(ZONED.mask(GAP))])},
        {"on": list(ZONED.mask(GAP))},
        {"on": TIMES, "groups": np.where(GAP, None, "a")},
        {"on": np.where(GAP, np.datetime64("NaT"), TIMES), "groups": ["a"] * 12},
    ],
)
def test_a_row_without_a_time_or_a_key(given):
    spans = {"window": SPANS[0], "halflife": SPANS[0], "min_rows": 1}
    with pytest.raises(ValueError, match=r"at row 4.*missing='drop'"):
        fastreg.fit_rolling(X, Y, **spans, **given)
    fits = fastreg.fit_rolling(X, Y, **spans, **given, missing="drop")
    expected = fastreg.fit_rolling(X[~GAP], Y[~GAP], **spans, on=TIMES[~GAP])
    np.testing.assert_allclose(fits.coef[~GAP], expected.coef, rtol=1e-12)
    assert_has_no_fit(fits, 4, Status.TOO_FEW_ROWS)
    assert {len(fits.to_frame(own)) for own in ("pandas", "polars", "pyarrow")} == {len(fits.keys)}


@pytest.mark.parametrize("library", ["polars", "pyarrow"])
@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("on", ON["fixed offset"]),
        ("on", ZONED.astype("category")),
        ("on", pd.Series(ON["datetimes"], dtype="category")),
        ("on", pd.Series(HOURS + 2**60, dtype="Int64")),
        ("groups", pd.Series(["a", "b"] * 6)),
        ("groups", pd.Series([2**60, 2**60 + 1] * 6, dtype="Int64")),
        ("groups", ZONED),
    ],
)
def test_labels_with_a_gap_keep_their_type_in_tables_and_files(name, labels, library, tmp_path):
    labels = labels.where(labels.index > 0)
    fits = fastreg.fit_rolling(X, np.c_[Y, X], None, missing="drop", **{name: labels})
    fits.save(tmp_path / "fits.npz")
    for own in (fits, fastreg.load(tmp_path / "fits.npz")):
        column = own.to_frame(library)["key" if name == "on" else "group"]
        found = (column.to_list() if library == "polars" else column.to_pylist())[::2]
        assert list(map(in_utc, found)) == [None, *map(in_utc, labels[1:])]


def in_utc(label):
    return label.astimezone(datetime.UTC) if getattr(label, "tzinfo", None) else label


def test_the_table_names_the_groups_and_keys_are_a_copy():
    on, groups = HOURS.copy(), ["b", "a"] * 6
    fits = fastreg.fit_rolling(X, np.c_[Y, X], 4, on=on, groups=groups)
    on[:] = 0
    frame = fits.to_frame().xs("y0", level="target")
    assert (frame.index.tolist(), frame["group"].tolist()) == (HOURS.tolist(), groups)
    np.testing.assert_array_equal(frame["pvalue_x0"], fits.coef_pvalue[:, 0, 0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"on": HOURS[::-1]}, "not sorted: it is 22 at row 0, and 21 at row 1"),
        ({"on": HOURS % 20, "groups": [0, 1] * 6}, "within a group: it is 7 at row 8, and 1 at"),
        ({"on": TIMES}, "window is 4, but on holds times"),
        ({"on": TIMES, "window": "4h"}, "pandas.Timedelta"),
        ({"on": TIMES, "window": np.timedelta64(1, "M")}, "fixed length"),
        ({"on": TIMES, "window": np.timedelta64(4)}, "fixed length"),
        ({"on": TIMES, "window": pd.offsets.MonthEnd()}, "fixed length"),
        ({"on": TIMES, "window": datetime.timedelta(0)}, "above 0"),
        ({"on": TIMES, "window": None, "halflife": 3}, "halflife is 3, but on holds times"),
        ({"window": np.timedelta64(4, "ns")}, "pass the time of each row as on"),
        ({"window": SPANS[2], "on": HOURS}, "pass the time of each row as on"),
        ({"halflife": SPANS[2]}, "pass the time of each row as on"),
        ({"window": pd.offsets.Day(4)}, "pass the time of each row as on"),
        ({"on": TIMES}, "To count rows, leave out on"),
        ({"halflife": 0}, "above 0"),
        ({"halflife": np.nan}, "finite"),
        ({"on": "date"}, "not the name of a column"),
        ({"on": TIMES.astype(str)}, "pandas.to_datetime"),
        ({"on": pd.period_range("2020-01", periods=12, freq="M")}, "to_timestamp"),
        ({"on": np.where(GAP, np.inf, HOURS)}, "inf at row 4"),
        ({"on": [None] * 12, "missing": "drop"}, "no value in any row"),
        ({"on": [*ZONED[:11], datetime.datetime(2030, 1, 1)]}, "time zone and without"),
        ({"on": pd.Series(HOURS, index=HOURS)}, "different indexes"),
    ],
)
def test_errors(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fastreg.fit_rolling(pd.Series(X), Y, **{"window": 4, **arguments})
