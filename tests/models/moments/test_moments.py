import itertools
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import fastreg
from fastreg._linalg.direct.cholesky import Cholesky
from tests.oracle import Oracle


def in_chunks(X, y, cuts, **options):
    edges = itertools.pairwise([0, *cuts, len(X)])
    return sum(fastreg.moments(X[a:b], y[a:b], **options) for a, b in edges)


@pytest.mark.parametrize("precision", ["auto", "double", "extended"])
@pytest.mark.parametrize("targets", [(), (2,)])
def test_attributes(backend, rng, precision, targets):
    X, y, w = rng.normal(3, 1, (500, 3)), rng.normal(9, 1, (500, *targets)), rng.random(500)
    w[::5] = 0
    found = fastreg.moments(X, y, sample_weight=w, precision=precision, backend=backend)
    x_mean, y_mean = w @ X / w.sum(), w @ y / w.sum()
    expected = {
        "n_rows": 400,
        "weight": w.sum(),
        "x_mean": x_mean,
        "y_mean": y_mean,
        "centered_xx": (X - x_mean).T * w @ (X - x_mean),
        "centered_xy": (X - x_mean).T * w @ (y - y_mean),
        "y_ss": w @ (y - y_mean) ** 2,
    }
    for name, value in expected.items():
        np.testing.assert_allclose(getattr(found, name), value, rtol=1e-12, strict=True)


def test_chunks_of_timestamps(backend):
    t = np.arange(20.0)
    total = in_chunks(1.7e9 + t, 3 * t + 1, [5, 10, 15], backend=backend)
    assert (total.centered_xx.item(), total.solve().coef.item()) == (665, 3)


@pytest.mark.parametrize("alpha", [0.0, [1.0, 0.0]])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("m", [60, 9000])
def test_chunks_of_any_size_add_up_to_the_fit(backend, rng, alpha, fit_intercept, m):
    X, y = rng.normal(1, 1, (m, 4)), rng.normal(size=(m, 2))
    X[: m // 2, 3] = 0  # The first chunks have no answer of their own.
    total = in_chunks(X, y, [1, 3, m // 2], fit_intercept=fit_intercept, backend=backend)
    model = pickle.loads(pickle.dumps(total)).solve(alpha=alpha)
    assert Oracle(X, y, fit_intercept=fit_intercept).errors(model).keep_promise()
    assert (model.n_rows, model.rank) == (m, 4)


def test_chunks_with_dummies_give_the_shortest_fit(backend, rng):
    X = np.c_[np.eye(4)[rng.integers(4, size=6000)], rng.normal(size=6000)]
    y = rng.normal(size=6000)
    assert Oracle(X, y).errors(in_chunks(X, y, [3000], backend=backend).solve()).keep_promise()


@pytest.mark.slow_to_emulate
def test_many_small_chunks_lose_nothing(rng):
    X, y = rng.normal(size=(600, 2)) + 1e8, rng.normal(size=600)
    assert Oracle(X, y).errors(in_chunks(X, y, range(1, 600)).solve()).keep_promise()


@pytest.mark.host_only
@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"alpha": [2.0, 0.0]}], ids=str)
@pytest.mark.parametrize("kind", ["plain", "dummies", "constant", "huge row"])
@pytest.mark.parametrize(("m", "cuts"), [(90, []), (90, [1, 2, 40]), (3000, [1000, 1001])])
def test_small_chunks_are_summed_and_solved_in_c(rng, monkeypatch, m, cuts, kind, options):
    X, y = rng.normal(1, 1, (m, 5)), rng.normal(size=(m, 2))
    if kind == "dummies":
        X[:, :3] = np.eye(3)[np.arange(m) % 3]
    elif kind == "constant":
        X[:, 1], X[:, 3] = 0, 2.5
    elif kind == "huge row" and m < 100:
        X[50] = 1e9
    monkeypatch.setattr(Cholesky, "__init__", lambda *_: pytest.fail("It went to Python."))
    fit_intercept = options.get("fit_intercept", True)
    model = in_chunks(X, y, cuts, fit_intercept=fit_intercept).solve(**options)
    oracle = Oracle(X, y, fit_intercept=fit_intercept)
    assert oracle.errors(model).keep_promise()
    assert model.rank == oracle.rank()


@pytest.mark.parametrize("unit", [1e-170, 1e170])
def test_single_rows_whose_differences_square_out_of_range(rng, unit):
    X, y = rng.normal(size=(6, 2)) * [1, unit], rng.normal(size=6)
    assert Oracle(X, y).errors(in_chunks(X, y, range(1, 6)).solve()).keep_promise()


