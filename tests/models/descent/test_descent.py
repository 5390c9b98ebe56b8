"""`fit_gd`. Most tests run on the moments and on the rows, on each backend."""

import pickle
import re
import sys
import tracemalloc

import matplotlib.pyplot as plt
import numpy as np
import pytest

import fastreg
from fastreg._models.descent import run
from tests.layouts import LAYOUTS

plt.switch_backend("agg")


@pytest.fixture(params=["moments", "rows"])
def fit_gd(request, backend, monkeypatch):
    monkeypatch.setattr(run, "_moments_are_cheaper", lambda *_: request.param == "moments")
    return lambda X, y, **options: fastreg.fit_gd(X, y, backend=backend, **options)


@pytest.fixture
def data(rng):
    X = rng.normal(0.5, 1.0, (400, 4))
    return X, X @ rng.normal(size=(4, 2)) + rng.normal(size=(400, 2)) + 3


def textbook(X, y, w, rate, alpha, steps, fit_intercept):
    W, b, losses = np.zeros((X.shape[1], y.shape[1])), np.zeros(y.shape[1]), []
    for _ in range(steps):
        errors = (X @ W + b - y) * w[:, None]
        W = W - rate * 2 * (X.T @ errors + alpha * W) / w.sum()
        b = b - rate * 2 * errors.sum(axis=0) / w.sum() * fit_intercept
        losses.append(((w @ (X @ W + b - y) ** 2).sum() + (alpha * W**2).sum()) / w.sum())
    return W, b, losses


def assert_same_model(model, other, rtol):
    np.testing.assert_allclose(model.coef, other.coef, rtol=rtol)
    np.testing.assert_allclose(model.intercept, other.intercept, rtol=rtol)


