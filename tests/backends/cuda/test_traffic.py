"""What a call costs in launches, copies, waits and memory, as the emulated driver counts them."""

import numpy as np
import pytest

import fastreg
from fastreg._backends.cuda import tuning
from fastreg._linalg.problem import Problem
from tests.backends.cuda.placing import to_gpu, to_host

KERNELS_THAT_READ_X = [
    "fastreg_moments",
    "fastreg_direct_moments",
    "fastreg_residual",
    "fastreg_predict",
]


@pytest.fixture(scope="module")
def tall():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60_000, 8))
    return X, X @ np.arange(8.0) + rng.normal(size=len(X)), rng.integers(0, 3, len(X)) / 2


@pytest.fixture
def counted(emulated):
    def counted(call, *arguments, **options):
        emulated.counts.clear()
        return call(*arguments, **options), emulated.counts.copy()

    return counted


CALLS = {
    "fit": lambda X, y, w: fastreg.fit(X, y),
    "weighted fit": lambda X, y, w: fastreg.fit(X, y, sample_weight=w),
    "moments": lambda X, y, w: fastreg.moments(X, y),
    "gram": lambda X, y, w: fastreg.gram(X),
    "loss": lambda X, y, w: fastreg.loss(X, y, np.ones(8)),
    "gradient": lambda X, y, w: fastreg.gradient(X, y, np.ones(8), sample_weight=w),
    "predict": lambda X, y, w: fastreg.fit(np.eye(9, 8), np.arange(9)).predict(X),
    "descent": lambda X, y, w: fastreg.fit_gd(X, y, learning_rate=0.1, max_iter=500, tol=0),
}


@pytest.mark.parametrize("name", CALLS)
def test_x_is_read_once_and_not_copied(emulated, counted, monkeypatch, tall, name):
    arrays = list(map(to_gpu, tall))
    monkeypatch.setattr(emulated, "memory_limit", emulated.bytes_in_use + tall[0].nbytes / 6)
    _, counts = counted(CALLS[name], *arrays)
    assert sum(counts[kernel] for kernel in KERNELS_THAT_READ_X) == 1
    assert counts["bytes up"] + counts["bytes down"] < tall[0].nbytes / 40
    assert counts["waits"] <= 5


