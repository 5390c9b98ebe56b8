"""The Schur complement of a poorly connected panel as a sparse matrix, and a factor of it.

Conjugate gradients take about as many steps as the graph of the levels is long, and a factor costs
the square of its width for each level. Reverse Cuthill-McKee measures that width. The narrow parts
are factored. The wide ones mix well, so their weak links are left to the steps.
"""

import itertools
from contextlib import suppress
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import splu

from fastreg._backends.cpu.layout import CrossTable
from fastreg._base.arrays import Floats, Integers
from fastreg._base.pool import run_in_order
from fastreg._base.threads import default_threads
from fastreg._linalg.absorb.factors import Factors, Operator

# For each row of the panel: the most entries in S or in its factor, and the most multiplications
# to make either. Any panel is allowed as much as one of so many rows.
_ENTRIES_PER_ROW, _PRODUCTS_PER_ROW, _LEAST_ROWS = 4, 500, 1 << 20

# S is a sum over runs of the largest factor's levels, of about this many multiplications each.
_PRODUCTS_PER_BLOCK = 1 << 21

# In units of each level's weight, a ridge keeps the factor clear of redundant effects, and a pivot
# below the second is taken as one of those.
_RIDGE, _LEAST_PIVOT = 1e-10, 1e-6

# A link is strong from the first of these shares of the diagonal that gives an affordable factor.
_STRENGTHS = 0.05, 0.1, 0.2, 0.4


def _as_csr(table: CrossTable, columns: int) -> Any:
    starts = table.starts.astype(np.int32) if table.starts[-1] < 2**31 else table.starts
    return sparse.csr_array((table.values, table.columns, starts), (len(starts) - 1, columns))


def between_factors(factors: Factors) -> Any:
    """Return the symmetric cross-tabulation of all factors but the largest with each other."""
    count, blocks = sum(factors.sizes[1:]), []
    for table, start in zip(factors.tables[1:], factors.starts[2:], strict=False):
        blocks.append(
            _as_csr(table._replace(columns=table.columns + start - factors.starts[1]), count)
        )
    upper = sparse.vstack([*blocks, sparse.csr_array((factors.sizes[-1], count))], "csr")
    return upper + upper.T


class _TooDense(Exception):
    """S has more entries than are allowed."""