@pytest.mark.host_only
def test_a_huge_row_that_hides_the_rank_of_a_chunk_with_dummies_warns(rng):
    X, y = np.c_[np.eye(2)[np.arange(60) % 2], rng.normal(size=(60, 2))], rng.normal(size=60)
    X[-1, 2:] = 1e20
    with pytest.warns(fastreg.AccuracyWarning, match="huge rows"):
        in_chunks(X, y, [59]).solve()


def test_sorted_chunks_with_a_close_fit_do_not_warn(backend, rng):
    t = np.arange(30_000.0)
    X, y = np.c_[t, rng.normal(size=len(t))], t + 10 * rng.normal(size=len(t))
    model = in_chunks(X, y, [10_000, 20_000], backend=backend).solve()
    assert Oracle(X, y).errors(model).keep_promise()


def test_a_float32_chunk_does_not_coarsen_the_others():
    t = 1.7e9 + np.arange(100.0)
    total = fastreg.moments(t[:1].astype("f4"), [0]) + fastreg.moments(t[1:], np.arange(1, 100))
    assert total.solve().coef == pytest.approx([1])


def test_sums_that_are_too_coarse_warn(rng):
    x, noise, y = rng.normal(size=(3, 100))
    with pytest.warns(fastreg.AccuracyWarning, match="precision='extended'"):
        fastreg.moments(np.c_[x, x + 1e-5 * noise], y, precision="double").solve()


@pytest.mark.parametrize(
    "other", [([[1, 2]], [1], True), ([1], [[1]], True), ([1], [1], False)], ids=str
)
def test_unlike_moments_do_not_add(other):
    with pytest.raises(ValueError, match="same columns and options"):
        fastreg.moments([1], [1]) + fastreg.moments(*other[:2], fit_intercept=other[2])


@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize("n", [1, 5, 40])
@pytest.mark.parametrize("scale", [1.0, 1e-140, 1e140])
def test_gram(backend, rng, center, n, scale):
    X, w = rng.normal(3, 1, (300, n)), rng.random(300)
    found = fastreg.gram(X * scale, center=center, sample_weight=w, backend=backend)
    X -= center * (w @ X) / w.sum()
    np.testing.assert_allclose(found / scale**2, X.T * w @ X, rtol=1e-13, atol=1e-12)
    np.testing.assert_array_equal(found, found.T)


def test_gram_overflows_only_where_the_answer_does(backend):
    found = fastreg.gram([[1e200, 2.0], [0.0, 1.0]], backend=backend)
    assert found.tolist() == [[np.inf, 2e200], [2e200, 5]]


def test_moments_of_other_columns_or_options_do_not_add():
    frame, y = pd.DataFrame({"a": [1, 2], "b": [3, 5]}), [1, 2]
    with pytest.raises(ValueError, match=r"Column 0 of X is 'a' in one chunk, and 'b' in another"):
        fastreg.moments(frame, y) + fastreg.moments(frame[["b", "a"]], y)
    with pytest.raises(ValueError, match="same columns and options"):
        fastreg.moments(frame, y) + fastreg.moments(frame, y, missing="drop")


def test_the_summary_of_chunks_is_that_of_all_rows(backend, rng):
    X, y, w = rng.normal(3, 1, (9000, 3)), rng.normal(size=(9000, 2)), rng.random(9000)
    w[3000:4000] = 0
    parts = np.split(np.arange(9000), [10, 3000, 4000])
    total = sum(fastreg.moments(X[p], y[p], sample_weight=w[p], backend=backend) for p in parts)
    found, expected = total.solve().summary(), fastreg.fit(X, y, sample_weight=w).summary()
    for name in ("params", "cov", "pvalues", "log_likelihood", "fvalue", "r2_adj", "df_resid"):
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-8)


@pytest.mark.host_only
def test_a_memory_map_is_read_with_no_copy_of_x(rng, tmp_path):
    X, y = rng.normal(size=(200_000, 20)), rng.normal(size=200_000)
    np.save(tmp_path / "x.npy", X)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    for call in (fastreg.fit, lambda *data: fastreg.moments(*data).solve()):
        expected = call(X, y)
        tracemalloc.start()
        np.testing.assert_array_equal(call(mapped, y).coef, expected.coef)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < X.nbytes / 8


@pytest.mark.parametrize(("dtype", "sentinel"), [("f4", 1e9), ("f8", 1e20)])
@pytest.mark.parametrize("cuts", [[], [500, 501]])
def test_a_huge_row_that_hides_the_rank_warns(rng, dtype, sentinel, cuts):
    X, y = rng.normal(size=(1000, 3)).astype(dtype), rng.normal(size=1000)
    X[500] = sentinel
    with pytest.warns(fastreg.AccuracyWarning, match="huge rows"):
        in_chunks(X, y, cuts).solve()
