"""Robust covariances from Dask's chunks.

In the terms of `sandwich.py`, ``(V B)' (V B)`` adds over rows of V. A cluster's row of V B adds
over chunks, and is squared by the task that has all of it. So only k x k matrices come back.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastreg._base.arrays import Array, Floats, Integers
from fastreg._data.kinds.chunked import RowChunks
from fastreg._data.rows import Rows
from fastreg._linalg.problem import Problem
from fastreg._models.inference import sandwich
from fastreg._models.inference.options import CovarianceOptions
from fastreg._models.inference.sandwich import Clusters, Request, Sandwiches


class FittedChunks(NamedTuple):
    """The chunks of a fit's rows, and how each becomes a problem."""

    chunks: RowChunks
    problem_of: Callable[[Rows], Problem]


class _Term(NamedTuple):
    """The (p, k, k) squares of the complete clusters, and what there is so far of the others.

    Those have their `numbers`, how many rows each has in all and so far, and (p, k) of V B.
    """

    squares: Floats
    numbers: Integers
    sizes: Integers
    counts: Integers
    products: Floats

    @classmethod
    def of_rows(cls, squares: Floats) -> "_Term":
        """Return one in which each row stands alone."""
        none = np.arange(0)
        return cls(squares, none, none, none, np.empty((0, *squares.shape[:2])))

    def settled(self) -> "_Term":
        """Square the clusters that are complete."""
        is_open = self.counts < self.sizes
        done = self.products[~is_open].transpose(1, 0, 2)
        squares = self.squares + done.transpose(0, 2, 1) @ done
        numbers, sizes, counts = (own[is_open] for own in (self.numbers, self.sizes, self.counts))
        return _Term(squares, numbers, sizes, counts, self.products[is_open])

    def merged(self, other: "_Term") -> "_Term":
        """Return that of the rows of both."""
        numbers = np.union1d(self.numbers, other.numbers)
        sizes, counts = np.zeros((2, len(numbers)), np.int64)
        products = np.zeros((len(numbers), *self.products.shape[1:]))
        for own in (self, other):
            at = np.searchsorted(numbers, own.numbers)
            sizes[at] = own.sizes
            counts[at] += own.counts
            products[at] += own.products
        return _Term(self.squares + other.squares, numbers, sizes, counts, products).settled()


class _Totals(NamedTuple):
    """`terms` has one for each bread and each kind of cluster, or is None as in `Sandwiches`."""

    n_rows: int
    rss: Floats
    terms: list[_Term] | None

    def merged(self, other: "_Totals") -> "_Totals":
        """Return those of the rows of both."""
        terms = self.terms and other.terms and list(map(_Term.merged, self.terms, other.terms))
        return _Totals(self.n_rows + other.n_rows, self.rss + other.rss, terms)


def _of_chunk(
    problem_of: Callable[[Rows], Problem], request: Request, kind: str, rows: Rows, *labels: Array
) -> _Totals:
    """`labels` come in pairs: the cluster of each present row, and its size."""
    problem, terms = problem_of(rows), []
    rss, scores = request.scores(problem)
    if scores is None:
        return _Totals(rows.count_present(), rss, None)
    for given in request.breads:
        bread, factors = sandwich.prepared(given, scores, kind)
        if not labels:
            terms.append(_Term.of_rows(sandwich.unclustered(problem, bread, factors, 0)))
        for numbers, sizes in zip(labels[::2], labels[1::2], strict=True):
            seen, firsts, places, counts = np.unique(numbers, True, True, True)
            clusters = Clusters(rows.present(), places, len(seen))
            sums = (sandwich.cluster_sums(problem, bread.scaling, f, clusters) for f in factors.T)
            products = np.stack([own @ bread.matrix for own in sums], axis=1)
            zeros = np.zeros((factors.shape[1], *bread.covariance.shape))
            terms.append(_Term(zeros, seen, sizes[firsts], counts, products).settled())
    return _Totals(rows.count_present(), rss, terms)


def _short(values: Integers) -> Array:
    return values.astype(np.min_scalar_type(int(values.max())))


def sandwiches_of_chunks(
    fitted: FittedChunks, request: Request, df_resid: int, options: CovarianceOptions
) -> Sandwiches:
    """As `sandwich.sandwiches`, in one pass."""
    labels, kinds = list[Array](), []
    for sign, numbers in sandwich.intersections(options.clusters):
        sizes = _short(np.bincount(numbers))
        labels += [_short(numbers), sizes[numbers]]
        kinds.append((sign, len(sizes)))
    of_chunk: Any = partial(_of_chunk, fitted.problem_of, request, options.kind)
    sums = fitted.chunks.reduce(of_chunk, _Totals.merged, *labels)
    n_rows, rss, terms = sums or (0, np.zeros(1), None)
    if terms is None:
        return Sandwiches(n_rows, rss, None)
    squares = (term.squares for term in terms)
    if kinds:
        found = [
            sandwich.combined([(*kind, next(squares)) for kind in kinds], options)
            for _ in request.breads
        ]
    else:
        found = list(squares)
    factor = sandwich.correction(n_rows, df_resid, options)
    return Sandwiches(n_rows, rss, [factor * own for own in found])