class TestFixedRate:
    @pytest.mark.parametrize("alpha", [0.0, np.array([30.0, 2.0])])
    @pytest.mark.parametrize("fit_intercept", [True, False])
    @pytest.mark.parametrize("steps", [1, 25])
    def test_iterates_are_the_textbook_ones(self, fit_gd, rng, data, alpha, fit_intercept, steps):
        w = rng.random(400)
        options = {"alpha": alpha, "fit_intercept": fit_intercept, "sample_weight": w}
        model = fit_gd(*data, learning_rate=0.05, init="zeros", max_iter=steps, tol=0, **options)
        expected = textbook(*data, w, 0.05, alpha, steps, fit_intercept)
        for found, value in zip((model.coef, model.intercept, model.losses), expected, strict=True):
            np.testing.assert_allclose(found, value, rtol=1e-12)
        assert (model.n_iter, model.learning_rate, model.converged) == (steps, 0.05, False)

    @pytest.mark.parametrize("fit_intercept", [True, False])
    def test_so_are_those_of_minibatches(self, fit_gd, fit_intercept):
        """All rows are alike, so each of the 3 batches has the gradient of the whole."""
        X, y = np.tile([1.0, -2.0], (12, 1)), np.full((12, 1), 3.0)
        options = {"alpha": 5, "fit_intercept": fit_intercept, "init": "zeros", "tol": 0}
        model = fit_gd(X, y, learning_rate=0.01, batch_size=5, max_iter=4, **options)
        W, b, losses = textbook(X, y, np.ones(12), 0.01, 5, 12, fit_intercept)
        np.testing.assert_allclose([*model.coef, model.intercept], [*W, b], rtol=1e-12)
        np.testing.assert_allclose(model.losses, losses[2::3], rtol=1e-12)

    def test_an_earlier_fit_is_continued(self, fit_gd, data):
        options = {"learning_rate": 0.02, "alpha": 3, "tol": 0}
        first = fit_gd(*data, max_iter=7, **options)
        whole = fit_gd(*data, max_iter=12, **options)
        assert_same_model(fit_gd(*data, max_iter=5, init=first, **options), whole, 1e-12)

    def test_it_stops_near_the_minimiser(self, fit_gd, data):
        model = fit_gd(*data, learning_rate=0.2, alpha=10)
        assert model.converged
        assert model.n_iter < 500
        assert_same_model(model, fastreg.fit(*data, alpha=10), 1e-6)

    def test_weights_count_in_batches_of_one(self, fit_gd, rng):
        x, y, w = rng.normal(size=2000), np.arange(2000) % 2, 1 + 8 * (np.arange(2000) % 2)
        model = fit_gd(x, y, sample_weight=w, learning_rate=1e-3, batch_size=1, max_iter=5, tol=0)
        assert model.intercept == pytest.approx(0.9, abs=0.03)

    @pytest.mark.parametrize("batch_size", [None, 1, 16])
    @pytest.mark.parametrize("rate", [0.1, 1e300])
    @pytest.mark.slow_to_emulate
    def test_divergence_suggests_a_stable_rate(self, fit_gd, rng, batch_size, rate):
        X = np.c_[np.arange(100.0, 200), rng.normal(size=100)]
        y, options = X @ [2, 1] + 1, {"batch_size": batch_size, "max_iter": 100, "tol": 0}
        with pytest.raises(ValueError, match=re.escape(f"learning_rate={rate:g} is too")) as error:
            fit_gd(X, y, learning_rate=rate, **options)
        stable = float(re.search(r"=(\S+) is stable", str(error.value))[1])
        assert fit_gd(X, y, learning_rate=stable, **options).losses[-1] < 1e-3 * y.var()
        with pytest.raises(ValueError, match="diverged"):
            fit_gd(X, y, learning_rate=20 * stable, **options)

    def test_a_stable_rate_does_not_diverge_from_huge_coefficients(self, fit_gd, rng):
        x, z = rng.normal(size=(2, 200))
        X = np.c_[x, x + 1e-5 * z]
        model = fit_gd(X, z, init=fastreg.fit(X, z), learning_rate=0.1, max_iter=100, tol=0)
        assert model.loss(X, z) < 1e-9

    def test_slow_divergence_of_minibatches_is_caught(self, fit_gd):
        x, options = np.tile([-1.0, 1.0], 100), {"batch_size": 100, "max_iter": 15, "tol": 0}
        with pytest.raises(ValueError, match="diverged"):
            fit_gd(x, x + 1000, learning_rate=1.02, **options)

    def test_a_heavy_row_diverges_at_a_rate_that_suits_the_whole(self, fit_gd, rng):
        x, y, w = rng.choice([-1, 1], 200), rng.normal(size=200), np.r_[1e4, np.ones(199)]
        options = {"batch_size": 1, "sample_weight": w, "max_iter": 5, "tol": 0}
        with pytest.raises(ValueError, match=r"learning_rate=0\.001 is stable"):
            fit_gd(x, y, learning_rate=0.02, **options)

    def test_the_suggested_rate_follows_the_units_without_an_intercept(self, fit_gd):
        with pytest.raises(ValueError, match=r"learning_rate=1e\+07 is stable"):
            fit_gd([2e-4, -2e-4], [1, 2], fit_intercept=False, learning_rate=1e9)

    def test_starts(self, fit_gd, data):
        def start(**options):
            return fit_gd(*data, learning_rate=1e-300, max_iter=1, tol=0, **options)

        assert 1e-5 < np.abs(start().coef).min() < np.abs(start().coef).max() < 0.1
        assert np.all(start().coef != start(seed=1).coef)
        earlier = fastreg.fit(*data)
        model = start(init=earlier, fit_intercept=False)
        np.testing.assert_allclose(model.predict(data[0]), data[0] @ earlier.coef)

    @pytest.mark.slow_to_emulate
    def test_a_batch_of_all_rows_is_a_full_batch(self, fit_gd, data):
        whole, batched = (fit_gd(*data, learning_rate=0.02, batch_size=b) for b in (None, 400))
        np.testing.assert_array_equal(batched.losses, whole.losses)

    def test_divergence_starts_right_at_the_limit(self, fit_gd):
        x, options = np.array([-1.0, 1.0]), {"max_iter": 50, "tol": 0}
        assert np.all(np.diff(fit_gd(x, 2 * x, learning_rate=0.999, **options).losses) < 0)
        with pytest.raises(ValueError, match="diverged"):
            fit_gd(x, 2 * x, learning_rate=1.001, **options)


