"""Recording the launches of a pass, to queue them again for other arrays of the same layout.

Python takes longer to plan a pass and to pack its arguments than the driver takes to queue it.
"""

import threading
from collections.abc import Callable, Sequence

from .driver import Device, Memory, Words, pointers_into

# The bits above these, which no address or size reaches, say which array a placeholder is in.
_OFFSET_BITS = 56
_ALIGNMENT = 256


def placeholder(index: int) -> int:
    """Return what stands for the start of an array while a pass is recorded.

    Array 0 is the work memory. Negative strides lead below the start, so it lies amid its range.
    """
    return (2 * index + 3) << _OFFSET_BITS - 1


class Recording:
    """Takes the place of a device for allocations and launches, and runs nothing until `replay`.

    All memory is cut from one piece of `size` bytes, which must be zeros when a replay starts.
    """

    def __init__(self, device: Device) -> None:
        self.device, self.size = device, 0
        self._launches: list[tuple[Callable[..., None], tuple[int, int], int]] = []
        self._places: list[tuple[Words, int, int, int]] = []
        self._held: list[object] = []
        self._lock = threading.Lock()

    def allocate(self, size: int) -> Memory:
        """Return a part of the work memory."""
        start = -(-self.size // _ALIGNMENT) * _ALIGNMENT
        self.size = start + size
        return Memory(self.device, placeholder(0) + start, size, whole=self.device)

    def zeros(self, words: int) -> Memory:
        """Return 8-byte words of zeros."""
        return self.allocate(8 * words)

    def add(
        self,
        queue: Callable[..., None],
        grid: tuple[int, int],
        words: Words,
        kinds: str,
        held: object,
    ) -> None:
        """Note a call of `queue`. Its `words` have these `struct` kinds, and point into `held`."""
        for place, (kind, word) in enumerate(zip(kinds, words, strict=True)):
            if kind == "q" and (index := (word >> _OFFSET_BITS) - 1) >= 0:
                self._places.append((words, place, index, word - placeholder(index)))
        pointers = pointers_into(words)
        self._launches.append((queue, grid, pointers.buffer_info()[0]))
        self._held += words, pointers, held

    def replay(self, addresses: Sequence[int]) -> None:
        """Queue the launches `while_current`, given the address for each placeholder."""
        with self._lock:  # The driver copies the arguments before it returns.
            for words, place, index, offset in self._places:
                words[place] = addresses[index] + offset
            for queue, grid, pointers in self._launches:
                queue(self.device, grid, pointers)


Queue = Device | Recording
