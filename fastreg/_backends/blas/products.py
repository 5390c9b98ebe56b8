"""Products of the transpose of a matrix with vectors, on the host. The `cpu` backend uses them too.

Their callers have float64 blocks, on which no kernel would beat the BLAS.
"""

import numpy as np

from fastreg._base.arrays import Floats, runs
from fastreg._base.double_double import DoubleDouble
from fastreg._data.dtypes import native
from fastreg._data.matrix import DesignMatrix
from fastreg._native import algebra

_PRODUCT_CELLS = 1 << 21


def rmatvec(x: DesignMatrix, vectors: Floats, threads: int | None) -> Floats:
    """Return ``vectors @ x``."""
    whole = x.native_array
    if len(vectors) > 1 and whole is not None and whole.dtype == np.float64 and whole.flags.forc:
        return algebra.product(vectors, whole)
    total = np.zeros((len(vectors), x.shape[1]))
    for part in runs(len(x), max(_PRODUCT_CELLS // x.shape[1], len(vectors))):
        left, cells = vectors[:, part], native(x.slice_rows(part).to_numpy())
        # One vector is not worth waking the BLAS's threads, which would spin in the next pass.
        total += np.einsum("ki,ij->kj", left, cells) if len(left) == 1 else left @ cells
    return total


def extended_rmatvec(x: DesignMatrix, vectors: DoubleDouble, threads: int | None) -> DoubleDouble:
    """As `rmatvec`, in double-double, for a block that fits in memory."""
    return algebra.extended_products(vectors, DoubleDouble.exactly(x.to_numpy()).T)
