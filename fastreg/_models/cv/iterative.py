"""The errors of folds by conjugate gradients, where each fit starts from that of a larger alpha."""

from collections.abc import Iterator

import numpy as np

from fastreg._base.arrays import Floats, Integers
from fastreg._data.options import Options
from fastreg._linalg.direct.finish import solve_by_alpha
from fastreg._linalg.iterative.probe import extreme_singular_values
from fastreg._linalg.iterative.solve import IterativeSolver
from fastreg._linalg.problem import Problem
from fastreg._linalg.solution import RSS, Solution
from fastreg._linalg.stored_columns import StoredColumns
from fastreg._models.common.evaluation import mean_squared_errors
from fastreg._models.cv.folds import Folds
from fastreg._models.cv.held_out import HeldOut


class IterativeValidation:
    """As the other forms of `Validation`, with no matrix. `max_steps` limits each fit."""

    gram = None

    def __init__(
        self, problem: Problem, folds: Folds | None, options: Options, max_steps: int | None = None
    ) -> None:
        self._stored = StoredColumns(problem, options)
        problem, options = self._stored.problem, self._stored.options
        self._problem, self._folds, self._options = problem, folds, options
        self._max_steps, self._solver = max_steps, IterativeSolver(problem, options, max_steps)
        self.count = self._solver.columns.n_rows
        self._fits: dict[float, Solution] = {}

    @property
    def singular_values(self) -> Floats:
        """Estimates of the least and the largest, which only set the default grid."""
        return extreme_singular_values(self._problem, self._solver.columns)

    def _path(self, solver: IterativeSolver, alphas: Floats) -> Iterator[tuple[int, Solution]]:
        """Yield each place in the grid with its fit, from the largest alpha down."""
        targets = np.arange(self._problem.rows.y.shape[1])
        for place in np.argsort(-alphas).tolist():
            yield place, solver.solve(float(alphas[place]), targets)

    def train_errors(self, alphas: Floats) -> tuple[Floats, Floats]:
        """Return the errors on all rows, and those of fitting no feature."""
        columns, (x, y, _) = self._solver.columns, self._problem.rows
        errors = np.empty((len(alphas), y.shape[1]))
        has_room = errors.size * columns.n <= len(x) * x.entries_per_row  # No more than X takes.
        for place, solution in self._path(self._solver, alphas):
            if has_room and not solution.error_estimate:
                self._fits[float(alphas[place])] = solution
            errors[place] = solution.table[RSS] / (columns.weight / columns.scaling.weight_scale)
        spreads = columns.norms / np.sqrt(columns.weight) / columns.scaling.scale
        return errors, spreads[columns.n + 1 :] ** 2

    def kept_fit(self, alphas: Floats) -> Solution | None:
        """Return the fit of all rows at one alpha or at one for each target, if it was kept."""

        def of_targets(alpha: float, targets: Integers) -> Solution:
            whole, n = self._fits[alpha], self._solver.columns.n
            origin = whole.origin[np.r_[: n + 1, n + 1 + targets]]
            return whole._replace(table=whole.table[:, targets], origin=origin)

        p, is_kept = self._problem.rows.y.shape[1], self._fits.keys() >= set(alphas.tolist())
        return self._stored.widened(solve_by_alpha(alphas, p, of_targets)) if is_kept else None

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
