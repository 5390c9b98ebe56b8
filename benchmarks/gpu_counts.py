"""Count what the `cuda` backend costs, on a machine with no GPU. These are counts, and not speed.

Usage: python benchmarks/gpu_counts.py [--against FOLDER]

FOLDER holds another version of fastreg, as from ``pip install --no-deps --target FOLDER``.
A process can load only one driver, so each count is taken in a process of its own.
"""

import argparse
import contextlib
import ctypes
import json
import os
import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import gpu_trace
import numpy as np

ROWS, FEATURES, ROUNDS = 15_000_000, 32, 7

# The rows that are added make whole panels of most sizes.
FEW_ROWS, MORE_ROWS = 672, 3360
X_ADDRESS = 1 << 31
FIRST_ARGUMENT = 0x210  # Its place among the constants of a kernel for sm_90.

_SIZES = {f"{n} x float{8 * size}": (n, f"f{size}") for size in (8, 4) for n in (32, 64)}


class Case(NamedTuple):
    n: int
    dtype: str
    p: int = 1
    is_weighted: bool = False
    order: str = "C"
    call: str = "fit"


TRACED = {
    **{name: Case(*size) for name, size in _SIZES.items()},
    **{f"{name}, weights": Case(*size, is_weighted=True) for name, size in _SIZES.items()},
    **{f"{name}, 2 targets": Case(*size, p=2) for name, size in _SIZES.items()},
    "32 x float64, Fortran order": Case(32, "f8", order="F"),
    "8 x float64": Case(8, "f8"),
    "128 x float64": Case(128, "f8"),
    "32 x float64, loss": Case(32, "f8", call="loss"),
    "32 x float32, loss": Case(32, "f4", call="loss"),
    "32 x float64, loss, 4 targets": Case(32, "f8", p=4, call="loss"),
}


def load_idle_driver():
    with tempfile.TemporaryDirectory() as folder:
        path, source = Path(folder, "libcuda.so.1"), Path(__file__).with_name("idle_driver.c")
        options = "-O2", "-shared", "-fPIC", f"-Wl,-soname,{path.name}"
        subprocess.run(["cc", *options, source, "-o", path], check=True)
        return ctypes.CDLL(str(path))


def as_if_on_gpu(shape, dtype="f8", address=1 << 30, strides=None):
    interface = {"shape": shape, "strides": strides, "typestr": f"<{dtype}", "version": 3}
    return SimpleNamespace(__cuda_array_interface__={**interface, "data": (address, True)})


def host_costs(driver):
    """Return the microseconds, downloads and launches of a warm fit and a warm loss."""
    import fastreg

    # The driver answers with the Gram matrix of an easy problem, so that the solve runs as usual.
    columns = np.random.default_rng(0).normal(size=(1000, FEATURES + 2))
    columns[:, FEATURES] = 1
    gram = (columns.T @ columns * (ROWS / 1000)).ravel()
    reply = np.ctypeslib.as_array((ctypes.c_double * (1 << 16)).in_dll(driver, "reply"))
    reply[-gram.size :] = gram

    X, y, coef = as_if_on_gpu((ROWS, FEATURES)), as_if_on_gpu((ROWS,)), np.ones(FEATURES)
    assert fastreg.fit(X, y).solver == "cholesky"
    calls, costs = {"fit": lambda: fastreg.fit(X, y), "loss": lambda: fastreg.loss(X, y, coef)}, {}
    for name, call in calls.items():
        costs[f"{name}, host µs"] = 1e5 * min(timeit.repeat(call, number=10, repeat=300))
        for what in ("downloads", "launches"):
            count = ctypes.c_int64.in_dll(driver, what)
            count.value = 0
            call()
            costs[f"{name}, {what}"] = count.value
    return costs


class Traced(Exception):
    """Ends a call once its pass is over."""


