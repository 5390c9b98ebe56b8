"""`GpuKernel`, which compiles at its first launch on a device."""

import array
import functools
import struct
from collections.abc import Callable, Iterable
from typing import Any

from . import compiling
from .cells import Matrix
from .driver import Device, pointers_into
from .language import cuda
from .recording import Queue, Recording


def _flattened(values: Iterable[Any], nested: Any) -> list[Any]:
    flat = []
    for value in values:
        if type(value) is int or not isinstance(value, nested):
            flat.append(value)
        elif type(value) is Matrix:  # The commonest tuple holds no others.
            flat += value
        else:
            flat += _flattened(value, nested)
    return flat


class GpuKernel:
    """A function that runs on a grid of blocks."""

    def __init__(self, program: compiling.Program) -> None:
        self.program = program
        self._loaded: dict[Device, tuple[Any, int]] = {}

    @functools.cached_property
    def _packing(self) -> struct.Struct:
        """Numba passes each field of a tuple as an argument of its own."""
        fields = _flattened(compiling.signature_of(self.program), cuda.types.BaseTuple)
        return struct.Struct(
            "".join("d" if field == cuda.types.float64 else "q" for field in fields)
        )

    def _load(self, device: Device) -> tuple[Any, int]:
        if device not in self._loaded:
            program = self.program
            cubin = device.while_current(lambda: compiling.cubin_of(program, device.capability))
            self._loaded[device] = device.load(cubin, program.name, program.threads)
        return self._loaded[device]

    def capacity(self, device: Device) -> int:
        """Return how many blocks a device runs at once."""
        return self._load(device)[1]

    def _queue(self, device: Device, grid: tuple[int, int], pointers: int) -> None:
        function, _ = self._loaded.get(device) or self._load(device)
        device.launch(function, grid, self.program.threads, pointers)

    def launch(self, queue: Queue, grid: tuple[int, int], *arguments: Any) -> None:
        """Queue a run of a two-dimensional grid."""
        words = array.array("q", self._packing.pack(*_flattened(arguments, tuple)))
        if isinstance(queue, Recording):
            queue.add(self._queue, grid, words, self._packing.format, arguments)
        else:
            pointers = pointers_into(words)
            queue.while_current(self._queue, queue, grid, pointers.buffer_info()[0])

    def launch_threads(self, device: Device, count: int, *arguments: Any) -> None:
        """Queue a run of at least this many threads, numbered by `thread_in_grid`."""
        if count:
            self.launch(device, (-(-count // self.program.threads), 1), *arguments)


def kernel(
    threads: int, blocks: int = 1, variant: object = None
) -> Callable[[Callable[..., None]], GpuKernel]:
    """Make a kernel of a function whose arguments are annotated. See `compiling.Program`."""
    return lambda function: GpuKernel(compiling.Program(function, threads, blocks, variant))
