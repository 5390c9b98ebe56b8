"""What the curves of a cross-validation suggest, in words. docs/selection.md states the rule."""

from typing import NamedTuple

import numpy as np

from fastreg._base.arrays import Floats
from fastreg._models.cv.rules import Choice

_OVERFITTED = "Looks overfitted"

_MAX_GAP = 1.5
_MAX_UNEXPLAINED = 0.5

# Below this share of y's variance, errors are too small for their ratio to matter.
_NEGLIGIBLE = 1e-4


class ErrorTable(NamedTuple):
    """(maps, alphas, p) errors, and those of fitting no feature.

    `is_exhaustive` says that there is nothing to try below the alphas, and above them.
    """

    alphas: Floats
    train: Floats
    validation: Floats
    variances: Floats
    is_exhaustive: tuple[bool, bool]


def _fit_in_words(train: float, validation: float, variance: float) -> str:
    if validation <= _NEGLIGIBLE * variance or variance == 0:
        return "Looks balanced: it predicts held-out rows all but exactly."
    if validation > _MAX_GAP * train:
        return (
            f"{_OVERFITTED}: the validation error, {validation:.3g}, is over {_MAX_GAP} times "
            f"the training error, {train:.3g}. More rows or fewer features may help."
        )
    share = f"it leaves {train / variance:.0%} of y's variance unexplained in the training rows"
    if train > _MAX_UNEXPLAINED * variance:
        return f"Looks underfitted: {share}. More features may help, unless that is noise."
    return f"Looks balanced: {share}, and {validation / variance:.0%} in held-out rows."


def _edge_in_words(alphas: Floats, best: float, is_exhaustive: tuple[bool, bool]) -> str:
    if best == alphas.max() > alphas.min():
        edge, advice = "upper", "no feature helps" if is_exhaustive[1] else "try larger ones"
    elif 0 < best == alphas.min() < alphas.max():
        edge, advice = "lower", "no penalty is needed" if is_exhaustive[0] else "try smaller ones"
    else:
        return ""
    return f" The best alpha, {best:.3g}, lies at the {edge} edge of the grid: {advice}."


def diagnose(table: ErrorTable, chosen: Choice, best: Choice, names: tuple[str, ...] | None) -> str:
    """Judge the choice on the sum of all targets, or each target's own alpha in a line."""
    lines, is_shared, is_best_map = [], len(chosen.alphas) == 1, chosen.map == best.map
    at = chosen.map, chosen.alphas, np.arange(len(table.variances))
    errors = np.column_stack([table.train[at], table.validation[at], table.variances])
    edges = {
        place: _edge_in_words(table.alphas, table.alphas[place], table.is_exhaustive)
        for place in set(best.alphas.tolist())
    }
    for index, own in enumerate((errors.sum(axis=0)[None] if is_shared else errors).tolist()):
        label = "" if is_shared else f"Target {repr(names[index]) if names else index}: "
        lines.append(label + _fit_in_words(*own) + edges[best.alphas[index]] * is_best_map)
    is_overfitted = any(_OVERFITTED in line for line in lines)
    if 0 < chosen.map == len(table.train) - 1 and not is_overfitted:
        lines.append("The chosen map is the last of the list: try richer ones.")
    return "\n".join(lines)
