"""What the curves of a cross-validation suggest, in words. docs/selection.md states the rule."""

from typing import NamedTuple

import numpy as np

from fastreg._base.arrays import Array, Floats
from fastreg._models.cv.rules import Choice

_OVERFITTED = "Looks overfitted"

_MAX_GAP = 1.5
_MAX_UNEXPLAINED = 0.5

# Below this share of y's variance, errors are too small for their ratio to matter.
_NEGLIGIBLE = 1e-4


class ErrorTable(NamedTuple):
    """(maps, alphas, p) errors, and those of fitting no feature.

    `is_exhaustive` says that there is nothing to try below the alphas, and above them.
    `is_empty` is that of the chosen map's `Curves`.
    """

    alphas: Floats
    train: Floats
    validation: Floats
    variances: Floats
    is_exhaustive: tuple[bool, bool]
    has_penalty: bool
    is_empty: Array | None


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


def _grid_in_words(table: ErrorTable, place: int, targets: slice) -> str:
    """Say how the grid suits some targets, whose least error is at a place in it."""
    alphas, (reaches_down, reaches_up) = table.alphas, table.is_exhaustive
    best, least, largest = alphas[place], alphas.min(), alphas.max()
    if not table.has_penalty:
        return " No feature is penalised, so alpha has no effect."
    if table.is_empty is not None:
        at_least = table.is_empty[alphas.argmin()]
        # The default grid is empty throughout only if every smaller alpha is too.
        has_more_below = least > 0 and not (reaches_up and at_least.all())
        if has_more_below and at_least[targets].all() and table.variances[targets].any():
            cause = ", as the grid follows a target of larger scale" * reaches_up
            return f" Every alpha zeroes all penalised coefficients{cause}: try smaller ones."
        reaches_up |= bool(table.is_empty[alphas.argmax(), targets].all())
    if best == largest > least:
        edge, advice = "upper", "no feature helps" if reaches_up else "try larger ones"
    elif 0 < best == least < largest:
        edge, advice = "lower", "no penalty is needed" if reaches_down else "try smaller ones"
    else:
        return ""
    return f" The best alpha, {best:.3g}, lies at the {edge} edge of the grid: {advice}."


def diagnose(table: ErrorTable, chosen: Choice, best: Choice, names: tuple[str, ...] | None) -> str:
    """Judge the choice on the sum of all targets, or each target's own alpha in a line."""
    lines, is_shared, is_best_map = [], len(chosen.alphas) == 1, chosen.map == best.map
    at = chosen.map, chosen.alphas, np.arange(len(table.variances))
    errors = np.column_stack([table.train[at], table.validation[at], table.variances])
    for index, own in enumerate((errors.sum(axis=0)[None] if is_shared else errors).tolist()):
        label = "" if is_shared else f"Target {repr(names[index]) if names else index}: "
        targets = np.s_[:] if is_shared else np.s_[index : index + 1]
        of_grid = _grid_in_words(table, best.alphas[index], targets) if is_best_map else ""
        lines.append(label + _fit_in_words(*own) + of_grid)
    is_overfitted = any(_OVERFITTED in line for line in lines)
    if 0 < chosen.map == len(table.train) - 1 and not is_overfitted:
        lines.append("The chosen map is the last of the list: try richer ones.")
    return "\n".join(lines)
