"""Feature maps by themselves: their values, their arguments, and what they refuse."""

import pickle

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.preprocessing import PolynomialFeatures

import fastreg
from fastreg import Nystroem, Polynomial, RandomFourier
from fastreg._backends import recipes
from fastreg._backends.choice import load_backend
from fastreg._data.matrix import to_host
from tests.layouts import LAYOUTS


def check_expander(backend, rng, m, n, k, layout="C"):
    """Hold each kind of recipe to its definition."""
    x, centres = LAYOUTS[layout](rng.normal(size=(m, n))), rng.normal(size=(k, n))
    origin, offsets = rng.normal(size=n), rng.random(k)
    differences, products = (x - origin)[:, None] - centres, (x - origin) @ centres.T
    for kind, expected in {
        recipes.RBF: np.exp(-0.3 * np.square(differences).sum(axis=2)),
        recipes.LAPLACIAN: np.exp(-0.3 * np.abs(differences).sum(axis=2)),
        recipes.POWER: (0.3 * products + offsets) ** 3,
        recipes.WAVE: 0.3 * np.cos(2 * np.pi * (products + offsets)),
    }.items():
        recipe = recipes.Pairs(kind, centres, origin, 0.3, offsets, 3)
        assert_allclose(to_host(backend.expander(recipe)(x)), expected, rtol=1e-13, atol=1e-13)
    triangle = np.triu(rng.normal(size=(k, k)))
    projected = to_host(backend.expander(recipe._replace(projection=triangle))(x))
    assert_allclose(projected, expected @ triangle, atol=1e-12)
    factors = np.array([[n - 1, -1, -1], [0, 0, n - 1], [0, n // 2, -1]])
    terms = np.c_[x[:, -1], x[:, 0] ** 2 * x[:, -1], x[:, 0] * x[:, n // 2]]
    assert_allclose(to_host(backend.expander(recipes.Monomials(factors))(x)), terms, rtol=1e-15)


@pytest.mark.parametrize(
    ("m", "n", "k", "layout"), [(1, 1, 1, "C"), (49, 3, 24, "F"), (530, 7, 29, "strided")]
)
def test_expanders(backend, rng, m, n, k, layout):
    check_expander(load_backend(backend), rng, m, n, k, layout)


def test_exp_and_cos_are_right_to_rounding(backend, rng):
    def values(kind, x):
        recipe = recipes.Pairs(
            kind, np.eye(1) * (kind == recipes.WAVE), np.zeros(1), 1.0, np.zeros(1)
        )
        return to_host(load_backend(backend).expander(recipe)(x[:, None]))[:, 0]

    x = np.r_[0, 10 ** rng.uniform(-18, np.log10(708), 300), 800, 1e300]
    with mpmath.workprec(200):
        exact = [float(mpmath.exp(-value)) for value in x]
        assert_allclose(values(recipes.LAPLACIAN, x), exact, rtol=4e-16)
        turns = np.r_[rng.normal(size=300) * 10 ** rng.uniform(-3, 9, 300), 0.5, 1e300]
        exact = [float(mpmath.cospi(2 * mpmath.mpf(value))) for value in turns]
        assert_allclose(values(recipes.WAVE, turns), exact, rtol=0, atol=8e-16)


class TestPolynomial:
    @pytest.mark.parametrize(("n", "degree"), [(1, 1), (1, 6), (4, 3)])
    def test_terms_and_names_are_scikit_learns(self, rng, n, degree):
        X = pd.DataFrame(rng.normal(size=(60, n)), columns=list("abcd"[:n]))
        theirs = PolynomialFeatures(degree, include_bias=False).fit(X)
        assert_allclose(Polynomial(degree).bind(X).transform(X), theirs.transform(X), rtol=1e-15)
        summary = fastreg.fit(X, rng.normal(size=60), features=Polynomial(degree)).summary()
        assert summary.names == ("intercept", *theirs.get_feature_names_out())

    @pytest.mark.parametrize("columns", [[2, 0], [-1, 0], ["c", "a"], np.array([2, 0])])
    def test_other_columns_follow_unchanged(self, columns):
        X = pd.DataFrame([[2, 3, 5]], columns=list("abc"))
        assert Polynomial(2, columns).transform(X).tolist() == [[5, 2, 25, 10, 4, 3]]

    def test_small_integers_do_not_wrap_around(self):
        assert Polynomial(3).transform(np.int8([100])).tolist() == [[1e2, 1e4, 1e6]]

    @pytest.mark.parametrize(
        ("degree", "count"), [(6, "1,705,904,745"), (5, "96,560,645"), (10**9, "about 1e742")]
    )
    def test_too_many_terms_are_refused_before_any_is_listed(self, degree, count):
        with pytest.raises(ValueError, match=f"has {count} terms.*Lower the degree"):
            fastreg.fit(np.ones((3, 100)), [1, 2, 3], features=Polynomial(degree))


@pytest.mark.host_only
def test_random_waves_approximate_the_kernel(rng):
    X = rng.normal(size=(10, 3))
    for gamma in (None, 2.0):
        z = RandomFourier(20_000, gamma).bind(X).transform(X)
        assert_allclose(z @ z.T, pairwise_kernels(X, metric="rbf", gamma=gamma), atol=0.03)
    first, again, other = (RandomFourier(5, seed=s).transform(X).tobytes() for s in (1, 1, 2))
    assert first == again != other


class TestNystroem:
    @pytest.mark.parametrize("kernel", ["rbf", "laplacian", "polynomial", "linear"])
    def test_all_rows_and_their_duplicates_give_the_kernel(self, rng, kernel):
        X = np.tile(rng.normal(size=(15, 3)), (2, 1))
        z = Nystroem(99, kernel).bind(X).transform(X)
        assert z.shape == (30, 3 if kernel == "linear" else 15)
        assert_allclose(z @ z.T, pairwise_kernels(X, metric=kernel), atol=1e-11)

    def test_a_function_as_the_kernel(self, rng):
        X = rng.normal(size=(30, 3))
        own, named = (
            Nystroem(9, kernel).bind(X).transform(X)
            for kernel in (lambda a, b: pairwise_kernels(a, b, metric="laplacian"), "laplacian")
        )
        assert_allclose(own @ own.T, named @ named.T, atol=1e-13)
        with pytest.raises(ValueError, match="not symmetric and positive definite"):
            Nystroem(9, lambda a, b: np.tanh(a @ b.T)).bind(X)

    def test_binding_makes_a_copy_that_keeps_its_landmarks(self, rng):
        X, unbound = rng.normal(size=(30, 3)), Nystroem(9)
        bound = unbound.bind(X)
        expected = bound.transform(X)
        assert_array_equal(bound.bind(X + 1).transform(X), expected)
        assert_array_equal(pickle.loads(pickle.dumps(bound)).transform(X), expected)
        with pytest.raises(ValueError, match=r"Nystroem\(9\) is not bound"):
            unbound.transform(X)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Polynomial(0), "degree is 0"),
        (lambda: Polynomial(2.5), "whole number"),
        (lambda: Polynomial(2, []), "columns is empty"),
        (lambda: Polynomial(2, [True, False]), "positions or names"),
        (lambda: Polynomial(2, [1]).bind([1, 2]), "holds 1, but X has 1"),
        (lambda: Polynomial(2, "age").bind([1, 2]), "no column of that name"),
        (lambda: Polynomial(2, [0, -1]).bind([1, 2]), "repeats a column"),
        (lambda: Polynomial(2).bind([1, 2]).transform([[1, 2]]), "X has 2 column"),
        (lambda: Polynomial(2).transform([1, 1e200]), "Row 1 of X gives an inf.* in feature 1"),
        (lambda: RandomFourier(None), "n_components is None"),
        (lambda: RandomFourier(10**12).bind([1]), "fewer components"),
        (lambda: RandomFourier(3, gamma="scale"), "gamma is 'scale'"),
        (lambda: Nystroem(3, gamma=0), "above 0"),
        (lambda: Nystroem(3, "precomputed"), "Pass 'rbf', 'laplacian'"),
        (lambda: Nystroem(3, seed=None), "seed is None"),
        (lambda: Nystroem(3).bind([1, np.nan]), "X has NaN at row 1"),
        (lambda: Nystroem(3, "polynomial").bind([1, 1e200]), "Rescale X"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_whitening_the_coefficients_loses_no_more_than_whitening_the_features(rng, backend):
    x = rng.uniform(-1, 1, 100)
    y = np.sin(3 * x) + rng.normal(size=100)
    model = fastreg.fit(x, y, features=Nystroem(20, gamma=1), fit_intercept=False)
    learnt = model.features._fields.learnt
    with mpmath.workprec(200):
        landmarks = [*map(mpmath.mpf, learnt["landmarks"][:, 0])]
        kernel = mpmath.matrix([[mpmath.exp(-((z - own) ** 2)) for z in landmarks] for own in x])
        dual = mpmath.matrix(learnt["whitener"].tolist()) * mpmath.matrix(model.coef.tolist())
        exact = np.array([*map(float, kernel * dual)])
    by_features = np.abs(model.features.transform(x) @ model.coef - exact).max()
    assert by_features > 1e-6  # The features are nearly dependent, and magnify their rounding.
    assert np.abs(model.predict(x, backend=backend) - exact).max() < 4 * by_features
