"""Conformance: every pass on every backend, against exact references."""

from collections import Counter
from itertools import permutations

import numpy as np
import pytest
from scipy import sparse

from fastreg._backends.choice import choose_backend, load_backend
from fastreg._backends.cpu.tuning import SLAB_COLUMNS
from fastreg._backends.interface import GAIN, Minibatches
from fastreg._base.double_double import DoubleDouble
from fastreg._base.tolerances import ROUNDINGS
from fastreg._data.kinds.columns import ColumnMatrix
from fastreg._data.kinds.sparse import SparseMatrix
from fastreg._data.rows import Rows
from fastreg._data.shift_scale import ShiftScale
from fastreg._linalg.problem import Problem
from fastreg._native.shuffling import shuffle
from fastreg._native.weights import log_weight
from tests import reference
from tests.layouts import CONVERTED_DTYPES, LAYOUTS, NATIVE_DTYPES, random_cells
from tests.reference import Exact

# The errors that the solvers assume of a pass. Repeated values come closest, as they round alike.
PLAIN, EXTENDED = ROUNDINGS * 2.0**-53, ROUNDINGS * 2.0**-106


def make_rows(rng, m, n, p, weighted=False, dtype="f8", layout="C"):
    x, y = random_cells(rng, (m, n), dtype), random_cells(rng, (m, p), dtype)
    weights = None
    if weighted:
        weights = rng.random((m, 1)) * (rng.random((m, 1)) < 0.8)
        weights[0] = 1.0
        if x.dtype.kind == "f":
            x[weights[:, 0] == 0], y[weights[:, 0] == 0] = np.nan, np.inf
        weights = LAYOUTS[layout](weights)
    return Rows.of(LAYOUTS[layout](x), LAYOUTS[layout](y), weights)


def make_scaling(rng, rows):
    shift, scale = rng.normal(size=rows.width), 2.0 ** rng.integers(-2, 3, rows.width)
    shift[rows.x.shape[1]], scale[rows.x.shape[1]] = 0.0, 1.0
    return ShiftScale(shift, scale, 1.0 if rows.weights is None else 0.25)


def as_exact(values):
    if isinstance(values, DoubleDouble):
        return Exact.of(values.high) + Exact.of(values.low)
    return Exact.of(values)


def assert_within(found, expected, bounds):
    assert np.isfinite(getattr(found, "words", found)).all()
    np.testing.assert_array_less(np.abs((as_exact(found) - expected).floats()), bounds + 1e-300)


def norms_of(rows, scaling):
    columns, weights = reference.columns_and_weights(rows, scaling)
    return np.sqrt((columns.floats() ** 2 * weights.floats()).sum(axis=0)), weights.floats()


def check_moments(passes, rng, rows):
    scaling, design = make_scaling(rng, rows), rows.x.shape[1] + 1
    expected, (norms, weights) = reference.moments(rows, scaling), norms_of(rows, scaling)
    bounds = np.column_stack([np.outer(norms, norms[:design]), norms**2])
    meaningful = np.tri(rows.width, design + 1, dtype=bool)
    for run, unit in ((passes.gram, PLAIN), (passes.extended_gram, EXTENDED)):
        sums, counted = run(rows, scaling, None)
        assert counted == len(weights)
        assert_within(sums[meaningful], expected[meaningful], unit * bounds[meaningful])


def check_residuals(passes, rng, rows):
    scaling, design, p = make_scaling(rng, rows), rows.x.shape[1] + 1, rows.y.shape[1]
    norms, weights = norms_of(rows, scaling)

    def bounds(parameters, targets):
        sizes = norms[design + targets] + norms[:design] @ np.abs(parameters)
        return np.column_stack([np.outer(sizes, norms[:design]), sizes**2])

    parameters, targets = rng.normal(size=(design, p)), np.arange(p)
    expected = reference.residual(rows, scaling, Exact.of(parameters), targets)
    for gradient, filled in ((True, np.s_[:, :]), (False, np.s_[:, -1])):
        sums, weight = passes.residual(rows, scaling, parameters, gradient, None)
        assert weight == pytest.approx(weights.sum(), rel=1e-14)
        assert_within(sums[filled], expected[filled], PLAIN * bounds(parameters, targets)[filled])

    targets = np.array([p - 1, -1, 0])
    precise = DoubleDouble.of(*rng.normal(size=(2, design, 3)) * [[[1.0]], [[1e-17]]])
    sums = passes.compensated_residual(rows, scaling, precise, targets, None)
    expected = reference.residual(rows, scaling, as_exact(precise), targets)
    assert_within(sums, expected, EXTENDED * bounds(precise.high, targets))


