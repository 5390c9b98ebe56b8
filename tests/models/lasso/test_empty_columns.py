"""Paths skip the empty columns of a sparse X, and still give the fits of all columns."""

import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import fastreg
from fastreg._linalg.lasso import solve
from fastreg._models.lasso import solving, validation


@pytest.mark.parametrize("lower", [None, 0, 0.01])
def test_paths_are_those_of_the_stored_columns(rng, monkeypatch, lower):
    X = rng.normal(size=(60, 8)) * (rng.random((60, 8)) < 0.5)
    y, csr, widths = X[:, :2] + rng.normal(size=(60, 2)), sparse.csr_array(X), []
    wide = sparse.csr_array((csr.data, csr.indices * 100, csr.indptr), (60, 800))
    factors, given = rng.uniform(1, 2, 800), {"alphas": [0.01, 0.1], "bounds": (lower, None)}
    path = fastreg.lasso_path(X, y, penalty_factor=factors[::100], **given)
    choice = fastreg.fit_lasso_cv(X, y, penalty_factor=factors[::100], **given)

    def counted(solver, *others):
        widths.append(solver.stats.n)
        return solve.solve_lasso(solver, *others)

    for module in (solving, validation):
        monkeypatch.setattr(module, "solve_lasso", counted)
    wide_path = fastreg.lasso_path(wide, y, penalty_factor=factors, **given)
    assert_allclose(wide_path.coef[:, ::100], path.coef, atol=1e-10)
    assert_allclose(wide_path.coef[:, 1::100], lower or 0)
    assert_allclose(wide_path.intercept, path.intercept)
    wide_choice = fastreg.fit_lasso_cv(wide, y, penalty_factor=factors, **given)
    assert_allclose(wide_choice.validation_error, choice.validation_error)
    assert_allclose(wide_choice.train_error, choice.train_error)
    assert_allclose(wide_choice.model.coef[::100], choice.model.coef, atol=1e-10)
    assert set(widths[:-1]) == {800 if lower else 8}
