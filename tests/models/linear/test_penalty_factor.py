"""Ridge with a factor for each feature's penalty."""

import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse
from sklearn.model_selection import KFold, LeaveOneOut

import fastreg
from fastreg._linalg.solution import ErrorEstimate
from fastreg._models.linear.accuracy import warn_of_inaccuracy

SHAPES = [(40, 9), (14, 30), (14, 230)]
CASES = [
    ("none", {}),
    ("some", {"standardize": True}),
    ("some", {"fit_intercept": False}),
    ("dependent", {}),
    ("dependent", {"standardize": True}),
]


def data(rng, m, n, controls):
    X = rng.normal(size=(m, n)) * rng.uniform(0.5, 5, n) + rng.normal(size=n)
    factors = rng.uniform(0.2, 5, n)
    if controls != "none":
        factors[:4] = 0
    if controls == "dependent":
        X[:, :4] = np.eye(4)[
            np.minimum(np.arange(m) % 13, 3 * (np.arange(m) == 5) + np.arange(m) % 3) % 4
        ]
        X[:, 4] = X[:, 0]  # A penalised copy of a control.
    Y = X[:, :6] @ rng.normal(size=(6, 2)) + rng.normal(3, 1, size=(m, 2))
    return X, Y, factors, rng.uniform(0.5, 2, m)


def by_numpy(X, Y, weights, alpha, factors, fit_intercept=True, standardize=False):
    """Return the minimum-norm coefficients and the leverages, from the penalty as extra rows."""
    spreads = np.sqrt(np.average((X - np.average(X, 0, weights)) ** 2, 0, weights))
    X, Y = (
        np.sqrt(weights)[:, None] * (a - np.average(a, 0, weights) * fit_intercept) for a in (X, Y)
    )
    inverse = np.linalg.pinv(
        np.vstack([X, np.diag(np.sqrt(alpha * factors) * spreads**standardize)]), 1e-12
    )
    inverse = inverse[:, : len(X)]
    return inverse @ Y, (X @ inverse).diagonal() + fit_intercept * weights / weights.sum()


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize(("controls", "options"), CASES, ids=str)
def test_every_way_gives_the_penalised_fit(rng, shape, controls, options, backend):
    X, Y, factors, weights = data(rng, *shape, controls)
    coef, leverages = by_numpy(X, Y, weights, 7, factors, **options)
    penalty = {"alpha": 7, "penalty_factor": factors, **options}
    common = {"sample_weight": weights, "backend": backend}
    model, plain = fastreg.fit(X, Y, **penalty, **common), fastreg.fit(X, Y, **options, **common)
    for own in (
        model,
        fastreg.fit(sparse.csr_array(X), Y, **penalty, **common),
        fastreg.fit(X, Y, solver="iterative", **penalty, **common),
        fastreg.moments(X, Y, **common).solve(**penalty),
    ):
        np.testing.assert_allclose(own.coef, coef, atol=1e-9)
        residuals = Y - X @ own.coef - own.intercept
        np.testing.assert_allclose(own.predict(X), Y - residuals)
        np.testing.assert_allclose(own.rss, weights @ residuals**2)
        np.testing.assert_allclose(own.r2, own.score(X, Y, sample_weight=weights))
        np.testing.assert_allclose(weights @ residuals * bool(own.intercept.any()), 0, atol=1e-9)
    assert (model.rank, model.n_rows) == (plain.rank, len(X))
    loaded = pickle.loads(pickle.dumps(model))
    np.testing.assert_allclose(loaded.leverage(X, sample_weight=weights), leverages, atol=1e-9)


@pytest.mark.parametrize("shape", [(18, 9), (14, 30)], ids=str)
@pytest.mark.parametrize(("controls", "options"), CASES, ids=str)
@pytest.mark.parametrize(
    ("cv", "alphas"), [(KFold(3), [0, 2, 500]), ("loo", [2, 500]), ("loo", [0, 2])]
)
def test_cross_validation_has_the_errors_of_refits(rng, shape, controls, options, cv, alphas):
    X, Y, factors, weights = data(rng, *shape, controls)
    options = options | {"penalty_factor": factors}

    def error(train, test, alpha):
        model = fastreg.fit(
            X[train], Y[train], alpha=alpha, sample_weight=weights[train], **options
        )
        return np.average((model.predict(X[test]) - Y[test]) ** 2, 0, weights[test])

    found = fastreg.fit_cv(X, Y, alphas=alphas, cv=cv, sample_weight=weights, **options)
    splits, every = (LeaveOneOut() if cv == "loo" else cv).split(X), np.arange(len(X))
    expected = [[error(*split, alpha) for alpha in alphas] for split in splits]
    np.testing.assert_allclose(found.fold_errors, expected, rtol=1e-7)
    expected = [error(every, every, alpha) for alpha in alphas]
    np.testing.assert_allclose(found.train_error, expected, rtol=1e-7, atol=1e-20)