def _schur_complement(
    table: Any, largest: Floats, rest: Floats, rows: int, threads: int | None
) -> Any:
    """Return ``diag(rest) - table' diag(1 / largest) table``."""
    lengths = np.diff(table.indptr).astype(np.float64)
    if lengths @ lengths > _PRODUCTS_PER_ROW * rows:
        raise _TooDense
    ends = np.flatnonzero(
        np.diff(np.cumsum(lengths**2) // max(_PRODUCTS_PER_BLOCK, 16 * len(rest)))
    )
    bounds, totals = [0, *ends + 1, len(largest)], [sparse.diags_array(rest, format="csr")]

    def multiply(at: int) -> Any:
        block = table[(part := slice(*bounds[at : at + 2]))]
        transposed = block.T.tocsr()
        transposed.data /= -largest[part][transposed.indices]
        return transposed @ block

    def add(product: Any) -> None:
        while totals and totals[-1].nnz <= 2 * product.nnz:  # Like sizes keep the adding linear.
            product = product + totals.pop()
        totals.append(product)
        if product.nnz > _ENTRIES_PER_ROW * rows:
            raise _TooDense

    threads = threads or default_threads()[0]
    run_in_order(multiply, add, len(bounds) - 1, threads, 2 * threads)
    return sum(totals[1:], totals[0])


def _narrow_order(block: Any) -> tuple[Integers, Floats]:
    """Order a factor's levels, and return how far each row then reaches left of the diagonal."""
    block = sparse.csr_array(abs(block) + sparse.eye_array(block.shape[0]))
    order = reverse_cuthill_mckee(block, symmetric_mode=True)
    places = np.argsort(order)
    reaches = places - np.minimum.reduceat(places[block.indices], block.indptr[:-1])
    return order, reaches[order].astype(np.float64)


def _affordable(widths: Floats, rows: int) -> Any:
    """Return which rows are the narrowest, as far as a factor of them is within the limits."""
    ascending = np.sort(widths)
    is_over = np.cumsum(ascending) > _ENTRIES_PER_ROW * rows
    is_over |= np.cumsum(ascending**2) > _PRODUCTS_PER_ROW * rows
    return widths < ascending[is_over].min(initial=np.inf)


def _without_weak_links(matrix: Any, narrow: Integers, rows: int) -> tuple[Any, Integers]:
    """Keep the diagonal, links among `narrow` levels and strong links. Order the levels to factor.

    A few levels that are tied closely to each other, but loosely to the rest, slow the steps most.
    """
    links, roots = matrix.tocoo(), np.sqrt(np.abs(matrix.diagonal()))
    is_narrow = np.isin(np.arange(len(roots)), narrow)
    for strength in _STRENGTHS:
        kept = np.abs(links.data) >= strength * roots[links.row] * roots[links.col]
        kept |= is_narrow[links.row] & is_narrow[links.col]
        matrix = sparse.csr_array(
            (links.data[kept], (links.row[kept], links.col[kept])), links.shape
        )
        order, widths = _narrow_order(matrix)
        if (is_affordable := _affordable(widths, rows)).all():
            break
    return matrix, order[is_affordable]


def _factor(matrix: Any, added: Floats) -> Any:
    """Return the factor of a matrix plus a diagonal, in the given order."""
    matrix = sparse.csc_array(matrix + sparse.diags_array(added))
    return splu(matrix, "NATURAL", diag_pivot_thresh=0, options={"SymmetricMode": True})


def _preconditioner(
    matrix: Any | None, blocks: list[Any], factors: Factors, weights: Floats, rows: int
) -> Operator:
    """Factor S if it is given and that is affordable, or else its diagonal `blocks`."""
    starts = np.cumsum([0, *factors.sizes[1:-1]])
    orders, reaches = zip(*map(_narrow_order, blocks), strict=True)
    order = np.concatenate([own + start for own, start in zip(orders, starts, strict=True)])
    widths, added = np.concatenate(reaches), _RIDGE * weights

    # The levels of the smaller factors come last, and each may meet all others.
    if matrix is not None and _affordable(widths + sum(factors.sizes[2:]), rows).all():
        pairs = list(factors.connections.spanning_tree())
    else:
        matrix, order = sparse.block_diag(blocks, "csr"), order[_affordable(widths, rows)]
        if len(order) < len(widths):
            matrix, order = _without_weak_links(matrix, order, rows)
        pairs = [factors.connections.between(0, at) for at in range(1, len(factors.sizes))]
    for pair in pairs:  # The ridge alone would magnify rounding errors along known redundancies.
        references = starts[pair.second - 1] + pair.references
        added[references] = weights[references]
    factor = _factor(narrow := matrix[order][:, order], added[order])
    if len(blocks) > 1:  # Three factors can have redundancies that no pair shows, but pivots do.
        pivots = factor.U.diagonal()[factor.perm_c]
        if len(references := order[pivots < _LEAST_PIVOT * weights[order]]):
            added[references] = weights[references]
            factor = _factor(narrow, added[order])
    diagonal = matrix.diagonal() + added

    def solve(rhs: Floats) -> Floats:
        solutions: Floats = rhs / diagonal
        solutions[:, order] = factor.solve(rhs[:, order].T).T
        return solutions

    return solve


def formed_operators(
    factors: Factors, weights: Floats, between: Any, threads: int | None
) -> tuple[Operator | None, Operator]:
    """Return the products with S, or None if it is too dense, and with a preconditioner."""
    rows, (largest, rest) = max(factors.n_rows, _LEAST_ROWS), np.split(weights, [factors.starts[1]])
    table = _as_csr(factors.tables[0], len(rest))
    parts = [slice(*own) for own in itertools.pairwise(np.cumsum([0, *factors.sizes[1:]]))]

    def block_of(part: slice) -> Any:
        if len(parts) > 1:
            with suppress(_TooDense):
                return _schur_complement(table[:, part], largest, rest[part], rows, threads)
        return sparse.diags_array(rest[part], format="csr")

    try:
        matrix = _schur_complement(table, largest, rest, rows, threads)
    except _TooDense:  # One factor that mixes well must not hide that another does not.
        return None, _preconditioner(None, list(map(block_of, parts)), factors, rest, rows)
    matrix = matrix if between is None else matrix + between
    solve = _preconditioner(matrix, [matrix[part, part] for part in parts], factors, rest, rows)
    return lambda x: (matrix @ x.T).T, solve
