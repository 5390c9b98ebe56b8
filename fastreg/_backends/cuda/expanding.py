"""Making features on the device, with a thread for each cell."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastreg._backends.cuda.runtime.arrays import DeviceArray
from fastreg._backends.cuda.runtime.cells import Matrix, value_at
from fastreg._backends.cuda.runtime.driver import Device, current_device
from fastreg._backends.cuda.runtime.kernels import kernel
from fastreg._backends.cuda.runtime.language import (
    Doubles,
    Indices,
    device_function,
    thread_in_grid,
)
from fastreg._backends.recipes import LAPLACIAN, POWER, RBF, SINE_SERIES, Monomials, Recipe
from fastreg._data.kinds.mapped import Expand
from fastreg._data.matrix import Cells
from fastreg._data.shift_scale import ShiftScale

from .predictions import predicted
from .sources import on_device

_THREADS = 256
_SERIES_LENGTH = len(SINE_SERIES)


class Centres(NamedTuple):
    """A `Pairs` recipe. `cells` are transposed, so that neighbouring threads read neighbours."""

    cells: Doubles
    origin: Doubles
    offsets: Doubles
    sine_series: Doubles
    width: int
    kind: int
    factor: float
    degree: int


@kernel(_THREADS)
def multiply_columns(
    x: Matrix, count: int, factors: Indices, width: int, degree: int, out: Doubles
) -> None:
    """Write the features of a `Monomials` recipe."""
    cell = thread_in_grid()
    row, term, product = cell // width, cell % width, 1.0
    if row < count:
        for at in range(term * degree, term * degree + degree):
            if factors[at] >= 0:
                product *= value_at(x, row, factors[at])[0]
        out[cell] = product


@device_function
def _cos_of_turns(turns: float, series: Doubles) -> float:
    """Return ``cos(2 pi t)``. CUDA's own would keep a table for large angles in local memory."""
    angle, total = abs(turns % 1.0 - 0.5) - 0.25, 0.0
    for at in range(_SERIES_LENGTH):
        total = total * (angle * angle) + series[at]
    return angle * total


@kernel(_THREADS)
def pair_up(x: Matrix, count: int, centres: Centres, out: Doubles) -> None:
    """Write the values of a `Pairs` recipe."""
    cell = thread_in_grid()
    row, own, total = cell // centres.width, cell % centres.width, 0.0
    if row >= count:
        return
    for column in range(x.columns):
        high, low = value_at(x, row, column)
        value = (high - centres.origin[column]) + low if abs(high) < math.inf else math.nan
        centre = centres.cells[column * centres.width + own]
        if centres.kind == RBF:
            total += (value - centre) * (value - centre)
        elif centres.kind == LAPLACIAN:
            total += abs(value - centre)
        else:
            total += value * centre
    if centres.kind in (RBF, LAPLACIAN):
        out[cell] = math.exp(-centres.factor * total)
    elif centres.kind == POWER:
        base, power = centres.factor * total + centres.offsets[own], 1.0
        for _ in range(centres.degree):
            power *= base
        out[cell] = power
    else:
        out[cell] = centres.factor * _cos_of_turns(
            total + centres.offsets[own], centres.sine_series
        )


def expander(recipe: Recipe) -> Expand:
    """Return a function from a block of rows to their features, which are on a device."""
    uploaded: dict[Device, tuple[Any, ...]] = {}

    def arguments_on(gpu: Device) -> tuple[Any, ...]:
        if isinstance(recipe, Monomials):
            return gpu.upload(recipe.factors), *recipe.factors.shape
        tables = recipe.centres.T, recipe.origin, recipe.offsets, np.array(SINE_SERIES)
        cells, origin, offsets, series = (gpu.upload(np.ascontiguousarray(t)) for t in tables)
        form = len(recipe.centres), recipe.kind, recipe.factor, recipe.degree
        return (Centres(cells, origin, offsets, series, *form),)

    def expand(cells: Cells) -> DeviceArray:
        gpu = current_device() if isinstance(cells, np.ndarray) else cells.gpu
        if gpu not in uploaded:
            uploaded[gpu] = arguments_on(gpu)
        x = on_device(gpu, cells)
        write = multiply_columns if isinstance(recipe, Monomials) else pair_up
        shape = len(x), recipe.width if isinstance(recipe, Monomials) else len(recipe.centres)
        out = DeviceArray.over(gpu.allocate(8 * math.prod(shape)), shape, np.dtype(float))
        write.launch_threads(gpu, out.size, x.matrix, len(x), *uploaded[gpu], out.address)
        if isinstance(recipe, Monomials) or recipe.projection is None:
            return out
        identity = ShiftScale(np.zeros(shape[1] + 1), np.ones(shape[1] + 1))
        return predicted(out, identity, np.pad(recipe.projection, ((0, 1), (0, 0))))

    return expand
