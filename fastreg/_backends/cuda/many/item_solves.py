"""Solving the normal equations of each item of a batch, with a thread for an item.

It follows the float64 steps and error estimates of csrc/many/many_solve.h, so change them together.
It fits only items of full rank that meet the tolerances, and leaves all others pending.
"""

import math
from typing import NamedTuple

from fastreg._backends import items as layers
from fastreg._backends.cuda.runtime.kernels import kernel
from fastreg._backends.cuda.runtime.language import (
    Doubles,
    Indices,
    device_function,
    thread_in_grid,
)
from fastreg._backends.cuda.tuning import ITEM_THREADS
from fastreg._base.tolerances import (
    COEFFICIENT_TOLERANCE,
    LEAST_COEFFICIENT_NORM,
    MAX_INVERSE_ERROR,
    PLAIN_RESOLUTION,
    RSS_TOLERANCE,
    SAFE_SQUARE,
    SUM_ERROR,
)

from .item_sums import ItemSums

# The workspace of each column, named as the fields of `column` in many_solve.h.
FACTS = 10
MEAN, OFFSET, CENTRED, NORM, UNCENTRED, ERROR_SQUARE = range(6)
RECIPROCAL, VARIANCE, RHS, COEFFICIENT = range(6, FACTS)


class ItemTask(NamedTuple):
    """The sizes and options, and workspace for each item's n x n factor and its `FACTS`."""

    size: int
    n: int
    p: int
    alphas: Doubles
    fit_intercept: int
    least_rows: int
    rank_tolerance: float
    factors: Doubles
    work: Doubles


class ItemOutput(NamedTuple):
    """A `fastreg._backends.items.FitTable`, of fits that are not perfect."""

    coef: Doubles
    errors: Doubles
    origins: Doubles
    scalars: Doubles
    counts: Indices


@device_function
def _slot(task: ItemTask, kind: int, column: int) -> int:
    return (column * FACTS + kind) * task.size + thread_in_grid()


@device_function
def _entry(task: ItemTask, i: int, j: int) -> int:
    """Return the index of an entry of the Gram matrix, or of L, which lies below the diagonal."""
    return (i * (task.n + 2) + j) * task.size + thread_in_grid()


@device_function
def _in_range(square: float) -> bool:
    return 1 / SAFE_SQUARE <= square <= SAFE_SQUARE


@device_function
def _form_equations(task: ItemTask, sums: ItemSums) -> bool:
    """Centre the Gram matrix in place, or undo its shift. Return whether it is in range."""
    n, work, totals, carries = task.n, task.work, sums.totals, sums.carries
    weight = totals[_entry(task, n, n)] + carries[_entry(task, n, n)]
    is_valid = _in_range(weight)
    for i in range(n + 1 + task.p):
        if i == n:
            continue
        at = _entry(task, max(i, n), min(i, n))
        total = totals[at] + carries[at]
        offset = work[_slot(task, OFFSET, i)] = total / weight
        mean = work[_slot(task, MEAN, i)] = sums.shifts[i * task.size + thread_in_grid()] + offset
        at = _entry(task, i, min(i, n + 1))
        shifted = totals[at] + carries[at]
        for j in range(min(i + 1, n)):
            at = _entry(task, i, j)
            totals[at] += carries[at]
            totals[at] -= total * work[_slot(task, OFFSET, j)]
            if not task.fit_intercept:
                totals[at] += weight * mean * work[_slot(task, MEAN, j)]
        centred = work[_slot(task, CENTRED, i)] = shifted - total * offset
        uncentred = work[_slot(task, UNCENTRED, i)] = centred + weight * mean * mean
        norm = work[_slot(task, NORM, i)] = centred if task.fit_intercept else uncentred
        error_square = work[_slot(task, ERROR_SQUARE, i)] = (
            shifted if task.fit_intercept else shifted + norm
        )
        is_valid &= _in_range(norm) and _in_range(error_square) and _in_range(uncentred)
        is_valid &= i < n or SUM_ERROR * shifted < MAX_INVERSE_ERROR * centred
    return is_valid


