"""The maps that `fit_cv` compares, each with its errors."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastreg._backends.choice import BackendName
from fastreg._base.arrays import Floats
from fastreg._base.tolerances import FLOAT64_TOLERANCE
from fastreg._data.bad_cells import check_squares_of_y
from fastreg._data.names import Names
from fastreg._data.options import Options
from fastreg._data.penalties import with_penalties
from fastreg._data.rows import Rows
from fastreg._features.binding import bind, learns_from_rows, names_of
from fastreg._linalg.problem import Problem
from fastreg._linalg.solution import Solution
from fastreg._models.cv.folds import Folds
from fastreg._models.cv.held_out import HeldOut
from fastreg._models.cv.iterative import IterativeValidation
from fastreg._models.cv.validation import Curves


class Candidate:
    """A map, or None for X itself, that has been bound to all rows and has read them."""

    def __init__(
        self,
        given: object,
        raw: Problem,
        names: Names,
        folds: Folds | None,
        options: Options,
        backend: BackendName,
        validate: Callable[[Problem, Folds | None, Options], Any],
        penalty_factor: Any = None,
        bounds: Any = None,
    ) -> None:
        self._given, self._raw, self._names, self._backend = given, raw, names, backend
        # Landmarks and the like must not come from a fold's own test rows.
        self._folds_to_bind = folds if learns_from_rows(given) else None
        self.features = bind(given, raw.rows.for_binding(), names)
        self.problem = Problem.of(raw.rows, backend, raw.threads, self.features)
        if folds and folds.groups is not None and not self.problem.is_chunked:
            folds = Folds.of_groups(raw.rows.present(), folds.groups)  # A wide map has gathered X.
        n = self.problem.rows.x.shape[1]
        options = with_penalties(
            options, penalty_factor, bounds, n, partial(names_of, self.features, names)
        )
        self.options = (
            options._replace(rank_tolerance=FLOAT64_TOLERANCE) if self.features else options
        )
        # Folds of one row each have the closed form of leave-one-out.
        self._single_rows = None
        if folds and folds.leaves_each_row_out:
            self._single_rows, folds = np.concatenate(folds.parts), None
        self._validate = validate
        self.validation = validate(
            self.problem, None if self._folds_to_bind else folds, self.options
        )

    def _bound_by_fold(self, folds: Folds, alphas: Floats) -> HeldOut:
        (rows, _, threads), results, weights = self._raw, [], []
        present, row_weights = rows.present(), rows.weight_vector()
        row_weights /= row_weights.max()
        for train, test in folds.splits():
            is_trained = np.bincount(train, minlength=len(rows.x))[:, None] > 0
            features = bind(self._given, Rows.of(rows.x, rows.y, is_trained), self._names)
            problem = Problem.of(rows, self._backend, threads, features)
            split = Folds.of_one_split(present, train, test)
            results.append(self._validate(problem, split, self.options).errors(alphas))
            weights.append(row_weights[test].sum())
        errors = np.array([result.means for result in results])
        return HeldOut.of(errors, np.array(weights), max(result.error for result in results))

    def _held_out(self, alphas: Floats, keeps_errors: bool) -> HeldOut:
        if self._folds_to_bind:
            return self._bound_by_fold(self._folds_to_bind, alphas)
        held_out: HeldOut = self.validation.errors(alphas, keeps_errors)
        if self._single_rows is None or held_out.errors is None:
            return held_out
        order = np.searchsorted(self.problem.rows.present(), self._single_rows)
        return HeldOut.of(held_out.errors[order], held_out.weights[order], held_out.error)

    def iterated_fit(self, alphas: Floats) -> Solution | None:
        """Return the fit of all rows at some of the grid's alphas, if `curves` has left it."""
        validation = self.validation
        return validation.kept_fit(alphas) if isinstance(validation, IterativeValidation) else None

    def curves(self, alphas: Floats, keeps_errors: bool) -> Curves:
        """Return the errors at each alpha."""
        train, variances, *is_empty = self.validation.train_errors(alphas)
        check_squares_of_y(self.problem.rows, variances)
        return Curves(train, variances, self._held_out(alphas, keeps_errors), *is_empty)
