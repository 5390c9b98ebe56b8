"""The evidence for a Gaussian prior, and the alpha that maximises it."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from fastreg._base.arrays import Floats
from fastreg._linalg.svd_path import LOG_ALPHA_RANGE

# The search goes so many decades beyond the squared singular values, at so many points in each.
_DECADES_BELOW, _DECADES_ABOVE, _POINTS_PER_DECADE = 24, 12, 4


class Evidence(NamedTuple):
    """The marginal likelihood of one target, with all in the user's units.

    `df` is the number of rows, less 1 if the intercept has been integrated out.
    `constant` holds the terms of the weights.
    """

    singular_values: Floats
    uty: Floats
    least_rss: float
    df: int
    constant: float

    def _ratios(self, alphas: Floats) -> Floats:
        ratios: Floats = (self.singular_values / np.sqrt(alphas)[..., None]) ** 2
        return ratios

    def objective(self, alphas: Floats) -> Floats:
        """Return the least of the ridge objective."""
        objective: Floats = self.least_rss + (self.uty**2 / (1 + self._ratios(alphas))).sum(axis=-1)
        return objective

    def variances(self, alphas: Floats, sigma2: float | None) -> Floats:
        """Return the variance that was given, or else the most likely one for each alpha."""
        return self.objective(alphas) / self.df if sigma2 is None else np.full_like(alphas, sigma2)

    def logarithm(self, alphas: Floats, sigma2: float | None) -> Floats:
        """Return the log evidence. It is infinite for a target that needs no noise at all."""
        variances = self.variances(alphas, sigma2)
        fit = self.df if sigma2 is None else self.objective(alphas) / sigma2
        volume = np.log1p(self._ratios(alphas)).sum(axis=-1)
        value: Floats = self.constant - (self.df * np.log(2 * np.pi * variances) + volume + fit) / 2
        return value

    def _derivative(self, log_alpha: float, sigma2: float | None) -> float:
        """Return twice the derivative by the logarithm of alpha."""
        alpha = np.exp(np.array(log_alpha))
        residual_factors = 1 / (1 + self._ratios(alpha))
        filter_factors = self._ratios(alpha) * residual_factors
        return float(
            filter_factors.sum()
            - self.uty**2 @ (filter_factors * residual_factors) / self.variances(alpha, sigma2)
        )

    def best_alpha(self, sigma2: float | None, decades_below: int = _DECADES_BELOW) -> float:
        """Return the alpha of the most evidence. There may be several peaks, or none but an end."""
        if len(self.singular_values) == 0:
            return 1.0  # X has no direction, so alpha changes nothing.
        low, high = 2 * np.log10([self.singular_values.min(), self.singular_values.max()]) + [
            -decades_below,
            _DECADES_ABOVE,
        ]
        logs = np.linspace(low, high, int(_POINTS_PER_DECADE * (high - low))) * np.log(10)
        logs = np.clip(logs, -LOG_ALPHA_RANGE, LOG_ALPHA_RANGE)
        best = len(logs) - 1 - int(self.logarithm(np.exp(logs), sigma2)[::-1].argmax())
        left, right = logs[max(best - 1, 0)], logs[min(best + 1, len(logs) - 1)]
        if self._derivative(left, sigma2) > 0 > self._derivative(right, sigma2):
            return float(np.exp(brentq(self._derivative, left, right, args=(sigma2,), xtol=1e-13)))
        return float(np.exp(logs[best]))
