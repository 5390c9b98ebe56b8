"""`fit` and `LinearFit` on ordinary data."""

import copy
import pickle
from decimal import Decimal
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score

import fastreg
from tests.layouts import CONVERTED_DTYPES, LAYOUTS, NATIVE_DTYPES


@pytest.fixture
def data(rng):
    X = rng.normal(2.0, 1.0, (300, 4))
    return X, X @ rng.normal(size=(4, 3)) + rng.normal(size=(300, 3)) + 7


@pytest.mark.parametrize("alpha", [0.0, 2.5, [0.0, 30.0, 1.0]])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("weighted", [False, True])
def test_agrees_with_scikit_learn(backend, rng, data, alpha, fit_intercept, weighted):
    (X, y), weights = data, {"sample_weight": rng.random(300) if weighted else None}
    model = fastreg.fit(X, y, alpha=alpha, fit_intercept=fit_intercept, backend=backend, **weights)
    peer = Ridge(np.broadcast_to(alpha, 3).copy(), fit_intercept=fit_intercept, solver="svd")
    fitted = peer.fit(X, y, **weights).predict(X)
    w = weights["sample_weight"] if weighted else np.ones(300)
    r2 = r2_score(y, fitted, multioutput="raw_values", **weights)
    for found, expected in [
        (model.coef, peer.coef_.T),
        (model.intercept, peer.intercept_),
        (model.predict(X, backend=backend), fitted),
        (model.rss, w @ (y - fitted) ** 2),
        (model.loss(X, y, backend=backend, **weights), model.rss.sum() / w.sum()),
        (model.r2, r2),
        (model.score(X, y, backend=backend, **weights), r2),
        (model.alpha, alpha),
    ]:
        np.testing.assert_allclose(found, expected, rtol=1e-10)
    assert (model.rank, model.n_rows, model.backend) == (4, 300, backend)


@given(
    n=st.integers(1, 45),
    spare_rows=st.integers(20, 700),
    p=st.integers(1, 12),
    dtypes=st.tuples(*[st.sampled_from(NATIVE_DTYPES + CONVERTED_DTYPES)] * 3),
    layouts=st.tuples(*[st.sampled_from(list(LAYOUTS))] * 3),
    weighted=st.booleans(),
)
def test_any_shape_layout_and_dtype(backend, n, spare_rows, p, dtypes, layouts, weighted):
    m = 2 * n + spare_rows
    rng = np.random.default_rng(m)
    X, y, w = (
        LAYOUTS[layout](rng.integers(least, 2 if dtype == "?" else 100, shape).astype(dtype))
        for shape, least, dtype, layout in zip(
            [(m, n), (m, p), m], [0, 0, 1], dtypes, layouts, strict=True
        )
    )
    before = [array.copy() for array in (X, y, w)]
    model = fastreg.fit(X, y, sample_weight=w if weighted else None, backend=backend)
    design = np.c_[X.astype(float), np.ones(m)]
    roots = np.sqrt(w.astype(float))[:, None] if weighted else 1.0
    expected = np.linalg.lstsq(design * roots, y.astype(float) * roots)[0]
    np.testing.assert_allclose(np.vstack([model.coef, model.intercept]), expected, atol=1e-9)
    np.testing.assert_allclose(model.predict(X, backend=backend), design @ expected, atol=1e-4)
    assert all(map(np.array_equal, (X, y, w), before))


def test_the_intercept_is_not_penalised(backend):
    model = fastreg.fit([[-1], [0], [1]], [98, 100, 102], alpha=2, backend=backend)
    assert (*model.coef, model.intercept) == pytest.approx((1, 100), rel=1e-15)


def test_rows_of_weight_0_are_absent_whatever_they_hold(backend):
    x, y = [0, 1, 9, 2, 3, np.nan], [0, 1, 9, 1, 3, np.inf]
    model = fastreg.fit(x, y, sample_weight=[1, 1, 0, 1, 1, 0], backend=backend)
    assert (*model.coef, model.intercept, model.rss) == pytest.approx((0.9, -0.1, 0.7), rel=1e-15)
    assert model.n_rows == 4


@pytest.mark.parametrize("shape", [(4,), (4, 1), (4, 2)])
def test_results_follow_the_shape_of_y(backend, rng, shape):
    X, y = rng.normal(size=(4, 2)), rng.normal(size=shape)
    model = fastreg.fit(X, y, backend=backend)
    assert (model.coef.shape, model.predict(X).shape) == ((2, *shape[1:]), shape)
    for value in (model.intercept, model.rss, model.r2, model.score(X, y)):
        assert type(value) is float if y.ndim == 1 else value.shape == shape[1:]


