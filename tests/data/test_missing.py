"""``missing="drop"`` gives what the complete rows give by themselves."""

import pickle
import tracemalloc

import numpy as np
import pytest

import fastreg

MODELS = {
    "fit": fastreg.fit,
    "mapped": lambda *data, **more: fastreg.fit(*data, features=fastreg.Polynomial(2), **more),
    "landmarks": lambda *data, **more: fastreg.fit(
        *data, alpha=1, features=fastreg.Nystroem(9), **more
    ),
    "waves": lambda *data, **more: fastreg.fit(
        *data, alpha=1, features=fastreg.RandomFourier(9), **more
    ),
    "moments": lambda *data, **more: fastreg.moments(*data, **more).solve(),
    "fit_gd": lambda *data, **more: fastreg.fit_gd(*data, tol=1e-10, **more),
    "fit_cv": lambda *data, **more: fastreg.fit_cv(*data, **more).model,
    "fit_bayes": fastreg.fit_bayes,
    "fit_kernel": fastreg.fit_kernel,
    "laplacian": lambda *data, **more: fastreg.fit_kernel(*data, kernel="laplacian", **more),
}


@pytest.fixture
def gappy(rng):
    """Return X, y and weights, and which rows are complete."""
    X, weights = rng.normal(size=(40, 3)), rng.random(40) + 0.1
    y = X @ rng.normal(size=(3, 2)) + rng.normal(size=(40, 2))
    X[0, 1] = X[17, 2] = y[17, 0] = y[39, 1] = weights[5] = np.nan
    return X, y, weights, ~np.isin(np.arange(40), [0, 5, 17, 39])


@pytest.mark.parametrize("name", MODELS)
def test_models(backend, gappy, name):
    X, y, weights, kept = gappy
    before = pickle.dumps(gappy)
    model = MODELS[name](X, y, sample_weight=weights, missing="drop", backend=backend)
    clean = MODELS[name](X[kept], y[kept], sample_weight=weights[kept], backend=backend)
    model = pickle.loads(pickle.dumps(model))
    assert (model.n_dropped, clean.n_dropped) == (4, 0)
    assert "4 row(s) with missing values" in repr(model)

    predictions = model.predict(X, backend=backend)
    assert np.flatnonzero(np.isnan(predictions).all(axis=1)).tolist() == [0, 17]
    np.testing.assert_allclose(predictions[kept], clean.predict(X[kept]), atol=1e-8)
    for method in ("score", "loss"):
        found = getattr(model, method)(X, y, sample_weight=weights)
        expected = getattr(clean, method)(X[kept], y[kept], sample_weight=weights[kept])
        np.testing.assert_allclose(found, expected, rtol=1e-7)
    assert pickle.dumps(gappy) == before


def test_functions(backend, gappy):
    X, y, weights, kept = gappy
    dropping = {"sample_weight": weights, "missing": "drop", "backend": backend}
    coef, clean = np.ones((3, 2)), {"sample_weight": weights[kept]}
    expected = fastreg.loss(X[kept], y[kept], coef, **clean)
    assert fastreg.loss(X, y, coef, **dropping) == pytest.approx(expected)
    expected = fastreg.gradient(X[kept], y[kept], coef, **clean)[0]
    np.testing.assert_allclose(fastreg.gradient(X, y, coef, **dropping)[0], expected)
    kept[39] = True
    expected = fastreg.gram(X[kept], sample_weight=weights[kept])
    np.testing.assert_allclose(fastreg.gram(X, **dropping), expected)


