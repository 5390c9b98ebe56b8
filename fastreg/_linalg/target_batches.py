"""Cutting the targets into batches, so that work arrays do not grow with their number."""

from collections.abc import Iterator

import numpy as np

from fastreg._base.arrays import Floats, Integers, runs

_BATCH_CELLS = 1 << 21

# A batch that takes a pass over X has enough targets for the arithmetic to outweigh the reading.
LEAST_TARGETS_PER_PASS = 64

# An eigendecomposition, which serves all alphas, costs about as much as this many Cholesky factors.
_MOST_FACTORED_ALPHAS = 24

# Factors of this much work in all take about as long as starting the general solver.
_MOST_REPEATED_WORK = 10**9


def target_batches(count: int, cells_each: int, least: int = 1) -> Iterator[slice]:
    """Yield even runs of targets, for work arrays that have so many cells for each."""
    most = max(_BATCH_CELLS // max(cells_each, 1), least, 1)
    batches = max(-(-count // most), 1)
    return runs(count, -(-count // batches))


def batches_of(targets: Integers, cells_each: int, least: int = 1) -> Iterator[Integers]:
    """As `target_batches`, for listed targets."""
    return (targets[part] for part in target_batches(len(targets), cells_each, least))


def targets_by_alpha(alphas: Floats, targets: Integers) -> list[Integers]:
    """Split some targets into those of each distinct alpha, from the least alpha on."""
    order = targets[np.argsort(alphas[targets], kind="stable")]
    return np.split(order, np.flatnonzero(np.diff(alphas[order])) + 1) if len(order) else []


def has_many_alphas(alphas: Floats) -> bool:
    """Return whether one eigendecomposition costs less than a factor for each distinct alpha."""
    return len(alphas) > _MOST_FACTORED_ALPHAS and len(np.unique(alphas)) > _MOST_FACTORED_ALPHAS


def changes_too_often(alphas: Floats, order: int) -> bool:
    """Return whether a factor at each change of alpha costs more than sorting the targets does."""
    if len(alphas) <= _MOST_FACTORED_ALPHAS:
        return False
    changes = np.count_nonzero(np.diff(alphas))
    return bool(changes > _MOST_FACTORED_ALPHAS and changes * order**3 > _MOST_REPEATED_WORK)
