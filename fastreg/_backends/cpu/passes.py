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

from . import compiled, layout, tuning
from .expanding import expander as expander
from .launching import Launch, SumsShape, run
from .minibatches import descend as descend
from .sources import in_place_order
from .target import vector_unit
from .tile_plan import diagonal_tiles, tile_plan

NAME = "cpu"

# A double-double product and its addition take this many plain operations.
_EXTENDED_COST = 12


def _gram_products(rows: Rows) -> float:
    design = rows.x.shape[1] + 1
    return float(design * (rows.width - design / 2))


def _narrow_gram(rows: Rows, order: str | None) -> Launch:
    design, width = rows.x.shape[1] + 1, rows.width
    is_one_tile = order == "F" or (order == "C" and width == design + 1)
    block_rows = tuning.short_block_rows() if is_one_tile else tuning.column_panel_rows(width)
    return Launch(
        compiled.kernel("narrow_gram"),
        block_rows,
        layout.narrow_gram_scratch(width, block_rows),
        SumsShape(width, design + 1),
        _gram_products(rows),
        (compiled.packer("column_panels", "f8"),),
    )


def _wide_gram(rows: Rows, order: str | None) -> Launch:
    design, width = rows.x.shape[1] + 1, rows.width
    block_rows, diagonal = (
        tuning.row_panel_rows(design, width),
        diagonal_tiles(design, width, order),
    )
    plan = tile_plan(design, width, block_rows, diagonal)
    blocks_per_fold = tuning.blocks_per_fold(block_rows)
    return Launch(
        compiled.kernel("wide_gram"),
        block_rows,
        layout.wide_gram_scratch(width, block_rows),
        SumsShape(width + 1, design + 1, triangle=design),  # Tiles overshoot by a row.
        _gram_products(rows),
        (plan, diagonal, blocks_per_fold, compiled.packer("row_panels", "f8")),
        row_panels=True,
        rows_without_fold=blocks_per_fold * block_rows,
    )


def gram(rows: Rows, scaling: ShiftScale, threads: int | None) -> tuple[Floats, int]:
    """Return the Gram matrix of all columns, and the number of rows of positive weight."""
    order = in_place_order(rows)
    is_narrow = rows.width <= tuning.narrow_width(order)
    launch = _narrow_gram(rows, order) if is_narrow else _wide_gram(rows, order)
    sums, n_present = run(launch, rows, scaling, threads)
    return sums[0, : rows.width, : rows.x.shape[1] + 2], n_present


def _run_extended(
    launch: Launch, rows: Rows, scaling: ShiftScale, threads: int | None
) -> tuple[DoubleDouble, int]:
    sums, n_present = run(launch, rows, scaling, threads)
    design = rows.x.shape[1] + 1
    sums[:, :, design] = sums[:, :, -vector_unit().lanes]
    high, middle, low = sums[:, :, : design + 1]
    return DoubleDouble.of(high, middle + low), n_present


def extended_gram(rows: Rows, scaling: ShiftScale, threads: int | None) -> tuple[DoubleDouble, int]:
    """As `gram`, in double-double and with an exact shift."""
    design, block_rows = rows.x.shape[1] + 1, tuning.extended_rows(rows.width)
    launch = Launch(
        compiled.kernel("extended_gram"),
        block_rows,
        layout.extended_scratch(rows.width, block_rows),
        SumsShape(rows.width, design + 2 * vector_unit().lanes, triangle=design, words=3),
        _EXTENDED_COST * _gram_products(rows),
    )
    return _run_extended(launch, rows, scaling, threads)


def residual(
    rows: Rows, scaling: ShiftScale, parameters: Floats, gradient: bool, threads: int | None
) -> tuple[Floats, float]:
    """Return the sums of each column of ``Y - design @ parameters``, and the total weight."""
    design, targets = parameters.shape
    block_rows = tuning.column_panel_rows(rows.width)
    launch = Launch(
        compiled.kernel("residual"),
        block_rows,
        layout.residual_scratch(design, targets, block_rows),
        SumsShape(targets, design + vector_unit().lanes),
        (1 + gradient) * parameters.size,
        (parameters.flatten(), gradient, compiled.packer("column_panels", "f8")),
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
        compiled.kernel("compensated_residual"),
        block_rows,
        layout.extended_scratch(rows.width, block_rows),
        SumsShape(len(targets), design + 2 * vector_unit().lanes, words=3),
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
        compiled.kernel(f"predict_{out.dtype.str[1:]}"),
        block_rows,
        layout.residual_scratch(design, targets, block_rows),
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
    slab, *_, fitted = layout.residual_scratch(design, columns, block_rows)
    launch = Launch(
        compiled.kernel("forms"),
        block_rows,
        (slab, fitted, block_rows * mixed),
        SumsShape(0, 0),
        parameters.size + mixes.size,
        (parameters.flatten(), np.array(mixes, order="C"), out),
    )
    run(launch, rows, scaling, threads)
    return out.T
