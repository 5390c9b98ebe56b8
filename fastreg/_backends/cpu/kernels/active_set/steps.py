"""Steps of all free coordinates together, each as far as the first kink or bound."""

import math

from fastreg._backends.cpu.active_set_layout import (
    KINK,
    LEFT,
    LOWER,
    MAX_APPENDING,
    MAX_WORK,
    RIDGE,
    RIGHT,
    SIZE,
    UPPER,
    WORK,
    UpdatedFactor,
)
from fastreg._base.arrays import Floats

from ..compiling import inline, routine
from .coordinates import QuadraticProgram, clipped, derivative, is_free, noise
from .factor import append, remove, solve_back, solve_forward, truncate


@inline
def _end_of_piece(program: QuadraticProgram, j: int, change: float) -> float:
    """Return the first kink or bound in the direction of a change."""
    terms, value = program.terms, program.x[j]
    is_ahead = value < terms[KINK, j] if change > 0 else value > terms[KINK, j]
    if is_ahead and terms[LEFT, j] != terms[RIGHT, j]:
        return clipped(program, j, terms[KINK, j])
    return float(terms[UPPER if change > 0 else LOWER, j])


@inline
def _room(program: QuadraticProgram, j: int, change: float) -> float:
    """Return the multiple of a change that reaches the end of a coordinate's piece."""
    return (_end_of_piece(program, j, change) - program.x[j]) / change if change else math.inf


@routine
def _ratio_test(
    program: QuadraticProgram, factor: UpdatedFactor, direction: Floats, sign: float
) -> float:
    length = math.inf
    for at in range(factor.counts[SIZE]):
        length = min(length, _room(program, factor.order[at], sign * direction[at]))
    return length


@inline
def _move_one(program: QuadraticProgram, j: int, change: float, length: float) -> None:
    """Move a coordinate, and leave it exactly on the end of its piece if it gets there."""
    if change:
        end, value = _end_of_piece(program, j, change), program.x[j] + length * change
        is_there = length >= _room(program, j, change) or (value >= end) == (change > 0)
        program.x[j] = end if is_there else value


@routine
def _move(
    program: QuadraticProgram, factor: UpdatedFactor, direction: Floats, sign: float, length: float
) -> None:
    """Move the factor's coordinates, and remove those that are then no longer free."""
    for at in range(factor.counts[SIZE] - 1, -1, -1):
        _move_one(program, factor.order[at], sign * direction[at], length)
        if not is_free(program, factor.order[at]):
            remove(factor, at)


@routine
def _null_step(
    program: QuadraticProgram, factor: UpdatedFactor, j: int, size: float, combination: Floats
) -> None:
    """Trade a dependent column for the `combination` that makes it, until one of them is fixed.

    The fit stays as it is, and the penalty falls. If that cannot be told, the column goes to 0.
    """
    slope, slope_noise = derivative(program, j, True), noise(program, j, size)
    for at in range(factor.counts[SIZE]):
        slope -= combination[at] * derivative(program, factor.order[at], True)
        slope_noise += abs(combination[at]) * noise(program, factor.order[at], size)
    sign = -1.0 if slope > 0 else 1.0
    length = min(_room(program, j, sign), _ratio_test(program, factor, combination, -sign))
    # The column may be only nearly dependent, and then a long step meets some curvature.
    gram = program.gram
    curvature = gram.sum_error * (gram.norms[j] ** 2 + program.terms[RIDGE, j])
    if abs(slope) > slope_noise + length * curvature:
        _move_one(program, j, sign, length)
    else:
        rest = clipped(program, j, program.terms[KINK, j])
        sign, distance = math.copysign(1.0, rest - program.x[j]), abs(rest - program.x[j])
        length = min(distance, _ratio_test(program, factor, combination, -sign))
        program.x[j] = rest if length == distance else program.x[j] + sign * length
    _move(program, factor, combination, -sign, length)


@routine
def factor_free_columns(
    program: QuadraticProgram, factor: UpdatedFactor, size: float, vector: Floats
) -> bool:
    """Make the factor that of the free columns, or return False if the host should run first."""
    ridges = program.terms[RIDGE]
    for at in range(factor.counts[SIZE]):
        if factor.ridges[factor.order[at]] != ridges[factor.order[at]]:
            truncate(factor, at)
            break
    for at in range(factor.counts[SIZE] - 1, -1, -1):
        if not is_free(program, factor.order[at]):
            remove(factor, at)
    free = 0
    for j in range(len(program.x)):
        free += is_free(program, j)
    if factor.counts[WORK] and (free - factor.counts[SIZE]) * free * free > MAX_APPENDING:
        return False
    for j in range(len(program.x)):
        while is_free(program, j) and factor.ridges[j] < 0:
            if factor.counts[WORK] > MAX_WORK:
                return False
            if not append(factor, program.gram, j, ridges[j], vector):
                solve_back(factor, vector)
                _null_step(program, factor, j, size, vector)
    return True


@routine
def solve_free_columns(
    program: QuadraticProgram, factor: UpdatedFactor, grad: Floats, vector: Floats
) -> bool:
    """Take Newton steps until one is not cut short, or return False if the host should run."""
    for j in factor.order[: factor.counts[SIZE]]:
        grad[j] = derivative(program, j, True)
    while True:
        for at in range(factor.counts[SIZE]):
            vector[at] = grad[factor.order[at]]
        solve_forward(factor, vector)
        solve_back(factor, vector)
        length = min(1.0, _ratio_test(program, factor, vector, -1.0))
        _move(program, factor, vector, -1.0, length)
        if length == 1 or factor.counts[WORK] > MAX_WORK:
            return length == 1
        for j in factor.order[: factor.counts[SIZE]]:
            grad[j] *= 1 - length
