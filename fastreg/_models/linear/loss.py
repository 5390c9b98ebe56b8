"""`loss` and `gradient` of given coefficients."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastreg._backends.choice import BackendName
from fastreg._base.arrays import Floats
from fastreg._data.options import Missing
from fastreg._data.read.arrays import as_numbers, place_of, read_names
from fastreg._data.read.lazy import all_gathered
from fastreg._data.rows import Rows
from fastreg._linalg.problem import Problem
from fastreg._linalg.solution import LinearPredictor
from fastreg._models.common import evaluation
from fastreg._models.common.metadata import Metadata
from fastreg._models.common.reading import read_problem


def _read_parameter(name: str, value: ArrayLike, shapes: list[tuple[int, ...]]) -> Floats:
    array = np.asarray(as_numbers(name, value), dtype=np.float64)
    if array.shape not in shapes:
        raise ValueError(f"{name} has shape {array.shape}, but X and y call for {shapes[0]}.")
    if np.count_nonzero(np.isfinite(array)) < array.size:
        first = tuple(np.argwhere(~np.isfinite(array))[0])
        raise ValueError(f"{name} has {array[first]} at {place_of(first)}. Pass finite values.")
    return array


def _read_predictor(
    rows: Rows, is_vector: bool, coef: ArrayLike, intercept: ArrayLike
) -> tuple[LinearPredictor, tuple[int, ...]]:
    """Return the model, and the shape that `coef` was given in."""
    n, p = rows.x.shape[1], rows.y.shape[1]
    shapes: list[tuple[int, ...]] = [(n,), (n, 1)] if is_vector else [(n, p)]
    shapes += [(n,)] * (p == 1) + [()] * (n == p == 1)
    values = _read_parameter("coef", coef, shapes)
    level = np.empty(p)
    is_plain = type(intercept) is float and math.isfinite(intercept)
    level[:] = intercept if is_plain else _read_parameter("intercept", intercept, [(p,), ()])
    return LinearPredictor.of(values.reshape(n, p), level), values.shape


def _read_data(
    X: ArrayLike,
    y: ArrayLike,
    predictor: tuple[ArrayLike, ArrayLike],
    sample_weight: ArrayLike | None,
    missing: Missing,
    backend: BackendName,
    threads: int | None,
) -> tuple[Problem, Metadata]:
    """Give categorical columns a dummy for every level only if `coef` calls for that."""
    (X, y, weights), (coef, intercept) = all_gathered(X, y, sample_weight), predictor
    common = {"sample_weight": weights, "missing": missing, "backend": backend, "threads": threads}
    problem, metadata = read_problem(X, y, **common)
    if not metadata.names.categories:
        return problem, metadata
    for category in read_names(X, None, keeps_unseen=True).categories:
        if category.unseen:
            raise ValueError(
                f"X has no row of the level {category.unseen[0]!r}, so it is unclear which dummies "
                "coef belongs to. Call the model's own loss, or pass the dummies as columns."
            )
    if np.shape(coef)[:1] > problem.rows.x.shape[1:] and not np.any(intercept):
        return read_problem(X, y, fit_intercept=False, **common)
    return problem, metadata


def loss(
    X: ArrayLike,
    y: ArrayLike,
    coef: ArrayLike,
    intercept: ArrayLike = 0.0,
    *,
    sample_weight: ArrayLike | None = None,
    missing: Missing = "raise",
    backend: BackendName = "auto",
    threads: int | None = None,
) -> float:
    """Return ``sum_i w_i |y_i - coef' x_i - intercept|^2 / sum_i w_i``, summed over targets.

    Parameters
    ----------
    X, y : array_like
        As in `fit`.
    coef : array_like of shape (n,) or (n, p)
    intercept : float or array_like of shape (p,), default 0
    sample_weight, missing, backend, threads
        As in `fit`.

    Returns
    -------
    float

    Examples
    --------
    >>> import fastreg
    >>> fastreg.loss([0, 1, 2, 3], [0, 1, 1, 3], [1.0])
    0.25
    """
    problem, metadata = _read_data(
        X, y, (coef, intercept), sample_weight, missing, backend, threads
    )
    predictor, _ = _read_predictor(problem.rows, metadata.is_vector, coef, intercept)
    return evaluation.mean_squared_error(problem, predictor)


def gradient(
    X: ArrayLike,
    y: ArrayLike,
    coef: ArrayLike,
    intercept: ArrayLike = 0.0,
    *,
    sample_weight: ArrayLike | None = None,
    missing: Missing = "raise",
    backend: BackendName = "auto",
    threads: int | None = None,
) -> tuple[Floats, Any]:
    """Return the gradient of `loss`, from one read of the data.

    Parameters
    ----------
    X, y, coef, intercept, sample_weight, missing, backend, threads
        As in `loss`.

    Returns
    -------
    d_coef : ndarray
        In the shape of `coef`.
    d_intercept : float or ndarray of shape (p,)
        A number if y is a vector.

    Examples
    --------
    >>> import fastreg
    >>> fastreg.gradient([0, 1, 2, 3], [0, 1, 1, 3], [1.0])
    (array([1.]), 0.5)
    """
    problem, metadata = _read_data(
        X, y, (coef, intercept), sample_weight, missing, backend, threads
    )
    predictor, shape = _read_predictor(problem.rows, metadata.is_vector, coef, intercept)
    values = evaluation.loss_gradient(problem, predictor)
    return values[:-1].reshape(shape), float(values[-1, 0]) if metadata.is_vector else values[-1]
