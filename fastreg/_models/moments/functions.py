"""`moments` and `gram`: all that a linear model needs from its rows."""

import numpy as np
from numpy.typing import ArrayLike

from fastreg._backends.choice import BackendName
from fastreg._base.arrays import Floats
from fastreg._base.double_double import rounded
from fastreg._data.bad_cells import check_empty_columns
from fastreg._data.options import Missing, Precision, check_flag, read_options, rounding_of
from fastreg._data.read.arrays import read_features, read_names
from fastreg._data.read.lazy import gathered, is_dask
from fastreg._data.shift_scale import ShiftScale
from fastreg._features.binding import Map
from fastreg._linalg.gram import Problem, plain_gram, symmetric
from fastreg._linalg.normal_equations import NormalEquations
from fastreg._linalg.recenter import in_range, recenter_and_rescale
from fastreg._models.common.reading import read_problem, some_complete_rows
from fastreg._models.moments.result import MomentFields, Moments, in_user_units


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
    from fastreg._linalg.stored import storable_gram

    if any(map(is_dask, (X, y, sample_weight))):
        from fastreg._models.moments.chunked import Reduction

        common = {"fit_intercept": fit_intercept, "missing": missing, "backend": backend}
        chunks = Reduction(X, y, sample_weight, features=features, threads=threads, **common)
        return chunks.moments(precision)

    given = X, y, sample_weight, fit_intercept, missing
    problem, metadata = read_problem(given, features, backend, threads, is_chunk=True)
    rounding = rounding_of(problem.rows.x.dtype)
    options = read_options(0.0, fit_intercept, precision, None, rounding, problem.rows.y.shape[1])
    with np.errstate(all="ignore"):
        summed, least_rank = storable_gram(problem, options)
    facts = problem.backend.NAME, problem.log_weight(), metadata, least_rank
    return Moments._of(MomentFields(summed, rounding, options.fit_intercept, *facts))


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
    X, sample_weight = gathered("X", X), gathered("sample_weight", sample_weight)
    rows = read_features(X, sample_weight, read_names(X, None))
    check_empty_columns(rows)
    rows, _ = some_complete_rows(rows, missing, backend, threads)
    problem = Problem.of(rows, backend, threads)
    features = np.s_[: rows.x.shape[1]]
    if check_flag("center", center):
        summed = recenter_and_rescale(problem, plain_gram(problem))
        with np.errstate(all="ignore"):
            products = NormalEquations(summed, fit_intercept=True).xx
    else:
        summed = in_range(problem, plain_gram(problem, ShiftScale.identity(rows)))
        products = symmetric(summed.values[features, features])
    if summed.scaling.is_unscaled:
        return rounded(products)
    return in_user_units(summed.scaling, products, (features, None), features)
