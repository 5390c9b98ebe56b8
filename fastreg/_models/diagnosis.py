"""What the curves of a cross-validation suggest, in words. docs/selection.md states the rule."""

from typing import TYPE_CHECKING

import numpy as np

from fastreg._arrays import Floats, Integers

if TYPE_CHECKING:
    from fastreg._solvers.selection.run import Curves

_MAX_GAP = 1.5
_MAX_UNEXPLAINED = 0.5

# Below this share of y's variance, errors are rounding, and their ratio means nothing.
_NEGLIGIBLE = 1e-12


def _fit_in_words(train: float, validation: float, variance: float) -> str:
    if validation <= _NEGLIGIBLE * variance or variance == 0:
        return "Looks balanced: it predicts held-out rows all but exactly."
    if validation > _MAX_GAP * train:
        return (
            f"Looks overfitted: the validation error, {validation:.3g}, is over {_MAX_GAP} times "
            f"the training error, {train:.3g}. More rows or fewer features may help."
        )
    share = f"it leaves {train / variance:.0%} of y's variance unexplained in the training rows"
    if train > _MAX_UNEXPLAINED * variance:
        return f"Looks underfitted: {share}. More features may help, unless that is noise."
    return f"Looks balanced: {share}, and {validation / variance:.0%} in held-out rows."


def _edge_in_words(alphas: Floats, best: float) -> str:
    if best == alphas.max() > alphas.min():
        return f" The best alpha, {best:.3g}, lies at the upper edge of the grid: try larger ones."
    if 0 < best == alphas.min() < alphas.max():
        return f" The best alpha, {best:.3g}, lies at the lower edge of the grid: try smaller ones."
    return ""


def diagnose(curves: "Curves", validation: Floats, chosen: Integers, best: Integers) -> str:
    """Judge the chosen alpha on the sum of all targets, or each target's own alpha in a line."""
    lines = []
    for index, (place, least) in enumerate(zip(chosen, best, strict=True)):
        targets = np.s_[:] if len(chosen) == 1 else np.s_[index]
        errors = (
            float(np.sum(e[targets]))
            for e in (curves.train[place], validation[place], curves.variances)
        )
        lines.append(_fit_in_words(*errors) + _edge_in_words(curves.alphas, curves.alphas[least]))
    return (
        lines[0]
        if len(lines) == 1
        else "\n".join(f"Target {at}: {line}" for at, line in enumerate(lines))
    )
