"""Covariances that do not assume errors of one variance, or independent ones.

A row's *score* is its design times its weighted residual. Each estimate here is ``B' V'V B``, where
B is `Bread.to_scores`, and V has the scores, or their sums over clusters or windows of rows.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastreg._base.arrays import Floats, Integers
from fastreg._base.double_double import shifted
from fastreg._base.limits import check_work_matrix
from fastreg._data.rows import Rows
from fastreg._data.shift_scale import ShiftScale
from fastreg._linalg.gram import Problem, symmetric
from fastreg._linalg.inverse import Inverse

_BLOCK_CELLS = 1 << 18

# Up to this error of the inverse, V'V may be rounded before it meets B ...
_MAX_ERROR_FOR_MOMENTS = 1e-10
# ... unless a variance then cancels to less than this share of its terms.
_LEAST_SHARE_OF_TERMS = 1e-7


class Grouping(NamedTuple):
    """Which scores are summed: those of a cluster, or of a row and the `lags` before it."""

    clusters: Integers | None = None
    lags: int = 0


def _scores(
    problem: Problem, scaling: ShiftScale, factors: Floats, present: Integers, step: int
) -> Iterator[Floats]:
    """Yield the design of the present rows times their factors, on the host."""
    x, n = problem.rows.x, problem.rows.x.shape[1]
    for first in range(0, len(present), step):
        listed = present[first : first + step]
        is_run = listed[-1] - listed[0] < len(listed)
        cells = np.asarray(x[listed[0] : listed[-1] + 1] if is_run else x[listed])
        design = np.ones((len(listed), n + 1))
        shifted(cells, scaling.scale[:n], scaling.shift[:n], out=design[:, :n])
        design *= factors[listed, None]
        yield design


def _window_sums(rows: Floats, length: int) -> Floats:
    """Sum each run of `length` rows by doubling. Differences of running sums would cancel."""
    count, start, size = len(rows) - length + 1, 0, 1
    sums = np.zeros((count, rows.shape[1]))
    while size <= length:
        if length & size:
            sums += rows[start : start + count]
            start += size
        if 2 * size <= length:
            rows = rows[:-size] + rows[size:]
        size *= 2
    return sums


def _windows(blocks: Iterator[Floats], lags: int, width: int) -> Iterator[Floats]:
    """Yield the sums over all windows that hold a row. Their products have Bartlett's weights."""
    earlier = np.zeros((lags, width))
    for block in blocks:
        rows = np.vstack([earlier, block])
        earlier = rows[len(block) :]
        yield _window_sums(rows, lags + 1)
    yield _window_sums(np.vstack([earlier, np.zeros_like(earlier)]), lags + 1)


def _cluster_sums(blocks: Iterator[Floats], clusters: Integers, width: int) -> Floats:
    count, first = int(clusters.max()) + 1, 0
    check_work_matrix(count, width, "Use fewer clusters")
    sums = np.zeros((count, width))
    for block in blocks:
        seen, places = np.unique(clusters[first : first + len(block)], return_inverse=True)
        membership = sparse.csc_array((np.ones(len(block)), places, np.arange(len(block) + 1)))
        sums[seen] += membership @ block
        first += len(block)
    return sums


def _by_moments(problem: Problem, scaling: ShiftScale, factors: Floats) -> Floats:
    x, design = problem.rows.x, problem.rows.x.shape[1] + 1
    rows = Rows(x, x[:, :0], np.square(factors)[:, None]).beside_x()
    sums, _ = problem.backend.moments(
        rows, ShiftScale(scaling.shift[:design], scaling.scale[:design]), problem.threads
    )
    products: Floats = symmetric(sums[:, :design])
    return products


def sandwich(
    problem: Problem, inverse: Inverse, factors: Floats, present: Integers, grouping: Grouping
) -> Floats:
    """Return the covariance in the frame's units, for scores of the design times `factors`."""
    bread, width, (clusters, lags) = inverse.response.to_scores, inverse.n + 1, grouping
    may_round = inverse.factor.inverse_norm * np.finfo(float).eps < _MAX_ERROR_FOR_MOMENTS

    def blocks() -> Iterator[Floats]:
        step = max(_BLOCK_CELLS // width, 2 * lags, 1)
        scores = _scores(problem, inverse.scaling, factors, present, step)
        if clusters is not None:
            return iter([_cluster_sums(scores, clusters, width)])
        return _windows(scores, lags, width) if lags else scores

    covariance: Any = None
    if may_round and clusters is None:
        meat: Any = (
            sum(b.T @ b for b in blocks())
            if lags
            else _by_moments(problem, inverse.scaling, factors)
        )
        covariance = bread.T @ meat @ bread
        terms = np.square(bread).T @ meat.diagonal()
        if (covariance.diagonal() < _LEAST_SHARE_OF_TERMS * terms).any():
            covariance = None
    if covariance is None:
        covariance = sum(part.T @ part for part in (block @ bread for block in blocks()))
    symmetrised: Floats = (covariance + covariance.T) / (2 * (lags + 1))
    return symmetrised
