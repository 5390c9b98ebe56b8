"""`fit_cv`, for choosing alpha by cross-validation."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from fastreg._backends.choice import BackendName
from fastreg._base.arrays import Floats
from fastreg._base.limits import check_work_matrix, max_bytes
from fastreg._base.tolerances import FLOAT64_TOLERANCE
from fastreg._base.warnings import AccuracyWarning, warn_caller
from fastreg._data.options import (
    Missing,
    check_flag,
    options_for,
    read_alphas,
    read_seed,
    with_standardize,
)
from fastreg._data.read.indexes import check_index
from fastreg._features.binding import Map, check_map
from fastreg._linalg.iterative.cost import affordable_steps
from fastreg._models.common.reading import read_problem
from fastreg._models.cv.diagnosis import ErrorTable, diagnose
from fastreg._models.cv.folds import Folds, read_folds
from fastreg._models.cv.held_out import HeldOut
from fastreg._models.cv.result import Selection, SelectionFields
from fastreg._models.cv.rules import choose
from fastreg._models.linear.result import LinearFit
from fastreg._models.linear.solving import Solver, by_solver, fitted_fields, read_solver

_MAX_ERROR = 1e-4

# The decomposition behind a fold's direct path costs about as much as this many direct fits.
_FITS_PER_PATH = 4


def _read_maps(features: object) -> list[object]:
    maps = list(features) if isinstance(features, list | tuple) else [features]
    if not maps:
        raise ValueError("features is an empty list. Pass at least one map, or None.")
    for given in maps:
        check_map(given)
    return maps


def fit_cv(
    X: ArrayLike,
    y: ArrayLike,
    *,
    alphas: ArrayLike | None = None,
    features: Map | Sequence[Map | None] | None = None,
    cv: Any = 5,
    shuffle: bool = True,
    seed: int = 0,
    rule: Literal["min", "1se"] = "min",
    per_target: bool = False,
    standardize: bool = False,
    solver: Solver = "auto",
    sample_weight: ArrayLike | None = None,
    fit_intercept: bool = True,
    missing: Missing = "raise",
    backend: BackendName = "auto",
    threads: int | None = None,
) -> Selection:
    """Choose the alpha of a ridge fit, and its features, by the error on rows it has not seen.

    The errors are those of a call of `fit` for each fold and alpha, but X is mostly read only once.

    Parameters
    ----------
    X, y
        As in `fit`.
    alphas : array_like, optional
        The penalties to try, in any order. By default they span the scale of X.
    features : map or list of maps, optional
        As in `fit`, or several to compare, the simplest first. In a list, None stands for X itself.
        A map that learns from rows is bound to each fold's training rows, except with ``"loo"``.
    cv : int, "loo", array_like of shape (m,), or splitter, default 5
        A number of folds, leaving out one row at a time, a fold or group label for each row, a
        scikit-learn splitter such as ``TimeSeriesSplit``, or (train, test) pairs of row numbers.
    shuffle : bool, default True
        Whether a number of folds takes rows at random. If not, each fold is a run of rows.
    seed : int, default 0
        For the shuffle.
    rule : {"min", "1se"}, default "min"
        Take the least error, or the first map and then the largest alpha that come within one
        standard error of it.
    per_target : bool, default False
        Whether each target gets its own alpha. If not, their errors are summed. They always share
        the map.
    standardize : bool, default False
        As in `fit`. Each fold is standardised by its own training rows.
    solver : {"auto", "direct", "iterative"}, default "auto"
        As in `fit`. ``"iterative"`` fits each fold for each alpha, and has no leave-one-out.
    sample_weight, fit_intercept, missing, backend, threads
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
    common: dict[str, Any] = {"sample_weight": sample_weight, "fit_intercept": fit_intercept}
    common |= {"solver": solver, "missing": missing, "backend": backend, "threads": threads}
    splitting = {"cv": cv, "shuffle": shuffle, "seed": seed}
    choosing: dict[str, Any] = {"rule": rule, "per_target": per_target, "standardize": standardize}
    return select(X, y, alphas=alphas, features=features, **splitting, **choosing, **common)


def _may_keep_errors(folds: Folds | None, count: int, cells: int) -> bool:
    """Return whether so many errors for each fold fit the limit. Only ``"loo"`` can do without."""
    if folds:
        check_work_matrix(len(folds.tests_on), cells, "Use fewer alphas or folds")
    return bool(folds) or 8 * count * cells <= max_bytes()


