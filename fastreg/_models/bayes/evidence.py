"""The evidence for a Gaussian prior, and the alpha that maximises it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastreg._base.arrays import Floats
from fastreg._linalg.paths.svd_path import LOG_ALPHA_RANGE

# The search goes so many decades beyond the squared singular values, at so many points in each.
_DECADES_BELOW, _DECADES_ABOVE, _POINTS_PER_DECADE = 24, 12, 4

_LOG_TOLERANCE, _MAX_STEPS = 1e-13, 100


def _falling_roots(function: Callable[[Floats], Floats], left: Floats, right: Floats) -> Floats:
    """Return where each entry falls through 0 in its bracket, or NaN, by the Illinois method."""
    (old, at_old), (new, at_new) = (left, function(left)), (right, function(right))
    is_open = has_root = (at_old > 0) & (at_new < 0)
    for _ in range(_MAX_STEPS):
        step = np.where(is_open, at_new * (old - new) / (at_new - at_old), 0.0)
        at_next = function(new + step)
        crosses = (at_next > 0) != (at_new > 0)
        old, at_old = np.where(crosses, new, old), np.where(crosses, at_new, at_old / 2)
        new, at_new = new + step, at_next
        if not (is_open := np.abs(step) > _LOG_TOLERANCE).any():
            break
    return np.where(has_root, new, np.nan)


class Evidence(NamedTuple):
    """The marginal likelihoods of some targets, with all in the user's units.

    `squares` are those of the (p, r) U'y. `sigma2` is None unless it was given.
    `df` is the number of rows, less 1 if the intercept has been integrated out.
    `constant` holds the terms of the weights.
    """

    singular_values: Floats
    squares: Floats
    least_rss: Floats
    sigma2: Floats | None
    df: int
    constant: float

    def _ratios(self, alphas: Floats) -> Floats:
        ratios: Floats = (self.singular_values / np.sqrt(alphas)[:, None]) ** 2
        return ratios

    def _objective(self, residual_factors: Floats) -> Floats:
        """Return the least of the ridge objective, for each target's own factors."""
        objective: Floats = self.least_rss + np.einsum("ij,ij->i", self.squares, residual_factors)
        return objective

    def _variances(self, objective: Floats) -> Floats:
        return objective / self.df if self.sigma2 is None else self.sigma2

    def _logarithm(self, objective: Floats, volume: Floats) -> Floats:
        fit = self.df if self.sigma2 is None else objective / self.sigma2
        spread = self.df * np.log(2 * np.pi * self._variances(objective))
        value: Floats = self.constant - (spread + volume + fit) / 2
        return value

    def at(self, alphas: Floats) -> tuple[Floats, Floats]:
        """Return the given or else the most likely variances, and the log evidence.

        That is infinite for a target that needs no noise at all.
        """
        ratios = self._ratios(alphas)
        objective = self._objective(1 / (1 + ratios))
        return self._variances(objective), self._logarithm(objective, np.log1p(ratios).sum(axis=1))

    def _derivatives(self, log_alphas: Floats) -> Floats:
        """Return twice the derivatives by the logarithm of alpha."""
        ratios = self._ratios(np.exp(log_alphas))
        residual_factors = 1 / (1 + ratios)
        filter_factors = np.multiply(ratios, residual_factors, out=ratios)
        penalty = np.einsum("ij,ij,ij->i", self.squares, filter_factors, residual_factors)
        variances = self._variances(self._objective(residual_factors))
        derivatives: Floats = filter_factors.sum(axis=1) - penalty / variances
        return derivatives

    def best_alphas(self, decades_below: int = _DECADES_BELOW) -> Floats:
        """Return the alphas of most evidence. There may be several peaks, or none but an end."""
        if len(values := self.singular_values) == 0:
            return np.ones(len(self.squares))  # X has no direction, so alpha changes nothing.
        low, high = 2 * np.log10([values.min(), values.max()]) + [-decades_below, _DECADES_ABOVE]
        logs = np.linspace(low, high, int(_POINTS_PER_DECADE * (high - low))) * np.log(10)
        logs = np.clip(logs, -LOG_ALPHA_RANGE, LOG_ALPHA_RANGE)
        ratios = self._ratios(np.exp(logs))
        objectives = self.least_rss + (1 / (1 + ratios)) @ self.squares.T
        on_grid = self._logarithm(objectives, np.log1p(ratios).sum(axis=1, keepdims=True))
        best = len(logs) - 1 - on_grid[::-1].argmax(axis=0)
        left, right = logs[np.maximum(best - 1, 0)], logs[np.minimum(best + 1, len(logs) - 1)]
        peaks = _falling_roots(self._derivatives, left, right)
        return np.exp(np.where(np.isnan(peaks), logs[best], peaks))
