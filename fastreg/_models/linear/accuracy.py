"""The words of an `AccuracyWarning`."""

import math
from typing import TYPE_CHECKING

from fastreg._base.tolerances import RSS_TOLERANCE
from fastreg._base.warnings import AccuracyWarning, ConvergenceWarning, warn_caller
from fastreg._linalg.solution import Solution

if TYPE_CHECKING:
    from fastreg._linalg.lasso.solve import LassoSolution

PINNED_REMEDY = "Pass precision='auto' to let the fit take further steps."
LAST_STEP_REMEDY = (
    "Drop or combine nearly dependent columns, check for huge rows or weights, "
    "or pass a larger rank_tol or alpha."
)
ITERATIVE_REMEDY = (
    "Conjugate gradients resolve less than a factorisation does. Pass a larger alpha, drop nearly "
    "dependent columns, or pass solver='direct'."
)
LASSO_REMEDY = (
    "Drop or combine nearly dependent columns, check for huge rows or weights, "
    "or pass a larger alpha."
)
PLAIN_SUMS_REMEDY = "Take every chunk's moments with precision='extended'."
EXTENDED_SUMS_REMEDY = (
    "Call {function} on the rows themselves, drop nearly dependent columns, or check for huge rows."
)


def _digits(error: float) -> int:
    return 0 if not error < 1 else 15 if error == 0 else min(15, math.floor(-math.log10(error)))


def warn_of_inaccuracy(solution: Solution, remedy: str) -> None:
    """Warn of a solution that misses the tolerance."""
    assert solution.error_estimate is not None
    coefficient_error, rss_error, rank_is_unsure = solution.error_estimate
    if rank_is_unsure:
        trouble = (
            "The coefficients may have 0 correct digits, because some columns are too close to "
            "dependent to tell whether they are."
        )
    else:
        rss_digits = _digits(rss_error * 1e-8 / RSS_TOLERANCE)
        trouble = (
            f"This fit can vouch for {_digits(coefficient_error)} digits of the coefficients and "
            f"{rss_digits} digits of rss, where 10 and 8 are promised."
        )
        if not math.isnan(solution.condition):
            trouble += f" The scaled condition number is about {solution.condition:.0e}."
    warn_caller(f"{trouble} {remedy}", AccuracyWarning)


def warn_of_shortfall(found: "LassoSolution", remedy: str) -> None:
    """Warn of fits that have not converged, or miss the tolerance."""
    if not found.has_converged:
        gaps = found.dual_gaps
        reached = f", with a duality gap of {gaps.max():.2g}" * math.isfinite(gaps.max())
        warn_caller(f"The active set has not settled{reached}. {remedy}", ConvergenceWarning)
    elif found.solution.error_estimate:
        warn_of_inaccuracy(found.solution, remedy)
