"""`fit` and `Moments.solve` within bounds."""

import pickle

import dask.array as da
import numpy as np
import pytest
from scipy.optimize import lsq_linear, nnls

import fastreg
from tests.models.lasso.test_lasso import LINE, sparse_truth


@pytest.mark.parametrize("unit", [1, 1e-20, 1e-200, 1e150])
def test_non_negative_in_any_units(unit, backend):
    X, y = np.array([[1, 1], [1, 2], [1, 3]]) * unit, np.array([3, 2, 1]) * unit
    model = fastreg.fit(X, y, bounds=(0, None), fit_intercept=False, backend=backend)
    assert model.coef.tolist() == [pytest.approx(2, rel=1e-15), 0]


@pytest.mark.parametrize(("shape", "alpha"), [((80, 12), 0), ((80, 12), 30), ((15, 40), 2)])
def test_as_scipys_bounded_least_squares(rng, shape, alpha, backend):
    (X, y), n = sparse_truth(rng, *shape), shape[1]
    weights, (lower, upper) = rng.uniform(0.5, 2, len(X)), np.sort(rng.normal(size=(2, n)), 0) / 3
    lower[::3], upper[::4], roots = -np.inf, np.inf, np.sqrt(weights)
    design = np.block([[X * roots[:, None], roots[:, None]], [np.eye(n, n + 1) * alpha**0.5]])
    ends = np.append(lower, -np.inf), np.append(upper, np.inf)
    expected = lsq_linear(design, np.append(y * roots, np.zeros(n)), ends, "bvls", tol=1e-14)
    options, common = {"alpha": alpha, "bounds": (lower, upper)}, {"sample_weight": weights}
    for model in (
        fastreg.fit(X, y, backend=backend, **options, **common),
        fastreg.fit(X, y, precision="extended", **options, **common),
        fastreg.moments(X, y, backend=backend, **common).solve(**options),
        fastreg.fit(da.from_array(X, (9, n)), y, **options, **common),
    ):
        np.testing.assert_allclose([*model.coef, model.intercept], expected.x, atol=1e-11)
        np.testing.assert_array_equal(model.coef == lower, expected.active_mask[:n] < 0)
        np.testing.assert_array_equal(model.coef == upper, expected.active_mask[:n] > 0)
        assert model.rss == pytest.approx(weights @ (y - model.predict(X)) ** 2)
        assert model.rank == min(n, len(X) - 1)


@pytest.mark.parametrize("noise", [0, 1])
def test_non_negative_with_far_more_features_than_rows(rng, noise, monkeypatch):
    monkeypatch.setenv("FASTREG_MAX_BYTES", "2e7")
    X = rng.random((40, 3000))
    y = X[:, :5].sum(axis=1) + noise * rng.normal(size=40)
    model = fastreg.fit(X, y, bounds=(0, None), fit_intercept=False)
    assert model.coef.min() == 0
    assert model.rss == pytest.approx(nnls(X, y)[1] ** 2, rel=1e-9, abs=1e-24)


def test_overlapping_peaks_that_are_far_from_full_rank(rng):
    X = np.exp(-np.square(np.linspace(0, 1, 200)[:, None] - np.linspace(0, 1, 80)) / 0.01)
    y = X[:, [10, 40, 60]].sum(axis=1) + 1e-3 * rng.normal(size=200)
    model = fastreg.fit(X, y, bounds=(0, None), fit_intercept=False)
    np.testing.assert_allclose(model.coef, nnls(X, y)[0], atol=1e-7)


def test_an_exact_fit_has_exact_zeros(rng, backend):
    X, coef = rng.integers(-9, 9, (5000, 8)), np.array([3, 0, 0, 1, 0, 2, 0, 0])
    model = fastreg.fit(X, X @ coef, bounds=(0, None), backend=backend)
    np.testing.assert_allclose(model.coef, coef, rtol=1e-13)
    assert model.rss == 0


def test_slack_bounds_leave_the_minimum_norm_fit_and_its_summary(rng):
    X, y = sparse_truth(rng, 40, 4)
    X = np.c_[X, X[:, 0]]
    model, expected = fastreg.fit(X, y, bounds=(-9, [None, 9, 9, 9, 9])), fastreg.fit(X, y)
    np.testing.assert_allclose(model.coef, expected.coef)
    np.testing.assert_allclose(model.summary().stderr, expected.summary().stderr)


