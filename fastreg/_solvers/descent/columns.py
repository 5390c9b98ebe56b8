"""The means and spreads of the columns, which are all that implicit standardising needs."""

from typing import NamedTuple

import numpy as np

from fastreg._arrays import Floats
from fastreg._backends.interface import Frame
from fastreg._inputs.bad_cells import check_cells
from fastreg._inputs.sparse import Sparse
from fastreg._solvers.equations import Equations
from fastreg._solvers.settling import settled
from fastreg._solvers.sums import Data, plain_sums

_SLAB_COLUMNS = 512


class Columns(NamedTuple):
    """An entry for each column of ``[X, 1, Y]``, in the units of `frame`.

    Without an intercept, the shifts and offsets are 0 and the mean squares are not centred.
    """

    frame: Frame
    offsets: Floats
    mean_squares: Floats
    weight: float

    @property
    def means(self) -> Floats:
        """The centre of each column."""
        return self.frame.shift + self.offsets


def columns_of(equations: Equations) -> Columns:
    """Take the columns from the moments."""
    mean_squares = equations.norms**2 / equations.weight
    return Columns(equations.frame, equations.offsets, mean_squares, equations.weight)


def _as_targets(data: Data, cells: Floats, fit_intercept: bool) -> Columns:
    """Measure ``[1, cells]``. A pass squares targets, but does not multiply them in pairs."""
    slab = data._replace(rows=data.rows._replace(x=cells[:, :0], y=cells))
    try:
        return columns_of(Equations(settled(slab, plain_sums(slab)), fit_intercept))
    except ValueError as error:
        misplaced = error
    check_cells(data.rows)  # This names the cell by its place in the whole.
    raise misplaced


def measure_columns(data: Data, fit_intercept: bool) -> Columns:
    """Read the data once, in memory that grows only with the number of columns."""
    x, y, _ = data.rows
    step = x.shape[1] if isinstance(x, Sparse) else _SLAB_COLUMNS
    slabs = (x[:, first : first + step] for first in range(0, x.shape[1], step))
    *features, targets = (_as_targets(data, cells, fit_intercept) for cells in (*slabs, y))

    def table(part: Columns) -> Floats:
        return np.array([part.frame.shift, part.frame.scale, part.offsets, part.mean_squares])

    whole = np.hstack([*(table(part)[:, 1:] for part in features), table(targets)])
    shift, scale, offsets, mean_squares = whole
    return Columns(
        Frame(shift, scale, targets.frame.weight_scale), offsets, mean_squares, targets.weight
    )
