"""`fit` on all kinds of data, and the functions that make one pass."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

import fastreg

from .base import Calls
from .problems import gaussian, ill_conditioned, on, with_dummies

TALL = on(gaussian, 500_000, 32)


def weighted():
    X, y = gaussian(500_000, 32)
    return partial(fastreg.fit, X, y, sample_weight=np.abs(y))


def with_gaps():
    X, y = gaussian(500_000, 32)
    X[::100, 3] = np.nan
    return partial(fastreg.fit, X, y, missing="drop")


def frame():
    X, y = gaussian(500_000, 32)
    columns = {f"x{at}": column.copy() for at, column in enumerate(X.T)}
    return partial(fastreg.fit, pd.DataFrame(columns, copy=False), y)


def one_percent_filled():
    _, y = gaussian(200_000, 1)
    X = sparse.random(
        len(y), 500, density=0.01, format="csr", random_state=np.random.default_rng(0)
    )
    return partial(fastreg.fit, X, y, alpha=1)


class Fit(Calls):
    cases = {
        "100 x 5": on(gaussian, 100, 5)(fastreg.fit),
        "5,000 x 20": on(gaussian, 5000, 20)(fastreg.fit),
        "2,000,000 x 8": on(gaussian, 2_000_000, 8)(fastreg.fit),
        "500,000 x 32": TALL(fastreg.fit),
        "10,000 x 500": on(gaussian, 10_000, 500)(fastreg.fit),
        "50 x 50,000": on(gaussian, 50, 50_000)(fastreg.fit),
        "50 targets": on(gaussian, 100_000, 100, 50)(fastreg.fit),
        "Fortran order": on(gaussian, 500_000, 32, order="F")(fastreg.fit),
        "float32": on(gaussian, 500_000, 32, dtype=np.float32)(fastreg.fit),
        "blas backend": TALL(fastreg.fit, backend="blas"),
        "max_norm": TALL(fastreg.fit, max_norm=1, standardize=True),
        "dummies": on(with_dummies, 200_000, 32, 8)(fastreg.fit),
        "condition 1e4": on(ill_conditioned, 200_000, 32, 1e4)(fastreg.fit),
        "condition 1e10": on(ill_conditioned, 200_000, 32, 1e10)(fastreg.fit),
        "weights": weighted,
        "missing values": with_gaps,
        "data frame": frame,
        "sparse": one_percent_filled,
    }


def sum_of_chunks(X, y):
    chunks = zip(np.array_split(X, 10), np.array_split(y, 10), strict=True)
    return sum(fastreg.moments(*chunk) for chunk in chunks).solve()


def update_and_solve():
    X, y = gaussian(100, 10)
    total = fastreg.moments(X, y)
    return lambda: (0.99 * total + fastreg.moments(X[:1], y[:1])).solve()


def partial_fit():
    X, y = gaussian(1000, 10)
    return partial(fastreg.sklearn.Ridge().partial_fit, X, y)


class Streams(Calls):
    cases = {
        "update and solve": update_and_solve,
        "partial_fit": partial_fit,
        "chunks of 8 columns": on(gaussian, 1_000_000, 8)(sum_of_chunks),
    }


class OnePass(Calls):
    cases = {
        "moments": TALL(sum_of_chunks),
        "gram": TALL(lambda X, _: fastreg.gram(X)),
        "loss": TALL(fastreg.loss, coef=np.ones(32)),
        "gradient": TALL(fastreg.gradient, coef=np.ones(32)),
        "project": TALL(fastreg.project),
        "projection_matrix": on(gaussian, 1500, 32)(lambda X, _: fastreg.projection_matrix(X)),
    }
