"""Making features. Each call runs on one thread, since it is part of some pass's task."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fastreg._backends.blas.expanding import about_origin
from fastreg._backends.recipes import POWER, Monomials, Pairs, Recipe
from fastreg._base.arrays import Array, Floats, Integers

from .compiling import kernel
from .launching import aligned_zeros
from .pairs import PANEL, Panels, pair_up
from .tuning import MONOMIAL_ROWS, PAIR_ROWS, PROJECTED_ROWS, WIDE_TILE_HEIGHT, round_up


@kernel
def _multiply_columns(columns: Floats, factors: Integers, out: Floats) -> None:
    for first in range(0, out.shape[1], MONOMIAL_ROWS):
        part = slice(first, first + MONOMIAL_ROWS)
        for term in range(len(factors)):
            product, column = out[term][part], columns[factors[term, 0]][part]
            for row in range(len(product)):
                product[row] = column[row]
            for factor in factors[term][1:]:
                if factor < 0:
                    break
                column = columns[factor][part]
                for row in range(len(product)):
                    product[row] *= column[row]


def _monomials(factors: Integers, x: Array) -> Floats:
    # An odd number of cache lines keeps the columns out of one cache set.
    out = np.empty((len(factors), (-(-len(x) // 8) | 1) * 8))
    columns = np.zeros((x.shape[1], out.shape[1]))
    columns[:, : len(x)] = x.T
    _multiply_columns(columns, factors, out)
    return out[:, : len(x)].T


def _panels(recipe: Pairs) -> Panels:
    width, depth = recipe.centres.shape
    padding, count = -width % PANEL, -(-width // PANEL)
    cells = aligned_zeros([count * depth * PANEL])[0].reshape(count, depth, PANEL)
    cells[:] = np.pad(recipe.centres, ((0, padding), (0, 0))).reshape(count, PANEL, depth).mT
    offsets, depths = np.pad(recipe.offsets, (0, padding)), np.full(count, depth)
    form = recipe.kind, float(recipe.factor), recipe.degree
    return Panels(cells.reshape(count, -1), depths, offsets, width, *form)


def _panels_of_projection(matrix: Floats) -> Panels:
    """Pack a product. Each panel stops at its last non-zero, which halves a triangle's work."""
    zeros = np.zeros(matrix.shape[1])
    panels = _panels(Pairs(POWER, matrix.T, zeros[:0], 1.0, zeros))
    is_used = np.abs(panels.cells).reshape(len(panels.depths), -1, PANEL).max(axis=2) > 0
    return panels._replace(depths=len(matrix) - is_used[:, ::-1].argmax(axis=1))


def _pairs(recipe: Pairs, panels: Panels, projection: Panels | None, x: Array) -> Floats:
    (count, n), out = x.shape, np.empty((len(x), recipe.width))
    cells = np.zeros((round_up(count, WIDE_TILE_HEIGHT), n))
    about_origin(recipe, x, cells[:count])
    unprojected = PROJECTED_ROWS * panels.width if projection else 0
    sums, values = aligned_zeros([PAIR_ROWS * PANEL, unprojected])
    if not projection:
        pair_up(cells.ravel(), n, count, panels, sums, out.ravel())
        return out
    for first in range(0, count, PROJECTED_ROWS):
        length = min(PROJECTED_ROWS, count - first)
        pair_up(cells[first:].ravel(), n, length, panels, sums, values)
        pair_up(values, panels.width, length, projection, sums, out[first:].ravel())
    return out


def expander(recipe: Recipe) -> Callable[[Array], Array]:
    """Return a function from a block of rows to their features."""
    if isinstance(recipe, Monomials):
        return partial(_monomials, np.array(recipe.factors, order="C"))
    projection = None if recipe.projection is None else _panels_of_projection(recipe.projection)
    return partial(_pairs, recipe, _panels(recipe), projection)
