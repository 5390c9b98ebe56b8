"""Rows of very different size or weight, whose Gram matrix keeps only the large ones.

One huge row makes independent columns look dependent. Checking row by row exposes that. Rank does
not depend on the scale of rows, so it is then decided with all rows made alike. The fit is found
by Givens rotations, which form no Gram matrix.
"""

import numpy as np

from fastreg._base.arrays import Array, Floats, Integers, row_norms
from fastreg._base.double_double import DoubleDouble, dot_rows
from fastreg._base.tolerances import FLOAT64_TOLERANCE, ROW_MARGIN, SAMPLE_ROWS, UNEVEN_ROWS
from fastreg._data.rows import Rows
from fastreg._linalg.direct.cholesky import Cholesky
from fastreg._linalg.direct.error_bounds import Iterate
from fastreg._linalg.direct.min_norm import Dependence
from fastreg._linalg.normal_equations import NormalEquations
from fastreg._linalg.problem import Problem
from fastreg._native import algebra

# Two runs that share no rounding errors differ by about their error. This allows for chance.
_AGREEMENT_MARGIN = 256


def sample_of(rows: Rows) -> tuple[Floats, Floats]:
    """Return x and y in some evenly spaced rows of positive weight."""
    count = rows.count_present()
    picked = np.arange(0, count, -(-count // SAMPLE_ROWS))
    if count < len(rows.x):
        ranks, found = picked, []
        for start, piece in rows.without_x().without_y().pieces():
            assert piece.weights is not None
            present = np.flatnonzero(piece.weights)
            found.append(start + present[ranks[(ranks >= 0) & (ranks < len(present))]])
            ranks = ranks - len(present)
        picked = np.concatenate(found)
    return rows.x.to_numpy(picked).astype(np.float64), rows.y.to_numpy(picked).astype(np.float64)


def merged_samples(*samples: tuple[int, Floats, Floats]) -> tuple[int, Floats, Floats]:
    """Return one sample of several chunks. Each has its count of rows, then its `sample_of`."""
    counts, xs, ys = zip(*samples, strict=True)
    shares = np.concatenate([np.full(len(x), count / len(x)) for count, x, _ in samples])
    places = np.linspace(0, sum(counts), SAMPLE_ROWS, endpoint=False)
    picked = np.unique(np.searchsorted(np.cumsum(shares), places, side="right"))
    return sum(counts), np.vstack(xs)[picked], np.vstack(ys)[picked]


def typical_magnitudes(sample: Floats) -> Floats:
    """Return the lower median of each column's non-zero magnitudes, or 0 if it has none."""
    ordered = np.sort(np.abs(sample), axis=0)
    zeros = np.count_nonzero(ordered == 0, axis=0)
    typical: Floats = ordered[(zeros + len(ordered) - 1) // 2, np.arange(ordered.shape[1])]
    return typical


def _null_vectors(equations: NormalEquations, dependence: Dependence) -> Floats:
    """Return the combinations of ``[X, 1]``, without a shift, that should be zero in each row."""
    n = equations.n
    nulls = dependence.null_vectors(n + 1)
    if equations.fit_intercept:
        constants = -dot_rows(nulls[:, :n], (equations.offsets + equations.scaling.shift)[:n]).high
        # The mean, and so the constant, is off by as much as the entries are.
        terms = dot_rows(np.abs(nulls.high[:, :n]), np.abs(equations.means[:n]))
        is_noise = np.abs(constants) <= FLOAT64_TOLERANCE * terms
        is_noise |= np.abs(constants) * np.sqrt(equations.weight) <= dependence.zero_threshold
        nulls[:, n] = np.where(is_noise, 0.0, constants)
    return nulls.high


def counterexamples(problem: Problem, sample: Floats, fits: Iterate) -> Floats:
    """Return some rows of X in which the dependence does not hold up to rounding, if there are any.

    A sample is enough, unless the columns' norms are far larger than its rows can explain.
    """
    equations, nulls = fits.equations, _null_vectors(fits.equations, fits.dependence)
    used = np.flatnonzero(nulls[:, :-1].any(axis=0))
    entries, constants = nulls[:, used], nulls[:, -1]
    tolerance, scale = max(fits.factor.tolerance, FLOAT64_TOLERANCE), equations.scaling.scale

    def check(x: Array) -> tuple[Floats, Floats]:
        # einsum, because a matrix product would leave the BLAS's threads spinning in the next pass.
        cells = x[:, used] * scale[used]
        left = np.abs(np.einsum("ij,kj->ik", cells, entries) + constants)
        terms = np.einsum("ij,kj->ik", np.abs(cells), np.abs(entries)) + np.abs(constants)
        fails = left > ROW_MARGIN * tolerance * terms
        return x[fails.any(axis=1)][:SAMPLE_ROWS].astype(np.float64), terms

    def search(own: Problem) -> Floats:
        suspects = own.rows.x.pieces_not_orthogonal(nulls, scale, tolerance, own.rows.piece_rows)
        for _, (x, _, weights) in own.rows.pieces(suspects):
            if len(failing := check(x if weights is None else x[weights[:, 0] > 0])[0]):
                return failing
        return np.empty((0, own.rows.x.shape[1]))

    found, terms = check(sample)
    mean_terms = row_norms(entries * equations.uncentred[used]) / np.sqrt(equations.weight)
    is_typical = 2 * (UNEVEN_ROWS * terms >= mean_terms).sum(axis=0) > len(terms)
    if len(found) == 0 and not is_typical.all():
        return problem.add_up(search, lambda first, second: first if len(first) else second)
    return found


def balanced(rows: Rows, sample: Floats, fit_intercept: bool) -> Rows:
    """Return X alone, with weights that give all its present rows about the same size."""
    typical = typical_magnitudes(sample)
    typical[typical == 0] = np.inf
    weights = np.empty((len(rows.x), 1))
    for start, piece in rows.pieces():
        sizes = np.abs(piece.x / typical).max(axis=1, initial=float(fit_intercept), keepdims=True)
        piece_weights = np.clip(np.where(sizes > 0, sizes, 1.0), 1e-150, 1e150) ** -2
        if piece.weights is not None:
            piece_weights[piece.weights == 0] = 0.0
        weights[start : start + len(sizes)] = piece_weights
    return Rows.of(rows.x, None, weights)


def by_rotations(rows: Rows, factor: Cholesky, basis: Integers, columns: Integers) -> Iterate:
    """Fit targets twice, with rows and columns in opposite orders, and compare for the error."""
    equations, n = factor.equations, factor.equations.n
    penalties, targets = np.append(factor.penalty.values, 0.0), columns - n - 1
    runs = []
    for direction in (1, -1):
        order = np.append([n] * equations.fit_intercept, basis[::direction]).astype(np.int64)
        ordered_rows = rows.slice_rows(slice(None, None, direction)).to_numpy()
        found, minima = algebra.rotate(ordered_rows, equations.scaling, order, penalties[order])
        parameters = DoubleDouble.zeros(len(targets), n + 1)
        parameters[:, order] = found[targets]
        runs.append((parameters, minima[targets] - dot_rows(parameters * penalties, parameters)))
    (parameters, rss), (other_parameters, other_rss) = runs
    error = row_norms((parameters - other_parameters).high[:, :n] * factor.scales)
    rss_error = np.abs((rss - other_rss).high)
    error, rss_error = _AGREEMENT_MARGIN * error, _AGREEMENT_MARGIN * rss_error
    return Iterate(factor, columns, parameters, error, rss.high, rss_error, "extended rotations")
