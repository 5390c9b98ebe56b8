"""SciPy's sparse arrays give what dense ones do, and stay sparse."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import fastreg
from fastreg._data.kinds.sparse import SparseMatrix
from fastreg._native import fitting
from tests.data.test_frames import CALLS, assert_same
from tests.oracle import Oracle


def thinned(rng, m, n, density=0.3):
    return rng.normal(2, 1, (m, n)) * (rng.random((m, n)) < density)


@pytest.mark.parametrize("call", CALLS)
def test_every_function_takes_a_sparse_x(rng, call):
    X, y, weights = thinned(rng, 150, 5), rng.normal(size=150), rng.random(150)
    X[:, 2], weights[::9] = rng.normal(50, 1, 150), 0
    found = CALLS[call](sparse.csr_array(X), y, weights, backend="cpu")
    assert_same(found, CALLS[call](X, y, weights))


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "bsr"])
@pytest.mark.parametrize("kind", ["array", "matrix"])
def test_formats(rng, form, kind):
    X, y = thinned(rng, 40, 4), rng.normal(size=(40, 2))
    given = getattr(sparse, f"{form}_{kind}")(X)
    model = fastreg.fit(given, sparse.csr_array(y), backend="cpu")
    assert_allclose(model.predict(given), fastreg.fit(X, y).predict(X))


@pytest.mark.parametrize("dtype", ["f4", "i1", "u8", "?", "longdouble"])
def test_dtypes_and_wide_indices(rng, dtype):
    X = (3 * np.abs(thinned(rng, 40, 4))).astype(dtype)
    given = sparse.csr_array(X)
    given.indices, given.indptr = given.indices.astype("i8"), given.indptr.astype("i8")
    assert_allclose(fastreg.gram(given, center=True), fastreg.gram(X, center=True))


def test_duplicates_and_disorder_are_summed_in_a_copy():
    given = sparse.csr_array(([1.0, 2, 3, 4], [1, 0, 1, 0], [0, 3, 4]))
    before = pickle.dumps((given.data, given.indices))
    assert fastreg.gram(given).tolist() == [[20, 8], [8, 16]]
    assert pickle.dumps((given.data, given.indices)) == before


def test_bad_cells(rng):
    X, y = thinned(rng, 30_000, 30), rng.normal(size=30_000)
    X[25_000, 7] = np.nan
    with pytest.raises(ValueError, match="NaN at row 25000, column 7"):
        fastreg.fit(sparse.csr_array(X), y)
    found, expected = (fastreg.fit(x, y, missing="drop") for x in (sparse.csr_array(X), X))
    assert_same(
        [found.coef, found.predict(sparse.csr_array(X))], [expected.coef, expected.predict(X)]
    )
    with pytest.raises(ValueError, match="negative weight"):
        fastreg.fit(sparse.csr_array(X[:9]), y[:9], sample_weight=y[:9])
    with pytest.raises(ValueError, match="out of range"):
        fastreg.gram(sparse.csr_array(([1.0], [5], [0, 1]), shape=(1, 2)))
    with pytest.raises(TypeError, match="complex"):
        fastreg.gram(sparse.csr_array([[1j]]))


HARD = {
    "timestamps": lambda X: np.c_[X, 1.7e9 + np.arange(len(X))],
    "nanoseconds": lambda X: np.c_[X.astype(int), 17 * 10**17 + np.arange(len(X)) ** 2],
    "dummies and an empty column": lambda X: np.c_[
        np.eye(4)[np.arange(len(X)) % 4], 0 * X[:, 0], X
    ],
    "nearly dependent": lambda X: np.c_[X[:, 1:], X[:, 1] + 1e-9 * X[:, 0]],
    "extreme scales": lambda X: X * np.resize([1e-170, 1, 1e170], X.shape[1]),
}


@pytest.mark.parametrize("name", HARD)
@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}])
def test_hard_data_keeps_the_promise(rng, name, options):
    X, y = HARD[name](thinned(rng, 900, 4)), rng.normal(size=900)
    model = fastreg.fit(sparse.csr_array(X), y, backend="cpu", **options)
    assert Oracle(X, y, **options).errors(model).keep_promise()


@pytest.mark.parametrize("alpha", [0, 1])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_more_features_than_rows(rng, alpha, fit_intercept, monkeypatch):
    monkeypatch.setattr(fitting, "fit_any_rank", lambda *_: None)  # As for a larger X.
    X, y, weights = thinned(rng, 9, 30), rng.normal(size=(9, 2)), rng.random(9)
    X[8], options = X[2], {"sample_weight": weights, "fit_intercept": fit_intercept}
    model = fastreg.fit(sparse.csr_array(X), y, alpha=alpha, **options)
    assert model.solver == "dual cholesky + refinement"
    assert Oracle(X, y, **options).errors(model).keep_promise()


def test_sums_of_equal_terms_do_not_drift():
    X = sparse.csr_array(np.tile([[0.1, 0], [0, 0.1], [0, 0]], (1_000_000, 1)))
    assert_allclose(fastreg.gram(X).diagonal(), 1e6 * 0.1**2, rtol=1e-15)


def test_threads_change_no_bit(rng):
    X, y = (
        sparse.random_array((300_000, 40), density=0.1, random_state=rng),
        rng.normal(size=300_000),
    )
    one, three = (fastreg.fit(X, y, threads=threads).coef for threads in (1, 3))
    np.testing.assert_array_equal(one, three)


def one_hot(rng, m, n):
    return sparse.csr_array((np.ones(m), rng.integers(n - 2, size=m), np.arange(m + 1)), (m, n))


@pytest.mark.parametrize(
    ("shape", "call"),
    [
        ((200_000, 300), lambda X, y: fastreg.fit(X, y).score(X, y)),
        ((200_000, 300), lambda X, y: fastreg.fit(X, y, missing="drop").summary(X, y, cov="HC0")),
        ((200_000, 300), lambda X, y: fastreg.fit_cv(X, y, alphas=[1, 9])),
        ((200_000, 300), lambda X, y: sum(2 * [fastreg.moments(X, y)]).solve().predict(X)),
        ((500, 200_000), lambda X, y: fastreg.fit(X, y, alpha=1).predict(X)),
        ((20_000, 50_000), lambda X, y: fastreg.fit_gd(X, y, alpha=1, max_iter=3, tol=0)),
        ((20_000, 50_000), lambda X, y: fastreg.fit_gd(X, y, batch_size=512, max_iter=1, tol=0)),
    ],
)
def test_the_cost_follows_the_entries(rng, monkeypatch, shape, call):
    X, y, made_dense = one_hot(rng, *shape), rng.normal(size=shape[0]), []
    densify = SparseMatrix.to_numpy

    def spy(matrix, rows=None):
        made_dense.extend([matrix.size] * (rows is None))
        return densify(matrix, rows)

    monkeypatch.setattr(SparseMatrix, "to_numpy", spy)
    tracemalloc.start()
    call(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert max(sum(made_dense), peak / 8) < shape[0] * shape[1] / 8


def test_robust_errors_keep_the_shift_of_a_column_whose_zeros_are_absent(rng):
    X, y, weights = thinned(rng, 300, 3), rng.normal(size=300), np.arange(300) % 3 == 0
    X[:, 1] = weights * (1.7e9 + 1e-3 * rng.random(300))
    options = {"sample_weight": weights, "cov": "cluster", "clusters": np.arange(300) % 7}
    model = fastreg.fit(X, y, sample_weight=weights)
    found, expected = (model.summary(x, y, **options).stderr for x in (sparse.csr_array(X), X))
    assert_allclose(found, expected, rtol=1e-10)