@device_function
def _factor(task: ItemTask, sums: ItemSums, alpha: float) -> float:
    """Factor as L D L'. Return the variance of the intercept, or NaN if a pivot is too small."""
    n, work, lower = task.n, task.work, task.factors
    intercept_variance = 1 / sums.totals[_entry(task, n, n)]
    for i in range(n):
        pivot = sums.totals[_entry(task, i, i)] + alpha
        for j in range(i):
            entry = sums.totals[_entry(task, i, j)]
            for k in range(j):
                entry -= work[_slot(task, RHS, k)] * lower[_entry(task, j, k)]
            work[_slot(task, RHS, j)] = entry
            lower[_entry(task, i, j)] = entry * work[_slot(task, RECIPROCAL, j)]
            pivot -= entry * lower[_entry(task, i, j)]
        if not pivot > PLAIN_RESOLUTION * work[_slot(task, ERROR_SQUARE, i)]:
            return math.nan
        reciprocal = work[_slot(task, RECIPROCAL, i)] = work[_slot(task, VARIANCE, i)] = 1 / pivot

        # Row i of the inverse of L is kept as column i, above the diagonal.
        mean = work[_slot(task, MEAN, i)]
        for j in range(i):
            entry = -lower[_entry(task, i, j)]
            for k in range(j + 1, i):
                entry -= lower[_entry(task, i, k)] * lower[_entry(task, j, k)]
            lower[_entry(task, j, i)] = entry
            work[_slot(task, VARIANCE, j)] += entry * entry * reciprocal
            mean += entry * work[_slot(task, MEAN, j)]
        intercept_variance += mean * mean * reciprocal
    return float(intercept_variance)


@device_function
def _weighted_sum(task: ItemTask, values: int, squares: int, alpha: float) -> float:
    """Return the sum over the features of ``values * (squares + alpha)``."""
    total = 0.0
    for j in range(task.n):
        total += task.work[_slot(task, values, j)] * (task.work[_slot(task, squares, j)] + alpha)
    return total


@device_function
def _solve(task: ItemTask, sums: ItemSums, column: int, alpha: float) -> tuple[float, float]:
    """Write a target's coefficients, with their squares in `RHS`. Return its rss, and their sum."""
    work, lower, rss, squares = (
        task.work,
        task.factors,
        task.work[_slot(task, NORM, column)],
        0.0,
    )
    for i in range(task.n):
        rhs = sums.totals[_entry(task, column, i)]
        for j in range(i):
            rhs -= lower[_entry(task, i, j)] * work[_slot(task, RHS, j)]
        work[_slot(task, RHS, i)] = rhs
        rss -= rhs * rhs * work[_slot(task, RECIPROCAL, i)]
    for i in range(task.n - 1, -1, -1):
        coefficient = work[_slot(task, RHS, i)] * work[_slot(task, RECIPROCAL, i)]
        for j in range(i + 1, task.n):
            coefficient -= lower[_entry(task, j, i)] * work[_slot(task, COEFFICIENT, j)]
        work[_slot(task, COEFFICIENT, i)] = coefficient
        work[_slot(task, RHS, i)] = coefficient * coefficient
        squares += coefficient * coefficient
    return rss - alpha * squares, squares


@device_function
def _meets_tolerance(task: ItemTask, column: int, alpha: float, rss: float, squares: float) -> bool:
    work, inverse, unscaled = task.work, _weighted_sum(task, VARIANCE, ERROR_SQUARE, alpha), 0.0
    for j in range(task.n):
        unscaled += work[_slot(task, VARIANCE, j)]
    error_norm = math.sqrt(work[_slot(task, ERROR_SQUARE, column)])
    error_norm += math.sqrt(_weighted_sum(task, RHS, ERROR_SQUARE, alpha))
    error = SUM_ERROR * error_norm * math.sqrt(inverse)
    floor = LEAST_COEFFICIENT_NORM * math.sqrt(work[_slot(task, NORM, column)])
    size = max(math.sqrt(_weighted_sum(task, RHS, NORM, 0.0)), floor)
    rss_error = (
        SUM_ERROR * error_norm * error_norm + 2 * alpha * math.sqrt(squares * unscaled) * error
    )
    return bool(
        (alpha == 0 or _in_range(alpha))
        and SUM_ERROR * inverse <= MAX_INVERSE_ERROR
        and error * math.sqrt(_weighted_sum(task, VARIANCE, NORM, 0.0))
        <= COEFFICIENT_TOLERANCE * size
        and rss_error <= RSS_TOLERANCE * rss
    )


