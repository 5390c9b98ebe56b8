"""``solver="iterative"`` gives the direct answer, or warns with the error that it reached."""

import pickle
import tracemalloc
import warnings

import numpy as np
import pytest
from scipy import sparse

import fastreg
from fastreg._linalg import target_batches
from fastreg._linalg.iterative import solve
from fastreg._linalg.iterative.operator import NormalOperator
from tests import sweep


def error_of(model, exact, X):
    """Return the error as the promise measures it."""
    norms = np.asarray(X.toarray() if sparse.issparse(X) else X, float).std(axis=0)
    wrong, size = (
        np.linalg.norm(c.T * norms, axis=-1) for c in (model.coef - exact.coef, exact.coef)
    )
    return (wrong / size).max()


def assert_as_direct(X, y, **options):
    model = fastreg.fit(X, y, solver="iterative", **options)
    exact = fastreg.fit(X, y, solver="direct", precision="extended", **options)
    assert error_of(model, exact, X) < 1e-10
    np.testing.assert_allclose(model.intercept, exact.intercept, rtol=1e-8, atol=1e-8)
    np.testing.assert_allclose(model.rss, exact.rss, rtol=1e-8, atol=1e-20)
    np.testing.assert_allclose(model.r2, exact.r2, atol=1e-8)
    assert model.n_rows == exact.n_rows


def word_counts(rng, m, n):
    shares = 1 / np.arange(1, n + 1)
    columns = rng.choice(n, 10 * m, p=shares / shares.sum())
    return sparse.csr_array((np.ones(10 * m), (np.arange(m).repeat(10), columns)), shape=(m, n))


@pytest.fixture
def passes(monkeypatch):
    """Return a list that gets the number of vectors in each product."""
    counts, matvec = [], NormalOperator.matvec
    monkeypatch.setattr(
        NormalOperator, "matvec", lambda own, v: counts.append(len(v)) or matvec(own, v)
    )
    return counts


@pytest.mark.parametrize("shape", [(200, 12), (15, 60)])
@pytest.mark.parametrize("alpha", [0, 2, [0, 1e-3, 1e12]])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("standardize", [True, False])
def test_it_gives_the_direct_fit(rng, backend, shape, alpha, fit_intercept, standardize):
    X = rng.normal(1, 1, shape) * rng.uniform(1, 10, shape[1])
    y, weights = rng.normal(size=(len(X), 3)) + X[:, :3], rng.integers(0, 4, len(X))
    options = {"fit_intercept": fit_intercept, "standardize": standardize, "backend": backend}
    assert_as_direct(X, y, alpha=alpha, sample_weight=weights, **options)


@pytest.mark.parametrize("shared", [0, 1, 5])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_far_more_columns_than_rows_need_no_penalty(rng, shared, fit_intercept):
    X = rng.normal(size=(20, 3000)) + shared * rng.normal(size=(20, 1))
    assert_as_direct(X, rng.normal(3, 1, (20, 4)), fit_intercept=fit_intercept)


def test_offsets_and_scales_cost_no_digits(rng, backend):
    X = rng.normal(size=(300, 4)) * [1e-9, 1, 1e3, 1e140] + [0, 1.7e9, 0, 0]
    assert_as_direct(X, (X - X[0]) @ [1e9, 1, 1e-3, 1e-140] + rng.normal(size=300), backend=backend)


@pytest.mark.parametrize("alpha", [1e-6, 1, 1e6])
def test_sparse_columns_of_very_different_scales(rng, alpha):
    X = sparse.random_array((60, 60), density=0.2, rng=rng) @ sparse.diags(np.logspace(0, 6, 60))
    y = rng.normal(size=60)
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = fastreg.fit(X.tocsr(), y, alpha=alpha, solver="iterative")
    assert not caught or alpha < 1
    assert caught or error_of(model, fastreg.fit(X.toarray(), y, alpha=alpha), X) < 1e-10


def test_the_minimum_norm_is_in_the_units_of_x(rng):
    x = rng.normal(size=50)
    model = fastreg.fit(np.c_[x, 8 * x, np.full(50, 3)], 65 * x, solver="iterative")
    np.testing.assert_allclose(model.coef, [1, 8, 0], rtol=1e-10)


def test_a_tiny_copy_of_a_column_is_no_cause_for_a_warning(rng):
    x = rng.normal(size=(50, 2))
    assert_as_direct(np.c_[x, 2.0**-300 * x[:, 0]], x.sum(axis=1) + rng.normal(size=50))


def test_dummies_of_two_uneven_factors(rng):
    shares = 1 / np.arange(1, 41) ** 2
    levels = [rng.choice(40, 3000, p=shares / shares.sum()), rng.integers(7, size=3000)]
    x = rng.normal(size=3000)
    X = np.c_[np.eye(40)[levels[0]], np.eye(7)[levels[1]], 1e5 * rng.random(3000), x, 4 * x]
    assert_as_direct(sparse.csr_array(X), x + levels[0] + rng.normal(size=3000))


