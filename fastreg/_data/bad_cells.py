"""Finding the cell to blame, once a pass has shown that something is wrong."""

from collections.abc import Iterable
from typing import NoReturn

import numpy as np

from fastreg._base.arrays import Array, Floats, Integers
from fastreg._base.warnings import AccuracyWarning, warn_caller
from fastreg._data.dtypes import native
from fastreg._data.legend import Legend, cells_of
from fastreg._data.matrix import DesignMatrix
from fastreg._data.rounded_integers import warn_of_rounding
from fastreg._data.rows import Rows

NO_WEIGHT = "sample_weight is 0 in every row. Give some row a weight above zero."

_SAFE_MAGNITUDE = 1e140
_OR_DROP = ". Most of fastreg's functions drop such rows if you pass missing='drop'"


def _describe(value: float) -> str:
    return "NaN" if np.isnan(value) else "an infinite value"


def _suspects(rows: Rows) -> list[Iterable[bool]]:
    """Mark the pieces that may hold a bad value, so that others stay on their GPU, or sparse."""
    step = rows.piece_rows
    marks = [own.pieces_with("not_finite", step) for own in rows if own is not None]
    return marks if rows.weights is None else [*marks, rows.weights.pieces_with("negative", step)]


def _column(matrix: DesignMatrix, at: int) -> Array:
    return matrix.slice_columns(slice(at, at + 1)).to_numpy()


def _refuse_level(legend: Legend, row: int, column: int) -> NoReturn:
    raise ValueError(
        f"X has the level {legend.level_at[column](row)!r} at row {row}, column "
        f"{legend.labels[column]}, which was in no fitted row. Drop that row, or fit on rows with "
        "that level too."
    )


def _refuse_cell(name: str, legend: Legend | None, row: int, column: int, value: float) -> NoReturn:
    if legend and column in legend.level_at and np.isinf(value):
        _refuse_level(legend, row, column)
    raise ValueError(
        f"{name} has {_describe(value)} at row {row}, column "
        f"{legend.labels[column] if legend else column}. Drop that row or fill the value in"
        f"{_OR_DROP if np.isnan(value) else ''}."
    )


def check_levels(cells: DesignMatrix) -> None:
    """Refuse a level that has no dummy, for a caller that lets other bad cells pass."""
    if legend := cells.legend:
        for column in {level_at: at for at, level_at in legend.level_at.items()}.values():
            for row in np.flatnonzero(np.isinf(_column(cells, column)))[:1]:
                _refuse_level(legend, int(row), column)


def check_empty_columns(rows: Rows) -> None:
    """Refuse a column of a frame that has no value at all, as a stray comma in a file leaves."""
    for name, cells in (("X", rows.x), ("y", rows.y)):
        if not (legend := cells.legend):
            continue
        for column in np.flatnonzero(np.isnan(cells.slice_rows(slice(1)).to_numpy()[0])).tolist():
            if np.isnan(_column(cells, column)).all():
                raise ValueError(
                    f"Column {legend.labels[column]} of {name} is empty: every value is NaN or "
                    "null. Drop the column, or fill it in."
                )


def warn_of_nearly_empty_column(rows: Rows, missing_rows: Integers) -> None:
    """Name a column of a frame whose NaNs leave too few rows, as a stray cell in a file does."""
    (count, n), legend = rows.x.shape, rows.x.legend
    left = count - len(missing_rows)
    if legend and left <= min(n, count // 10):
        empty = sum(np.isnan(piece.x).sum(axis=0) for _, piece in rows.pieces())
        if (most := np.max(empty)) > count / 2:
            warn_caller(
                f"Column {legend.labels[np.argmax(empty)]} of X lacks {most:,} of {count:,} "
                f"values, so only {left:,} row(s) are left. Drop it, or fill it in.",
                AccuracyWarning,
            )


def warn_of_rounded_columns(rows: Rows, is_split: bool = False) -> None:
    """Look at the integers of a frame again, if a fit lacks the first row, by which they passed.

    Most fits lack it if the rows are split among them.
    """
    for name, cells in (("X", rows.x), ("y", rows.y)):
        if not ((legend := cells.legend) and legend.integers):
            continue
        if is_split or not rows.slice_rows(slice(1)).count_present():
            for at, column in legend.integers.items():
                whole = cells_of(column, slice(0, legend.rows))
                warn_of_rounding(f"column {legend.labels[at]} of {name}", whole)


def check_cells(rows: Rows) -> None:
    """Raise an error for the first unusable value, if there is one."""
    is_mapped = rows.x.raw is not rows.x
    if is_mapped:
        check_cells(rows._replace(x=rows.x.raw))
    compacted = rows._replace(x=rows.x.compacted())
    for start, piece in compacted.pieces(*_suspects(compacted)):
        weights = np.ones(len(piece.x)) if piece.weights is None else piece.weights[:, 0]
        for row in np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))[:1]:
            weight = weights[row]
            what = f"a negative weight, {weight}," if np.isfinite(weight) else _describe(weight)
            raise ValueError(
                f"sample_weight has {what} at row {start + row}. Weights must be finite and at "
                "least 0. A weight of 0 leaves the row out."
            )
        present = weights > 0
        for name, cells, whole in (("X", piece.x, rows.x), ("y", piece.y, rows.y)):
            if (bad := ~np.isfinite(cells) & present[:, None]).any():
                row = start + int(bad.any(axis=1).argmax())
                values = cells[row - start]
                if len(values) < whole.shape[1]:
                    values = native(whole.to_numpy(np.array([row])))[0]
                column = int(np.isfinite(values).argmin())
                if is_mapped:
                    raise ValueError(
                        f"Row {row} of X gives {_describe(values[column])} in feature {column}. "
                        "Rescale X, or use a map or kernel that is finite there."
                    )
                _refuse_cell(name, whole.legend, row, column, values[column])
    if rows.count_present() == 0:
        raise ValueError(NO_WEIGHT)


def check_squares_of_y(rows: Rows, squares: Floats) -> None:
    """Refuse a target whose squared errors leave float64's range. `squares` are like them."""
    for target in np.flatnonzero(~(squares > _SAFE_MAGNITUDE**-2) | (squares > _SAFE_MAGNITUDE**2)):
        peak = np.abs(_column(rows.y, int(target))[rows.present()], dtype=np.float64).max()
        if 0 < peak < 1 / _SAFE_MAGNITUDE or peak > _SAFE_MAGNITUDE:
            raise ValueError(
                f"Column {target} of y has values of about {peak:.0e}, whose squared errors are "
                "beyond the range of float64. Rescale y."
            )
