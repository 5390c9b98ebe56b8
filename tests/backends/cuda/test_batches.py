"""The kernels of `fit_batched`, and the other many fits of arrays on a GPU."""

import numpy as np
import pytest

import fastreg
from fastreg._backends.cuda import tuning
from fastreg._backends.items import Batch, Rules
from fastreg._data.options import Options
from fastreg._models.many import run
from tests.backends.cuda.placing import resident, to_gpu, to_host
from tests.layouts import LAYOUTS
from tests.models.many import test_many
from tests.models.many.test_many import PER_TARGET, hard_items, no_python_per_fit, problem  # noqa: F401

# These run again, with host arrays that are streamed.
globals().update({name: test for name, test in vars(test_many).items() if "_a_batch" in name})


def assert_agree(fits, expected):
    for name in (*PER_TARGET, "rank", "n_rows", "n_dropped", "status"):
        found = getattr(fits, name)
        found = found if isinstance(found, np.ndarray) else to_host(found)
        np.testing.assert_allclose(found, getattr(expected, name), rtol=1e-9, err_msg=name)


def _left_to_the_host(*_):
    raise AssertionError("The kernels left an ordinary item to the host.")


def check_kernels(rng, count, m, n, **options):
    X, y, weights = problem(rng, (count, m), n)
    X[0, 0], y[-1, -1], weights[-1, 1] = np.nan, np.nan, 0
    options |= {"sample_weight": weights, "missing": "drop"}
    expected = fastreg.fit_batched(X, y, **options)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(run, "fit_items", _left_to_the_host)
        assert_agree(fastreg.fit_batched(X, y, backend="cuda", **options), expected)


@pytest.mark.parametrize("options", test_many.OPTIONS, ids=str)
@pytest.mark.parametrize(("count", "m", "n"), [(140, 9, 1), (3, 300, 8), (2, 100, 29)])
def test_the_kernels_solve_ordinary_items_themselves(rng, options, count, m, n):
    check_kernels(rng, count, m, n, **options)


def test_a_batch_in_several_parts(rng, monkeypatch):
    monkeypatch.setattr(tuning, "PICKED_BYTES", 10_000)
    check_kernels(rng, 11, 12, 2)


@pytest.mark.parametrize("order", ["C", "F"])
def test_results_lie_where_x_does(rng, order):
    X, y = (np.array(part, order=order) for part in zip(*hard_items(rng), strict=True))
    fits, expected = fastreg.fit_batched(to_gpu(X), to_gpu(y)), fastreg.fit_batched(X, y)
    assert type(fits.coef) is type(fits.status) is type(to_gpu(X))
    assert_agree(fits, expected)
    np.testing.assert_allclose(to_host(fits.predict(to_gpu(X))), expected.predict(X), rtol=1e-7)


@pytest.mark.parametrize("layout", ["strided", "reversed", "part of wider"])
def test_views_on_a_gpu(rng, layout):
    arrays = problem(rng, (4, 20))
    arrays[0][1, :, 0] = 0
    X, y, weights = (resident(LAYOUTS[layout](array)) for array in arrays)
    batch = Batch(X, y, weights[:, :, None])
    rules = Rules(Options(np.zeros(1), True, "auto", 1e-15), False, 4)
    expected = fastreg.fit_batched(*arrays[:2], sample_weight=arrays[2])
    np.testing.assert_allclose(run.fit_all(batch, rules, "auto", 1).coef, expected.coef, atol=1e-11)


def test_a_shared_x_and_shared_weights_on_a_gpu(rng):
    X, y, weights = rng.normal(size=(30, 2)), rng.normal(size=(5, 30)), rng.random(30)
    y[2] = 1
    fits = fastreg.fit_batched(to_gpu(X), y, sample_weight=to_gpu(weights))
    assert_agree(fits, fastreg.fit_batched(X, y, sample_weight=weights))


def test_x_stays_on_its_gpu(emulated, rng):
    X, y, _ = problem(rng, (20, 600))
    X[3, :, 0] = X[3, :, 1]
    arrays = to_gpu(X), to_gpu(y)
    emulated.counts.clear()
    fastreg.fit_batched(*arrays)
    assert emulated.counts["fastreg_sum_items"] == emulated.counts["fastreg_solve_items"] == 1
    assert emulated.counts["bytes up"] + emulated.counts["bytes down"] < X.nbytes / 6


def test_large_items_take_the_passes_of_fit(emulated, rng, monkeypatch):
    monkeypatch.setattr(tuning, "MAX_ITEM_CELLS", 100)
    X, y, _ = problem(rng, (2, 900))
    assert_agree(fastreg.fit_batched(to_gpu(X), y), fastreg.fit_batched(X, y))
    assert (emulated.counts["fastreg_sum_items"], emulated.counts["fastreg_moments"]) == (0, 2)


def test_groups_and_windows_take_arrays_on_a_gpu(rng, tmp_path):
    (X, y, _), keys = problem(rng, (50,)), rng.integers(3, size=50)
    fits = fastreg.fit_grouped(*map(to_gpu, (X, y, keys)))
    assert_agree(fits, fastreg.fit_grouped(X, y, keys))
    assert_agree(fastreg.fit_rolling(to_gpu(X), y, 9), fastreg.fit_rolling(X, y, 9))
    fits.save(tmp_path / "fits")
    assert_agree(fits, fastreg.load(tmp_path / "fits"))