def check_predict(passes, rng, rows):
    parameters = rng.normal(size=(rows.x.shape[1] + 1, rows.y.shape[1]))
    x = rows.x.array if rows.weights is None else np.nan_to_num(rows.x.array)
    features = Rows.of(x)
    scaling = make_scaling(rng, features)
    expected = reference.predict(features, scaling, parameters)
    terms = np.abs(reference.columns_and_weights(features, scaling)[0].floats()) @ np.abs(
        parameters
    )
    for dtype in (np.float64, np.float32):
        out = np.empty(expected.shape, dtype)
        assert passes.predict(features, scaling, parameters, out, None)
        np.testing.assert_array_less(np.abs(out - expected), 8 * np.finfo(dtype).eps * terms)


def check_forms(passes, rng, rows):
    x = rows.x.array if rows.weights is None else np.nan_to_num(rows.x.array)
    features, parameters = Rows.of(x), rng.normal(size=(x.shape[1] + 1, 5))
    scaling, mixes = make_scaling(rng, features), rng.random((3, 2))
    values = reference.predict(features, scaling, parameters)
    terms = np.abs(reference.columns_and_weights(features, scaling)[0].floats()) @ np.abs(
        parameters
    )
    expected, bounds = (np.hstack([z[:, :3] ** 2 @ mixes, z[:, 3:]]) for z in (values, terms))
    found = passes.forms(features, scaling, parameters, mixes, None)
    np.testing.assert_array_less(np.abs(found - expected), PLAIN * bounds)


def check_descend(passes, rng, rows):
    scaling, design = make_scaling(rng, rows), rows.x.shape[1] + 1
    order = rng.permutation(rows.present())
    ends_batch = rng.random(len(order)) < 0.2
    rule, state = rng.random((2, 3, rows.y.shape[1], design))
    rule[GAIN] /= (norms_of(rows, scaling)[0][:design] ** 2).sum()  # Keeps the steps stable.
    expected = reference.descend(rows, scaling, order, ends_batch, rule, state)
    passes.descend(rows, scaling, Minibatches(order, ends_batch, rule, state), None)
    for found, layer in zip(state, expected, strict=True):
        np.testing.assert_allclose(found, layer, rtol=0, atol=1e-12 * np.abs(layer).max())


def check_all(backend, rng, rows):
    for check in (check_moments, check_residuals, check_predict, check_forms, check_descend):
        check(load_backend(backend), rng, rows)


def as_columns(rows, rng):
    columns = [column.copy() for column in rows.x.array.T]
    return rows._replace(x=ColumnMatrix(columns, range(len(rows.x)), rows.x.dtype, None))


def as_picked(rows, rng):
    order = rng.permutation(len(rows.x))
    return Rows.of(*rows.to_numpy(np.argsort(order))).take_rows(order)


def as_sparse(rows, rng):
    return rows._replace(x=SparseMatrix.of(sparse.csr_array(rows.x.array), rows.x.dtype))


class PassesOn:
    """The passes over another kind of matrix, for callers that hold NumPy arrays."""

    def __init__(self, convert, backend, rng):
        self._convert, self._backend, self._rng = convert, backend, rng

    def __getattr__(self, name):
        def run(rows, *arguments):
            rows = self._convert(rows, self._rng)
            return getattr(choose_backend(self._backend, rows), name)(rows, *arguments)

        return run


@pytest.mark.host_only
@pytest.mark.parametrize("convert", [as_columns, as_picked, as_sparse])
@pytest.mark.parametrize("n", [3, 27, SLAB_COLUMNS - 1, SLAB_COLUMNS + 1, 2 * SLAB_COLUMNS + 9])
@pytest.mark.parametrize("weighted", [False, True])
def test_other_kinds_of_matrix(backend, rng, convert, n, weighted):
    rows = make_rows(rng, 70 if n < 30 else 11, n, 2, weighted)
    rows.x.array[rng.random(rows.x.shape) < 0.3] = 0
    checks = [check_residuals, check_predict, check_forms]
    checks += [check_moments] * (n < 30) + [check_descend]
    for check in checks:
        check(PassesOn(convert, backend, rng), rng, rows)