@pytest.mark.parametrize(
    ("shape", "solver"),
    [((40, 9), "direct"), ((14, 30), "direct"), ((400, 170), "direct"), ((40, 9), "iterative")],
    ids=str,
)
def test_the_default_grid_spans_the_penalised_columns(rng, shape, solver):
    X, Y, factors, _ = data(rng, *shape, "some")
    found = fastreg.fit_cv(X, Y, cv=2, penalty_factor=1e6 * factors, solver=solver)
    of_controls = fastreg.fit(X[:, :4], Y).rss / len(X)
    np.testing.assert_allclose(found.train_error[-1], of_controls, rtol=3e-3)
    assert found.alphas[-1] < 1e3


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_factors_of_zero_and_an_alpha_of_zero_are_least_squares(rng, shape):
    X, Y, factors, _ = data(rng, *shape, "some")
    expected = fastreg.fit(X, Y)
    for model in (
        fastreg.fit(X, Y, alpha=3, penalty_factor=0),
        fastreg.moments(X, Y).solve(alpha=3, penalty_factor=0),
    ):
        np.testing.assert_allclose(model.coef, expected.coef, atol=1e-10)
        np.testing.assert_allclose(model.summary().stderr, expected.summary().stderr)
    mixed = fastreg.fit(X, Y, alpha=[0, 3], penalty_factor=factors)
    np.testing.assert_allclose(mixed.coef[:, 0], expected.coef[:, 0], atol=1e-10)
    np.testing.assert_allclose(
        mixed.coef[:, 1], by_numpy(X, Y, np.ones(len(X)), 3, factors)[0][:, 1]
    )
    assert "ridge fit is biased" in repr(mixed.summary())


def test_a_penalty_too_faint_to_tell_a_copy_from_its_control_warns(rng):
    X, Y, factors, _ = data(rng, 40, 9, "dependent")
    with pytest.warns(fastreg.AccuracyWarning):
        fastreg.fit(X, Y, alpha=1e-40, penalty_factor=factors)


def test_wide_columns_that_the_controls_all_but_explain_warn(rng):
    X, Y, factors, _ = data(rng, *SHAPES[2], "some")
    X[:, 4:] += 1e9 * X[:, :1]
    with pytest.warns(fastreg.AccuracyWarning):
        fastreg.fit(X, Y, alpha=1, penalty_factor=factors)


@pytest.mark.parametrize(
    ("shape", "cv", "alphas"), [((40, 36), 4, [1]), ((12, 16), "loo", [0, 1]), ((30, 9), 4, [1])]
)
@pytest.mark.parametrize(
    ("dtype", "offset", "fit_intercept"),
    [(float, 0, True), (np.float32, 0, True), (float, 1e4, False)],
)
def test_a_control_that_is_the_rounded_sum_of_others_adds_nothing(
    rng, shape, cv, alphas, dtype, offset, fit_intercept
):
    X = rng.normal(offset, size=shape).astype(dtype)
    X[:, 0] = X[:, 1] + X[:, 2]
    y, factors = X[:, :5].sum(axis=1) + rng.normal(size=len(X)), 1.0 * (np.arange(shape[1]) > 2)
    options = {"alphas": alphas, "cv": cv, "fit_intercept": fit_intercept}
    found = fastreg.fit_cv(X, y, penalty_factor=factors, **options)
    expected = fastreg.fit_cv(X[:, 1:], y, penalty_factor=factors[1:], **options)
    assert found.validation_error[-1] == pytest.approx(expected.validation_error[-1], rel=1e-5)
    assert found.train_error[-1] == pytest.approx(expected.train_error[-1], rel=1e-5)
    model = fastreg.fit(X, y, alpha=1, penalty_factor=factors, fit_intercept=fit_intercept)
    assert model.rss / len(X) == pytest.approx(expected.train_error[-1], rel=1e-5)
    assert model.coef[0] == pytest.approx(model.coef[1] + model.coef[2], abs=1e-5)


def test_columns_whose_squares_overflow(rng):
    X, Y, factors, _ = data(rng, *SHAPES[2], "some")
    huge = fastreg.fit(X * 2.0**510, Y, alpha=2.0**1020, penalty_factor=factors)
    expected = fastreg.fit(X, Y, alpha=1, penalty_factor=factors)
    np.testing.assert_allclose(huge.coef * 2.0**510, expected.coef, atol=1e-11)


@pytest.mark.parametrize("errors", [(np.nan, 0.0), (0.0, np.nan)])
def test_an_error_that_is_nan_is_the_worst(errors):
    unknown, exact = ErrorEstimate(*errors, False), ErrorEstimate(0.0, 0.0, False)
    assert not unknown.meets_tolerance
    assert not ErrorEstimate.worst_of([exact, unknown]).meets_tolerance
    with pytest.warns(fastreg.AccuracyWarning, match=" 0 digits"):
        warn_of_inaccuracy(SimpleNamespace(error_estimate=unknown, condition=1.0), "")


def test_a_dense_copy_over_the_limit_is_left_to_the_iterative_solver(rng, monkeypatch):
    X, Y, factors, _ = data(rng, *SHAPES[2], "some")
    expected = fastreg.fit(X, Y, alpha=1, penalty_factor=factors)
    monkeypatch.setenv("FASTREG_MAX_BYTES", "2e4")
    with pytest.raises(ValueError, match="Leave solver and precision at 'auto'"):
        fastreg.fit(X, Y, alpha=1, penalty_factor=factors, solver="direct")
    found = fastreg.fit(X, Y, alpha=1, penalty_factor=factors)
    np.testing.assert_allclose(found.coef, expected.coef, atol=1e-9)
