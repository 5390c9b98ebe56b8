"""What a user with data on a GPU could call instead of fastreg, from the libraries installed."""

import importlib
import sys
from functools import partial

import numpy as np


def _installed(name):
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        return None
    except Exception as error:
        print(f"{name} is left out, as it fails to import: {error!r:.200}", file=sys.stderr)
        return None


cupy, torch, cuml = map(_installed, ("cupy", "torch", "cuml"))
if torch and not torch.cuda.is_available():
    torch = None


def synchronize():
    (cupy.cuda.runtime.deviceSynchronize if cupy else torch.cuda.synchronize)()


def normal(*shape, dtype="float64"):
    """Return random cells, in CuPy if that is installed."""
    if cupy:
        return cupy.random.standard_normal(shape, dtype=dtype)
    return torch.randn(shape, dtype=getattr(torch, dtype), device="cuda")


def to_gpu(array):
    return cupy.asarray(array) if cupy else torch.as_tensor(array, device="cuda")


def to_host(array):
    if torch and isinstance(array, torch.Tensor):
        return array.cpu().numpy()
    return cupy.asnumpy(array) if cupy else np.asarray(array)


def as_float64(array):
    return array.astype("float64", copy=False) if cupy else array.double()


def copy_into(destination, source):
    destination[...] = source


def free_bytes():
    """Empty the libraries' caches, and return the free memory."""
    if torch:
        torch.cuda.empty_cache()
    if cupy:
        cupy.get_default_memory_pool().free_all_blocks()
    return (cupy.cuda.runtime.memGetInfo if cupy else torch.cuda.mem_get_info)()[0]


def normal_equations(library, X, y, means_by_product):
    """Solve with a centring correction, and with no copy of X."""
    m = len(X)
    if means_by_product:
        ones = library.ones_like(X[:, 0])
        x_total, y_total = ones @ X, ones @ y
    else:
        x_total, y_total = X.sum(0), y.sum(0)
    xx = X.T @ X - x_total[:, None] * x_total / m
    xy = X.T @ y - x_total[:, None] * y_total / m
    return library.linalg.solve(xx, xy)


def _lstsq(X, y):
    """Fit without an intercept, so as not to be charged for a column of ones."""
    return torch.linalg.lstsq(X, y).solution


def _cuml(X, y):
    return cupy.asarray(cuml.LinearRegression().fit(X, y).coef_).T.reshape(X.shape[1], -1)


def _in_each_library(*arrays):
    for library in filter(None, (cupy, torch)):
        yield library, [library.from_dlpack(array) for array in arrays]


def fits(X, y):
    """Return the ways to get the (n, p) coefficients for a matrix y, listed by peer."""
    peers = {"cuBLAS": []}
    for library, arrays in _in_each_library(X, y):
        peers["cuBLAS"] += [partial(normal_equations, library, *arrays, way) for way in (0, 1)]
        if library is torch:
            peers["lstsq"] = [partial(_lstsq, *arrays)]
        elif cuml:
            peers["cuML"] = [partial(_cuml, *arrays)]
    return peers


def _loss(X, y, coef):
    residuals = X @ coef
    residuals -= y
    return (residuals.T @ residuals).trace() / len(X)


def _gradient(X, y, coef):
    residuals = X @ coef
    residuals -= y
    return 2 / len(X) * (X.T @ residuals)


def _predict(X, _, coef):
    return X @ coef


def evaluations(name, X, y, coef):
    """As `fits`, for "loss", "gradient" or "predict"."""
    function = {"loss": _loss, "gradient": _gradient, "predict": _predict}[name]
    return {"cuBLAS": [partial(function, *arrays) for _, arrays in _in_each_library(X, y, coef)]}
