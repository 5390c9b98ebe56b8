"""Time data frames beside an array, sparse input and the wrappers beside scikit-learn."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from scipy import sparse
from sklearn.linear_model import Ridge
from timing import extra_megabytes, milliseconds, print_table, race, verdict

import fastreg
import fastreg.sklearn

ROWS, COLUMNS, MOST_RATIO = 1_000_000, 32, 1.5


def frames(rng):
    columns = {f"x{at}": rng.normal(size=ROWS) for at in range(COLUMNS)}
    X, y = np.array(list(columns.values())).T, rng.normal(size=ROWS)
    whole = pl.DataFrame(columns)
    given = {
        "Fortran-order array": X,
        "pandas, one block": pd.DataFrame(columns),
        "pandas, a block per column": pd.DataFrame(columns, copy=False),
        "Polars": whole,
        "Polars in 8 chunks": pl.concat(
            [part.clone() for part in whole.iter_slices(ROWS // 8)], rechunk=False
        ),
        "Arrow": pa.table(columns),
    }
    calls = {name: partial(fastreg.fit, cells, y) for name, cells in given.items()}
    calls["the array, in `fastreg.sklearn.Ridge`"] = partial(fastreg.sklearn.Ridge(0).fit, X, y)
    expected = fastreg.fit(X, y).predict(X[:9])
    for call in calls.values():
        np.testing.assert_allclose(call().predict(X[:9]), expected, rtol=1e-9)
    times = race(calls)
    for name, seconds in times.items():
        ratio, memory = seconds / times["Fortran-order array"], extra_megabytes(calls[name])
        aim = f"{MOST_RATIO}, {verdict(ratio <= MOST_RATIO)}"
        yield [name, milliseconds(seconds), f"{ratio:.2f}", aim, f"{memory:.0f}"]


def sparse_rows(rng):
    X = sparse.random_array((ROWS, 1000), density=0.01, format="csr", rng=rng)
    y = X @ rng.normal(size=1000) + rng.normal(size=ROWS)
    calls = {"peer": partial(Ridge().fit, X, y), "ours": partial(fastreg.fit, X, y, alpha=1)}
    # The peer iterates, and stops at a tolerance of 1e-4.
    np.testing.assert_allclose(calls["peer"]().coef_, calls["ours"]().coef, atol=1e-2)
    times = race(calls)
    ratio = times["peer"] / times["ours"]
    shown = *map(milliseconds, times.values()), f"{ratio:.2f}", f"1, {verdict(ratio > 1)}"
    yield ["1,000,000 x 1,000, 1% filled", *shown]


def main():
    generator = np.random.default_rng(0)
    print_table(
        ["1,000,000 x 32 as", "ms", "Over the array", "Target", "Extra MB"], frames(generator)
    )
    print()
    print_table(["Sparse", "`Ridge`, ms", "fastreg, ms", "Ratio", "Target"], sparse_rows(generator))
