"""Correct digits on hard problems of integers, whose exact answers are known."""

from functools import partial
from math import comb

import numpy as np

import fastreg

from .base import Cases


def polynomial(degree, first, copies):
    """Return powers of 21 integers, a y with large residuals, and the exact coefficients.

    The 20th difference of a lower polynomial is 0, so its weights are orthogonal to all columns.
    """
    X = np.arange(first, first + 21)[:, None] ** np.arange(1, degree + 1)
    residuals = [(-1) ** k * comb(20, k) for k in range(21)]
    y = X.sum(axis=1) + residuals
    assert y.max() < 2**53
    # Thirds have no exact float64, so that rounding cannot be lucky.
    return np.tile(3.0 * X, (copies, 1)), np.tile(y, copies), np.full(degree, 1 / 3)


def by_fit(X, y):
    return fastreg.fit(X, y).coef


def by_chunks(X, y):
    return sum(fastreg.moments(X[at::2], y[at::2]) for at in range(2)).solve().coef


def by_batch(X, y):
    return fastreg.fit_batched(X[None], y[None]).coef[0]


class Digits(Cases):
    cases = {
        "degree 2, many rows": (by_fit, partial(polynomial, 2, 0, 20_000)),
        "degree 5": (by_fit, partial(polynomial, 5, 0, 1)),
        "degree 5, many rows": (by_fit, partial(polynomial, 5, 0, 20_000)),
        "degree 10, many rows": (by_fit, partial(polynomial, 10, 0, 20_000)),
        "degree 4 of years": (by_fit, partial(polynomial, 4, 2000, 20_000)),
        "degree 5 in chunks": (by_chunks, partial(polynomial, 5, 0, 20_000)),
        "degree 5 in a batch": (by_batch, partial(polynomial, 5, 0, 1)),
    }
    unit = "digits"

    def track_correct_digits(self, case):
        """By the norm of the promise, in which columns have unit length. More is better."""
        solve, make = self.cases[case]
        X, y, exact = make()
        units = X.std(axis=0)
        error = np.linalg.norm((solve(X, y) - exact) * units) / np.linalg.norm(exact * units)
        return float(-np.log10(max(error, 1e-16)))
