"""Walking over the rows for results that have an entry per row, in blocks of bounded size."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastreg._backends.choice import is_gpu
from fastreg._base.arrays import Floats, runs
from fastreg._base.double_double import shifted
from fastreg._data.bad_cells import check_cells
from fastreg._data.shift_scale import ShiftScale
from fastreg._linalg.problem import Problem

# What comes back of a block stays in the cache, unless the parameters, which each pass has to
# prepare, are larger. A GPU also holds the block's products.
_RETURNED_CELLS = 1 << 19
_GPU_CELLS = 1 << 24


class RowBlock(NamedTuple):
    """Some scaled rows: their `Problem.quadratic_forms` in two parts, their y and weights."""

    rows: slice
    forms: Floats
    fitted: Floats
    y: Floats
    weights: Floats


def row_blocks(
    problem: Problem,
    scaling: ShiftScale,
    parameters: Floats,
    mixes: Floats | None = None,
) -> Iterator[RowBlock]:
    """Yield all rows, and refuse bad cells. `scaling` covers the rows' own y, if they have one."""
    rows, n = problem.rows, problem.rows.x.shape[1]
    mixes = np.empty((0, 0)) if mixes is None else mixes
    mixed, design_scaling = (
        mixes.shape[1],
        ShiftScale(scaling.shift[: n + 1], scaling.scale[: n + 1]),
    )
    returned = mixed + parameters.shape[1] - len(mixes) + rows.y.shape[1] + 1
    step = max(_RETURNED_CELLS, parameters.size) // returned
    if is_gpu(problem.backend.NAME):
        step = min(step, _GPU_CELLS // max(parameters.shape))
    is_checked = False
    for part in runs(len(rows.x), step):
        block, targets = rows.slice_rows(part), np.s_[n + 1 : rows.width]
        values = problem.with_rows(block).quadratic_forms(design_scaling, parameters, mixes)
        y = shifted(block.y.to_numpy(), scaling.scale[targets], scaling.shift[targets])
        weights = block.weight_vector()
        if block.weights is not None:
            weights *= scaling.weight_scale
        # A bad cell of X spoils every column.
        is_sound = np.isfinite(values[:, -1].sum() + y.sum() + weights.sum()) and weights.min() >= 0
        if not (is_sound or is_checked):
            if rows.count_present():
                check_cells(rows)
            is_checked = True
        yield RowBlock(part, values[:, :mixed], values[:, mixed:], y, weights)
