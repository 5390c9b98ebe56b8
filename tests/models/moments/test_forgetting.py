"""``factor * moments``, and streams that forget."""

import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastreg
from fastreg._linalg.direct.cholesky import Cholesky
from tests.oracle import Oracle


def problem(rng, m=40, n=3, targets=()):
    X = rng.normal(1, 1, (m, n))
    return X, X @ rng.normal(size=(n, *targets)) + rng.normal(size=(m, *targets))


def streamed(X, y, factor, total=0, **options):
    for at in range(len(X)):
        total = factor * total + fastreg.moments(X[at : at + 1], y[at : at + 1], **options)
    return total


def oracle_of(X, y, factor, **options):
    return Oracle(X, y, factor ** np.arange(len(X))[::-1], **options)


@pytest.fixture
def in_c_alone(monkeypatch):
    monkeypatch.setattr(Cholesky, "__init__", lambda *_: pytest.fail("It went to Python."))


@pytest.mark.parametrize("precision", ["auto", "double"])
@pytest.mark.parametrize("factor", [0.3, 7.0, 1e-40, 1e-290, 1e290])
def test_a_factor_multiplies_every_weight(backend, rng, factor, precision):
    (X, y), w = problem(rng, targets=(2,)), rng.random(40)
    found = factor * fastreg.moments(X, y, sample_weight=w, precision=precision, backend=backend)
    expected = fastreg.moments(X, y, sample_weight=factor * w)
    for name in ("n_rows", "weight", "x_mean", "y_mean", "centered_xx", "centered_xy", "y_ss"):
        assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-12)
    for alpha in (0, factor):
        assert Oracle(X, y, factor * w).errors(found.solve(alpha=alpha)).keep_promise()
    assert_allclose(*(own.solve_lasso(alpha=0.1).coef for own in (found, expected)), rtol=1e-9)


@pytest.mark.parametrize(
    "factor", [2, np.int8(2), np.float32(2), np.float64(2), np.array(2.0), Fraction(2)], ids=repr
)
def test_any_number_on_either_side(factor):
    chunk = fastreg.moments([0, 1, 2], [0, 1, 1])
    assert [(factor * chunk).weight, (chunk * factor).weight, chunk.weight] == [6, 6, 3]


@pytest.mark.parametrize("factor", [-1, -1e-300, np.nan, np.inf, np.float32("inf"), 10**400])
def test_a_factor_out_of_range(factor):
    with pytest.raises(ValueError, match="one finite number from 0 up"):
        factor * fastreg.moments([0, 1], [0, 1])


@pytest.mark.parametrize("factor", ["2", None, 1j, True, [0.5], np.ones(2)], ids=repr)
def test_a_factor_that_is_no_number(factor):
    with pytest.raises(TypeError, match="one finite number from 0 up"):
        fastreg.moments([0, 1], [0, 1]) * factor


def test_a_weight_beyond_float64_is_refused():
    with pytest.raises(ValueError, match="Pass a smaller one"):
        1e200 * (1e200 * fastreg.moments([0, 1], [0, 1]))


@pytest.mark.parametrize("factors", [[0], [1e-200, 1e-200]])
def test_no_weight_leaves_no_rows(rng, factors):
    X = pd.DataFrame({"x": rng.normal(size=20), "kind": pd.Categorical(list("ab" * 5 + "bc" * 5))})
    y = np.r_[np.nan, rng.normal(size=19)]
    empty, later = (fastreg.moments(X[at], y[at], missing="drop") for at in np.s_[:10, 10:])
    for factor in factors:
        empty *= factor
    assert (empty.n_rows, empty.n_dropped, empty.weight) == (0, 0, 0)
    with pytest.raises(ValueError, match="a factor has left no weight"):
        empty.solve()
    assert repr((0.5 * empty + later).solve().summary()) == repr(later.solve().summary())


def test_weights_come_back_from_the_edge_of_the_range(rng):
    X, y = problem(rng)
    total = first = fastreg.moments(X, y)
    for _ in range(1070):
        total = 0.5 * total
    assert total.weight == 40 * 2.0**-1070
    assert_allclose(total.solve().coef, first.solve().coef, rtol=1e-15)
    assert_array_equal((2.0**535 * total * 2.0**535).centered_xx, first.centered_xx)


@pytest.mark.parametrize("factor", [1e-20, 1e-150, 1e-320])
def test_new_rows_after_a_long_gap(rng, factor):
    X, y = problem(rng, 80)
    X[:40] += 1e6
    total = factor * fastreg.moments(X[:40], y[:40]) + fastreg.moments(X[40:], y[40:])
    assert Oracle(X, y, np.repeat([factor, 1], 40)).errors(total.solve()).keep_promise()


@pytest.mark.host_only
@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"alpha": [2.0, 0.0]}], ids=str)
def test_a_stream_has_every_digit(rng, in_c_alone, options):
    X, y = problem(rng, 200, 10, (2,))
    fit_intercept = options.get("fit_intercept", True)
    model = streamed(X, y, 0.5, fit_intercept=fit_intercept).solve(**options)
    assert max(oracle_of(X, y, 0.5, fit_intercept=fit_intercept).errors(model)[:3]) < 1e-15
    assert (model.n_rows, model.rank) == (200, 10)


@pytest.mark.host_only
def test_a_mean_that_wanders_far(rng, in_c_alone):
    X = rng.normal(size=(30_000, 3))
    X[:, 0] += np.geomspace(1, 1e12, len(X)).clip(max=1e11)
    X[:, 1] += np.cumsum(rng.normal(10, 100, len(X)))
    y = X @ [1.0, -2.0, 3.0] + rng.normal(size=len(X))
    model = streamed(X, y, 0.9).solve()
    assert max(oracle_of(X[-2000:], y[-2000:], 0.9).errors(model)[:3]) < 1e-14


