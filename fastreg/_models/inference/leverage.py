"""Leverage, residuals and the variance of fitted values, from one read of the rows."""

from typing import NamedTuple

import numpy as np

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

    @property
    def rss(self) -> Floats:
        """The weighted sum of the squares of each column of residuals."""
        squares = np.where(self.weights > 0, self.values, 0.0) ** 2
        rss: Floats = np.einsum("ij,ij->j", self.weights, squares)
        return rss


def _layout(inverses: list[Inverse], parameters: Floats) -> tuple[Floats, Floats]:
    """Return combinations of the design, and mixes that sum their squares for each inverse."""
    groups = [part for inverse in inverses for part in (inverse.whitener, inverse.null_columns())]
    mixes = np.eye(len(groups)).repeat([group.shape[1] for group in groups], axis=0)
    return np.concatenate([*groups, parameters], axis=1), mixes


def row_statistics(
    problem: Problem, predictor: LinearPredictor, inverses: list[Inverse]
) -> RowStatistics:
    """Read the rows once, for the variances under each inverse, of which there may be none."""
    rows, (coef, origin, level, remainder) = problem.rows, predictor
    n, has_y = len(coef), rows.y.shape[1] > 0
    shift, scale, weight_scale = inverses[0].scaling if inverses else (origin, np.ones(n), 1.0)
    at_shift = (shift[:n] / scale[:n] - origin) @ coef + remainder
    parameters = np.concatenate([coef / scale[:n, None], at_shift[None]])
    scaling = ShiftScale(
        np.concatenate([shift[:n], [0.0], level]),
        np.concatenate([scale[:n], np.ones(1 + len(level))]),
    )

    variances, values = np.empty((len(rows.x), len(inverses))), np.empty((len(rows.x), len(level)))
    weights, total = np.empty((len(rows.x), 1)), inverses[0].equations.weight if inverses else 1.0
    layout = _layout(inverses, parameters) if inverses else (parameters, None)
    for block in row_blocks(problem, scaling, *layout):
        if inverses:
            forms, strays = block.forms[:, ::2], block.forms[:, 1::2]
            is_determined = strays <= np.maximum(1.0, forms * total)
            variances[block.rows] = np.where(is_determined, forms * weight_scale, np.nan)
        values[block.rows] = block.y - block.fitted if has_y else block.fitted + level
        weights[block.rows, 0] = block.weights
    # A row of weight 0 may hold anything, such as a level that has no coefficient.
    if rows.weights is not None:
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
