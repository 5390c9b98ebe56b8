"""What earlier versions pickled still opens whole."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import fastreg


def saved(name):
    return pickle.loads((Path(__file__).parent / "saved" / f"{name}.pickle").read_bytes())


def test_linear_fit_of_format_1():
    model = saved("linear_fit_1")
    np.testing.assert_allclose(model.coef, [[0.18, 0], [0.36, 0]])
    np.testing.assert_allclose(model.predict([[4, 8]]), [[3.5, 1]])
    np.testing.assert_allclose(
        [model.intercept, model.rss, model.r2, model.alpha],
        [[-0.1, 1], [0.7, 0], [81 / 95, 1], [0, 2]],
    )
    assert (model.rank, model.n_rows, model.backend) == (1, 4, "blas")
    assert "x0, x1" in repr(model)


def test_moments_of_format_1():
    model = (saved("moments_1") + fastreg.moments([2, 3], [1, 3])).solve()
    assert (*model.coef, model.intercept, model.rss) == pytest.approx((0.9, -0.1, 0.7))


def test_descent_fit_of_format_1():
    model = saved("descent_fit_1")
    np.testing.assert_allclose([*model.coef, model.intercept], [1.2, 0.5])
    assert model.predict([10]) == pytest.approx([12.5])
    assert (model.n_iter, model.converged, model.learning_rate) == (1, False, 0.2)
    assert model.losses == pytest.approx([1.39])


def test_a_later_format_is_refused():
    model = saved("linear_fit_1")
    with pytest.raises(ValueError, match="Upgrade fastreg"):
        model.__setstate__({**model.__getstate__(), "format": 99})