@pytest.mark.parametrize("convert", [lambda rows, _: rows, as_columns, as_picked, as_sparse])
@pytest.mark.parametrize("count", [1, 3])
def test_products_with_vectors(backend, rng, convert, count):
    rows = make_rows(rng, 40, 7, 0)
    problem, x = Problem.of(convert(rows, rng), backend, None), rows.x.array
    left, right = rng.normal(size=(count, 40)), rng.normal(size=(count, 7))
    for found, a, b in ((problem.rmatvec(left), left, x), (problem.matvec(right), right, x.T)):
        assert_within(found, Exact.of(a) @ Exact.of(b), PLAIN * np.abs(a) @ np.abs(b))
    precise = DoubleDouble.of(left, 1e-17 * left[:, ::-1])
    bounds = EXTENDED * np.abs(left) @ np.abs(x)
    assert_within(problem.rmatvec(precise), as_exact(precise) @ Exact.of(x), bounds)


@pytest.mark.host_only
def test_a_shuffle_makes_every_order_equally_likely(rng):
    def shuffled(count):
        order = np.arange(count)
        shuffle(order, rng)
        return order

    counts = Counter(tuple(shuffled(3)) for _ in range(6000))
    assert sorted(counts) == list(permutations(range(3)))
    assert all(900 < count < 1100 for count in counts.values())
    long = shuffled(50_000)
    assert np.array_equal(np.sort(long), np.arange(50_000))
    assert abs(np.corrcoef(long, np.arange(50_000))[0, 1]) < 0.02


@pytest.mark.parametrize("n", [*range(36), 47, 56, 65, 100])
def test_every_width(backend, rng, n):
    check_all(backend, rng, make_rows(rng, 70 + n, n, 1 + n % 3, weighted=n % 2))


@pytest.mark.parametrize("m", [1, 2, 7, 8, 31, 32, 33, 127, 128, 129, 257, 1000])
@pytest.mark.parametrize("n", [3, 23])
def test_every_ending_of_a_block(backend, rng, m, n):
    check_all(backend, rng, make_rows(rng, m, n, 1, weighted=m % 2))


@pytest.mark.parametrize(("n", "p"), [(1, 7), (2, 30), (7, 9), (8, 16), (22, 5), (25, 41)])
@pytest.mark.parametrize("layout", ["C", "F"])
def test_many_targets(backend, rng, n, p, layout):
    check_all(backend, rng, make_rows(rng, 150, n, p, weighted=p % 2, layout=layout))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("n", [5, 24, 27])
@pytest.mark.parametrize("weighted", [False, True])
def test_layouts(backend, rng, layout, n, weighted):
    check_all(backend, rng, make_rows(rng, 300, n, 2, weighted, layout=layout))


@pytest.mark.parametrize("dtype", NATIVE_DTYPES)
@pytest.mark.parametrize(("n", "p", "layout"), [(2, 4, "C"), (3, 1, "C"), (2, 1, "strided")])
@pytest.mark.host_only
def test_whole_blocks_of_short_rows(rng, dtype, n, p, layout):
    check_all("cpu", rng, make_rows(rng, 260, n, p, dtype=dtype, layout=layout))


@pytest.mark.parametrize("dtype", NATIVE_DTYPES + CONVERTED_DTYPES)
@pytest.mark.parametrize(("n", "layout"), [(5, "C"), (5, "F"), (27, "C"), (27, "F")])
def test_dtypes(backend, rng, dtype, n, layout):
    check_all(backend, rng, make_rows(rng, 140, n, 1, dtype=dtype, layout=layout))


@pytest.mark.parametrize("n", [511, 512, 1100])
def test_residuals_of_very_wide_rows(backend, rng, n):
    rows = make_rows(rng, 70, n, 2, weighted=n == 512)
    for check in (check_residuals, check_predict, check_descend):
        check(load_backend(backend), rng, rows)


@pytest.mark.parametrize("n", [1, 9, 30])
def test_moments_without_targets(backend, rng, n):
    check_moments(load_backend(backend), rng, make_rows(rng, 140, n, 0))


