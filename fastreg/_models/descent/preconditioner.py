"""How automatic descent scales each entry of a gradient."""

from typing import NamedTuple

import numpy as np

from fastreg._base.arrays import Array, Floats
from fastreg._models.descent.objective import WEAK_PENALTY, Objective

# Unscaled steps still get through columns whose variances differ by this many powers of two.
_MAX_UNSCALED_BITS = 24


class Preconditioner(NamedTuple):
    """The factor of each entry of a gradient. None is above the reciprocal of its curvature.

    A target that is `in_row_space` has factors that are all alike in the user's units. Its steps
    then stay in the row space of X, where a penalised minimiser lies.
    """

    factors: Floats
    in_row_space: Array


def preconditioner_for(objective: Objective) -> Preconditioner:
    """Standardise the columns, as far as that helps.

    With more features than rows, most directions curve by the penalty alone, and so all alike. To
    keep it that way, only as many columns as there are rows are scaled, the largest ones. If the
    penalty is too weak to undo a step in those directions, none is scaled.
    """
    factors, n = objective.inverse_scales**2, objective.n
    in_row_space = np.zeros(len(factors), bool)
    rank = objective.problem.rows.count_present() - objective.fit_intercept
    if rank < n:
        to_user_units = 2 * np.log2(objective.scaling.scale[:n])
        for target in np.flatnonzero(objective.penalty.any(axis=1)):
            bits = np.log2(factors[target, :n]) + to_user_units
            largest, cut = np.argsort(bits)[[0, rank]]
            is_weak = objective.penalty[target, cut] * factors[target, cut] < WEAK_PENALTY
            in_row_space[target] = is_weak and bits[cut] - bits[largest] < _MAX_UNSCALED_BITS
            most = bits[largest if in_row_space[target] else cut]
            factors[target, :n] = np.minimum(factors[target, :n], np.exp2(most - to_user_units))
    return Preconditioner(factors, in_row_space)
