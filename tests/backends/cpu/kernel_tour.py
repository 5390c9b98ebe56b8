"""A short tour of every kernel and packing path, for runs under other compiler settings."""

import numpy as np

from fastreg._backends.cpu import passes
from fastreg._data.columns import ColumnMatrix
from fastreg._data.rows import Rows
from fastreg._data.shift_scale import ShiftScale
from tests.backends.test_passes import check_all, make_rows
from tests.features.test_features import check_expander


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
    check_expander(passes, rng, 101, 3, 29)
    print("toured")


if __name__ == "__main__":
    main()
