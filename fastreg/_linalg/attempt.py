"""The result of one step of the ladder, before dependent columns get their share."""

from dataclasses import dataclass

import numpy as np

from fastreg._base.tolerances import (
    COEFFICIENT_TOLERANCE,
    RSS_TOLERANCE,
    ZERO_SQUARE_THRESHOLD,
    ZERO_THRESHOLD,
)
from fastreg._linalg.cholesky import Cholesky
from fastreg._linalg.error_bounds import Iterate, dot_rows
from fastreg._linalg.gram import Problem, exponents_of
from fastreg._linalg.min_norm import Dependence
from fastreg._linalg.outcome import Outcome
from fastreg._linalg.refinement import residual_sums
from fastreg._linalg.solution import ErrorEstimate


@dataclass
class Attempt:
    """Fits on a basis, and how the other columns depend on that basis."""

    method: str
    factor: Cholesky
    fits: Iterate
    dependence: Dependence
    rank_is_unsure: bool = False

    def errors(self) -> ErrorEstimate:
        """Return the largest relative errors of any target."""
        equations, fits = self.factor.equations, self.fits
        return ErrorEstimate(
            float(fits.coefficient_errors(equations).max(initial=0.0)),
            float(fits.rss_errors(fits.rounding_level(equations)).max(initial=0.0)),
            self.rank_is_unsure,
        )

    def worst_error(self) -> float:
        """Return one figure to compare attempts by, on the scale of the coefficients' error."""
        coefficient_error, rss_error, rank_is_unsure = self.errors()
        rss_share = min(rss_error, 1.0) * COEFFICIENT_TOLERANCE / RSS_TOLERANCE
        return np.inf if rank_is_unsure else max(coefficient_error, rss_share)

    def meets_tolerance(self) -> bool:
        """Return whether no further step is needed."""
        return self.worst_error() <= COEFFICIENT_TOLERANCE

    def _clear_dust(self) -> None:
        """Zero what double-double steps leave of an exact zero."""
        fits, norms = self.fits, self.factor.equations.norms
        level = np.minimum(fits.error, ZERO_THRESHOLD * norms[fits.columns])
        is_dust = np.abs(fits.coefficients) * self.factor.scales < level[:, None]
        fits.parameters.words[..., :-1][:, is_dust & (self.factor.scales > 0)] = 0.0
        fits.rss[
            fits.rss <= np.minimum(fits.rss_error, ZERO_SQUARE_THRESHOLD * norms[fits.columns] ** 2)
        ] = 0.0

    def _shorten(self, problem: Problem | None) -> None:
        """Spread the fits over the dependent columns."""
        equations, fits, dependence = self.factor.equations, self.fits, self.dependence
        n, bits = equations.n, exponents_of(equations.scaling.scale)
        to_user_units = bits[:n] - bits[fits.columns][:, None]
        # The constant is what keeps the mean residual at zero, before and after.
        mean_fit = fits.parameters[:, n] + dot_rows(fits.parameters[:, :n], equations.offsets[:n])
        fitted_on = dependence.basis.copy()
        on_basis = dependence.prefer_large_columns(fits.parameters[:, fitted_on])
        min_norm = dependence.spread(on_basis.ldexp(to_user_units[:, dependence.basis]))
        fits.parameters[:, :n] = min_norm = min_norm.ldexp(-to_user_units)
        fits.parameters[:, n] = mean_fit - dot_rows(min_norm, equations.offsets[:n])
        fits.error = dependence.spread_error(min_norm.high, fits.error, fitted_on)

        # A dependence that holds only up to rounding moves the residuals a little.
        moved = np.abs(min_norm.high[:, dependence.dependent]) @ dependence.slack
        is_noticeable = moved > RSS_TOLERANCE * np.sqrt(np.maximum(fits.rss, 0.0))
        which = np.flatnonzero(is_noticeable & (moved > fits.rounding_level(equations) / 1024))
        if problem is not None and len(which):
            fits.rss[which] = residual_sums(problem, self.factor, fits, which).high[:, -1]

    def outcome(self, problem: Problem | None) -> Outcome:
        """Finish the fits. `problem` is None if the rows cannot be read again."""
        equations, fits, errors = self.factor.equations, self.fits, self.errors()
        if not self.factor.alpha:
            self._clear_dust()
        if self.dependence.entries.high.any():
            self._shorten(problem)
            errors = errors._replace(coefficient_error=self.errors().coefficient_error)
        # Without an intercept, a constant target can be fitted up to rounding and no better.
        is_constant = equations.centred_squares[fits.columns] == 0
        fits.rss[is_constant & (fits.rss <= fits.rounding_level(equations) ** 2)] = 0.0
        return Outcome(
            fits.columns - equations.n - 1,
            equations.scaling,
            fits.parameters,
            fits.rss,
            equations.centred_squares[fits.columns],
            equations.norms[: equations.n],
            self.factor.condition,
            self.method + " + refinement" * fits.refined,
            errors,
            self.factor.penalty.excess,
        )
