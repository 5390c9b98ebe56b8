"""`project` and `projection_matrix`."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastreg


@pytest.mark.parametrize(
    ("m", "n", "rank"), [(9, 1, 1), (30, 5, 5), (30, 6, 3), (5, 9, 5), (12, 40, 4), (12, 40, 12)]
)
@pytest.mark.parametrize("decades", [0, 8])
def test_any_rank_and_any_units(rng, m, n, rank, decades):
    span, b = rng.integers(-9, 10, (m, rank)), rng.normal(size=(m, 2))
    A = (
        span
        @ rng.integers(-9, 10, (rank, n))
        * 2.0 ** rng.integers(-3 * decades, 3 * decades + 1, n)
    )
    expected, matrix = span @ np.linalg.pinv(span), fastreg.projection_matrix(A)
    assert_allclose(matrix, expected, atol=1e-12)
    assert (matrix == matrix.T).all()
    assert_allclose(fastreg.project(A, b), expected @ b, atol=1e-9)


def test_vectors():
    assert fastreg.project([1, 2], [3, 4]).tolist() == pytest.approx([2.2, 4.4])
    assert fastreg.project([0, 0], [3, 4]).tolist() == [0, 0]
    assert fastreg.projection_matrix([0, 0]).tolist() == [[0, 0], [0, 0]]


@pytest.mark.host_only
def test_only_the_matrix_is_square(rng):
    A, b = rng.normal(size=(40_000, 2)), rng.normal(size=40_000)
    model = fastreg.fit(A, b)
    calls = lambda: (fastreg.project(A, b), model.leverage(A), model.influence(A, b))  # noqa: E731
    calls()
    tracemalloc.start()
    calls()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1000 * len(A)
    with pytest.raises(ValueError, match=r"40,000 x 40,000.*Call project"):
        fastreg.projection_matrix(A)


def test_errors_name_the_arguments():
    with pytest.raises(ValueError, match="A has 2 rows, but b has 3"):
        fastreg.project([1, 2], [1, 2, 3])
    with pytest.raises(ValueError, match="A has NaN at row 1"):
        fastreg.projection_matrix([1, np.nan])


def test_an_error_quotes_cells_as_they_are():
    with pytest.raises(TypeError, match="A holds 'y'"):
        fastreg.project(np.array([1, "y"], object), [1, 2])


@pytest.mark.parametrize("dtype", ["longdouble", "f2", ">f8"])
def test_dtypes_that_lapack_lacks(dtype):
    matrix = fastreg.projection_matrix(np.array([1, 2], dtype))
    np.testing.assert_allclose(matrix, [[0.2, 0.4], [0.4, 0.8]])
