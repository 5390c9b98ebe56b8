"""Leaving out a row that alone has a value in some column, such as the one row of a level.

With no penalty it has a leverage of exactly 1 and a residual of exactly 0. So with one, both
1 less its leverage and its residual are sums over the residual factors, which do not cancel.
"""

from collections.abc import Iterator

import numpy as np

from fastreg._base.arrays import Array, Floats, Integers
from fastreg._linalg.paths.full_fit import FullFit
from fastreg._linalg.problem import Problem
from fastreg._linalg.row_blocks import row_blocks
from fastreg._linalg.target_batches import target_batches
from fastreg._models.cv.held_out import Piece

# A column is looked at if one row holds this share of its squares.
_LEAST_SHARE = 0.99


def _values(problem: Problem, full_fit: FullFit, rows: Integers, parameters: Floats) -> Floats:
    """Return ``design @ parameters`` for a few rows."""
    some = problem.with_rows(problem.rows.take_rows(rows))
    blocks = row_blocks(some, full_fit.spectrum.scaling, parameters)
    return np.vstack([block.fitted for block in blocks])


def _are_lone(problem: Problem, full_fit: FullFit, rows: Integers, weights: Floats) -> Array:
    """Return for some rows whether all other present rows are 0 in one of their columns."""
    equations, n = full_fit.factor.equations, full_fit.gram.features
    scaling, picks = equations.scaling, np.eye(n + 1, n)
    cells = _values(problem, full_fit, rows, picks) + scaling.shift[:n]
    holds_all = weights[:, None] * cells**2 > _LEAST_SHARE * equations.uncentred[:n] ** 2
    if not len(columns := np.flatnonzero(holds_all.any(axis=0))):
        return np.zeros(len(rows), bool)
    counts, unshifted = np.zeros(len(columns)), scaling._replace(shift=0 * scaling.shift)
    without_y = problem.with_rows(problem.rows.without_y())
    for block in row_blocks(without_y, unshifted, picks[:, columns]):
        counts += np.count_nonzero(block.fitted[block.weights > 0], axis=0)
    is_lone: Array = holds_all[:, columns[counts == 1]].any(axis=1)
    return is_lone


def lone_row_errors(
    problem: Problem, full_fit: FullFit, alphas: Floats, places: Integers, least_complement: float
) -> tuple[Integers, Iterator[Piece]]:
    """Return those of some places among the present rows that this serves, and their errors."""
    spectrum, rows = full_fit.spectrum, problem.rows.present()[places]
    weights = problem.rows.take_rows(rows).weight_vector() * spectrum.scaling.weight_scale
    if not (is_lone := _are_lone(problem, full_fit, rows, weights)).any():
        return places[:0], iter(())
    u = _values(problem, full_fit, rows, spectrum.to_u)

    # Over the largest of them, the residual factors have a limit as alpha goes to 0.
    roots = np.hypot(spectrum.singular_values[:, None], np.sqrt(alphas))
    factors = (roots.min(axis=0, initial=np.inf) / roots) ** 2
    complements = weights[:, None] * (u**2 @ factors)
    is_served = is_lone & (complements >= least_complement).all(axis=1)
    served, u, complements = places[is_served], u[is_served], complements[is_served]

    def pieces() -> Iterator[Piece]:
        for targets in target_batches(len(spectrum.uty), factors.size):
            residuals = np.tensordot(u, factors[:, :, None] * spectrum.uty[targets].T[:, None], 1)
            yield Piece(served, targets, np.square(residuals / complements[..., None]))

    return served, pieces()
