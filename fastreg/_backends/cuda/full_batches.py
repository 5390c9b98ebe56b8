"""Full-batch descent that runs ahead of the host: a residual pass, a step kernel, and again.

A step kernel has a block per target, whose threads each own the same entries of every vector. It
leaves a record of the step in a *trajectory*, which the host reads once for a whole run of steps.
`fastreg._models.descent` has the same arithmetic in NumPy.
"""

from typing import Any, NamedTuple

import numpy as np

from fastreg._backends.cuda.runtime.instructions import advance, pointer_to
from fastreg._backends.cuda.runtime.kernels import GpuKernel, kernel
from fastreg._backends.cuda.runtime.language import Doubles, cuda, device_function, thread_in_block
from fastreg._backends.interface import Quadratic, Trajectory
from fastreg._base.arrays import Floats
from fastreg._data.rows import Rows

from . import applying, tuning
from .residuals import sum_residuals
from .sources import Feed

_GROUP = 16
_THREADS = _GROUP * _GROUP
_SHARED_CELLS = _THREADS + _GROUP


class StepArguments(NamedTuple):
    """A `Quadratic` on the device, the parameters of its passes, and the sums of the last one."""

    n: int
    offsets: Doubles
    weight: float
    penalty: Doubles
    parameters: Doubles
    products: Doubles
    squares: Doubles


class DirectionStore(NamedTuple):
    """For each target, `depth` pairs of a direction and its change. `taken` have been added."""

    pairs: Doubles
    depth: int
    taken: int


@device_function
def _block_sum(shared: Doubles, value: float) -> float:
    """Return the sum of all threads' values, to all of them. This is also a barrier."""
    thread = thread_in_block()
    shared[thread] = value
    cuda.syncthreads()
    if thread < _GROUP:
        total = 0.0
        for member in range(_GROUP):
            total += shared[member * _GROUP + thread]
        shared[_THREADS + thread] = total
    cuda.syncthreads()
    total = 0.0
    for group in range(_GROUP):
        total += shared[_THREADS + group]
    return total


@device_function
def _dot(shared: Doubles, a: Doubles, b: Doubles, count: int) -> float:
    total = 0.0
    for at in range(thread_in_block(), count, _THREADS):
        total += a[at] * b[at]
    return _block_sum(shared, total)


@device_function
def _own_row(table: Doubles, length: int) -> Any:
    """Return this block's row of a table that has one per target."""
    return advance(table, int(cuda.blockIdx.x) * length)


@device_function
def _record(trajectory: Doubles, step: int, n: int) -> Any:
    """Return this block's record of a step: a vector, its gradient, and its value."""
    length = 2 * (n + 1) + 1
    return _own_row(advance(trajectory, step * int(cuda.gridDim.x) * length), length)


@device_function
def _prepare_pass(shared: Doubles, problem: StepArguments, vector: Doubles) -> None:
    n = problem.n
    lift = problem.offsets[n + int(cuda.blockIdx.x)] - _dot(shared, vector, problem.offsets, n)
    parameters = _own_row(problem.parameters, n + 1)
    for at in range(thread_in_block(), n + 1, _THREADS):
        parameters[at] = vector[at] + (lift if at == n else 0.0)


@device_function
def _finish_pass(shared: Doubles, problem: StepArguments, record: Doubles) -> None:
    """Complete the record of a vector from the sums of its pass."""
    n = problem.n
    grad = advance(record, n + 1)
    penalty, products = _own_row(problem.penalty, n + 1), _own_row(problem.products, n + 1)
    mean_residual, penalised = products[n] / problem.weight, 0.0
    for at in range(thread_in_block(), n + 1, _THREADS):
        if at < n:
            pull = penalty[at] * record[at]
            penalised += pull * record[at]
            grad[at] = pull + (mean_residual * problem.offsets[at] - products[at] / problem.weight)
        else:
            grad[at] = record[at]
    penalised = _block_sum(shared, penalised)
    if thread_in_block() == 0:
        grad[n + 1] = problem.squares[cuda.blockIdx.x] / problem.weight + penalised


@kernel(_THREADS)
def fixed_step(
    problem: StepArguments,
    trajectory: Doubles,
    step: int,
    start: Doubles,
    factors: Doubles,
    means: Doubles,
) -> None:
    """Complete the record of the last point, and step to the next. Step 0 goes to `start`."""
    shared = pointer_to(cuda.shared.array(_SHARED_CELLS, cuda.types.float64))
    n = problem.n
    point = _record(trajectory, step, n)
    if step == 0:
        for at in range(thread_in_block(), n + 1, _THREADS):
            point[at] = _own_row(start, n + 1)[at]
    else:
        last = _record(trajectory, step - 1, n)
        _finish_pass(shared, problem, last)
        grad, at_mean = advance(last, n + 1), 0.0
        for at in range(thread_in_block(), n + 1, _THREADS):
            move = (grad[n] * means[at] + grad[at]) * factors[at]
            point[at] = last[at] - move
            at_mean += move * means[at]
        at_mean = _block_sum(shared, at_mean)
        if thread_in_block() == n % _THREADS:
            point[n] -= at_mean
    _prepare_pass(shared, problem, point)


