"""Arrays of other libraries: how they come in, and how results go out."""

import ctypes
import gc
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from numba import cuda

import fastreg
from fastreg._backends.cuda.runtime import presence
from fastreg._backends.cuda.runtime.driver import UnsupportedDevice, device_at
from tests.backends.cuda import libraries
from tests.backends.cuda.emulator.driver import AMPERE, cells_at
from tests.backends.cuda.placing import resident, selected, to_gpu, to_host
from tests.layouts import LAYOUTS

NAMES = ["cupy", "torch", "jax"]


@pytest.fixture(params=["numba", *NAMES, *(f"real {name}" for name in NAMES)])
def library(request, emulator, monkeypatch):
    if request.param == "numba":
        yield to_gpu, to_host
    elif request.param in NAMES:
        emulated = request.getfixturevalue("emulated")
        with libraries.stand_in(request.param, emulated, monkeypatch) as movers:
            yield movers
    else:
        request.getfixturevalue("real_gpu")
        monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        reason = "this machine has a real GPU, but not this library"
        module = pytest.importorskip(request.param.removeprefix("real "), reason=reason)
        if not libraries.sees_gpu(module):
            pytest.skip(f"{reason}'s build for it")
        with libraries.real(module) as movers:
            yield movers


@pytest.fixture
def data(rng):
    X = rng.normal(size=(300, 4))
    return X, X @ rng.normal(size=(4, 2)) + rng.normal(size=(300, 2)), rng.random(300)


@pytest.mark.parametrize(("dtype", "order", "targets"), [("f8", "C", 0), ("f4", "F", slice(None))])
def test_arrays_go_in_and_predictions_come_out_in_their_type(library, data, dtype, order, targets):
    (move, fetch), (X, y, weights) = library, data
    X, y = np.array(X, dtype, order=order), y[:, targets]
    expected = fastreg.fit(X, y, sample_weight=weights)
    moved = move(X)
    model = fastreg.fit(moved, move(y), sample_weight=move(weights))
    assert model.backend == "cuda"
    assert type(model.coef) is np.ndarray
    np.testing.assert_allclose(model.coef, expected.coef, rtol=1e-12)

    predictions = model.predict(moved)
    assert type(predictions) is type(moved)
    np.testing.assert_allclose(fetch(predictions), expected.predict(X), rtol=1e-6, strict=True)
    np.testing.assert_array_equal(fetch(moved), X)


def test_small_arguments_may_lie_on_a_gpu_too(library, data):
    (move, _), (X, y, _) = library, data
    coef, alpha = np.arange(8.0).reshape(2, 4).T, np.array([1.0, 2.0])
    found = fastreg.loss(move(X), y, move(coef), move(alpha))
    assert found == pytest.approx(fastreg.loss(X, y, coef, alpha), rel=1e-14)
    expected = fastreg.fit(X, y, alpha=alpha).coef
    np.testing.assert_array_equal(fastreg.fit(X, y, alpha=move(alpha)).coef, expected)


@pytest.mark.parametrize("name", ["numba", *NAMES])
def test_the_device_is_that_of_x_and_not_the_current_one(emulated, monkeypatch, data, name):
    X, y, _ = data
    model = fastreg.fit(X, y)
    if name == "numba":
        found = to_host(model.predict(to_gpu(X, AMPERE)), AMPERE)
    else:
        with libraries.stand_in(name, emulated, monkeypatch) as (move, fetch), selected(0):
            predictions = model.predict(move(X, AMPERE))
            assert emulated.contexts == [1]
        assert predictions.__dlpack_device__()[1] == AMPERE
        found = fetch(predictions)
    np.testing.assert_allclose(found, model.predict(X))


def test_the_stream_in_an_array_interface_is_waited_for(emulated, data):
    X, y, _ = data
    view = resident(np.zeros_like(X))
    view.gpu.wait()
    cells = cells_at(view.address, X.nbytes).view(float)
    emulated.queue(99).append(lambda: np.copyto(cells, X.ravel()))
    interface = {**X.__array_interface__, "data": (view.address, True), "stream": 99}
    found = fastreg.fit(SimpleNamespace(__cuda_array_interface__=interface), y).coef
    np.testing.assert_allclose(found, fastreg.fit(X, y).coef)


