"""What the C library does for itself, so that most fits never load SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg.lapack import dpocon, dpstrf

import fastreg
from fastreg._native import algebra


@pytest.mark.parametrize("n", [1, 2, 3, 8, 9, 33, 200])
@pytest.mark.parametrize("condition", [1, 1e3, 1e12])
def test_the_norm_of_the_inverse_is_lapacks_estimate(rng, n, condition):
    for _ in range(10):
        basis = np.linalg.qr(rng.normal(size=(n, n)))[0]
        spectrum = np.geomspace(1, 1 / condition, n) * rng.uniform(1, 2, n)
        lower = np.linalg.cholesky(basis * spectrum @ basis.T)
        expected = 1 / dpocon(lower, 1.0, "L")[0]
        assert algebra.inverse_norm(lower) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("pair", [(0, 2), (5, 6), (3, 19)])
def test_the_norm_of_the_inverse_sees_two_equal_columns(rng, pair):
    for _ in range(10):
        X = rng.normal(size=(200, 20))
        X[:, pair[1]] = X[:, pair[0]]
        gram = np.corrcoef(X.T)
        gram[pair, pair] += 1e-10
        found = algebra.inverse_norm(np.linalg.cholesky(gram))
        assert found == pytest.approx(1e10, rel=0.01)


def test_a_norm_that_overflows_is_infinite():
    lower = np.eye(40) * 1e-20 + np.eye(40, k=-1)
    assert algebra.inverse_norm(lower) == np.inf


@pytest.mark.parametrize(("n", "count"), [(1, 1), (7, 3), (8, 1), (17, 2), (300, 1), (300, 60)])
def test_solves_ignore_the_upper_triangle(rng, n, count):
    lower, rhs = np.tril(rng.normal(size=(n, n))) / n + np.eye(n) * 3, rng.normal(size=(count, n))
    found = algebra.cholesky_solve(lower + np.triu(np.full((n, n), np.nan), 1), rhs)
    assert_allclose(found @ lower @ lower.T, rhs, atol=1e-13)


class TestPredictionsOfAFewRows:
    @pytest.mark.parametrize("fit", [fastreg.fit, fastreg.fit_gd, fastreg.fit_bayes])
    @pytest.mark.parametrize("targets", [(), (1,), (2,), (5,)])
    @pytest.mark.parametrize("dtype", ["f8", "f4", "i2", "?", ">f8", "f2"])
    def test_are_those_of_the_general_path(self, rng, fit, targets, dtype):
        X = rng.normal(size=(40, 9)) * 5 + 3
        model, X = fit(X, rng.normal(size=(40, *targets))), X.astype(dtype)
        for rows in (X[:1], X, X[::-3], np.asfortranarray(X), X[:0]):
            assert_array_equal(model.predict(rows), model.predict(rows, threads=1), strict=True)

    def test_leave_bad_input_to_it(self, rng):
        model = fastreg.fit(rng.normal(size=(9, 2)), rng.normal(size=9))
        with pytest.raises(ValueError, match="NaN"):
            model.predict(np.array([[1, np.nan]]))
        with pytest.raises(ValueError, match="3 column"):
            model.predict(np.ones((1, 3)))

    def test_of_a_model_that_drops_rows_are_nan(self, rng):
        model = fastreg.fit(rng.normal(size=(9, 2)), rng.normal(size=9), missing="drop")
        assert np.isnan(model.predict(np.array([[1, np.nan], [1, 2]]))).tolist() == [True, False]


@pytest.mark.parametrize(("n", "rank"), [(1, 0), (1, 1), (7, 7), (40, 23), (256, 200), (257, 200)])
def test_pivoted_cholesky_is_that_of_lapack(rng, n, rank):
    columns = rng.normal(size=(rank, n)) * 100
    matrix = columns.T @ columns + np.eye(n) / 1e4
    factor, order, *_ = dpstrf(matrix, tol=1.0)
    lower, basis = algebra.pivoted_cholesky(np.tril(matrix))
    assert basis.tolist() == (order[:rank] - 1).tolist()
    np.testing.assert_allclose(lower, np.tril(factor[:rank, :rank].T), rtol=0, atol=1e-8)