def _fold_errors(held_out: list[HeldOut]) -> Floats | None:
    """Return the (folds, maps, alphas, p) errors, if they were kept."""
    kept = [each.errors for each in held_out if each.errors is not None]
    if not kept:
        return None
    return np.stack(kept, axis=1) if len(kept) > 1 else kept[0][:, None]


def select(
    X: ArrayLike,
    y: ArrayLike,
    *,
    alphas: ArrayLike | None,
    cv: Any,
    features: Map | Sequence[Map | None] | None = None,
    shuffle: bool = True,
    seed: int = 0,
    rule: Literal["min", "1se"] = "min",
    per_target: bool = False,
    standardize: bool = False,
    solver: Solver = "auto",
    fit_intercept: bool = True,
    backend: BackendName = "auto",
    wants_row_errors: bool = True,
    **common: Any,
) -> Selection:
    """As `fit_cv`. Unless it `wants_row_errors`, leave-one-out keeps no `fold_errors`."""
    from fastreg._models.cv.candidates import Candidate
    from fastreg._models.cv.iterative import IterativeValidation
    from fastreg._models.cv.validation import Curves, Validate, default_alphas, validation_of

    check_index(X, "cv", cv)
    problem, metadata = read_problem(X, y, fit_intercept=fit_intercept, backend=backend, **common)
    rows, names = problem.rows, metadata.names
    options = options_for(rows, 0.0, fit_intercept)
    options, grid = with_standardize(options, standardize), read_alphas(alphas)
    if grid is not None and grid.all():
        # A penalised fit uses even what rounding to float32 has put into the columns.
        options = options._replace(rank_tolerance=min(options.rank_tolerance, FLOAT64_TOLERANCE))
    maps = _read_maps(features)
    if rule not in ("min", "1se"):
        raise ValueError(f"rule is {rule!r}. Pass 'min' or '1se'.")
    is_separate, seed = check_flag("per_target", per_target), read_seed(seed)
    folds = read_folds(cv, rows, seed if check_flag("shuffle", shuffle) else None)
    if rule == "1se" and folds and len(folds.tests_on) < 2:
        raise ValueError("rule='1se' needs the spread of at least 2 splits. Pass more, or 'min'.")

    leaves_one_out = folds is None or folds.leaves_each_row_out
    solver = read_solver(solver, **{"Leave-one-out": leaves_one_out})

    def cross_validate(validate: Validate) -> tuple[list[Candidate], Floats, list[Curves]]:
        shared = problem, names, folds, options, backend, validate
        candidates = [Candidate(given, *shared) for given in maps]
        tried = default_alphas([each.validation for each in candidates]) if grid is None else grid
        cells = len(maps) * len(tried) * rows.y.shape[1]
        keeps_errors = _may_keep_errors(folds, candidates[0].validation.count, cells)
        keeps_errors &= wants_row_errors or folds is not None
        return candidates, tried, [each.curves(tried, keeps_errors) for each in candidates]

    with np.errstate(all="ignore"):
        candidates, tried, curves = by_solver(
            solver,
            lambda: cross_validate(validation_of),
            lambda steps: cross_validate(partial(IterativeValidation, max_steps=steps)),
            lambda: 0 if grid is None else affordable_steps(rows, len(grid), _FITS_PER_PATH),
        )
        held_out = [each.held_out for each in curves]
        train = np.array([each.train for each in curves])
        validation = np.array([each.means for each in held_out])
        (place, chosen), _ = choices = choose(tried, held_out, rule, is_separate)
        table = ErrorTable(tried, train, validation, curves[0].variances, grid is None)
        diagnosis = diagnose(table, *choices, names.targets)
    if (error := max(each.error for each in held_out)) > _MAX_ERROR:
        warn_caller(
            f"The errors at small alphas may have only {int(-np.log10(min(error, 1)))} correct "
            "digit(s), since some training rows have columns that are too close to dependent. "
            "Drop or combine such columns, or check for huge rows, weights or offsets.",
            AccuracyWarning,
        )
    winner = candidates[place]
    options = winner.options._replace(alpha=tried[chosen])
    facts = metadata._replace(features=winner.features), winner.validation.gram
    iterated = winner.iterated_fit(options.alpha)
    model = LinearFit._of(fitted_fields(winner.problem, options, *facts, solver, iterated))
    given = maps if isinstance(features, list | tuple) else features
    return Selection._of(
        SelectionFields(
            model, tried, given, place, train, validation, _fold_errors(held_out), diagnosis
        )
    )
