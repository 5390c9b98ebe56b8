"""Small problems with dependent columns stay in C, and get what the solver in Python gives."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastreg
from fastreg import Status
from fastreg._base.tolerances import PLAIN_UNIT
from fastreg._linalg.direct import adaptive
from fastreg._linalg.problem import Problem
from fastreg._linalg.underdetermined import solve as underdetermined
from fastreg._models.many import run
from tests import dependent
from tests.oracle import Oracle

OPTIONS = [{}, {"fit_intercept": False}, {"alpha": 3.0}, {"alpha": [2.0, 0.0]}]


def design(rng, kind, m):
    X = rng.normal(15, 5, (m, 6)).astype(np.float32 if kind == "float32" else np.float64)
    if kind in ("float64", "float32"):
        X[:, 3], X[:, 0] = 1.8 * X[:, 2] + 32, X[:, 4] + X[:, 5]
    elif kind == "units":
        X[:, 1], X[:, 5] = 1609.344 * X[:, 0], 1e-7 * X[:, 5]
    elif kind == "dummies":
        X[:, 1:4] = np.eye(3)[np.arange(m) % 3]
    elif kind == "constant":
        X[:, 1], X[:, 2], X[:, 4] = 0, 2.5, (X[:, 0] / 64 + 0.7) - X[:, 0] / 64
    return X, X[:, :2] + rng.normal(size=(m, 2))


KINDS = "float64", "float32", "units", "dummies", "constant"


def in_c(call, *arguments, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(adaptive, "AdaptiveSolver", lambda *_: pytest.fail("It went to Python."))
        patch.setattr(run, "fit_one", lambda *_: pytest.fail("An item went to Python."))
        return call(*arguments, **options)


def assert_item_is(fits, item, model):
    assert fits.rank[item] == model.rank
    is_unique = model.rank == len(model.coef) or np.all(model.alpha)
    assert fits.status[item] == (Status.OK if is_unique else Status.RANK_DEFICIENT)
    for name in ("coef", "intercept", "rss", "r2"):
        assert_allclose(getattr(fits, name)[item], getattr(model, name), rtol=1e-9, atol=1e-12)
    errors = model.summary().stderr
    assert_allclose(fits.coef_stderr[item], errors[-len(model.coef) :], rtol=1e-8)
    if len(errors) > len(model.coef):
        assert_allclose(fits.intercept_stderr[item], errors[0], rtol=1e-8)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize(("kind", "m"), [*((kind, 200) for kind in KINDS), ("wide", 4)])
def test_a_small_fit(rng, kind, m, options):
    X, y = design(rng, kind, m)
    for weights in (None, np.arange(m) % 4 * 0.3):
        model = in_c(fastreg.fit, X, y, sample_weight=weights, **options)
        general = fastreg.fit(X, y, sample_weight=weights, backend="cpu", **options)
        for name in ("coef", "intercept", "rss", "r2", "rank", "n_rows"):
            assert_allclose(getattr(model, name), getattr(general, name), rtol=1e-9, atol=1e-12)
        assert model._rank_in_words() == general._rank_in_words()
        assert general.condition / 10 < model.condition < general.condition * 10
        model = pickle.loads(pickle.dumps(model))
        assert_allclose(model.predict(X), general.predict(X), rtol=1e-6)
        assert_allclose(model.summary().stderr, general.summary().stderr, rtol=1e-8)
        assert model.summary()._fields.notes == general.summary()._fields.notes


def test_an_exact_fit_has_exact_zeros():
    X = np.c_[np.arange(7) % 3, np.arange(7) % 3, np.arange(7) ** 2, np.zeros(7)]
    model = in_c(fastreg.fit, X, 3 * X[:, 0])
    assert (*model.coef, model.intercept, model.rss) == (1.5, 1.5, 0, 0, 0, 0)
    assert not np.signbit(model.coef).any()


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("kind", KINDS)
def test_many_fits_ignore_absent_rows_that_break_the_dependence(rng, kind, options):
    (X, y), weights = design(rng, kind, 120), rng.random(120)
    X[[85, 100]] = rng.normal(size=(2, 6))
    y[85], weights[100] = np.nan, 0
    options = {"missing": "drop", **options}
    model = fastreg.fit(X[80:], y[80:], sample_weight=weights[80:], backend="cpu", **options)
    stacks = [array.reshape(3, 40, *array.shape[1:]) for array in (X, y, weights)]
    for fits in (
        in_c(fastreg.fit_rolling, X, y, 40, min_rows=30, sample_weight=weights, **options),
        in_c(fastreg.fit_grouped, X, y, np.arange(120) // 40, sample_weight=weights, **options),
        in_c(fastreg.fit_batched, *stacks[:2], sample_weight=stacks[2], **options),
    ):
        assert_item_is(fits, -1, model)


@pytest.mark.parametrize("window", [100, 700, None])
@pytest.mark.parametrize("kind", ["float32", "dummies"])
def test_long_windows(rng, kind, window):
    X, y = design(rng, kind, 900)
    rows = slice(-(window or 900), None)
    model = fastreg.fit(X[rows], y[rows], backend="cpu")
    assert_item_is(in_c(fastreg.fit_rolling, X, y, window, min_rows=50), -1, model)


def test_a_perfect_fit_whose_large_terms_cancel(rng):
    X = 100 + rng.normal(size=(100, 3)).cumsum(axis=0)
    X[:, 2] = (X[:, 0] + X[:, 1]) / 2
    fits = in_c(fastreg.fit_rolling, X, 1.3 * X[:, 0] - 1.3 * X[:, 1], 30)
    assert_allclose(fits.coef[29:], [[1.3, -1.3, 0]] * 71, atol=1e-12)
    assert fits.rss[29:].max() < 1e-25


@pytest.mark.parametrize(("window", "n"), [(1, 3), (3, 12), (9, 12)])
def test_windows_with_fewer_rows_than_parameters(rng, window, n):
    X, y = rng.normal(size=(40, n)) * 10 ** rng.uniform(-2, 3, n), rng.normal(size=40)
    fits = in_c(fastreg.fit_rolling, X, y, window, min_rows=window)
    assert_array_equal(fits.rank[window:], window - 1)
    assert_array_equal(fits.rss[window:], 0)
    coef, *_ = Oracle(X[-window:], y[-window:]).solve()
    assert_allclose(fits.coef[-1], coef.astype(float), rtol=1e-13)


@pytest.mark.parametrize(("dtype", "huge"), [(np.float32, 1e9), (np.float64, 1e18)])
@pytest.mark.parametrize("m", [30, 100, 1100])
def test_a_huge_row_hides_no_column(rng, dtype, huge, m):
    """The two columns differ in one row, which the sample of a long window misses."""
    X, y = rng.normal(size=(m, 1)).repeat(2, axis=1).astype(dtype), rng.normal(size=m)
    X[-2], X[1, 1] = huge, 3
    assert fastreg.fit(X, y).rank == 2
    assert fastreg.fit_rolling(X, y, m).rank[-1] == 2


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_a_huge_row_is_refined_to_the_last_digit(rng, options):
    X, y, weights = rng.normal(5, 1, (100, 4)), rng.normal(size=(100, 2)), np.arange(100) % 4 * 0.3
    X[50] = 1e10
    model = in_c(fastreg.fit, X, y, sample_weight=weights, **options)
    general = fastreg.fit(X, y, sample_weight=weights, precision="extended", **options)
    assert model.solver == "extended + refinement"
    for name in ("coef", "intercept", "rss"):
        assert_allclose(getattr(model, name), getattr(general, name), rtol=1e-14)


def test_a_tiny_term_of_an_exact_dependence_is_not_noise(rng):
    large, small = rng.integers(2**51, 2**52, 30) * rng.choice([-1, 1], 30), np.arange(30) % 3
    X, y = np.c_[large, small, large + small].astype(float), rng.normal(size=30)
    assert Oracle(X, y).errors(fastreg.fit(X, y)).keep_promise()


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_each_way_takes_the_same_basis(fit_intercept):
    """With float32 cells, another basis would change the seventh digit."""
    for seed in range(10):
        X, y = design(np.random.default_rng(seed), "float32", 60)
        coef = fastreg.fit(X, y, fit_intercept=fit_intercept).coef
        for rows, way in [(1, {"precision": "extended"}), (-1, {"backend": "cpu"})]:
            other = fastreg.fit(X[::rows], y[::rows], fit_intercept=fit_intercept, **way)
            assert_allclose(other.coef, coef, rtol=0, atol=1e-10)


def test_a_column_with_a_tiny_term_has_no_standard_error(rng):
    """Float64 sums cannot resolve the term, but the fit has refined it on the rows."""
    X, y = rng.integers(-1000, 1000, (3000, 4)) * [2.0**40, 1, 1, 1], rng.normal(size=3000)
    X[:, 3] = X[:, 0] + X[:, 1]
    model = fastreg.fit(X, y, backend="cpu")
    assert model._fields.solution.gram.unit == PLAIN_UNIT
    assert np.isnan(model.summary().stderr).tolist() == [False, True, True, False, True]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize(("m", "n"), [(8, 21), (25, 40)])
def test_a_small_fit_with_more_features_than_rows(rng, monkeypatch, m, n, options):
    X, y, weights = rng.normal(size=(m + 30, n)), rng.normal(size=(m + 30, 2)), rng.random(m + 30)
    X[2], weights[m:] = X[1], 0
    for data in ({"X": X[:m], "y": y[:m]}, {"X": X, "y": y, "sample_weight": weights}):
        general = fastreg.fit(**data, backend="cpu", **options)
        with monkeypatch.context() as patch:
            patch.setattr(underdetermined, "solve_underdetermined", None)
            model = fastreg.fit(**data, **options)
        for name in ("coef", "intercept", "rss", "r2", "rank", "n_rows"):
            assert_allclose(getattr(model, name), getattr(general, name), rtol=1e-9, atol=1e-12)
        assert_allclose(model.predict(X), general.predict(X), rtol=1e-9)
        assert model._rank_in_words() == general._rank_in_words()
        assert model.summary()._fields.notes == general.summary()._fields.notes


def nested_dummies(rng, m):
    city = rng.integers(24, size=m)
    return np.c_[np.eye(24)[city], np.eye(8)[city % 8], rng.normal(size=m)], rng.normal(size=m)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_nested_categories_are_confirmed_by_one_residual(rng, monkeypatch, fit_intercept):
    (X, y), counts, residual = nested_dummies(rng, 5000), [], Problem.compensated_residual

    def counted(problem, scaling, parameters, targets):
        counts.append(len(targets))
        return residual(problem, scaling, parameters, targets)

    monkeypatch.setattr(Problem, "compensated_residual", counted)
    options = {"fit_intercept": fit_intercept, "sample_weight": np.arange(5000) % 3 * 0.7}
    model = fastreg.fit(sparse.csr_array(X), y, **options)
    assert (counts, model.solver, model.rank) == ([1], "cholesky", 25 - fit_intercept)
    assert_allclose(model.coef, fastreg.fit(X, y, precision="extended", **options).coef, atol=1e-12)


@pytest.mark.parametrize("balanced", [False, True])
def test_one_cell_outside_the_sample_breaks_a_nesting(rng, balanced):
    """Two errors that cancel in the sum of the null vectors must not pass either."""
    X, y = nested_dummies(rng, 5000)
    X[1, 24:26] += [2.0**-20, -(2.0**-20) * balanced]
    assert fastreg.fit(X, y).rank == 25


def test_c_agrees_with_python_and_the_oracle():
    verdicts = [(seed, *each) for seed in range(100) for each in dependent.judge(seed)]
    assert [each for each in verdicts if each[2].startswith("FAULT")] == []
    assert sum(each[2] == "left to Python" for each in verdicts) < len(verdicts) / 3
