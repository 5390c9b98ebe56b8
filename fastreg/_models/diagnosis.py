"""What the curves of a cross-validation suggest, in words. docs/selection.md states the rule."""

from typing import TYPE_CHECKING

import numpy as np

from fastreg._arrays import Floats, Integers

if TYPE_CHECKING:
    from fastreg._solvers.selection.run import Curves

_MAX_GAP = 1.5
_MAX_UNEXPLAINED = 0.5

# Below this share of y's variance, errors are too small for their ratio to matter.
_NEGLIGIBLE = 1e-4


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


def _edge_in_words(alphas: Floats, best: float, is_default: bool) -> str:
    # The default grid reaches so far that there is nothing to try beyond it.
    if best == alphas.max() > alphas.min():
        edge, advice = "upper", "no feature helps" if is_default else "try larger ones"
    elif 0 < best == alphas.min() < alphas.max():
        edge, advice = "lower", "no penalty is needed" if is_default else "try smaller ones"
    else:
        return ""
    return f" The best alpha, {best:.3g}, lies at the {edge} edge of the grid: {advice}."


def diagnose(
    curves: "Curves",
    validation: Floats,
    chosen: Integers,
    best: Integers,
    is_default: bool,
    names: tuple[str, ...] | None,
) -> str:
    """Judge the chosen alpha on the sum of all targets, or each target's own alpha in a line."""
    lines = []
    for index, (place, least) in enumerate(zip(chosen, best, strict=True)):
        targets = np.s_[:] if len(chosen) == 1 else np.s_[index]
        errors = curves.train[place], validation[place], curves.variances
        line = _fit_in_words(*(float(np.sum(error[targets])) for error in errors))
        label = "" if len(chosen) == 1 else f"Target {repr(names[index]) if names else index}: "
        lines.append(label + line + _edge_in_words(curves.alphas, curves.alphas[least], is_default))
    return "\n".join(lines)
