"""From the arguments of `fit_rolling` to the rows of each window, and the ages of its weights."""

import math
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from fastreg._backends.blas.many import limit_windows
from fastreg._backends.items import RSS_VALUES, FitTable, Groups, Windows
from fastreg._base.arrays import Array, Floats, Integers
from fastreg._data.options import read_size
from fastreg._data.read.times import Keys, in_ticks, read_span, read_times
from fastreg._data.rows import Rows

# A longer gap counts as this many half-lives. Earlier rows then still decide what later ones leave
# open, and otherwise move a fit by far less than its rounding.
_LONGEST_GAP = 200.0

# From this age in half-lives, a weight is 0 in float64, and its row is absent.
_OLDEST = 1075.0

# Multiples of 2^-20 add exactly. Adding this and taking it off rounds a gap to one.
_TO_GRID = 2.0**32


class Sequence(NamedTuple):
    """The rows, group by group and then those `left_out`, and the first place of each one's group.

    An `order` of None is that of the rows.
    """

    order: Integers | None
    firsts: Integers
    left_out: Integers

    def of(self, values: Array) -> Array:
        """Return the value of the row at each place."""
        return values if self.order is None else values[self.order]

    def rows_at(self, places: Integers) -> Integers:
        """Return the rows at some places."""
        return places if self.order is None else self.order[places]


class Rolling(NamedTuple):
    """Windows, and what their results still need: see `complete`."""

    windows: Windows
    left_out: Integers
    after_gaps: Integers
    rss_factors: Floats

    def complete(self, table: FitTable) -> None:
        """Clear the rows without a key or time. Let the rss decay for all of a long gap."""
        with np.errstate(under="ignore"):
            table.scalars[RSS_VALUES, self.after_gaps] *= self.rss_factors[:, None]
        table.put(self.left_out, FitTable.blank(*table.coef.shape[1:]))


def _sequence(count: int, groups: Groups | None, is_missing: Array | None) -> Sequence:
    order, bounds = None, np.array([0, count])
    if groups:
        order, bounds = groups.order, np.append(np.sort(groups.starts), groups.stops.max())
    if is_missing is not None and is_missing.any():
        order = np.arange(count) if order is None else order
        is_kept = ~is_missing[order]
        order = np.concatenate([order[is_kept], order[~is_kept]])
        bounds = np.append(0, np.cumsum(is_kept))[bounds]
    alone = np.arange(bounds[-1], count)
    firsts = np.repeat(np.append(bounds[:-1], alone), np.append(np.diff(bounds), alone * 0 + 1))
    return Sequence(order, firsts, alone if order is None else order[alone])


def _check_ascending(times: Array, sequence: Sequence, on: Keys, is_grouped: bool) -> None:
    (falls,) = (times[1:] < times[:-1]).nonzero()
    for place in falls[sequence.firsts[falls + 1] <= falls][:1]:
        before, row = sequence.rows_at(place + np.arange(2))
        shown = on._replace(values=on.values[[before, row]]).as_given()
        raise ValueError(
            f"on is not sorted{' within a group' * is_grouped}: it is {shown[0]} at row {before}, "
            f"and {shown[1]} at row {row}. Sort the rows of all arguments by it."
        )


def _unusable_rows(rows: Rows) -> Array:
    is_unusable, arrays = np.zeros(len(rows.x), bool), rows.to_numpy()
    for cells in arrays:
        if cells is not None and not (is_finite := np.isfinite(cells)).all():
            is_unusable[np.flatnonzero(~is_finite) // cells.shape[1]] = True
    return is_unusable if arrays.weights is None else is_unusable | (arrays.weights[:, 0] <= 0)


@np.errstate(all="ignore")
def _clock(times: Array, halflife: float, sequence: Sequence, rows: Rows) -> tuple[Floats, Floats]:
    """Return the time in half-lives as two words, and the gap since the last usable row."""
    is_unusable, clock = sequence.of(_unusable_rows(rows)), np.empty((2, len(times)))
    earlier: slice | Integers = np.s_[:-1]
    if has_unusable := is_unusable.any():
        places = np.arange(len(times))
        is_unusable &= sequence.firsts < places
        earlier = np.maximum.accumulate(np.where(is_unusable, 0, places))[:-1]
    ticks, gaps = times if times.dtype.kind == "f" else times.view(np.uint64), np.zeros(len(times))
    np.divide(ticks[1:] - ticks[earlier], halflife, out=gaps[1:])
    gaps[1:][sequence.firsts[1:] != sequence.firsts[:-1]] = 0
    high, low = clock
    np.minimum(gaps, _LONGEST_GAP, out=low)
    np.add(low, _TO_GRID, out=high)
    high -= _TO_GRID
    low -= high
    if has_unusable:  # Only usable rows move the clock on for good.
        clock = np.cumsum(clock * ~is_unusable, axis=1) + clock * is_unusable
    else:
        np.cumsum(clock, axis=1, out=clock)
    return clock, gaps * is_unusable


def read_length(window: Any) -> int | None:
    """Return a window without `on`, which is a number of rows."""
    if window is None:
        return None
    is_span = hasattr(window, "total_seconds") or hasattr(window, "freqstr")
    if is_span or isinstance(window, np.timedelta64):
        read_span("window", window, None)
    return read_size("window", window)


def plan_windows(
    rows: Rows, window: Any, on: Keys | None, groups: Groups | None, halflife: Any, drops: bool
) -> Rolling:
    """Return the windows. If `drops` is true, rows without a time are left out."""
    count = len(rows.x)
    times, is_missing = read_times(on) if on else (None, None)
    if is_missing is not None and not drops:
        for row in np.flatnonzero(is_missing)[:1]:
            raise ValueError(
                f"on has no value at row {row}. Fill it in, or fit with missing='drop'."
            )
    sequence = _sequence(count, groups, is_missing)
    starts = sequence.firsts.copy()
    if on and times is not None:
        _check_ascending(times := sequence.of(times), sequence, on, groups is not None)
        if window is not None:
            ticks, span = in_ticks(times, read_span("window", window, times))
            limit_windows(starts, ticks, float(span) if ticks.dtype == float else math.ceil(span))
    elif length := read_length(window):
        np.maximum(starts, np.arange(count) - min(length - 1, count), out=starts)
    windows = Windows(rows, starts, sequence.order)
    if halflife is None:
        return Rolling(windows, sequence.left_out, np.empty(0, np.int64), np.empty(0))

    period: np.timedelta64 | Fraction = read_span("halflife", halflife, times)
    ticks, span = in_ticks(np.arange(count) if times is None else times, period)
    clock, gaps = _clock(ticks, float(span), sequence, rows)
    if (clock[0] - clock[0, starts]).max() > _OLDEST - 1:
        limit_windows(starts, clock.sum(axis=0), _OLDEST)
    (long,) = (gaps > _LONGEST_GAP).nonzero()
    with np.errstate(under="ignore"):
        factors = np.exp2(_LONGEST_GAP - gaps[long])
    windows = windows._replace(clock=clock)
    return Rolling(windows, sequence.left_out, sequence.rows_at(long), factors)
