"""Least squares for code that Numba compiles. Importing this loads Numba."""

from typing import Any as _Any

from numpy import asarray as _asarray

from fastreg._jit import compile_for as _compile_for

__all__ = ["fit"]


def fit(
    X: _Any, y: _Any, alpha: _Any = 0.0, fit_intercept: bool = True, sample_weight: _Any = None
) -> tuple[_Any, _Any, _Any, int]:
    """Minimise ``sum_i w_i |y_i - coef' x_i - intercept|^2 + alpha |coef|^2`` on one thread.

    Call it from ``@njit`` code, also in ``prange`` and with ``cache=True``, or from Python. It does
    what the compiled code of `fastreg.fit_batched` does for one item, and raises nothing.

    Parameters
    ----------
    X : ndarray of shape (m, n) or (m,)
        Of float64, float32, integers or booleans, in any layout. So are the other arrays.
    y : ndarray of shape (m,) or (m, p)
    alpha : float or ndarray of shape (p,), default 0
    fit_intercept : bool, default True
    sample_weight : ndarray of shape (m,), optional

    Returns
    -------
    coef : ndarray of shape (n,) or (n, p)
    intercept, rss : float or ndarray of shape (p,)
    status : int
        That of a `fastreg.Status`. ``INACCURATE`` marks a problem that needs `fastreg.fit`, and
        ``BAD_ARGUMENT`` shapes that do not match, or a negative alpha or weight.

    Examples
    --------
    >>> import numpy as np, fastreg.jit
    >>> fastreg.jit.fit(np.arange(3.0), np.array([1, 3, 5]))
    (array([2.]), 1.0, 0.0, 0)
    """
    arrays = _asarray(X), _asarray(y)
    weights = None if sample_weight is None else _asarray(sample_weight)
    result: tuple[_Any, _Any, _Any, int] = _compiled(*arrays, alpha, fit_intercept, weights)
    return result


_compiled = _compile_for(fit)
