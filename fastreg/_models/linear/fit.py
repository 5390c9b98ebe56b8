"""`fit`, for least squares and ridge regression."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastreg._backends.choice import BackendName
from fastreg._data.options import (
    Missing,
    Precision,
    options_for,
    read_max_norm,
    with_standardize,
)
from fastreg._data.penalties import Bounds, check_max_norm_is_alone, with_penalties
from fastreg._data.read.lazy import chunked_or_gathered, computed, is_dask
from fastreg._features.binding import Map
from fastreg._models.common.reading import read_problem
from fastreg._models.linear.result import LinearFit
from fastreg._models.linear.small import fit_small, read_small
from fastreg._models.linear.solving import CHEAPER, Solver, fitted_fields, read_solver


def fit(
    X: ArrayLike,
    y: ArrayLike,
    *,
    alpha: ArrayLike = 0.0,
    max_norm: float | None = None,
    penalty_factor: ArrayLike | None = None,
    bounds: Bounds | None = None,
    standardize: bool = False,
    features: Map | None = None,
    solver: Solver = "auto",
    precision: Precision = "auto",
    rank_tol: float | None = None,
    sample_weight: ArrayLike | None = None,
    fit_intercept: bool = True,
    missing: Missing = "raise",
    backend: BackendName = "auto",
    threads: int | None = None,
) -> LinearFit:
    """Minimise ``sum_i w_i |y_i - coef' x_i - intercept|^2 + alpha |coef|^2``.

    Most data is read once, and not copied. Dependent columns, and more features than rows, give
    the `coef` of minimum norm.

    Parameters
    ----------
    X : array_like of shape (m, n) or (m,)
        The features, of any real dtype and layout. A vector is one feature. An array of CuPy,
        PyTorch, JAX or Numba is read on its GPU, a Dask collection in chunks on its scheduler,
        and an array of h5py or zarr a block at a time.
    y : array_like of shape (m,) or (m, p)
        One target, or p of them.
    alpha : float or array_like of shape (p,), default 0
        The ridge penalty, as in scikit-learn's ``Ridge``. The intercept is not penalised.
    max_norm : float, optional
        In place of `alpha`, a bound on the norm of `coef` over all targets together. The result's
        `alpha` is the penalty that gives the same fit, and 0 if the bound is slack.
    penalty_factor : array_like of shape (n,), optional
        Each feature's multiple of `alpha`, so that the penalty is ``alpha sum_j f_j coef_j^2``. A
        factor of 0 leaves a feature unpenalised. Here n counts features after dummies and maps.
    bounds : (lower, upper), optional
        Limits on `coef`, in its units. Each is None, a number, or one for each feature.
        ``(0, None)`` is non-negative least squares. The intercept is not bounded. It is never read
        as a pair for each feature, even with two features.
    standardize : bool, default False
        Whether `alpha` and `max_norm` apply to the coefficients that columns of unit variance would
        have. `coef` and `bounds` stay in the units of X.
    features : Polynomial, RandomFourier, Nystroem or your own map, optional
        Fit the features of X, which are made a block at a time. The result keeps the map, so its
        methods take X as it is.
    solver : {"auto", "direct", "iterative"}, default "auto"
        ``"direct"`` factors a matrix whose order is the lesser of m and n. ``"iterative"`` takes
        conjugate gradients and needs no such matrix, but its result has no `rank` and no `summary`.
        ``"auto"`` is direct unless that would be over the memory limit.
    precision : {"auto", "double", "extended"}, default "auto"
        ``"auto"`` takes only the steps needed for 10 correct digits. ``"double"`` stops at one
        float64 solve, and ``"extended"`` goes straight to double-double sums.
    rank_tol : float, optional
        The relative error of X's cells. Columns that are dependent up to this count as dependent.
        The default is 4 eps for float64, 2 eps for shorter floats, and 0 for integers.
    sample_weight : array_like of shape (m,), optional
        Precision weights. A row of weight 0 is as if absent.
    fit_intercept : bool, default True
        If False, the intercept is 0.
    missing : {"raise", "drop"}, default "raise"
        Whether NaN in X, y or the weights is an error, or leaves out its row. The result counts
        those in `n_dropped`, and its methods drop such rows too. Infinity is an error either way.
    backend : {"auto", "blas", "cpu", "cuda"}, default "auto"
        Who passes over the data. ``"auto"`` picks ``"cuda"`` if X is on a GPU, and otherwise
        ``"blas"`` for small inputs. ``"cuda"`` streams host arrays to the current GPU.
    threads : int, optional
        The most threads for the ``"cpu"`` backend. The default is ``FASTREG_NUM_THREADS``, then
        ``OMP_NUM_THREADS``, then the number of usable cores. It does not change the result.

    Returns
    -------
    LinearFit

    Raises
    ------
    ValueError, TypeError
        For unusable input, such as NaN. The message names the cell and a remedy.
    RuntimeError
        If ``backend="cuda"`` cannot be used. The message says what is missing.

    Warns
    -----
    AccuracyWarning
        If the result may have fewer correct digits than promised.

    Examples
    --------
    >>> import fastreg
    >>> model = fastreg.fit([0, 1, 2, 3], [0, 1, 1, 3])
    >>> model.coef, model.intercept
    (array([0.9]), -0.1)
    """
    if (
        max_norm is None
        and penalty_factor is None
        and bounds is None
        and standardize is False
        and (solver is CHEAPER or (isinstance(solver, str) and solver in ("auto", "direct")))
        and (small := read_small(X, y, sample_weight, features, missing, backend, threads))
        and (fields := fit_small(small, alpha, fit_intercept, precision, rank_tol))
    ):
        return LinearFit._of(fields)

    common: dict[str, Any] = {"fit_intercept": fit_intercept, "missing": missing}
    common |= {"features": features, "backend": backend, "threads": threads}
    check_max_norm_is_alone(max_norm, penalty_factor, bounds)
    needs_direct = {"max_norm": max_norm is not None, "bounds": bounds is not None}
    solver = read_solver(solver, precision=precision != "auto", **needs_direct)
    if solver == "iterative":
        obstacle = "Chunks do not work with solver='iterative'. Pass solver='direct'."
        X, y, sample_weight = chunked_or_gathered(X, y, sample_weight, obstacle)
    if is_dask(X):
        from fastreg._models.moments.chunked import Reduction

        settings = {"alpha": alpha, "max_norm": max_norm, "rank_tol": rank_tol}
        chunks = Reduction(X, y, sample_weight, **common)
        return chunks.fit(precision, (penalty_factor, bounds), standardize=standardize, **settings)

    problem, metadata = read_problem(
        X, computed(y), sample_weight=computed(sample_weight), **common
    )
    options, gram = options_for(problem.rows, alpha, fit_intercept, precision, rank_tol), None
    if standardize is not False:
        options = with_standardize(options, standardize)
    if penalty_factor is not None or bounds is not None:
        options = with_penalties(
            options, penalty_factor, bounds, problem.rows.x.shape[1], metadata.coefficient_names
        )
    if options.bounds is not None:
        from fastreg._models.linear.bounded import bounded_fields

        return LinearFit._of(bounded_fields(problem, options, metadata))
    if max_norm is not None:
        from fastreg._linalg.paths.full_fit import decompose
        from fastreg._models.linear.max_norm import alpha_for_max_norm

        max_norm = read_max_norm(max_norm, options)
        with np.errstate(all="ignore"):
            spectrum, gram = decompose(problem, options)
            options = options._replace(alpha=np.array([alpha_for_max_norm(spectrum, max_norm)]))
    return LinearFit._of(fitted_fields(problem, options, metadata, gram, solver))
