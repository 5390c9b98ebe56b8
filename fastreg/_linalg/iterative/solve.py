"""Conjugate gradients in float64, inside iterative refinement with double-double gradients."""

from functools import cached_property

import numpy as np

from fastreg._base.arrays import Floats, Integers, row_norms
from fastreg._base.double_double import DoubleDouble
from fastreg._base.tolerances import (
    COEFFICIENT_TOLERANCE,
    LEAST_COEFFICIENT_NORM,
    ROUNDING_LEVEL,
    RSS_TOLERANCE,
)
from fastreg._data.options import Options
from fastreg._linalg.column_stats import ColumnStats, sum_columns
from fastreg._linalg.direct.error_bounds import relative
from fastreg._linalg.direct.finish import clear_constant_targets, solve_by_alpha, unscaled
from fastreg._linalg.iterative.cost import OutOfSteps
from fastreg._linalg.iterative.min_norm import NullSpace
from fastreg._linalg.iterative.operator import Budget, NormalOperator
from fastreg._linalg.iterative.probe import LEAST_TOLERANCE, RITZ_MARGIN, Conditioning, probe
from fastreg._linalg.problem import Problem
from fastreg._linalg.solution import UNKNOWN_RANK, ErrorEstimate, Solution
from fastreg._linalg.stored_columns import StoredColumns
from fastreg._linalg.target_batches import target_batches

# The most steps for the probe of one alpha, and for each batch of its targets.
_MAX_STEPS = 20_000

_MAX_ROUNDS, _MAX_MIN_NORM_ROUNDS = 8, 6

# A run of steps aims at this share of the error that is allowed, so that one run is mostly enough.
_AIM = 0.25


class _Batch:
    """The fits of some targets that share an alpha. It moves their `parameters` in place."""

    def __init__(
        self,
        operator: NormalOperator,
        conditioning: Conditioning,
        null_space: NullSpace | None,
        parameters: DoubleDouble,
        targets: Integers,
    ) -> None:
        self.operator, self.conditioning, self._null_space = operator, conditioning, null_space
        self._amplification = null_space.amplification if null_space else 1.0
        self.parameters, self.targets = parameters, targets
        self._y_columns, self._eigenvalue = operator.n + 1 + targets, conditioning.least_eigenvalue
        self._null_errors = np.zeros(len(targets))
        self._grad, self.rss = operator.gradient(parameters, targets)

    def _move(self, steps: Floats) -> None:
        self.parameters[:] = self.parameters + self.operator.parameters_of(steps)
        self._grad, self.rss = self.operator.gradient(self.parameters, self.targets)

    def _size(self, norms: Floats) -> Floats:
        return row_norms(self.parameters.high[:, :-1] * norms[: self.operator.n])

    def _promised_size(self) -> Floats:
        """Return what the promise measures the coefficients' error against."""
        norms = self.operator.columns.norms
        return np.maximum(self._size(norms), LEAST_COEFFICIENT_NORM * norms[self._y_columns])

    def _rss_errors(self) -> Floats:
        """Return the relative errors of the rss, or 0 where the residuals are only rounding."""
        excess = row_norms(self._grad) ** 2 / self._eigenvalue  # Over the least objective.
        errors = excess + 2 * self._size(np.sqrt(self.operator.penalty.values)) * np.sqrt(excess)
        uncentred = self.operator.columns.uncentred
        level = ROUNDING_LEVEL * (uncentred[self._y_columns] + self._size(uncentred))
        return np.where(self.rss + errors <= level**2, 0.0, relative(errors, self.rss))

    def errors(self) -> ErrorEstimate:
        """Return the largest relative errors of any target."""
        errors = row_norms(self._grad) / self._eigenvalue * self._amplification + self._null_errors
        return ErrorEstimate(
            float(relative(errors, self._promised_size()).max()),
            float(self._rss_errors().max()),
            self.conditioning.rank_is_unsure,
        )

    def _refine(self) -> None:
        """Take runs of steps until the tolerance is met, or the gradient stops falling."""
        operator, last_norms = self.operator, np.full(len(self.targets), np.inf)
        for _ in range(_MAX_ROUNDS):
            norms = row_norms(self._grad)
            # A strong penalty leaves coefficients so small that the promise would allow 0.
            sizes = np.minimum(self._promised_size(), self._size(operator.scales))
            share = COEFFICIENT_TOLERANCE * self._eigenvalue / self._amplification / 2
            allowed = np.minimum(share * sizes, norms * RSS_TOLERANCE / self._rss_errors())
            is_open = (norms > allowed) & (norms < last_norms / 2)
            if not is_open.any():
                return
            # With no coefficients to go by, the aim is relative to the step.
            tolerance = max(LEAST_TOLERANCE, 0.0 if sizes.all() else _AIM * share)
            run = operator.step_against(
                self._grad * is_open[:, None], tolerance, _AIM * allowed / tolerance
            )
            # The steps can show nothing below the penalty's bound.
            if self._eigenvalue != (bound := operator.least_penalty()):
                seen = run.least_eigenvalue()
                if seen * RITZ_MARGIN < self._eigenvalue:
                    self._eigenvalue = max(seen / RITZ_MARGIN, bound)
            self._move(run.x)
            last_norms = np.where(is_open, norms, last_norms)

    def solve(self) -> None:
        """Refine, and move to the minimum norm. Each of the two leaves the other a little to do."""
        self._refine()
        if not (null_space := self._null_space):
            return
        for rounds_left in reversed(range(_MAX_MIN_NORM_ROUNDS)):
            grad, self._null_errors = null_space.gradient(self.parameters[:, :-1])
            if self.errors().meets_tolerance or not rounds_left:
                return
            self._move(null_space.steps(grad))
            self._refine()


