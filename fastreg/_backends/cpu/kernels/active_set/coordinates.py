"""One program seen a coordinate at a time: slopes, optimality, and coordinate descent."""

import math
from typing import NamedTuple

from fastreg._backends.cpu.active_set_layout import (
    KINK,
    LEFT,
    LOWER,
    NOISE,
    RIDGE,
    RIGHT,
    UPPER,
    SharedGram,
)
from fastreg._base.arrays import Floats

from ..compiling import inline, routine
from .factor import add_multiple


class QuadraticProgram(NamedTuple):
    """A program, the point `x` that it has reached, and the `products` of its matrix with that."""

    gram: SharedGram
    terms: Floats
    x: Floats
    products: Floats


@inline
def is_free(program: QuadraticProgram, j: int) -> bool:
    """Return whether a coordinate lies on no kink and no bound."""
    terms, value = program.terms, program.x[j]
    return bool(value != terms[KINK, j] and terms[LOWER, j] < value < terms[UPPER, j])


@inline
def piece_of(program: QuadraticProgram, j: int) -> int:
    """Return where a coordinate lies, from -2 on its lower bound to 2 on its upper."""
    terms, value = program.terms, program.x[j]
    if not terms[LOWER, j] < value < terms[UPPER, j]:
        return -2 if value == terms[LOWER, j] else 2
    return int(value > terms[KINK, j]) - int(value < terms[KINK, j])


@inline
def clipped(program: QuadraticProgram, j: int, value: float) -> float:
    """Return the nearest value within a coordinate's bounds."""
    return float(min(max(value, program.terms[LOWER, j]), program.terms[UPPER, j]))


@inline
def derivative(program: QuadraticProgram, j: int, from_right: bool) -> float:
    """Return that of the objective. The side matters only on the kink."""
    terms, value = program.terms, program.x[j]
    is_right = value > terms[KINK, j] or (from_right and value == terms[KINK, j])
    slope = terms[RIGHT if is_right else LEFT, j]
    return float(program.products[j] + slope + terms[RIDGE, j] * value)


@inline
def violation(program: QuadraticProgram, j: int) -> float:
    """Return how steeply the objective falls along a coordinate. No minimiser has one above 0."""
    upwards = -derivative(program, j, True) if program.x[j] < program.terms[UPPER, j] else -math.inf
    if program.x[j] > program.terms[LOWER, j]:
        return max(upwards, derivative(program, j, False))
    return upwards


@inline
def noise(program: QuadraticProgram, j: int, size: float) -> float:
    """Return the error of a derivative, at a point whose `update_products` returned `size`."""
    gram, terms = program.gram, program.terms
    summed = gram.norms[j] * size + abs(terms[RIDGE, j] * program.x[j])
    return float(terms[NOISE, j] + gram.sum_error * summed)


@routine
def update_products(program: QuadraticProgram) -> float:
    """Compute the products afresh, and return the norm of the terms that make them up."""
    squares = 0.0
    program.products[:] = 0.0
    for j in range(len(program.x)):
        if program.x[j] != 0:
            add_multiple(program.products, program.x[j], program.gram.xx[j])
            squares += (program.x[j] * program.gram.norms[j]) ** 2
    return math.sqrt(squares)


@routine
def is_optimal(program: QuadraticProgram, size: float, margin: float) -> bool:
    """Check the optimality conditions, up to a multiple of their rounding errors."""
    for j in range(len(program.x)):
        if violation(program, j) > margin * noise(program, j, size):
            return False
    return True


@inline
def _soft_threshold(program: QuadraticProgram, j: int) -> float:
    """Return the best value of one coordinate, given the others."""
    terms, square = program.terms, program.gram.xx[j, j]
    of_others, curvature = program.products[j] - square * program.x[j], square + terms[RIDGE, j]
    on_right = -(of_others + terms[RIGHT, j]) / curvature
    on_left = -(of_others + terms[LEFT, j]) / curvature
    return clipped(program, j, max(on_right, min(on_left, terms[KINK, j])))


@routine
def sweep(program: QuadraticProgram, size: float) -> int:
    """Minimise along each coordinate in turn, and count those that change their sign or piece."""
    changes = 0
    for j in range(len(program.x)):
        if violation(program, j) > noise(program, j, size):
            piece, value = piece_of(program, j), _soft_threshold(program, j)
            add_multiple(program.products, value - program.x[j], program.gram.xx[j])
            program.x[j] = value
            changes += piece_of(program, j) != piece
    return changes
