"""Data that other tools get wrong. Any warning fails these tests."""

import tracemalloc

import numpy as np
import pytest

import fastreg
from fastreg._native import fitting
from tests.oracle import Oracle


@pytest.fixture
def fit(backend):
    return lambda X, y, **options: fastreg.fit(X, y, backend=backend, **options)


def assert_model(model, coef, intercept, rank=None):
    np.testing.assert_allclose(model.coef, coef, rtol=1e-12, atol=1e-300)
    assert model.intercept == pytest.approx(intercept, rel=1e-12, abs=1e-14)
    assert model.rank == (len(coef) if rank is None else rank)


def assert_exact(model, X, y, **options):
    oracle = Oracle(X, y, **options)
    errors = oracle.errors(model)
    assert errors.keep_promise(), errors
    assert model.rank == oracle.rank()


def noisy(rng, m=200, n=3):
    X = rng.normal(size=(m, n))
    return X, X @ np.arange(1.0, n + 1) + 5 + rng.normal(size=m)


class TestUnitsAndOffsets:
    def test_mixed_scales(self, fit, rng):
        X = rng.normal(size=(50, 2)) * [1e8, 1e-8]
        assert_model(fit(X, X @ [1e-8, 1e8] + 5), [1e-8, 1e8], 5)

    def test_timestamps(self, fit):
        t = np.arange(20.0)
        model = fit(1.7e9 + t, 3 * t + 1)
        assert_model(model, [3], 1 - 5.1e9)
        np.testing.assert_allclose(model.predict(1.7e9 + t), 3 * t + 1, rtol=1e-14)

    @pytest.mark.parametrize("m", [20, 200_000])
    def test_nanoseconds_keep_their_low_digits(self, fit, m):
        t = np.arange(m)
        X = 1_700_000_000_123_456_789 + t
        model = fit(X, 3 * t + 1)
        assert_model(model, [3], 1 - 3 * int(X[0]))
        np.testing.assert_allclose(model.predict(X), 3 * t + 1, atol=1e-14 * m)

    def test_powers_of_years(self, fit):
        x = np.arange(2000.0, 2026)
        assert_model(fit(np.c_[x, x * x], (x - 2012) ** 2), [-4024, 1], 4048144)

    def test_float32_is_summed_in_float64(self, fit, rng):
        X = np.tile(rng.integers(2000, 2100, (100, 2)), (2000, 1)).astype("f4")
        model = fit(X, X @ np.float32([2, -1]) + 7)
        assert (*model.coef, model.intercept) == pytest.approx((2, -1, 7), rel=1e-10)

    def test_float32_dates_are_not_taken_for_a_constant(self, fit, rng):
        X = np.c_[20240100 + rng.integers(1, 32, 500), rng.normal(size=500)].astype("f4")
        y = X[:, 0].astype(float) - 20240100 + X[:, 1]
        assert_exact(fit(X, y), X, y)

    @pytest.mark.parametrize("x_scale", [1e-170, 1e170, [1e-170, 1, 1e170], 1e-305, 1e305])
    @pytest.mark.parametrize("fit_intercept", [True, False])
    def test_extreme_columns(self, fit, rng, x_scale, fit_intercept):
        X, y = noisy(rng)
        plain, model = (fit(x, y, fit_intercept=fit_intercept) for x in (X, X * x_scale))
        assert_model(model, plain.coef / x_scale, plain.intercept)
        assert model.score(X * x_scale, y) == pytest.approx(plain.r2, rel=1e-12)

    @pytest.mark.parametrize("scale", [1e-170, 1e170])
    def test_extreme_targets_keep_r2(self, fit, rng, scale):
        X, y = noisy(rng)
        plain, model = fit(X, y), fit(X, y * scale)
        np.testing.assert_allclose(model.coef / scale, plain.coef, rtol=1e-12)
        assert (model.r2, model.score(X, y * scale)) == pytest.approx((plain.r2,) * 2, rel=1e-12)

    def test_coefficients_beyond_float64_are_refused(self, fit, rng):
        X, y = noisy(rng)
        with pytest.raises(ValueError, match="too large for float64"):
            fit(X * 1e-200, y * 1e200)
        with pytest.raises(ValueError, match="too small for float64"):
            fit(X * 1e160, y * 1e-160)


