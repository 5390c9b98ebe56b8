import numpy as np
import pytest

import fastreg


@pytest.mark.parametrize("targets", [(), (1,), (3,)])
@pytest.mark.parametrize("weighted", [False, True])
def test_gradient_is_that_of_the_loss(backend, rng, targets, weighted):
    X, y = rng.normal(size=(200, 5)), rng.normal(size=(200, *targets))
    parameters, w = rng.normal(size=(6, *targets)), rng.random(200) if weighted else None

    def loss(at):
        return fastreg.loss(X, y, at[:-1], at[-1], sample_weight=w, backend=backend)

    squares = ((y - X @ parameters[:-1] - parameters[-1]) ** 2).reshape(200, -1).sum(axis=1)
    assert loss(parameters) == pytest.approx(np.average(squares, weights=w), rel=1e-13)

    # A central difference of a quadratic is exact for any step.
    steps = np.eye(parameters.size).reshape(-1, *parameters.shape)
    differences = [(loss(parameters + step) - loss(parameters - step)) / 2 for step in steps]
    d_coef, d_intercept = fastreg.gradient(
        X, y, parameters[:-1], parameters[-1], sample_weight=w, backend=backend
    )
    assert (d_coef.shape, np.shape(d_intercept)) == ((5, *targets), targets)
    np.testing.assert_allclose(np.append(d_coef, d_intercept), differences, atol=1e-12)


@pytest.mark.parametrize("scale", [1e-320, 1e308])
def test_only_the_ratios_of_weights_matter(backend, scale):
    weights = np.array([1.0, 1.0, 0.0]) * scale
    assert fastreg.loss([1, 2, 3], [0, 0, 0], [2], sample_weight=weights, backend=backend) == 10


def test_a_loss_beyond_float64_is_infinite_and_its_gradient_is_still_right(backend):
    assert fastreg.loss([1.0], [0.0], [1e200], backend=backend) == np.inf
    d_coef, d_intercept = fastreg.gradient([1.0], [0.0], [1e200], backend=backend)
    assert (*d_coef, d_intercept) == (2e200, 2e200)


def test_overflow_at_the_very_end_is_quiet():
    assert fastreg.loss([0], [[1e154] * 3], [[0] * 3]) == np.inf
    assert fastreg.gradient([1e154], [1e154], [0])[0] == -np.inf


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("x", "coef"), [(1e200, 1.0), (1e160, 1e160), (1e305, 1e305)])
def test_a_gradient_beyond_float64_keeps_its_sign(backend, sign, x, coef):
    X = np.tile([[x, -x, 0], [0, 0, 3]], (3000, 1))
    coefs = sign * np.array([coef, 0, 1])
    d_coef, d_intercept = fastreg.gradient(X, np.zeros(len(X)), coefs, backend=backend)
    np.testing.assert_array_equal(d_coef[:2], [sign * np.inf, -sign * np.inf])
    np.testing.assert_allclose(d_intercept, sign * x * coef)
    if x * coef < 1e307:
        assert d_coef[2] == sign * 9


def test_terms_of_a_gradient_that_overflow_may_still_cancel(backend):
    X, y = np.full(4, 2.0**600), 2.0**430 * np.array([1, -1, 1, -1 - 2.0**-20])
    assert fastreg.gradient(X, y, [0.0], backend=backend)[0] == 2.0**1009
