"""The result of one step of the ladder, before dependent columns get their share."""

from dataclasses import dataclass

import numpy as np

from fastreg._solvers.estimates import (
    COEFFICIENT_TOLERANCE,
    DUST,
    DUST_SQUARE,
    RSS_TOLERANCE,
    Estimate,
    dot_rows,
)
from fastreg._solvers.factor import Factor
from fastreg._solvers.outcome import Outcome
from fastreg._solvers.refinement import residual_sums
from fastreg._solvers.shortest import Dependence
from fastreg._solvers.solution import Doubt
from fastreg._solvers.sums import Data, exponents_of


@dataclass
class Attempt:
    """Fits on a basis, and how the other columns depend on that basis."""

    method: str
    factor: Factor
    fits: Estimate
    dependence: Dependence
    rank_is_unsure: bool = False

    def errors(self) -> Doubt:
        """Return the largest relative errors of any target."""
        equations, fits = self.factor.equations, self.fits
        return Doubt(
            float(fits.coefficient_errors(equations).max(initial=0.0)),
            float(fits.rss_errors(fits.rounding_level(equations)).max(initial=0.0)),
            self.rank_is_unsure,
        )

    def worst_error(self) -> float:
        """Return one figure to compare attempts by, on the scale of the coefficients' error."""
        coefficient_error, rss_error, rank_is_unsure = self.errors()
        rss_share = min(rss_error, 1.0) * COEFFICIENT_TOLERANCE / RSS_TOLERANCE
        return np.inf if rank_is_unsure else max(coefficient_error, rss_share)

    def keeps_promise(self) -> bool:
        """Return whether no further step is needed."""
        return self.worst_error() <= COEFFICIENT_TOLERANCE

    def _clear_dust(self) -> None:
        """Zero what double-double steps leave of an exact zero."""
        fits, norms = self.fits, self.factor.equations.norms
        level = np.minimum(fits.error, DUST * norms[fits.columns])
        is_dust = np.abs(fits.coefficients) * self.factor.scales < level[:, None]
        fits.parameters.words[..., :-1][:, is_dust & (self.factor.scales > 0)] = 0.0
        fits.rss[fits.rss <= np.minimum(fits.rss_error, DUST_SQUARE * norms[fits.columns] ** 2)] = (
            0.0
        )

    def _shorten(self, data: Data | None) -> None:
        """Spread the fits over the dependent columns."""
        equations, fits, dependence = self.factor.equations, self.fits, self.dependence
        n, bits = equations.n, exponents_of(equations.frame.scale)
        to_user_units = bits[:n] - bits[fits.columns][:, None]
        # The constant is what keeps the mean residual at zero, before and after.
        mean_fit = fits.parameters[:, n] + dot_rows(fits.parameters[:, :n], equations.offsets[:n])
        fitted_on = dependence.basis.copy()
        on_basis = dependence.prefer_large_columns(fits.parameters[:, fitted_on])
        shortest = dependence.spread(on_basis.ldexp(to_user_units[:, dependence.basis]))
        fits.parameters[:, :n] = shortest = shortest.ldexp(-to_user_units)
        fits.parameters[:, n] = mean_fit - dot_rows(shortest, equations.offsets[:n])
        fits.error = dependence.spread_error(shortest.high, fits.error, fitted_on)

        # A dependence that holds only up to rounding moves the residuals a little.
        moved = np.abs(shortest.high[:, dependence.dependent]) @ dependence.slack
        is_noticeable = moved > RSS_TOLERANCE * np.sqrt(np.maximum(fits.rss, 0.0))
        which = np.flatnonzero(is_noticeable & (moved > fits.rounding_level(equations) / 1024))
        if data is not None and len(which):
            fits.rss[which] = residual_sums(data, self.factor, fits, which).high[:, -1]

    def outcome(self, data: Data | None) -> Outcome:
        """Finish the fits. `data` is None if the rows cannot be read again."""
        equations, fits, errors = self.factor.equations, self.fits, self.errors()
        if not self.factor.alpha:
            self._clear_dust()
        if self.dependence.entries.high.any():
            self._shorten(data)
            errors = errors._replace(coefficient_error=self.errors().coefficient_error)
        # Without an intercept, a constant target can be fitted up to rounding and no better.
        is_constant = equations.centred_squares[fits.columns] == 0
        fits.rss[is_constant & (fits.rss <= fits.rounding_level(equations) ** 2)] = 0.0
        return Outcome(
            fits.columns - equations.n - 1,
            equations.frame,
            fits.parameters,
            fits.rss,
            equations.centred_squares[fits.columns],
            equations.norms[: equations.n],
            self.factor.condition,
            self.method + " + refinement" * fits.refined,
            errors,
            self.factor.penalty.excess,
        )
