"""`fit_kernel`."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel

import fastreg
from fastreg._features import kernel_matrix
from fastreg._models.kernel import solve

KERNELS = {
    "rbf": {},
    "laplacian": {"gamma": 0.7},
    "polynomial": {"gamma": 0.5, "degree": 2, "coef0": 3},
    "linear": {},
}


@pytest.fixture
def data(rng):
    X = rng.normal(size=(40, 3))
    y = 5 + np.c_[np.sin(X[:, 0]), X[:, 1] * X[:, 2]] + 0.1 * rng.normal(size=(40, 2))
    return X, y, rng.uniform(0.2, 3, 40)


@pytest.fixture(autouse=True)
def _several_blocks(monkeypatch):
    monkeypatch.setattr(kernel_matrix, "_MIN_BLOCK_ROWS", 17)
    monkeypatch.setattr(kernel_matrix, "_EVALUATED_CELLS", 0)


@pytest.mark.parametrize("kernel", KERNELS)
def test_without_an_intercept_it_is_scikit_learns(backend, data, kernel):
    (X, y, weights), options = data, {"alpha": [0.1, 2], "kernel": kernel, **KERNELS[kernel]}
    model = fastreg.fit_kernel(
        X, y, sample_weight=weights, fit_intercept=False, backend=backend, **options
    )
    theirs = KernelRidge(**options).fit(X, y, weights)
    assert_allclose(model.dual_coef, theirs.dual_coef_, atol=1e-9)
    assert_allclose(model.predict(X + 1, backend=backend), theirs.predict(X + 1), atol=1e-9)
    assert_allclose(model.score(X, y, backend=backend).mean(), theirs.score(X, y))
    assert model.intercept.tolist() == [0, 0]


@pytest.mark.parametrize("kernel", KERNELS)
def test_the_intercept_is_free(data, kernel):
    X, y, weights = data
    model = fastreg.fit_kernel(X, y, kernel=kernel, sample_weight=weights, **KERNELS[kernel])
    products = pairwise_kernels(X, metric=kernel, **KERNELS[kernel])
    bordered = np.block([[products + np.diag(1 / weights), np.ones((40, 1))], [np.ones(40), 0]])
    expected = np.linalg.solve(bordered, np.pad(y, ((0, 1), (0, 0))))
    assert_allclose(np.vstack([model.dual_coef, model.intercept]), expected, atol=1e-10)


def test_a_constant_is_predicted_near_and_far(backend):
    model = fastreg.fit_kernel(np.linspace(0, 1, 10), np.full(10, 100), backend=backend)
    assert model.predict([0.5, 10], backend=backend).tolist() == [100, 100]


@pytest.mark.parametrize("origin", [1.7e9, 1_700_000_000 * 10**9])
def test_distances_do_not_cancel_far_from_the_origin(backend, origin):
    x, row = origin + np.arange(3), np.exp(-(np.arange(3) ** 2))
    options = {"gamma": 1, "fit_intercept": False, "backend": backend}
    model = fastreg.fit_kernel(x, np.eye(3), **options)
    found = model.predict(x[:1], backend=backend) @ np.linalg.inv(model.dual_coef)
    assert_allclose(found[0], row, rtol=1e-13)
    assert_allclose(model.dual_coef, fastreg.fit_kernel(range(3), np.eye(3), **options).dual_coef)
    z = fastreg.Nystroem(3, gamma=1).bind(x).transform(x)
    assert_allclose(z @ z[0], row, rtol=1e-13)


@pytest.mark.parametrize("alpha", [0, 2])
def test_the_linear_kernel_is_fit(data, alpha):
    X, y, weights = data
    options = {"alpha": alpha, "sample_weight": weights}
    model = fastreg.fit_kernel(X, y, kernel="linear", **options)
    assert_allclose(X @ X.T @ model.dual_coef + model.intercept, model.predict(X))
    X = X * [1e-6, 1, 1e6] + 1e9
    model, linear = (
        fastreg.fit_kernel(X, y, kernel="linear", **options),
        fastreg.fit(X, y, **options),
    )
    assert_allclose(model.predict(X), linear.predict(X), rtol=1e-12)


def test_nystroem_on_all_rows_has_the_same_alpha(data):
    X, y, weights = data
    options = {"alpha": 0.3, "sample_weight": weights}
    approximate = fastreg.fit(X, y, features=fastreg.Nystroem(40), **options)
    assert_allclose(approximate.predict(X + 1), fastreg.fit_kernel(X, y, **options).predict(X + 1))


@pytest.mark.parametrize("n", [2, 3])
def test_functions_and_precomputed_matrices(backend, data, n):
    X, y, weights = data[0][:, :n], data[1], data[2] * (np.arange(40) != 5)
    options = {"sample_weight": weights, "backend": backend}
    expected = fastreg.fit_kernel(X, y, **options)
    for kernel in (rbf_kernel, lambda a, b: np.exp(-(a - b) @ (a - b) / n)):
        model = fastreg.fit_kernel(X, y, kernel=kernel, **options)
        assert_allclose(model.predict(X + 1, backend=backend), expected.predict(X + 1))
    matrix = rbf_kernel(X)
    model = fastreg.fit_kernel(matrix, y, kernel="precomputed", **options)
    assert_array_equal(matrix, rbf_kernel(X))
    matrix[:] = 0
    assert_allclose(model.predict(rbf_kernel(X + 1, X), backend=backend), expected.predict(X + 1))
    assert_allclose(model.loo_error, expected.loo_error)
    with pytest.raises(ValueError, match="the 40 training rows"):
        model.predict(X)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_loo_error_is_that_of_refits(data, kernel, fit_intercept):
    X, y, weights = (array[:12] for array in data)
    options = {"alpha": [2, 0.1], "kernel": kernel, "fit_intercept": fit_intercept}
    residuals = [
        y[row] - fastreg.fit_kernel(X, y, sample_weight=weights * kept, **options).predict(X)[row]
        for row, kept in enumerate(1 - np.eye(12))
    ]
    model = fastreg.fit_kernel(X, y, sample_weight=weights, **options)
    assert_allclose(model.loo_error, np.average(np.square(residuals), 0, weights))


def test_loo_error_is_found_when_asked_for_and_once(monkeypatch, data):
    calls, find = [], solve.leave_one_out
    monkeypatch.setattr(solve, "leave_one_out", lambda *s: calls.append(s) or find(*s))
    model = fastreg.fit_kernel(data[0], data[1][:, 0])
    assert "rbf, gamma 0.333333" in repr(pickle.loads(pickle.dumps(model)))
    assert calls == []
    assert model.loo_error == model.loo_error > 0
    assert len(calls) == 1


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_one_row(kernel):
    model = fastreg.fit_kernel([2], [7], kernel=kernel)
    assert model.predict([0]) == 7
    assert np.isnan(model.loo_error)
    assert fastreg.fit_kernel(
        [2], [7], kernel=kernel, fit_intercept=False
    ).loo_error == pytest.approx(49)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_absent_rows_and_later_changes_to_x(backend, data, kernel):
    X, y, weights = data
    expected = fastreg.fit_kernel(X[1:], y[1:], kernel=kernel, sample_weight=weights[1:])
    new, X[0], y[0], weights[0] = X.astype("f4"), np.nan, np.inf, 0
    model = fastreg.fit_kernel(X, y, kernel=kernel, sample_weight=weights, backend=backend)
    X[:] = y[:] = weights[:] = 0
    model = pickle.loads(pickle.dumps(model))
    assert_allclose(model.dual_coef, np.pad(expected.dual_coef, ((1, 0), (0, 0))), atol=1e-12)
    assert_allclose(model.loo_error, expected.loo_error)
    assert model.predict(new).dtype == np.float32
    assert_allclose(model.predict(new), expected.predict(new), rtol=1e-6)


@pytest.mark.host_only
def test_it_takes_one_matrix_and_threads_change_no_bit(rng):
    X, y = rng.normal(size=(1500, 4)), rng.normal(size=1500)
    expected = fastreg.fit_kernel(X, y, threads=1)
    tracemalloc.start()
    model = fastreg.fit_kernel(X, y, threads=2)
    assert model.loo_error > 0
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.2 * 8 * 1500**2
    assert_array_equal(model.dual_coef, expected.dual_coef)


def test_a_nearly_singular_matrix_warns():
    x = np.linspace(0, 1, 50)
    with pytest.warns(fastreg.AccuracyWarning, match="Raise alpha"):
        fastreg.fit_kernel(x, np.sin(x), alpha=1e-13)
    assert_allclose(fastreg.fit_kernel(x, x, alpha=0, kernel="laplacian").predict(x), x, atol=1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"X": np.ones(10**6), "y": np.ones(10**6)}, "1,000,000 x 1,000,000.*Nystroem"),
        ({"kernel": lambda a, b: -a @ b.T}, "kernel is not positive definite"),
        ({"kernel": lambda a, b: np.abs(a - b.T), "alpha": 9}, "kernel is not positive definite"),
        ({"kernel": "polynomial", "coef0": -3}, "kernel is not positive definite"),
        ({"X": [1, 1, 2, 3], "alpha": 0}, "rows that are equal.*Raise alpha"),
        ({"kernel": lambda a, b: a + 0 * b.T}, "not symmetric"),
        ({"kernel": "precomputed", "X": np.tri(4)}, "not symmetric: rows 0 and 1"),
        ({"kernel": "precomputed"}, "square matrix"),
        ({"kernel": "precomputed", "X": np.diag([1, 1, np.nan, 1])}, "NaN at row 2, column 2"),
        ({"kernel": "polynomial", "X": [1, 2, 3, 1e200]}, "inf for rows 0 and 3.*Rescale X"),
        ({"kernel": "RBF"}, "Pass 'rbf', "),
        ({"gamma": -1}, "above 0"),
        ({"degree": 2.5}, "whole number"),
        ({"coef0": np.nan}, "finite number"),
        ({"alpha": -1}, "at least 0"),
        ({"X": [0, np.inf, 2, 3]}, "X has an infinite value at row 1"),
        ({"y": [0, 1, np.nan, 3]}, "y has NaN at row 2"),
        ({"sample_weight": [0, 0, 0, 0]}, "0 in every row"),
        ({"backend": "gpu"}, "backend is 'gpu'"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fastreg.fit_kernel(**{"X": [0, 1, 2, 3], "y": [0, 1, 1, 3], **options})


@pytest.mark.parametrize("shape", [(8, 30), (8, 7)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_linear_dual_survives_tiny_residuals(rng, shape, fit_intercept):
    X, y = rng.normal(size=shape), rng.normal(size=shape[0])
    y = y if fit_intercept or shape[1] > 7 else X @ y[:7]
    model = fastreg.fit_kernel(X, y, kernel="linear", alpha=1e-13, fit_intercept=fit_intercept)
    np.testing.assert_allclose(X @ X.T @ model.dual_coef + model.intercept, y, atol=1e-9)