@pytest.mark.parametrize("scale", [1, 2**7, 2**20])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_dependences_of_very_different_scales_take_few_passes(rng, passes, scale, fit_intercept):
    Z, dummies = rng.integers(-50, 50, (200, 3)), np.eye(12)[rng.integers(12, size=200)]
    X = np.c_[dummies, np.ones(200), scale * Z, scale * (Z[:, 0] + 3 * Z[:, 1])]
    y = np.c_[Z.sum(axis=1), dummies[:, 0]] + rng.normal(size=(200, 2))
    assert_as_direct(X, y, fit_intercept=fit_intercept)
    assert len(passes) < 1500


@pytest.mark.parametrize("gap", [1e-5, 1e-8, 1e-11])
def test_a_direction_that_y_hardly_touches_is_not_overlooked(rng, gap):
    X = rng.normal(size=(100, 5))
    X[:, 4] = X[:, 3] + gap * X[:, 4]
    y = X @ [1, 1, 1, 2, -1]
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = fastreg.fit(X, y, solver="iterative")
    assert not caught or gap < 1e-5
    assert caught or error_of(model, fastreg.fit(X, y), X) < 1e-10


@pytest.mark.parametrize("seed", [1533, 2240, 2469])
def test_a_direction_just_above_rounding_is_not_taken_for_null(seed):
    assert dict(sweep.judge(seed, {"way": sweep.WAYS["iterative"]})) == {"way": "warned"}


def test_a_huge_row_does_not_pass_for_a_dependence(rng):
    X = np.vstack([rng.normal(size=(50, 2)), [1e20, 1e20]])
    with pytest.warns(fastreg.AccuracyWarning, match="solver='direct'"):
        fastreg.fit(X, X @ [2, -1], solver="iterative", fit_intercept=False)


def test_columns_within_rank_tol_are_not_resolved_in_silence(rng):
    x = rng.normal(size=100)
    X = np.c_[x, x + 1e-4 * rng.normal(size=100)]
    with pytest.warns(fastreg.AccuracyWarning, match="too close to dependent"):
        fastreg.fit(X, x, solver="iterative", rank_tol=1e-3)


def test_stopping_short_warns_with_the_error_reached(rng, monkeypatch):
    monkeypatch.setattr(solve, "_MAX_STEPS", 14)
    X, y = word_counts(rng, 2000, 100), rng.normal(size=2000)
    with pytest.warns(fastreg.AccuracyWarning, match=r"vouch for [1-9] digits") as caught:
        model = fastreg.fit(X, y, alpha=30, solver="iterative")
    digits = int(str(caught[0].message).split()[5])
    assert error_of(model, fastreg.fit(X, y, alpha=30), X) < 10.0**-digits


def test_targets_go_in_batches(rng, monkeypatch, passes):
    monkeypatch.setattr(target_batches, "_BATCH_CELLS", 40)
    assert_as_direct(rng.normal(size=(80, 6)), rng.normal(size=(80, 7)), alpha=1)
    assert max(passes) == 3


def test_uneven_columns_take_few_passes_and_little_memory(rng, passes):
    X, y = word_counts(rng, 20_000, 40_000), rng.normal(size=20_000)
    fastreg.fit(X[:50], y[:50], alpha=1, solver="iterative")
    tracemalloc.start()
    model = fastreg.fit(X, y, alpha=10, solver="iterative")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6
    assert len(passes) < 300
    assert np.abs(X.T @ (y - model.predict(X)) - 10 * model.coef).max() < 1e-7


def test_the_bits_do_not_depend_on_threads(rng):
    X, y = word_counts(rng, 60_000, 300), rng.normal(size=60_000)
    fits = [fastreg.fit(X, y, alpha=1, solver="iterative", threads=count) for count in (1, 3)]
    assert fits[0].coef.tobytes() == fits[1].coef.tobytes()


@pytest.mark.parametrize("shape", [(400, 100), (100, 400)])
def test_auto_iterates_only_where_a_direct_fit_is_refused(rng, monkeypatch, shape):
    X, y = rng.normal(size=shape), rng.normal(size=shape[0])
    exact = fastreg.fit(X, y, alpha=1)
    assert exact.rank is not None
    monkeypatch.setenv("FASTREG_MAX_BYTES", "5e4")
    model = fastreg.fit(X, y, alpha=1)
    assert model.solver == "conjugate gradients"
    assert error_of(model, exact, X) < 1e-10
    for options in ({"solver": "direct"}, {"precision": "extended"}):
        with pytest.raises(ValueError, match="FASTREG_MAX_BYTES"):
            fastreg.fit(X, y, alpha=1, **options)


