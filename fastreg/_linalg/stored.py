"""Sums whose rows cannot be read again: choosing their precision, and solving."""

import numpy as np

from fastreg._base.arrays import Integers
from fastreg._base.double_double import DoubleDouble, rounded
from fastreg._base.tolerances import EXTENDED_UNIT, PLAIN_UNIT
from fastreg._data.options import Options
from fastreg._data.shift_scale import ShiftScale
from fastreg._linalg import rank
from fastreg._linalg.attempt import Attempt
from fastreg._linalg.cholesky import Cholesky
from fastreg._linalg.error_bounds import first_iterate
from fastreg._linalg.gram import Gram, Problem, extended_gram, is_worth_polishing, plain_gram
from fastreg._linalg.inverse import as_precise_as_they_are
from fastreg._linalg.normal_equations import NormalEquations
from fastreg._linalg.outcome import Outcome, for_each_alpha, to_solution
from fastreg._linalg.recenter import recenter_and_rescale
from fastreg._linalg.solution import Solution
from fastreg._linalg.svd_path import ColumnSpectrum, spectrum_of
from fastreg._linalg.uneven_rows import typical_magnitudes
from fastreg._native.fitting import solve_gram

# Up to this many features a double-double factor costs next to nothing.
_CHEAP_EXTENDED_ORDER = 64

# Merges add rounding errors, so a dependence may show this many times the noise of one pass.
_MERGE_MARGIN = 64

# A column is uneven if its root mean square is this many times its typical cell.
_UNEVEN = 1000


def _attempt(
    equations: NormalEquations, alpha: float, targets: Integers, tolerance: float
) -> Attempt:
    factor = Cholesky(equations, alpha, tolerance)
    fits, nulls = first_iterate(factor, targets + equations.n + 1), rank.null_vectors(factor)
    is_sure = rank.is_confirmed(factor, nulls, _MERGE_MARGIN) and not (alpha and len(nulls.rss))
    is_extended = equations.unit < PLAIN_UNIT
    is_sure &= is_extended or factor.basis_is_surely_independent()
    method = "extended" if is_extended else "cholesky"
    return Attempt(method, factor, fits, rank.dependence_of(factor, nulls), not is_sure)


def _are_enough(gram: Gram, options: Options) -> bool:
    """Return whether plain sums are precise enough for the fit of their rows."""
    equations = NormalEquations(gram, options.fit_intercept)
    targets = np.arange(gram.values.shape[0] - gram.features - 1)
    return _attempt(equations, 0.0, targets, options.rank_tolerance).meets_tolerance()


def _rank_of_uneven_rows(problem: Problem, gram: Gram, options: Options) -> int:
    """Return the rank of rows if a few dwarf the others, which sums cannot show. Else return 0."""
    from fastreg._linalg.adaptive import AdaptiveSolver

    solver, n = AdaptiveSolver(problem, gram, options), gram.features
    typical = typical_magnitudes(solver.sample[0]) * gram.scaling.scale[:n]
    if (gram.squares()[:n] <= gram.weight * (_UNEVEN * typical) ** 2)[typical > 0].all():
        return 0
    return len(solver.solve(0.0, np.arange(0)).dependence.basis)


def storable_gram(problem: Problem, options: Options) -> tuple[Gram, int]:
    """Return sums that are precise enough for their own rows' fit, unless the options pin them.

    Also return a rank that the rows are known to have. Adding others cannot lower it.
    """
    gram, least_rank = plain_gram(problem), problem.rows.x.shape[1]
    is_open = options.precision == "auto" and not is_worth_polishing(problem.rows)
    if gram.n_rows == 0 and problem.rows.count_present() == 0:
        zeros = DoubleDouble.zeros(*gram.values.shape)
        return Gram(zeros, ShiftScale.identity(problem.rows), 0, EXTENDED_UNIT), 0
    # C solves only sums of full rank that are in range and precise enough, which spares all checks.
    is_easy = solve_gram(gram.values, gram.scaling.shift, options) is not None
    if not (is_open and is_easy):
        gram = recenter_and_rescale(problem, gram)
        least_rank = least_rank if is_easy else _rank_of_uneven_rows(problem, gram, options)
        if not (_are_enough(gram, options) if is_open else options.precision == "double"):
            gram = extended_gram(problem, gram.scaling)
    return gram._replace(values=DoubleDouble.exactly(gram.values)), least_rank


def solve_stored(gram: Gram, options: Options, least_rank: int) -> Solution:
    """Fit all targets, and doubt a rank below the one that the rows are known to have."""
    n, tolerance = gram.features, options.rank_tolerance
    error_scale = np.maximum(gram.squares().high, gram.unit / PLAIN_UNIT * gram.error_squares())
    plain = gram._replace(values=rounded(gram.values), unit=PLAIN_UNIT, error_scale=error_scale)
    forms = {"plain": plain, "extended": gram}
    if gram.unit == PLAIN_UNIT and gram.error_scale is None:
        del forms["extended"]
    elif gram.unit < PLAIN_UNIT and n <= _CHEAP_EXTENDED_ORDER:
        del forms["plain"]
    equations: dict[str, NormalEquations] = {}

    def first_accurate(alpha: float, targets: Integers) -> Attempt:
        for name, form in forms.items():
            if name not in equations:
                equations[name] = NormalEquations(form, options.fit_intercept, options.standardize)
            if (attempt := _attempt(equations[name], alpha, targets, tolerance)).meets_tolerance():
                break
        return attempt

    unpenalised = []

    def solve(alpha: float, targets: Integers) -> Outcome:
        attempt = first_accurate(alpha, targets)
        if not alpha:
            attempt.rank_is_unsure |= len(attempt.dependence.basis) < least_rank
            unpenalised.append(attempt)
        return attempt.outcome(None)

    outcomes = for_each_alpha(options.alpha, gram.values.shape[0] - n - 1, solve)
    dependence = (unpenalised[0] if unpenalised else first_accurate(0.0, np.arange(0))).dependence
    solution = to_solution(outcomes, gram.n_rows, len(dependence.basis), dependence.involved())
    return solution._replace(kept=gram)


def stored_spectrum(gram: Gram, options: Options) -> ColumnSpectrum:
    """Decompose the columns."""
    equations = NormalEquations(as_precise_as_they_are(gram), options.fit_intercept)
    factor = Cholesky(equations, 0.0, options.rank_tolerance)
    dependence = rank.dependence_of(factor, rank.null_vectors(factor))
    return spectrum_of(factor, dependence, options.standardize)
