"""The regression on explicit dummies, which absorbing must equal."""

import numpy as np
import pandas as pd
import scipy.linalg

from tests.oracle import Oracle


def all_dummies(labels):
    return np.hstack([pd.get_dummies(own).to_numpy(float) for own in np.asarray(labels).T])


def independent_dummies(labels):
    dummies = all_dummies(labels)
    order = scipy.linalg.qr(dummies, mode="r", pivoting=True)[1]
    return dummies[:, order[: np.linalg.matrix_rank(dummies)]]


def exact_fit(X, y, labels, weights=None):
    """Return the slopes, the rss, and each slope's error over the promised one, as a function."""
    dummies, n = independent_dummies(labels), X.shape[1]
    coef, _, rss = Oracle(np.c_[X, dummies], y, weights, fit_intercept=False).solve()
    within = [Oracle(dummies, own, weights, False).solve()[2] for own in (*X.T, y)]
    norms, slopes = np.sqrt(np.array(within, float)), coef[:n].astype(float)
    size = max(np.linalg.norm(slopes * norms[:n]), 1e-3 * norms[n])
    return slopes, float(rss), lambda found: np.linalg.norm((found - slopes) * norms[:n]) / size
