"""The steps of docs/accuracy.md. Each is taken only if the last misses the tolerance."""

from collections.abc import Generator, Iterator
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from fastreg._base.arrays import Array, Floats, Integers
from fastreg._base.tolerances import (
    COEFFICIENT_TOLERANCE,
    POLISH_TOLERANCE,
    ROUNDING_LEVEL,
    RSS_TOLERANCE,
)
from fastreg._data.options import Options
from fastreg._linalg.direct import rank, refinement, uneven_rows
from fastreg._linalg.direct.cholesky import Cholesky
from fastreg._linalg.direct.error_bounds import Iterate, first_iterate
from fastreg._linalg.direct.finish import joined, solution_of
from fastreg._linalg.direct.min_norm import Dependence
from fastreg._linalg.direct.shifted_cholesky import (
    ShiftedCholesky,
    alpha_bands,
    penalty_eigenvectors,
)
from fastreg._linalg.gram import Gram
from fastreg._linalg.normal_equations import NormalEquations
from fastreg._linalg.precision import escalate
from fastreg._linalg.problem import Problem
from fastreg._linalg.recenter import recenter_and_rescale
from fastreg._linalg.solution import Solution
from fastreg._linalg.target_batches import (
    LEAST_TARGETS_PER_PASS,
    batches_of,
    has_many_alphas,
    targets_by_alpha,
)

# Rounding errors of y are taken to be this many times those of its typical value.
_TYPICAL_MARGIN = 16

# A double-double factor takes as long as refining on n**3 over this many entries of sparse rows.
_FACTOR_WORK_PER_ENTRY = 32

# Two runs of rotations that agree less well than this may both be far off.
_MAX_ROTATION_ERROR = 1e-4


