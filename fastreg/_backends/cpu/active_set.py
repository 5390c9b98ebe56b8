"""Running the active-set method, for the programs of `active_set_layout`."""

import numpy as np

from fastreg._base.arrays import Array, Floats
from fastreg._native import algebra

from . import compiled
from .active_set_layout import (
    KINK,
    LOWER,
    MAX_APPENDING,
    REPORT_ENTRIES,
    RIDGE,
    SIZE,
    UPPER,
    WORK,
    SharedGram,
    UpdatedFactor,
)


def is_free(terms: Floats, x: Floats) -> Array:
    """Return which coordinates of one program, or of several, lie on no kink and no bound."""
    kink, lower, upper = (terms[..., row, :] for row in (KINK, LOWER, UPPER))
    found: Array = (x != kink) & (lower < x) & (x < upper)
    return found


def _factor_if_costly(gram: SharedGram, terms: Floats, x: Floats, factor: UpdatedFactor) -> None:
    """Factor the free columns at once, if adding them one by one would take longer."""
    free = np.flatnonzero(is_free(terms, x))
    ridges = terms[RIDGE, free]
    missing = np.count_nonzero(factor.ridges[free] != ridges)
    if missing * len(free) ** 2 <= MAX_APPENDING or 16 * missing < len(free):
        return

    def free_block() -> Floats:
        block: Floats = gram.xx[np.ix_(free, free)]
        block[np.diag_indices(len(free))] += ridges
        return block

    noise = np.sqrt(gram.resolution * (gram.norms[free] ** 2 + ridges))
    lower, basis = free_block(), np.arange(len(free))
    if not (algebra.cholesky_in_place(lower) and (lower.diagonal() > noise).all()):
        lower, basis = algebra.pivoted_cholesky(free_block() / noise / noise[:, None])
        lower *= noise[basis, None]
    size = factor.counts[SIZE] = len(basis)
    factor.upper[:size, :size], factor.order[:size] = lower.T, free[basis]
    factor.ridges[:] = -1.0
    factor.ridges[free[basis]] = ridges[basis]


def minimise(gram: SharedGram, terms: Floats, x: Floats, is_warm: Array) -> tuple[Floats, Floats]:
    """Move k feasible points to their programs' minimisers. Return ``x @ xx`` and the reports.

    A program that `is_warm` starts from the minimiser of the one before.
    """
    count, n = x.shape
    counts, reports = np.zeros(2, np.int64), np.zeros((count, REPORT_ENTRIES))
    factor = UpdatedFactor(np.empty((n, n)), np.empty(n, np.int64), np.full(n, -1.0), counts)
    products, scratch, done = np.empty((count, n)), tuple(np.zeros((3, n))), 0
    while done < count:
        if n**3 > MAX_APPENDING:
            _factor_if_costly(gram, terms[done], x[done], factor)
        counts[WORK] = 0
        programs = (each[done:] for each in (terms, is_warm, x, products, reports))
        done += compiled.kernel("solve_programs")(gram, *programs, factor, scratch)
    return products, reports
