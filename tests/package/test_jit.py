"""`fastreg.jit.fit`."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastreg
from fastreg import Status
from fastreg.jit import fit
from tests.models.many.test_many import hard_items
from tests.processes import python


def test_it_agrees_with_fit(rng):
    X, y, weights = rng.integers(9, size=(50, 6))[:, ::-2], rng.normal(size=(50, 2)), rng.random(50)
    X.flags.writeable = False
    for alpha, fit_intercept in ((np.array([0.0, 2.0]), True), (np.ones(1), False)):
        *found, status = fit(X, y, alpha, fit_intercept, weights)
        model = fastreg.fit(X, y, alpha=alpha, fit_intercept=fit_intercept, sample_weight=weights)
        assert_allclose(np.vstack(found), np.vstack([model.coef, model.intercept, model.rss]))
        assert status == Status.OK


@pytest.mark.filterwarnings("ignore::fastreg.AccuracyWarning")
def test_a_hard_problem_is_solved_or_flagged(rng):
    statuses = set()
    for X, y in hard_items(rng):
        coef, _, _, status = fit(X, y)
        statuses.add(status)
        if status != Status.INACCURATE:
            model = fastreg.fit(X, y)
            assert_allclose(coef, model.coef, rtol=1e-8, atol=1e-14)
            assert status == (model.rank < 4)
    assert statuses == {Status.OK, Status.RANK_DEFICIENT, Status.INACCURATE}


def test_a_dependence_up_to_rounding(rng):
    X, y = rng.normal(size=(30, 3)), rng.normal(size=30)
    X[:, 2] = 1.8 * X[:, 1] + 32
    coef, _, _, status = fit(X, y)
    assert status == Status.RANK_DEFICIENT
    assert_allclose(coef, fastreg.fit(X, y, precision="extended").coef, rtol=1e-12)


def test_trouble_is_a_status():
    X, y = np.eye(5, 2), np.arange(5.0)
    for arguments, expected in [
        ((X * np.nan, y), Status.NOT_FINITE),
        ((X[:2], y[:2]), Status.TOO_FEW_ROWS),
        ((X[:0], y[:0]), Status.TOO_FEW_ROWS),
        ((X, y[1:]), Status.BAD_ARGUMENT),
        ((X, y, -1.0), Status.BAD_ARGUMENT),
        ((X, y, 0.0, True, -y), Status.BAD_ARGUMENT),
        ((X, y, 0.0, True, y[1:]), Status.BAD_ARGUMENT),
    ]:
        coef, intercept, rss, status = fit(*arguments)
        assert status == expected
        assert np.isnan([*coef, intercept, rss]).all()
    with pytest.raises(numba.TypingError, match="Pass a NumPy array of real numbers"):
        fit(X + 1j, y)


CACHED = """
import numba, numpy as np, fastreg.jit
from fastreg import Status

@numba.njit(parallel=True, cache=True)
def slopes(X, y):
    out = np.empty(len(X))
    for item in numba.prange(len(X)):
        coef, _, _, status = fastreg.jit.fit(X[item], y[item], fit_intercept=False)
        out[item] = coef[0] if status == Status.OK else -1
    return out

X = np.arange(4000, dtype="f4").reshape(1000, 4)
assert np.allclose(slopes(X, X * np.arange(1000.0)[:, None]), np.arange(1000))
print(sum(slopes.stats.cache_hits.values()))
"""


def test_in_prange_and_from_a_cache(tmp_path):
    (script := tmp_path / "user.py").write_text(CACHED)
    runs = [python(script, NUMBA_CACHE_DIR=str(tmp_path), PYTHONPATH=".") for _ in range(2)]
    assert runs == ["0", "1"]
