"""Robust covariances: HC0 to HC3, HAC and clusters, for any model with a bread and scores.

A row's *score* is its design times its weighted residual. Each estimate is ``B' V'V B``, where B is
`Bread.matrix`, and V has the scores, or their sums over clusters or windows of rows.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastreg._base.arrays import Floats, Integers, runs
from fastreg._base.double_double import shifted
from fastreg._base.limits import check_work_matrix
from fastreg._data.rows import Rows
from fastreg._data.shift_scale import ShiftScale
from fastreg._linalg.gram import symmetric
from fastreg._linalg.problem import Problem
from fastreg._models.inference.inverse import Bread
from fastreg._models.inference.options import CovarianceOptions

# HC2 divides each residual by the root of 1 less its leverage, and HC3 by all of that.
LEVERAGE_POWERS = {"HC2": 0.5, "HC3": 1.0}

_SCORE_CELLS = 1 << 18

# Up to this error of the inverse, V'V may be rounded before it meets B ...
_MAX_ERROR_FOR_MEAT = 1e-10
# ... unless a variance then cancels to less than this share of its terms.
_LEAST_SHARE_OF_TERMS = 1e-7


class Scores(NamedTuple):
    """The factors of the scores: the design, (m, 1) weights, and (m, p) residuals.

    Only HC2 and HC3 need the (m, 1) `leverages`.
    """

    problem: Problem
    weights: Floats
    residuals: Floats
    leverages: Floats | None = None


def _scores(
    problem: Problem, scaling: ShiftScale, factors: Floats, present: Integers, step: int
) -> Iterator[Floats]:
    """Yield the design of the present rows times their factors, on the host."""
    x, n = problem.rows.x, problem.rows.x.shape[1]
    for listed in (present[part] for part in runs(len(present), step)):
        is_run = listed[-1] - listed[0] < len(listed)
        cells = (
            x.slice_rows(slice(listed[0], listed[-1] + 1)).to_numpy()
            if is_run
            else x.to_numpy(listed)
        )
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


def _meat_by_one_pass(problem: Problem, scaling: ShiftScale, factors: Floats) -> Floats:
    """Return V'V of single rows, which is a Gram matrix with the squared factors as weights."""
    rows = Rows.of(problem.rows.x, None, np.square(factors)[:, None])
    of_design = ShiftScale(scaling.shift[: rows.width], scaling.scale[: rows.width])
    meat: Floats = symmetric(problem.with_rows(rows).gram(of_design).values[:, :-1])
    return meat


def _sandwich(
    problem: Problem, bread: Bread, factors: Floats, options: CovarianceOptions
) -> Floats:
    """Return the covariance for scores of the design times `factors`."""
    matrix, clusters, lags = bread.matrix, options.clusters, options.lags
    width, may_round = len(matrix), bread.inverse_norm * np.finfo(float).eps < _MAX_ERROR_FOR_MEAT

    def blocks() -> Iterator[Floats]:
        step = max(_SCORE_CELLS // width, 2 * lags)
        scores = _scores(problem, bread.scaling, factors, problem.rows.present(), step)
        if clusters is not None:
            return iter([_cluster_sums(scores, clusters, width)])
        return _windows(scores, lags, width) if lags else scores

    covariance: Any = None
    if may_round and clusters is None:
        meat: Any = (
            sum(block.T @ block for block in blocks())
            if lags
            else _meat_by_one_pass(problem, bread.scaling, factors)
        )
        covariance = matrix.T @ meat @ matrix
        terms = np.square(matrix).T @ meat.diagonal()
        if (covariance.diagonal() < _LEAST_SHARE_OF_TERMS * terms).any():
            covariance = None
    if covariance is None:
        covariance = sum(part.T @ part for part in (block @ matrix for block in blocks()))
    symmetrised: Floats = (covariance + covariance.T) / (2 * (lags + 1))
    return symmetrised


def small_sample_correction(options: CovarianceOptions, n_rows: int, df_resid: int) -> float:
    """Return the factor by which HC1 and clusters allow for the fitted parameters."""
    if options.clusters is not None:
        groups = int(options.clusters.max()) + 1
        return groups / (groups - 1) * (n_rows - 1) / df_resid
    return n_rows / df_resid if options.kind == "HC1" else 1.0


def robust_covariances(
    bread: Bread, scores: Scores, df_resid: int, options: CovarianceOptions
) -> Floats:
    """Return a (k, k) covariance for each target, which the bread's `units` still have to scale."""
    problem, weights, residuals, leverages = scores
    factors = np.where(weights > 0, weights * bread.scaling.weight_scale * residuals, 0.0)
    if power := LEVERAGE_POWERS.get(options.kind):
        assert leverages is not None
        factors /= (1 - leverages) ** power
    correction = small_sample_correction(options, problem.rows.count_present(), df_resid)
    return correction * np.array([_sandwich(problem, bread, own, options) for own in factors.T])
