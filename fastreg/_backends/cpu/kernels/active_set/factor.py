"""A Cholesky factor that gains and loses columns. Vectors follow the factor's order."""

import math

from fastreg._backends.cpu.active_set_layout import SIZE, WORK, SharedGram, UpdatedFactor
from fastreg._base.arrays import Floats

from ..compiling import inline, routine
from ..simd.instructions import horizontal_sum, load, multiply_add, zeros
from ..simd.vector_type import LANES

_POWER_ITERATIONS = 2


@inline
def add_multiple(out: Floats, multiple: float, values: Floats) -> None:
    """Add a multiple of a vector to another."""
    for at in range(len(out)):
        out[at] += multiple * values[at]


@inline
def dot(a: Floats, b: Floats) -> float:
    """Return the product of two vectors. Without `fastmath`, LLVM would not vectorise the sum."""
    whole, sums = len(a) - len(a) % LANES, zeros(1)
    for at in range(0, whole, LANES):
        sums = multiply_add(load(a, at), load(b, at), sums)
    total: float = horizontal_sum(sums)
    for at in range(whole, len(a)):
        total += a[at] * b[at]
    return total


@routine
def solve_forward(factor: UpdatedFactor, vector: Floats) -> None:
    """Divide a vector by the transpose of the factor."""
    size = factor.counts[SIZE]
    for at in range(size):
        row = factor.upper[at]
        vector[at] /= row[at]
        add_multiple(vector[at + 1 : size], -vector[at], row[at + 1 : size])
    factor.counts[WORK] += size * size // 2


@routine
def solve_back(factor: UpdatedFactor, vector: Floats) -> None:
    """Divide a vector by the factor."""
    size = factor.counts[SIZE]
    for at in range(size - 1, -1, -1):
        row = factor.upper[at]
        vector[at] = (vector[at] - dot(row[at + 1 : size], vector[at + 1 : size])) / row[at]
    factor.counts[WORK] += size * size // 2


@routine
def append(
    factor: UpdatedFactor, gram: SharedGram, column: int, ridge: float, vector: Floats
) -> bool:
    """Add a column unless it depends on the others. `vector` keeps its forward solve."""
    size = factor.counts[SIZE]
    for at in range(size):
        vector[at] = gram.xx[column, factor.order[at]]
    solve_forward(factor, vector)
    pivot = gram.xx[column, column] + ridge - dot(vector[:size], vector[:size])
    if not pivot > gram.resolution * (gram.norms[column] ** 2 + ridge):
        return False
    for at in range(size):
        factor.upper[at, size] = vector[at]
    factor.upper[size, size], factor.order[size] = math.sqrt(pivot), column
    factor.ridges[column] = ridge
    factor.counts[SIZE] += 1
    return True


@routine
def truncate(factor: UpdatedFactor, size: int) -> None:
    """Keep only the first columns."""
    for at in range(size, factor.counts[SIZE]):
        factor.ridges[factor.order[at]] = -1.0
    factor.counts[SIZE] = size


@inline
def _shift_left(cells: Floats) -> None:
    for at in range(len(cells) - 1):
        cells[at] = cells[at + 1]


@routine
def remove(factor: UpdatedFactor, place: int) -> None:
    """Take a column out. Givens rotations then clear what that leaves below the diagonal."""
    upper, size = factor.upper, factor.counts[SIZE]
    factor.ridges[factor.order[place]] = -1.0
    for at in range(size):
        _shift_left(upper[at][max(place, at - 1) : size])
    for at in range(place, size - 1):
        factor.order[at] = factor.order[at + 1]
        top, bottom = upper[at][at : size - 1], upper[at + 1][at : size - 1]
        radius = math.sqrt(top[0] ** 2 + bottom[0] ** 2)
        cosine, sine = top[0] / radius, bottom[0] / radius
        for k in range(len(top)):
            a, b = top[k], bottom[k]
            top[k], bottom[k] = cosine * a + sine * b, cosine * b - sine * a
    factor.counts[SIZE] -= 1
    factor.counts[WORK] += size * (size - place)


@routine
def inverse_norm(factor: UpdatedFactor, xx: Floats, vector: Floats, scales: Floats) -> float:
    """Estimate the 2-norm of the inverse, scaled to a unit diagonal, by power iteration."""
    size = factor.counts[SIZE]
    for at in range(size):
        column = factor.order[at]
        scales[at] = math.sqrt(xx[column, column] + factor.ridges[column])
        # No pattern, so that no sum or difference of columns is orthogonal to the start.
        vector[at] = ((at + 3) ** 2 * 2654435761 % 1000003) / 500001.5 - 1
    norm = math.sqrt(dot(vector[:size], vector[:size]))
    for _ in range(_POWER_ITERATIONS):
        for at in range(size):
            vector[at] *= scales[at] / norm
        solve_forward(factor, vector)
        solve_back(factor, vector)
        for at in range(size):
            vector[at] *= scales[at]
        norm = math.sqrt(dot(vector[:size], vector[:size]))
    return max(norm, 1.0)
