"""`moments` and `gram`: all that a linear model needs from its rows."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastreg._backends.choice import BackendName
from fastreg._base.arrays import Floats
from fastreg._base.double_double import rounded
from fastreg._data.bad_cells import check_empty_columns
from fastreg._data.options import Missing, Precision, check_flag
from fastreg._data.read.arrays import read_features, read_names
from fastreg._data.read.lazy import chunked_or_gathered, computed, is_dask
from fastreg._data.rows import Rows
from fastreg._data.shift_scale import ShiftScale
from fastreg._features.binding import Map
from fastreg._linalg.gram import Gram, add_grams, at_one_scale, symmetric
from fastreg._linalg.normal_equations import NormalEquations
from fastreg._linalg.problem import Problem, add_alike
from fastreg._linalg.recenter import recenter_and_rescale, rescale
from fastreg._models.common.reading import some_complete_rows
from fastreg._models.linear.small import read_small
from fastreg._models.moments.result import Moments, unscaled_products


def moments(
    X: ArrayLike,
    y: ArrayLike,
    *,
    features: Map | None = None,
    precision: Precision = "auto",
    sample_weight: ArrayLike | None = None,
    fit_intercept: bool = True,
    missing: Missing = "raise",
    backend: BackendName = "auto",
    threads: int | None = None,
) -> Moments:
    """Reduce rows to their moments, which add across chunks and can be solved for any alpha.

    Parameters
    ----------
    X, y, sample_weight, missing, backend, threads
        As in `fit`. A chunk in which every row is dropped, or has weight 0, adds nothing.
    features : map, optional
        As in `fit`. For chunks, first bind a map that learns from rows, so that all share it.
    precision : {"auto", "double", "extended"}, default "auto"
        Of the sums. ``"auto"`` takes double-double sums if these rows are few, or if their own fit
        would need them.
    fit_intercept : bool, default True
        The default of `Moments.solve`. The attributes are centred either way.

    Returns
    -------
    Moments

    Examples
    --------
    >>> import fastreg
    >>> chunks = [([0, 1], [0, 1]), ([2, 3], [1, 3])]
    >>> sum(fastreg.moments(X, y) for X, y in chunks).solve().coef
    array([0.9])
    """
    import fastreg._models.moments.in_memory as in_memory

    small = read_small(X, y, sample_weight, features, missing, backend, threads)
    if small and (found := in_memory.moments_of_small(small, fit_intercept, precision)):
        return found
    common: dict[str, Any] = {"fit_intercept": fit_intercept, "missing": missing}
    common |= {"features": features, "backend": backend, "threads": threads}
    if is_dask(X):
        from fastreg._models.moments.chunked import Reduction

        return Reduction(X, y, sample_weight, **common).moments(precision)
    y, sample_weight = computed(y), computed(sample_weight)
    return in_memory.moments_in_memory(X, y, precision, sample_weight=sample_weight, **common)


def _summed(center: bool, backend: BackendName, threads: int | None, rows: Rows) -> Gram:
    problem = Problem.of(rows, backend, threads)
    if center:
        return recenter_and_rescale(problem)
    return rescale(problem, problem.gram(ShiftScale.identity(rows)))


def _gram_of_chunks(
    X: Any, weights: Any, center: bool, missing: Missing, backend: BackendName, threads: int | None
) -> Gram:
    from fastreg._models.common import chunked

    reader = chunked.ChunkReader(False, missing, backend, chunked.task_threads(backend, threads))
    total: Gram = reader.add_up(
        chunked.chunks_of(X, None, weights),
        lambda rows, _: _summed(center, backend, reader.threads, rows).widened(),
        add_grams if center else lambda a, b: add_alike(*at_one_scale(a, b)),
    )[0]
    return total


def gram(
    X: ArrayLike,
    *,
    center: bool = False,
    sample_weight: ArrayLike | None = None,
    missing: Missing = "raise",
    backend: BackendName = "auto",
    threads: int | None = None,
) -> Floats:
    """Return ``X' diag(w) X``, summed in float64 from one read of X.

    Parameters
    ----------
    X, sample_weight, missing, backend, threads
        As in `fit`.
    center : bool, default False
        Whether to subtract the weighted mean from each column first.

    Returns
    -------
    ndarray of shape (n, n)
        Exactly symmetric. An entry beyond the range of float64 is infinite.

    Examples
    --------
    >>> import fastreg
    >>> fastreg.gram([[1, 2], [3, 4]])
    array([[10., 14.],
           [14., 20.]])
    """
    X, _, sample_weight = chunked_or_gathered(X, None, sample_weight, learns_levels=True)
    center = check_flag("center", center)
    if is_dask(X):
        summed = _gram_of_chunks(X, sample_weight, center, missing, backend, threads)
    else:
        rows = read_features(X, sample_weight, read_names(X, None))
        check_empty_columns(rows)
        rows, _ = some_complete_rows(rows, missing, backend, threads)
        summed = _summed(center, backend, threads, rows)
    features = np.s_[: summed.features]
    if center:
        with np.errstate(all="ignore"):
            products = NormalEquations(summed, fit_intercept=True).xx
    else:
        products = symmetric(summed.values[features, features])
    if summed.scaling.is_unscaled:
        return rounded(products)
    return unscaled_products(summed.scaling, products, (features, None), features)