def test_equal_bounds_fix_a_coefficient(rng):
    X, y = sparse_truth(rng, 40, 4)
    model = fastreg.fit(X, y, bounds=([0.1, None, None, None], [0.1, None, None, None]))
    assert model.coef[0] == 0.1
    np.testing.assert_allclose(model.coef[1:], fastreg.fit(X[:, 1:], y - 0.1 * X[:, 0]).coef)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"bounds": (0, None), "max_norm": 1}, "max_norm cannot be combined with bounds"),
        ({"penalty_factor": [1], "max_norm": 1}, "with penalty_factor"),
        ({"bounds": (0, None), "solver": "iterative"}, "bounds needs the direct solver"),
    ],
    ids=str,
)
def test_what_does_not_combine(options, words):
    with pytest.raises(ValueError, match=words):
        fastreg.fit(*LINE, **options)


@pytest.mark.parametrize("cov", ["classical", "HC1"])
def test_only_a_target_on_a_bound_loses_its_inference(rng, cov):
    X = rng.normal(size=(50, 2))
    Y = X @ [[1, 1], [2, -2]] + rng.normal(size=(50, 2))
    model = pickle.loads(pickle.dumps(fastreg.fit(X, Y, bounds=(0, None))))
    summary, expected = (own.summary(X, Y, cov=cov) for own in (model, fastreg.fit(X, Y)))
    for name in ("stderr", "pvalues", "fvalue", "aic"):
        np.testing.assert_allclose(getattr(summary, name)[..., 0], getattr(expected, name)[..., 0])
        assert np.isnan(getattr(summary, name)[..., 1]).all()
    assert "lies on its bound" in repr(summary)
    influence = model.influence(X, Y)
    for values in (influence.loo_residuals, influence.studentized, influence.cooks_distance):
        assert np.isnan(values).sum(axis=0).tolist() == [0, 50]
    with pytest.raises(ValueError, match="Fit without bounds"):
        model.predict_interval(X)


def test_a_target_on_a_bound_has_no_leverage(rng):
    X = rng.normal(size=(50, 2))
    Y = X @ [[1, 1], [2, -2]] + rng.normal(size=(50, 2))
    both, bounded = (fastreg.fit(X, y, bounds=(0, None)) for y in (Y, Y[:, 1]))
    expected = np.c_[fastreg.fit(X, Y).leverage(X), np.full(50, np.nan)]
    np.testing.assert_allclose(both.influence(X, Y).leverage, expected)
    for model, own in ((both, expected), (bounded, expected[:, 1])):
        with pytest.warns(RuntimeWarning, match="no hat matrix"):
            np.testing.assert_allclose(model.leverage(X), own, strict=True)


@pytest.mark.parametrize("penalty", [{"alpha": 2}, {"alpha": 2, "penalty_factor": 0}], ids=str)
@pytest.mark.parametrize("shape", [(40, 6), (12, 40), (12, 500)], ids=str)
def test_each_target_within_its_bounds_keeps_the_plain_fit(rng, shape, penalty):
    X, _ = sparse_truth(rng, *shape)
    X[:, 1] = X[:, 0]
    Y = np.c_[-90 * X[:, 2], X[:, 0] + rng.normal(size=len(X))]
    model = fastreg.fit(X, Y, bounds=(-1, None), **penalty)
    plain = fastreg.fit(X, Y[:, 1], **penalty)
    assert model.coef[:, 0].min() == -1
    assert model.rss[0] == pytest.approx(fastreg.fit(X, Y[:, 0], bounds=(-1, None), **penalty).rss)
    np.testing.assert_allclose(model.coef[:, 1], plain.coef, atol=1e-12)
    np.testing.assert_allclose(model.predict(X)[:, 1], plain.predict(X))
    assert model.alpha == 2


def test_slack_bounds_cost_a_wide_ridge_no_memory(rng, monkeypatch):
    monkeypatch.setenv("FASTREG_MAX_BYTES", "1e5")
    X, y = sparse_truth(rng, 20, 900)
    model = fastreg.fit(X, y, alpha=1, bounds=(-9, 9))
    np.testing.assert_array_equal(model.coef, fastreg.fit(X, y, alpha=1).coef)
