"""What a matrix remembers of the data frame that it came from, to name a column in an error."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastreg._base.arrays import Array, Integers
from fastreg._base.limits import TooLarge, check_work_matrix

# A categorical column is named in a refusal if it has this share of all columns.
_BLAMED_SHARE = 0.2


class Lazy(NamedTuple):
    """A column that has to be converted, which is done for a slice or a list of rows at a time.

    One that only lies in several `parts` has those, and the row at which each `starts`.
    """

    read: Callable[[slice | Integers], Array]
    dtype: np.dtype[Any]
    parts: Sequence[Array] = ()
    starts: Sequence[int] = ()


FrameColumn = Array | Lazy


def cells_of(column: FrameColumn, rows: slice | Integers) -> Array:
    """Return some rows of a column."""
    return column.read(rows) if isinstance(column, Lazy) else column[rows]


class Legend(NamedTuple):
    """For errors: the name behind each column of a matrix, and for a dummy how to find its level.

    A dummy is infinite in a row whose level has no dummy, so that the passes find it.
    `integers` are the 64-bit columns that the matrix's dtype may round, and are small in row 0.
    """

    rows: int
    labels: list[str]
    level_at: dict[int, Callable[[int], str]]
    integers: dict[int, FrameColumn]


def blame_for_width(legend: Legend | None) -> str:
    """Return a sentence about any categorical column that makes up much of a matrix."""
    if not (legend and legend.level_at):
        return ""
    label, dummies = Counter(legend.labels[at] for at in legend.level_at).most_common(1)[0]
    if dummies < _BLAMED_SHARE * len(legend.labels):
        return ""
    return (
        f" The categorical column {label} makes {dummies:,} of the {len(legend.labels):,} columns "
        "of X. Drop it, or merge its rare levels."
    )


def check_matrix_for(
    legend: Legend | None, rows: int, columns: int, remedy: str, words: int = 1
) -> None:
    """As `check_work_matrix`, for one that is needed because X has so many columns."""
    try:
        check_work_matrix(rows, columns, remedy, words)
    except TooLarge as error:
        raise TooLarge(f"{error}{blame_for_width(legend)}") from None
