"""Fits with ``features=``, against the same fits of the matrix of features."""

import pickle
import threading
import tracemalloc

import matplotlib.pyplot as plt
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import KFold, TimeSeriesSplit
from sklearn.preprocessing import StandardScaler

import fastreg
from fastreg import Nystroem, Polynomial, RandomFourier
from fastreg._backends.cuda import tuning as cuda_tuning
from fastreg._data.kinds import mapped
from tests.layouts import LAYOUTS
from tests.models.cv.test_selection import assert_honest

plt.switch_backend("agg")


class Hinges:
    """A user's map, which learns from the rows and binds itself in place."""

    def bind(self, X):
        self.knots = np.median(X, axis=0)
        return self

    def transform(self, X):
        return np.hstack([X, np.maximum(X - self.knots, 0)])


MAPS = {
    "polynomial": lambda: Polynomial(3),
    "fourier": lambda: RandomFourier(12),
    "nystroem": lambda: Nystroem(12),
    "own": Hinges,
}


@pytest.fixture(params=MAPS)
def features(request):
    return MAPS[request.param]()


@pytest.fixture
def data(rng):
    X = rng.normal(size=(90, 2))
    return X, np.c_[np.sin(2 * X[:, 0]), X.prod(axis=1)] + 0.2 * rng.normal(size=(90, 2))


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(mapped, "_EXPANDED_CELLS", 400)
    monkeypatch.setattr(cuda_tuning, "PICKED_BYTES", 5000)


def solved_moments(X, y, alpha, **options):
    return fastreg.moments(X, y, **options).solve(alpha=alpha)


FITS = {
    "fit": fastreg.fit,
    "extended": lambda X, y, **options: fastreg.fit(X, y, precision="extended", **options),
    "bayes": fastreg.fit_bayes,
    "moments": solved_moments,
    "descent": fastreg.fit_gd,
    "batches": lambda X, y, **o: fastreg.fit_gd(X, y, batch_size=30, max_iter=2, tol=0, **o),
}


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("name", FITS)
def test_a_fit_is_that_of_the_features(backend, data, rng, features, name):
    (X, y), weights = data, rng.random(90) * (np.arange(90) % 7 > 0)
    options = {"alpha": 0.5, "sample_weight": weights, "backend": backend}
    spoilt = np.where(weights[:, None] > 0, X, np.nan)
    model = pickle.loads(pickle.dumps(FITS[name](spoilt, y, features=features, **options)))
    matrix = features.bind(X[weights > 0]).transform(X)
    expected = FITS[name](matrix, y, **options)
    assert_allclose(model.coef, expected.coef, atol=1e-9)
    assert_allclose(model.predict(X, backend=backend), expected.predict(matrix), atol=1e-9)
    assert_allclose(model.score(X, y, backend=backend), expected.score(matrix, y))
    assert_array_equal(model.features.transform(X), matrix)


@pytest.mark.usefixtures("small_blocks")
def test_inference_takes_raw_rows(backend, data, features):
    (X, y), clusters = data, np.arange(90) % 30
    model = fastreg.fit(X, y, features=features, backend=backend)
    matrix = model.features.transform(X)
    expected = fastreg.fit(matrix, y)
    for ask in [
        lambda m, x: m.summary(x, y, cov="HC3", backend=backend).stderr,
        lambda m, x: m.summary(x, y, cov="cluster", clusters=clusters, backend=backend).stderr,
        lambda m, x: m.predict_interval(x, backend=backend),
        lambda m, x: m.influence(x, y, backend=backend).cooks_distance,
    ]:
        assert_allclose(ask(model, X), ask(expected, matrix), rtol=1e-7)


@pytest.mark.parametrize("features", [Polynomial(6), RandomFourier(600)], ids=repr)
def test_more_features_than_rows(backend, data, features):
    X, y = (array[:12] for array in data)
    matrix = features.transform(X)
    for call in [
        lambda x, **o: fastreg.fit(x, y, **o),
        lambda x, **o: fastreg.fit(x, y, alpha=1, standardize=True, **o),
        lambda x, **o: fastreg.fit_bayes(x, y, sigma2=0.1, **o),
        lambda x, **o: fastreg.fit_cv(x, y, alphas=[1, 9], cv=3, **o).model,
        lambda x, **o: fastreg.fit_gd(x, y, alpha=1, max_iter=3, tol=0, **o),
    ]:
        found = call(X, features=features, backend=backend)
        assert_allclose(found.predict(X), call(matrix).predict(matrix), atol=1e-8)


def test_a_badly_conditioned_polynomial_is_exact(backend):
    years = np.arange(2000, 2026)
    model = fastreg.fit(years, (years - 2012) ** 3, features=Polynomial(3), backend=backend)
    assert_allclose([model.intercept, *model.coef], [-(2012**3), 3 * 2012**2, -6036, 1], rtol=1e-12)


def test_dependent_terms_are_named(backend, rng):
    X = np.c_[rng.integers(2, size=40), rng.normal(size=40)]
    model = fastreg.fit(X, rng.normal(size=40), features=Polynomial(2), backend=backend)
    assert "dependent columns: x0, x0^2" in repr(model)
    assert "Polynomial(2)" in repr(model)


