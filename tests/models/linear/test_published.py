"""Public data sets with published answers."""

import numpy as np
import pytest

import fastreg
from tests import nist


@pytest.fixture
def data(request, name):
    if name in nist.IN_EVERY_CLONE:
        return nist.built_in(name)
    return nist.load(request.getfixturevalue("reference_data"), name)


@pytest.mark.parametrize("name", nist.IN_EVERY_CLONE)
def test_built_in_sets_are_those_of_nist(reference_data, data, name):
    np.testing.assert_equal(tuple(data), tuple(nist.load(reference_data, name)))


@pytest.mark.parametrize("name", nist.CEILINGS)
@pytest.mark.parametrize("precision", ["auto", "extended"])
def test_nist_reaches_the_ceiling(data, backend, name, precision):
    options = {"fit_intercept": data.fit_intercept, "backend": backend, "precision": precision}
    model = fastreg.fit(data.X, data.y, **options)
    assert model.rank == data.X.shape[1]
    assert data.digits(model.coef, model.intercept) >= nist.CEILINGS[name] - 0.5


@pytest.mark.parametrize("name", nist.CEILINGS)
def test_nist_standard_errors(data, backend, name):
    model = fastreg.fit(data.X, data.y, fit_intercept=data.fit_intercept, backend=backend)
    digits = 7 if name == "Filip" else 10
    zero = 0 if data.certified_errors.all() else 1e-13
    np.testing.assert_allclose(model.summary().stderr, data.certified_errors, 10.0**-digits, zero)


@pytest.mark.parametrize("name", ["Wampler5", "Filip"])
def test_nist_in_double_precision_warns(reference_data, name):
    data = nist.load(reference_data, name)
    with pytest.warns(fastreg.AccuracyWarning, match=r"digits.*precision='auto'"):
        fastreg.fit(data.X, data.y, precision="double")


def test_prostate_gives_table_3_2_of_elements_of_statistical_learning(reference_data, backend):
    table = np.loadtxt(reference_data / "prostate.data", skiprows=1)
    X, y, train = table[:, 1:9], table[:, 9], table[:, 10] == 1
    X = (X - X.mean(axis=0)) / X.std(axis=0, ddof=1)
    model = fastreg.fit(X[train], y[train], backend=backend)
    published = [2.46, 0.68, 0.26, -0.14, 0.21, 0.31, -0.29, -0.02, 0.27]
    assert np.r_[model.intercept, model.coef] == pytest.approx(published, abs=0.005)
    errors = [0.09, 0.13, 0.10, 0.10, 0.10, 0.12, 0.15, 0.15, 0.15]
    scores = [27.60, 5.37, 2.75, -1.40, 2.06, 2.47, -1.87, -0.15, 1.74]
    assert model.summary().stderr == pytest.approx(errors, abs=0.005)
    assert model.summary().tvalues == pytest.approx(scores, abs=0.005)
    assert model.loss(X[~train], y[~train]) == pytest.approx(0.521, abs=0.0005)


def test_wine_gives_the_figures_of_r(reference_data, backend):
    table = np.loadtxt(reference_data / "winequality-red.csv", delimiter=";", skiprows=1)
    model = fastreg.fit(table[:, :-1], table[:, -1], backend=backend)
    assert (model.intercept, model.coef[7]) == pytest.approx((21.97, -17.88), abs=0.005)
    assert (model.coef[10], model.r2) == pytest.approx((0.2762, 0.3606), abs=0.00005)
    summary = model.summary()
    assert np.sqrt(summary.sigma2) == pytest.approx(0.648, abs=0.0005)
    assert (*summary.stderr[[0, 8]], summary.fvalue) == pytest.approx(
        (21.19, 21.63, 81.35), abs=0.005
    )
    assert summary.stderr[11] == pytest.approx(0.02648, abs=0.000005)


def test_energy_has_rank_7_and_the_figures_of_r(reference_data, backend):
    table = np.loadtxt(reference_data / "ENB2012_data.csv", delimiter=",", skiprows=1)
    model = fastreg.fit(table[:, :8], table[:, 8:], backend=backend)
    assert model.rank == 7
    assert "x1, x2, x3\n" in repr(model)
    assert model.r2 == pytest.approx([0.9162, 0.8878], abs=0.00005)
    assert model.coef[[4, 6], 0] == pytest.approx([4.169954, 19.932736], abs=5e-7)
    errors = model.summary().stderr
    assert errors[[5, 7], 0] == pytest.approx([0.337990, 0.813986], abs=5e-7)
    assert np.flatnonzero(np.isnan(errors).any(axis=1)).tolist() == [2, 3, 4]
