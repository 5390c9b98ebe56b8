"""Choosing a map and alphas by their errors. Earlier maps and larger alphas count as simpler."""

import math
from typing import NamedTuple

import numpy as np

from fastreg._base.arrays import Floats, Integers


class Choice(NamedTuple):
    """The place of a map, and in the grid that of one alpha, or of one for each target."""

    map: int
    alphas: Integers


def _standard_errors(errors: Floats, fold_weights: Floats) -> Floats:
    """Return those of the weighted means of (folds, k) errors. One fold shows no spread."""
    deviations = errors - fold_weights @ errors
    deviations *= fold_weights[:, None]
    factor = len(fold_weights) / max(len(fold_weights) - 1, 1)
    norms: Floats = np.hypot.reduce(deviations, axis=0, initial=0.0)
    return math.sqrt(factor) * norms


def _simplest(alphas: Floats, means: Floats, most: Floats) -> Integers:
    """Return, for each column of (alphas, k) errors, the largest alpha within a limit."""
    places: Integers = np.where(means <= most, alphas[:, None], -1.0).argmax(axis=0)
    return places


def choose(
    alphas: Floats, validation: Floats, folds: Floats, fold_weights: Floats, per_target: bool
) -> dict[str, Choice]:
    """Return the choice of each rule, for (maps, alphas, p) errors and those of the folds."""
    means = validation if per_target else validation.sum(axis=2, keepdims=True)
    least = np.fmin.reduce(means, axis=1, initial=np.inf)
    totals, targets = least.sum(axis=1), np.arange(validation.shape[2])
    if not np.isfinite(totals).any():
        raise ValueError("The squared errors are too large for float64. Rescale y.")

    def best_of(place: int) -> tuple[Choice, Floats]:
        """Return the best alphas of a map, and the (folds, p) errors there."""
        best = _simplest(alphas, means[place], least[place])
        return Choice(place, best), folds[:, place, best, targets]

    best, errors = best_of(int(totals.argmin()))
    margins = _standard_errors(errors.sum(axis=1, keepdims=True), fold_weights)
    limits = totals[best.map] + margins
    place = int((totals <= limits).argmax())
    if per_target:
        limits = least[place] + _standard_errors(best_of(place)[1], fold_weights)
    return {"min": best, "1se": Choice(place, _simplest(alphas, means[place], limits))}
