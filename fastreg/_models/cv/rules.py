"""Choosing a map and alphas by their errors. Earlier maps and larger alphas count as simpler."""

from typing import NamedTuple

import numpy as np

from fastreg._base.arrays import Floats, Integers
from fastreg._models.cv.held_out import HeldOut

# Errors this close differ only by rounding, as when two alphas of a lasso leave the same model.
_TIE = 1 + 1e-12


class Choice(NamedTuple):
    """The place of a map, and in the grid that of one alpha, or of one for each target."""

    map: int
    alphas: Integers


def _simplest(alphas: Floats, means: Floats, most: Floats) -> Integers:
    """Return, for each column of (alphas, k) errors, the largest alpha within a limit."""
    places: Integers = np.where(means <= _TIE * most, alphas[:, None], -1.0).argmax(axis=0)
    return places


def choose(
    alphas: Floats, maps: list[HeldOut], rule: str, per_target: bool
) -> tuple[Choice, Choice]:
    """Return the choice of a rule, and that of the least error."""
    validation = np.array([each.means for each in maps])
    means = validation if per_target else validation.sum(axis=2, keepdims=True)
    least = np.fmin.reduce(means, axis=1, initial=np.inf)
    totals = least.sum(axis=1)
    if not np.isfinite(totals).any():
        raise ValueError("The squared errors are too large for float64. Rescale y.")

    def best_of(place: int) -> Choice:
        return Choice(place, _simplest(alphas, means[place], least[place]))

    best = best_of(int(totals.argmin()))
    if rule == "min":
        return best, best
    margin, margins = maps[best.map].standard_errors(best.alphas)
    place = int((totals <= totals[best.map] + margin).argmax())
    if per_target and place != best.map:
        margins = maps[place].standard_errors(best_of(place).alphas)[1]
    limits = least[place] + margins if per_target else totals[best.map] + margin
    return Choice(place, _simplest(alphas, means[place], limits)), best
