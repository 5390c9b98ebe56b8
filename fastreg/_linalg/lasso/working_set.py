"""Penalised and bounded fits without the Gram matrix of all columns.

Only a working set of columns is fitted. One product with X' then checks the others, for several
alphas at once, and those that would gain join the set.
"""

from collections.abc import Iterator

import numpy as np

from fastreg._base.arrays import Array, Floats, Integers
from fastreg._base.tolerances import SUM_ERROR
from fastreg._data.options import Options
from fastreg._data.rows import Rows
from fastreg._linalg.column_stats import ColumnStats, sum_columns
from fastreg._linalg.lasso.dual import DualSolver
from fastreg._linalg.lasso.fits import FittedRun, Goal, LassoIterate
from fastreg._linalg.lasso.on_gram import GramSolver
from fastreg._linalg.lasso.penalties import penalties_of
from fastreg._linalg.problem import Problem
from fastreg._linalg.row_blocks import row_blocks

# A set takes in at least this many columns at a time, and up to as many as are not 0.
_ADDED_COLUMNS = 200

# Summing, centring and factoring a set's Gram matrix takes this many times its memory.
_COPIES = 4

# A read of X checks up to this many alphas, whose gradients and residuals have so many cells.
_MAX_ALPHAS, _CHECKED_CELLS = 32, 1 << 22


