"""Running a pass with one upload and one download. For rows on a GPU, its launches are kept."""

import functools
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from fastreg._backends.cuda.runtime.arrays import DeviceArray
from fastreg._backends.cuda.runtime.driver import Device, current_device
from fastreg._backends.cuda.runtime.recording import Recording, placeholder
from fastreg._base.arrays import Floats
from fastreg._data.rows import Rows

from . import tuning
from .sources import resident_arrays

# It takes a `Queue`, the rows, some memory and any settings. It may not wait for the device. What
# it queues may depend on the settings and on the layout of the rows, but not on their place.
Pass = Callable[..., None]

_Layout = tuple[tuple[int, ...], tuple[int, ...], np.dtype[Any]]


def _record(
    gpu: Device, queue_pass: Pass, words: int, settings: tuple[Hashable, ...], *layouts: _Layout
) -> Recording:
    recording = Recording(gpu)
    arrays = (DeviceArray(gpu, placeholder(at + 1), *own, None) for at, own in enumerate(layouts))
    queue_pass(recording, Rows.of(*arrays), recording.allocate(8 * words), *settings)
    return recording


_kept_recording = functools.lru_cache(maxsize=32)(_record)


def run(
    queue_pass: Pass,
    rows: Rows,
    inputs: Floats | None,
    words: int,
    wanted: range,
    *settings: Hashable,
) -> Floats:
    """Run a pass with so many `words` of memory, which start with any inputs, and return some.

    Rows on a GPU need it to be current.
    """
    if arrays := resident_arrays(rows):
        gpu, layouts = arrays[0].gpu, [(own.shape, own.strides, own.dtype) for own in arrays]
        record = _kept_recording if rows.width <= tuning.MAX_WIDTH_OF_KEPT_PLAN else _record
        recording = record(gpu, queue_pass, words, settings, *layouts)
        memory = gpu.zeros(-(-recording.size // 8))
    else:
        gpu = rows.device or current_device()
        memory = gpu.allocate(8 * words)
    if inputs is not None:
        gpu.write(memory.address, inputs)
    if arrays:
        recording.replay([memory.address, *[array.address for array in arrays]])
    else:
        queue_pass(gpu, rows, memory, *settings)
    return gpu.download(memory.address + 8 * wanted.start, np.empty(len(wanted)))