@pytest.mark.parametrize("batch_size", [None, 1, 32])
class TestAutomatic:
    def test_unscaled_data(self, fit_gd, batch_size):
        x = np.arange(100.0, 200)
        model = fit_gd(x, 2 * x + 1, batch_size=batch_size)
        assert (*model.coef, model.intercept) == pytest.approx((2, 1), rel=1e-9)
        assert model.converged

    @pytest.mark.parametrize("alpha", [0.0, [0.0, 50.0]])
    @pytest.mark.parametrize("fit_intercept", [True, False])
    @pytest.mark.parametrize("scales", [[1, 1e-3, 1e5, 7], [1e-170, 1, 1e170, 1]])
    @pytest.mark.slow_to_emulate(
        unless={"fit_gd": ["rows"], "batch_size": [None, 32], "scales": [[1e-170, 1, 1e170, 1]]}
    )
    def test_reaches_fit(self, fit_gd, rng, data, batch_size, alpha, fit_intercept, scales):
        X, y = data[0] * scales, data[1]
        options = {"alpha": alpha, "fit_intercept": fit_intercept, "sample_weight": rng.random(400)}
        model = fit_gd(X, y, batch_size=batch_size, **options)
        exact = fastreg.fit(X, y, **options)
        np.testing.assert_allclose(
            model.coef * np.c_[scales], exact.coef * np.c_[scales], atol=1e-5
        )
        np.testing.assert_allclose(model.predict(X), exact.predict(X), atol=1e-4)
        assert model.converged
        assert (np.diff(model.losses) <= 0).all()

    def test_timestamps(self, fit_gd, rng, batch_size):
        t, other = np.arange(500), rng.integers(99, size=500)
        X, y = np.c_[1_700_000_000_123_456_789 + t, other], 3 * t - other
        model = fit_gd(X, y, batch_size=batch_size)
        np.testing.assert_allclose(model.predict(X), y, atol=1e-3)

    @pytest.mark.parametrize("kind", ["heavy tails", "heavy weights", "rare dummy"])
    @pytest.mark.slow_to_emulate
    def test_uneven_rows(self, fit_gd, rng, batch_size, kind):
        X, w = rng.normal(size=(5000, 20)), np.ones(5000)
        y = X.sum(axis=1) + rng.normal(size=5000)
        if kind == "heavy tails":
            X = np.exp(3 * X)
        elif kind == "heavy weights":
            w = np.exp(3 * rng.normal(size=5000))
        else:
            X[:, 0] = np.arange(5000) == 7
        model = fit_gd(X, y, sample_weight=w, batch_size=batch_size)
        least = fastreg.fit(X, y, sample_weight=w).rss / w.sum()
        assert model.loss(X, y, sample_weight=w) == pytest.approx(least, rel=1e-9)

    @pytest.mark.parametrize("max_iter", [None, 300])
    @pytest.mark.slow_to_emulate
    def test_dependent_columns_reach_the_least_loss(self, fit_gd, rng, batch_size, max_iter):
        X = np.c_[np.eye(4)[rng.integers(4, size=200)], rng.normal(size=200), np.full(200, 7)]
        y = rng.normal(size=200)
        model = fit_gd(X, y, batch_size=batch_size, max_iter=max_iter, tol=max_iter and 0)
        assert model.loss(X, y) == pytest.approx(fastreg.fit(X, y).loss(X, y), rel=1e-10)
        assert model.converged
        assert np.abs(model.coef).max() < 1
        assert model.n_iter == max_iter or max_iter is None

    @pytest.mark.slow_to_emulate(unless={"batch_size": [None]})
    def test_wide_ridge_on_columns_of_many_scales(self, fit_gd, rng, batch_size):
        X, y = rng.normal(size=(40, 300)) * 10 ** rng.uniform(-2, 2, 300), rng.normal(size=40)
        exact = fastreg.fit(X, y, alpha=1).coef
        model = fit_gd(X, y, alpha=1, batch_size=batch_size)
        np.testing.assert_allclose(model.coef, exact, atol=1e-4 * np.abs(exact).max())

    @pytest.mark.parametrize("decades", [(5, 5), (0, 6)])
    @pytest.mark.parametrize("from_other_data", [False, True])
    @pytest.mark.slow_to_emulate(unless={"batch_size": [None]})
    def test_wide_ridge_with_a_weak_penalty(
        self, fit_gd, rng, batch_size, decades, from_other_data
    ):
        X, other = rng.normal(size=(2, 40, 300)) * 10 ** rng.uniform(*decades, 300)
        y = rng.normal(size=40)
        init = fastreg.fit(other, y) if from_other_data else "random"
        exact = fastreg.fit(X, y, alpha=0.01).coef
        model = fit_gd(X, y, alpha=0.01, batch_size=batch_size, init=init)
        np.testing.assert_allclose(model.coef, exact, atol=1e-5 * np.abs(exact).max())

    def test_losses_stay_right_after_a_start_far_away(self, fit_gd, data, batch_size):
        X, y = data
        model = fit_gd(X, y, batch_size=batch_size, init=fastreg.fit(X, 1e9 * y), tol=1e-4)
        assert model.losses[-1] == pytest.approx(model.loss(X, y), rel=1e-6)

    @pytest.mark.parametrize("rows", [1, 50])
    def test_constant_y(self, fit_gd, rng, batch_size, rows):
        model = fit_gd(rng.normal(size=(rows, 2)), np.full(rows, 4.0), batch_size=batch_size)
        assert (*model.coef, model.intercept, *model.losses) == (0, 0, 4, 0)

    def test_rows_of_weight_0_are_absent(self, fit_gd, data, batch_size):
        X, y = (np.insert(array, [0, 9, 9], np.nan, axis=0) for array in data)
        options = {"batch_size": batch_size, "max_iter": 2, "tol": 0}
        model = fit_gd(X, y, sample_weight=np.isfinite(X[:, 0]), **options)
        assert_same_model(model, fit_gd(*data, **options), 1e-10)


