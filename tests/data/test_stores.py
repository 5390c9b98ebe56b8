"""Arrays of h5py and zarr are read a block at a time, along their chunks."""

import io
import tracemalloc

import h5py
import numpy as np
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal

import fastreg
import fastreg.sklearn
from fastreg._data.kinds import store

ROWS, CHUNK_ROWS = 60_000, 1500


def in_h5py(array, chunks):
    return h5py.File(io.BytesIO(), "w").create_dataset("X", data=array, chunks=chunks)


def in_zarr(array, chunks):
    return zarr.create_array({}, data=array, chunks=chunks, compressors=None)


@pytest.fixture(params=[in_h5py, in_zarr])
def hold(request):
    return request.param


@pytest.mark.parametrize("backend", ["blas", "cpu"])
def test_each_chunk_is_read_once_and_few_are_kept(hold, backend, rng, monkeypatch):
    X, y, reads = rng.normal(size=(ROWS, 60)), rng.normal(size=ROWS), []
    stored, expected = hold(X, (CHUNK_ROWS, 25)), fastreg.fit(X, y, backend=backend)
    fastreg.fit(stored, y, backend=backend)  # Imports must not count as its memory.
    read = type(stored).__getitem__
    monkeypatch.setattr(
        type(stored), "__getitem__", lambda s, at: reads.append(at[0]) or read(s, at)
    )
    monkeypatch.setattr(store, "_LEAST_BLOCK_CELLS", 1)
    tracemalloc.start()
    try:
        model = fastreg.fit(stored, y, backend=backend, threads=1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_allclose(model.coef, expected.coef, rtol=1e-9)
    assert peak < X.nbytes / 3
    assert {(rows.start % CHUNK_ROWS, rows.stop - rows.start) for rows in reads} == {
        (0, CHUNK_ROWS)
    }
    assert len(reads) == ROWS / CHUNK_ROWS
    found, expected = (fastreg.fit_cv(own, y, backend=backend, threads=1) for own in (stored, X))
    assert_allclose(found.fold_errors, expected.fold_errors, rtol=1e-9)
    assert len(reads) == 2 * ROWS / CHUNK_ROWS


def test_any_rows_and_columns(hold, rng, monkeypatch):
    monkeypatch.setattr(store, "_LEAST_BLOCK_CELLS", 40)
    X = rng.normal(size=(101, 7))
    matrix = store.StoreMatrix.of(hold(X, (4, 3)))
    for rows in (np.s_[:], np.s_[5:77], np.s_[::-1], np.s_[3::40], np.s_[:0]):
        for columns in (np.s_[:], np.s_[4:6], np.s_[::-2], np.s_[:0]):
            part, cells = matrix.slice_rows(rows).slice_columns(columns), X[rows, columns]
            listed = rng.integers(max(len(part), 1), size=len(part) // 2)
            assert_array_equal(part.to_numpy(), cells, strict=True)
            assert_array_equal(part.to_numpy(listed), cells[listed], strict=True)


def test_a_vector_and_a_bad_cell(hold):
    x = np.arange(9.0)
    assert fastreg.fit(hold(x, (2,)), hold(2 * x, (4,))).coef == pytest.approx([2])
    with pytest.raises(ValueError, match="NaN at row 7, column 0"):
        fastreg.fit(hold(np.where(x == 7, np.nan, x), (2,)), x)


def test_minibatches_say_that_they_load_it(hold):
    x, options = np.arange(9.0), {"batch_size": 3, "max_iter": 2, "tol": 0}
    with pytest.warns(UserWarning, match="loaded from its store"):
        found = fastreg.fit_gd(hold(x, (2,)), x, **options)
    assert_array_equal(found.coef, fastreg.fit_gd(x, x, **options).coef)


def test_labels_in_a_store(hold, rng):
    X, y, labels = rng.normal(size=(40, 2)), rng.normal(size=40), np.arange(40) % 5
    model, both = fastreg.fit(X, y), (hold(labels, (7,)), labels)
    assert_array_equal(*(fastreg.fit_cv(X, y, cv=own).fold_errors for own in both))
    assert_array_equal(*(model.summary(X, y, cov="cluster", clusters=own).stderr for own in both))


@pytest.mark.parametrize("name", ["LinearRegression", "RidgeCV", "LassoCV", "RidgeClassifier"])
def test_estimators_do_not_load_it(hold, name, rng, monkeypatch):
    X, y = rng.normal(size=(40, 2)), rng.integers(2, size=40)
    stored, kind = hold(X, (7, 1)), getattr(fastreg.sklearn, name)
    monkeypatch.setattr(type(stored), "__array__", lambda *_, **__: 1 / 0)
    assert_allclose(kind().fit(stored, y).predict(stored), kind().fit(X, y).predict(X))


def test_a_search_by_refits_says_that_it_loads_it(hold, rng):
    X, y = rng.normal(size=(40, 2)), rng.normal(size=40)
    search = fastreg.sklearn.RidgeCV(cv=3, scoring="neg_median_absolute_error")
    with pytest.warns(UserWarning, match="loaded from its store"):
        found = search.fit(hold(X, (7, 1)), y).best_score_
    assert found == search.fit(X, y).best_score_
