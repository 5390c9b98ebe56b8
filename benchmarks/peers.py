"""What a user could call instead of `fastreg.fit`. Each returns the coefficients."""

import importlib.util
from functools import partial

import numpy as np
import scipy.linalg
from sklearn import linear_model

# Up to here NumPy's LU beats SciPy's Cholesky, whose threads compete with those of NumPy's BLAS.
_LU_ORDER = 1000


def by_hand(X, y, sample_weight=None):
    """Solve the normal equations with a centring correction, and copy X only if there is need."""
    X = X if X.dtype.kind == "f" and X.flags.forc else X.astype(np.result_type(X, 1.0))
    roots = np.ones(len(X), X.dtype) if sample_weight is None else np.sqrt(sample_weight)
    total = len(X)
    if sample_weight is not None:
        X, y, total = roots[:, None] * X, (roots * y.T).T, sample_weight.sum()
    x_mean, y_mean = roots @ X / total, roots @ y / total  # Several times faster than mean().
    xx = X.T @ X - total * np.outer(x_mean, x_mean)
    xy = X.T @ y - total * np.multiply.outer(x_mean, y_mean)
    if len(xx) <= _LU_ORDER:
        return np.linalg.solve(xx, xy)
    factor = scipy.linalg.cho_factor(xx, check_finite=False)
    return scipy.linalg.cho_solve(factor, xy, check_finite=False)


def _estimator(make):
    return lambda X, y: make().fit(X, y).coef_.T


def _lstsq_for(X, weights):
    """Give it its column of ones outside the timing."""
    with_ones = np.column_stack([X, np.ones(len(X), X.dtype)])
    if weights is None:
        return lambda _, y: np.linalg.lstsq(with_ones, y)[0][:-1]
    roots = np.sqrt(weights)
    return lambda _, y: np.linalg.lstsq(roots[:, None] * with_ones, (roots * y.T).T)[0][:-1]


def peers_for(X, names, weights=None):
    """Return those of the named peers that are installed. Of the estimators, none gets weights."""
    peers = {"by hand": partial(by_hand, sample_weight=weights)}
    if "lstsq" in names:
        peers["lstsq"] = _lstsq_for(X, weights)
    if weights is None:
        peers["LinearRegression"] = _estimator(linear_model.LinearRegression)
        peers["Ridge"] = _estimator(partial(linear_model.Ridge, alpha=0.0, solver="cholesky"))
        # With weights, intelex hands over to scikit-learn.
        if importlib.util.find_spec("sklearnex"):
            from sklearnex.linear_model import LinearRegression

            peers["intelex"] = _estimator(LinearRegression)
    return {name: peers[name] for name in names if name in peers}
