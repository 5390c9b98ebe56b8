"""Whole numbers, such as nanoseconds, that float64 cannot hold."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastreg

EPOCH = 1_700_000_000_000_000_000
STEPS = 37 * np.arange(60)


def test_a_perfect_fit_of_them_has_no_residuals(backend):
    x, t, on = STEPS.astype(float), EPOCH + STEPS, {"backend": backend}
    model = pickle.loads(pickle.dumps(fastreg.fit(x, t, **on)))
    assert (model.score(x, t, **on), model.loss(x, t, **on)) == (1, 0)
    assert_allclose(model.influence(x, t, **on).residuals, 0, atol=1e-12)
    assert_allclose(model.summary(x, t, cov="HC1", **on).stderr, 0, atol=1e-12)


MODELS = {
    "fit": fastreg.fit,
    "extended": lambda X, y: fastreg.fit(X, y, precision="extended"),
    "standardised": lambda X, y: fastreg.fit(X, y, alpha=3, standardize=True),
    "bounded": lambda X, y: fastreg.fit(X, y, max_norm=20),
    "moments": lambda X, y: fastreg.moments(X, y).solve(alpha=3),
    "fit_gd": lambda X, y: fastreg.fit_gd(X, y, alpha=3, tol=1e-10),
    "fit_cv": lambda X, y: fastreg.fit_cv(X, y, alphas=[1, 30]).model,
    "fit_bayes": lambda X, y: fastreg.fit_bayes(X, y, sigma2=900),
    "fit_kernel": fastreg.fit_kernel,
    "linear kernel": lambda X, y: fastreg.fit_kernel(X, y, kernel="linear"),
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("shape", [(60, 2), (1500, 3), (12, 30)])
def test_an_offset_of_y_changes_no_error(rng, name, shape):
    X = rng.normal(size=shape)
    y = (40 * (X[:, :2] + rng.normal(size=(len(X), 2)))).astype(np.int64)
    near, far = (pickle.loads(pickle.dumps(MODELS[name](X, own))) for own in (y, EPOCH + y))
    assert far.loss(X, EPOCH + y) == pytest.approx(near.loss(X, y), rel=1e-6, abs=1e-12)
    assert_allclose(far.score(X, EPOCH + y), near.score(X, y), atol=1e-7)


@pytest.mark.parametrize("shape", [(60, 2), (12, 30)])
@pytest.mark.parametrize("cv", [3, "loo"])
def test_nor_any_error_of_cross_validation(rng, shape, cv):
    X, y = rng.normal(size=shape), rng.integers(100, size=shape[0])
    near, far = (fastreg.fit_cv(X, own, alphas=[1, 30], cv=cv) for own in (y, EPOCH + y))
    assert_allclose(far.fold_errors, near.fold_errors, rtol=1e-8)
    residuals = far.model.influence(X, EPOCH + y).loo_residuals
    assert_allclose(residuals, near.model.influence(X, y).loo_residuals, rtol=1e-8)


def test_an_offset_of_wide_standardised_columns_changes_no_prediction(rng):
    X, y = rng.integers(1000, size=(12, 30)), rng.normal(size=12)
    near, far = (fastreg.fit(own, y, alpha=3, standardize=True) for own in (X, 2**54 + 1 + X))
    assert_allclose(far.predict(2**54 + 1 + X), near.predict(X), rtol=1e-9)


CONTAINERS = {
    "pandas": pd.DataFrame,
    "nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "objects": lambda columns: pd.DataFrame(columns).astype(object),
    "Polars": pl.DataFrame,
    "Arrow": pa.table,
    "lists": lambda columns: list(zip(*(own.tolist() for own in columns.values()), strict=True)),
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("filler", [0, -(2**63), 2**63 - 1])
@pytest.mark.parametrize("way", ["dropped", "weight 0", "own group"])
def test_an_absent_row_does_not_hide_their_rounding(rng, container, filler, way):
    t, y, is_present = EPOCH + STEPS, STEPS.astype(float), np.arange(60) > 0
    t[0], y[0] = filler, np.nan
    X = CONTAINERS[container]({"t": t, "z": rng.normal(size=60)})
    calls = {
        "dropped": lambda: fastreg.fit(X, y, missing="drop"),
        "weight 0": lambda: fastreg.fit(X, y, sample_weight=is_present),
        "own group": lambda: fastreg.fit_grouped(X, y, is_present),
    }
    with pytest.warns(fastreg.AccuracyWarning, match="Subtract an offset"):
        calls[way]()


def test_those_that_span_days_need_no_warning(rng):
    t = EPOCH + rng.integers(10**15, size=60)
    t[0] = 0
    X = pd.DataFrame({"t": t, "z": rng.normal(size=60)})
    model = fastreg.fit(X, (t - EPOCH) / 1e9, sample_weight=np.arange(60) > 0)
    assert_array_equal(model.coef[0].round(18), 1e-9)


@pytest.mark.parametrize("cov", ["classical", "HC1"])
def test_noise_below_the_spacing_of_floats_is_still_noise(rng, cov):
    x, noise = rng.normal(size=(2, 200))
    y = (50 * x + 100 * noise).astype(np.int64)
    near, far = (fastreg.fit(x, own).summary(x, own, cov=cov) for own in (y, EPOCH + y))
    assert (far.pvalues[1], far.fvalue) == pytest.approx((near.pvalues[1], near.fvalue))
    near, far = (fastreg.fit(x, own).influence(x, own).studentized for own in (y, EPOCH + y))
    assert_allclose(far, near, rtol=1e-8)
