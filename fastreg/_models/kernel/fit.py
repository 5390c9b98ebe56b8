"""`fit_kernel`, for exact kernel ridge regression."""

import numpy as np
from numpy.typing import ArrayLike

from fastreg._backends.choice import BackendName, name_for_host_work
from fastreg._base.arrays import Floats
from fastreg._base.double_double import DoubleDouble, shifted
from fastreg._base.limits import check_work_matrix
from fastreg._data.bad_cells import check_cells
from fastreg._data.dtypes import native
from fastreg._data.matrix import DenseMatrix
from fastreg._data.options import Missing, check_count, is_dropping, read_options
from fastreg._data.read.arrays import read_names, read_rows
from fastreg._data.rows import Rows
from fastreg._features.kernels import Kernel, KernelFunction, read_kernel
from fastreg._linalg.solution import LinearPredictor
from fastreg._models.common.metadata import Metadata
from fastreg._models.common.reading import read_complete, some_complete_rows
from fastreg._models.kernel.result import KernelFields, KernelFit
from fastreg._models.kernel.training import Training, without_absent_columns
from fastreg._models.linear.fit import fit

_TOO_MANY_ROWS = "Call fit with features=Nystroem(1000) or so, which approximates the kernel"

# Above this R², residuals have lost 4 digits to cancellation.
_MAX_R2 = 1 - 1e-8


def _as_linear_fit(training: Training) -> tuple[Floats, Floats, LinearPredictor]:
    """Fit the linear kernel as `fit` does. Its matrix would blur columns of different scale."""
    x, y, weights, alphas = training.x, training.y, training.weights, training.alphas
    model = fit(x, y, **training.linear_options(), alpha=alphas)
    fitted = model.predict(x.astype(np.float64) if x.dtype.kind == "f" else x, backend="blas")
    dual = weights[:, None] * (y - fitted) / alphas
    # Tiny residuals have few digits, and without a penalty they say nothing. So add the
    # minimum-norm combination of rows that makes up what the dual misses of coef.
    is_lost = (alphas == 0) | (model.r2 > _MAX_R2)
    if is_lost.any():
        rows = x - x.mean(axis=0, dtype=np.float64) * training.fit_intercept
        start = np.where(alphas > 0, dual, 0.0)[:, is_lost]
        start *= model.rank + training.fit_intercept < len(x)  # Else coef alone decides the dual.
        missed = model.coef[:, is_lost] - rows.T @ start
        dual[:, is_lost] = start + np.linalg.lstsq(rows.T, missed)[0]
    return dual, model.intercept, model._predictor()


def _read_precomputed(
    X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None, missing: Missing
) -> tuple[Rows, Metadata]:
    """As `read_complete`. The columns are rows too, so they go by position."""
    rows, is_vector = read_rows(X, y, sample_weight)
    if rows.x.shape[1] != len(rows.x):
        raise ValueError(
            f"X has shape {rows.x.shape}, but kernel='precomputed' takes the square matrix of "
            "the kernel between all rows. Pass that, or name a kernel."
        )
    rows = rows.on_host()
    diagonal = rows._replace(x=DenseMatrix(rows.x.to_numpy().diagonal()[:, None]))
    complete, missing_rows = some_complete_rows(diagonal, missing, "auto", None)
    metadata = Metadata(
        is_vector, read_names(None, y), None, is_dropping(missing), len(missing_rows)
    )
    return complete._replace(x=rows.x), metadata


def _training_x(rows: Rows, kernel: Kernel) -> Floats:
    """Return a copy of what matters of X, or refuse its cells."""
    present = rows.present()
    if kernel.function == "precomputed":
        x = rows.x.to_numpy()[np.ix_(present, present)]
    else:
        x = native(rows.x.to_numpy(present))
    if not (np.isfinite(x.min(initial=0)) and np.isfinite(x.max(initial=0))):
        check_cells(
            without_absent_columns(rows, present) if kernel.function == "precomputed" else rows
        )
    return x