class TestUnevenRows:
    @pytest.mark.parametrize("orders", [8, 30, 150])
    def test_weights_over_many_orders(self, fit, rng, orders):
        X, y = noisy(rng)
        weights = 10 ** rng.uniform(-orders, orders, len(X))
        assert_exact(fit(X, y, sample_weight=weights), X, y, sample_weight=weights)

    @pytest.mark.parametrize("scale", [1e-300, 1e300])
    def test_only_the_ratios_of_weights_matter(self, fit, rng, scale):
        (X, y), weights = noisy(rng), rng.random(200)
        plain = fit(X, y, sample_weight=weights)
        assert_model(fit(X, y, sample_weight=weights * scale), plain.coef, plain.intercept)

    @pytest.mark.parametrize(("dtype", "size"), [("f4", 1e9), ("f8", 1e9), ("f8", 1e20)])
    @pytest.mark.parametrize(("m", "row"), [(200, 0), (5000, 77)])
    @pytest.mark.parametrize("y_too", [False, True])
    def test_one_huge_row(self, fit, rng, dtype, size, m, row, y_too):
        X, y = noisy(rng, m)
        X[row] *= size
        y[row] *= size if y_too else 1
        X = X.astype(dtype)
        assert_exact(fit(X, y), X, y)

    @pytest.mark.parametrize(("dtype", "size"), [("f4", 1e9), ("f8", 1e20)])
    def test_a_huge_row_does_not_hide_rare_dummies(self, fit, dtype, size):
        X = np.zeros((20_000, 2), dtype)
        X[5::2001, 0] = X[7::2003, 1] = 1
        y, X[3] = X @ [2.0, -3], size
        assert_exact(fit(X, y), X, y)


class TestDegenerateFits:
    @pytest.mark.parametrize("precision", ["auto", "extended"])
    def test_exact_zeros_are_zero(self, fit, rng, precision):
        for m in range(4, 30):
            X = rng.integers(-20, 20, (m, 3))
            model = fit(X, X @ [2, 0, -3], precision=precision)
            assert (*model.coef, model.intercept, model.rss) == (2, 0, -3, 0, 0)

    @pytest.mark.parametrize(("x", "r2"), [([1, 2, 3], 0), ([1, 1, 1], 1)])
    def test_constant_y_without_an_intercept(self, fit, x, r2):
        model = fit(x, [5, 5, 5], fit_intercept=False)
        assert model.r2 == model.score(x, [5, 5, 5]) == r2

    @pytest.mark.parametrize("m", [10, 100_000])
    def test_perfect_fit(self, fit, rng, m):
        X = rng.integers(-9, 9, (m, 3))
        model = fit(X, X @ [1, 2, 3] + 4)
        assert_model(model, [1, 2, 3], 4)
        assert 0 <= model.rss < 1e-28 * m
        assert model.r2 == 1

    @pytest.mark.parametrize("value", [0.0, 0.1, 1e200])
    def test_constant_y(self, fit, rng, value):
        X, y = rng.normal(size=(30, 2)), np.full(30, value)
        model = fit(X, y)
        assert_model(model, [0, 0], value)
        assert (model.rss, model.r2, model.score(X, y)) == (0, 1, 1)

    @pytest.mark.parametrize("n", [1, 3, 30])
    def test_single_row(self, fit, n):
        X = np.full((1, n), 2.0)
        assert_model(fit(X, [6.0]), np.zeros(n), 6, rank=0)
        assert_model(fit(X, [6.0], fit_intercept=False), np.full(n, 3 / n), 0, rank=1)


