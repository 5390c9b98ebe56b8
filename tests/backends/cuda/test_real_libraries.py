"""Real tensors of PyTorch and JAX, as far as their builds for the CPU reach.

cuda.core reads a PyTorch tensor through PyTorch's C interface and not through DLPack, so the
stand-ins take another path. Here host memory is viewed by the code that views a GPU's.
"""

import contextlib

import numpy as np
import pytest

import fastreg
from fastreg._backends.cuda.runtime import exchange
from fastreg._backends.cuda.runtime.driver import current_device
from fastreg.sklearn import Ridge

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")


@pytest.fixture
def torch(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(torch.cuda, "device", lambda _: contextlib.nullcontext())
    return torch


@pytest.fixture
def view_of(monkeypatch):
    monkeypatch.setattr(exchange, "_device_of", lambda _: current_device())
    monkeypatch.setattr(exchange, "STREAM", -1)  # Host memory has no stream to wait for.
    return lambda values: exchange.view_of("X", values)


def cells_of(view):
    interface = {"data": (view.address, True), "shape": view.shape, "strides": view.strides}
    holder = type("Cells", (), {"__array_interface__": {**interface, "typestr": view.dtype.str}})
    return np.array(holder())


TENSORS = {
    "plain": lambda t: t,
    "float32": lambda t: t.float(),
    "float16": lambda t: t.half(),
    "int32": lambda t: t.int(),
    "bool": lambda t: t > 5,
    "transposed": lambda t: t.T,
    "sliced": lambda t: t[1::2, 1:],
    "expanded": lambda t: t[:1].expand(5, 3),
    "requires_grad": lambda t: t.requires_grad_() * 2,
    "negated lazily": lambda t: (t * 1j).conj().imag,
    "empty": lambda t: t.new_empty(0, 3),
}


@pytest.mark.parametrize("kind", TENSORS)
def test_a_tensor_is_viewed_as_it_is(torch, view_of, kind):
    tensor = TENSORS[kind](torch.arange(12.0, dtype=torch.float64).reshape(4, 3))
    view, expected = view_of(tensor), tensor.detach().resolve_neg().numpy()
    assert (view.shape, view.dtype) == (expected.shape, expected.dtype)
    if view.size:
        np.testing.assert_array_equal(cells_of(view), expected)


def test_a_tensor_without_cells_of_its_own_is_refused(torch, view_of, monkeypatch):
    # On the host alone, this would ask whether the memory is pinned, which such a tensor refuses.
    monkeypatch.setattr(torch.masked.MaskedTensor, "is_pinned", lambda _: False)
    masked = torch.masked.masked_tensor(torch.ones(4, 3), torch.ones(4, 3, dtype=torch.bool))
    with pytest.raises(TypeError, match="X is a MaskedTensor, which has no cells"):
        view_of(masked)


@pytest.mark.parametrize("kind", ["bfloat16", "to_sparse"])
def test_other_tensors_that_kernels_cannot_read_are_refused(torch, view_of, kind):
    with pytest.raises(TypeError, match="float32 or float64"):
        view_of(getattr(torch.ones(4, 3), kind)())


def test_an_estimator_follows_the_float32_of_a_tensor(torch):
    X = torch.arange(12.0).reshape(6, 2) ** 2
    assert fastreg.sklearn._base.float_type(X) is np.float32
    assert Ridge().fit(X, X[:, 0]).coef_.dtype == np.float32


@pytest.mark.parametrize("dtype", ["float32", "int32", "bool"])
def test_a_jax_array_is_viewed_as_it_is(view_of, dtype):
    jax = pytest.importorskip("jax")
    values = np.arange(12).reshape(4, 3).astype(dtype)
    array = jax.device_put(values, jax.devices("cpu")[0])
    np.testing.assert_array_equal(cells_of(view_of(array)), values, strict=True)