class IterativeSolver:
    """Fits some rows for any alphas. Each fit of a target starts from its last one.

    With `max_steps`, a fit that misses the tolerance raises `OutOfSteps`.
    """

    def __init__(self, problem: Problem, options: Options, max_steps: int | None = None) -> None:
        self.problem, self.options, self._max_steps = problem, options, max_steps
        self.columns = ColumnStats(sum_columns(problem), options.fit_intercept, options.units)

    @cached_property
    def _parameters(self) -> DoubleDouble:
        n = self.columns.n
        parameters = DoubleDouble.zeros(self.problem.rows.y.shape[1], n + 1)
        parameters[:, n] = self.columns.offsets[n + 1 :]
        return parameters

    def solve(self, alpha: float, targets: Integers) -> Solution:
        """Fit the targets that share an alpha."""
        columns, n, rounding = self.columns, self.columns.n, self.options.rank_tolerance
        steps = self._max_steps or _MAX_STEPS
        operator = NormalOperator(self.problem, columns, alpha, rounding, Budget(steps))
        conditioning, parameters = probe(operator, rounding), self._parameters[targets]
        parameters[:, :n] *= operator.scales > 0
        eigenvalue, null, _ = conditioning
        null_space = None if null is None else NullSpace(operator, null, eigenvalue)
        rss, estimates = np.empty(len(targets)), []
        for part in target_batches(len(targets), 2 * n):
            operator.budget = Budget(steps)
            batch = _Batch(operator, conditioning, null_space, parameters[part], targets[part])
            batch.solve()
            parameters[part], rss[part] = batch.parameters, batch.rss
            estimates.append(batch.errors())
            if self._max_steps and not estimates[-1].meets_tolerance:
                raise OutOfSteps
        self._parameters[targets] = parameters
        errors = ErrorEstimate.worst_of(estimates)
        return self._solution(targets, rss, errors, operator.penalty.excess)

    def _solution(
        self, targets: Integers, rss: Floats, errors: ErrorEstimate, excess: Integers
    ) -> Solution:
        columns, n = self.columns, self.columns.n
        squares = columns.centred_squares[own := n + 1 + targets]
        clear_constant_targets(rss, squares, 4 * ROUNDING_LEVEL * columns.uncentred[own])
        scaled = targets, self._parameters[targets], rss, squares, columns.norms[:n], excess
        return Solution(
            *unscaled(columns.scaling, *scaled),
            rank=UNKNOWN_RANK,
            n_rows=columns.n_rows,
            condition=np.nan,
            solver="conjugate gradients",
            error_estimate=None if errors.meets_tolerance else errors,
        )


@np.errstate(all="ignore")
def solve_iteratively(problem: Problem, options: Options, max_steps: int | None) -> Solution:
    """Fit all targets."""
    stored = StoredColumns(problem, options)
    solver = IterativeSolver(stored.problem, stored.options, max_steps)
    return stored.widened(solve_by_alpha(options.alpha, problem.rows.y.shape[1], solver.solve))
