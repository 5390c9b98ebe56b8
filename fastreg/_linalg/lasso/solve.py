"""The way into the lasso's solvers: which one suits the rows, and its fits in the user's units."""

from typing import NamedTuple

import numpy as np

from fastreg._base.arrays import Array, Floats, Integers
from fastreg._base.limits import max_bytes
from fastreg._base.tolerances import SUM_ERROR, ZERO_SQUARE_THRESHOLD
from fastreg._data.options import Options
from fastreg._data.shift_scale import exponents_of
from fastreg._linalg.direct.finish import unscaled
from fastreg._linalg.gram import Gram
from fastreg._linalg.lasso.fits import COEFFICIENTS, Goal, LassoIterate
from fastreg._linalg.lasso.on_gram import GramSolver
from fastreg._linalg.lasso.penalties import alphas_for, penalties_of
from fastreg._linalg.lasso.working_set import WorkingSetSolver
from fastreg._linalg.problem import Problem
from fastreg._linalg.recenter import recenter_and_rescale
from fastreg._linalg.solution import EXTRA_ROWS, UNKNOWN_RANK, ErrorEstimate, Solution

# Up to here the Gram matrix of all columns costs no more than a few working sets.
_ALWAYS_SUMMED_COLUMNS = 400

LassoSolver = GramSolver | WorkingSetSolver


class LassoSolution(NamedTuple):
    """Fits with a column each in `solution`, whose error estimate covers them all."""

    solution: Solution
    dual_gaps: Floats = np.zeros(1)
    has_converged: bool = True
    has_active_bound: Array = np.zeros(1, bool)


def suits_gram(problem: Problem) -> bool:
    """Return whether the Gram matrix of all columns is allowed, and no larger than X itself."""
    x, n = problem.rows.x, problem.rows.x.shape[1]
    if problem.is_chunked:  # Working sets would bring columns to the client.
        return True
    is_allowed = 8 * problem.rows.width * (n + 2) <= max_bytes()
    return is_allowed and (n <= _ALWAYS_SUMMED_COLUMNS or n * n <= len(x) * x.entries_per_row)


@np.errstate(all="ignore")
def solver_for(problem: Problem | None, options: Options, gram: Gram | None = None) -> LassoSolver:
    """Read the rows. A float64 Gram matrix of them spares that, and without rows any will do."""
    if problem is None:
        assert gram
        return GramSolver(gram, options)
    if gram or suits_gram(problem):
        return GramSolver(recenter_and_rescale(problem, gram), options, problem)
    return WorkingSetSolver(problem, options)


def alpha_per_target(solver: LassoSolver, options: Options) -> Floats:
    """Return the options' alphas as `solve_lasso` takes them."""
    return np.resize(options.alpha, (len(solver.stats.norms) - solver.stats.n - 1, 1))


def _in_user_units(fits: LassoIterate, bounds: Floats | None) -> tuple[Floats, Floats]:
    """Return the `table` and the `origin` of a `Solution`."""
    stats, n = fits.stats, fits.stats.n
    squares, y_norms = stats.centred_squares[fits.columns], stats.norms[fits.columns]
    is_zero = fits.rss <= np.minimum(fits.rss_error, ZERO_SQUARE_THRESHOLD * y_norms**2)
    rss = np.where(is_zero | ((squares == 0) & fits.is_perfect()), 0.0, fits.rss)
    scaled = fits.targets, fits.parameters, rss, squares, stats.norms[:n]
    table, origin = unscaled(stats.scaling, *scaled)
    if bounds is not None and not stats.scaling.is_unscaled:  # A scaled one may have underflowed.
        table[:n] = table[:n].clip(*bounds[..., None])
    return table, origin


def _error_estimate(fits: LassoIterate, goal: Goal) -> ErrorEstimate:
    rss_error = float(fits.rss_errors().max()) if goal.needs_rss else 0.0
    is_unsure = bool(fits.is_unsure(goal).any())
    return ErrorEstimate(float(fits.coefficient_errors().max()), rss_error, is_unsure)


def _steps_of(fits: LassoIterate) -> str:
    if fits.is_extended:
        return "extended active set"
    return "active set + refinement" if fits.is_refined.any() else "active set"


@np.errstate(all="ignore")
def solve_lasso(
    solver: LassoSolver,
    options: Options,
    alphas: Floats,
    goal: Goal,
    targets: Integers | None = None,
) -> LassoSolution:
    """Fit each target at its row of descending alphas. The fits of a target are side by side.

    If only some `targets` are listed, the columns of the others are left empty.
    """
    stats, n = solver.stats, solver.stats.n
    table, gaps = np.zeros((n + EXTRA_ROWS, alphas.size)), np.full(alphas.size, np.nan)
    origin = np.append(stats.scaling.shift[: n + 1] / stats.scaling.scale[: n + 1], gaps)
    estimates, steps, has_converged, has_active_bound = [], [], True, np.zeros(alphas.size, bool)
    for places, columns, fits, _ in solver.runs(alphas, goal, targets):
        own, own_origin = _in_user_units(fits, options.of_features(columns).bounds)
        table[np.append(columns, np.arange(n, len(table)))[:, None], places] = own
        origin[n + 1 + places] = own_origin[len(columns) + 1 :]
        if goal.needs_rss:
            bits = -2 * exponents_of(fits.stats.scaling.scale[fits.columns])
            gaps[places] = np.ldexp(fits.dual_gaps() / stats.weight, bits)
        estimates.append(_error_estimate(fits, goal))
        steps.append(_steps_of(fits))
        has_active_bound[places] = options.bounds is not None and fits.has_active_bound()
        has_converged &= bool(fits.has_converged().all())
    errors = ErrorEstimate.worst_of(estimates)
    facts = UNKNOWN_RANK, stats.n_rows, np.nan, max(steps), ()
    solution = Solution(table, origin, *facts, None if errors.meets_tolerance else errors)
    return LassoSolution(solution, gaps, has_converged, has_active_bound)


@np.errstate(all="ignore")
def least_alpha_for_zeros(solver: LassoSolver, options: Options) -> float:
    """Return the least alpha at which every penalised coefficient of every target is 0.

    It is NaN if they are all 0 whatever alpha is, as they are for a constant y.
    """
    stats, top, has_any = solver.stats, 0.0, False
    alphas = np.full_like(alpha_per_target(solver, options), np.inf)
    for places, _, fits, grad in solver.runs(alphas, COEFFICIENTS):
        slopes = penalties_of(stats, options, fits.alphas, places).downhill(grad)
        noise = np.outer(SUM_ERROR * stats.norms[stats.n + 1 + places], stats.norms[: stats.n])
        is_real = (slopes > noise) & (noise > 0)
        if options.penalty_factor is not None:
            is_real &= options.penalty_factor > 0
        top = alphas_for(stats, options, slopes, places).max(initial=top, where=is_real)
        has_any |= bool(is_real.any())
    return float(top) if has_any else np.nan
