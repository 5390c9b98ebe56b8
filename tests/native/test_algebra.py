"""The dense algebra in C."""

import numpy as np
import pytest

from fastreg._native.algebra import cholesky

# Around the edges of tiles and bands, and of the orders that LAPACK takes over.
ORDERS = [1, 2, 3, 4, 11, 47, 48, 49, 50, 97, 1200, 1201]


@pytest.mark.parametrize("n", ORDERS)
def test_a_cholesky_factor_is_that_of_numpy(rng, n):
    rows = rng.normal(size=(2 * n + 9, n))
    gram = rows.T @ rows
    found = np.tril(cholesky(np.tril(gram)))
    np.testing.assert_allclose(found, np.linalg.cholesky(gram), rtol=0, atol=1e-12)


@pytest.mark.parametrize("n", ORDERS)
@pytest.mark.parametrize("pivot", [0, -1])
def test_no_factor_without_positive_pivots(n, pivot):
    for at in (0, n // 2, n - 1):
        matrix = np.eye(n)
        matrix[at, at] = pivot
        assert cholesky(matrix) is None
