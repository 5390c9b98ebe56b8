"""The kernels that read float64 where it lies, on whole numbers, whose sums are exact."""

import numpy as np
import pytest

from fastreg._backends.cpu import passes, tuning
from fastreg._base.tolerances import ROUNDINGS
from fastreg._data.kinds.columns import ColumnMatrix
from fastreg._data.rows import Rows
from fastreg._data.shift_scale import ShiftScale

LAYOUTS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "C, spaced": lambda a: np.hstack([a, a + np.nan])[:, : a.shape[1]],
    "C, reversed rows": lambda a: a[::-1].copy()[::-1],
    "F, reversed columns": lambda a: np.asfortranarray(a[:, ::-1])[:, ::-1],
    "float32": lambda a: a.astype("f4"),
    "columns": lambda a: ColumnMatrix([*a.T.copy()], range(len(a)), a.dtype, None),
}


def check_exact_sums(rng, n, p, x_layout, y_layout, m=2100):
    cells = rng.integers(-9, 10, (m, n + 1 + p)).astype(float)
    shift, scale = rng.integers(-3, 4, n + 1 + p) * 1.0, 2.0 ** rng.integers(-1, 2, n + 1 + p)
    cells[:, n], shift[n], scale[n] = 1.0, 0.0, 1.0
    rows = Rows.of(LAYOUTS[x_layout](cells[:, :n]), LAYOUTS[y_layout](cells[:, n + 1 :]), None)
    scaling, shifted = ShiftScale(shift, scale), cells * scale - shift
    design, case = shifted[:, : n + 1], f"{n} features and {p} targets"

    def sums_of(columns):
        return np.column_stack([columns.T @ design, (columns**2).sum(axis=0)])

    found, count = passes.gram(rows, scaling, 2)
    assert count == m
    np.testing.assert_array_equal(np.tril(found), np.tril(sums_of(shifted)), case)

    parameters = rng.integers(-3, 4, (n + 1, p)).astype(float)
    expected = sums_of(shifted[:, n + 1 :] - design @ parameters)
    for gradient, filled in ((True, np.s_[:]), (False, np.s_[:, -1])):
        found, weight = passes.residual(rows, scaling, parameters, gradient, 2)
        assert weight == m
        np.testing.assert_array_equal(found[filled], expected[filled], case)


@pytest.mark.parametrize("x_layout", [name for name in LAYOUTS if name != "float32"])
@pytest.mark.parametrize("y_layout", [name for name in LAYOUTS if name != "columns"])
def test_every_place_of_the_constant_and_the_targets_in_a_register(rng, x_layout, y_layout):
    for n in range(1, 27):
        for p in (1, 2, 3, 6, 10):
            check_exact_sums(rng, n, p, x_layout, y_layout)


@pytest.mark.parametrize("strips", [1, 4])
@pytest.mark.parametrize("n", [1, 3, 6, 13, 32])
def test_many_tasks_and_folds_in_the_strips_of_either_maker(rng, monkeypatch, strips, n):
    monkeypatch.setattr(tuning, "strips", lambda *_: strips)
    for layout in "CF":
        check_exact_sums(rng, n, 1, layout, layout, m=150_001)


@pytest.mark.parametrize("layout", ["C", "F"])
@pytest.mark.parametrize("n", [301, 700, 2100])
def test_long_rows(rng, layout, n):
    check_exact_sums(rng, n, 1, layout, layout, m=530)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(
    ("m", "n"), [(99_000, 1), (99_000, 4), (40_000, 12), (20_000, 32), (9_000, 450)]
)
def test_repeated_values_round_well_within_what_the_solvers_assume(rng, order, m, n):
    """They are the worst case, since every addition rounds the same way."""
    for _ in range(max(1, 100 // n)):
        values = 1 + rng.random(n + 1)
        X, y = np.full((m, n), values[:n], order=order), np.full((m, 1), values[n])
        rows = Rows.of(X, y, None)
        found, _ = passes.gram(rows, ShiftScale.identity(rows), 1)
        errors = np.tril(found[:n, :n] / (m * np.outer(values[:n], values[:n])) - 1)
        assert np.abs(errors).max() < 2 / 3 * ROUNDINGS * 2.0**-53
