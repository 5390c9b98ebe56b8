"""The passes of the `cuda` backend, as `fastreg._backends.interface` describes them.

They run on the device that holds X, or for host arrays on the current one. `threads` has no effect.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from fastreg._backends.cuda.runtime.driver import current_device
from fastreg._base.arrays import Floats, Integers
from fastreg._base.double_double import DoubleDouble, Numbers
from fastreg._data.rows import Rows
from fastreg._data.shift_scale import ShiftScale

from . import applying, minibatches, predictions, tuning
from .expanding import expander as expander
from .forms import forms as forms
from .full_batches import Runner as Runner
from .gram.choice import fastest_shape
from .gram.kernel import sum_moments
from .residuals import sum_residuals
from .sources import Feed

NAME = "cuda"


Pass = TypeVar("Pass", bound=Callable[..., Any])


def _on_its_device(run: Pass) -> Pass:
    """Make the device current once for a whole pass, which is quicker than for each step."""

    @functools.wraps(run)
    def wrapper(rows: Rows, *arguments: Any) -> Any:
        return (rows.gpu or current_device()).while_current(lambda: run(rows, *arguments))

    return cast(Pass, wrapper)


descend, predict = _on_its_device(minibatches.descend), _on_its_device(predictions.predict)


def _with_count(sums: Numbers, counted: float) -> tuple[Numbers, int]:
    if math.isnan(counted):  # A weight is negative.
        sums[...] = math.nan
        return sums, 0
    return sums, int(counted)


@_on_its_device
def moments(rows: Rows, scaling: ShiftScale, threads: int | None) -> tuple[Floats, int]:
    """Return the sums of all columns, and the number of rows of positive weight."""
    shape = fastest_shape(rows.gpu or current_device(), rows)
    sums, counted = sum_moments(rows, scaling, shape)
    return _with_count(sums.rounded().reshape(rows.width, -1), counted)


@_on_its_device
def extended_moments(
    rows: Rows, scaling: ShiftScale, threads: int | None
) -> tuple[DoubleDouble, int]:
    """As `moments`, in double-double and with an exact shift."""
    sums, counted = sum_moments(rows, scaling, tuning.shape_for(rows.width, tuning.EXTENDED_SHAPES))
    return _with_count(DoubleDouble(sums.extended().words.reshape(2, rows.width, -1)), counted)


@_on_its_device
def residual(
    rows: Rows, scaling: ShiftScale, parameters: Floats, gradient: bool, threads: int | None
) -> tuple[Floats, float]:
    """Return the sums of each column of ``Y - design @ parameters``, and the total weight."""
    feed, (design, targets) = Feed(rows, scaling), parameters.shape
    shape = tuning.row_shape(targets)
    model = applying.model_of(feed, parameters.T[None], shape)
    products, squares = sum_residuals(feed, model, shape, gradient)
    sums, squared = np.zeros((targets, design + 1)), squares.rounded()
    sums[:, design] = squared[:targets]
    if products:
        sums[:, :design] = products.rounded().reshape(-1, design)[:targets]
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
    feed, design = Feed(rows, scaling), parameters.shape[0]
    model = applying.model_of(feed, parameters.T.words, tuning.COMPENSATED, targets)
    products, squares = sum_residuals(feed, model, tuning.COMPENSATED, gradient=True)
    assert products is not None
    sums = DoubleDouble.zeros(len(targets), design + 1)
    sums.words[..., :design] = products.extended().words.reshape(2, -1, design)
    sums[:, design] = squares.extended()[:-1]
    return sums