def test_results_per_row_have_nan_in_dropped_rows(backend, gappy):
    X, y, weights, kept = gappy
    given, clean = {"sample_weight": weights}, {"sample_weight": weights[kept]}
    model = fastreg.fit(X, y, missing="drop", backend=backend, **given)
    expected = fastreg.fit(X[kept], y[kept], **clean)
    found, wanted = model.influence(X, y, **given), expected.influence(X[kept], y[kept], **clean)
    for name in ("leverage", "residuals", "loo_residuals", "studentized", "cooks_distance"):
        assert np.isnan(getattr(found, name)[~kept]).all()
        np.testing.assert_allclose(getattr(found, name)[kept], getattr(wanted, name))

    bayes = fastreg.fit_bayes(X, y, missing="drop", **given)
    for values in (
        model.leverage(X, **given)[:, None],
        *model.predict_interval(X, **given),
        *bayes.predict_interval(X, **given),
    ):
        assert np.flatnonzero(np.isnan(values[:, 0])).tolist() == [0, 5, 17]
    assert np.isnan([model.predict(X[:1]), *model.predict_interval(X[:1])]).all()

    labels = np.where(kept, np.arange(40) % 7, np.nan)
    np.testing.assert_allclose(
        model.summary(X, y, cov="cluster", clusters=labels, **given).stderr,
        expected.summary(X[kept], y[kept], cov="cluster", clusters=labels[kept], **clean).stderr,
    )


def test_a_method_may_depart_from_the_fit(gappy):
    X, y, _, kept = gappy
    strict, lenient = fastreg.fit(X[kept], y[kept]), fastreg.fit(X, y, missing="drop")
    assert np.isnan(strict.predict(X, missing="drop")[0]).all()
    for call in (lambda: strict.predict(X), lambda: lenient.score(X, y, missing="raise")):
        with pytest.raises(ValueError, match=r"NaN at row \d+, column.*missing='drop'"):
            call()


@pytest.mark.parametrize("name", MODELS)
def test_infinity_is_still_an_error(backend, gappy, name):
    X, y, _, _ = gappy
    model = MODELS[name](X, y, missing="drop", backend=backend)
    X[20, 1] = -np.inf
    for call in (
        lambda: MODELS[name](X, y, missing="drop", backend=backend),
        lambda: model.predict(X),
    ):
        with pytest.raises(ValueError, match=r"infinite value at row 20, column 1.*value in\.$"):
            call()


@pytest.mark.parametrize("name", MODELS)
def test_no_complete_row(name):
    with pytest.raises(ValueError, match="mostly empty"):
        MODELS[name]([[1, np.nan], [np.nan, 2]], [1, 2], missing="drop")


def test_a_row_of_weight_0_is_absent_and_not_dropped():
    X, weights = [np.nan, np.nan, 1, 2], [0, 1, 1, 1]
    assert fastreg.fit(X, [1, 2, 3, 4], sample_weight=weights, missing="drop").n_dropped == 1
    with pytest.raises(ValueError, match="negative weight"):
        fastreg.fit(X, [1, 2, 3, 4], sample_weight=[-1, 1, 1, 1], missing="drop")


def test_a_precomputed_kernel(gappy):
    X, y, _, kept = gappy
    kept[5], matrix = True, (X @ X.T + 1) ** 2
    model = fastreg.fit_kernel(matrix, y, kernel="precomputed", missing="drop")
    clean = fastreg.fit_kernel(matrix[kept][:, kept], y[kept], kernel="precomputed")
    assert model.n_dropped == 3
    np.testing.assert_allclose(model.predict(matrix)[kept], clean.predict(matrix[kept][:, kept]))
    np.testing.assert_allclose(model.score(matrix, y), clean.score(matrix[kept][:, kept], y[kept]))


def test_chunks_with_no_complete_row_add_nothing(backend, gappy):
    X, y, weights, _ = gappy
    options = {"missing": "drop", "backend": backend}
    parts = [slice(1), slice(1, 17), slice(17, 18), slice(18, None)]
    total = sum(fastreg.moments(X[p], y[p], sample_weight=weights[p], **options) for p in parts)
    expected = fastreg.fit(X, y, sample_weight=weights, **options)
    assert (total.n_rows, total.n_dropped) == (36, 4)
    np.testing.assert_allclose(total.solve().summary().aic, expected.summary().aic)
    np.testing.assert_allclose(total.solve().coef, expected.coef)


@pytest.mark.host_only
def test_dropping_makes_no_copy_of_x(rng):
    X, y = rng.normal(size=(300_000, 32)), rng.normal(size=300_000)
    X[::7, 3] = np.nan
    fastreg.fit(X, y, missing="drop")
    tracemalloc.start()
    assert fastreg.fit(X, y, missing="drop").n_dropped == 42_858
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 8
