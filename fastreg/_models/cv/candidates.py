"""The maps that `fit_cv` compares, each with its errors."""

import numpy as np

from fastreg._backends.choice import BackendName
from fastreg._base.arrays import Floats
from fastreg._base.tolerances import FLOAT64_TOLERANCE
from fastreg._data.bad_cells import check_squares_of_y
from fastreg._data.names import Names
from fastreg._data.options import Options
from fastreg._data.rows import Rows
from fastreg._features.binding import bind, learns_from_rows
from fastreg._linalg.problem import Problem
from fastreg._models.cv.folds import Folds
from fastreg._models.cv.kfold import FoldErrors
from fastreg._models.cv.validation import Curves, validation_of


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
    ) -> None:
        self._given, self._raw, self._names, self._backend = given, raw, names, backend
        # Landmarks and the like must not come from a fold's own test rows.
        self._folds_to_bind = folds if learns_from_rows(given) else None
        self.features = bind(given, raw.rows, names)
        self.problem = Problem.of(raw.rows, backend, raw.threads, self.features)
        self.options = (
            options._replace(rank_tolerance=FLOAT64_TOLERANCE) if self.features else options
        )
        self.validation = validation_of(
            self.problem, None if self._folds_to_bind else folds, self.options
        )

    def _bound_by_fold(self, folds: Folds, alphas: Floats) -> FoldErrors:
        (rows, _, threads), results = self._raw, []
        present = rows.present()
        for train, test in folds.splits():
            is_trained = np.bincount(train, minlength=len(rows.x))[:, None] > 0
            features = bind(self._given, Rows.of(rows.x, rows.y, is_trained), self._names)
            problem = Problem.of(rows, self._backend, threads, features)
            split = Folds.of_one_split(present, train, test)
            results.append(validation_of(problem, split, self.options).errors(alphas))
        errors, weights, relative_errors = zip(*results, strict=True)
        return FoldErrors(np.concatenate(errors), np.concatenate(weights), max(relative_errors))

    def curves(self, alphas: Floats) -> Curves:
        """Return the errors at each alpha."""
        train, variances = self.validation.train_errors(alphas)
        check_squares_of_y(self.problem.rows, variances)
        if self._folds_to_bind:
            return Curves(train, variances, self._bound_by_fold(self._folds_to_bind, alphas))
        return Curves(train, variances, self.validation.errors(alphas))
