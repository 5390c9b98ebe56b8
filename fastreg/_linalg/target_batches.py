"""Cutting the targets into batches, so that work arrays do not grow with their number."""

from collections.abc import Iterator

import numpy as np

from fastreg._base.arrays import Floats, Integers, runs

_BATCH_CELLS = 1 << 21

# A batch that takes a pass over X has enough targets for the arithmetic to outweigh the reading.
LEAST_TARGETS_PER_PASS = 64

# An eigendecomposition, which serves all alphas, costs about as much as this many Cholesky factors.
MOST_FACTORED_ALPHAS = 24


def target_batches(count: int, cells_each: int, least: int = 1) -> Iterator[slice]:
    """Yield even runs of targets, for work arrays that have so many cells for each."""
    most = max(_BATCH_CELLS // max(cells_each, 1), least, 1)
    batches = max(-(-count // most), 1)
    return runs(count, -(-count // batches))


def targets_by_alpha(alphas: Floats) -> list[Integers]:
    """Return the targets of each distinct alpha, from the least alpha on."""
    order = np.argsort(alphas, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(alphas[order])) + 1)


def has_many_alphas(alphas: Floats) -> bool:
    """Return whether one eigendecomposition costs less than a factor for each distinct alpha."""
    return len(alphas) > MOST_FACTORED_ALPHAS and len(np.unique(alphas)) > MOST_FACTORED_ALPHAS
