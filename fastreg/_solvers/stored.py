"""Sums whose rows cannot be read again: choosing their precision, and solving."""

import numpy as np

from fastreg._arrays import Integers
from fastreg._backends.blas.fitting import solve_sums
from fastreg._backends.interface import Frame
from fastreg._double_double import DoubleDouble, rounded
from fastreg._inputs.options import Options
from fastreg._solvers import rank
from fastreg._solvers.attempt import Attempt
from fastreg._solvers.equations import Equations
from fastreg._solvers.estimates import first_estimate
from fastreg._solvers.factor import Factor
from fastreg._solvers.inverse import as_precise_as_they_are
from fastreg._solvers.outcome import Outcome, for_each_alpha, to_solution
from fastreg._solvers.settling import settled
from fastreg._solvers.solution import Solution
from fastreg._solvers.spectrum import ColumnSpectrum, spectrum_of
from fastreg._solvers.sums import (
    EXTENDED_UNIT,
    PLAIN_UNIT,
    Data,
    Sums,
    extended_sums,
    is_worth_polishing,
    plain_sums,
)
from fastreg._solvers.uneven_rows import typical_magnitudes

# Up to this many features a double-double factor costs next to nothing.
_CHEAP_EXTENDED_ORDER = 64

# Merges add rounding errors, so a dependence may show this many times the noise of one pass.
_MERGE_MARGIN = 64

# A column is uneven if its root mean square is this many times its typical cell.
_UNEVEN = 1000


def _attempt(equations: Equations, alpha: float, targets: Integers, tolerance: float) -> Attempt:
    factor = Factor(equations, alpha, tolerance)
    fits, nulls = first_estimate(factor, targets + equations.n + 1), rank.null_vectors(factor)
    is_sure = rank.is_confirmed(factor, nulls, _MERGE_MARGIN) and not (alpha and len(nulls.rss))
    is_extended = equations.unit < PLAIN_UNIT
    is_sure &= is_extended or factor.basis_is_surely_independent()
    method = "extended" if is_extended else "cholesky"
    return Attempt(method, factor, fits, rank.dependence_of(factor, nulls), not is_sure)


def _are_enough(sums: Sums, options: Options) -> bool:
    """Return whether plain sums are precise enough for the fit of their rows."""
    equations = Equations(sums, options.fit_intercept)
    targets = np.arange(sums.values.shape[0] - sums.features - 1)
    return _attempt(equations, 0.0, targets, options.rank_tolerance).keeps_promise()


def _rank_of_uneven_rows(data: Data, sums: Sums, options: Options) -> int:
    """Return the rank of rows if a few dwarf the others, which sums cannot show. Else return 0."""
    from fastreg._solvers.ladder import Ladder

    ladder, n = Ladder(data, sums, options), sums.features
    typical = typical_magnitudes(ladder.sample[0]) * sums.frame.scale[:n]
    if (sums.squares()[:n] <= sums.weight * (_UNEVEN * typical) ** 2)[typical > 0].all():
        return 0
    return len(ladder.climb(0.0, np.arange(0)).dependence.basis)


def take_sums(data: Data, options: Options) -> tuple[Sums, int]:
    """Return sums that are precise enough for their own rows' fit, unless the options pin them.

    Also return a rank that the rows are known to have. Adding others cannot lower it.
    """
    sums, least_rank = plain_sums(data), data.rows.x.shape[1]
    is_open = options.precision == "auto" and not is_worth_polishing(data.rows)
    if sums.n_rows == 0 and data.rows.count_present() == 0:
        zeros = DoubleDouble.zeros(*sums.values.shape)
        return Sums(zeros, Frame.identity(data.rows), 0, EXTENDED_UNIT), 0
    # C solves only sums of full rank that are in range and precise enough, which spares all checks.
    is_easy = solve_sums(sums.values, sums.frame.shift, options) is not None
    if not (is_open and is_easy):
        sums = settled(data, sums)
        least_rank = least_rank if is_easy else _rank_of_uneven_rows(data, sums, options)
        if not (_are_enough(sums, options) if is_open else options.precision == "double"):
            sums = extended_sums(data, sums.frame)
    return sums._replace(values=DoubleDouble.exactly(sums.values)), least_rank


def solve_stored(sums: Sums, options: Options, least_rank: int) -> Solution:
    """Fit all targets, and doubt a rank below the one that the rows are known to have."""
    n, tolerance = sums.features, options.rank_tolerance
    exposure = np.maximum(sums.squares().high, sums.unit / PLAIN_UNIT * sums.exposed_squares())
    plain = sums._replace(values=rounded(sums.values), unit=PLAIN_UNIT, exposure=exposure)
    forms = {"plain": plain, "extended": sums}
    if sums.unit == PLAIN_UNIT and sums.exposure is None:
        del forms["extended"]
    elif sums.unit < PLAIN_UNIT and n <= _CHEAP_EXTENDED_ORDER:
        del forms["plain"]
    equations: dict[str, Equations] = {}

    def climb(alpha: float, targets: Integers) -> Attempt:
        for name, form in forms.items():
            if name not in equations:
                equations[name] = Equations(form, options.fit_intercept, options.standardize)
            if (attempt := _attempt(equations[name], alpha, targets, tolerance)).keeps_promise():
                break
        return attempt

    unpenalised = []

    def solve(alpha: float, targets: Integers) -> Outcome:
        attempt = climb(alpha, targets)
        if not alpha:
            attempt.rank_is_unsure |= len(attempt.dependence.basis) < least_rank
            unpenalised.append(attempt)
        return attempt.outcome(None)

    outcomes = for_each_alpha(options.alpha, sums.values.shape[0] - n - 1, solve)
    dependence = (unpenalised[0] if unpenalised else climb(0.0, np.arange(0))).dependence
    solution = to_solution(outcomes, sums.n_rows, len(dependence.basis), dependence.involved())
    return solution._replace(kept=sums)


def stored_spectrum(sums: Sums, options: Options) -> ColumnSpectrum:
    """Decompose the columns."""
    equations = Equations(as_precise_as_they_are(sums), options.fit_intercept)
    factor = Factor(equations, 0.0, options.rank_tolerance)
    dependence = rank.dependence_of(factor, rank.null_vectors(factor))
    return spectrum_of(factor, dependence, options.standardize)
