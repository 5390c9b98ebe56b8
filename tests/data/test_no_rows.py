"""A result for each row is empty if there is no row, as a filtered chunk may have none."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import fastreg

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(12, 3)), RNG.normal(size=(12, 2))
FRAME = pd.DataFrame(X, columns=list("abc"))
EMPTY = {
    "array": X[:0],
    "float32": X[:0].astype("f4"),
    "list": [],
    "sparse": sparse.csr_array((0, 3)),
    "pandas": FRAME[:0],
    "pandas without types": pd.DataFrame(columns=list("cba")),
    "Polars": pl.from_pandas(FRAME)[:0],
    "Polars in float32": pl.from_pandas(FRAME.astype("f4"))[:0],
    "Arrow": pa.table(FRAME)[:0],
}
CALLS = {
    "fit": lambda y, x: fastreg.fit(FRAME, y).predict(x),
    "dropping": lambda y, x: fastreg.fit(FRAME, y, missing="drop").predict_interval(x)[0],
    "mapped": lambda y, x: fastreg.fit(FRAME, y, features=fastreg.Nystroem(3)).predict(x),
    "fit_gd": lambda y, x: fastreg.fit_gd(FRAME, y).predict(x),
    "fit_bayes": lambda y, x: fastreg.fit_bayes(FRAME, y).predict_interval(x)[1],
    "fit_kernel": lambda y, x: fastreg.fit_kernel(FRAME, y).predict(x),
    "fit_grouped": lambda y, x: fastreg.fit_grouped(FRAME, y, ["a"] * 12).predict(x, []),
    "fit_batched": lambda y, x: fastreg.fit_batched(FRAME, y[None]).predict(x)[0],
}


@pytest.mark.parametrize("kind", EMPTY)
@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("y", [Y, Y[:, 0]], ids=["matrix", "vector"])
def test_predictions(kind, call, y):
    found = CALLS[call](y, EMPTY[kind])
    assert (found.shape, found.dtype) == (y[:0].shape, "f4" if "float32" in kind else "f8")


@pytest.mark.parametrize("kind", EMPTY)
def test_leverages_and_features(backend, kind):
    assert fastreg.fit(FRAME, Y).leverage(EMPTY[kind], backend=backend).shape == (0,)
    assert fastreg.fit(FRAME, Y, alpha=[1, 2]).leverage(EMPTY[kind]).shape == (0, 2)
    assert fastreg.Polynomial(2).bind(FRAME).transform(EMPTY[kind]).shape == (0, 9)


def test_dummies_wide_fits_and_precomputed_kernels(rng):
    frame, wide = FRAME.assign(k=pd.Categorical(list("uvw") * 4)), rng.normal(size=(12, 30))
    assert fastreg.fit(frame, Y).predict(frame[:0]).shape == (0, 2)
    assert fastreg.fit(wide, Y).leverage(wide[:0]).shape == (0,)
    assert fastreg.fit_bayes(wide, Y, alpha=1).predict_interval(wide[:0])[0].shape == (0, 2)
    kernel = fastreg.fit_kernel(np.eye(12), Y, kernel="precomputed")
    assert kernel.predict(np.eye(12)[:0]).shape == (0, 2)


def test_what_still_needs_rows_or_the_right_columns():
    model = fastreg.fit(X, Y)
    with pytest.raises(ValueError, match="has 2 column"):
        model.predict(np.empty((0, 2)))
    with pytest.raises(ValueError, match="no rows"):
        model.score(X[:0], Y[:0])
