"""Making features with NumPy."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from fastreg._backends.recipes import LAPLACIAN, POWER, RBF, Monomials, Pairs, Recipe
from fastreg._base.arrays import Array, Floats
from fastreg._base.double_double import shifted


def about_origin(recipe: Pairs, x: Array, out: Floats | None = None) -> Floats:
    """Return rows as the centres are, with NaN for infinity, which a distance would hide."""
    cells = shifted(x, np.ones(1), recipe.origin, out)
    cells[np.isinf(cells)] = np.nan
    return cells


@np.errstate(all="ignore")
def _monomials(recipe: Monomials, x: Array) -> Floats:
    columns = np.ones((x.shape[1] + 1, len(x)))
    columns[:-1] = x.T
    products: Floats = columns[recipe.factors[:, 0]]
    for factors in recipe.factors.T[1:]:
        products *= columns[factors]
    return products.T


@np.errstate(all="ignore")
def _pairs(recipe: Pairs, x: Array) -> Floats:
    from scipy.spatial import distance

    cells = about_origin(recipe, x)
    values: Floats
    if recipe.kind in (RBF, LAPLACIAN):
        metric = "sqeuclidean" if recipe.kind == RBF else "cityblock"
        values = np.exp(-recipe.factor * distance.cdist(cells, recipe.centres, metric))
    elif recipe.kind == POWER:
        values = (recipe.factor * (cells @ recipe.centres.T) + recipe.offsets) ** recipe.degree
    else:
        turns = cells @ recipe.centres.T + recipe.offsets
        values = recipe.factor * np.cos(math.tau * (turns - np.rint(turns)))
    return values if recipe.projection is None else values @ recipe.projection


def expander(recipe: Recipe) -> Callable[[Array], Array]:
    """Return a function from a block of rows to their features."""
    return partial(_monomials, recipe) if isinstance(recipe, Monomials) else partial(_pairs, recipe)