def test_an_epoch_of_minibatches_gains_far_more_than_a_step(fit_gd, rng):
    X = rng.normal(size=(4000, 20)) + rng.normal(size=(4000, 1))
    y = X @ rng.normal(size=20)
    step, epoch = (fit_gd(X, y, batch_size=size, max_iter=1, tol=0) for size in (None, 16))
    assert epoch.losses[0] < 0.1 * step.losses[0]


def test_the_automatic_rate_is_that_of_the_first_step(fit_gd, rng):
    x = rng.normal(size=50)
    assert fit_gd(np.c_[x, 9 * x], x, init="zeros").learning_rate == pytest.approx(0.25)


def test_a_weak_penalty_decides_among_dependent_columns(rng):
    a, b = rng.normal(5e4, 2e4, (2, 2000)).round()
    X, y = np.c_[a, b, a + b], (2 * a - b) / 1e4 + rng.normal(size=2000)
    assert_same_model(fastreg.fit_gd(X, y, alpha=1), fastreg.fit(X, y, alpha=1), 1e-7)


@pytest.mark.parametrize("name", ["winequality-red.csv", "prostate.data"])
@pytest.mark.slow_to_emulate
def test_raw_published_data_to_4_digits(reference_data, fit_gd, name):
    is_wine = name.startswith("wine")
    table = np.loadtxt(reference_data / name, delimiter=";" if is_wine else None, skiprows=1)
    X, y = (table[:, :-1], table[:, -1]) if is_wine else (table[:, 1:9], table[:, 9])
    assert_same_model(fit_gd(X, y), fastreg.fit(X, y), 1e-5)


@pytest.mark.parametrize("rate", ["auto", 0.01])
@pytest.mark.slow_to_emulate
def test_sorted_rows_converge_as_well_as_shuffled_ones(backend, rng, rate):
    X = rng.normal(size=(20_000, 10))
    y = X.sum(axis=1) + 3 * rng.normal(size=20_000)
    options = {"learning_rate": rate, "batch_size": 32, "max_iter": 2, "tol": 0, "backend": backend}
    least = fastreg.fit(X, y).loss(X, y)

    def excess(rows):
        runs = (fastreg.fit_gd(X[rows], y[rows], seed=seed, **options) for seed in range(12))
        return np.mean([model.losses[-1] - least for model in runs])

    assert excess(np.argsort(y)) < 2 * excess(np.arange(20_000)) < 0.02 * least


