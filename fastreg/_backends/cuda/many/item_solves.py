"""Solving the sums of each item of a batch, with a thread for an item.

It follows the float64 steps and estimates of csrc/many_solve.h, so change them together. It vouches
only for items of full rank with sound cells, and leaves all others pending.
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

# What is kept of each column: its mean, that less its shift, three kinds of square, the square that
# its errors are relative to, 1 over its pivot, its entry of the inverse, and two steps of a solve.
MEAN, OFFSET, CENTRED, NORM, UNCENTRED, SUMMED, RECIPROCAL, VARIANCE, SIDE, COEFFICIENT = range(
    FACTS := 10
)


class ItemTask(NamedTuple):
    """The sizes and options, and room for each item's n x n factor and its `FACTS`."""

    size: int
    n: int
    p: int
    alphas: Doubles
    fit_intercept: int
    least_rows: int
    rank_tolerance: float
    factors: Doubles
    facts: Doubles


class ItemOutput(NamedTuple):
    """A `fastreg._backends.items.FitTable`."""

    coef: Doubles
    errors: Doubles
    origins: Doubles
    scalars: Doubles
    counts: Indices


@device_function
def _fact(task: ItemTask, kind: int, column: int) -> int:
    return (column * FACTS + kind) * task.size + thread_in_grid()


@device_function
def _entry(task: ItemTask, i: int, j: int) -> int:
    """Return the place of a sum. In the factor, L has those below the diagonal."""
    return (i * (task.n + 2) + j) * task.size + thread_in_grid()


@device_function
def _in_range(square: float) -> bool:
    return 1 / SAFE_SQUARE <= square <= SAFE_SQUARE


@device_function
def _form_equations(task: ItemTask, sums: ItemSums) -> bool:
    """Centre the sums in place, or undo their shift. Return whether they are in range."""
    n, facts, totals, carries = task.n, task.facts, sums.totals, sums.carries
    weight = totals[_entry(task, n, n)] + carries[_entry(task, n, n)]
    is_sound = _in_range(weight)
    for i in range(n + 1 + task.p):
        if i == n:
            continue
        at = _entry(task, max(i, n), min(i, n))
        total = totals[at] + carries[at]
        offset = facts[_fact(task, OFFSET, i)] = total / weight
        mean = facts[_fact(task, MEAN, i)] = sums.shifts[i * task.size + thread_in_grid()] + offset
        at = _entry(task, i, min(i, n + 1))
        shifted = totals[at] + carries[at]
        for j in range(min(i + 1, n)):
            at = _entry(task, i, j)
            totals[at] += carries[at]
            totals[at] -= total * facts[_fact(task, OFFSET, j)]
            if not task.fit_intercept:
                totals[at] += weight * mean * facts[_fact(task, MEAN, j)]
        centred = facts[_fact(task, CENTRED, i)] = shifted - total * offset
        uncentred = facts[_fact(task, UNCENTRED, i)] = centred + weight * mean * mean
        norm = facts[_fact(task, NORM, i)] = centred if task.fit_intercept else uncentred
        summed = facts[_fact(task, SUMMED, i)] = shifted if task.fit_intercept else shifted + norm
        is_sound &= _in_range(norm) and _in_range(summed) and _in_range(uncentred)
        is_sound &= i < n or SUM_ERROR * shifted < MAX_INVERSE_ERROR * centred
    return is_sound


@device_function
def _factor(task: ItemTask, sums: ItemSums, alpha: float) -> float:
    """Factor as L D L'. Return the variance of the intercept, or NaN if a pivot is too small."""
    n, facts, lower = task.n, task.facts, task.factors
    intercept_variance = 1 / sums.totals[_entry(task, n, n)]
    for i in range(n):
        pivot = sums.totals[_entry(task, i, i)] + alpha
        for j in range(i):
            entry = sums.totals[_entry(task, i, j)]
            for k in range(j):
                entry -= facts[_fact(task, SIDE, k)] * lower[_entry(task, j, k)]
            facts[_fact(task, SIDE, j)] = entry
            lower[_entry(task, i, j)] = entry * facts[_fact(task, RECIPROCAL, j)]
            pivot -= entry * lower[_entry(task, i, j)]
        if not pivot > PLAIN_RESOLUTION * facts[_fact(task, SUMMED, i)]:
            return math.nan
        reciprocal = facts[_fact(task, RECIPROCAL, i)] = facts[_fact(task, VARIANCE, i)] = 1 / pivot

        # Line i of the inverse of L is kept as column i, above the diagonal.
        mean = facts[_fact(task, MEAN, i)]
        for j in range(i):
            entry = -lower[_entry(task, i, j)]
            for k in range(j + 1, i):
                entry -= lower[_entry(task, i, k)] * lower[_entry(task, j, k)]
            lower[_entry(task, j, i)] = entry
            facts[_fact(task, VARIANCE, j)] += entry * entry * reciprocal
            mean += entry * facts[_fact(task, MEAN, j)]
        intercept_variance += mean * mean * reciprocal
    return float(intercept_variance)


@device_function
def _weighed(task: ItemTask, values: int, squares: int, alpha: float) -> float:
    """Return the sum over the features of one kind of fact times another plus alpha."""
    total = 0.0
    for j in range(task.n):
        total += task.facts[_fact(task, values, j)] * (task.facts[_fact(task, squares, j)] + alpha)
    return total