class Tracer:
    """Takes the driver's place for memory and launches, and follows the kernels that read X."""

    def __init__(self):
        from cuda.bindings import driver as api

        self._memory, self._used = np.zeros(1 << 24, np.uint32), 256
        self._issued, self._is_read = 0, np.zeros(0, bool)
        for name in dir(self):
            if name.startswith("cu"):
                setattr(api, name, getattr(self, name))

    def cuMemAllocFromPoolAsync(self, size, *_):
        address, self._used = self._used, self._used + -(-size // 256) * 256
        return 0, address

    def cuMemcpyHtoDAsync(self, address, source, size, _):
        words = np.frombuffer(ctypes.string_at(source, size), np.uint32)
        self._memory[address // 4 :][: len(words)] = words
        return (0,)

    def cuMemcpyDtoH(self, out, _, size):
        if self._is_read.any():
            raise Traced
        ctypes.memset(out, 1, size)  # So weights are positive, and kernels agree in their trials.
        return (0,)

    def cuModuleLoadData(self, cubin):
        return 0, cubin

    def cuModuleGetFunction(self, cubin, name):
        return 0, (cubin, name)

    def cuOccupancyMaxActiveBlocksPerMultiprocessor(self, *_):
        return 0, 1

    def cuLaunchKernel(self, function, width, height, _, threads, *others):
        def constant(offset):
            if offset < FIRST_ARGUMENT:
                return {0: threads, 12: width, 16: height}.get(offset, 0)
            argument, within = divmod(offset - FIRST_ARGUMENT, 8)
            address = ctypes.c_uint64.from_address(int(others[-2]) + 8 * argument).value
            return ctypes.c_uint32.from_address(address + within).value

        # X is the second argument. The trials of the tensor cores have another.
        reads_x = function[1].endswith((b"moments", b"residual"))
        if reads_x and constant(FIRST_ARGUMENT + 8) == X_ADDRESS:
            for index in np.ndindex(width, height):
                block = gpu_trace.Block(index, threads, constant, self._load)
                with np.errstate(all="ignore"):
                    self._issued += block.run(*gpu_trace.disassemble(function[0]))
        return (0,)

    def _load(self, addresses):
        self._is_read[(addresses[addresses >= X_ADDRESS] - X_ADDRESS) // 4] = True
        return self._memory.take(addresses // 4, mode="clip")

    def issued(self, call, x_bytes):
        """Return the instructions of a call, which must load all of X and nothing past it."""
        self._issued, self._is_read = 0, np.zeros(x_bytes // 4, bool)
        with contextlib.suppress(Traced):
            call()
        assert self._is_read.all(), "The trace has gone astray."
        return self._issued


def instructions_per_kilobyte(tracer, case):
    """Return what more rows add to the warp instructions of a pass, per 1,000 bytes of X."""
    import fastreg

    n, dtype, size = case.n, case.dtype, np.dtype(case.dtype).itemsize
    call = {"fit": fastreg.fit, "loss": partial(fastreg.loss, coef=np.ones((n, case.p)))}[case.call]

    def issued(m):
        X = as_if_on_gpu((m, n), dtype, X_ADDRESS, None if case.order == "C" else (size, size * m))
        weights = as_if_on_gpu((m,), dtype) if case.is_weighted else None
        y = as_if_on_gpu((m, case.p), dtype)
        return tracer.issued(partial(call, X, y, sample_weight=weights), m * n * size)

    return 1000 * (issued(FEW_ROWS + MORE_ROWS) - issued(FEW_ROWS)) / (MORE_ROWS * n * size)


def instruction_counts(driver, wanted):
    """Return the counts of some `TRACED` cases, on a device of one processor."""
    ctypes.c_int.in_dll(driver, "processors").value = 1
    tracer = Tracer()
    return {name: instructions_per_kilobyte(tracer, TRACED[name]) for name in wanted or TRACED}


def measure(part, folder=None):
    """Take one part of the counts in a new process."""
    environment = os.environ | ({"PYTHONPATH": str(folder)} if folder else {})
    return json.loads(subprocess.check_output([sys.executable, __file__, part], env=environment))


def main(against):
    from timing import print_table

    folders = [None, *([against] if against else [])]
    rounds = [[measure("host", folder) for folder in folders] for _ in range(ROUNDS)]
    rows = (
        [name, *(f"{min(own[name] for own in side):.0f}" for side in zip(*rounds, strict=True))]
        for name in rounds[0][0]
    )
    print_table(["Warm call", "This version", *map(str, folders[1:])], rows)
    print()
    counts = [measure("sass", folder) for folder in folders]
    rows = ([name, *(f"{side[name]:.0f}" for side in counts)] for name in TRACED)
    print_table(["Instructions per 1,000 bytes", "This version", *map(str, folders[1:])], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", nargs="?", choices=["host", "sass"], help="print just this as JSON")
    parser.add_argument("cases", nargs="*", help="the rows of the SASS table, by default all")
    parser.add_argument("--against", type=Path, help="the folder of another version")
    arguments = parser.parse_args()
    if arguments.part:
        idle = load_idle_driver()
        is_host = arguments.part == "host"
        print(
            json.dumps(host_costs(idle) if is_host else instruction_counts(idle, arguments.cases))
        )
    else:
        main(arguments.against)
