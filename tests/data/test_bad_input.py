"""Each error names the cause and a remedy, and leaves the inputs as they were."""

import datetime
from functools import partial

import numpy as np
import pytest

import fastreg

X4, Y4 = np.eye(4, 3) + 1, np.arange(4.0)


def model_for(X):
    return fastreg.fit(np.eye(2, X.shape[1]), [0, 1])


CALLS = {
    "fit": fastreg.fit,
    "extended": lambda X, y, **k: fastreg.fit(X, y, precision="extended", **k),
    "moments": lambda X, y, **k: fastreg.moments(X, y, **k).solve(),
    "loss": lambda X, y, **k: fastreg.loss(X, y, np.zeros(X.shape[1]), **k),
    "gradient": lambda X, y, **k: fastreg.gradient(X, y, np.zeros(X.shape[1]), **k),
    "score": lambda X, y, **k: model_for(X).score(X, y, **k),
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("shape", [(4, 3), (3000, 30), (5, 40)])
@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("X", np.inf, "X has an infinite value at row {row}, column 2. Drop"),
        ("X", np.nan, "X has NaN at row {row}, column 2. Drop"),
        ("y", -np.inf, "y has an infinite value at row {row}, column 0"),
        ("sample_weight", np.nan, "sample_weight has NaN at row {row}"),
        ("sample_weight", np.inf, "sample_weight has an infinite value at row {row}"),
        ("sample_weight", -1, "negative weight, -1.0, at row {row}"),
    ],
)
@pytest.mark.parametrize("at_end", [False, True])
def test_a_bad_cell_is_named(backend, rng, call, shape, name, value, message, at_end):
    m = shape[0]
    arrays = {"X": rng.normal(size=shape), "y": rng.normal(size=m), "sample_weight": np.ones(m)}
    row = at_end * (m - 1)
    arrays[name][(row, 2) if name == "X" else row] = value
    before = {key: array.copy() for key, array in arrays.items()}
    with pytest.raises(ValueError, match=message.format(row=row)):
        CALLS[call](**arrays, backend=backend)
    np.testing.assert_equal(arrays, before)


def test_gram_and_predict_name_a_bad_cell(backend):
    X = X4.copy()
    X[1, 2] = np.nan
    for call in (fastreg.gram, model_for(X).predict):
        with pytest.raises(ValueError, match="NaN at row 1, column 2"):
            call(X, backend=backend)


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("n", [3, 40])
def test_all_weights_zero(backend, call, n):
    with pytest.raises(ValueError, match=r"0 in every row|sample_weight of 0"):
        CALLS[call](np.eye(4, n), Y4, sample_weight=np.zeros(4), backend=backend)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"y": Y4[:2]}, ValueError, "X has 4 rows, but y has 2"),
        ({"X": X4.T}, ValueError, r"pass X\.T"),
        ({"X": X4[:0], "y": Y4[:0]}, ValueError, "X has no rows"),
        ({"X": X4[:, :0]}, ValueError, "X has no columns"),
        ({"X": X4[..., None]}, ValueError, "X has 3 dimensions"),
        ({"y": 1.0}, ValueError, "y has 0 dimensions"),
        ({"X": [[1, 2], [3]]}, ValueError, "ragged"),
        ({"X": X4 * 1j}, TypeError, "complex"),
        ({"y": list("1234")}, TypeError, "y holds text"),
        ({"y": np.array([1, 2, "3", 4], object)}, TypeError, "'3' at row 2"),
        ({"y": [1, 2, None, 4]}, ValueError, "NaN at row 2"),
        ({"y": None}, TypeError, "y is a NoneType"),
        ({"X": np.arange(4).astype("M8[D]")}, TypeError, "dates.*count days"),
        ({"X": [datetime.date(2020, 1, 1)] * 4}, TypeError, "at row 0"),
        ({"X": np.ma.masked_greater(X4, 1)}, ValueError, "masked entry at row 0, column 0"),
        ({"sample_weight": [1, 2]}, ValueError, "one weight per row"),
        ({"alpha": -1}, ValueError, "alpha holds -1.0"),
        ({"alpha": np.nan}, ValueError, "alpha holds nan"),
        ({"alpha": [1, 2]}, ValueError, "one per target"),
        ({"alpha": "1"}, TypeError, "alpha is '1'. Pass a number"),
        ({"backend": "gpu"}, ValueError, "'auto', 'blas', 'cpu' or 'cuda'"),
        ({"precision": "single"}, ValueError, "'auto', 'double' or 'extended'"),
        ({"fit_intercept": "False"}, TypeError, "True or False"),
        ({"threads": 0}, ValueError, "1 or more"),
        ({"threads": 1.5}, TypeError, "whole number"),
        ({"rank_tol": -1}, ValueError, "from 0 to below 1"),
    ],
)
def test_bad_arguments(changes, error, message):
    with pytest.raises(error, match=message):
        fastreg.fit(**{"X": X4, "y": Y4, **changes})


def test_shapes_that_do_not_fit_the_model():
    model = fastreg.fit(X4, Y4)
    with pytest.raises(ValueError, match=r"For one row, pass shape \(1, n\)"):
        model.predict(X4[0])
    with pytest.raises(ValueError, match="y has 3 column"):
        model.score(X4, X4)
    with pytest.raises(ValueError, match=r"coef has shape \(2,\)"):
        fastreg.loss(X4, Y4, [1, 2])
    with pytest.raises(ValueError, match="coef has nan at row 1"):
        fastreg.gradient(X4, Y4, [1, np.nan, 2])


@pytest.mark.parametrize(
    "call", [partial(fastreg.fit, solver="direct"), fastreg.moments, lambda X, _: fastreg.gram(X)]
)
@pytest.mark.parametrize("shape", [(10**6, 10**5), (10**5, 10**6)])
def test_a_work_matrix_over_the_limit_is_refused_before_any_pass(call, shape):
    with pytest.raises(ValueError, match="FASTREG_MAX_BYTES"):
        call(np.broadcast_to(1.0, shape), np.broadcast_to(1.0, shape[0]))


def test_the_limit_can_be_changed(monkeypatch, rng):
    X, y = rng.normal(size=(200, 100)), rng.normal(size=200)
    monkeypatch.setenv("FASTREG_MAX_BYTES", "1e4")
    with pytest.raises(ValueError, match="over the limit of 10,000"):
        fastreg.fit(X, y, solver="direct")
    monkeypatch.setenv("FASTREG_MAX_BYTES", "lots")
    with pytest.raises(ValueError, match="FASTREG_MAX_BYTES is 'lots'"):
        fastreg.fit(X, y)
