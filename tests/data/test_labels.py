"""Labels of groups, clusters, folds and levels, in every container."""

import datetime
import decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import fastreg

X, Y = np.tile([0.0, 1, 2], 3), np.array([0.0, 1, 2, 0, 2, 4, 0, 100, 200])
NOISY = Y + np.array([0.3, -0.1, 0.2, 0.1, 0.4, -0.3, 0.2, 0, 0.1])
DAY = datetime.date(2026, 1, 1)


def thrice(*keys):
    return [key for key in keys for _ in range(3)]


TEXT, NUMBERS = thrice("a", "b", None), thrice(2**60, 2**60 + 1, None)


def encoded(values, **options):
    return pa.array(values).dictionary_encode(**options)


def in_chunks(values, **options):
    return pa.chunked_array([encoded(values[:4], **options), encoded(values[4:], **options)])


def pairs(gap):
    return thrice((0, 1), (0, 2), (1, gap))


# The last three rows of each have no label.
WITH_GAPS = {
    "list": TEXT,
    "large integers": NUMBERS,
    "masked": np.ma.masked_equal(thrice(1, 2, 0), 0),
    "StringDType": np.array(TEXT, np.dtypes.StringDType(na_object=None)),
    "records": np.array(pairs(np.nan), "i8,f8"),
    "pandas text": pd.Series(TEXT),
    "pandas objects": pd.Series(TEXT, dtype=object),
    "pandas nullable": pd.Series(NUMBERS, dtype="Int64"),
    "pandas category": pd.Series(TEXT, dtype="category"),
    "pandas Categorical": pd.Categorical(pd.array(NUMBERS, "Int64")),
    "pandas Index": pd.Index(TEXT),
    "pandas MultiIndex": pd.MultiIndex.from_tuples(pairs(np.nan)),
    "pandas frame": pd.DataFrame({"k": pd.Categorical(TEXT)}),
    "pandas periods": pd.Series(thrice("2026-01", "2026-02", None), dtype="period[M]"),
    "pandas on Arrow": pd.Series(pd.arrays.ArrowExtensionArray(in_chunks(TEXT))),
    "pandas array on Arrow": pd.arrays.ArrowExtensionArray(in_chunks(TEXT)),
    "Polars text": pl.Series(TEXT),
    "Polars integers": pl.Series(NUMBERS),
    "Polars booleans": pl.Series(thrice(False, True, None)),
    "Polars null and NaN": pl.Series([*thrice(1.0, 2.0), None, np.nan, np.nan]),
    "Polars nanoseconds": pl.Series(NUMBERS).cast(pl.Datetime("ns")),
    "Polars decimals": pl.Series(thrice(decimal.Decimal(1), decimal.Decimal(2), None)),
    "Polars categorical": pl.Series(TEXT, dtype=pl.Categorical),
    "Polars enum": pl.Series(TEXT, dtype=pl.Enum(["b", "a"])),
    "Polars frame": pl.DataFrame({"k": TEXT}),
    "Arrow integers": pa.array(NUMBERS),
    "Arrow dates": pa.array(thrice(DAY, DAY.replace(day=2), None)),
    "Arrow dictionary": encoded(TEXT),
    "Arrow dictionary column": pa.table({"k": encoded(TEXT)})["k"],
    "Arrow dictionary of integers": in_chunks(NUMBERS),
    "Arrow dictionary in chunks": in_chunks(TEXT),
    "Arrow dictionary that holds null": in_chunks(TEXT, null_encoding="encode"),
    "Arrow views": pa.array(TEXT, pa.string_view()),
    "Arrow dictionary from Polars": pa.table(pl.DataFrame({"k": TEXT}).cast(pl.Categorical))["k"],
    "Arrow table": pa.table({"k": encoded(TEXT)}),
    "xarray": xr.DataArray(thrice(1, 2, np.nan)),
    "tuples with NaN": list(zip(thrice(0, 0, 1), pd.Series(thrice(1, 2, np.nan)), strict=True)),
    "tuples with one NaN object": pairs(np.nan),
    "tuples with NaT": pairs(pd.NaT),
    "tuples with NumPy's NaT": pairs(np.datetime64("NaT")),
    "tuples with NA": pairs(pd.NA),
    "nested tuples": thrice((0, (1, 1)), (0, (1, 2)), (1, (1, np.nan))),
    "tuples and None": thrice((0, 1), (0, 2), None),
    "tuples in a series": pd.Series(pairs(np.nan)),
}


