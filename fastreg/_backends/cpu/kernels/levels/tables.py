"""Cross-tabulations of one factor with others, as sparse rows, and what is computed from them."""

import numpy as np

from fastreg._backends.cpu.layout import CrossTable
from fastreg._base.arrays import Array, Floats, Integers

from ..compiling import inline, kernel
from ..packers.memory import flat
from ..simd.instructions import load, multiply_add, splat, store, zeros
from ..simd.vector_type import LANES


@kernel
def cross_tabulate(
    codes: Array, weights: Floats, first_level: int, table: CrossTable, places: Integers
) -> int:
    """Sum the weights of each level of the first factor with each later level. Return the entries.

    The table's `starts` come with room for an entry per row and later factor, moved up by one.
    `places` has a -1 for each column.
    """
    starts, columns, values = table
    first_column = first_level + len(starts) - 1
    for row in range(np.uint64(codes.shape[1])):
        if codes[0, row] >= 0:
            level = np.uint64(codes[0, row] - first_level + 1)
            for factor in range(1, len(codes)):
                to = np.uint64(starts[level] + factor - 1)
                columns[to] = codes[factor, row] - first_column
                if len(weights):
                    values[to] = weights[row]
            starts[level] += len(codes) - 1

    # Merge the entries of a level that have the same column. None moves past one that is unread.
    count = start = 0
    for end in range(1, len(starts)):
        first = count
        for at in range(np.uint64(start), np.uint64(starts[end])):
            column, weight = np.uint64(columns[at]), values[at] if len(weights) else 1.0
            if places[column] >= first:
                values[np.uint64(places[column])] += weight
            else:
                places[column] = count
                columns[np.uint64(count)], values[np.uint64(count)] = column, weight
                count += 1
        start, starts[end] = starts[end], count
    return count


@inline
def _root(parents: Integers, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@kernel
def connect(table: CrossTable, first_column: int, parents: Integers, of_rows: Integers) -> int:
    """Find the components that the rows make of some columns, by union-find. Return their number.

    `parents` starts as 0, 1, 2, ... If there are several components, it ends with the least column
    of each column's component, as `of_rows` does for each row.
    """
    starts, columns, _ = table
    components = len(parents)
    for row in range(len(of_rows)):
        least = -1
        for at in range(starts[row], starts[row + 1]):
            column = columns[at] - first_column
            if 0 <= column < len(parents):
                root = _root(parents, column)
                if 0 <= least != root:
                    parents[max(least, root)] = root = min(least, root)
                    components -= 1
                least = root
        if components == 1:
            return 1
        of_rows[row] = least
    for column in range(len(parents)):
        parents[column] = _root(parents, column)
    for row in range(len(of_rows)):
        of_rows[row] = parents[of_rows[row]]
    return components


@kernel
def eliminate(
    table: CrossTable,
    inverses: Floats,
    sums: Floats,
    effects: Floats,
    products: Floats,
    first: int,
    stop: int,
) -> int:
    """With C for some rows of the table, find ``means = inverses * (sums - C @ effects)``.

    Add ``C' @ means`` to `products`. If that is empty, put the means in place of the sums. Empty
    `sums` or `effects` count as zeros.
    """
    starts, columns, values = table
    pitch = sums.shape[1]
    of_rows, known, out = flat(sums), flat(effects), flat(products)
    for row in range(first, stop):
        entries = range(np.uint64(starts[row]), np.uint64(starts[row + 1]))
        for lane in range(0, pitch, LANES):
            fitted = zeros(1)
            if len(known):
                for at in entries:
                    cells = load(known, columns[at] * pitch + lane)
                    fitted = multiply_add(splat(values[at]), cells, fitted)
            total = load(of_rows, row * pitch + lane) if len(of_rows) else zeros(1)
            mean = (total - fitted) * splat(inverses[row])
            if len(out):
                for at in entries:
                    to = columns[at] * pitch + lane
                    store(out, to, multiply_add(splat(values[at]), mean, load(out, to)))
            else:
                store(of_rows, row * pitch + lane, mean)
    return 0
