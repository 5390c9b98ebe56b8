"""Robust covariances: HC0 to HC3, HAC and clusters, for any model with a bread and scores.

A row's *score* is its design times its weighted residual. Each estimate is ``B' V'V B``, where B is
`Bread.matrix`, and V has the scores, or their sums over clusters or windows of rows.
Clusters in several dimensions add and subtract such estimates (Cameron, Gelbach and Miller, 2011).
"""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastreg._backends.choice import is_threaded
from fastreg._base.arrays import Floats, Integers, runs
from fastreg._base.limits import check_work_matrix
from fastreg._data.matrix import DesignMatrix
from fastreg._data.read.labels import intersect_groups
from fastreg._data.rows import Rows
from fastreg._data.shift_scale import ShiftScale
from fastreg._linalg.gram import symmetric
from fastreg._linalg.problem import Problem
from fastreg._linalg.solution import LinearPredictor
from fastreg._models.inference.inverse import Bread, Inverse
from fastreg._models.inference.leverage import row_statistics
from fastreg._models.inference.options import CovarianceOptions

# HC2 divides each residual by the root of 1 less its leverage, and HC3 by all of that.
LEVERAGE_POWERS = {"HC2": 0.5, "HC3": 1.0}

_SCORE_CELLS, _WINDOW_CELLS = 1 << 18, 1 << 21

# Up to here, NumPy finds V B in less time than it takes to start a backend's pass for V'V.
_MOST_CELLS_WITHOUT_A_PASS = 1 << 12

# Once this share of the rows are clusters of their own, as in intersections, those are kept apart.
_SHARE_OF_SINGLE_ROWS = 0.25

# An entry of a sparse window of rows costs as much as this many cells of a dense one.
_SPARSE_COST = 4

# With fewer clusters than this for each parameter, V B is quicker to find than V'V times B.
_CLUSTERS_FOR_MEAT = 2

# Up to this error of the inverse, V'V may be rounded before it meets B ...
_MAX_ERROR_FOR_MEAT = 1e-10
# ... unless a variance then cancels to less than this share of its terms.
_LEAST_SHARE_OF_TERMS = 1e-7
# Up to this one, as when the first level of a category is rare, V'V B may be rounded.
_MAX_ERROR_FOR_SPARSE_PRODUCTS = 1e-7

# A multi-way variance below this share of its terms has no sign to speak of.
_LEAST_SHARE_OF_DIMENSIONS = 1e-12


class Scores(NamedTuple):
    """The factors of the scores: the design, (m, 1) weights, and (m, p) residuals.

    Only HC2 and HC3 need the (m, 1) `leverages`.
    """

    problem: Problem
    weights: Floats
    residuals: Floats
    leverages: Floats | None = None


class Request(NamedTuple):
    """Which covariances are wanted: one for each of the `breads`, and each of some `targets`.

    Only HC2 and HC3 have an inverse, for the leverages.
    """

    predictor: LinearPredictor
    inverses: list[Inverse]
    targets: Integers
    breads: list[Bread]

    def scores(self, problem: Problem) -> tuple[Floats, Scores | None]:
        """Return the rss of all targets, and the scores unless some row has a leverage of 1."""
        found = row_statistics(problem, self.predictor, self.inverses)
        leverages = found.leverages if self.inverses else None
        if leverages is not None and not (1 - leverages > found.leverage_error).all():
            return found.rss, None
        return found.rss, Scores(problem, found.weights, found.values[:, self.targets], leverages)


class Sandwiches(NamedTuple):
    """The count and rss of the rows that were read, and (targets, k, k) matrices for each bread.

    There are none if some row has a leverage of 1.
    """

    n_rows: int
    rss: Floats
    covariances: list[Floats] | None


class Clusters(NamedTuple):
    """Some rows in ascending order, the number of each one's cluster, and how many those are."""

    rows: Integers
    numbers: Integers
    size: int


def _listed_rows(x: DesignMatrix, listed: Integers) -> DesignMatrix:
    is_run = listed[-1] - listed[0] < len(listed)
    return x.slice_rows(slice(listed[0], listed[-1] + 1)) if is_run else x.take_rows(listed)