@pytest.mark.parametrize("n", [3, 20, 70])
def test_a_plain_fit_waits_once(counted, rng, n):
    X, y = to_gpu(rng.normal(size=(70_000 // n, n))), to_gpu(rng.normal(size=70_000 // n))
    fastreg.fit(X, y)  # The tensor cores are tried at first use.
    _, counts = counted(fastreg.fit, X, y)
    assert (counts["waits"], counts["bytes up"]) == (1, 0)


def test_a_column_of_zeros_and_a_bad_cell_are_found_without_a_download(emulated, rng):
    X, y = rng.normal(size=(300_000, 3)) * [1, 0, 1], rng.normal(size=300_000)
    X[-1, 0], on_gpu = 0.0, to_gpu(y)
    assert fastreg.fit(to_gpu(X), on_gpu).rank == 2
    assert emulated.counts["bytes down"] < X.nbytes / 40
    X[-1, 0] = np.nan
    with pytest.raises(ValueError, match="X has NaN at row 299999, column 0"):
        fastreg.fit(to_gpu(X), on_gpu)
    assert emulated.counts["bytes down"] < X.nbytes / 4


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_more_features_than_rows_stay_on_the_gpu(counted, monkeypatch, rng, fit_intercept):
    monkeypatch.setattr("fastreg._data.kinds.device._DIFFERENCE_CELLS", 0)
    X, y = rng.normal(size=(40, 1100)), rng.normal(size=(40, 2))
    options = {"alpha": 3.0, "sample_weight": rng.random(40), "fit_intercept": fit_intercept}
    model, counts = counted(fastreg.fit, to_gpu(X), y, **options)
    assert model.solver == "dual cholesky"
    np.testing.assert_allclose(model.coef, fastreg.fit(X, y, **options).coef, atol=1e-14)
    assert counts["bytes down"] < X.nbytes / 2  # Some vectors of n, and the m x m sums.


@pytest.mark.parametrize("name", CALLS)
def test_host_arrays_larger_than_the_gpu_are_streamed(emulated, counted, monkeypatch, tall, name):
    def as_numbers(result):
        fields = [
            getattr(result, field) for field in ("coef", "centered_xx") if hasattr(result, field)
        ]
        return np.hstack(result) if isinstance(result, tuple) else (*fields, result)[0]

    expected = as_numbers(CALLS[name](*tall))
    monkeypatch.setattr(tuning, "STREAMED_BYTES", 1 << 18)
    monkeypatch.setattr(emulated, "memory_limit", emulated.bytes_in_use + tall[0].nbytes / 4)
    join = Problem.of
    monkeypatch.setattr(
        Problem,
        "of",
        lambda rows, _, *rest: join(rows, "cuda" if len(rows.x) > 9 else "auto", *rest),
    )
    result, counts = counted(CALLS[name], *tall)
    np.testing.assert_allclose(as_numbers(result), expected, rtol=1e-9, atol=1e-12)
    assert 1 <= counts["pinned bytes up"] / tall[0].nbytes < 1.3


@pytest.mark.parametrize("is_resident", [True, False])
@pytest.mark.parametrize("features", [fastreg.Polynomial(2), fastreg.Nystroem(12)], ids=repr)
def test_features_are_made_on_the_gpu_in_blocks(
    emulated, counted, monkeypatch, tall, features, is_resident
):
    X, y = tall[0][:12_000, :4], tall[1][:12_000]
    expected, matrix_bytes = fastreg.fit(X, y, features=features), 8 * 12 * len(X)
    arrays = (to_gpu(X), to_gpu(y)) if is_resident else (X, y)
    monkeypatch.setattr(tuning, "PICKED_BYTES", 1 << 17)
    monkeypatch.setattr(emulated, "memory_limit", emulated.bytes_in_use + matrix_bytes * 0.8)
    model, counts = counted(fastreg.fit, *arrays, features=features, backend="cuda")
    np.testing.assert_allclose(model.coef, expected.coef, atol=1e-9)
    assert counts["bytes down"] < matrix_bytes / 10
    assert counts["bytes up"] < matrix_bytes / 10 + (not is_resident) * (X.nbytes + y.nbytes)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "precomputed"])
def test_a_kernel_fit_takes_and_gives_gpu_arrays(rng, kernel):
    X, y = rng.normal(size=(20, 20)), rng.normal(size=20)
    X = X @ X.T / 20
    model = fastreg.fit_kernel(to_gpu(X), to_gpu(y), kernel=kernel, sample_weight=to_gpu(y**2))
    expected = fastreg.fit_kernel(X, y, kernel=kernel, sample_weight=y**2).predict(X)
    np.testing.assert_allclose(to_host(model.predict(to_gpu(X))), expected)


def test_a_full_gpu_gives_a_memory_error(emulated, monkeypatch, tall):
    monkeypatch.setattr(emulated, "memory_limit", emulated.bytes_in_use + 1000)
    with pytest.raises(MemoryError, match="Free some on the GPU"):
        fastreg.fit(*tall[:2], backend="cuda")


@pytest.mark.parametrize("rate", ["auto", 0.01])
def test_full_batches_do_not_wait_for_the_host(counted, monkeypatch, rng, rate):
    monkeypatch.setattr("fastreg._models.descent.run._moments_are_cheaper", lambda *_: False)
    X, y = rng.normal(size=(70, 50)), rng.normal(size=(70, 2))

    def descend(steps, X):
        return fastreg.fit_gd(X, y, alpha=[0.1, 2], learning_rate=rate, max_iter=steps, tol=0)

    _, few = counted(descend, 8, to_gpu(X))
    model, many = counted(descend, 32, to_gpu(X))
    assert many["fastreg_residual"] - few["fastreg_residual"] >= 24
    assert many["waits"] - few["waits"] <= 3 + (rate == "auto")
    expected = descend(32, X)
    np.testing.assert_allclose(model.losses, expected.losses, rtol=1e-9)
    np.testing.assert_allclose(model.coef, expected.coef, atol=1e-9)


@pytest.mark.parametrize("most_cells", [tuning.MAX_BATCH_CELLS_PER_BLOCK, 0])
def test_minibatches_do_not_wait_for_the_host(counted, monkeypatch, rng, most_cells):
    monkeypatch.setattr(tuning, "MAX_BATCH_CELLS_PER_BLOCK", most_cells)
    X, y = rng.normal(size=(400, 5)), rng.normal(size=(400, 2))

    def descend(size, X):
        return fastreg.fit_gd(X, y, learning_rate=0.01, batch_size=size, max_iter=2, tol=0)

    _, few = counted(descend, 200, to_gpu(X))
    model, many = counted(descend, 10, to_gpu(X))
    assert many["waits"] == few["waits"]
    np.testing.assert_allclose(model.coef, descend(10, X).coef, atol=1e-13)