@pytest.mark.parametrize("rate", ["auto", 0.01])
def test_the_seed_alone_decides_the_bits(rng, rate):
    X, y = rng.normal(size=(50_000, 9)), rng.normal(size=50_000)

    def bits(**options):
        model = fastreg.fit_gd(
            X, y, learning_rate=rate, batch_size=64, max_iter=2, tol=0, **options
        )
        return model.coef.tobytes()

    assert bits(threads=1) == bits(threads=3, seed=0) != bits(seed=1)


@pytest.mark.parametrize(("dtype", "layout"), [("f2", "C"), (">f8", "F"), ("i1", "strided")])
@pytest.mark.slow_to_emulate(unless={"fit_gd": ["rows"]})
def test_any_dtype_and_layout_takes_the_same_steps(fit_gd, rng, dtype, layout):
    X, y = rng.integers(-3, 4, (30_000, 40)), rng.normal(size=30_000)
    options = {"learning_rate": 1e-3, "batch_size": 777, "max_iter": 1, "tol": 0, "init": "zeros"}
    model = fit_gd(LAYOUTS[layout](X.astype(dtype)), y, **options)
    assert_same_model(model, fit_gd(X * 1.0, y, **options), 1e-9)


@pytest.mark.slow_to_emulate
class TestStopping:
    @pytest.mark.parametrize("options", [{}, {"batch_size": 50}, {"learning_rate": 0.01}])
    def test_stopping_short_warns(self, fit_gd, data, options):
        with pytest.warns(fastreg.ConvergenceWarning, match="After 1 .*max_iter") as caught:
            model = fit_gd(*data, max_iter=1, **options)
        assert (model.converged, model.n_iter, caught[0].filename) == (False, 1, __file__)

    def test_slow_is_not_converged(self, fit_gd, rng):
        """The slope dies within a few steps, while the coefficients are still far off."""
        x, other = rng.normal(size=(2, 200))
        X = np.c_[x, x + 1e-4 * other]
        with pytest.warns(fastreg.ConvergenceWarning):
            model = fit_gd(X, X @ [3, -1], learning_rate=0.2, max_iter=200, tol=1e-3)
        assert model.losses[-1] < 1e-7
        assert not model.converged

    @pytest.mark.parametrize("tol", [1e-2, 1e-5])
    def test_tol_is_the_distance_that_is_left(self, fit_gd, data, tol):
        X, y = data[0], data[1][:, 0]
        model, exact = fit_gd(X, y, learning_rate=0.05, tol=tol), fastreg.fit(X, y)
        gap = np.r_[(model.coef - exact.coef) * X.std(axis=0), np.mean(y - model.predict(X))]
        assert tol / 100 < np.linalg.norm(gap) / np.linalg.norm(model.coef * X.std(axis=0)) <= tol

    def test_a_minimiser_that_rounding_hides_is_not_claimed(self, fit_gd, rng):
        x, other = rng.normal(size=(2, 200))
        with pytest.warns(fastreg.ConvergenceWarning, match="Rounding errors"):
            assert not fit_gd(np.c_[x, x + 1e-9 * other], other).converged

    @pytest.mark.filterwarnings("ignore::fastreg.ConvergenceWarning")
    @pytest.mark.parametrize(("gap", "alpha"), [*((10.0**-k, 0) for k in range(2, 12)), (0, 1e-9)])
    @pytest.mark.parametrize("n", [3, 30])
    def test_converged_means_near_however_flat_the_valley(self, fit_gd, rng, gap, alpha, n):
        X = rng.normal(size=(200, n))
        X[:, 1] = 2 * X[:, 0] + gap * X[:, 1]
        y = X @ np.r_[3, -1, np.ones(n - 2)]
        model, exact = fit_gd(X, y, alpha=alpha), fastreg.fit(X, y, alpha=alpha)
        if model.converged or gap >= 1e-3:
            assert model.converged
            assert np.linalg.norm(model.coef - exact.coef) < 2e-5 * np.linalg.norm(exact.coef)

    def test_a_start_at_the_minimiser_stays(self, fit_gd, data):
        exact = fastreg.fit(*data)
        model = fit_gd(*data, init=exact)
        assert_same_model(model, exact, 1e-12)
        assert (model.n_iter, model.converged) == (1, True)

    @pytest.mark.parametrize("batch_size", [None, 50])
    def test_the_callback_sees_each_loss_and_can_stop(self, data, batch_size):
        seen = []

        def callback(step, loss):
            assert np.geterr()["over"] == "warn"
            seen.append((step, loss))
            return step == 3

        model = fastreg.fit_gd(*data, learning_rate=0.01, batch_size=batch_size, callback=callback)
        assert seen == list(zip([1, 2, 3], model.losses, strict=True))
        assert model.losses[-1] == pytest.approx(model.loss(*data), rel=1e-12)
        assert not model.converged