@device_function
def _write(
    task: ItemTask,
    sums: ItemSums,
    out: ItemOutput,
    target: int,
    rss: float,
    sigma2: float,
    variance: float,
) -> None:
    n, work, item, column = task.n, task.work, thread_in_grid(), task.n + 1 + target
    level, at_shift = work[_slot(task, OFFSET, column)], 0.0
    for j in range(n):
        coefficient, at = work[_slot(task, COEFFICIENT, j)], (item * n + j) * task.p + target
        out.coef[at], out.errors[at] = (
            coefficient,
            math.sqrt(sigma2 * work[_slot(task, VARIANCE, j)]),
        )
        shift = sums.shifts[j * task.size + item]
        out.origins[item * n + j] = shift if task.fit_intercept else 0.0
        level -= coefficient * work[_slot(task, OFFSET, j)]
        at_shift += coefficient * shift
    level += sums.shifts[column * task.size + item]
    if not task.fit_intercept:
        level, at_shift, variance = 0.0, 0.0, math.nan
    at, apart = item * task.p + target, task.size * task.p
    out.scalars[layers.LEVELS * apart + at] = level
    out.scalars[layers.INTERCEPTS * apart + at] = level - at_shift
    out.scalars[layers.INTERCEPT_ERRORS * apart + at] = math.sqrt(sigma2 * variance)
    out.scalars[layers.RSS_VALUES * apart + at] = rss
    out.scalars[layers.R2_VALUES * apart + at] = 1 - rss / work[_slot(task, CENTRED, column)]


@kernel(ITEM_THREADS)
def solve_items(task: ItemTask, sums: ItemSums, out: ItemOutput) -> None:
    """Write the fit of each item that meets the tolerances, and the status of all."""
    item, n = thread_in_grid(), task.n
    if item >= task.size:
        return
    out.counts[layers.STATUSES * task.size + item] = layers.PENDING
    usable, factored, variance = sums.counts[item], -1.0, 0.0
    if usable < task.least_rows or not _form_equations(task, sums):
        return
    for target in range(-1, task.p):  # The first round is for the rank.
        alpha = 0.0 if target < 0 else task.alphas[target]
        if alpha != factored:
            variance, factored = _factor(task, sums, alpha), alpha
        if math.isnan(variance):
            return
        if target < 0:
            noise = 4 * (n + 1) * task.rank_tolerance * task.rank_tolerance
            if not noise * _weighted_sum(task, VARIANCE, UNCENTRED, 0.0) < 1:
                return
            if not SUM_ERROR * _weighted_sum(task, VARIANCE, ERROR_SQUARE, 0.0) < MAX_INVERSE_ERROR:
                return
            continue
        rss, squares = _solve(task, sums, n + 1 + target, alpha)
        if not _meets_tolerance(task, n + 1 + target, alpha, rss, squares):
            return
        dof = usable - n - task.fit_intercept
        sigma2 = rss / dof if alpha == 0 and dof > 0 else math.nan
        _write(task, sums, out, target, rss, sigma2, variance)
    out.counts[layers.STATUSES * task.size + item] = 0
    out.counts[layers.RANKS * task.size + item] = n
    out.counts[layers.USED_ROWS * task.size + item] = usable
    out.counts[layers.DROPPED_ROWS * task.size + item] = sums.counts[task.size + item]
