"""Making features. Each call runs on one thread, since it is part of some pass's task."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fastreg._backends.blas.expanding import about_origin
from fastreg._backends.recipes import POWER, Monomials, Pairs, Recipe
from fastreg._base.arrays import Array, Floats, Integers

from . import compiled, tuning
from .layout import CENTRE_REGISTERS, CentrePanels, aligned_zeros, odd_pitch
from .target import vector_unit


def _monomials(factors: Integers, x: Array) -> Floats:
    out = np.empty((len(factors), odd_pitch(len(x))))
    columns = np.zeros((x.shape[1], out.shape[1]))
    columns[:, : len(x)] = x.T
    compiled.kernel("monomials")(columns, factors, out)
    return out[:, : len(x)].T


def _pack_centres(recipe: Pairs) -> CentrePanels:
    (width, depth), panel = recipe.centres.shape, CENTRE_REGISTERS * vector_unit().lanes
    padding, count = -width % panel, -(-width // panel)
    cells = aligned_zeros([count * depth * panel])[0].reshape(count, depth, panel)
    cells[:] = np.pad(recipe.centres, ((0, padding), (0, 0))).reshape(count, panel, depth).mT
    offsets, depths = np.pad(recipe.offsets, (0, padding)), np.full(count, depth)
    form = recipe.kind, float(recipe.factor), recipe.degree
    return CentrePanels(cells.reshape(count, -1), depths, offsets, width, *form)


def _pack_projection(matrix: Floats) -> CentrePanels:
    """Pack a product. Each panel stops at its last non-zero, which halves a triangle's work."""
    zeros = np.zeros(matrix.shape[1])
    panels = _pack_centres(Pairs(POWER, matrix.T, zeros[:0], 1.0, zeros))
    is_used = np.abs(panels.cells).reshape(len(panels.depths), len(matrix), -1).max(axis=2) > 0
    return panels._replace(depths=len(matrix) - is_used[:, ::-1].argmax(axis=1))


def _pairs(
    recipe: Pairs, panels: CentrePanels, projection: CentrePanels | None, x: Array
) -> Floats:
    (count, n), out = x.shape, np.empty((len(x), recipe.width))
    cells = np.zeros((tuning.round_up(count, tuning.WIDE_TILE_HEIGHT), n))
    about_origin(recipe, x, cells[:count])
    unprojected = tuning.PROJECTED_ROWS * panels.width if projection else 0
    tile_cells = tuning.PAIR_ROWS * CENTRE_REGISTERS * vector_unit().lanes
    sums, values = aligned_zeros([tile_cells, unprojected])
    operands = cells.ravel(), n, count, panels, sums, out.ravel()
    if projection:
        compiled.kernel("projected_pairwise")(*operands, projection, values)
    else:
        compiled.kernel("pairwise")(*operands)
    return out


def expander(recipe: Recipe) -> Callable[[Array], Array]:
    """Return a function from a block of rows to their features."""
    if isinstance(recipe, Monomials):
        return partial(_monomials, np.array(recipe.factors, np.int64, order="C"))
    projection = None if recipe.projection is None else _pack_projection(recipe.projection)
    return partial(_pairs, recipe, _pack_centres(recipe), projection)
