"""The errors of a lasso's path on all rows and on folds, as `fit_lasso_cv` needs them."""

from functools import partial

import numpy as np

from fastreg._base.arrays import Array, Floats
from fastreg._base.limits import max_bytes
from fastreg._base.tolerances import PLAIN_UNIT
from fastreg._data.options import Options
from fastreg._data.rows import Rows
from fastreg._data.shift_scale import ShiftScale
from fastreg._linalg.gram import Gram
from fastreg._linalg.lasso.fits import PREDICTIONS
from fastreg._linalg.lasso.on_gram import GramSolver
from fastreg._linalg.lasso.solve import solve_lasso, solver_for, suits_gram
from fastreg._linalg.problem import Problem
from fastreg._linalg.solution import LEVEL, RSS, LinearPredictor
from fastreg._linalg.stored_columns import StoredColumns
from fastreg._models.cv.folds import Folds
from fastreg._models.cv.held_out import HeldOut
from fastreg._models.cv.kfold import (
    FittedPath,
    about_shift,
    grams_by_parts,
    kfold_errors,
    squares_from_rows,
)


def _fit_path(alphas: Floats, options: Options, gram: Gram) -> FittedPath | None:
    """Return the fits of a training set, for descending alphas."""
    n, p = gram.features, len(gram.scaling.shift) - gram.features - 1
    parameters, error = np.empty((p * len(alphas), n + 1)), 0.0
    for places, _, fits, _ in GramSolver(gram, options).runs(np.tile(alphas, (p, 1)), PREDICTIONS):
        parameters[places] = fits.parameters.high
        if not fits.meets(PREDICTIONS).all():
            error = max(
                error, float((fits.coefficient_errors() + fits.is_unsure(PREDICTIONS)).max())
            )
    if error and gram.unit == PLAIN_UNIT:
        return None
    by_alpha = parameters.reshape(p, len(alphas), n + 1).T.copy().reshape(n + 1, -1)
    shifted = about_shift(gram.scaling, by_alpha, options.fit_intercept).reshape(n + 1, -1, p)
    return FittedPath(len(alphas), lambda part: shifted[..., part].reshape(n + 1, -1), float(error))


def _mean_squares(test: Problem, path: LinearPredictor) -> Floats:
    """Return the errors of the fits of one target, from the columns that any of them uses."""
    used, (x, y, weights) = np.union1d(np.flatnonzero(path.coef.any(axis=1)), [0]), test.rows
    total = (row_weights := test.rows.weight_vector()).max()
    shift = np.append(path.origin[used], [0.0, path.level[0]])
    scaling = ShiftScale(shift, np.ones(len(shift)), 1 / total)
    parameters = np.vstack([path.coef[used], path.level - path.level[0] + path.remainder])
    of_used = test.with_rows(Rows.of(x.take_columns(used), y, weights))
    return squares_from_rows(of_used, scaling, parameters) / float((row_weights / total).sum())


class LassoValidation:
    """As the forms of `Validation`. Without folds, each row is one."""

    def __init__(self, problem: Problem, folds: Folds | None, options: Options) -> None:
        self._problem, self._folds, self._options = problem, folds, options
        self.gram: Gram | None = None
        self._parts: list[Gram] = []
        if folds and self._suits_parts(folds):
            self.gram, self._parts = grams_by_parts(problem, folds)
        self.solver = solver_for(problem, options, self.gram)
        self.count = self.solver.stats.n_rows
        # Empty columns change no error, so only the grid and the final fit see them.
        self._path_solver = self.solver
        if not self._parts and (stored := StoredColumns(problem, options)).problem is not problem:
            self._problem, self._options = stored.problem, stored.options
            self._path_solver = solver_for(self._problem, self._options)

    def _suits_parts(self, folds: Folds) -> bool:
        """Return whether the Gram matrices of all parts can be kept, in any precision."""
        rows = self._problem.rows
        cells = len(folds.parts) * rows.width * (rows.x.shape[1] + 2)
        return self._problem.is_chunked or (suits_gram(self._problem) and 16 * cells <= max_bytes())

    def _for_targets(self, descending: Floats) -> Floats:
        return np.tile(descending, (self._problem.rows.y.shape[1], 1))

    def train_errors(self, alphas: Floats) -> tuple[Floats, Floats, Array]:
        """Return the `train`, `variances` and `is_empty` of `Curves`."""
        order, stats = np.argsort(-alphas), self._path_solver.stats
        grid, goal = self._for_targets(alphas[order]), PREDICTIONS._replace(needs_rss=True)
        table = solve_lasso(self._path_solver, self._options, grid, goal).solution.table
        penalised = table[:LEVEL][self._options.units.penalised(stats.n, 1.0)]
        is_empty = np.count_nonzero(penalised, axis=0) == 0
        errors = table[RSS].reshape(grid.shape).T / (stats.weight / stats.scaling.weight_scale)
        spreads = stats.norms / np.sqrt(stats.weight) / stats.scaling.scale
        places = np.argsort(order)
        return errors[places], spreads[stats.n + 1 :] ** 2, is_empty.reshape(grid.shape).T[places]

    def _by_parts(self, folds: Folds, alphas: Floats) -> tuple[Floats, Floats, float]:
        parts = self._parts or grams_by_parts(self._problem, folds)[1]
        fit_path = partial(_fit_path, alphas, self._options)
        errors, weights, error = kfold_errors(self._problem, folds, parts, fit_path)
        units = 1 / parts[0].scaling.scale[parts[0].features + 1 :]
        return errors * units * units, weights, error

    def _by_refits(self, folds: Folds, alphas: Floats) -> tuple[Floats, Floats, float]:
        problem, options, worst = self._problem, self._options, 0.0
        errors = np.empty((len(folds.tests_on), len(alphas), problem.rows.y.shape[1]))
        row_weights, weights = problem.rows.weight_vector(), np.empty(len(errors))
        for fold, split in enumerate(folds.splits()):
            for target in range(errors.shape[2]):
                rows = problem.of_targets(slice(target, target + 1)).rows
                train, test = (problem.with_rows(rows.take_rows(np.sort(own))) for own in split)
                solver = solver_for(train, options)
                found = solve_lasso(solver, options, alphas[None], PREDICTIONS).solution
                errors[fold, :, target] = _mean_squares(test, found.predictor)
                worst = max(worst, found.error_estimate.worst if found.error_estimate else 0.0)
            weights[fold] = (row_weights[split[1]] / row_weights.max()).sum()
        return errors, weights, worst

    def errors(self, alphas: Floats, keeps_errors: bool = True) -> HeldOut:
        """Return those of the folds."""
        folds, order = self._folds, np.argsort(-alphas)
        folds = folds or Folds.of_groups(self._problem.rows.present(), np.arange(self.count))
        of_folds = self._by_parts if self._suits_parts(folds) else self._by_refits
        errors, weights, error = of_folds(folds, alphas[order])
        return HeldOut.of(errors[:, np.argsort(order)], weights, error)
