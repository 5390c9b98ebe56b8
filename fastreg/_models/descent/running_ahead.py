"""How far a backend's `StepRunner` goes before the host looks at its steps."""

from collections.abc import Iterator

_SHORTEST_RUN, _LONGEST_RUN = 8, 64

# The vectors of a run have at most this many cells.
_TRAJECTORY_CELLS = 1 << 20

# Steps past the end are wasted, so a run is at most this share of those before it.
_WASTED_SHARE = 1 / 4


def run_lengths(cells_per_point: int) -> Iterator[int]:
    """Yield the number of steps in each run, without end."""
    taken, most = 0, min(_LONGEST_RUN, max(1, _TRAJECTORY_CELLS // cells_per_point))
    while True:
        yield (count := min(most, max(_SHORTEST_RUN, int(_WASTED_SHARE * taken))))
        taken += count