def test_views_of_a_numba_array(data):
    X, y, _ = data
    with selected(0):
        views = cuda.to_device(X)[1::3, 1:], cuda.to_device(y)[1::3, 1]
    np.testing.assert_allclose(fastreg.fit(*views).coef, fastreg.fit(X[1::3, 1:], y[1::3, 1]).coef)


@pytest.mark.parametrize("on_gpu", [(0,), (1,), (2,), (0, 1), (0, 2), (1, 2)])
def test_the_others_follow_x(data, on_gpu):
    X, y, weights = (to_gpu(array) if at in on_gpu else array for at, array in enumerate(data))
    model = fastreg.fit(X, y, sample_weight=weights)
    assert model.backend == ("cuda" if 0 in on_gpu else "blas")
    np.testing.assert_allclose(model.coef, fastreg.fit(*data[:2], sample_weight=data[2]).coef)


def test_one_weight_for_all_rows(data):
    X, y, _ = data
    for weight in (2, to_gpu(np.array(2.0))):
        assert fastreg.moments(to_gpu(X), y, sample_weight=weight).weight == 600


def test_an_array_of_one_cell_is_not_taken_for_an_address():
    class Convertible(np.ndarray):
        def __int__(self):
            return 0

    gpu, cell = device_at(0), np.array([7.0]).view(Convertible)
    memory = gpu.upload(cell)
    assert gpu.download(memory.address, 0 * cell).tolist() == [7.0]


def test_a_negative_stride_that_was_exported_without_its_sign(emulated, data):
    class Unsigned(libraries.StandIn):
        def __dlpack__(self, **options):
            capsule = super().__dlpack__(**options)
            strides = ctypes.c_void_p.from_address(
                libraries.capsule_pointer(capsule, b"dltensor") + 32
            )
            ctypes.c_int64.from_address(strides.value).value = (2**64 - 32) // 8
            return capsule

    X, y, _ = data
    found = fastreg.fit(Unsigned(emulated, X[::-1]), y).coef
    np.testing.assert_allclose(found, fastreg.fit(X[::-1], y).coef)


def test_a_jax_array_on_an_unsupported_gpu_is_copied(emulated, monkeypatch, data):
    def refuse(_):
        raise UnsupportedDevice("It is too old.")

    monkeypatch.setattr("fastreg._backends.cuda.runtime.exchange.device_at", refuse)
    with libraries.stand_in("jax", emulated, monkeypatch) as (move, _):
        assert fastreg.fit(move(data[0]), data[1]).backend == "blas"


@pytest.mark.parametrize("name", ["y", "sample_weight"])
def test_arrays_on_two_gpus_are_refused(emulated, data, name):
    X, y, weights = data
    arguments = {"y": y, "sample_weight": weights}
    arguments[name] = to_gpu(arguments[name], AMPERE)
    with pytest.raises(ValueError, match=rf"X is on GPU 0 .* {name} is on GPU 1 .* Move {name}"):
        fastreg.fit(to_gpu(X), **arguments)


@pytest.mark.parametrize("name", ["blas", "cpu"])
def test_a_backend_of_the_host_takes_a_copy(data, name):
    X, y, _ = data
    model = fastreg.fit(to_gpu(X), to_gpu(y), backend=name)
    assert model.backend == name
    np.testing.assert_array_equal(model.coef, fastreg.fit(X, y, backend=name).coef)
    assert type(model.predict(to_gpu(X), backend=name)) is np.ndarray


