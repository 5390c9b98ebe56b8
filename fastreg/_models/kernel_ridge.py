"""`fit_kernel`, for exact kernel ridge regression."""

import numpy as np
from numpy.typing import ArrayLike

from fastreg._arrays import Floats
from fastreg._backends.choice import BackendName, choose_backend_name, load_backend
from fastreg._features.kernels import KernelFunction, read_kernel
from fastreg._inputs.arrays import read_rows
from fastreg._inputs.bad_cells import check_cells
from fastreg._inputs.options import check_count, read_options
from fastreg._inputs.rows import Rows
from fastreg._limits import check_work_matrix
from fastreg._models.fitting import fit
from fastreg._models.kernel_fit import KernelFields, KernelFit
from fastreg._models.kernel_training import Training
from fastreg._solvers.solution import Plane

_TOO_MANY_ROWS = "Call fit with features=Nystroem(1000) or so, which approximates the kernel"


def _as_linear_fit(training: Training) -> tuple[Floats, Floats, Plane]:
    """Fit the linear kernel as `fit` does. Its matrix would blur columns of different scale."""
    x, y, weights, alphas = training.x, training.y, training.weights, training.alphas
    model = fit(x, y, **training.linear_options(), alpha=alphas)
    fitted = model.predict(x.astype(np.float64) if x.dtype.kind == "f" else x, backend="blas")
    dual = weights[:, None] * (y - fitted) / alphas
    if not alphas.all():
        # Residuals say nothing without a penalty, so take the shortest mix of rows that is coef.
        rows = x - x.mean(axis=0, dtype=np.float64) * training.fit_intercept
        dual[:, alphas == 0] = np.linalg.lstsq(rows.T, model.coef[:, alphas == 0])[0]
    return dual, model.intercept, model._plane()


def _training_x(rows: Rows, is_precomputed: bool) -> Floats:
    """Return a copy of what matters of X, or refuse its shape or its cells."""
    present = rows.present()
    if is_precomputed:
        if rows.x.shape[1] != len(rows.x):
            raise ValueError(
                f"X has shape {rows.x.shape}, but kernel='precomputed' takes the square matrix of "
                "the kernel between all rows. Pass that, or name a kernel."
            )
        x = np.asarray(rows.x)[np.ix_(present, present)]
    else:
        x = rows.take(present).x
    if not (np.isfinite(x.min(initial=0)) and np.isfinite(x.max(initial=0))):
        check_cells(rows)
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
        As in scikit-learn's ``KernelRidge``. Each distinct one takes a factorisation.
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
    from fastreg._solvers.kernel_ridge import solve

    rows, is_vector = read_rows(X, y, sample_weight)
    options = read_options(alpha, fit_intercept, "auto", None, 0.0, rows.y.shape[1])
    checked, threads = read_kernel(kernel, gamma, degree, coef0), check_count("threads", threads)
    count = rows.count_present()
    if checked.function != "linear":
        check_work_matrix(count, count, _TOO_MANY_ROWS)
    rest = rows._replace(x=rows.x[:, :0]).on_host()
    check_cells(rest)
    builder = load_backend(choose_backend_name(backend, rest, count)).NAME
    present = rest.present()
    training = Training(
        checked,
        _training_x(rows, checked.function == "precomputed"),
        rest.y[present].astype(np.float64),
        np.ones(count) if rest.weights is None else rest.weights[present, 0].astype(np.float64),
        present,
        np.broadcast_to(options.alpha, rows.y.shape[1]).copy(),
        options.fit_intercept,
        "auto" if backend in ("auto", "cuda") else builder,
        threads,
    )
    dual, plane = np.zeros(rows.y.shape), None
    with np.errstate(all="ignore"):
        if checked.function == "linear":
            dual[present], intercepts, plane = _as_linear_fit(training)
        else:
            dual[present], intercepts = solve(training.system())
    return KernelFit._of(KernelFields(training, dual, intercepts, plane, is_vector, {}))
