"""The kernel. Coordinate descent finds the signs, and the free columns are then solved exactly."""

import math

from fastreg._backends.cpu.active_set_layout import (
    INVERSE_NORM,
    OPTIMAL,
    OUT_OF_STEPS,
    OUTCOME,
    RIDGE,
    ROUNDS,
    SIZE,
    TIE_GAP,
    TIED,
    UNRESOLVED,
    WORK,
    SharedGram,
    UpdatedFactor,
)
from fastreg._base.arrays import Array, Floats

from ..compiling import kernel, routine
from .coordinates import (
    QuadraticProgram,
    is_optimal,
    noise,
    piece_of,
    sweep,
    update_products,
    violation,
)
from .factor import append, inverse_norm, truncate
from .steps import factor_free_columns, solve_free_columns

# Signs that still change after so many sweeps are left to the Newton steps.
_MAX_SWEEPS = 32

# Each round lowers the objective, so only rounding errors can use up this many, and n more.
_SPARE_ROUNDS = 100


@routine
def _has_new_pieces(program: QuadraticProgram, pieces: Floats) -> bool:
    """Compare the pieces with those of the last round, and keep them for the next."""
    has_new = False
    for j in range(len(pieces)):
        has_new |= pieces[j] != piece_of(program, j)
        pieces[j] = piece_of(program, j)
    return has_new


@routine
def _report_outcome(
    program: QuadraticProgram,
    factor: UpdatedFactor,
    size: float,
    report: Floats,
    spare: tuple[Floats, ...],
) -> None:
    """Report on the last point. A column that ties counts as free, since it may truly be."""
    gram, free = program.gram, factor.counts[SIZE]
    report[INVERSE_NORM] = inverse_norm(factor, gram.xx, *spare)
    # The errors of the free coordinates reach the derivatives of the others.
    margin = 1 + math.sqrt(report[INVERSE_NORM])
    report[OUTCOME] = OPTIMAL if is_optimal(program, size, margin) else UNRESOLVED
    for j in range(len(program.x)):
        gap = abs(violation(program, j))
        if factor.ridges[j] >= 0 or gram.xx[j, j] == 0 or gap > margin * noise(program, j, size):
            continue
        if not append(factor, gram, j, program.terms[RIDGE, j], spare[0]):
            report[OUTCOME] = max(report[OUTCOME], TIED)
            report[TIE_GAP] = max(report[TIE_GAP], gap / gram.norms[j])
    if factor.counts[SIZE] > free:
        report[INVERSE_NORM] = inverse_norm(factor, gram.xx, *spare)
    truncate(factor, free)


@routine
def _solve_program(
    program: QuadraticProgram, factor: UpdatedFactor, report: Floats, scratch: tuple[Floats, ...]
) -> bool:
    """Return whether it is finished. If not, a later call goes on from where this one was."""
    pieces, vector, other = scratch
    n = len(program.x)
    if report[ROUNDS] == 0:
        pieces[:] = math.nan
    size = update_products(program)
    while factor_free_columns(program, factor, size, vector):
        if not solve_free_columns(program, factor, other, vector):
            break
        size = update_products(program)
        report[ROUNDS] += 1
        if is_optimal(program, size, 1.0) or not _has_new_pieces(program, pieces):
            _report_outcome(program, factor, size, report, (vector, other))
            return True
        if report[ROUNDS] > n + _SPARE_ROUNDS:
            report[OUTCOME], report[INVERSE_NORM] = OUT_OF_STEPS, math.inf
            return True
        for _ in range(_MAX_SWEEPS):
            factor.counts[WORK] += n * (factor.counts[SIZE] + 1)
            if not sweep(program, size):
                break
        size = update_products(program)
    return False


@kernel
def solve_programs(
    gram: SharedGram,
    terms: Floats,
    is_warm: Array,
    x: Floats,
    products: Floats,
    reports: Floats,
    factor: UpdatedFactor,
    scratch: tuple[Floats, ...],
) -> int:
    """Solve programs in turn until the host should run, and return how many are finished."""
    for at in range(len(x)):
        program = QuadraticProgram(gram, terms[at], x[at], products[at])
        if not _solve_program(program, factor, reports[at], scratch):
            return at
        if at + 1 < len(x) and is_warm[at + 1]:
            for j in range(x.shape[1]):
                x[at + 1, j] = x[at, j]
    return len(x)