def _scores(
    problem: Problem, scaling: ShiftScale, factors: Floats, present: Integers, step: int
) -> Iterator[Floats]:
    """Yield the design of the present rows times their factors, on the host."""
    x = problem.rows.x
    for listed in (present[part] for part in runs(len(present), step)):
        design = _listed_rows(x, listed).design(scaling.scale, scaling.shift)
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


def _sparse_windows(
    x: DesignMatrix, scaling: ShiftScale, factors: Floats, present: Integers, lags: int
) -> Iterator[Any]:
    """As `_windows`, by a band of factors, which keeps the zeros of rows with few entries."""
    step = max(int(_WINDOW_CELLS / ((lags + 1) * (x.entries_per_row + 1))), 2 * lags)
    for ends in runs(len(present) + lags, step):
        first = max(ends.start - lags, 0)
        listed, offsets = present[first : ends.stop], ends.start - first - np.arange(lags + 1)
        diagonals = np.tile(factors[listed], (lags + 1, 1)), offsets
        band = sparse.dia_array(diagonals, (ends.stop - ends.start, len(listed))).tocsc()
        rows = _listed_rows(x, listed)
        yield rows.combine_rows(band, scaling.scale, scaling.shift, "Use fewer lags")


def cluster_sums(problem: Problem, scaling: ShiftScale, factors: Floats, clusters: Clusters) -> Any:
    """Return the V of clusters, as a NumPy or a CSR array."""
    x, remedy = problem.rows.x, "Use fewer clusters"
    if is_threaded(problem.backend.NAME) and x.entries_per_row == x.shape[1]:
        from fastreg._backends.cpu import levels

        check_work_matrix(clusters.size, width := x.shape[1] + 1, remedy)
        codes, sums = np.full((1, len(x)), -1, np.int32), levels.zero_table(clusters.size, width)
        codes[0, clusters.rows if len(clusters.rows) < len(x) else np.s_[:]] = clusters.numbers
        of_design = ShiftScale(scaling.shift[:width], scaling.scale[:width])
        levels.level_sums(Rows.of(x), of_design, codes, np.ascontiguousarray(factors), sums)
        return sums[:, :width]
    starts = np.zeros(len(x) + 1, np.int64)
    starts[1:][clusters.rows] = 1
    cells = factors[clusters.rows], clusters.numbers, np.cumsum(starts, out=starts)
    membership = sparse.csc_array(cells, (clusters.size, len(x)))
    return x.combine_rows(membership, scaling.scale, scaling.shift, remedy)


def _is_sparse(x: DesignMatrix, lags: int) -> bool:
    """Return whether windows of rows have few enough entries to be worth keeping sparse."""
    return _SPARSE_COST * (lags + 1) * (x.entries_per_row + 1) <= x.shape[1]


def _is_small(x: DesignMatrix) -> bool:
    return x.native_array is not None and x.native_array.size <= _MOST_CELLS_WITHOUT_A_PASS


