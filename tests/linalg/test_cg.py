"""Conjugate gradients by itself, on explicit matrices."""

from itertools import islice

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastreg._linalg.cg import LastDirections, conjugate_gradients


def solve(A, b, depth, is_preconditioned=True):
    x, diagonal = np.zeros(b.shape), A.diagonal()
    factors = 1 / diagonal if is_preconditioned else 1.0
    directions, scales = LastDirections(lambda p: p @ A, x.shape, depth), np.sqrt(diagonal)
    norms = scales, np.linalg.norm(b / scales, axis=1), 1e-14
    steps = conjugate_gradients(x, -b, directions, lambda grad: -factors * grad, *norms)
    return x, list(islice(steps, 500))


def system(rng, m, n, decades=0):
    root = rng.normal(size=(m, n)) * np.logspace(0, decades, n)
    return root.T @ root, rng.normal(size=(3, m)) @ root


@pytest.mark.parametrize("depth", [1, 20])
def test_each_right_hand_side_is_solved(rng, depth):
    A, b = system(rng, 60, 20)
    x, steps = solve(A, b, depth)
    assert_allclose(x, np.linalg.solve(A, b.T).T, atol=1e-12)
    assert len(steps) <= (21 if depth == 20 else 30)
    assert_allclose(sum(step.decrease for step in steps), np.vecdot(b, x))


def test_the_preconditioner_saves_steps(rng):
    A, b = system(rng, 300, 30, decades=3)
    assert 3 * len(solve(A, b, 1)[1]) < len(solve(A, b, 1, is_preconditioned=False)[1])


def test_a_right_hand_side_that_is_done_stays_put(rng):
    A, b = system(rng, 30, 5)
    b[1] = 0
    x, steps = solve(A, b, 5)
    assert not x[1].any()
    assert np.isnan(steps[0].lengths).tolist() == [False, True, False]


def test_a_singular_matrix_ends_at_a_solution(rng):
    A, b = system(rng, 4, 9)
    x, steps = solve(A, b, 9)
    assert_allclose(x @ A, b, atol=1e-12)
    assert len(steps) <= 5
