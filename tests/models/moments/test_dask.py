"""Dask input is reduced chunk by chunk, on any scheduler."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import fastreg
from fastreg._models.moments import chunked
from tests.oracle import Oracle


@pytest.fixture
def data(rng):
    X = rng.normal(3, 1, (900, 4))
    return X, X @ rng.normal(size=(4, 2)) + rng.normal(size=(900, 2)), rng.random(900)


def never_computed(shape):
    return da.zeros(shape, chunks=2).map_blocks(lambda _: 1 / 0, meta=np.empty((0,) * len(shape)))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"alpha": [0, 2], "standardize": True},
        {"max_norm": 0.5, "fit_intercept": False},
        {"features": fastreg.Polynomial(2), "precision": "extended"},
        {"features": fastreg.RandomFourier(6), "alpha": 1},
    ],
    ids=str,
)
def test_chunks_need_not_line_up(data, options):
    X, y, weights = data
    X[:100, 0] = np.nan
    expected = fastreg.fit(X, y, sample_weight=weights, missing="drop", **options)
    lazy_x = da.from_array(X, chunks=((50, 0, 3, *[77] * 11), (3, 1)))
    lazy_y, lazy_weights = da.from_array(y, chunks=(200, 1)), da.from_array(weights, chunks=333)
    model = fastreg.fit(lazy_x, lazy_y, sample_weight=lazy_weights, missing="drop", **options)
    assert (model.n_rows, model.n_dropped) == (800, 100)
    np.testing.assert_allclose(model.predict(X), expected.predict(X), rtol=1e-9)
    for name in ("params", "stderr", "aic"):
        found, wanted = (getattr(fit.summary(), name) for fit in (model, expected))
        np.testing.assert_allclose(found, wanted, rtol=1e-8)


def test_any_of_the_arguments_may_be_the_lazy_one(data):
    arrays = data[0][:, 0], data[1][:, 0], data[2]
    expected = fastreg.moments(*arrays[:2], sample_weight=arrays[2])
    for which in range(3):
        X, y, weights = (da.from_array(a, 70) if at == which else a for at, a in enumerate(arrays))
        found = fastreg.moments(X, y, sample_weight=weights)
        np.testing.assert_allclose(found.centered_xy, expected.centered_xy, strict=True)
    assert fastreg.moments(da.from_array(arrays[0], 70), y, sample_weight=2).weight == 1800


def test_chunks_of_unknown_size(data):
    X, y = da.from_array(data[0], (100, 4)), da.from_array(data[1], (100, 2))
    X, y, kept = X[X[:, 0] > 3], y[X[:, 0] > 3], data[0][:, 0] > 3
    np.testing.assert_allclose(
        fastreg.fit(X, y).coef, fastreg.fit(data[0][kept], data[1][kept]).coef
    )
    assert np.isnan(X.shape[0])


def test_a_frame_keeps_its_names(data):
    frame = pd.DataFrame(data[0], columns=list("abcd"))
    lazy, features = dd.from_pandas(frame, npartitions=4), fastreg.Polynomial(2, columns="b")
    model = fastreg.fit(lazy[["a", "b"]], lazy["c"], features=features)
    assert model.summary().names == ("intercept", "b", "b^2", "a")
    expected = fastreg.fit(frame[["a", "b"]], frame["c"], features=features)
    np.testing.assert_allclose(model.coef, expected.coef)


@pytest.mark.parametrize("partitions", [4, 3, [0, 5, 6, 500, 899]])
def test_frames_with_categories_and_nulls(data, partitions):
    frame = pd.DataFrame(data[0], columns=list("abcd"))
    frame = frame.assign(
        a=pd.cut(frame.a, 3, labels=[*"xyz"]), b=frame.b.where(frame.b > 2).astype("Float64")
    )
    frame = frame.sort_values("a", ignore_index=True)
    lazy = dd.from_pandas(frame, npartitions=4)
    y = lazy.d.repartition(**{"divisions" if np.ndim(partitions) else "npartitions": partitions})
    model = fastreg.fit(lazy[["a", "b", "c"]], y, missing="drop")
    expected = fastreg.fit(frame[["a", "b", "c"]], frame.d, missing="drop")
    assert (model.feature_names, model.n_dropped) == (expected.feature_names, expected.n_dropped)
    np.testing.assert_allclose(model.predict(frame), expected.predict(frame))
    with pytest.raises(ValueError, match="NaN at row 700, column 'c'"):
        fastreg.fit(lazy[["c"]].mask(lazy[["c"]] == frame.c[700]), y)
    with pytest.raises(ValueError, match="different indexes"):
        fastreg.fit(lazy[["c"]], frame.d[::-1])


def test_frames_that_line_up_are_not_counted_first():
    reads = []

    def read(part):
        reads.append(part)
        return pd.DataFrame({"x": [part, part + 1.0]})

    X = dd.from_map(read, range(5), meta={"x": float})
    y = dd.from_map(lambda part: pd.Series([2.0 * part, 2 * part + 2]), range(5))
    assert fastreg.fit(X, y).coef == pytest.approx([2])
    assert sorted(reads) == [0, 1, 2, 3, 4]


def test_other_kinds_of_dask_object(data):
    X, y, weights = data
    assert fastreg.fit(X, y, sample_weight=da.from_array(weights).mean()).n_rows == 900
    with pytest.raises(TypeError, match="Pass a Dask array or data frame"):
        fastreg.fit(dask.delayed(X), y)


def test_easy_chunks_that_add_up_to_a_hard_fit(rng):
    X = rng.normal(size=(6000, 2)) + np.repeat([[0], [1e9]], 3000, axis=0)
    y = rng.normal(size=6000) + X[:, 0] * 1e-3
    X[:, 0] *= 1 + 1e-3
    lazy = da.from_array(X, (3000, 2))
    for model in (fastreg.fit(lazy, y), fastreg.moments(lazy, y).solve()):
        assert Oracle(X, y).errors(model).keep_promise()


def test_each_chunk_is_made_once_and_summed_on_one_thread(data, monkeypatch):
    made, calls, moments = [], [], chunked.moments_in_memory

    def spy(X, y, **options):
        calls.append((len(X), options["threads"]))
        return moments(X, y, **options)

    monkeypatch.setattr(chunked, "moments_in_memory", spy)
    X = da.from_array(data[0], (100, 4)).map_blocks(lambda b: made.append(1) or b, meta=data[0][:0])
    fastreg.fit(X[:, 1:], X[:, 0])
    assert (len(made), calls[1:]) == (9, [(100, 1)] * 9)


def test_a_bad_cell_is_named_by_its_row_in_the_whole(data):
    X, y, _ = data
    X[654, 2] = np.inf
    with pytest.raises(ValueError, match="infinite value at row 654, column 2"):
        fastreg.fit(da.from_array(X, (100, 2)), y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": never_computed((5,))}, "X has 6 rows, but y has 5"),
        ({"sample_weight": [1, 2]}, "one weight per row"),
        ({"alpha": -1}, "at least 0"),
        ({"missing": "omit"}, "'raise' or 'drop'"),
        ({"precision": "half"}, "precision is"),
        ({"features": fastreg.Nystroem(3)}, "Bind it first"),
    ],
)
def test_wrong_arguments_are_refused_before_any_work(options, message):
    with pytest.raises(ValueError, match=message):
        fastreg.fit(**{"X": never_computed((6, 2)), "y": np.ones(6), **options})


@pytest.mark.parametrize(
    "call",
    [
        fastreg.fit_kernel,
        fastreg.project,
        lambda X, y: fastreg.fit_fixed_effects(X, y, 0),
        lambda X, y: fastreg.fit_batched(X, [y]),
        lambda X, y: fastreg.fit_rolling(X, y, 3),
        lambda X, y: fastreg.fit_grouped(y, y, X[:, 0]),
        lambda X, y: fastreg.Polynomial(2).transform(X),
        lambda X, y: fastreg.fit(y, y).leverage(X),
    ],
)
def test_other_calls_refuse(call):
    with pytest.raises(TypeError, match="Dask collection, which this does not take"):
        call(never_computed((6, 2)), np.arange(6.0))


def test_the_iterative_solver_says_that_it_is_why_fit_gathers():
    x = np.arange(6.0)
    with pytest.warns(UserWarning, match="gathered into memory.*not work with solver='iterative'"):
        assert fastreg.fit(da.from_array(x, 2), 2 * x, solver="iterative").coef == pytest.approx(2)