@device_function
def _solve(task: ItemTask, sums: ItemSums, column: int, alpha: float) -> tuple[float, float]:
    """Leave a target's coefficients, and their squares as sides. Return its rss, and their sum."""
    facts, lower, rss, squares = (
        task.facts,
        task.factors,
        task.facts[_fact(task, NORM, column)],
        0.0,
    )
    for i in range(task.n):
        side = sums.totals[_entry(task, column, i)]
        for j in range(i):
            side -= lower[_entry(task, i, j)] * facts[_fact(task, SIDE, j)]
        facts[_fact(task, SIDE, i)] = side
        rss -= side * side * facts[_fact(task, RECIPROCAL, i)]
    for i in range(task.n - 1, -1, -1):
        coefficient = facts[_fact(task, SIDE, i)] * facts[_fact(task, RECIPROCAL, i)]
        for j in range(i + 1, task.n):
            coefficient -= lower[_entry(task, j, i)] * facts[_fact(task, COEFFICIENT, j)]
        facts[_fact(task, COEFFICIENT, i)] = coefficient
        facts[_fact(task, SIDE, i)] = coefficient * coefficient
        squares += coefficient * coefficient
    return rss - alpha * squares, squares


@device_function
def _is_accurate(task: ItemTask, column: int, alpha: float, rss: float, squares: float) -> bool:
    facts, inverse, unscaled = task.facts, _weighed(task, VARIANCE, SUMMED, alpha), 0.0
    for j in range(task.n):
        unscaled += facts[_fact(task, VARIANCE, j)]
    exposed = math.sqrt(facts[_fact(task, SUMMED, column)])
    exposed += math.sqrt(_weighed(task, SIDE, SUMMED, alpha))
    error = SUM_ERROR * exposed * math.sqrt(inverse)
    least = LEAST_COEFFICIENT_NORM * math.sqrt(facts[_fact(task, NORM, column)])
    size = max(math.sqrt(_weighed(task, SIDE, NORM, 0.0)), least)
    rss_error = SUM_ERROR * exposed * exposed + 2 * alpha * math.sqrt(squares * unscaled) * error
    return bool(
        (alpha == 0 or _in_range(alpha))
        and SUM_ERROR * inverse <= MAX_INVERSE_ERROR
        and error * math.sqrt(_weighed(task, VARIANCE, NORM, 0.0)) <= COEFFICIENT_TOLERANCE * size
        and rss_error <= RSS_TOLERANCE * rss
    )


@device_function
def _write(
    task: ItemTask,
    sums: ItemSums,
    out: ItemOutput,
    target: int,
    rss: float,
    noise: float,
    variance: float,
) -> None:
    n, facts, item, column = task.n, task.facts, thread_in_grid(), task.n + 1 + target
    level, at_shift = facts[_fact(task, OFFSET, column)], 0.0
    for j in range(n):
        coefficient, at = facts[_fact(task, COEFFICIENT, j)], (item * n + j) * task.p + target
        out.coef[at], out.errors[at] = (
            coefficient,
            math.sqrt(noise * facts[_fact(task, VARIANCE, j)]),
        )
        shift = sums.shifts[j * task.size + item]
        out.origins[item * n + j] = shift if task.fit_intercept else 0.0
        level -= coefficient * facts[_fact(task, OFFSET, j)]
        at_shift += coefficient * shift
    level += sums.shifts[column * task.size + item]
    if not task.fit_intercept:
        level, at_shift, variance = 0.0, 0.0, math.nan
    at, apart = item * task.p + target, task.size * task.p
    out.scalars[layers.LEVELS * apart + at] = level
    out.scalars[layers.INTERCEPTS * apart + at] = level - at_shift
    out.scalars[layers.INTERCEPT_ERRORS * apart + at] = math.sqrt(noise * variance)
    out.scalars[layers.RSS_VALUES * apart + at] = rss
    out.scalars[layers.R2_VALUES * apart + at] = 1 - rss / facts[_fact(task, CENTRED, column)]


@kernel(ITEM_THREADS)
def solve_items(task: ItemTask, sums: ItemSums, out: ItemOutput) -> None:
    """Write the fit of each easy item, and the status of all."""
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
            if not noise * _weighed(task, VARIANCE, UNCENTRED, 0.0) < 1:
                return
            if not SUM_ERROR * _weighed(task, VARIANCE, SUMMED, 0.0) < MAX_INVERSE_ERROR:
                return
            continue
        rss, squares = _solve(task, sums, n + 1 + target, alpha)
        if not _is_accurate(task, n + 1 + target, alpha, rss, squares):
            return
        freedom = usable - n - task.fit_intercept
        noise = rss / freedom if alpha == 0 and freedom > 0 else math.nan
        _write(task, sums, out, target, rss, noise, variance)
    out.counts[layers.STATUSES * task.size + item] = 0
    out.counts[layers.RANKS * task.size + item] = n
    out.counts[layers.USED_ROWS * task.size + item] = usable
    out.counts[layers.DROPPED_ROWS * task.size + item] = sums.counts[task.size + item]
