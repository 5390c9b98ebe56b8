"""Leverage, residuals and the variance of fitted values, from one read of the rows."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from fastreg._base.arrays import Floats
from fastreg._base.tolerances import ROUNDINGS, SUM_ERROR
from fastreg._base.warnings import warn_caller
from fastreg._data.shift_scale import ShiftScale
from fastreg._linalg.problem import Problem
from fastreg._linalg.row_blocks import row_blocks
from fastreg._linalg.solution import LinearPredictor
from fastreg._models.inference.inverse import Inverse


class RowStatistics(NamedTuple):
    """(m, p) arrays, but for the (m, 1) weights.

    `variances` are those of the fitted values, over that of an error of weight 1. They have a
    column for each inverse, and are NaN in a row that the fit does not determine.
    `values` are the residuals if the rows have a y, and otherwise the fitted values.
    A leverage within `leverage_error` of 1 may be 1.
    """

    variances: Floats
    values: Floats
    weights: Floats
    leverage_error: float

    @property
    def leverages(self) -> Floats:
        """The share of each row's y in its own fitted value."""
        return np.where(self.weights > 0, self.weights * self.variances, 0.0)


def _layout(inverses: list[Inverse]) -> tuple[Floats, Floats]:
    """Return combinations of the design, and mixes that sum their squares for each inverse."""
    groups = [part for inverse in inverses for part in (inverse.whitener, inverse.null_columns())]
    return np.hstack(groups), block_diag(*(np.ones((group.shape[1], 1)) for group in groups))


def row_statistics(
    problem: Problem, predictor: LinearPredictor, inverses: list[Inverse]
) -> RowStatistics:
    """Read the rows once, for the variances under each inverse, of which there may be none."""
    rows, (coef, origin, level, remainder) = problem.rows, predictor
    n, has_y = len(coef), rows.y.shape[1] > 0
    scaling = (
        inverses[0].scaling if inverses else ShiftScale(np.append(origin, 0.0), np.ones(n + 1))
    )
    shift, scale = scaling.shift[: n + 1], scaling.scale[: n + 1]
    at_shift = (shift[:n] / scale[:n] - origin) @ coef + remainder
    parameters = np.vstack([coef / scale[:n, None], at_shift])
    combinations, mixes = (
        _layout(inverses) if inverses else (np.empty((n + 1, 0)), np.empty((0, 0)))
    )
    own_scaling = ShiftScale(np.append(shift, level), np.append(scale, np.ones_like(level)))

    variances, values = np.empty((len(rows.x), len(inverses))), np.empty((len(rows.x), len(level)))
    weights, total = np.empty((len(rows.x), 1)), inverses[0].equations.weight if inverses else 1.0
    for block in row_blocks(problem, own_scaling, np.hstack([combinations, parameters]), mixes):
        forms, strays = block.forms[:, ::2], block.forms[:, 1::2]
        is_determined = strays <= np.maximum(1.0, forms * total)
        variances[block.rows] = np.where(is_determined, forms * scaling.weight_scale, np.nan)
        values[block.rows] = block.y - block.fitted if has_y else block.fitted + level
        weights[block.rows, 0] = block.weights
    # A row of weight 0 may hold anything, such as a level that has no coefficient.
    values[np.isinf(values) & (weights == 0)] = np.nan
    errors = [max(i.error, SUM_ERROR * i.factor.condition) for i in inverses]
    return RowStatistics(
        variances, values, weights, min(ROUNDINGS * max(errors, default=0.0), 1e-4)
    )


def warn_of_undetermined(values: Floats) -> None:
    """Warn of the rows in which a value is NaN."""
    if len(rows := np.flatnonzero(np.isnan(values).any(axis=1))):
        warn_caller(
            f"The result is NaN in {len(rows):,} row(s), from row {rows[0]} on. They break a "
            "dependence among the fitted columns, so the fit does not determine their value.",
            RuntimeWarning,
        )
