"""`fit_cv`, for choosing alpha by cross-validation."""

import math
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from fastreg._arrays import Floats, Integers
from fastreg._backends.choice import BackendName
from fastreg._inputs.arrays import read_rows
from fastreg._inputs.bad_cells import check_squares_of_y
from fastreg._inputs.folds import read_folds
from fastreg._inputs.labels import read_names
from fastreg._inputs.options import (
    check_flag,
    read_alphas,
    read_options,
    read_seed,
    rounding_of,
    with_standardize,
)
from fastreg._models.diagnosis import diagnose
from fastreg._models.fitting import fitted_fields
from fastreg._models.linear import LinearFit
from fastreg._models.selection import Selection, SelectionFields
from fastreg._solvers.sums import Data
from fastreg._warnings import AccuracyWarning, warn_caller

_MAX_DOUBT = 1e-4


def _standard_errors(errors: Floats, shares: Floats) -> Floats:
    """Return those of the weighted means of (folds, k) errors. One fold shows no spread."""
    deviations = errors - shares @ errors
    deviations *= shares[:, None]
    factor = len(shares) / max(len(shares) - 1, 1)
    norms: Floats = np.hypot.reduce(deviations, axis=0, initial=0.0)
    return math.sqrt(factor) * norms


def _simplest(alphas: Floats, means: Floats, most: Floats) -> Integers:
    """Return, for each column of (alphas, k) errors, the largest alpha within a limit."""
    places: Integers = np.where(means <= most, alphas[:, None], -1.0).argmax(axis=0)
    return places


def fit_cv(
    X: ArrayLike,
    y: ArrayLike,
    *,
    alphas: ArrayLike | None = None,
    cv: Any = 5,
    shuffle: bool = True,
    seed: int = 0,
    rule: Literal["min", "1se"] = "min",
    per_target: bool = False,
    standardize: bool = False,
    sample_weight: ArrayLike | None = None,
    fit_intercept: bool = True,
    backend: BackendName = "auto",
    threads: int | None = None,
) -> Selection:
    """Choose the alpha of a ridge fit by its mean squared error on rows that it has not seen.

    The errors are those of a call of `fit` for each fold and alpha, but X is mostly read only once.

    Parameters
    ----------
    X, y
        As in `fit`.
    alphas : array_like, optional
        The penalties to try, in any order. By default they span the scale of X.
    cv : int, "loo", array_like of shape (m,), or splitter, default 5
        A number of folds, leaving out one row at a time, a fold or group label for each row, a
        scikit-learn splitter such as ``TimeSeriesSplit``, or (train, test) pairs of row numbers.
    shuffle : bool, default True
        Whether a number of folds takes rows at random. If not, each fold is a run of rows.
    seed : int, default 0
        For the shuffle.
    rule : {"min", "1se"}, default "min"
        Take the alpha of least error, or the largest within one standard error of that.
    per_target : bool, default False
        Whether each target gets its own alpha. If not, their errors are summed.
    standardize : bool, default False
        As in `fit`. Each fold is standardised by its own training rows.
    sample_weight, fit_intercept, backend, threads
        As in `fit`. The weights apply to the errors too.

    Returns
    -------
    Selection

    Examples
    --------
    >>> import fastreg
    >>> selection = fastreg.fit_cv([0, 1, 2, 3], [0, 1, 1, 3], alphas=[0, 10], cv="loo")
    >>> selection.validation_error.round(3), selection.model.alpha
    (array([0.743, 1.697]), 0.0)
    """
    from fastreg._solvers.selection.run import cross_validate

    rows, is_vector = read_rows(X, y, sample_weight)
    options = read_options(
        0.0, fit_intercept, "auto", None, rounding_of(rows.x.dtype), rows.y.shape[1]
    )
    options, grid = with_standardize(options, standardize), read_alphas(alphas)
    if rule not in ("min", "1se"):
        raise ValueError(f"rule is {rule!r}. Pass 'min' or '1se'.")
    is_separate, seed = check_flag("per_target", per_target), read_seed(seed)
    data, names = Data.of(rows, backend, threads), read_names(X, y)
    folds = read_folds(cv, data.rows, seed if check_flag("shuffle", shuffle) else None)
    if rule == "1se" and folds and len(folds.tests_on) < 2:
        raise ValueError("rule='1se' needs the spread of at least 2 splits. Pass more, or 'min'.")

    with np.errstate(all="ignore"):
        curves = cross_validate(data, folds, grid, options)
        check_squares_of_y(data.rows, curves.variances)
        validation = np.einsum("f,fap->ap", curves.shares, curves.folds)
        means = validation if is_separate else validation.sum(axis=1, keepdims=True)
        if not np.isfinite(means).any(axis=0).all():
            raise ValueError("The squared errors are too large for float64. Rescale y.")
        least = np.nanmin(means, axis=0)
        best = _simplest(curves.alphas, means, least)
        at_best = (
            curves.folds[:, best, np.arange(len(best))]
            if is_separate
            else curves.folds[:, best].sum(axis=2)
        )
        margins = _standard_errors(at_best, curves.shares)
        chosen = _simplest(curves.alphas, means, least + margins) if rule == "1se" else best
        diagnosis = diagnose(curves, validation, chosen, best, grid is None, names.targets)
    if curves.doubt > _MAX_DOUBT:
        warn_caller(
            "Some training rows have columns that are too close to dependent for accurate errors "
            "at small alphas. Drop or combine such columns, or check for huge rows or weights.",
            AccuracyWarning,
        )
    options = options._replace(alpha=curves.alphas[chosen])
    model = LinearFit._of(fitted_fields(data, options, is_vector, names, curves.sums))
    return Selection._of(
        SelectionFields(model, curves.alphas, curves.train, validation, curves.folds, diagnosis)
    )
