"""The `forms` pass, which is all matrix products, on NumPy's BLAS."""

import numpy as np

from fastreg._base.arrays import Floats, runs
from fastreg._base.double_double import shifted
from fastreg._data.rows import Rows
from fastreg._data.shift_scale import ShiftScale

# A block and its products fit the second-level caches, and are long enough for the BLAS.
_CACHED_CELLS, _MIN_BLOCK_ROWS = 1 << 17, 256


def forms(
    rows: Rows, scaling: ShiftScale, parameters: Floats, mixes: Floats, threads: int | None
) -> Floats:
    """Return sums of squares of the first columns of ``design @ parameters``, then the others."""
    (count, n), (squared, mixed) = rows.x.shape, mixes.shape
    out = np.empty((count, mixed + parameters.shape[1] - squared))
    step = min(count, max(_MIN_BLOCK_ROWS, _CACHED_CELLS // max(n, parameters.shape[1])))
    design, roots = np.ones((step, n + 1)), np.empty((step, squared))
    parts = parameters[:, :squared], parameters[:, squared:]
    to_square, as_they_are = map(np.ascontiguousarray, parts)
    with np.errstate(all="ignore"):
        for own in runs(count, step):
            x = rows.x.slice_rows(own).to_numpy()
            block, part = np.s_[: len(x)], out[own]
            shifted(x, scaling.scale[:n], scaling.shift[:n], out=design[block, :n])
            if mixed:
                np.square(np.matmul(design[block], to_square, out=roots[block]), out=roots[block])
                np.matmul(roots[block], mixes, out=part[:, :mixed])
            np.matmul(design[block], as_they_are, out=part[:, mixed:])
    return out
