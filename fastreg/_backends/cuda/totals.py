"""Adding up what the blocks of a kernel have summed, in a fixed order, so that runs repeat."""

import numpy as np

from fastreg._backends.cuda.runtime.driver import Device, Memory
from fastreg._backends.cuda.runtime.instructions import pointer_to
from fastreg._backends.cuda.runtime.kernels import kernel
from fastreg._backends.cuda.runtime.language import Doubles, cuda, thread_in_grid
from fastreg._base.arrays import Floats
from fastreg._base.double_double import DoubleDouble

from .numbers import add_to_total, kept_words
from .tuning import FAN_IN


@kernel(threads=256)
def add_parts(
    parts: Doubles, count: int, cells: int, out: Doubles, words: int, adds_to_out: int
) -> None:
    """Sum each `FAN_IN` rows of a (count, cells) matrix to `words` rows of `out`."""
    total = pointer_to(cuda.local.array(3, cuda.types.float64))
    group, cell = thread_in_grid() // cells, thread_in_grid() % cells
    if group * FAN_IN >= count:
        return
    at = group * words * cells + cell
    for word in range(3):
        total[word] = out[at + word * cells] if adds_to_out and word < words else 0.0
    for part in range(group * FAN_IN, min(count, (group + 1) * FAN_IN)):
        add_to_total(total, 0, 1, (parts[part * cells + cell], 0.0), True)
    out[at] = total[0]
    if words == 3:
        out[at + cells], out[at + 2 * cells] = total[1], total[2]
    else:
        out[at + cells] = total[1] + total[2]


class Totals:
    """Sums on a device. `memory` has a row of `cells` for each word, the rounded sums first."""

    def __init__(self, gpu: Device, cells: int, is_extended: bool = False) -> None:
        self._gpu, self._cells, self.words = gpu, cells, kept_words(is_extended)
        self._memory: Memory | None = None

    @property
    def memory(self) -> Memory:
        """The sums of what has been added."""
        assert self._memory
        return self._memory

    def new_parts(self, count: int) -> Memory:
        """Return rows of zeros for a kernel to write its partial sums to."""
        return self._gpu.zeros(count * self._cells)

    def add(self, parts: Memory) -> None:
        """Add all rows of some parts."""
        gpu, cells, words = self._gpu, self._cells, self.words
        count = parts.size // (8 * cells)
        while (groups := -(-count // FAN_IN)) > 1:
            fewer = gpu.allocate(8 * groups * words * cells)
            add_parts.launch_threads(gpu, groups * cells, parts, count, cells, fewer, words, False)
            parts, count = fewer, groups * words
        has_sums, self._memory = bool(self._memory), self._memory or gpu.allocate(8 * words * cells)
        add_parts.launch_threads(gpu, cells, parts, count, cells, self.memory, words, has_sums)

    def rounded(self) -> Floats:
        """Wait for the sums, and return them in float64."""
        return self._gpu.download(self.memory.address, np.empty(self._cells))

    def extended(self) -> DoubleDouble:
        """Wait for the sums, and return them in double-double."""
        words = self._gpu.download(self.memory.address, np.empty((self.words, self._cells)))
        with np.errstate(all="ignore"):
            return DoubleDouble.of(words[0], words[1:].sum(axis=0))
