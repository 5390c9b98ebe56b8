"""The largest curvature, which limits the size of a stable step."""

from collections.abc import Callable

import numpy as np

from fastreg._base.arrays import Floats
from fastreg._base.double_double import dot_rows
from fastreg._models.descent.objective import Objective


def largest_curvature(
    objective: Objective, step_for: Callable[[Floats], Floats], rng: np.random.Generator, steps: int
) -> Floats:
    """Estimate, from below and for each target, the most that a step magnifies a direction.

    `step_for` turns a gradient into a step at a rate of 1. This is the power method.
    """
    direction = step_for(rng.normal(size=objective.scales.shape) * objective.scales)
    for _ in range(steps):
        direction /= np.abs(direction).max(axis=1, keepdims=True).clip(min=1e-300)
        change = objective.hessian_product(direction)
        step = step_for(change)
        largest: Floats = dot_rows(change, step) / dot_rows(change, direction)
        direction = step
    return largest
