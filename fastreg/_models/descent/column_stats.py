"""The means and spreads of the columns, which are all that implicit standardising needs."""

from typing import NamedTuple

import numpy as np

from fastreg._base.arrays import Floats
from fastreg._data.bad_cells import check_cells
from fastreg._data.matrix import DesignMatrix
from fastreg._data.shift_scale import ShiftScale
from fastreg._linalg.normal_equations import NormalEquations
from fastreg._linalg.problem import Problem
from fastreg._linalg.recenter import recenter_and_rescale

_SLAB_COLUMNS = 512


class ColumnStats(NamedTuple):
    """An entry for each column of ``[X, 1, Y]``, in the units of `scaling`.

    Without an intercept, the shifts and offsets are 0 and the mean squares are not centred.
    """

    scaling: ShiftScale
    offsets: Floats
    mean_squares: Floats
    weight: float

    @property
    def means(self) -> Floats:
        """The centre of each column."""
        return self.scaling.shift + self.offsets


def column_stats(equations: NormalEquations) -> ColumnStats:
    """Take the columns from the moments."""
    mean_squares = equations.norms**2 / equations.weight
    return ColumnStats(equations.scaling, equations.offsets, mean_squares, equations.weight)


def _as_targets(problem: Problem, cells: DesignMatrix, fit_intercept: bool) -> ColumnStats:
    """Measure ``[1, cells]``. A pass squares targets, but does not multiply them in pairs."""
    slab = problem.with_rows(problem.rows._replace(x=cells.without_columns(), y=cells))
    try:
        return column_stats(NormalEquations(recenter_and_rescale(slab), fit_intercept))
    except ValueError as error:
        misplaced = error
    check_cells(problem.rows)  # This names the cell by its place in the whole.
    raise misplaced


def measure_columns(problem: Problem, fit_intercept: bool) -> ColumnStats:
    """Read the data once, in memory that grows only with the number of columns."""
    x, y, _ = problem.rows
    slabs = (block for _, block in x.column_blocks(_SLAB_COLUMNS))
    *features, targets = (_as_targets(problem, cells, fit_intercept) for cells in (*slabs, y))

    def table(part: ColumnStats) -> Floats:
        return np.array([part.scaling.shift, part.scaling.scale, part.offsets, part.mean_squares])

    whole = np.hstack([*(table(part)[:, 1:] for part in features), table(targets)])
    shift, scale, offsets, mean_squares = whole
    return ColumnStats(
        ShiftScale(shift, scale, targets.scaling.weight_scale),
        offsets,
        mean_squares,
        targets.weight,
    )
