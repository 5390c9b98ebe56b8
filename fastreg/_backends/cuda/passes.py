"""The passes of the `cuda` backend, as `fastreg._backends.interface` describes them.

They run on the device that holds X, or for host arrays on the current one. `threads` has no effect.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from fastreg._backends.blas import products
from fastreg._backends.cuda.runtime.arrays import DeviceArray
from fastreg._backends.cuda.runtime.driver import current_device
from fastreg._backends.cuda.sources import resident_arrays
from fastreg._base.arrays import Floats, Integers
from fastreg._base.double_double import DoubleDouble, Numbers
from fastreg._data.matrix import DesignMatrix
from fastreg._data.rows import Rows
from fastreg._data.shift_scale import ShiftScale
from fastreg._native import fitting, weights

from . import applying, minibatches, predictions, scaling_table, tuning
from .expanding import expander as expander
from .forms import forms as forms
from .full_batches import Runner as Runner
from .gram.choice import fastest_shape
from .gram.kernel import add_moments, sum_moments
from .residuals import sum_residuals
from .shifts import center_columns
from .sources import Feed
from .totals import Totals

NAME = "cuda"

# Refinement of more features than rows takes its exact blocks on the host.
extended_rmatvec = products.extended_rmatvec


Pass = TypeVar("Pass", bound=Callable[..., Any])


def _on_its_device(run: Pass) -> Pass:
    """Make the device current once for a whole pass, which is quicker than for each step."""

    @functools.wraps(run)
    def wrapper(rows: Rows, *arguments: Any) -> Any:
        if rows.is_mapped:  # A user's map or kernel may select another device.
            return run(rows, *arguments)
        return (rows.device or current_device()).while_current(run, rows, *arguments)

    return cast(Pass, wrapper)


descend, predict = _on_its_device(minibatches.descend), _on_its_device(predictions.predict)


def _with_count(sums: Numbers, counted: float) -> tuple[Numbers, int]:
    if math.isnan(counted):  # A weight is negative.
        sums[...] = math.nan
        return sums, 0
    return sums, int(counted)


@_on_its_device
def gram(rows: Rows, scaling: ShiftScale, threads: int | None) -> tuple[Floats, int]:
    """Return the sums of all columns, and the number of rows of positive weight."""
    shape = fastest_shape(rows.device or current_device(), rows, scaling.is_unscaled)
    sums, counted = sum_moments(rows, scaling, shape)
    return _with_count(sums.rounded().reshape(rows.width, -1), counted)


def centered_gram(rows: Rows) -> tuple[Floats, Floats] | None:
    """Return `gram` and the shift that it chose, from one download, if the rows allow that."""
    if rows.weights is None and (arrays := resident_arrays(rows)):
        found: tuple[Floats, Floats] = arrays[0].gpu.while_current(_centered_gram, rows, *arrays)
        return found
    return None


def _centered_gram(rows: Rows, x: DeviceArray, y: DeviceArray) -> tuple[Floats, Floats]:
    gpu, n, width, table_bytes = (
        x.gpu,
        x.shape[1],
        rows.width,
        8 * scaling_table.words_for(rows.width),
    )
    shape, cells = fastest_shape(gpu, rows), width * (n + 2)
    memory = gpu.allocate(table_bytes + 16 * cells)  # The scaling, and then two words of sums.
    center_columns.launch(
        gpu, (scaling_table.columns_for(width), 1), x.matrix, y.matrix, len(x), memory
    )
    add_moments(Feed(rows, memory), shape, Totals(gpu, cells, room=memory.after(table_bytes)))
    words = gpu.download(memory.address, np.empty(table_bytes // 8 + cells))
    return words[-cells:].reshape(width, n + 2), scaling_table.shifts_of(words, n, width)


@_on_its_device
def extended_gram(rows: Rows, scaling: ShiftScale, threads: int | None) -> tuple[DoubleDouble, int]:
    """As `gram`, in double-double and with an exact shift."""
    sums, counted = sum_moments(rows, scaling, tuning.shape_for(rows.width, tuning.EXTENDED_SHAPES))
    return _with_count(DoubleDouble(sums.extended().words.reshape(2, rows.width, -1)), counted)


@_on_its_device
def residual(
    rows: Rows, scaling: ShiftScale, parameters: Floats, gradient: bool, threads: int | None
) -> tuple[Floats, float]:
    """Return the sums of each column of ``Y - design @ parameters``, and the total weight."""
    feed, (design, targets) = Feed.of(rows, scaling), parameters.shape
    shape = tuning.row_shape(targets)
    model = applying.model_of(feed, parameters.T[None], shape)
    gradients, squares = sum_residuals(feed, model, shape, gradient)
    sums, squared = np.zeros((targets, design + 1)), squares.rounded()
    sums[:, design] = squared[:targets]
    if gradients:
        sums[:, :design] = gradients.rounded().reshape(-1, design)[:targets]
    return sums, float(squared[-1])


@_on_its_device
def compensated_residual(
    rows: Rows,
    scaling: ShiftScale,
    parameters: DoubleDouble,
    targets: Integers,
    threads: int | None,
) -> DoubleDouble:
    """Return the sums of ``Y[:, targets] - design @ parameters``. Target -1 is all zeros."""
    feed, design = Feed.of(rows, scaling), parameters.shape[0]
    model = applying.model_of(feed, parameters.T.words, tuning.COMPENSATED, targets)
    gradients, squares = sum_residuals(feed, model, tuning.COMPENSATED, gradient=True)
    assert gradients is not None
    sums = DoubleDouble.zeros(len(targets), design + 1)
    sums.words[..., :design] = gradients.extended().words.reshape(2, -1, design)
    sums[:, design] = squares.extended()[:-1]
    return sums


def rmatvec(x: DesignMatrix, vectors: Floats, threads: int | None) -> Floats:
    """Return ``vectors @ x``. The gradient kernel gives that at parameters of zero."""
    rows, zeros = Rows.of(x, vectors.T), np.zeros((x.shape[1] + 1, len(vectors)))
    return residual(rows, ShiftScale.identity(rows), zeros, True, threads)[0][:, :-2]


def choose_shift(rows: Rows) -> Floats:
    """Return a point amid the columns ``[X, 1, Y]``, from one small download."""
    if arrays := resident_arrays(rows):
        sample = fitting.sample_slice(rows)
        rows = Rows.of(*DeviceArray.download_together([array[sample] for array in arrays]))
        return fitting.medians(rows.to_numpy())
    return fitting.choose_shift(rows)


def log_weight(rows: Rows, threads: int | None) -> float:
    """Return the sum of the logarithms of the positive weights."""
    if arrays := resident_arrays(rows.without_x()):
        return arrays[2].log_total()
    return weights.log_weight(rows, threads)
