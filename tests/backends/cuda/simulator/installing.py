"""Making launches run in the simulator. This must come before fastreg's kernels are imported."""

import ctypes
import inspect
import itertools
import sys
import typing

import numba.cuda
from numba.cuda.simulator import kernel as simulation

from tests.backends.cuda.emulator.driver import Driver
from tests.backends.cuda.emulator.libraries import load_as_libcuda
from tests.backends.cuda.simulator import instructions

_BLOCKS_AT_ONCE = 2


class _Dialect:
    """`cuda` in kernels. The simulator swaps that name at each call, which its threads race for."""

    def __getattr__(self, name):
        running = simulation._get_kernel_context()
        return getattr(numba.cuda if running is None or name == "types" else running, name)


def _argument(annotation, addresses):
    if typing.get_origin(annotation) is typing.Annotated:
        return instructions.pointer_at(_argument(int, addresses), annotation.__metadata__[0])
    if annotation in (int, float):
        kind = ctypes.c_int64 if annotation is int else ctypes.c_double
        return kind.from_address(next(addresses)).value
    return annotation(*(_argument(own, addresses) for own in annotation.__annotations__.values()))


def _queue(kernel, device, grid, pointers):
    function = kernel.program.function
    kinds = (parameter.annotation for parameter in inspect.signature(function).parameters.values())
    device.wait()
    addresses = (ctypes.c_uint64.from_address(at).value for at in itertools.count(pointers, 8))
    converted = [_argument(kind, addresses) for kind in kinds]
    simulation.FakeCUDAKernel(lambda: function(*converted), device=False)[
        grid, kernel.program.threads
    ]()


def install():
    driver = Driver()
    load_as_libcuda(driver)
    instructions.allocations = driver.allocations
    numba.cuda.jit = lambda **_: lambda function: function  # Device functions are plain functions.
    import fastreg._backends.cuda.runtime.language

    fastreg._backends.cuda.runtime.language.cuda = _Dialect()
    sys.modules["fastreg._backends.cuda.runtime.instructions"] = (
        fastreg._backends.cuda.runtime.instructions
    ) = instructions
    from fastreg._backends.cuda.runtime.kernels import GpuKernel

    GpuKernel._queue, GpuKernel.capacity = _queue, lambda *_: _BLOCKS_AT_ONCE