class TestRank:
    def test_collinear_up_to_rounding(self, fit, rng):
        x = rng.random(200)
        y = 4 * x + rng.normal(size=200) * 0.1
        model = fit(np.c_[x, x + 1000], y)
        assert model.rank == 1
        np.testing.assert_allclose(model.coef, fit(x, y).coef[0] / 2, rtol=1e-10)

    def test_a_coarse_column_does_not_excuse_those_that_lean_on_it(self, fit, rng):
        x, small = rng.normal(size=(2, 300))
        X = np.c_[x + 1e9, x, x + 1e-8 * small]
        assert fit(X, x + small).rank == 2

    @pytest.mark.parametrize("m", [12, 120_000])
    @pytest.mark.parametrize("dtype", ["f8", "f4", "?"])
    def test_all_dummies_kept(self, fit, m, dtype):
        g = np.arange(m) % 3
        model = fit(np.eye(3, dtype=dtype)[g], np.array([1.0, 2, 6])[g])
        assert_model(model, [-2, -1, 3], 3, rank=2)
        assert "2 of 3; constant or dependent columns: x0, x1, x2" in repr(model)

    def test_dummies_need_no_extended_sums(self, fit, rng):
        X, y = noisy(rng, 20_000, 20)
        X[:, :5], X[:, 5:8] = (np.eye(k)[rng.integers(k, size=len(X))] for k in (5, 3))
        model = fit(X, y)
        assert model.solver.startswith("cholesky")
        assert_exact(model, X, y)

    @pytest.mark.parametrize("value", [0.0, 0.1, 1e9])
    def test_constant_column(self, fit, rng, value):
        X, y = noisy(rng)
        plain, model = fit(X, y), fit(np.insert(X, 1, value, axis=1), y)
        assert_model(model, np.insert(plain.coef, 1, 0), plain.intercept, rank=3)
        assert "columns: x1\n" in repr(model)

    def test_a_tiny_column_takes_no_share_of_a_dependence_of_others(self, fit, rng):
        a, b, c = rng.normal(size=(3, 100))
        model = fit(np.c_[a, b, a + b, c * 1e-12], 3 * a + c)
        np.testing.assert_allclose(model.coef, [2, -1, 1, 1e12], rtol=1e-10)

    def test_rank_tol_sees_rounding_that_the_dtype_does_not_show(self, fit, rng):
        X, y = noisy(rng, n=2)
        X = np.c_[X, X.sum(axis=1)].round(6)
        assert (fit(X, y).rank, fit(X, y, rank_tol=1e-5).rank) == (3, 2)
        assert np.abs(fit(X, y, rank_tol=1e-5).coef).max() < 2

    def test_ridge_drops_no_column_but_reports_the_rank(self, fit, rng):
        X, y = noisy(rng, 3000)
        X[:, 2] = 2 * X[:, 0]
        assert_exact(fit(X, y, alpha=1e-6), X, y)