class AdaptiveSolver:
    """Cholesky, then refinement, then double-double, then rotations, as far as they are needed.

    `gram` is in float64, and comes from `recenter_and_rescale`.
    """

    def __init__(self, problem: Problem, options: Options, gram: Gram | None = None) -> None:
        self.problem, self.options = problem, options
        self.gram = gram or recenter_and_rescale(problem)
        self._extended_gram: Gram | None = None

    @cached_property
    def plain(self) -> NormalEquations:
        """The equations in float64."""
        return NormalEquations(self.gram, self.options.fit_intercept, self.options.units)

    @cached_property
    def extended(self) -> NormalEquations:
        """The equations in double-double, which take a second pass."""
        self._extended_gram = gram = self.problem.gram(self.gram.scaling, extended=True)
        return NormalEquations(gram, self.options.fit_intercept, self.options.units)

    @cached_property
    def sample(self) -> tuple[Floats, Floats]:
        """X and Y in a few rows."""
        return self.problem.add_up(
            lambda own: (own.rows.count_present(), *uneven_rows.sample_of(own.rows)),
            uneven_rows.merged_samples,
        )[1:]

    def solve(self, alpha: float, targets: Integers, polish: bool | None = None) -> Iterate:
        """Fit the targets that share an alpha. To `polish` is to refine far past the tolerance."""
        polish = self.problem.is_worth_polishing if polish is None else polish
        task = alpha, targets + self.gram.features + 1, polish
        return escalate(
            self.options.precision,
            partial(self._in_double, *task),
            partial(self._beyond_double, *task),
            lambda fits: fits.errors().meets_tolerance,
        )

    def dependence(self) -> Dependence:
        """Decide the rank of X."""
        return self.solve(0.0, np.arange(0)).dependence

    def solve_all(self) -> Solution:
        """Fit all targets."""
        solution = joined(self._solutions(), self.problem.rows.y.shape[1])
        if self.options.alpha.all():
            # A ridge fit does not depend on the rank, so that is decided only as far as is cheap.
            if self.problem.is_worth_polishing or self._extended_gram:
                found = self.dependence()
            else:
                found = rank.dependence_in(Cholesky(self.plain, 0.0, self.options.rank_tolerance))
            solution = solution._replace(rank=len(found.basis), dependent=found.involved())
        return solution._replace(kept=self._extended_gram or self.gram)

    def _solutions(self) -> Iterator[tuple[Integers, Solution]]:
        """Yield batches of targets with their fits, from the least alpha on."""
        alphas, n = (
            np.broadcast_to(self.options.alpha, self.problem.rows.y.shape[1]),
            self.gram.features,
        )
        for band in alpha_bands(alphas):
            left = yield from self._by_eigenvectors(alphas, band)
            for group in targets_by_alpha(alphas, left):
                # Each batch is factored again, which costs little beside n targets.
                for batch in batches_of(group, 2 * n, least=n):
                    yield batch, self._finished(float(alphas[batch[0]]), batch)

    def _by_eigenvectors(
        self, alphas: Floats, band: Integers
    ) -> Generator[tuple[Integers, Solution], None, Integers]:
        """Fit targets of many alphas as far as step 1 will do, and return the others."""
        is_exact = self.options.precision == "extended" or self.problem.is_worth_polishing
        if is_exact or not has_many_alphas(alphas[band]):
            return band
        least, n, left = (
            Cholesky(self.plain, alphas[band[0]], self.options.rank_tolerance),
            self.plain.n,
            [],
        )
        is_in_range = not self.plain.penalty(alphas[band[-1]]).excess.any()
        if len(least.dependent) or not (is_in_range and least.basis_is_surely_independent()):
            return band
        eigen = penalty_eigenvectors(least)
        for batch in batches_of(band, 2 * n, LEAST_TARGETS_PER_PASS):
            fits = first_iterate(ShiftedCholesky(least, eigen, alphas[batch]), batch + n + 1)
            if not self._is_done(fits, polish=False).all():
                refinement.measure_rss(self.problem, fits)
            left.append(batch[~(is_done := self._is_done(fits, polish=False))])
            if is_done.any():
                fits.method = "eigenvectors"
                yield batch[is_done], solution_of(fits.subset(is_done), self.problem)
        return np.concatenate(left)

    def _finished(self, alpha: float, targets: Integers) -> Solution:
        fits = self.solve(alpha, targets)
        was_accurate, solution = fits.errors().meets_tolerance, solution_of(fits, self.problem)
        if was_accurate and solution.error_estimate and self.options.precision != "double":
            # Moving to the minimum norm magnified the error.
            return solution_of(self.solve(alpha, targets, polish=True), self.problem)
        return solution

    def _is_done(self, fits: Iterate, polish: bool) -> Array:
        equations, tolerance = fits.equations, POLISH_TOLERANCE if polish else COEFFICIENT_TOLERANCE
        is_close = fits.coefficient_errors() <= tolerance
        if (fits.rss_errors(np.zeros(1)) <= RSS_TOLERANCE).all():
            return is_close
        # One huge y must not pass the residuals of all other rows off as rounding.
        typical = uneven_rows.typical_magnitudes(self.sample[1])[fits.columns - equations.n - 1]
        typical *= equations.scaling.scale[fits.columns] * np.sqrt(equations.weight)
        norms = np.minimum(equations.uncentred[fits.columns], _TYPICAL_MARGIN * typical)
        return is_close & (fits.rss_errors(ROUNDING_LEVEL * norms) <= RSS_TOLERANCE)

    def _refine(self, fits: Iterate, polish: bool) -> None:
        refinement.refine(self.problem, fits, lambda: self._is_done(fits, polish))

    def _counterexamples(self, fits: Iterate) -> Floats:
        """Return rows of X that contradict the dependence that was found."""
        if self.options.tolerance_was_given or len(fits.dependence.dependent) == 0:
            return np.empty((0, self.gram.features))
        return uneven_rows.counterexamples(self.problem, self.sample[0], fits)

    def _confirm(self, nulls: Iterate) -> bool:
        """Check the columns that float64 calls dependent, unless double-double costs less."""
        if inaccurate := np.count_nonzero(~rank.is_accurate(nulls)):
            (count, n), entries = self.problem.rows.x.shape, self.problem.rows.x.entries_per_row + 1
            # What the double-double sums and their factor cost, in refinements of one null vector.
            most = 1 + entries / 4 + n**3 / (_FACTOR_WORK_PER_ENTRY * count * entries)
            is_cheap = inaccurate <= most or self.options.precision == "double"
            if not (is_cheap and rank.is_plausible(self.sample[0], nulls)):
                return False
            rank.refine_nulls(self.problem, nulls)
        return rank.is_confirmed(nulls)

    def _in_double(self, alpha: float, columns: Integers, polish: bool) -> Iterate | None:
        """Take steps 1 and 2, or return None if they cannot even decide the rank."""
        is_pinned = self.options.precision == "double"
        factor = Cholesky(self.plain, alpha, self.options.rank_tolerance)
        nulls, is_full = rank.null_vectors(factor), len(factor.dependent) == 0
        is_sure = factor.basis_is_surely_independent() and not factor.leaves_out_a_penalty()
        is_exact = is_sure and (is_full or rank.make_exact(self.problem, self.sample[0], nulls))
        is_sure = is_sure and (is_exact or self._confirm(nulls))
        fits = first_iterate(factor, columns)
        fits.dependence = rank.dependence_of(nulls)
        fits.rank_is_unsure = not (is_exact or (is_sure and len(self._counterexamples(fits)) == 0))
        fits.rank_is_unsure |= rank.ignores_a_penalty(factor, fits.dependence)
        if fits.rank_is_unsure and not is_pinned:
            return None

        if not polish or is_pinned:
            if self._is_done(fits, polish=False).all():
                return fits
            if is_pinned or (fits.coefficient_errors() <= COEFFICIENT_TOLERANCE).all():
                refinement.measure_rss(self.problem, fits)  # That may be all that is missing.
        if not is_pinned:
            self._refine(fits, polish)
        return fits

    def _in_extended(
        self, alpha: float, columns: Integers, polish: bool, tolerance: float
    ) -> Iterate:
        factor = Cholesky(self.extended, alpha, tolerance)
        fits, nulls = first_iterate(factor, columns), rank.null_vectors(factor)
        self._refine(fits, polish)
        if not factor.leaves_out_a_penalty():
            rank.refine_nulls(self.problem, nulls)
        fits.dependence = rank.dependence_of(nulls)
        fits.rank_is_unsure = rank.ignores_a_penalty(factor, fits.dependence)
        return fits

    def _beyond_double(self, alpha: float, columns: Integers, polish: bool) -> Iterate:
        """Solve in double-double, and see to rows of uneven size if that is not enough."""
        fits = self._in_extended(alpha, columns, polish, self.options.rank_tolerance)
        if self.problem.is_chunked:  # The steps below need all rows in one place.
            fits.rank_is_unsure = fits.rank_is_unsure or len(self._counterexamples(fits)) > 0
            return fits
        if not fits.rank_is_unsure and len(counterexamples := self._counterexamples(fits)):
            fits.rank_is_unsure = alpha > 0
            fits = fits if alpha else self._with_balanced_rank(fits, counterexamples, polish)
        if not (errors := fits.errors()).meets_tolerance:
            is_unsure = fits.rank_is_unsure and alpha > 0
            dependence = self._among_controls(fits) if is_unsure else fits.dependence
            rotated = self._by_rotations(fits, dependence)
            if rotated.errors().worst < min(errors.worst, _MAX_ROTATION_ERROR):
                return rotated
        return fits

    def _among_controls(self, fits: Iterate) -> Dependence | None:
        """Return the only dependence that a ridge fit can have, unless some row contradicts it."""
        trial = replace(fits)
        trial.dependence = rank.dependence_of_controls(fits.factor, self.options.units)
        return None if len(self._counterexamples(trial)) else trial.dependence

    def _with_balanced_rank(self, fits: Iterate, counterexamples: Floats, polish: bool) -> Iterate:
        """Decide the rank again with all rows alike, and fit again if that finds more columns."""
        options, sample = self.options, np.vstack([self.sample[0], counterexamples])
        rows = uneven_rows.balanced(self.problem.rows, sample, options.fit_intercept)
        balanced, n = AdaptiveSolver(self.problem.with_rows(rows), options), self.gram.features
        found = balanced._in_extended(
            0.0, fits.columns[:0], False, options.rank_tolerance
        ).dependence
        if len(found.basis) <= len(fits.dependence.basis):
            return fits
        if len(found.basis) == n:
            retried = self._in_extended(0.0, fits.columns, polish, tolerance=0.0)
            if len(retried.factor.basis) == n:
                return retried
        return self._by_rotations(fits, found.rescaled(fits.dependence.exponents))

    def _by_rotations(self, fits: Iterate, dependence: Dependence | None) -> Iterate:
        """Fit the same targets on a basis, or on all columns."""
        basis = dependence.basis if dependence else np.arange(self.gram.features)
        rotated = uneven_rows.by_rotations(self.problem.rows, fits.factor, basis, fits.columns)
        rotated.dependence = dependence or rotated.dependence
        return rotated
