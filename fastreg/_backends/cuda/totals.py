"""Adding up what the blocks of a kernel have summed, in a fixed order, so that runs repeat."""

import numpy as np

from fastreg._backends.cuda.runtime.driver import Memory
from fastreg._backends.cuda.runtime.instructions import advance, divide, pointer_to
from fastreg._backends.cuda.runtime.kernels import kernel
from fastreg._backends.cuda.runtime.language import Doubles, cuda, thread_in_block
from fastreg._backends.cuda.runtime.recording import Queue
from fastreg._base.arrays import Floats
from fastreg._base.double_double import DoubleDouble

from .numbers import add_to_total, kept_words
from .tuning import FAN_IN, MOST_ADDERS

_THREADS = 256
_SHARED_WORDS = 3 * _THREADS

# Fewer parts than this are not worth sharing out.
_FEW_PARTS = 16


@kernel(threads=_THREADS)
def add_parts(
    parts: Doubles, count: int, cells: int, adders: int, out: Doubles, words: int, adds_to_out: int
) -> None:
    """Sum each ``FAN_IN * adders`` rows of a (count, cells) matrix to `words` rows of `out`.

    So many `adders` in a block take turns at the rows of one cell, and the first adds up theirs.
    """
    totals = pointer_to(cuda.shared.array(_SHARED_WORDS, cuda.types.float64))
    total = pointer_to(cuda.local.array(3, cuda.types.float64))
    thread, group, (span, _) = thread_in_block(), int(cuda.blockIdx.y), divide(_THREADS, adders)
    adder, place = divide(thread, span)
    cell = int(cuda.blockIdx.x) * span + place
    at, is_first = group * words * cells + cell, adder == 0 and cell < cells
    for word in range(3):
        total[word] = out[at + word * cells] if adds_to_out and is_first and word < words else 0.0
    part = group * FAN_IN * adders + adder
    while cell < cells and part < min(count, (group + 1) * FAN_IN * adders):
        add_to_total(total, 0, 1, (parts[part * cells + cell], 0.0), True)
        part += adders
    for word in range(3):
        totals[word * _THREADS + thread] = total[word]
    cuda.syncthreads()
    if not is_first:
        return
    for other in range(1, adders):
        own = advance(totals, other * span + place)
        add_to_total(total, 0, 1, (own[0], own[_THREADS]), True)
        total[2] += own[2 * _THREADS]
    out[at] = total[0]
    if words == 3:
        out[at + cells], out[at + 2 * cells] = total[1], total[2]
    else:
        out[at + cells] = total[1] + total[2]


class Totals:
    """Sums on a device. `memory` has a row of `cells` for each word, the rounded sums first.

    It is allocated when first needed, unless some `room` is given.
    """

    def __init__(
        self, queue: Queue, cells: int, is_extended: bool = False, room: Memory | None = None
    ) -> None:
        self._queue, self._cells, self.words = queue, cells, kept_words(is_extended)
        self._memory, self._has_sums = room, False

    @property
    def memory(self) -> Memory:
        """The sums of what has been added."""
        assert self._memory
        return self._memory

    def new_parts(self, count: int) -> Memory:
        """Return rows of zeros for a kernel to write its partial sums to."""
        return self._queue.zeros(count * self._cells)

    def add(self, parts: Memory) -> None:
        """Add all rows of some parts."""
        queue, cells, words = self._queue, self._cells, self.words
        count = parts.size // (8 * cells)
        while True:
            adders = min(MOST_ADDERS, 1 << (count // _FEW_PARTS).bit_length())
            grid = -(-cells * adders // _THREADS), -(-count // (FAN_IN * adders))
            if grid[1] == 1:
                break
            fewer = queue.allocate(8 * grid[1] * words * cells)
            add_parts.launch(queue, grid, parts, count, cells, adders, fewer, words, False)
            parts, count = fewer, grid[1] * words
        self._memory = out = self._memory or queue.allocate(8 * words * cells)
        add_parts.launch(queue, grid, parts, count, cells, adders, out, words, self._has_sums)
        self._has_sums = True

    def rounded(self) -> Floats:
        """Wait for the sums, and return them in float64."""
        return self.memory.device.download(self.memory.address, np.empty(self._cells))

    def extended(self) -> DoubleDouble:
        """Wait for the sums, and return them in double-double."""
        words = self.memory.device.download(
            self.memory.address, np.empty((self.words, self._cells))
        )
        with np.errstate(all="ignore"):
            return DoubleDouble.of(words[0], words[1:].sum(axis=0))