@pytest.mark.parametrize(("layout", "dtype"), [("F", "f4"), ("reversed", "i2"), ("strided", "f2")])
def test_any_layout_and_dtype(backend, data, features, layout, dtype):
    X, y = LAYOUTS[layout]((2 * data[0]).astype(dtype)), data[1]
    model = fastreg.fit(X, y, alpha=1, features=features, backend=backend)
    expected = fastreg.fit(X.astype(float), y, alpha=1, features=features)
    assert_allclose(model.coef, expected.coef, atol=1e-10)
    assert model.predict(X, backend=backend).dtype == ("f4" if dtype == "f4" else "f8")


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_bad_cell_is_named_in_x(backend, data, features, value):
    X, y = data
    model = fastreg.fit(X, y, features=features)
    X[57, 1] = value
    for call in (
        lambda: fastreg.fit(X, y, features=model.features, backend=backend),
        lambda: fastreg.fit_cv(X, y, features=features, backend=backend),
        lambda: model.predict(X, backend=backend),
    ):
        with pytest.raises(ValueError, match=r"X has .* at row 57, column 1"):
            call()


def test_chunks_share_a_bound_map(data):
    X, y = data

    def total(features):
        return sum(fastreg.moments(X[at::3], y[at::3], features=features) for at in range(3))

    class Fixed:
        transform = Hinges().bind(X).transform

    for shared in (Polynomial(2), RandomFourier(9), Nystroem(9).bind(X), Fixed()):
        whole = fastreg.fit(X, y, features=shared)
        assert_allclose(total(shared).solve().predict(X), whole.predict(X), atol=1e-9)
    for unbound in (Nystroem(9), Hinges()):
        with pytest.raises(ValueError, match="Bind the map once"):
            total(unbound)
    with pytest.raises(ValueError, match="different features"):
        total(None) + total(Polynomial(1))


def test_a_model_outlives_the_next_binding_of_its_map(data):
    (X, y), hinges = data, Hinges()
    model = fastreg.fit(X, y, features=hinges)
    expected = model.predict(X)
    fastreg.fit(X + 1, y, features=hinges)
    assert_array_equal(model.predict(X), expected)


def test_descent_continues_only_on_the_same_features(data):
    start = fastreg.fit(*data, features=Polynomial(2))
    assert fastreg.fit_gd(*data, init=start, features=Polynomial(2)).n_iter == 1
    with pytest.raises(ValueError, match=r"features=init\.features"):
        fastreg.fit_gd(*data, init=start, features=RandomFourier(5))


