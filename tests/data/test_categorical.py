"""A category of many levels gives what its dummies do, and they are not formed."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastreg
from fastreg._backends import choice
from fastreg._backends.sparse import passes
from fastreg._data.kinds import categorical
from fastreg._data.kinds.categorical import CategoricalMatrix
from fastreg._data.read import frames
from fastreg._data.read.arrays import read_names, read_x
from fastreg._models.inference import sandwich
from tests.data.test_frames import CALLS, assert_same
from tests.oracle import Oracle


@pytest.fixture(params=["sparse", "dense"])
def as_codes(request, monkeypatch):
    """Hold any category as codes, in short pieces. The parameter says who multiplies numbers."""
    for name in "GATHERED_CELLS", "DUMMIES_PER_ROW", "DUMMIES_PER_CATEGORY", "DUMMIES_PER_NUMBER":
        monkeypatch.setattr(frames, f"_{name}", 0)
    monkeypatch.setattr(choice, "_MAX_DENSE_DUMMIES", 0)
    monkeypatch.setattr(categorical, "_COMPRESSED_CELLS", 0)
    monkeypatch.setattr(categorical, "_MIN_COMPRESSED_ROWS", 37)
    monkeypatch.setattr(passes, "_MIN_DENSE_COLUMNS", 0 if request.param == "dense" else 99)


def table(rng, m, shops=5, regions=3):
    """Return a frame with numbers around two categories, the second of one common level."""
    shop = rng.permutation(np.arange(m) % shops)
    region = rng.permutation(np.where(np.arange(m) < m // 4, np.arange(m) % regions, 1))
    columns = {"price": rng.normal(50, 1, m), "shop": pd.Categorical(shop)}
    return pd.DataFrame(
        {**columns, "count": rng.integers(9, size=m), "region": pd.Categorical(region)}
    )


def with_dummies(frame, skips_first=True):
    parts = (
        pd.get_dummies(own, drop_first=skips_first) if own.dtype == "category" else own
        for _, own in frame.items()
    )
    return np.column_stack([part.to_numpy(float) for part in parts])


def test_the_codes_of_a_large_frame_are_kept(rng):
    frame = table(rng, 3000, shops=300)
    x = read_x(frame, read_names(frame, None, skips_first=True))
    (at, shops), _ = x.categories()
    assert (x.starts[at], shops.levels, x.numeric_columns) == (1, range(1, 300), [0, 300])
    assert_array_equal(shops.codes, frame["shop"].cat.codes)


@pytest.mark.usefixtures("as_codes")
class TestAsCodes:
    @pytest.mark.parametrize("call", CALLS)
    def test_every_function_gives_what_dummies_do(self, rng, monkeypatch, call):
        frame, y, weights = table(rng, 150, shops=2), rng.normal(size=150), rng.random(150)
        weights[::9] = 0
        found = CALLS[call](frame, y, weights, backend="cpu")
        monkeypatch.setattr(frames, "_DUMMIES_PER_ROW", 99)
        assert_same(found, CALLS[call](frame, y, weights))

    @pytest.mark.parametrize("fit_intercept", [True, False])
    @pytest.mark.parametrize("gap", [1e-5, 1e-9])
    def test_hard_numbers_keep_the_promise(self, backend, rng, fit_intercept, gap):
        frame, weights = table(rng, 120), 10.0 ** rng.integers(-3, 4, 120) * (np.arange(120) % 7)
        frame["time"] = 1.7e9 + 1e3 * rng.random(120)
        frame["echo"] = frame["price"] + gap * rng.normal(size=120)
        X, y = with_dummies(frame, fit_intercept), rng.normal(size=(120, 2))
        options = {"sample_weight": weights, "fit_intercept": fit_intercept}
        model = fastreg.fit(frame, y, backend=backend, **options)
        assert Oracle(X, y, **options).errors(model).keep_promise()
        assert model.solver != "cholesky"

    def test_nanoseconds_keep_their_digits(self, backend, rng):
        frame, y = table(rng, 90).drop(columns="price"), rng.normal(size=90)
        moved = frame.assign(count=frame["count"] + 1_700_000_000_000_000_001)
        found = fastreg.fit(moved, y, backend=backend)
        assert_allclose(found.coef, fastreg.fit(with_dummies(frame), y).coef, rtol=1e-10)

    def test_categories_alone_and_float32(self, rng):
        frame, y = table(rng, 90), rng.normal(size=90)
        single = frame.astype({"price": "f4", "count": "f4"})
        for given, dtype in (frame[["shop", "region"]], "f8"), (single, "f4"):
            found, X = fastreg.fit(given, y, backend="cpu"), with_dummies(given)
            assert_allclose(found.coef, fastreg.fit(X, y).coef, rtol=1e-10)
            assert_allclose(found.predict(given), found.predict(X), rtol=1e-6)
            assert found.predict(given).dtype == dtype

    @pytest.mark.parametrize("alpha", [0, 1])
    def test_more_features_than_rows(self, rng, alpha):
        frame, y = table(rng, 24, shops=24), rng.normal(size=24)
        model = fastreg.fit(frame, y, alpha=alpha)
        assert Oracle(with_dummies(frame), y).errors(model).keep_promise()

    def test_missing_and_unknown_levels(self, rng):
        frame, y = table(rng, 150), rng.normal(size=150)
        X, kept = with_dummies(frame), np.arange(150) % 50 != 45
        frame.loc[45, "shop"] = frame.loc[95, "region"] = frame.loc[145, "price"] = np.nan
        with pytest.raises(ValueError, match="NaN at row 45, column 'shop'"):
            fastreg.fit(frame, y, backend="cpu")
        model = fastreg.fit(frame, y, missing="drop", backend="cpu")
        expected = fastreg.fit(X[kept], y[kept])
        assert_allclose(model.predict(frame), np.where(kept, expected.predict(X), np.nan))
        assert_allclose(
            model.summary(frame, y, cov="cluster", clusters=np.arange(150) % 30).cov,
            expected.summary(
                X[kept], y[kept], cov="cluster", clusters=np.flatnonzero(kept) % 30
            ).cov,
        )
        frame["region"] = frame["region"].cat.add_categories(7)
        frame.loc[120, "region"] = 7
        with pytest.raises(ValueError, match="level '7' at row 120, column 'region'"):
            model.predict(frame)


@pytest.mark.parametrize(
    "options",
    [
        *({"cov": f"HC{kind}"} for kind in range(4)),
        {"cov": "HAC", "lags": 2},
        {"cov": "cluster", "clusters": np.arange(2000) % 40},
        {"cov": "cluster", "clusters": np.arange(2000) // 2},
    ],
)
@pytest.mark.parametrize("source", ["fit", "moments", "fit, without a meat"])
def test_robust_errors_are_those_of_dummies(rng, monkeypatch, options, source):
    frame, y, weights = table(rng, 2000, shops=120), rng.normal(size=(2000, 2)), rng.random(2000)
    frame["price"] += 1.7e9
    weights[::11] = 0
    X, options = with_dummies(frame), {"sample_weight": weights, **options}
    expected = fastreg.fit(X, y, sample_weight=weights).summary(X, y, **options)
    monkeypatch.setattr(sandwich, "_WINDOW_CELLS", 5000)
    if source == "moments":  # Their sum has a shift in every column.
        parts = (np.s_[:900], np.s_[900:])
        model = sum(
            fastreg.moments(frame[p], y[p], sample_weight=weights[p]) for p in parts
        ).solve()
    else:
        model = fastreg.fit(frame, y, sample_weight=weights)
    if "without" in source:
        monkeypatch.setattr(sandwich, "_MAX_ERROR_FOR_MEAT", 0)
    found = model.summary(frame, y, **options)
    assert_allclose(found.stderr, expected.stderr, rtol=1e-8)
    assert_allclose(found.fvalue, expected.fvalue, rtol=1e-7)


def test_leverage_that_cancels_in_the_inverse_keeps_its_digits(rng):
    frame, y = table(rng, 3000, shops=100), rng.normal(size=3000)
    X = with_dummies(frame.assign(gap=rng.integers(-99, 100, 3000)))
    frame["price"] = X[:, 0] = rng.integers(1 << 26, size=3000)
    frame["echo"] = X[:, 0] + X[:, -1]
    expected = np.square(np.linalg.qr(np.c_[X, np.ones(3000)])[0]).sum(axis=1)
    found = fastreg.fit(frame, y, precision="extended").leverage(frame)
    assert_allclose(found, expected, rtol=1e-8)


def test_threads_change_no_bit(rng):
    frame, y = table(rng, 200_000, shops=50), rng.normal(size=200_000)
    one, three = (fastreg.fit(frame, y, threads=threads).coef for threads in (1, 3))
    assert_array_equal(one, three)


def robust(X, y, **options):
    return fastreg.fit(X, y, missing="drop").summary(X, y, **options)


@pytest.mark.parametrize(
    "call",
    [
        lambda X, y: fastreg.fit(X, y, missing="drop").predict(pl.from_pandas(X)),
        lambda X, y: fastreg.fit(X, y, missing="drop", precision="extended").score(X, y),
        lambda X, y: fastreg.fit(X.assign(pair=X["shop"].isin([3, 4])), y, missing="drop"),
        lambda X, y: fastreg.fit_cv(X, y, alphas=[1, 9], missing="drop"),
        lambda X, y: sum(2 * [fastreg.moments(X, y, missing="drop")]).solve().predict(X),
        lambda X, y: fastreg.fit_gd(X, y, batch_size=512, max_iter=1, tol=0, missing="drop"),
        lambda X, y: robust(X, y, cov="HC3"),
        lambda X, y: robust(X, y, cov="HAC", lags=2),
        lambda X, y: robust(X, y, cov="cluster", clusters=np.arange(len(y)) // 2),
    ],
)
def test_the_cost_follows_the_rows(rng, monkeypatch, call):
    m, levels, made_dense = 150_000, 300, []
    frame, densify = table(rng, m, shops=levels), CategoricalMatrix.to_numpy
    frame["shop"] = frame["shop"].cat.add_categories(levels)
    frame.loc[::5, "price"] = np.nan

    def spy(matrix, rows=None):
        made_dense.extend([matrix.size] * (rows is None))
        return densify(matrix, rows)

    monkeypatch.setattr(CategoricalMatrix, "to_numpy", spy)
    tracemalloc.start()
    call(frame, rng.normal(size=m))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 0 < sum(made_dense) < m * levels / 50
    assert peak / 8 < m * levels / 4
