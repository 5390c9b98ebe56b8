"""The passes of the `cpu` backend, as `fastreg._backends.interface` describes them."""

import numpy as np

from fastreg._backends.blas.products import extended_rmatvec as extended_rmatvec
from fastreg._backends.blas.products import rmatvec as rmatvec
from fastreg._base.arrays import Array, Floats, Integers
from fastreg._base.double_double import DoubleDouble
from fastreg._data.rows import Rows
from fastreg._data.shift_scale import ShiftScale
from fastreg._native.fitting import choose_shift as choose_shift
from fastreg._native.weights import log_weight as log_weight

from . import extended_sums, narrow_moments, residuals, tuning, wide_moments
from .epoch import descend as descend
from .expanding import expander as expander
from .forms import forms as forms_kernel
from .launching import Launch, SumsShape, run
from .packing import row_panel_packer
from .target import LANES
from .tile_plan import tile_plan

NAME = "cpu"

# A double-double product and its addition take this many plain operations.
_EXTENDED_COST = 12


def _moment_products(rows: Rows) -> float:
    design = rows.x.shape[1] + 1
    return float(design * (rows.width - design / 2))


def moments(rows: Rows, scaling: ShiftScale, threads: int | None) -> tuple[Floats, int]:
    """Return the sums of all columns, and the number of rows of positive weight."""
    design, width = rows.x.shape[1] + 1, rows.width
    if width <= tuning.NARROW_WIDTH:
        block_rows = tuning.column_panel_rows(width)
        launch = Launch(
            narrow_moments.narrow_moments,
            block_rows,
            narrow_moments.scratch_sizes(width, block_rows),
            SumsShape(width, design + 1),
            _moment_products(rows),
        )
    else:
        block_rows = tuning.row_panel_rows(design, width)
        launch = Launch(
            wide_moments.wide_moments,
            block_rows,
            wide_moments.scratch_sizes(width, block_rows),
            SumsShape(width + 1, design + 1, triangle=design),  # Tiles overshoot by a row.
            _moment_products(rows),
            (tile_plan(design, width, block_rows),),
            row_panel_packer,
        )
    sums, counted = run(launch, rows, scaling, threads)
    return sums[0, :width, : design + 1], counted


def _run_extended(
    launch: Launch, rows: Rows, scaling: ShiftScale, threads: int | None
) -> tuple[DoubleDouble, int]:
    sums, counted = run(launch, rows, scaling, threads)
    design = rows.x.shape[1] + 1
    sums[:, :, design] = sums[:, :, -LANES]
    high, middle, low = sums[:, :, : design + 1]
    return DoubleDouble.of(high, middle + low), counted


def extended_moments(
    rows: Rows, scaling: ShiftScale, threads: int | None
) -> tuple[DoubleDouble, int]:
    """As `moments`, in double-double and with an exact shift."""
    design, block_rows = rows.x.shape[1] + 1, tuning.extended_rows(rows.width)
    launch = Launch(
        extended_sums.extended_moments,
        block_rows,
        extended_sums.scratch_sizes(rows.width, block_rows),
        SumsShape(rows.width, design + 2 * LANES, triangle=design, words=3),
        _EXTENDED_COST * _moment_products(rows),
    )
    return _run_extended(launch, rows, scaling, threads)


def residual(
    rows: Rows, scaling: ShiftScale, parameters: Floats, gradient: bool, threads: int | None
) -> tuple[Floats, float]:
    """Return the sums of each column of ``Y - design @ parameters``, and the total weight."""
    design, targets = parameters.shape
    block_rows = tuning.column_panel_rows(rows.width)
    launch = Launch(
        residuals.residual,
        block_rows,
        residuals.scratch_sizes(design, targets, block_rows),
        SumsShape(targets, design + LANES),
        (1 + gradient) * parameters.size,
        (parameters.flatten(), gradient),
    )
    sums, weight = run(launch, rows, scaling, threads)
    sums[0, :, design] = sums[0, :, -1]
    return sums[0, :, : design + 1], weight


def compensated_residual(
    rows: Rows,
    scaling: ShiftScale,
    parameters: DoubleDouble,
    targets: Integers,
    threads: int | None,
) -> DoubleDouble:
    """Return the sums of ``Y[:, targets] - design @ parameters``. Target -1 is all zeros."""
    design, block_rows = rows.x.shape[1] + 1, tuning.extended_rows(rows.width)
    launch = Launch(
        extended_sums.compensated_residual,
        block_rows,
        extended_sums.scratch_sizes(rows.width, block_rows),
        SumsShape(len(targets), design + 2 * LANES, words=3),
        2 * _EXTENDED_COST * design * len(targets),
        (parameters.T.words.copy(), targets.astype(np.int64)),
    )
    return _run_extended(launch, rows, scaling, threads)[0]


def predict(
    rows: Rows, scaling: ShiftScale, parameters: Floats, out: Array, threads: int | None
) -> bool:
    """Write ``design @ parameters`` to `out`, and return whether all of it is finite."""
    design, targets = parameters.shape
    block_rows = tuning.column_panel_rows(design + targets)
    launch = Launch(
        residuals.predict,
        block_rows,
        residuals.scratch_sizes(design, targets, block_rows),
        SumsShape(0, 0),
        parameters.size,
        (parameters.flatten(), out),
    )
    return bool(run(launch, rows, scaling, threads)[1] == 0)


def forms(
    rows: Rows, scaling: ShiftScale, parameters: Floats, mixes: Floats, threads: int | None
) -> Floats:
    """Return sums of squares of the first columns of ``design @ parameters``, then the others."""
    (design, columns), (squared, mixed) = parameters.shape, mixes.shape
    block_rows = tuning.column_panel_rows(design + columns)
    out = np.empty((mixed + columns - squared, len(rows.x)))
    slab, *_, fitted = residuals.scratch_sizes(design, columns, block_rows)
    launch = Launch(
        forms_kernel,
        block_rows,
        (slab, fitted, block_rows * mixed),
        SumsShape(0, 0),
        parameters.size + mixes.size,
        (parameters.flatten(), np.array(mixes, order="C"), out),
    )
    run(launch, rows, scaling, threads)
    return out.T
