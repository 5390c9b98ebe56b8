"""`Nystroem`."""

from typing import Any

import numpy as np

from fastreg._backends.choice import load_backend
from fastreg._backends.recipes import Pairs
from fastreg._base.arrays import Floats, Integers
from fastreg._base.limits import check_work_matrix
from fastreg._data.bad_cells import check_cells
from fastreg._data.dtypes import native
from fastreg._data.matrix import to_host
from fastreg._data.options import read_seed, read_size
from fastreg._data.rows import Rows
from fastreg._features.feature_map import FeatureMap
from fastreg._features.foreign import Foreign, expansion_of
from fastreg._features.kernels import (
    MOST_ASYMMETRY,
    NAMES,
    Kernel,
    KernelFunction,
    check_kernel,
    read_gamma,
)
from fastreg._saving.state import ANY, State, require

# A valid kernel that was computed in float32 misses its factor by less than this.
_MOST_MISSED = 1e-4


def _whitener(products: Floats) -> tuple[Integers, Floats]:
    """Return the landmarks that add anything, and the triangle that whitens their values.

    Pivoted Cholesky leaves duplicates out, and a triangle is half the work of a full inverse root.
    """
    from scipy.linalg import lapack

    if not np.isfinite(products).all():
        raise ValueError("The kernel is not finite at the landmarks. Rescale X, or lower gamma.")
    peak, eps = np.abs(products).max(), np.finfo(np.float64).eps
    if peak == 0:
        return np.arange(1), np.zeros((1, 1))
    # At a unit diagonal, one huge landmark does not make all others look like duplicates.
    norms = np.sqrt(np.where(products.diagonal() > 0, products.diagonal(), peak))
    scaled = products / norms / norms[:, None]
    factor, order, rank, _ = lapack.dpstrf(scaled, tol=4 * len(products) * eps)
    order, upper = order.astype(np.int64) - 1, np.triu(factor[:rank])
    # einsum, because a matrix product would start NumPy's BLAS threads beside SciPy's.
    missed = scaled.diagonal()[order] - np.einsum("ij,ij->j", upper, upper)
    is_symmetric = np.abs(products - products.T).max() <= MOST_ASYMMETRY * peak
    if not (rank and is_symmetric and np.abs(missed).max() <= _MOST_MISSED):
        raise ValueError(
            "The kernel is not symmetric and positive definite at the landmarks, so it has no "
            "features. Use one that is, such as 'rbf'."
        )
    kept = order[:rank]
    return kept, np.ascontiguousarray(lapack.dtrtri(upper[:, :rank])[0] / norms[kept, None])


class Nystroem(FeatureMap):
    """A kernel's values at some landmark rows, whitened so that their products approximate it.

    `alpha` then means what it does in `fit_kernel`, and with all rows as landmarks the fits agree.

    Parameters
    ----------
    n_components : int
        How many rows to draw as landmarks, without replacement. There are fewer features than that
        if there are fewer rows, or if some landmarks add nothing to the others, as duplicates do.
    kernel : {"rbf", "laplacian", "polynomial", "linear"} or callable, default "rbf"
        As in `fit_kernel`, with its default `degree` and `coef0`.
    gamma : float, optional
        By default, 1 over the number of columns.
    seed : int, default 0

    Examples
    --------
    >>> import fastreg
    >>> z = fastreg.Nystroem(3, gamma=1).bind([0, 1, 1]).transform([0, 1])
    >>> (z @ z.T).round(6)
    array([[1.      , 0.367879],
           [0.367879, 1.      ]])
    """

    __module__ = "fastreg"
    __slots__ = ()
    _READS_CELLS = True
    _STEM = "nystroem"

    def __init__(
        self,
        n_components: int,
        kernel: str | KernelFunction = "rbf",
        gamma: float | None = None,
        seed: int = 0,
    ) -> None:
        check_kernel(kernel, NAMES)
        self._set_arguments(
            n_components=read_size("n_components", n_components),
            kernel=kernel,
            gamma=read_gamma(gamma),
            seed=read_seed(seed),
        )

    @property
    def n_components(self) -> int:
        """The most landmarks."""
        return int(self._fields.arguments["n_components"])

    @property
    def _kernel(self) -> Kernel:
        return Kernel(self._fields.arguments["kernel"], self._fields.arguments["gamma"])

    def _learn(self, rows: Rows, names: tuple[str, ...] | None) -> dict[str, Any]:
        present, rng = rows.present(), np.random.default_rng(self._fields.arguments["seed"])
        count = min(self.n_components, len(present))
        check_work_matrix(count, count, "Use fewer components")
        landmarks = native(rows.x.to_numpy(np.sort(rng.choice(present, count, replace=False))))
        if count == 0 or not np.isfinite(landmarks).all():
            check_cells(rows)
        expansion = expansion_of(self._kernel.against(landmarks), load_backend("blas"))
        kept, whitener = _whitener(to_host(expansion.expand(landmarks)))
        return {"landmarks": landmarks[kept], "whitener": whitener}

    def _check_learnt(self, learnt: State, n: int) -> dict[str, Any]:
        count = len(landmarks := learnt.cells("landmarks", ANY, n))
        require(0 < count <= self.n_components, "landmarks")
        return {"landmarks": landmarks, "whitener": learnt.array("whitener", count, count)}

    def _recipe(self, learnt: dict[str, Any]) -> Pairs | Foreign:
        values, whitener = self._kernel.against(learnt["landmarks"]), learnt["whitener"]
        if isinstance(values, Foreign):
            return values._replace(function=lambda cells: values.function(cells) @ whitener)
        return values._replace(projection=whitener)
