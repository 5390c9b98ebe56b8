"""Every kind of `DesignMatrix` shows the same cells through every method."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from fastreg._backends.choice import load_backend
from fastreg._backends.recipes import Monomials
from fastreg._data.kinds.categorical import CategoricalMatrix, Dummies
from fastreg._data.kinds.columns import ColumnMatrix
from fastreg._data.kinds.mapped import Expansion, MappedMatrix
from fastreg._data.kinds.sparse import SparseMatrix
from fastreg._data.legend import Legend
from fastreg._data.matrix import CELL_TESTS, DenseMatrix, StoredMatrix, to_host

DUMMIES = slice(3, 6)


def mapped(cells):
    reversing = Monomials(np.arange(cells.shape[1])[::-1, None].copy())
    expansion = Expansion.of(reversing, load_backend("blas").expander)
    return MappedMatrix(DenseMatrix(cells[:, ::-1]), expansion)


def categorical(cells):
    """Hold the `DUMMIES` as codes, of which 0 has no dummy."""
    codes = (cells[:, DUMMIES] @ [1, 2, 3]).astype(np.int8)
    terms = [*cells.T[: DUMMIES.start], Dummies.of(codes, range(1, 4)), *cells.T[DUMMIES.stop :]]
    legend = Legend(len(cells), [""] * cells.shape[1], {}, {})
    return CategoricalMatrix(terms, range(len(cells)), cells.dtype, legend)


KINDS = {
    "categorical": categorical,
    "dense": DenseMatrix,
    "columns": lambda cells: ColumnMatrix(list(cells.T), range(len(cells)), cells.dtype, None),
    "sparse": lambda cells: SparseMatrix.of(sparse.coo_array(cells), cells.dtype),
    "mapped": mapped,
    "subset": lambda cells: DenseMatrix(cells[::-1]).take_rows(np.arange(len(cells))[::-1]),
}


@pytest.fixture(params=KINDS)
def kind(request):
    return KINDS[request.param]


@pytest.fixture
def cells(rng):
    cells = rng.integers(-9, 10, (11, 7)) * (rng.random((11, 7)) < 0.5) * 1.0
    cells[:, DUMMIES] = np.eye(4)[np.arange(11) * 3 % 4, 1:]
    return cells


def test_parts_and_their_parts(kind, cells):
    matrix, listed = kind(cells), np.array([4, 0, 4])
    assert (matrix.shape, matrix.size, len(matrix)) == (cells.shape, cells.size, len(cells))
    assert matrix.count_nonzero() == np.count_nonzero(cells)
    assert matrix.without_columns().shape == (len(cells), 0)
    for rows in np.s_[:, 2:9, ::2, ::-1]:
        part, expected = matrix.slice_rows(rows).slice_columns(np.s_[1:5]), cells[rows, 1:5]
        assert_array_equal(part.to_numpy(), expected, strict=True)
        assert_array_equal(to_host(part.materialize(listed)), expected[listed])
        assert_array_equal(
            part.take_rows(listed).slice_rows(np.s_[1:]).to_numpy(), expected[[0, 4]]
        )
        assert_array_equal(part.on_host().array, expected)
    assert_array_equal(np.hstack([block.to_numpy() for _, block in matrix.column_blocks(3)]), cells)


def test_numpy_does_not_make_it_dense_unasked(kind, cells):
    with pytest.raises(TypeError, match="to_numpy"):
        np.asarray(kind(cells))


def test_only_equal_rows_share_their_bytes(kind, cells):
    cells[5] = cells[6] = cells[1]
    cells[6, DUMMIES] = np.roll(cells[1, DUMMIES], 1)
    matrix = kind(cells)
    assert matrix.row_bytes(1) == matrix.row_bytes(5) != matrix.row_bytes(6)


@pytest.mark.parametrize("test", CELL_TESTS)
@pytest.mark.parametrize("columns", [None, np.array([2, 6]), np.array([3])])
def test_no_piece_with_a_wanted_cell_is_missed(kind, cells, test, columns):
    cells[:3], cells[10, 6] = 0, -np.inf
    found = CELL_TESTS[test](cells[:, slice(None) if columns is None else columns]).any(axis=1)
    expected = np.add.reduceat(found, range(0, 11, 3)) > 0
    matrix = kind(cells)
    marks = np.array(list(matrix.pieces_with(test, 3, columns)))
    assert (marks == expected if isinstance(matrix, StoredMatrix) else marks >= expected).all()


@pytest.mark.parametrize("origin", [None, 3])
@pytest.mark.parametrize("is_exact", [False, True])
def test_differences_of_rows(kind, cells, origin, is_exact):
    rows = np.array([0, 7, 2])
    expected = cells[rows] - (0 if origin is None else cells[origin])
    found = np.full(expected.shape, np.nan)
    for columns, block, _ in kind(cells).row_differences(rows, origin, is_exact):
        found[:, columns] = block.to_numpy()
        assert_array_equal(block.transposed().squared().to_numpy(), found[:, columns].T ** 2)
    assert_array_equal(found, expected)


def test_compacting_keeps_the_values_of_each_row(kind, cells):
    for found, expected in zip(kind(cells).compacted().to_numpy(), cells, strict=True):
        assert_array_equal(found[found != 0], expected[expected != 0])


@pytest.mark.parametrize("count", [2, 200])
def test_combinations_of_rows_ignore_those_without_a_factor(kind, cells, rng, count):
    scale, shift = 2.0 ** rng.integers(-2, 3, 7), np.array([0, 3, 0, 0, 0.5, 0, 0])
    factors = np.zeros((count, 11))
    factors[:2, :10] = rng.integers(-3, 4, (2, 10))
    expected = factors @ np.c_[cells * scale - shift, np.ones(11)]
    cells[10, :2] = np.nan
    found = kind(cells).combine_rows(sparse.csc_array(factors), scale, shift, "")
    assert_array_equal(np.zeros(expected.shape) + found, expected)


def test_no_piece_that_breaks_a_dependence_is_missed(kind, cells):
    cells[:, 0] = 2 * cells[:, 1] + cells[:, 4] + 3
    cells[7, 0] += 1e-9
    matrix, vector = kind(cells), np.array([[-1, 1, 0, 0, 1, 0, 0, 3.0]])
    scale = np.array([1, 2, 1, 1, 1, 1, 1.0])
    marks = list(matrix.pieces_not_orthogonal(vector, scale, 1e-14, 3))
    assert marks in ([False, False, True, False], [True] * 4)
