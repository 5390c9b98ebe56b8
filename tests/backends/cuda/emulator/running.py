"""Running a kernel that `retargeting` has compiled."""

import ctypes
import functools

import llvmlite.binding as llvm
import numpy as np

from tests.backends.cuda.emulator import retargeting
from tests.backends.cuda.emulator.libraries import load_library

_FAULTS = [
    "only part of a warp reached a tensor core",
    "only part of a block reached a barrier",
    "a load is misaligned",
    "a load is out of bounds",
]


class KernelFault(Exception):
    pass


@functools.cache
def _runtime():
    """Return block.c. It has one set of coroutines, so only one thread may use it at a time."""
    library = load_library("block.c", "libblock.so", "-O2", "-march=native")
    llvm.load_library_permanently("libblock.so")
    return library


class HostKernel:
    def __init__(self, host_object):
        self._launch = _runtime().emulator_launch
        self._engine = llvm.create_mcjit_compiler(
            llvm.parse_assembly(""), retargeting.host_machine()
        )
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(host_object))
        self._engine.finalize_object()
        self.argument_count = ctypes.c_int64.from_address(self._address("argument_count")).value

    def _address(self, symbol):
        return self._engine.get_global_value_address(symbol)

    def run(self, grid, threads, words, bounds, backwards):
        """Run with arguments of 8 bytes each. Loads of cells must lie within some `bounds`."""
        ctypes.memmove(self._address("arguments"), words, len(words))
        entry, spoil = (ctypes.c_void_p(self._address(name)) for name in ("entry", "spoil"))
        table = np.array(bounds, np.uint64)
        listed = ctypes.c_void_p(table.ctypes.data), len(table)
        if fault := self._launch(entry, spoil, *grid, threads, backwards, *listed):
            raise KernelFault(_FAULTS[fault - 1])