def _summed_scores(
    problem: Problem, scaling: ShiftScale, factors: Floats, lags: int, clusters: Clusters | None
) -> Iterable[Any]:
    """Return V in blocks of rows, each a NumPy or a CSR array."""
    x = problem.rows.x
    if clusters:
        return [cluster_sums(problem, scaling, factors, clusters)]
    present, width = problem.rows.present(), x.shape[1] + 1
    if _is_sparse(x, lags):
        return _sparse_windows(x, scaling, factors, present, lags)
    scores = _scores(problem, scaling, factors, present, max(_SCORE_CELLS // width, 2 * lags))
    return _windows(scores, lags, width) if lags else scores


def _meat_by_one_pass(problem: Problem, scaling: ShiftScale, factors: Floats) -> Floats:
    """Return V'V of single rows, which is a Gram matrix with the squared factors as weights."""
    rows = Rows.of(problem.rows.x, None, np.square(factors)[:, None])
    of_design = ShiftScale(scaling.shift[: rows.width], scaling.scale[: rows.width])
    meat: Floats = symmetric(problem.with_rows(rows).gram(of_design).values[:, :-1])
    return meat


def _keeping_zeros(bread: Bread, x: DesignMatrix) -> Bread:
    """Return the bread of a design without the shifts that would fill columns of mostly zeros."""
    (shift, scale, _), n = bread.scaling, x.shape[1]
    (moved,) = (np.abs(shift[:n]) < x.max_harmless_shift * scale[:n]).nonzero()
    if len(moved) == 0:
        return bread
    shift, matrix = shift.copy(), bread.matrix.copy()
    matrix[n] -= shift[moved] @ matrix[moved]
    shift[moved] = 0.0
    return bread._replace(matrix=matrix, scaling=bread.scaling._replace(shift=shift))


def _from_meat(matrix: Floats, meat: Floats) -> Floats | None:
    """Return ``B' meat B``, or None if a variance cancels too much for a rounded meat."""
    covariance = matrix.T @ meat @ matrix
    terms = np.square(matrix).T @ meat.diagonal()
    return None if (covariance.diagonal() < _LEAST_SHARE_OF_TERMS * terms).any() else covariance


def _times(matrix: Floats, blocks: Iterable[Any]) -> Iterator[tuple[Any, Floats]]:
    """Yield runs of the rows of V, each with its product with B."""
    for block in blocks:
        for part in runs(block.shape[0], max(_SCORE_CELLS // len(matrix), len(matrix))):
            yield (own := block[part]), own @ matrix


def _from_products(matrix: Floats, blocks: Iterable[Any]) -> Floats:
    """Return ``(V B)' (V B)``, which cannot cancel."""
    products = (product.T @ product for _, product in _times(matrix, blocks))
    return sum(products, np.zeros((matrix.shape[1],) * 2))


def _from_sparse_products(matrix: Floats, blocks: Iterable[Any]) -> Floats:
    """Return ``B' (V' (V B))``, which is quicker for a sparse V, and cancels only as V B does."""
    right, variances = np.zeros(matrix.shape), np.zeros(matrix.shape[1])
    for block, product in _times(matrix, blocks):
        right += block.T @ product
        variances += np.einsum("ij,ij->j", product, product)
    np.fill_diagonal(covariance := matrix.T @ right, variances)
    return covariance


def _sandwich(
    problem: Problem, bread: Bread, factors: Floats, lags: int, clusters: Clusters | None
) -> Floats:
    """Return the covariance for scores of the design times `factors`."""
    matrix = bread.matrix
    blocks = partial(_summed_scores, problem, bread.scaling, factors, lags, clusters)
    is_tall = clusters is None or clusters.size > _CLUSTERS_FOR_MEAT * len(matrix)
    error, covariance = bread.inverse_norm * np.finfo(float).eps, None
    if is_tall and error < _MAX_ERROR_FOR_MEAT and not _is_small(problem.rows.x):
        if lags or clusters:
            meat = sum((block.T @ block for block in blocks()), np.zeros((len(matrix),) * 2))
        else:
            meat = _meat_by_one_pass(problem, bread.scaling, factors)
        covariance = _from_meat(matrix, meat)
    if covariance is None:
        is_sparse = _is_sparse(problem.rows.x, lags) and error < _MAX_ERROR_FOR_SPARSE_PRODUCTS
        multiply = _from_sparse_products if is_tall and is_sparse else _from_products
        covariance = multiply(matrix, blocks())
    symmetrised: Floats = (covariance + covariance.T) / (2 * (lags + 1))
    return symmetrised


def intersections(
    dimensions: tuple[Integers, ...], within: Integers | None = None, sign: int = 1
) -> Iterator[tuple[int, Integers]]:
    """Yield the clusters of each set of dimensions, and their sign in inclusion and exclusion."""
    for at, own in enumerate(dimensions):
        clusters = own if within is None else intersect_groups(within, own)
        yield sign, clusters
        yield from intersections(dimensions[at + 1 :], clusters, -sign)


def _one_way(problem: Problem, bread: Bread, factors: Floats, clusters: Clusters) -> Floats:
    """Return each target's covariance. Clusters of one row need no sums, nor memory for them."""
    rows, numbers, size = clusters
    found = np.zeros((factors.shape[1], *bread.covariance.shape))
    least = _SHARE_OF_SINGLE_ROWS * len(rows)
    if size >= least and size - (is_larger := np.bincount(numbers) > 1).sum() >= least:
        (summed,), of_singles = is_larger[numbers].nonzero(), factors.copy()
        renumbered = (np.cumsum(is_larger) - 1)[numbers[summed]]
        clusters = Clusters(rows[summed], renumbered, int(is_larger.sum()))
        of_singles[clusters.rows] = 0.0
        found += [_sandwich(problem, bread, own, 0, None) for own in of_singles.T]
    if clusters.size:
        found += [_sandwich(problem, bread, own, 0, clusters) for own in factors.T]
    return found


def combined(terms: Iterable[tuple[int, int, Floats]], options: CovarianceOptions) -> Floats:
    """Add the covariances of the `intersections`. Each comes after its sign and its count."""
    total: Any = 0.0
    magnitudes: Any = 0.0
    for sign, own_count, term in terms:
        count = min(options.counts) if options.uses_least_count else own_count
        term *= count / (count - 1)
        total += sign * term
        magnitudes += term.diagonal(axis1=1, axis2=2)
    # What cancels to rounding counts as negative, so that it is never taken for a tiny variance.
    diagonal = np.arange(total.shape[1])
    variances, least = total[:, diagonal, diagonal], _LEAST_SHARE_OF_DIMENSIONS * magnitudes
    total[:, diagonal, diagonal] = np.where(np.abs(variances) < least, -least, variances)
    return np.asarray(total)


def prepared(bread: Bread, scores: Scores, kind: str) -> tuple[Bread, Floats]:
    """Return the bread that suits the rows, and the (m, p) factors of their design."""
    problem, weights, residuals, leverages = scores
    factors = np.where(weights > 0, weights * bread.scaling.weight_scale * residuals, 0.0)
    if power := LEVERAGE_POWERS.get(kind):
        assert leverages is not None
        factors /= (1 - leverages) ** power
    return _keeping_zeros(bread, problem.rows.x), factors


def unclustered(problem: Problem, bread: Bread, factors: Floats, lags: int) -> Floats:
    """Return each target's covariance, before any `correction`."""
    return np.array([_sandwich(problem, bread, own, lags, None) for own in factors.T])


def correction(n_rows: int, df_resid: int, options: CovarianceOptions) -> float:
    """Return the factor for the degrees of freedom."""
    if options.clusters:
        return (n_rows - 1) / (df_resid + options.n_nested)
    return n_rows / df_resid if options.kind == "HC1" else 1.0


def _covariances(given: Bread, scores: Scores, options: CovarianceOptions) -> Floats:
    problem, (bread, factors) = scores.problem, prepared(given, scores, options.kind)
    if not options.clusters:
        return unclustered(problem, bread, factors, options.lags)
    present = problem.rows.present()
    kinds = (
        (sign, Clusters(present, numbers, int(numbers.max()) + 1))
        for sign, numbers in intersections(options.clusters)
    )
    terms = ((sign, own.size, _one_way(problem, bread, factors, own)) for sign, own in kinds)
    return combined(terms, options)


def sandwiches(
    problem: Problem, request: Request, df_resid: int, options: CovarianceOptions
) -> Sandwiches:
    """Return covariances, which the breads' `units` still have to scale.

    With clusters in several dimensions a variance may be negative, which `Summary` reports.
    """
    n_rows, (rss, scores) = problem.rows.count_present(), request.scores(problem)
    if scores is None:
        return Sandwiches(n_rows, rss, None)
    factor = correction(n_rows, df_resid, options)
    found = [factor * _covariances(bread, scores, options) for bread in request.breads]
    return Sandwiches(n_rows, rss, found)
