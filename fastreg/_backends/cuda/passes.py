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
from fastreg._backends.cuda.runtime.driver import Memory, current_device
from fastreg._backends.cuda.runtime.recording import Queue
from fastreg._backends.cuda.sources import resident_arrays
from fastreg._base.arrays import Floats, Integers
from fastreg._base.double_double import DoubleDouble, Numbers
from fastreg._data.matrix import DesignMatrix
from fastreg._data.rows import Rows
from fastreg._data.shift_scale import ShiftScale
from fastreg._native import fitting, weights

from . import applying, minibatches, predictions, queueing, scaling_table, tuning
from .expanding import expander as expander
from .forms import forms as forms
from .full_batches import Runner as Runner
from .gram.choice import fastest_shape
from .gram.kernel import add_moments, sum_moments
from .residuals import sum_residuals
from .shifts import center_columns
from .sources import Feed
from .totals import Totals
from .tuning import DirectShape, GramShape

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


def _queue_centered_gram(
    queue: Queue, rows: Rows, memory: Memory, shape: GramShape | DirectShape
) -> None:
    """Leave the scaling table in some memory, and then two words of sums."""
    arrays, width = resident_arrays(rows), rows.width
    assert arrays
    x, y = arrays
    grid = scaling_table.columns_for(width), 1
    center_columns.launch(queue, grid, x.matrix, y.matrix, len(x), memory)
    room = memory.after(8 * scaling_table.words_for(width))
    sums = Totals(queue, width * (x.shape[1] + 2), room=room)
    add_moments(Feed(queue, rows, memory), shape, sums)


@_on_its_device
def centered_gram(rows: Rows) -> tuple[Floats, Floats] | None:
    """Return `gram` and the shift that it chose, from one download, if the rows allow that."""
    if rows.weights is not None or not (arrays := resident_arrays(rows)):
        return None
    n, width, shape = rows.x.shape[1], rows.width, fastest_shape(arrays[0].gpu, rows)
    table, cells = scaling_table.words_for(width), width * (n + 2)
    wanted = range(table + cells)
    words = queueing.run(_queue_centered_gram, rows, None, table + 2 * cells, wanted, shape)
    return words[table:].reshape(width, n + 2), scaling_table.shifts_of(words, n, width)


@_on_its_device
def extended_gram(rows: Rows, scaling: ShiftScale, threads: int | None) -> tuple[DoubleDouble, int]:
    """As `gram`, in double-double and with an exact shift."""
    sums, counted = sum_moments(rows, scaling, tuning.shape_for(rows.width, tuning.EXTENDED_SHAPES))
    return _with_count(DoubleDouble(sums.extended().words.reshape(2, rows.width, -1)), counted)


def _queue_residual(
    queue: Queue,
    rows: Rows,
    memory: Memory,
    inputs: int,
    targets: int,
    gradient: bool,
    weight_scale: float,
) -> None:
    """Sum into the memory after the `inputs`, which are the scaling table and the model."""
    shape, table = tuning.row_shape(targets), scaling_table.words_for(rows.width)
    model = applying.model_in(memory.after(8 * table), targets, shape)
    feed = Feed(queue, rows, memory, weight_scale)
    sum_residuals(feed, model, shape, gradient, memory.after(8 * inputs))


@_on_its_device
def residual(
    rows: Rows, scaling: ShiftScale, parameters: Floats, gradient: bool, threads: int | None
) -> tuple[Floats, float]:
    """Return the sums of each column of ``Y - design @ parameters``, and the total weight."""
    (design, targets), table = parameters.shape, scaling_table.words_for(rows.width)
    shape = tuning.row_shape(targets)
    inputs = applying.packed_model(rows, parameters.T[None], shape, room=table)
    scaling_table.fill(inputs, scaling, design - 1)
    padded, first = applying.padded_targets(targets, shape), len(inputs)
    squares, products = padded + 1, padded * design * gradient
    words = first + 2 * (squares + products)  # Only the first word of each sum is wanted.
    wanted = range(first, words - products if gradient else first + squares)
    settings = first, targets, gradient, scaling.weight_scale
    found = queueing.run(_queue_residual, rows, inputs, words, wanted, *settings)
    sums = np.zeros((targets, design + 1))
    sums[:, design] = found[:targets]
    if gradient:
        sums[:, :design] = found[2 * squares :].reshape(-1, design)[:targets]
    return sums, float(found[padded])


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