@pytest.mark.parametrize(
    ("X", "y"),
    [
        (np.ones((4, 2, 2)), np.ones(4)),
        (np.ones((4, 2)), np.ones(5)),
        (np.ones((2, 4)), np.ones(4)),
        (np.ones((0, 2)), np.ones(0)),
        (np.ones((4, 0)), np.ones(4)),
        (np.ones((4, 2), complex), np.ones(4)),
        (np.ones((4, 2)), np.ones(4, "M8[s]")),
        (np.array([[1, 2], [3, np.nan], [5, 6]], "f4"), np.ones(3)),
    ],
)
def test_errors_are_those_of_the_host(X, y):
    with pytest.raises((TypeError, ValueError)) as on_host:
        fastreg.fit(X, y)
    with pytest.raises(on_host.type) as on_gpu:
        fastreg.fit(to_gpu(X), to_gpu(y))
    assert str(on_gpu.value) == str(on_host.value)


def test_arrays_that_a_kernel_cannot_read_are_refused(data):
    X, y, _ = data
    owner = to_gpu(X)
    interface = owner.__cuda_array_interface__
    for change, message in [
        ({"typestr": ">f8"}, "X has dtype >f8 on a GPU. Convert it"),
        ({"data": (interface["data"][0] + 4, False)}, "X is not aligned"),
        ({"mask": owner}, "X is on a GPU, but cannot be read there: mask"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            fastreg.fit(SimpleNamespace(__cuda_array_interface__=interface | change), y)


def test_without_cuda_a_jax_array_is_copied_and_a_tensor_refused(emulated, monkeypatch, data):
    X, y, _ = data
    monkeypatch.setattr(presence, "obstacle", lambda: "Something is missing.")
    with libraries.stand_in("jax", emulated, monkeypatch) as (move, _):
        assert fastreg.fit(move(X), y).backend == "blas"
    with (
        libraries.stand_in("torch", emulated, monkeypatch) as (move, _),
        pytest.raises(TypeError, match=r"X is on a GPU, which fastreg cannot use\. Something is"),
    ):
        fastreg.fit(move(X), y)


def test_a_call_keeps_neither_the_array_nor_any_memory(emulated, data):
    def fits(X, y):
        return fastreg.fit(X, y, precision="extended"), fastreg.fit_gd(X, y, batch_size=100)

    fits(*map(to_gpu, data[:2]))  # The plans for this width stay.
    X, y = map(to_gpu, data[:2])
    gc.collect()
    before = emulated.bytes_in_use, sys.getrefcount(X)
    models = fits(X, y)
    assert all(model.loss(X, y) > 0 for model in models)
    assert (emulated.bytes_in_use, sys.getrefcount(X)) == before


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_device_array_indexes_like_numpy(rng, layout):
    cells = LAYOUTS[layout](rng.integers(-99, 99, (9, 5)).astype("i2"))
    array, listed = resident(cells), np.array([4, 0, 4])
    for index in np.s_[:, ::-2, 7:2, 3, (slice(1, None), slice(None, 2)), (None, slice(2), 4)]:
        np.testing.assert_array_equal(array[index].to_numpy(), cells[index], strict=True)
    np.testing.assert_array_equal(array.to_numpy(listed), cells[listed], strict=True)
    np.testing.assert_array_equal(array.T.to_numpy(), cells.T)
    with pytest.raises(IndexError):
        array.to_numpy(np.array([9]))
    with pytest.raises(TypeError, match="to_numpy"):
        np.asarray(array)


def test_no_rows_give_an_empty_array_on_the_gpu(rng):
    X, y = rng.normal(size=(30, 3)), rng.normal(size=30)
    model, empty = fastreg.fit(X, y), to_gpu(X[:0])
    for found in (model.predict(empty), model.predict_interval(empty)[0], model.leverage(empty)):
        assert (type(found), found.shape) == (type(empty), (0,))


def test_an_array_with_a_shape_but_no_address_is_refused(emulated, data):
    X, y, _ = data
    hollow = SimpleNamespace(__cuda_array_interface__={**X.__array_interface__, "data": (0, True)})
    with pytest.raises(TypeError, match="X is a SimpleNamespace, which has no cells"):
        fastreg.fit(hollow, y)
