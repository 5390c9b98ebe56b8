"""A short tour of every kernel and packing path, for runs under other compiler settings."""

import numpy as np

from fastreg._backends.cpu import passes
from tests.test_features import check_expander
from tests.test_passes import check_all, make_rows


def main():
    rng = np.random.default_rng(0)
    for n, p in [(1, 1), (7, 4), (14, 1), (22, 1), (24, 11), (33, 2)]:
        for m, layout in [(3, "C"), (141, "C"), (141, "F"), (70, "strided")]:
            check_all("cpu", rng, make_rows(rng, m, n, p, weighted=p == 1, layout=layout))
    check_all("cpu", rng, make_rows(rng, 130, 25, 1, dtype="i8"))
    check_expander(passes, rng, 101, 3, 29)
    print("toured")


if __name__ == "__main__":
    main()
