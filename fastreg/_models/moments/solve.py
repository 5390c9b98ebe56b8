"""Solving from a Gram matrix whose rows cannot be read again."""

import functools

import numpy as np

from fastreg._base.arrays import Integers
from fastreg._base.double_double import rounded
from fastreg._base.tolerances import PLAIN_UNIT
from fastreg._data.options import Options, Precision
from fastreg._linalg.direct import rank
from fastreg._linalg.direct.cholesky import Cholesky
from fastreg._linalg.direct.error_bounds import Iterate, first_iterate
from fastreg._linalg.direct.finish import solution_of, solve_by_alpha
from fastreg._linalg.gram import Gram
from fastreg._linalg.normal_equations import NormalEquations
from fastreg._linalg.paths.svd_path import ColumnSpectrum, spectrum_of
from fastreg._linalg.precision import escalate
from fastreg._linalg.solution import Solution
from fastreg._linalg.solve import solve_gram_in_c, without_empty_penalty

# Up to this many features a double-double factor costs next to nothing.
_CHEAP_EXTENDED_ORDER = 64

# Merges add rounding errors, so a dependence may show this many times the noise of one pass.
_MERGE_MARGIN = 64


def without_rows(
    equations: NormalEquations, alpha: float, targets: Integers, tolerance: float
) -> Iterate:
    """Fit some targets and decide the rank, with no refinement."""
    factor = Cholesky(equations, alpha, tolerance)
    fits, nulls = first_iterate(factor, targets + equations.n + 1), rank.null_vectors(factor)
    is_sure = rank.is_confirmed(nulls, _MERGE_MARGIN)
    is_sure &= equations.unit < PLAIN_UNIT or factor.basis_is_surely_independent()
    fits.dependence = rank.dependence_of(nulls)
    fits.rank_is_unsure = not is_sure or rank.ignores_a_penalty(factor, fits.dependence)
    return fits


def solve_stored(gram: Gram, options: Options, least_rank: int) -> Solution:
    """Fit all targets, and distrust a rank below the one that the rows are known to have."""
    options = without_empty_penalty(options)
    precision: Precision = "auto"
    if gram.unit == PLAIN_UNIT and gram.error_scale is None:
        precision = "double"
    elif gram.unit < PLAIN_UNIT and gram.features <= _CHEAP_EXTENDED_ORDER:
        precision = "extended"
    solution = solve_gram_in_c(gram, options, extended=precision == "extended")
    if solution and solution.rank >= least_rank:
        return solution

    @functools.cache
    def equations(is_rounded: bool) -> NormalEquations:
        own = gram
        if is_rounded:
            scale = np.maximum(gram.squares().high, gram.unit / PLAIN_UNIT * gram.error_squares())
            own = gram._replace(values=rounded(gram.values), unit=PLAIN_UNIT, error_scale=scale)
        return NormalEquations(own, options.fit_intercept, options.units)

    def fit(alpha: float, targets: Integers) -> Iterate:
        return escalate(
            precision,
            lambda: without_rows(equations(True), alpha, targets, options.rank_tolerance),
            lambda: without_rows(equations(False), alpha, targets, options.rank_tolerance),
            lambda fits: fits.errors().meets_tolerance,
        )

    def finished(alpha: float, targets: Integers) -> Solution:
        fits = fit(alpha, targets)
        fits.rank_is_unsure |= not alpha and len(fits.dependence.basis) < least_rank
        return solution_of(fits, None)

    with np.errstate(all="ignore"):
        solution = solve_by_alpha(options.alpha, gram.values.shape[0] - gram.features - 1, finished)
        if options.alpha.all():
            found = fit(0.0, np.arange(0)).dependence
            solution = solution._replace(rank=len(found.basis), dependent=found.involved())
    return solution._replace(kept=gram)


def stored_spectrum(gram: Gram, options: Options) -> ColumnSpectrum:
    """Decompose the columns."""
    equations = NormalEquations(gram.in_own_precision(), options.fit_intercept)
    factor = Cholesky(equations, 0.0, options.rank_tolerance)
    dependence = rank.dependence_in(factor)
    return spectrum_of(factor, dependence, options.units)
