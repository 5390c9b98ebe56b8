"""Putting the arrays of a test on a GPU."""

import contextlib

import numpy as np
from numba import cuda
from numpy.lib.array_utils import byte_bounds

from fastreg._backends.cuda.runtime import driver
from fastreg._backends.cuda.runtime.arrays import DeviceArray
from fastreg._data.dtypes import native_dtype
from fastreg._data.kinds.device import DeviceMatrix
from fastreg._data.rows import Rows
from fastreg._linalg.problem import Problem


def resident(array):
    """Return a copy on the current device, with the same strides if a GPU could have them."""
    if array.dtype != np.float16:
        with np.errstate(over="ignore"):
            array = array.astype(native_dtype(array.dtype), copy=not array.flags.aligned)
    gpu, (start, stop) = driver.current_device(), byte_bounds(array)
    interface = {
        "data": (start, True),
        "shape": (max(0, stop - start) * (array.size > 0),),
        "typestr": "|u1",
    }
    memory = gpu.upload(np.asarray(type("Bytes", (), {"__array_interface__": interface})()))
    address = memory.address + array.ctypes.data - start
    return DeviceArray(gpu, address, array.shape, array.strides, array.dtype, memory)


def resident_rows(rows):
    return (
        rows
        if rows.device
        else Rows.of(*(m if m is None else resident(m.to_numpy()) for m in rows))
    )


@contextlib.contextmanager
def selected(ordinal):
    """Make a device the current one, as a user's library would."""
    driver.api.cuCtxPushCurrent(driver.device_at(ordinal).context)
    try:
        yield
    finally:
        driver.api.cuCtxPopCurrent()


def to_gpu(array, ordinal=0):
    """Return a Numba array."""
    with selected(ordinal):
        return cuda.to_device(array.copy("K"))


def to_host(array, ordinal=0):
    with selected(ordinal):
        return array.copy_to_host()


def move_all_rows(monkeypatch):
    """Make every call put its rows on a GPU, and bring its predictions back."""
    join, new_output = Problem.of, DeviceMatrix.new_output

    def output_on_host(*arguments):
        return to_host(new_output(*arguments))

    monkeypatch.setattr(Problem, "of", lambda rows, *settings: join(resident_rows(rows), *settings))
    monkeypatch.setattr(DeviceMatrix, "new_output", output_on_host)
