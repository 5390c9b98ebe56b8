"""What a user could call instead of `fastreg.fit`. Each returns the coefficients."""

import importlib.util

import numpy as np
import scipy.linalg
from sklearn import linear_model


def by_hand(X, y):
    """Solve the normal equations with a centring correction, and with no copy of X."""
    ones = np.ones(len(X), X.dtype)  # A product takes the means several times faster than mean().
    x_mean, y_mean = ones @ X / len(X), ones @ y / len(X)
    xx = X.T @ X - len(X) * np.outer(x_mean, x_mean)
    xy = X.T @ y - len(X) * np.multiply.outer(x_mean, y_mean)
    factor = scipy.linalg.cho_factor(xx, check_finite=False)
    return scipy.linalg.cho_solve(factor, xy, check_finite=False)


def _estimator(make):
    return lambda X, y: make().fit(X, y).coef_.T


def peers_for(X):
    """Return the peers by name. `lstsq` gets its column of ones outside the timing."""
    with_ones = np.column_stack([X, np.ones(len(X), X.dtype)])
    peers = {
        "LinearRegression": _estimator(linear_model.LinearRegression),
        "Ridge": _estimator(lambda: linear_model.Ridge(alpha=0.0, solver="cholesky")),
        "lstsq": lambda _, y: np.linalg.lstsq(with_ones, y)[0][:-1],
        "by hand": by_hand,
    }
    if importlib.util.find_spec("sklearnex"):
        from sklearnex.linear_model import LinearRegression

        peers["intelex"] = _estimator(LinearRegression)
    return peers