def test_predictions_keep_float32(backend, data):
    X, y = (array.astype("f4") for array in data)
    model = fastreg.fit(X, y, backend=backend)
    assert (model.coef.dtype, model.predict(X, backend=backend).dtype) == (np.float64, np.float32)


@pytest.mark.parametrize(
    "x",
    [
        (0, 1, 2, 3),
        range(4),
        [Decimal(0), Fraction(1), 2.0, np.int8(3)],
        np.ma.array([0, 1, 2, 3]),
        memoryview(bytes([0, 1, 2, 3])),
    ],
)
def test_array_likes(x):
    assert fastreg.fit(x, [0, 1, 1, 3]).coef == pytest.approx([0.9])


def test_memory_maps_are_read(backend, data, tmp_path):
    np.save(tmp_path / "X.npy", data[0])
    mapped = fastreg.fit(np.load(tmp_path / "X.npy", mmap_mode="r"), data[1], backend=backend)
    np.testing.assert_array_equal(mapped.coef, fastreg.fit(*data, backend=backend).coef)


@pytest.mark.host_only
def test_auto_picks_by_size(rng):
    X = rng.normal(size=(300_000, 2))
    assert [fastreg.fit(X[:m, 0], X[:m, 1]).backend for m in (100, None)] == ["blas", "cpu"]


def test_a_result_is_immutable_and_is_no_tuple(data):
    alpha = np.ones(3)
    model = fastreg.fit(*data, alpha=alpha)
    alpha[:] = 5
    assert model.alpha.tolist() == [1, 1, 1]
    with pytest.raises(AttributeError, match="immutable"):
        model.coef = 0
    with pytest.raises(ValueError, match="read-only"):
        model.coef[0] = 0
    with pytest.raises(TypeError):
        _, _ = model


def test_a_result_pickles_and_copies_without_the_data(data):
    model = fastreg.fit(*data, alpha=[0, 1, 2])
    longer = fastreg.fit(*(np.tile(array, (9, 1)) for array in data), alpha=[0, 1, 2])
    assert len(pickle.dumps(longer)) < len(pickle.dumps(model)) + 50
    for twin in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert repr(twin) == repr(model)
        np.testing.assert_array_equal(twin.predict(data[0]), model.predict(data[0]))


@pytest.mark.host_only
def test_repr():
    assert repr(fastreg.fit([0, 1, 2, 3], [0, 1, 1, 3])).splitlines() == [
        "LinearFit: 4 rows, 1 feature, 1 target",
        "  coef       [0.9]",
        "  intercept  -0.1",
        "  r2         0.852632",
        "  rss        0.7",
        "  rank       1 (full)",
        "  solver     cholesky + refinement on blas, condition 1",
    ]


@pytest.mark.host_only
def test_repr_of_a_wide_model_stays_short(rng):
    assert len(repr(fastreg.fit(rng.normal(size=(5, 5000)), rng.normal(size=(5, 99))))) < 1500


def test_strict_numpy_error_settings_change_nothing(backend, rng):
    X, y = rng.normal(size=(40, 3)) * [1e-170, 1, 1e170], rng.normal(size=40) * 1e-100
    with np.errstate(all="raise"):
        model = fastreg.fit(X, y, backend=backend)
        merged = (fastreg.moments(X[:9], y[:9]) + fastreg.moments(X[9:], y[9:])).solve()
        assert model.score(X, y) == pytest.approx(merged.r2)


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.int4])
def test_types_that_widen_to_float32(rng, backend, dtype):
    X, y = rng.uniform(-7, 7, (2, 50, 3)).astype(dtype)
    model = fastreg.fit(X, y, sample_weight=np.ones(50, dtype), backend=backend)
    expected = fastreg.fit(X.astype("f8"), y.astype("f8"))
    np.testing.assert_allclose(model.coef, expected.coef, rtol=1e-10)
    assert model.predict(X).dtype == np.float32


def test_a_tensor_of_bfloat16_is_widened_by_its_library():
    class Tensor:
        """Like PyTorch's, it cannot hand this dtype to NumPy."""

        dtype = "torch.bfloat16"

        def __array__(self, dtype=None, copy=None):
            raise TypeError("Got unsupported ScalarType BFloat16")

        def float(self):
            return np.arange(4, dtype=np.float32)

    assert fastreg.fit(Tensor(), [0, 1, 1, 3]).coef == pytest.approx([0.9])
