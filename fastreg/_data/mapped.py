"""`Mapped`, the features of some rows, which are only made a block at a time."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastreg._base.arrays import Array
from fastreg._base.limits import check_work_matrix

_BLOCK_CELLS = 1 << 21


class Expansion(NamedTuple):
    """A recipe as in `fastreg._backends.recipes`, who prepares recipes, and the prepared one."""

    recipe: Any
    expander: Callable[[Any], Callable[[Array], Array]]
    expand: Callable[[Array], Array]

    @classmethod
    def of(cls, recipe: Any, expander: Callable[[Any], Callable[[Array], Array]]) -> "Expansion":
        """Prepare a recipe."""
        return cls(recipe, expander, expander(recipe))


class Mapped:
    """Stands in for the float64 features of the rows of `raw`, as a `DeviceArray` does for cells.

    Slices give views. Any other index, and ``numpy.asarray``, make features on the host.
    """

    dtype, itemsize = np.dtype(np.float64), 8

    def __init__(self, raw: Any, expansion: Expansion) -> None:
        self.raw, self.expansion, self.gpu = raw, expansion, getattr(raw, "gpu", None)
        self.shape: tuple[int, int] = len(raw), expansion.recipe.width
        self.size, self.strides = len(raw) * self.shape[1], (8 * self.shape[1], 8)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Any:
        rows, columns = index if isinstance(index, tuple) else (index, slice(None))
        if not isinstance(columns, slice):
            return np.asarray(self[rows])[..., columns]
        expansion = self.expansion
        if not range(self.shape[1])[columns]:
            return self.raw[rows, :0]
        if columns != slice(None):
            expansion = Expansion.of(expansion.recipe.columns(columns), expansion.expander)
        if isinstance(rows, slice):
            return Mapped(self.raw[rows], expansion)
        features = np.asarray(Mapped(self.raw[np.ravel(rows)], expansion))
        return features if np.ndim(rows) else features[0]

    def block(self) -> Any:
        """Make all features at once, and leave them where the backend makes them."""
        return self.expansion.expand(self.raw[:] if self.gpu else np.asarray(self.raw[:]))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        step = max(1, _BLOCK_CELLS // self.expansion.recipe.room)
        if 0 < len(self) <= step:
            return np.asarray(self.block(), dtype)
        check_work_matrix(*self.shape, "Use fewer features or rows")
        features = np.empty(self.shape, dtype)
        for first in range(0, len(self), step):
            features[first : first + step] = self[first : first + step].block()
        return features