@pytest.mark.parametrize(
    ("m", "n", "p", "dtype"),
    [
        (300_001, 2, 1, "f8"),
        (100_003, 24, 12, "f8"),
        (70_001, 30, 1, "f2"),
        (9_001, 210, 1, "f8"),
        (1_201, 900, 3, "f8"),
    ],
)
@pytest.mark.slow_to_emulate
def test_many_blocks_and_tasks(backend, rng, m, n, p, dtype):
    """Small whole numbers make every sum exact, so NumPy can be the reference."""
    x, y = (rng.integers(-9, 10, (m, columns)).astype(dtype) for columns in (n, p))
    weights = rng.integers(0, 3, (m, 1)) ** 2
    columns, passes = np.hstack([x, np.ones((m, 1)), y]), load_backend(backend)
    parameters = rng.integers(-2, 3, (n + 1, p)).astype(float)
    errors = y - columns[:, : n + 1] @ parameters
    meaningful = np.tri(n + 1 + p, n + 2, dtype=bool)

    for rows, w in ((Rows.of(x, y, None), 1), (Rows.of(x, y, weights), weights)):
        moments, residuals = (
            np.column_stack([(z * w).T @ columns[:, : n + 1], (z * z * w).sum(axis=0)])
            for z in (columns, errors)
        )
        scaling, precise = ShiftScale.identity(rows), DoubleDouble.exactly(parameters)
        for sums in (
            passes.gram(rows, scaling, 2)[0],
            passes.extended_gram(rows, scaling, 2)[0].high,
        ):
            np.testing.assert_array_equal(sums[meaningful], moments[meaningful])
        np.testing.assert_array_equal(
            passes.residual(rows, scaling, parameters, True, 2)[0], residuals
        )
        sums = passes.compensated_residual(rows, scaling, precise, np.arange(p), 2)
        np.testing.assert_array_equal(sums.high, residuals)


@pytest.mark.parametrize(("n", "m"), [(1, 3_000_000), (24, 3_000_000)])
@pytest.mark.slow_to_emulate
def test_rounding_does_not_grow_with_the_rows(backend, n, m):
    """A repeated value is the worst case: plain running sums would be off by 1e5 roundings."""
    rows = Rows.of(np.broadcast_to(0.1, (m, n)), np.broadcast_to(0.3, (m, 1)), None)
    expected = Exact.of([0.1, 0.3]) * Exact.of([0.1]) * Exact.of([m])
    passes = load_backend(backend)
    for run, unit in ((passes.gram, PLAIN), (passes.extended_gram, EXTENDED)):
        sums, _ = run(rows, ShiftScale.identity(rows), None)
        assert_within(sums[[0, -1], 0], expected, unit * expected.floats())


@pytest.mark.parametrize("n", [3, 27])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("where", ["x", "y", "weights"])
def test_a_bad_cell_shows_in_the_sums(backend, rng, n, bad, where):
    rows = Rows.of(rng.normal(size=(300, n)), rng.normal(size=(300, 2)), np.ones((300, 1)))
    getattr(rows, where).array[299, -1] = bad
    passes, scaling = load_backend(backend), ShiftScale.identity(rows)
    sums, _ = passes.gram(rows, scaling, None)
    assert not np.isfinite(sums[np.tri(*sums.shape, dtype=bool)]).all()
    sums, _ = passes.residual(rows, scaling, np.zeros((n + 1, 2)), False, None)
    assert not np.isfinite(sums[:, -1]).all()


@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", "i8"])
@pytest.mark.parametrize("count", [1, 17, 513, 600_001])
@pytest.mark.host_only
def test_the_logarithm_of_the_weights(rng, dtype, count):
    tiny, huge = (1, 2**62) if dtype == "i8" else np.nextafter([0, np.inf], 1, dtype=dtype)
    weights = rng.choice(np.array([tiny, huge, 0, 1, 3, 7], dtype), (count, 1))
    weights[0] = tiny
    rows = Rows.of(weights[:, :0], weights[:, :0], weights)
    logarithms = np.log(weights[weights > 0].astype(float))
    assert log_weight(rows, 1) == log_weight(rows, 3)
    assert log_weight(rows, 1) == pytest.approx(logarithms.sum(), abs=1e-14 * abs(logarithms).sum())