def test_auto_iterates_on_a_polynomial_whose_moments_are_refused(rng, monkeypatch):
    X, y = rng.normal(size=(400, 12)), rng.normal(size=400)
    options = {"alpha": 1, "features": fastreg.Polynomial(2)}
    exact = fastreg.fit(X, y, **options)
    monkeypatch.setenv("FASTREG_MAX_BYTES", "5e4")
    model = fastreg.fit(X, y, **options)
    assert model.solver == "conjugate gradients"
    np.testing.assert_allclose(model.coef, exact.coef, atol=1e-10)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"solver": "cg"}, "solver is 'cg'. Pass 'auto', 'direct' or 'iterative'"),
        ({"solver": None}, "solver is None"),
        ({"solver": "iterative", "max_norm": 1}, "max_norm needs the direct solver"),
        ({"solver": "iterative", "precision": "double"}, "precision needs the direct solver"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        fastreg.fit(np.eye(3, 2), np.ones(3), **options)


def test_a_bad_cell_is_named(rng):
    X = rng.normal(size=(9, 600))
    X[4, 555] = np.nan
    with pytest.raises(ValueError, match="row 4, column 555"):
        fastreg.fit(X, np.ones(9), solver="iterative")


@pytest.mark.parametrize("X", [np.ones((5, 3)), np.zeros((5, 3)), np.ones((1, 3))])
@pytest.mark.parametrize("alpha", [0, 1])
def test_with_nothing_to_fit_it_gives_the_mean(X, alpha):
    model = fastreg.fit(X, np.arange(len(X)), alpha=alpha, solver="iterative")
    assert (model.coef.tolist(), model.intercept) == ([0, 0, 0], (len(X) - 1) / 2)


@pytest.mark.parametrize("cause", ["solved iteratively", r"lean\(\)"])
def test_a_fit_without_moments_says_so(rng, cause):
    X, y = rng.normal(size=(300, 100)), rng.normal(size=300)
    full = fastreg.fit(X, y)
    made = full.lean() if "lean" in cause else fastreg.fit(X, y, solver="iterative")
    assert len(pickle.dumps(made)) < 4000 < len(pickle.dumps(full)) / 20
    for model in (made, pickle.loads(pickle.dumps(made)), made.lean()):
        assert model.rank == (100 if "lean" in cause else None)
        assert np.isnan(model.condition) == (model.rank is None) == ("rank" not in repr(model))
        assert model.score(X, y) == pytest.approx(full.r2)
        calls = {"summary": [], "leverage": [X], "influence": [X, y], "predict_interval": [X]}
        for name, arguments in calls.items():
            with pytest.raises(ValueError, match=cause):
                getattr(model, name)(*arguments)
    assert full.summary().df_resid == 199


def hashed(X, width=1 << 16):
    """Spread the columns out, and return where they went."""
    places = np.arange(X.shape[1]) * (width // X.shape[1]) + 1
    return sparse.csr_array((X.data, places[X.indices], X.indptr), (X.shape[0], width)), places


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_steps_leave_out_empty_columns(rng, monkeypatch, fit_intercept):
    X, y, factors = word_counts(rng, 90, 30), rng.normal(size=(90, 2)), rng.uniform(1, 2, 1 << 16)
    (wide, places), widths, matvec = hashed(X), set(), NormalOperator.matvec
    monkeypatch.setattr(NormalOperator, "matvec", lambda o, v: widths.add(o.n) or matvec(o, v))
    for call, given in [(fastreg.fit, {"alpha": [1, 2]}), (fastreg.fit_cv, {"alphas": [1, 99]})]:
        given |= {"fit_intercept": fit_intercept}
        model = call(wide, y, solver="iterative", penalty_factor=factors, **given)
        exact = call(X.toarray(), y, penalty_factor=factors[places], **given)
        if call is fastreg.fit_cv:
            np.testing.assert_allclose(model.validation_error, exact.validation_error)
            model, exact = model.model, exact.model
        np.testing.assert_allclose(model.coef[places], exact.coef, atol=1e-10)
        np.testing.assert_allclose(model.intercept, exact.intercept, atol=1e-10)
        assert not np.delete(model.coef, places, axis=0).any()
    assert max(widths) <= 30
    wide.data[0] = np.nan
    with pytest.raises(ValueError, match=f"column {wide.indices[0]}"):
        fastreg.fit(wide, y, alpha=1, solver="iterative")


def test_a_sparse_row_is_predicted_without_a_copy_of_the_model(rng):
    X, y = word_counts(rng, 90, 30), rng.normal(size=(90, 8))
    wide, exact = hashed(X)[0], fastreg.fit(X.toarray(), y, alpha=1)
    model, row = fastreg.fit(wide, y, alpha=1, solver="iterative"), wide[:1]
    np.testing.assert_allclose(model.predict(row), exact.predict(X[:1].toarray()), atol=1e-9)
    tracemalloc.start()
    model.predict(row)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < model.coef.nbytes / 2
    row.data[0] = np.nan
    with pytest.raises(ValueError, match=f"column {row.indices[0]}"):
        model.predict(row)