@pytest.fixture(params=WITH_GAPS)
def with_gaps(request):
    return WITH_GAPS[request.param]


def test_groups_refuse_or_drop_rows_without_a_key(with_gaps):
    with pytest.raises(ValueError, match="no key at row 6"):
        fastreg.fit_grouped(X, Y, with_gaps)
    fits = fastreg.fit_grouped(X, Y, with_gaps, missing="drop")
    assert_allclose(fits.coef[:, 0], [1, 2])
    assert_allclose(fits.predict(X, with_gaps), [*Y[:6], *[np.nan] * 3], atol=1e-12)


def test_clusters_and_folds_refuse_them_unless_they_are_absent(with_gaps):
    def errors(labels, weights):
        given = {"sample_weight": weights}
        model = fastreg.fit(X, NOISY, **given)
        return model.summary(X, NOISY, cov="cluster", clusters=labels, **given).stderr

    def fold_errors(labels, weights):
        return fastreg.fit_cv(X, NOISY, alphas=[1], cv=labels, sample_weight=weights).fold_errors

    for call in (errors, fold_errors):
        with pytest.raises(ValueError, match="no label at row 6"):
            call(with_gaps, None)
        assert_allclose(call(with_gaps, thrice(1, 1, 0)), call(thrice(0, 1, 2), thrice(1, 1, 0)))


@pytest.mark.parametrize("name", [name for name in WITH_GAPS if "Arrow dictionary" in name])
def test_levels_know_the_same_gaps(name):
    frame = pa.table({"x": X, "k": WITH_GAPS[name]})
    with pytest.raises(ValueError, match="NaN at row 6, column 'k'"):
        fastreg.fit(frame, Y)
    assert_allclose(fastreg.fit(frame, Y, missing="drop").coef, [1.5, 1])


def test_a_model_finds_its_levels_among_views_of_text():
    frame = pl.DataFrame({"x": X[:6], "k": TEXT[:6]})
    model = fastreg.fit(frame.cast({"k": pl.Categorical}), Y[:6])
    assert_allclose(model.predict(pa.table(frame)), model.predict(frame))


def test_a_level_that_is_a_tuple_with_nan_is_missing():
    frame = pd.DataFrame({"x": X, "k": pd.Series(pairs(np.nan)).astype("category")})
    assert_allclose(fastreg.fit(frame, Y, missing="drop").coef, [1.5, 1])


def test_none_in_a_tuple_is_a_key():
    fits = fastreg.fit_grouped(X, Y, pairs(None))
    assert fits.keys.tolist() == [(0, 1), (0, 2), (1, None)]
    assert_allclose(fits.coef[:, 0], [1, 2, 100])


@pytest.mark.parametrize("levels", [(1, "1"), (1.0, "1"), (True, "True"), (DAY, "2026-01-01")])
def test_levels_that_print_alike_are_refused(levels):
    frame = pd.DataFrame({"k": pd.Categorical(pd.Series(thrice(*levels, "z"), dtype=object))})
    model = fastreg.fit(frame[3:], Y[3:])
    calls = (
        lambda: fastreg.fit(frame, Y),
        lambda: fastreg.moments(frame[:3], Y[:3]),
        lambda: model.predict(frame),
    )
    for call in calls:
        with pytest.raises(ValueError, match=r"Column 'k' of X has the levels .* same name"):
            call()


@pytest.mark.parametrize("wrap", [list, pd.Series, lambda times: list(zip(times, strict=True))])
def test_the_hour_that_daylight_saving_repeats_has_two_keys(wrap):
    time = datetime.datetime(2026, 11, 1, 1, 30, tzinfo=ZoneInfo("America/New_York"))
    times = thrice(time, time.replace(fold=1), time.replace(hour=2))
    fits = fastreg.fit_grouped(X, Y, wrap(times))
    assert_allclose(fits.coef[:, 0], [1, 2, 100])
    in_utc = wrap([time.astimezone(datetime.UTC) for time in times])
    assert_allclose(fits.predict(X, in_utc), Y, atol=1e-12)


@pytest.mark.parametrize(
    "wrap", [lambda keys: pd.Series(keys, dtype="category"), pl.Series, encoded]
)
def test_a_key_that_first_shows_in_a_late_row(wrap):
    x, keys = np.arange(9000.0), ["b"] * 8997 + ["a"] * 3
    fits = fastreg.fit_grouped(x, x * np.repeat([2, 5], [8997, 3]), wrap(keys))
    assert (fits.keys.tolist(), fits.coef[:, 0]) == (["a", "b"], pytest.approx([5, 2]))
