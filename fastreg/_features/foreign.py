"""Users' own functions of rows, in the shape of a recipe. They run on the host."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastreg._backends.interface import Backend
from fastreg._backends.recipes import Recipe
from fastreg._base.arrays import Array, Floats
from fastreg._data.kinds.mapped import Expand, Expansion
from fastreg._data.matrix import Cells, to_host
from fastreg._data.read.arrays import as_numbers


class Foreign(NamedTuple):
    """`function` takes finite float64 rows. The rest is as in `fastreg._backends.recipes`."""

    function: Callable[[Floats], Array]
    width: int
    room: int

    def columns(self, part: slice) -> "Foreign":
        """Return the recipe of some features."""
        width = len(range(self.width)[part])
        return Foreign(lambda cells: self.function(cells)[:, part], width, self.room)

    def expander(self) -> Expand:
        """Return a function of any rows, which lets one thread at a time into the user's."""
        import threading

        turn = threading.Lock()

        def expand(x: Cells) -> Floats:
            cells = to_host(x).astype(np.float64)
            is_sound = np.isfinite(cells).all(axis=1)
            features = np.full((len(cells), self.width), np.nan)
            if is_sound.any():
                with turn:
                    features[is_sound] = self.function(cells[is_sound])
            return features

        return expand


def expansion_of(recipe: Recipe | Foreign, backend: Backend) -> Expansion:
    """Prepare a recipe for a backend, or a user's function for any."""
    return Expansion.of(
        recipe, Foreign.expander if isinstance(recipe, Foreign) else backend.expander
    )


def checked_result(name: str, result: Any, rows: int, columns: int | None) -> Array:
    """Return what a user's function gave as a matrix, of any width if `columns` is None."""
    dense = result.toarray() if hasattr(result, "toarray") else result
    matrix = as_numbers(f"The result of {name}", dense)
    given, matrix = matrix.shape, matrix[:, None] if matrix.ndim == 1 else matrix
    if matrix.ndim != 2 or matrix.shape != (rows, columns or matrix.shape[1] or 1):
        raise ValueError(
            f"{name} returned shape {given} for a block of {rows:,} row(s). It must return a row "
            f"for each, and always {columns or 'the same number of'} column(s)."
        )
    return matrix