class WorkingSetSolver:
    """Fits rows of any width, one target at a time."""

    def __init__(self, problem: Problem, options: Options) -> None:
        sums, rows = sum_columns(problem), problem.rows
        self.stats, self._sums = ColumnStats(sums, options.fit_intercept), sums
        # An absent row may hold anything, which a product with X' would not skip.
        if sums.n_rows < len(rows.x):
            rows = rows.take_rows(rows.present())
        self._problem, self._options = problem.with_rows(rows), options

    def _fit_set(
        self, columns: Integers, target: int, alphas: Floats, goal: Goal, start: Floats
    ) -> tuple[Problem, LassoIterate]:
        """Fit a target on some columns, and return their rows too."""
        (x, y, weights), n = self._problem.of_targets(slice(target, target + 1)).rows, self.stats.n
        problem = self._problem.with_rows(Rows.of(x.take_columns(columns), y, weights))
        sums = self._sums.of_lines(np.append(columns, [n, n + 1 + target]))
        options, targets = self._options.of_features(columns), np.zeros(len(alphas), np.int64)
        if np.count_nonzero(start) > self.stats.n_rows or not options.l1_ratio:
            stats = ColumnStats(sums, options.fit_intercept)
            fits = LassoIterate(
                stats, alphas, targets, penalties_of(stats, options, alphas, targets)
            )
            if DualSolver.suits(stats, options, fits.penalties):
                declined = DualSolver(problem, stats).solve(
                    fits, np.arange(len(alphas)), goal, start
                )
                if len(declined) == 0:
                    fits.snap_to_breakpoints(goal)
                    return problem, fits
        remedy = "Pass a larger alpha" if options.l1_ratio else "Use fewer columns"
        problem.rows.check_work_matrix(
            len(sums.scaling.shift), len(sums.scaling.shift), remedy, _COPIES
        )
        solver = GramSolver(problem.gram(sums.scaling), options, problem)
        return problem, solver.solve(alphas, targets, goal, start)

    def _gradients(self, of_set: Problem, fits: LassoIterate) -> Floats:
        """Return half the gradients of the rss, for all columns."""
        stats, n = self.stats, self.stats.n
        blocks = row_blocks(of_set, fits.stats.scaling, fits.parameters.high.T)
        residuals = np.hstack([(own.fitted - own.y).T * own.weights for own in blocks])
        grad: Floats = self._problem.rmatvec(residuals)
        grad *= stats.scaling.scale[:n]
        if stats.fit_intercept:
            grad -= np.outer(residuals.sum(axis=1), stats.means[:n])
        return grad

    def _gradient_errors(self, fits: LassoIterate) -> Floats:
        """Return a bound for each column, that holds for all of some fits."""
        norms, n = fits.stats.error_norms, self.stats.n
        of_fit = (fits.error + SUM_ERROR * fits.term_size(norms)).max()
        of_product = SUM_ERROR * (np.sqrt(fits.rss + fits.rss_error).max() + of_fit)
        bounds: Floats = of_fit * self.stats.error_norms[:n] + of_product * self.stats.uncentred[:n]
        return bounds

    def _gains(
        self, grad: Floats, errors: Floats, alphas: Floats, target: int, columns: Integers | slice
    ) -> Floats:
        """Return how steeply the objectives may fall along some columns, from where they rest."""
        targets, norms = np.full(len(alphas), target), self.stats.norms[: self.stats.n][columns]
        penalties = penalties_of(self.stats, self._options, alphas, targets, columns)
        gains = (penalties.downhill(grad[:, columns]) + errors[columns] - penalties.l1) / norms
        return np.where(norms > 0, np.where(np.isnan(gains), np.inf, gains), -np.inf)

    def _most_gains(self, grad: Floats, errors: Floats, alpha: float, target: int) -> Floats:
        """Return for each column the most of its `_gains` at one alpha."""
        extremes = np.array([grad.min(axis=0), grad.max(axis=0)])
        most: Floats = self._gains(extremes, errors, np.array([alpha]), target, np.s_[:]).max(
            axis=0
        )
        return most

    def _path(self, alphas: Floats, target: int, goal: Goal) -> Iterator[FittedRun]:
        at_top = penalties_of(self.stats, self._options, alphas[:1], np.array([target]))
        x, done, count = at_top.nearest_to_zero()[0], 0, 1
        columns = np.union1d(np.flatnonzero(x), [0])
        most = int(np.clip(_CHECKED_CELLS // max(self._problem.rows.x.shape), 1, _MAX_ALPHAS))
        while done < len(alphas):
            tried = alphas[done : done + count]
            may_be_unpenalised = len(self._options.units.controls) > 0 or not tried.all()
            own_goal = goal._replace(needs_rss=True) if may_be_unpenalised else goal
            of_set, fits = self._fit_set(columns, target, tried, own_goal, x[columns])
            grad, errors = self._gradients(of_set, fits), self._gradient_errors(fits)
            grad[:, columns] = fits.grad

            # Few columns could gain even at the least alpha, and only those are checked at each.
            ranks = self._most_gains(grad, errors, tried[-1], target)
            suspects = np.setdiff1d(np.flatnonzero(ranks >= 0), columns, assume_unique=True)
            is_short = (self._gains(grad, errors, tried, target, suspects) >= 0).any(axis=1)
            # Nothing improves on a perfect fit at no cost in penalty, though every column ties.
            is_short &= ~(_is_exact(fits) & _has_least_penalty(fits))
            if passed := int(np.cumprod(~is_short).sum()):
                places = target * len(alphas) + np.arange(done, done + passed)
                yield FittedRun(places, columns, fits.subset(slice(passed)), grad[:passed])

            last = min(passed, len(tried) - 1)
            x[columns] = fits.coefficients[last]
            ranks = self._most_gains(grad[last:], errors, tried[-1], target) if last else ranks
            # Without progress the set only grows, so that this ends.
            kept = np.union1d(np.flatnonzero(x), columns[:1] if passed else columns)
            added = min(np.count_nonzero(x), np.inf if passed else 2 * len(suspects))
            columns = _with_best(kept, ranks, int(max(added, _ADDED_COLUMNS)))
            done, count = done + passed, min(2 * passed + 2, most)

    def runs(
        self, alphas: Floats, goal: Goal, targets: Integers | None = None
    ) -> Iterator[FittedRun]:
        """As `GramSolver.runs`."""
        for target in range(len(alphas)) if targets is None else targets.tolist():
            yield from self._path(alphas[target], target, goal)


def _is_exact(fits: LassoIterate) -> Array:
    """Return which fits leave residuals at the rounding level of y's spread."""
    found: Array = fits.rss + fits.rss_error <= (SUM_ERROR * fits.stats.norms[-1]) ** 2
    return found


def _has_least_penalty(fits: LassoIterate) -> Array:
    """Return which fits use no penalised column, beyond what its bounds demand."""
    penalties = fits.penalties
    is_used = fits.coefficients != penalties.nearest_to_zero()
    found: Array = ~(is_used & (penalties.l1 + penalties.l2 > 0)).any(axis=1)
    return found


def _with_best(kept: Integers, ranks: Floats, count: int) -> Integers:
    """Return some columns, and up to `count` others of the highest rank."""
    ranks[kept] = -np.inf
    best = np.argpartition(-ranks, min(count, len(ranks) - 1))[:count]
    return np.union1d(kept, best[ranks[best] > -np.inf])