def fit_kernel(
    X: ArrayLike,
    y: ArrayLike,
    *,
    alpha: ArrayLike = 1.0,
    kernel: str | KernelFunction = "rbf",
    gamma: float | None = None,
    degree: int = 3,
    coef0: float = 1.0,
    sample_weight: ArrayLike | None = None,
    fit_intercept: bool = True,
    missing: Missing = "raise",
    backend: BackendName = "auto",
    threads: int | None = None,
) -> KernelFit:
    """Minimise ``sum_i w_i |y_i - f(x_i) - intercept|^2 + alpha |f|^2`` over a kernel's functions.

    This takes an m x m matrix, and time in proportion to ``m**3``. For more than some ten thousand
    rows, pass `Nystroem` features to `fit`.

    Parameters
    ----------
    X, y
        As in `fit`. With ``kernel="precomputed"``, X is the (m, m) kernel matrix.
    alpha : float or array_like of shape (p,), default 1
        As in scikit-learn's ``KernelRidge``. Each distinct one takes a factorisation, and more than
        24 share an eigendecomposition.
    kernel : {"rbf", "laplacian", "polynomial", "linear", "precomputed"} or callable, default "rbf"
        The named ones are ``exp(-gamma |x - z|^2)``, ``exp(-gamma sum(abs(x - z)))``,
        ``(gamma x'z + coef0) ** degree`` and ``x'z``. A function takes two matrices of rows and
        returns the matrix of all their pairs. It may instead take two rows, which is slow.
    gamma : float, optional
        By default, 1 over the number of columns.
    degree : int, default 3
    coef0 : float, default 1
    sample_weight, fit_intercept
        As in `fit`. The intercept is not penalised. ``KernelRidge`` has none.
    missing : {"raise", "drop"}, default "raise"
        As in `fit`. A row of a precomputed kernel is missing if its diagonal entry is.
    backend, threads
        Who builds the matrix. That and the solve are on the host, also for X on a GPU.

    Returns
    -------
    KernelFit

    Raises
    ------
    ValueError
        If the matrix is over the memory limit, or the kernel is not positive definite.

    Examples
    --------
    >>> import numpy as np, fastreg
    >>> x = np.linspace(0, 6, 30)
    >>> model = fastreg.fit_kernel(x, 100 + np.sin(x), alpha=1e-6)
    >>> model.predict([np.pi / 2, 50]).round(1)
    array([101., 100.])
    """
    from fastreg._models.kernel.solve import solve

    checked, threads = read_kernel(kernel, gamma, degree, coef0), check_count("threads", threads)
    if checked.function == "precomputed":
        rows, metadata = _read_precomputed(X, y, sample_weight, missing)
    else:
        rows, metadata = read_complete(
            X,
            y,
            sample_weight=sample_weight,
            fit_intercept=fit_intercept,
            missing=missing,
            threads=threads,
        )
    options = read_options(alpha, fit_intercept, "auto", None, 0.0, rows.y.shape[1])
    count = rows.count_present()
    if checked.function != "linear":
        check_work_matrix(count, count, _TOO_MANY_ROWS)
    rest = rows.without_x().on_host()
    check_cells(rest)
    present = rest.present()
    targets, y_origin = rest.y.to_numpy(present), np.zeros(rows.y.shape[1])
    if options.fit_intercept and targets.dtype.kind in "iu":
        y_origin = np.median(targets, axis=0)  # Nanoseconds are moved before they are rounded.
    training = Training(
        checked,
        _training_x(rows, checked),
        shifted(targets, np.ones(1), y_origin, targets if targets.dtype == np.float64 else None),
        rest.weight_vector()[present],
        present,
        np.broadcast_to(options.alpha, rows.y.shape[1]).copy(),
        options.fit_intercept,
        name_for_host_work(backend),
        threads,
    )
    dual, predictor = np.zeros(rows.y.shape), None
    with np.errstate(all="ignore"):
        if checked.function == "linear":
            dual[present], intercepts, predictor = _as_linear_fit(training)
            level = DoubleDouble.of(predictor.level, predictor.remainder) + y_origin
            predictor = predictor._replace(level=level.high, remainder=level.low)
        else:
            intercepts = solve(training, dual)
    whole = DoubleDouble.of(intercepts, y_origin)
    return KernelFit._of(
        KernelFields(training, dual, whole.high, whole.low, predictor, metadata, {})
    )
