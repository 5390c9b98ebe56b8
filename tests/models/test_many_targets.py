"""Targets in batches, and alphas that share a decomposition, against one target at a time."""

import tracemalloc
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

import fastreg
from fastreg._data import matrix
from fastreg._linalg import target_batches
from fastreg._linalg.problem import Problem
from fastreg._linalg.underdetermined import row_products
from fastreg._native import algebra

P = 150
SOME = [0, 1, 2, 70, P - 1]


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(target_batches, "_BATCH_CELLS", 300)
    monkeypatch.setattr(target_batches, "_MOST_REPEATED_WORK", 0)


def make_problem(shape, rng):
    m, n = {"tall": (60, 25), "wide": (30, 70)}[shape]
    X = rng.normal(size=(m, n)) + 3
    X[:, 1] = X[:, 2]
    y = X @ rng.normal(size=(n, P)) + rng.normal(size=(m, P)) * np.geomspace(3, 1e-3, P) + 100
    weights = rng.uniform(0.2, 3, m) * (np.arange(m) != 4)
    y[4] = np.nan
    return X, y, weights


def peak_of(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize("shape", ["tall", "wide"])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("distinct", [1, 3, P])
def test_fit(small_batches, backend, rng, shape, fit_intercept, distinct):
    X, y, weights = make_problem(shape, rng)
    alphas = rng.permutation(np.resize(np.geomspace(1, 1e4, distinct), P))
    alphas[1] *= distinct == 1
    options = {"sample_weight": weights, "fit_intercept": fit_intercept}
    model = fastreg.fit(X, y, alpha=alphas, backend=backend, **options)
    for at in SOME:
        own = fastreg.fit(X, y[:, at], alpha=alphas[at], precision="extended", **options)
        assert np.linalg.norm(model.coef[:, at] - own.coef) < 1e-10 * np.linalg.norm(own.coef)
        assert_allclose([model.rss[at], model.r2[at]], [own.rss, own.r2], rtol=1e-8, atol=1e-18)
        assert_allclose(model.predict(X)[:, at], own.predict(X), rtol=1e-9)
    assert model.rank == own.rank


@pytest.mark.parametrize("shape", ["tall", "wide", "kernel"])
def test_many_alphas_share_a_decomposition(small_batches, monkeypatch, rng, shape):
    X, y, weights = make_problem("wide" if shape == "wide" else "tall", rng)
    factors = []
    for name in ("cholesky_in_place", "pivoted_cholesky"):
        own = getattr(algebra, name)
        monkeypatch.setattr(algebra, name, lambda *a, own=own: factors.append(1) or own(*a))
    fit = fastreg.fit_kernel if shape == "kernel" else fastreg.fit
    fit(X, y, alpha=np.geomspace(10, 1000, P), sample_weight=weights)
    assert len(factors) <= 2
    assert factors or shape == "kernel"


@pytest.mark.parametrize("shape", ["tall", "wide"])
@pytest.mark.parametrize("cv", [3, "loo"])
@pytest.mark.parametrize("standardize", [False, True])
def test_fit_cv(small_batches, rng, shape, cv, standardize):
    X, y, weights = make_problem(shape, rng)
    X[:, 0] = np.arange(len(X)) == 9
    options = {"alphas": [0, 1e-7, 1, 100], "cv": cv, "per_target": True, "rule": "1se"}
    options |= {"sample_weight": weights, "standardize": standardize}
    selection, some = (fastreg.fit_cv(X, own, **options) for own in (y, y[:, SOME[:4]]))
    for name in ("fold_errors", "validation_error", "train_error"):
        found = getattr(selection, name)[..., SOME[:4]]
        assert_allclose(found, getattr(some, name), rtol=1e-7, atol=1e-12)
    assert_allclose(selection.model.alpha[SOME[:4]], some.model.alpha)


@pytest.mark.parametrize("shape", ["tall", "wide"])
@pytest.mark.parametrize("given", ["neither", "sigma2", "alpha"])
@pytest.mark.filterwarnings("ignore::fastreg.ConvergenceWarning")
def test_fit_bayes(small_batches, rng, shape, given):
    X, y, weights = make_problem(shape, rng)
    X[:, 1] += rng.normal(size=len(X))
    values = {} if given == "neither" else {given: rng.uniform(1, 9, P)}
    model = fastreg.fit_bayes(X, y, sample_weight=weights, **values)
    for at in SOME:
        own = {name: value[at] for name, value in values.items()}
        expected = fastreg.fit_bayes(X, y[:, at], sample_weight=weights, **own)
        for name in ("alpha", "sigma2", "log_evidence", "coef"):
            assert_allclose(getattr(model, name)[..., at], getattr(expected, name), rtol=1e-7)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("distinct", [2, P])
def test_fit_kernel(small_batches, rng, fit_intercept, distinct):
    X, y, weights = make_problem("tall", rng)
    alphas = np.resize(np.geomspace(1e-3, 100, distinct), P)
    alphas[1] = 0
    options = {"sample_weight": weights, "fit_intercept": fit_intercept}
    model = fastreg.fit_kernel(X, y, alpha=alphas, **options)
    for at in SOME:
        own = fastreg.fit_kernel(X, y[:, at], alpha=alphas[at], **options)
        for name in ("dual_coef", "intercept", "loo_error"):
            assert_allclose(getattr(model, name)[..., at], getattr(own, name), rtol=1e-8)


def test_an_indefinite_kernel_is_refused_at_many_alphas(rng):
    with pytest.raises(ValueError, match="not positive definite"):
        fastreg.fit_kernel(
            np.diag([1, 1, -1]), np.ones((3, 30)), alpha=np.arange(2, 32), kernel="precomputed"
        )


@pytest.mark.parametrize(
    ("m", "cv", "results"), [(60, None, 1.3), (60, 3, 4), (200, "loo", 14), (200, 3, 20)]
)
def test_memory_is_of_the_order_of_the_result(monkeypatch, rng, m, cv, results):
    monkeypatch.setattr(target_batches, "_BATCH_CELLS", 1 << 13)
    monkeypatch.setenv("FASTREG_MAX_BYTES", "3e7")
    X, y = rng.normal(size=(m, 100)), rng.normal(size=(m, 3000))
    options = {"alphas": np.geomspace(1, 100, 20), "cv": cv} if cv else {"alpha": 1}
    fit = partial(fastreg.fit_cv if cv else fastreg.fit, backend="blas", **options)
    fit(X, y[:, :2])  # Imports take memory too.
    assert peak_of(lambda: fit(X, y)) < results * 8 * 100 * 3000


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_products_of_many_rows_are_added_in_place(monkeypatch, backend, rng, fit_intercept):
    X, y, weights = make_problem("wide", rng)
    options = {"alpha": 1, "sample_weight": weights, "fit_intercept": fit_intercept}
    options["precision"] = "double"  # Refinement would hide wrong products.
    expected, passes, gram = fastreg.fit(X, y, **options), [], Problem.gram
    monkeypatch.setattr(row_products, "_MOST_ROWS_IN_A_PASS", 8)
    monkeypatch.setattr(matrix, "_DIFFERENCE_CELLS", 0)
    monkeypatch.setattr(matrix, "MIN_DIFFERENCE_COLUMNS", 3)  # Enough blocks for two folds.
    monkeypatch.setattr(algebra, "_TERMS_PER_SUM", 2)
    monkeypatch.setattr(Problem, "gram", lambda own, *a: passes.append(own) or gram(own, *a))
    model = fastreg.fit(X, y, backend=backend, **options)
    assert_allclose(model.coef, expected.coef, atol=1e-10)
    assert model.solver == "dual cholesky"
    assert bool(passes) == (backend == "cuda")


@pytest.mark.parametrize("layouts", ["CC", "CF", "FC", "FF"])
@pytest.mark.parametrize("step", [1, 2])
def test_large_products_take_any_layout(monkeypatch, rng, layouts, step):
    monkeypatch.setattr(algebra, "_LEAST_SHARED_WORK", 0)
    a, b = (np.asarray(rng.normal(size=(6, 6)), order=order)[::step, ::step] for order in layouts)
    assert_allclose(algebra.product(a, b), a @ b, atol=1e-14)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("alpha", [0, 1, np.linspace(1, 2, P)])
def test_empty_columns_of_a_wide_x_are_left_out(small_batches, rng, alpha, fit_intercept):
    X, y, weights = make_problem("wide", rng)
    stored, padded = np.sort(rng.choice(5000, X.shape[1], replace=False)), np.zeros((len(X), 5000))
    padded[:, stored] = X
    options = {"alpha": alpha, "sample_weight": weights, "fit_intercept": fit_intercept}
    model, expected = fastreg.fit(csr_array(padded), y, **options), fastreg.fit(X, y, **options)
    assert model.solver.startswith("dual")
    assert_allclose(model.coef[stored], expected.coef, atol=1e-9)
    assert not np.delete(model.coef, stored, axis=0).any()
    assert_allclose(model.predict(padded + 1), expected.predict(X + 1), atol=1e-8)
