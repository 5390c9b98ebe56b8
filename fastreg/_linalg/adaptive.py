"""The steps of docs/accuracy.md. Each is taken only if the last cannot vouch for its digits."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from fastreg._base.arrays import Array, Floats, Integers
from fastreg._base.tolerances import (
    COEFFICIENT_TOLERANCE,
    POLISH_TOLERANCE,
    ROUNDING_LEVEL,
    RSS_TOLERANCE,
)
from fastreg._data.options import Options
from fastreg._linalg import rank, refinement, uneven_rows
from fastreg._linalg.attempt import Attempt
from fastreg._linalg.cholesky import Cholesky
from fastreg._linalg.error_bounds import Iterate, first_iterate
from fastreg._linalg.gram import Gram, Problem, extended_gram, is_worth_polishing, plain_gram
from fastreg._linalg.min_norm import Dependence
from fastreg._linalg.normal_equations import NormalEquations
from fastreg._linalg.outcome import Outcome, for_each_alpha, to_solution
from fastreg._linalg.recenter import recenter_and_rescale
from fastreg._linalg.solution import Solution

# Rounding errors of y are taken to be this many times those of its typical value.
_TYPICAL_MARGIN = 16

# Two runs of rotations that agree less well than this may both be far off.
_MAX_ROTATION_ERROR = 1e-4


class AdaptiveSolver:
    """The fits of some rows, from their settled plain sums."""

    def __init__(self, problem: Problem, gram: Gram, options: Options) -> None:
        self.problem, self.gram, self.options = problem, gram, options
        self.is_small = is_worth_polishing(problem.rows)
        self._extended_gram: Gram | None = None

    @cached_property
    def plain(self) -> NormalEquations:
        """The equations in float64."""
        return NormalEquations(self.gram, self.options.fit_intercept, self.options.standardize)

    @cached_property
    def extended(self) -> NormalEquations:
        """The equations in double-double, which take a second pass."""
        self._extended_gram = extended_gram(self.problem, self.gram.scaling)
        return NormalEquations(
            self._extended_gram, self.options.fit_intercept, self.options.standardize
        )

    def best_gram(self) -> Gram:
        """Return the most precise sums that have been taken."""
        return self._extended_gram or self.gram

    @cached_property
    def sample(self) -> tuple[Floats, Floats]:
        """X and Y in a few rows."""
        return uneven_rows.sample_of(self.problem.rows)

    def solve(self, alpha: float, targets: Integers, polish: bool = False) -> Attempt:
        """Fit the targets that share an alpha. With `polish`, refine far past the promise."""
        columns, polish = targets + self.gram.features + 1, polish or self.is_small
        if self.options.precision != "extended":
            attempt = self._in_double(alpha, columns, polish)
            if attempt and (attempt.meets_tolerance() or self.options.precision == "double"):
                return attempt
        attempt = self._in_extended(alpha, columns, polish, self.options.rank_tolerance)
        if not alpha and len(exceptions := self._exceptions(attempt)):
            attempt = self._with_balanced_rank(attempt, exceptions, polish)
        if not attempt.meets_tolerance():
            basis = np.arange(self.gram.features) if alpha else attempt.dependence.basis
            rotated = self._by_rotations(attempt, basis)
            if rotated.worst_error() < min(attempt.worst_error(), _MAX_ROTATION_ERROR):
                return rotated
        return attempt

    def _is_done(self, factor: Cholesky, fits: Iterate, polish: bool) -> Array:
        equations = factor.equations
        tolerance = POLISH_TOLERANCE if polish else COEFFICIENT_TOLERANCE
        is_close = fits.coefficient_errors(equations) <= tolerance
        if (fits.rss_errors(np.zeros(1)) <= RSS_TOLERANCE).all():
            return is_close
        # One huge y must not pass the residuals of all other rows off as rounding.
        typical = uneven_rows.typical_magnitudes(self.sample[1])[fits.columns - equations.n - 1]
        typical *= equations.scaling.scale[fits.columns] * np.sqrt(equations.weight)
        norms = np.minimum(equations.uncentred[fits.columns], _TYPICAL_MARGIN * typical)
        level = ROUNDING_LEVEL * norms
        return is_close & (fits.rss_errors(level) <= RSS_TOLERANCE)

    def _refine(self, factor: Cholesky, fits: Iterate, polish: bool) -> None:
        refinement.refine(self.problem, factor, fits, lambda: self._is_done(factor, fits, polish))

    def _exceptions(self, attempt: Attempt) -> Floats:
        """Return rows of X that contradict the dependence that was found."""
        factor, dependence = attempt.factor, attempt.dependence
        if self.options.tolerance_was_given or len(dependence.dependent) == 0:
            return np.empty((0, self.gram.features))
        return uneven_rows.exceptions(self.problem.rows, self.sample[0], factor, dependence)

    def _confirm(self, factor: Cholesky, nulls: Iterate) -> bool:
        """Check the columns that plain sums call dependent, unless extended sums cost less."""
        unsettled = np.count_nonzero(~rank.is_settled(factor, nulls))
        if unsettled:
            is_cheap = unsettled <= 1 + factor.equations.n / 4 or self.options.precision == "double"
            if not (is_cheap and rank.is_plausible(self.sample[0], factor, nulls)):
                return False
            rank.refine_nulls(self.problem, factor, nulls)
        return rank.is_confirmed(factor, nulls)

    def _in_double(self, alpha: float, columns: Integers, polish: bool) -> Attempt | None:
        """Take steps 1 and 2, or return None if they cannot even settle the rank."""
        is_pinned = self.options.precision == "double"
        factor = Cholesky(self.plain, alpha, self.options.rank_tolerance)
        nulls = rank.null_vectors(factor)
        is_sure = factor.basis_is_surely_independent()
        if len(factor.dependent):
            is_sure = is_sure and not alpha and self._confirm(factor, nulls)
        fits = first_iterate(factor, columns)
        attempt = Attempt("cholesky", factor, fits, rank.dependence_of(factor, nulls))
        attempt.rank_is_unsure = not is_sure or len(self._exceptions(attempt)) > 0
        if attempt.rank_is_unsure and not is_pinned:
            return None

        is_close = fits.coefficient_errors(self.plain) <= COEFFICIENT_TOLERANCE
        only_rss_is_left = is_pinned or (is_close.all() and not polish)
        if only_rss_is_left and not self._is_done(factor, fits, polish=False).all():
            refinement.measure_rss(self.problem, factor, fits)
        if not is_pinned:
            self._refine(factor, fits, polish)
        return attempt

    def _in_extended(
        self, alpha: float, columns: Integers, polish: bool, tolerance: float
    ) -> Attempt:
        factor = Cholesky(self.extended, alpha, tolerance)
        fits, nulls = first_iterate(factor, columns), rank.null_vectors(factor)
        self._refine(factor, fits, polish)
        if not alpha:
            rank.refine_nulls(self.problem, factor, nulls)
        is_unsure = bool(alpha and len(factor.dependent))
        return Attempt("extended", factor, fits, rank.dependence_of(factor, nulls), is_unsure)

    def _with_balanced_rank(self, attempt: Attempt, exceptions: Floats, polish: bool) -> Attempt:
        """Judge the rank again with all rows alike, and fit again if that finds more columns."""
        sample = np.vstack([self.sample[0], exceptions])
        rows = uneven_rows.balanced(self.problem.rows, sample, self.options.fit_intercept)
        problem = self.problem._replace(rows=rows)
        judge = AdaptiveSolver(
            problem, recenter_and_rescale(problem, plain_gram(problem)), self.options
        )
        no_targets, n = attempt.fits.columns[:0], self.gram.features
        found = judge._in_extended(0.0, no_targets, False, self.options.rank_tolerance).dependence
        if len(found.basis) <= len(attempt.dependence.basis):
            return attempt
        if len(found.basis) == n:
            retried = self._in_extended(0.0, attempt.fits.columns, polish, tolerance=0.0)
            if len(retried.factor.basis) == n:
                return retried
        rotated = self._by_rotations(attempt, found.basis)
        return replace(rotated, dependence=found.rescaled(attempt.dependence.exponents))

    def _by_rotations(self, attempt: Attempt, basis: Integers) -> Attempt:
        factor = attempt.factor
        fits = uneven_rows.by_rotations(self.problem.rows, factor, basis, attempt.fits.columns)
        dependence = attempt.dependence if not factor.alpha else rank.no_dependence(factor)
        return Attempt("extended rotations", factor, fits, dependence)

    def dependence_behind_ridge(self) -> Dependence:
        """Judge the rank of X for a fit that does not depend on it, so only as far as is cheap."""
        if self.is_small or self._extended_gram:
            return self.solve(0.0, np.arange(0)).dependence
        factor = Cholesky(self.plain, 0.0, self.options.rank_tolerance)
        return rank.dependence_of(factor, rank.null_vectors(factor))


def solve_primal(problem: Problem, gram: Gram, options: Options) -> Solution:
    """Fit all targets, given the first plain sums."""
    solver = AdaptiveSolver(problem, recenter_and_rescale(problem, gram), options)
    unpenalised = []

    def solve(alpha: float, targets: Integers) -> Outcome:
        attempt = solver.solve(alpha, targets)
        if not alpha:
            unpenalised.append(attempt.dependence)
        was_accurate, outcome = attempt.meets_tolerance(), attempt.outcome(problem)
        if was_accurate and not outcome.meets_tolerance and options.precision != "double":
            # Spreading the fit over dependent columns magnified its error.
            return solver.solve(alpha, targets, polish=True).outcome(problem)
        return outcome

    outcomes = for_each_alpha(options.alpha, problem.rows.y.shape[1], solve)
    dependence = unpenalised[0] if unpenalised else solver.dependence_behind_ridge()
    solution = to_solution(
        outcomes, solver.gram.n_rows, len(dependence.basis), dependence.involved()
    )
    return solution._replace(kept=solver.best_gram())