class TestMoreFeaturesThanRows:
    def test_shortest_solution(self, fit):
        model = fit([[1, 0, 1], [0, 1, 1]], [1, 1], fit_intercept=False)
        assert_model(model, [1 / 3, 1 / 3, 2 / 3], 0, rank=2)

    @pytest.mark.parametrize("alpha", [0.0, 3.0, [0.0, 1e-3]])
    @pytest.mark.parametrize("fit_intercept", [True, False])
    @pytest.mark.parametrize("kind", ["plain", "offset", "scales", "repeated row", "weights", "f2"])
    def test_against_the_oracle(self, fit, rng, alpha, fit_intercept, kind):
        X, y = rng.integers(-99, 99, (5, 22)).astype(float), rng.normal(size=(5, 2))
        options = {"fit_intercept": fit_intercept}
        if kind == "offset":
            X += 1e7
        elif kind == "scales":
            X *= 2.0 ** rng.integers(-40, 40, 22)
        elif kind == "repeated row":
            X[4] = X[0]
        elif kind == "weights":
            options["sample_weight"], X[1], y[1] = np.array([1, 0, 1e3, 2, 0.5]), np.nan, np.inf
        elif kind == "f2":
            X = X.astype("f2")
        model = fit(X, y, alpha=alpha, **options)
        assert Oracle(*map(np.nan_to_num, (X, y)), **options).errors(model).keep_promise()

    def test_repeated_rows_stay_in_the_dual_form(self, fit, rng, monkeypatch):
        monkeypatch.setattr(fitting, "fit_any_rank", lambda *_: None)  # As for a larger X.
        X, y, w = rng.integers(9, size=(6, 25)), 1e9 + rng.normal(size=6), rng.random(6)
        X[[2, 5]] = X[0]
        model = fit(X, y, sample_weight=w)
        assert model.solver.startswith("dual")
        assert_exact(model, X, y, sample_weight=w)

    def test_ridge_keeps_what_float32_rounding_put_in(self, fit, rng):
        X = (1000 + rng.normal(size=(6, 2)) @ rng.normal(size=(2, 22))).astype("f4")
        X[:, 0] *= 1e6
        y = rng.normal(size=6)
        assert Oracle(X, y).errors(fit(X, y, alpha=1e-3)).keep_promise()

    @pytest.mark.parametrize("alpha", [0.0, 1e4])
    @pytest.mark.host_only
    def test_no_square_matrix_of_features_is_formed(self, fit, rng, alpha):
        X, y = rng.normal(size=(50, 100_000)), rng.normal(size=50)
        fit(X[:, :200], y)  # Loading the kernels takes memory too.
        tracemalloc.start()
        model = fit(X, y, alpha=alpha)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < X.nbytes
        centred = X - X.mean(axis=0)
        dual = np.linalg.solve(centred @ centred.T + 1 + alpha * np.eye(50), y - y.mean())
        np.testing.assert_allclose(model.coef, dual @ centred, atol=1e-16)
        assert (model.rank, model.solver) == (49, "dual cholesky")


class TestSteps:
    @staticmethod
    def conditioned(rng, condition, m=3000, n=6):
        left, right = (np.linalg.qr(rng.normal(size=(side, n)))[0] for side in (m, n))
        X = left * np.geomspace(1, 1 / condition, n) @ right
        return X, X @ np.ones(n) + 1e-2 * rng.normal(size=m)

    @pytest.mark.parametrize(
        ("condition", "solver"),
        [(10, "cholesky"), (1e4, "cholesky + refinement"), (1e9, "extended")],
    )
    def test_auto_climbs_only_as_far_as_it_must(self, fit, rng, condition, solver):
        X, y = self.conditioned(rng, condition)
        model = fit(X, y)
        assert model.solver == solver
        assert 0.2 < model.condition / Oracle(X, y).condition() < 5
        assert_exact(model, X, y)

    def test_extended_can_be_pinned(self, fit, rng):
        assert fit(*noisy(rng, 3000), precision="extended").solver == "extended"

    def test_double_warns_of_no_more_digits_than_it_has(self, fit, rng):
        X, y = self.conditioned(rng, 1e4)
        with pytest.warns(fastreg.AccuracyWarning, match="precision='auto'") as caught:
            model = fit(X, y, precision="double")
        digits = int(str(caught[0].message).split("vouch for ")[1].split()[0])
        assert 3 <= digits <= -np.log10(Oracle(X, y).errors(model).coef)
        assert (model.solver, caught[0].filename) == ("cholesky", __file__)

    def test_a_penalty_too_small_to_resolve_warns_and_gives_its_limit(self, fit, rng):
        x, y = rng.normal(size=(2, 100))
        with pytest.warns(fastreg.AccuracyWarning, match="larger rank_tol or alpha"):
            model = fit(np.c_[x, x], y, alpha=1e-60)
        np.testing.assert_allclose(model.coef, fit(x, y).coef[0] / 2, rtol=1e-12)
