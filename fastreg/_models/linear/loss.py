"""`loss` and `gradient` of given coefficients."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastreg._backends.choice import BackendName
from fastreg._base.arrays import Floats
from fastreg._data.names import Names
from fastreg._data.options import Missing
from fastreg._data.read.arrays import as_numbers, place_of, read_names
from fastreg._data.read.lazy import categorical_types, chunked_or_gathered, is_dask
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
) -> LinearPredictor:
    n, p = rows.x.shape[1], rows.y.shape[1]
    shapes: list[tuple[int, ...]] = [(n,), (n, 1)] if is_vector else [(n, p)]
    shapes += [(n,)] * (p == 1) + [()] * (n == p == 1)
    values = _read_parameter("coef", coef, shapes)
    level = np.empty(p)
    is_plain = type(intercept) is float and math.isfinite(intercept)
    level[:] = intercept if is_plain else _read_parameter("intercept", intercept, [(p,), ()])
    return LinearPredictor.of(values.reshape(n, p), level)


def _check_levels(names: Names) -> None:
    for category in names.categories:
        if category.unseen:
            raise ValueError(
                f"X has no row of the level {category.unseen[0]!r}, so it is unclear which dummies "
                "coef belongs to. Call the model's own loss, or pass the dummies as columns."
            )


def _has_all_dummies(coef: ArrayLike, intercept: ArrayLike, width: int) -> bool:
    """Return whether `coef` is too long for the `width` of X without first levels."""
    return np.shape(coef)[:1] > (width,) and not np.any(intercept)


def _mean_over_chunks(
    of_rows: Callable[[Problem, bool], Any],
    data: tuple[Any, Any, Any],
    parameters: tuple[ArrayLike, ArrayLike],
    missing: Missing,
    backend: BackendName,
    threads: int | None,
) -> tuple[Any, bool]:
    from fastreg._models.common import chunked

    chunked.check_has_y(data[1])
    X, chunks = data[0], chunked.chunks_of(*data)
    reader = chunked.ChunkReader(True, missing, backend, chunked.task_threads(backend, threads))
    if categorical_types(X):  # The levels decide what `coef` means, so they take their own pass.
        names = chunked.add_up(chunks, reader.read, lambda *_: None, max)[1].names
        if any(own.unseen for own in names.categories):
            of_x = chunks.reduce(lambda x, *_: read_names(x, None, False, True), Names.shared_with)
            _check_levels(of_x)
        reader = reader.for_seen_levels(names)
        assert reader.names
        categories, count = reader.names.categories, X.shape[1] if X.ndim == 2 else 1
        if _has_all_dummies(*parameters, count + sum(own.added_columns for own in categories)):
            every = tuple(own._replace(skipped=0) for own in categories)
            reader = reader._replace(names=reader.names._replace(categories=every))

    def of_chunk(rows: Rows, metadata: Metadata) -> evaluation.WeightedMean:
        problem = Problem.of(rows, backend, reader.threads)
        return evaluation.WeightedMean.of(of_rows(problem, metadata.is_vector), rows)

    mean, metadata, _ = chunked.add_up(
        chunks, reader.read, of_chunk, evaluation.WeightedMean.merged
    )
    return mean.values, metadata.is_vector


def _evaluate(
    mean_of: Callable[[Problem, LinearPredictor], Any],
    data: tuple[Any, Any, Any],
    parameters: tuple[ArrayLike, ArrayLike],
    missing: Missing,
    backend: BackendName,
    threads: int | None,
) -> tuple[Any, bool]:
    """Return a weighted mean over the rows, and whether y is a vector.

    Categorical columns get a dummy for every level only if `coef` calls for that.
    """

    def of_rows(problem: Problem, is_vector: bool) -> Any:
        return mean_of(problem, _read_predictor(problem.rows, is_vector, *parameters))

    X, y, weights = data = chunked_or_gathered(*data, learns_levels=True)
    if is_dask(X):
        return _mean_over_chunks(of_rows, data, parameters, missing, backend, threads)
    common = {"sample_weight": weights, "missing": missing, "backend": backend, "threads": threads}
    problem, metadata = read_problem(X, y, **common)
    if metadata.names.categories:
        _check_levels(read_names(X, None, keeps_unseen=True))
        if _has_all_dummies(*parameters, problem.rows.x.shape[1]):
            problem, metadata = read_problem(X, y, fit_intercept=False, **common)
    return of_rows(problem, metadata.is_vector), metadata.is_vector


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
    arguments = (X, y, sample_weight), (coef, intercept), missing, backend, threads
    return float(_evaluate(evaluation.mean_squared_error, *arguments)[0])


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
    arguments = (X, y, sample_weight), (coef, intercept), missing, backend, threads
    values, is_vector = _evaluate(evaluation.loss_gradient, *arguments)
    return values[:-1].reshape(np.shape(coef)), float(values[-1, 0]) if is_vector else values[-1]
