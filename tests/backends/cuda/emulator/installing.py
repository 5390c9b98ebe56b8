"""Putting the emulator in the place of the driver, for the rest of a process."""

import functools
import hashlib
import os
from pathlib import Path

from fastreg._backends.cuda.runtime import compiling, presence
from tests.backends.cuda.emulator import retargeting
from tests.backends.cuda.emulator.driver import Driver
from tests.backends.cuda.emulator.libraries import load_as_libcuda
from tests.backends.cuda.emulator.running import HostKernel
from tests.processes import python


@functools.cache
def has_real_gpu():
    # A process can load only one driver, so another one looks for the real one.
    return (
        python(
            "-c", "from fastreg._backends.cuda.runtime.presence import obstacle; print(obstacle())"
        )
        == "None"
    )


class Emulator:
    """`cache` keeps compiled kernels for other processes. `real_cubin_of` is what it replaces."""

    def __init__(self, cache):
        self.driver, self._cache = Driver(), Path(cache)
        load_as_libcuda(self.driver)
        self.real_cubin_of, compiling.cubin_of = compiling.cubin_of, self._image_of
        self._images = {}
        # Both have looked for a driver already.
        presence.obstacle.cache_clear()
        compiling.cuda.cudadrv.driver.driver.__init__()

    def add_kernel(self, name, host_object):
        """Return what the driver takes for the cubin of a kernel."""
        self.driver.kernels.append((name, HostKernel(host_object)))
        return b"%d" % (len(self.driver.kernels) - 1)

    def _host_object(self, program):
        own_code = hashlib.sha256(Path(retargeting.__file__).read_bytes()).hexdigest()[:8]
        path = self._cache / f"{compiling.cache_key(program)}-{own_code}.o"
        if not path.exists():
            unfinished = path.with_suffix(f".{os.getpid()}")
            unfinished.write_bytes(retargeting.host_object(*retargeting.modules_of(program)))
            unfinished.replace(path)
        return path.read_bytes()

    def _image_of(self, program, capability):
        if program not in self._images:
            self._images[program] = self.add_kernel(program.name, self._host_object(program))
        return self._images[program]
