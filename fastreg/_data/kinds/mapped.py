"""`MappedMatrix`, the features of some rows, which are only made a block at a time."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastreg._base.arrays import Array, Integers, runs
from fastreg._base.limits import check_work_matrix
from fastreg._data.matrix import Cells, DesignMatrix, RowSubset, to_host

# `to_numpy` makes features in blocks that take this much room.
_EXPANDED_CELLS = 1 << 21

# From a block of rows to their features.
Expand = Callable[[Any], Cells]


class Expansion(NamedTuple):
    """A recipe as in `fastreg._backends.recipes`, who prepares recipes, and the prepared one."""

    recipe: Any
    expander: Callable[[Any], Expand]
    expand: Expand

    @classmethod
    def of(cls, recipe: Any, expander: Callable[[Any], Expand]) -> "Expansion":
        """Prepare a recipe."""
        return cls(recipe, expander, expander(recipe))


class MappedMatrix(DesignMatrix):
    """The float64 features of the rows of `raw`."""

    dtype = np.dtype(np.float64)

    def __init__(self, raw: DesignMatrix, expansion: Expansion) -> None:
        self._raw, self._expansion, self.device = raw, expansion, raw.device
        self.shape = len(raw), expansion.recipe.width

    @property
    def raw(self) -> DesignMatrix:
        return self._raw

    def slice_rows(self, part: slice) -> "MappedMatrix":
        return MappedMatrix(self._raw.slice_rows(part), self._expansion)

    def take_rows(self, rows: Integers) -> "MappedMatrix":
        return MappedMatrix(RowSubset(self._raw, rows), self._expansion)

    def slice_columns(self, part: slice) -> DesignMatrix:
        if not range(self.shape[1])[part]:
            return self._raw.without_columns()
        recipe, expander, _ = self._expansion
        return MappedMatrix(self._raw, Expansion.of(recipe.columns(part), expander))

    def materialize(self, rows: Integers | None = None) -> Cells:
        return self._expansion.expand(self._raw.materialize(rows))

    def to_numpy(self, rows: Integers | None = None) -> Array:
        if rows is not None:
            return self.take_rows(rows).to_numpy()
        step = max(1, _EXPANDED_CELLS // self._expansion.recipe.room)
        if 0 < len(self) <= step:
            return to_host(self.materialize())
        check_work_matrix(*self.shape, "Use fewer features or rows")
        features = np.empty(self.shape)
        for part in runs(len(self), step):
            features[part] = to_host(self.slice_rows(part).materialize())
        return features