@pytest.mark.host_only
@pytest.mark.parametrize("value", [0.0, 7.3])
def test_a_column_that_stops_varying_drops_out_and_returns(rng, value):
    X, y = problem(rng, 1700)
    X[50:1650, 1] = value
    total = streamed(X[:50], y[:50], 0.5)
    for stop in range(100, 1701, 50):
        total = streamed(X[stop - 50 : stop], y[stop - 50 : stop], 0.5, total)
        model = total.solve()
        if 500 <= stop < 1700:
            assert (model.rank, model.coef[1], total.x_mean[1]) == (2, 0, value)
        if not 100 < stop < 500:
            recent = np.s_[max(stop - 200, 0) : stop]
            assert oracle_of(X[recent], y[recent], 0.5).errors(model).keep_promise()


@pytest.mark.host_only
@pytest.mark.parametrize("unit", [1e-170, 1e-60, 1e170])
def test_small_units_are_not_taken_for_forgotten(rng, unit):
    X, y = problem(rng)
    X[:, 1] *= unit
    X[-20:, 1] = 0
    total = streamed(X[20:], y[20:], 0.5, fastreg.moments(X[:20], y[:20]))
    weights = 0.5 ** np.minimum(np.arange(40), 20)[::-1]
    assert Oracle(X, y, weights).errors(total.solve()).keep_promise()


@pytest.mark.host_only
@pytest.mark.parametrize("huge", [1e20, 1e70, 1e200])
def test_a_huge_row_is_forgotten(rng, request, huge):
    X, y = problem(rng, 1600)
    X[5], y[5] = huge, huge
    total = streamed(X[:6], y[:6], 0.5)
    request.getfixturevalue("in_c_alone")  # The scales that it needed must go too.
    model = streamed(X[6:], y[6:], 0.5, total).solve()
    assert oracle_of(X[-200:], y[-200:], 0.5).errors(model).keep_promise()


@pytest.mark.host_only
def test_the_errors_of_a_float64_chunk_are_forgotten(rng):
    X, y = problem(rng, 20_300)
    X[20_000:, 1] = X[20_000:, 0] + 1e-7 * X[20_000:, 1]
    first = fastreg.moments(X[:20_000], y[:20_000], precision="double")
    model = streamed(X[20_000:], y[20_000:], 0.5, first).solve()
    assert max(oracle_of(X[20_000:], y[20_000:], 0.5).errors(model)[:3]) < 1e-14


def kept(result, way, folder):
    if way == "file":
        result.save(folder / "kept.npz")
        return fastreg.load(folder / "kept.npz")
    return pickle.loads(pickle.dumps(result)) if way == "pickle" else result


@pytest.mark.parametrize("way", ["memory", "pickle", "file"])
@pytest.mark.parametrize("targets", [(), (2,)])
def test_inference_is_nan_with_a_note(rng, tmp_path, way, targets):
    (X, y), w = problem(rng, targets=targets), np.repeat([0.5, 1], 20)
    old, new = fastreg.moments(X[:20], y[:20]), fastreg.moments(X[20:], y[20:])
    model = kept((new + kept(0.5 * old, way, tmp_path)).solve(), way, tmp_path)
    weighted = fastreg.fit(X, y, sample_weight=w)

    for summary in (model.summary(), model.summary(X, y, cov="HC1")):
        for name in ("stderr", "pvalues", "cov", "sigma2", "fvalue", "aic", "r2_adj"):
            assert np.isnan(getattr(summary, name)).all()
        assert_allclose(summary.params, weighted.summary().params)
        assert_allclose(summary.r2, weighted.r2)
        for printed in (summary, summary.wald_test("x0"), summary.contrast({"x0": 1})):
            assert "forgetting is no precision weighting" in " ".join(repr(printed).split())

    with pytest.warns(RuntimeWarning, match="intervals are NaN"):
        ends = model.predict_interval(X)
    assert_array_equal(ends, np.full((2, *y.shape), np.nan), strict=True)

    with pytest.warns(RuntimeWarning, match="cooks_distance are NaN"):
        found = model.influence(X[15:], y[15:], sample_weight=w[15:])
    assert np.isnan([found.studentized, found.cooks_distance]).all()
    expected = weighted.influence(X, y, sample_weight=w)
    assert_allclose(found.loo_residuals, expected.loo_residuals[15:])
    assert_allclose(model.leverage(X, sample_weight=w), expected.leverage)


def test_a_factor_of_1_keeps_inference(rng):
    X, y = problem(rng)
    assert_allclose(streamed(X, y, 1.0).solve().summary().cov, fastreg.fit(X, y).summary().cov)


def test_a_summary_names_only_the_dependent_columns(rng):
    X, y = problem(rng)
    X[:, 2] = X[:, 1]
    lines = repr((0.5 * fastreg.moments(X, y)).solve().summary()).splitlines()
    marked = [line.split()[0] for line in lines if "not identified  " in line]
    assert marked == ["x1", "x2"]


@pytest.mark.parametrize("cell", [np.nan, np.inf])
def test_a_bad_cell_in_one_row_is_named(cell):
    with pytest.raises(ValueError, match="olumn 1"):
        fastreg.moments(np.array([[1.0, cell]]), np.ones(1))


def test_single_rows_of_nanoseconds_keep_their_digits(rng):
    t = 1_700_000_000_000_000_001 + 3 * np.arange(30)[:, None]
    y = rng.normal(size=30)
    assert oracle_of(t, y, 0.5).errors(streamed(t, y, 0.5).solve()).keep_promise()
