"""The errors of folds by conjugate gradients, where each fit starts from that of a larger alpha."""

from collections.abc import Iterator

import numpy as np

from fastreg._base.arrays import Floats
from fastreg._data.options import Options
from fastreg._linalg.iterative.probe import extreme_singular_values
from fastreg._linalg.iterative.solve import IterativeSolver
from fastreg._linalg.problem import Problem
from fastreg._linalg.solution import RSS, Solution
from fastreg._models.common.evaluation import mean_squared_errors
from fastreg._models.cv.folds import Folds
from fastreg._models.cv.held_out import HeldOut


class OutOfSteps(Exception):
    """A fit missed the tolerance within the steps that it was given."""


class IterativeValidation:
    """As the other forms of `Validation`, with no matrix. `max_steps` limits each fit."""

    gram = None

    def __init__(
        self, problem: Problem, folds: Folds | None, options: Options, max_steps: int | None = None
    ) -> None:
        self._problem, self._folds, self._options = problem, folds, options
        self._max_steps, self._solver = max_steps, IterativeSolver(problem, options, max_steps)
        self.count = self._solver.columns.n_rows

    @property
    def singular_values(self) -> Floats:
        """Estimates of the least and the largest, which only set the default grid."""
        return extreme_singular_values(self._problem, self._solver.columns)

    def _path(self, solver: IterativeSolver, alphas: Floats) -> Iterator[tuple[int, Solution]]:
        """Yield each place in the grid with its fit, from the largest alpha down."""
        targets = np.arange(self._problem.rows.y.shape[1])
        for place in np.argsort(-alphas).tolist():
            solution = solver.solve(float(alphas[place]), targets)
            if solution.error_estimate and self._max_steps:
                raise OutOfSteps
            yield place, solution

    def train_errors(self, alphas: Floats) -> tuple[Floats, Floats]:
        """Return the errors on all rows, and those of fitting no feature."""
        columns, errors = (
            self._solver.columns,
            np.empty((len(alphas), self._problem.rows.y.shape[1])),
        )
        for place, solution in self._path(self._solver, alphas):
            errors[place] = solution.table[RSS] / (columns.weight / columns.scaling.weight_scale)
        spreads = columns.norms / np.sqrt(columns.weight) / columns.scaling.scale
        return errors, spreads[columns.n + 1 :] ** 2

    def errors(self, alphas: Floats, keeps_errors: bool = True) -> HeldOut:
        """Return those of the folds."""
        assert self._folds
        rows, worst = self._problem.rows, 0.0
        errors = np.empty((len(self._folds.tests_on), len(alphas), rows.y.shape[1]))
        row_weights, weights = rows.weight_vector(), np.empty(len(errors))
        for fold, split in enumerate(self._folds.splits()):
            train, test = (self._problem.with_rows(rows.take_rows(np.sort(own))) for own in split)
            solver = IterativeSolver(train, self._options, self._max_steps)
            for place, solution in self._path(solver, alphas):
                errors[fold, place] = mean_squared_errors(test, solution.predictor)
                worst = max(worst, solution.error_estimate.worst if solution.error_estimate else 0)
            weights[fold] = (row_weights[split[1]] / row_weights.max()).sum()
        return HeldOut.of(errors, weights, worst)