@device_function
def _follow(
    shared: Doubles,
    direction: Doubles,
    grad: Doubles,
    flat_scales: Doubles,
    pair: Doubles,
    size: int,
) -> None:
    """Update the gradient for the best step along a direction, and remember that in `pair`."""
    change, least = advance(direction, size), 0.0
    for at in range(thread_in_block(), size, _THREADS):
        least += (direction[at] * flat_scales[at]) ** 2
    curvature, decrease = (
        _dot(shared, direction, change, size),
        -_dot(shared, direction, grad, size),
    )
    share, to_unit = (
        (decrease / curvature, curvature**-0.5)
        if curvature > _block_sum(shared, least)
        else (0.0, 0.0)
    )
    for at in range(thread_in_block(), size, _THREADS):
        grad[at] += share * change[at]
        pair[at], pair[size + at] = to_unit * direction[at], to_unit * change[at]


@kernel(_THREADS)
def conjugate_step(
    problem: StepArguments,
    trajectory: Doubles,
    step: int,
    grads: Doubles,
    factors: Doubles,
    flat_scales: Doubles,
    momentum: DirectionStore,
) -> None:
    """Complete the record of the last direction, follow it, and find the next."""
    shared = pointer_to(cuda.shared.array(_SHARED_CELLS, cuda.types.float64))
    size, taken = problem.n + 1, momentum.taken + step
    grad, own_factors = _own_row(grads, size), _own_row(factors, size)
    pairs = _own_row(momentum.pairs, momentum.depth * 2 * size)
    if step > 0:
        last = _record(trajectory, step - 1, problem.n)
        _finish_pass(shared, problem, last)
        oldest = advance(pairs, (taken - 1) % momentum.depth * 2 * size)
        _follow(shared, last, grad, _own_row(flat_scales, size), oldest, size)

    direction = _record(trajectory, step, problem.n)
    proposal = advance(direction, size)  # The change will take this place.
    for at in range(thread_in_block(), size, _THREADS):
        direction[at] = proposal[at] = -own_factors[at] * grad[at]
    for known in range(min(taken, momentum.depth)):
        pair = advance(pairs, known * 2 * size)
        overlap = _dot(shared, advance(pair, size), proposal, size)
        for at in range(thread_in_block(), size, _THREADS):
            direction[at] -= overlap * pair[at]
    _prepare_pass(shared, problem, direction)


class Runner:
    """Implements `fastreg._backends.interface.Runner`."""

    def __init__(self, rows: Rows, quadratic: Quadratic) -> None:
        self._feed = Feed.of(rows, quadratic.scaling)
        self._targets, self._size = quadratic.penalty.shape
        self._shape, upload = tuning.row_shape(self._targets), self._feed.gpu.upload
        parameters = np.zeros((1, self._targets, self._size))
        self._model = applying.model_of(self._feed, parameters, self._shape)
        offsets = upload(np.delete(quadratic.offsets, self._size - 1))
        tables = offsets, quadratic.weight, upload(quadratic.penalty), self._model.parameters
        self._problem = StepArguments(self._size - 1, *tables, products=0, squares=0)
        self._momentum: DirectionStore | None = None

    def _run(
        self, step_kernel: GpuKernel, count: int, tables: list[Floats], *more: Any
    ) -> Trajectory:
        gpu, problem, size = self._feed.gpu, self._problem, self._size
        records = np.empty((count, self._targets, 2 * size + 1))
        trajectory = gpu.allocate(records.nbytes + records[0].nbytes)
        arguments = *map(gpu.upload, tables), *more
        for step in range(count + 1):
            if step > 0:
                products, squares = sum_residuals(self._feed, self._model, self._shape, True)
                assert products is not None
                problem = problem._replace(products=products.memory, squares=squares.memory)
            step_kernel.launch(gpu, (self._targets, 1), problem, trajectory, step, *arguments)
        gpu.download(trajectory.address, records)
        return Trajectory(records[..., :size], records[..., size:-1], records[..., -1])

    def fixed_steps(self, count: int, point: Floats, factors: Floats, means: Floats) -> Trajectory:
        """Return a point and those that follow it."""
        return self._run(fixed_step, count, [point, factors, means])

    def conjugate_steps(
        self, count: int, grad: Floats, factors: Floats, flat_scales: Floats, depth: int
    ) -> Trajectory:
        """Return the next directions from a gradient."""
        if self._momentum is None:
            pairs = self._feed.gpu.allocate(8 * self._targets * depth * 2 * self._size)
            self._momentum = DirectionStore(pairs, depth, 0)
        trajectory = self._run(conjugate_step, count, [grad, factors, flat_scales], self._momentum)
        self._momentum = self._momentum._replace(taken=self._momentum.taken + count)
        return trajectory
