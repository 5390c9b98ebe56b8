"""Building and loading the emulator's C."""

import atexit
import ctypes
import subprocess
import tempfile
from pathlib import Path

_Handler = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.POINTER(ctypes.c_uint64))


def load_library(source, name, *optimisations):
    """Compile and load one of the C files beside this one, so that `name` finds it from now on."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, name)
        options = [*optimisations, "-shared", "-fPIC", f"-Wl,-soname,{name}", "-o", path]
        subprocess.run(["cc", *options, Path(__file__).with_name(source), "-lm"], check=True)
        return ctypes.CDLL(str(path))


def load_as_libcuda(driver):
    """Send this process's calls of the CUDA driver to an emulated one."""
    slot = ctypes.c_void_p.in_dll(load_library("libcuda.c", "libcuda.so.1"), "emulator_handler")
    handler = _Handler(driver.handle)
    slot.value = ctypes.cast(handler, ctypes.c_void_p).value
    # This keeps the handler alive, and ends its service before destructors call without Python.
    atexit.register(lambda _: setattr(slot, "value", None), handler)