class Returning:
    def __init__(self, transform):
        self.transform = transform


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (Polynomial, "Pass an instance"),
        ([Polynomial(2)], "only fit_cv"),
        (np.square, "bind.X. and transform.X."),
        (Returning(lambda X: X[:1]), r"returned shape \(1, 2\) for a block of 2"),
        (Returning(lambda X: X @ X.T), "always 2 column"),
        (Returning(lambda X: X.astype(str)), "holds text"),
        (Returning(lambda X: np.where(X > 2, np.nan, X)), r"Row \d+ of X gives NaN in feature"),
    ],
)
def test_bad_maps(data, features, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fastreg.fit(*data, features=features)


@pytest.mark.host_only
class TestOnManyRows:
    @pytest.mark.parametrize("features", [Polynomial(3), Nystroem(120)], ids=repr)
    def test_the_matrix_never_exists_and_threads_change_no_bit(self, rng, features):
        X, y = rng.normal(size=(150_000, 7)), rng.normal(size=150_000)
        expected = fastreg.fit(X, y, alpha=1, features=features, threads=1)
        tracemalloc.start()
        model = fastreg.fit(X, y, alpha=1, features=features, threads=2)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 8 * len(X) * len(model.coef) / 4
        assert_array_equal(model.coef, expected.coef)

    def test_a_users_map_gets_copies_one_at_a_time(self, rng):
        X, busy = rng.normal(size=(400_000, 7)), threading.Lock()

        def double_in_place(block):
            assert busy.acquire(blocking=False)
            block *= 2
            busy.release()
            return block

        model = fastreg.fit(X, X[:, 0].copy(), features=Returning(double_in_place), threads=2)
        assert model.predict(X[:9]) == pytest.approx(X[:9, 0])


class TestComplexity:
    @pytest.mark.usefixtures("small_blocks")
    @pytest.mark.parametrize("cv", [KFold(3, shuffle=True, random_state=0), TimeSeriesSplit(2)])
    def test_each_fold_binds_for_itself(self, backend, data, rng, features, cv):
        options = {"features": features, "sample_weight": rng.uniform(0.2, 3, 90)}
        selection = fastreg.fit_cv(*data, alphas=[0, 2], cv=cv, backend=backend, **options)
        expected = fastreg.fit(*data, alpha=selection.model.alpha, **options)
        assert_honest(selection, *data, cv.split(data[0]), **options)
        assert_allclose(selection.model.predict(data[0]), expected.predict(data[0]), atol=1e-9)

    def test_leaving_one_out_binds_once(self, backend, data, features):
        X, y = data
        selection = fastreg.fit_cv(X, y, features=features, cv="loo", backend=backend)
        expected = fastreg.fit_cv(features.bind(X).transform(X), y, cv="loo")
        assert_allclose(selection.validation_error, expected.validation_error)

    def test_a_list_adds_an_axis(self, data):
        maps = [None, Polynomial(3), Nystroem(9)]
        selection = pickle.loads(pickle.dumps(fastreg.fit_cv(*data, features=maps)))
        assert selection.fold_errors.shape == (5, 3, len(selection.alphas), 2)
        assert repr(selection.features) == "[None, Polynomial(3), Nystroem(9)]"
        for place, features in enumerate(maps):
            alone = fastreg.fit_cv(*data, features=features, alphas=selection.alphas)
            assert_allclose(selection.train_error[place], alone.train_error)
            assert_allclose(selection.validation_error[place], alone.validation_error)
            own = fastreg.fit_cv(*data, features=features).alphas
            assert selection.alphas[0] <= own[0] < own[-1] <= selection.alphas[-1]

    @pytest.mark.parametrize("per_target", [False, True])
    @pytest.mark.host_only
    def test_rules(self, data, per_target):
        maps, alphas = [Polynomial(degree) for degree in range(1, 8)], np.logspace(-3, 2, 11)
        least, simplest = (
            fastreg.fit_cv(*data, features=maps, alphas=alphas, rule=rule, per_target=per_target)
            for rule in ("min", "1se")
        )
        errors = least.fold_errors if per_target else least.fold_errors.sum(axis=3, keepdims=True)
        best = errors.mean(axis=0).argmin(axis=1)
        folds = np.take_along_axis(errors, best[None, :, None], 2).sum(axis=(2, 3))
        means = folds.mean(axis=0)
        limit = means.min() + folds[:, means.argmin()].std(ddof=1) / np.sqrt(5)
        assert least.model.features.degree == means.argmin() + 1
        assert_allclose(least.model.alpha, alphas[best[means.argmin()]].squeeze())
        assert simplest.model.features.degree == (means <= limit).argmax() + 1
        if not per_target:
            within = errors.mean(axis=0)[simplest.model.features.degree - 1, :, 0] <= limit
            assert simplest.model.alpha == alphas[within].max()

    def test_plot_and_words(self, data):
        selection = fastreg.fit_cv(*data, features=[None, Hinges(), Polynomial(3)])
        ax = selection.plot()
        ax.figure.canvas.draw()
        labels = [label.get_text() for label in ax.get_xticklabels()]
        assert labels == ["linear", "Hinges", "Polynomial(3)"]
        assert_allclose(ax.lines[1].get_ydata(), selection.validation_error.sum(axis=2).min(axis=1))
        assert ax.lines[2].get_xdata()[0] == 2
        plt.close(ax.figure)
        assert "features   Polynomial(3)" in repr(selection)
        assert "try richer ones" in selection.diagnosis


class Scaling:
    """A user's map whose state lies in an object of its own, and that learns only once."""

    def __init__(self):
        self.scaler = StandardScaler()

    def bind(self, X):
        if not hasattr(self.scaler, "mean_"):
            self.scaler.fit(X)
        return self

    def transform(self, X):
        return scipy.sparse.csr_array(self.scaler.transform(X))


def test_a_fit_binds_a_deep_copy_of_a_users_map(rng):
    X, y, given = rng.normal(size=(30, 2)), rng.normal(size=30), Scaling()
    model = fastreg.fit_cv(X, y, features=given, alphas=[1], cv=3).model
    assert not hasattr(given.scaler, "mean_")
    assert_allclose(model.features.scaler.mean_, X.mean(axis=0))


def test_chunks_share_a_users_map_also_after_pickling(rng):
    X, y = rng.normal(size=(30, 2)), rng.normal(size=30)
    shared = Scaling().bind(X)
    first, second = (fastreg.moments(X[p], y[p], features=shared) for p in np.s_[:9, 9:])
    total = pickle.loads(pickle.dumps(first)) + second
    assert_allclose(total.solve().coef, fastreg.fit(X, y, features=shared).coef)
    with pytest.raises(ValueError, match="keep what it has learnt"):
        first + fastreg.moments(X[9:], y[9:], features=Scaling())


def test_one_huge_landmark_hides_no_other(rng):
    X = np.vstack([rng.normal(size=(30, 2)), [1e4, 1e4]])
    features = Nystroem(31, kernel="polynomial").bind(X).transform(X[:30])
    assert_allclose(features @ features.T, (X[:30] @ X[:30].T / 2 + 1) ** 3, atol=1e-7)


def test_an_overfitted_last_map_is_not_told_to_grow(rng):
    X = rng.normal(size=(25, 3))
    y = 3 * X[:, 0] * X[:, 1] + rng.normal(size=25)
    diagnosis = fastreg.fit_cv(X, y, features=[None, Polynomial(2)]).diagnosis
    assert "overfitted" in diagnosis
    assert "richer" not in diagnosis
