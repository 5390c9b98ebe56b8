"""A short tour of every kernel and packing path, for runs under other compiler settings."""

import hashlib

import numpy as np
import pandas as pd

import fastreg
from fastreg._backends.cpu import passes
from fastreg._data.kinds.columns import ColumnMatrix
from fastreg._data.rows import Rows
from fastreg._data.shift_scale import ShiftScale
from tests.backends.cpu.test_in_place import check_exact_sums
from tests.backends.test_passes import check_all, make_rows
from tests.features.test_features import check_expander


def panels(rng):
    """Yield perfect fits with singletons and components, of which the last needs double-double."""
    for n, p, nearness in [(1, 1, 1), (7, 9, 1), (16, 1, 1), (3, 2, 1e-5)]:
        blocks = rng.integers(2, size=333)
        labels = 2 * rng.integers([70, 30, 3], size=(333, 3)) + blocks[:, None]
        X, slopes = rng.normal(size=(333, n)), rng.normal(size=(n, p))
        X[:, 1:] = X[:, :1] + nearness * X[:, 1:]
        yield np.c_[labels, X], X @ slopes + np.sin(labels).sum(axis=1, keepdims=True), slopes


def main():
    rng = np.random.default_rng(0)
    for n, p in [(1, 1), (7, 4), (14, 1), (22, 1), (24, 11), (33, 2)]:
        for m, layout in [(3, "C"), (141, "C"), (141, "F"), (70, "strided")]:
            check_all("cpu", rng, make_rows(rng, m, n, p, weighted=p == 1, layout=layout))
    for n, p, layout in [(2, 1, "C"), (3, 4, "C"), (4, 1, "strided")]:
        check_all("cpu", rng, make_rows(rng, 260, n, p, layout=layout))
    check_all("cpu", rng, make_rows(rng, 130, 25, 1, dtype="i8"))
    columns = [rng.normal(size=141).astype(dtype) for dtype in ["f8"] * 21 + ["i8"]]
    for n in (3, 22):
        rows = Rows.of(
            ColumnMatrix(columns[-n:], range(141), np.dtype("f8"), None), np.ones((141, 1)), None
        )
        found, expected = (
            np.tril(passes.gram(r, ShiftScale.identity(r), 1)[0]) for r in (rows, rows.on_host())
        )
        np.testing.assert_allclose(found, expected, atol=1e-10)
    for n, p in [(2, 1), (6, 1), (3, 3), (11, 1), (16, 1), (21, 9)]:
        for x_layout, y_layout in [("C", "C"), ("F", "F"), ("C", "F"), ("columns", "F")]:
            check_exact_sums(rng, n, p, x_layout, y_layout)
    for n in range(1, 9):
        for p in range(1, 10 - n):  # Every row that is one tile, with more targets than lanes too.
            check_exact_sums(rng, n, p, "F", "F", m=600)
        check_exact_sums(rng, n, 1, "C", "C", m=600)
    check_expander(passes, rng, 101, 3, 29)
    for X, y, slopes in panels(rng):
        np.testing.assert_allclose(
            fastreg.fit_fixed_effects(X, y, [0, 1, 2]).coef, slopes, atol=1e-9
        )
    print("toured")


def digest():
    """Return a digest of the results of public calls that reach every kernel."""
    rng, results, on_cpu = np.random.default_rng(0), [], {"backend": "cpu"}
    for n, order in [(3, "C"), (4, "C"), (6, "F"), (8, "C"), (12, "F"), (35, "C")]:
        X, y = (
            np.asarray(rng.normal(size=(1500, n)), order=order),
            rng.normal(size=(1500, 1 + n % 2)),
        )
        for given in ({}, {"sample_weight": rng.random(1500)}, {"precision": "extended"}):
            model = fastreg.fit(X, y, **given, **on_cpu)
            results.append(model.coef)
        results += [model.predict(x, **on_cpu) for x in (X, X.astype("f4"))]
        results += [*fastreg.gradient(X, y, model.coef + 1, **on_cpu), model.leverage(X, **on_cpu)]
        results.append(fastreg.fit_cv(X, y, cv=3, **on_cpu).fold_errors)
        frame = pd.concat(
            [pd.Series(column, name=str(at)) for at, column in enumerate(X.T)], axis=1
        )
        results.append(fastreg.gram(frame, **on_cpu))
        results.append(fastreg.fit_gd(X, y, batch_size=16, max_iter=2, tol=0, **on_cpu).coef)
    for features in (fastreg.Polynomial(2), fastreg.Nystroem(20), fastreg.RandomFourier(20)):
        results.append(fastreg.fit(X[:, :4], y, features=features, alpha=1, **on_cpu).coef)
    results += [fastreg.fit_fixed_effects(X, y, [0, 1, 2]).coef for X, y, _ in panels(rng)]
    return hashlib.sha256(b"".join(np.asarray(each).tobytes() for each in results)).hexdigest()


if __name__ == "__main__":
    main()