class TestResult:
    @pytest.mark.parametrize("shape", [(9,), (9, 1)])
    def test_it_follows_the_shape_of_y_and_pickles(self, rng, shape):
        X, y = rng.normal(size=(9, 2)), rng.normal(size=shape)
        model = pickle.loads(pickle.dumps(fastreg.fit_gd(X, y)))
        assert (model.predict(X).shape, np.shape(model.intercept)) == (shape, shape[1:])
        assert model.score(X, y) == pytest.approx(fastreg.fit(X, y).r2)
        assert "converged after 2 steps" in repr(model)
        with pytest.raises(ValueError, match="read-only"):
            model.losses[0] = 0

    def test_plot(self, data):
        model = fastreg.fit_gd(*data, learning_rate=0.01, batch_size=50, max_iter=9, tol=0)
        ax = model.plot()
        np.testing.assert_array_equal(ax.lines[0].get_data(), [range(1, 10), model.losses])
        assert (ax.get_xlabel(), ax.get_ylabel()) == ("epoch", "loss")
        assert ax.get_yscale() == "linear"
        steep = fastreg.fit_gd(data[0], data[0].sum(axis=1))
        assert steep.plot(ax, label="again") is ax
        assert ax.get_yscale() == "log"
        plt.close(ax.figure)

    def test_progress(self, data, capsys, monkeypatch):
        fastreg.fit_gd(*data, max_iter=7, tol=0)
        assert capsys.readouterr().err == ""
        fastreg.fit_gd(*data, max_iter=7, tol=0, progress=True)
        assert re.search("7/7.*loss=", capsys.readouterr().err)
        monkeypatch.setitem(sys.modules, "tqdm.auto", None)
        with pytest.raises(ImportError, match="pip install tqdm"):
            fastreg.fit_gd(*data, progress=True)


@pytest.mark.parametrize("dtype", ["f4", "f2"])
@pytest.mark.parametrize("batch_size", [None, 16])
@pytest.mark.host_only
def test_wide_data_needs_no_gram_matrix_and_no_copy(rng, dtype, batch_size):
    X, y = rng.random((600, 50_000), "f4").astype(dtype), rng.normal(size=600)
    options = {"batch_size": batch_size, "max_iter": 2, "tol": 0, "threads": 16}
    fastreg.fit_gd(X[:40], y[:40], **options)  # Loading the kernels takes memory too.
    tracemalloc.start()
    model = fastreg.fit_gd(X, y, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6
    assert model.loss(X, y) == pytest.approx(model.losses[-1])
    assert model.losses[-1] < 0.1 * y.var()


@pytest.mark.parametrize("place", [(3, 700), (0, 0)])
def test_a_bad_cell_is_named_by_its_place_in_the_whole(fit_gd, place):
    X = np.ones((5, 900))
    X[place] = np.nan
    with pytest.raises(ValueError, match="X has NaN at row {}, column {}".format(*place)):
        fit_gd(X, np.arange(5))


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        *(("learning_rate", value, ValueError) for value in (0, -1, np.nan, np.inf, "fast")),
        pytest.param("learning_rate", 10**400, ValueError, id="huge"),
        ("learning_rate", None, TypeError),
        ("batch_size", 0, ValueError),
        ("batch_size", 0.5, TypeError),
        ("max_iter", 0, ValueError),
        ("tol", -1, ValueError),
        ("init", "ones", ValueError),
        ("init", np.zeros(3), TypeError),
        ("init", fastreg.fit([1, 2], [1, 2]), ValueError),
        ("seed", -1, ValueError),
        ("seed", None, TypeError),
        ("callback", 3, TypeError),
        ("progress", "no", TypeError),
    ],
)
def test_bad_options(data, name, value, error):
    with pytest.raises(error, match=f"^{name} .* Pass "):
        fastreg.fit_gd(*data, **{name: value})
