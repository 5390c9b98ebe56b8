"""Finding the cell to blame, once a pass has shown that something is wrong."""

import numpy as np

from fastreg._arrays import Floats, Integers
from fastreg._inputs.rows import Rows

_SAFE_MAGNITUDE = 1e140
_OR_DROP = ", or pass missing='drop'"


def _describe(value: float) -> str:
    return "NaN" if np.isnan(value) else "an infinite value"


def _suspects(rows: Rows) -> Integers:
    """Return which pieces may hold a bad value, so that the others can stay on their GPU."""
    suspects = rows.tally(rows.x).not_finite + rows.tally(rows.y).not_finite
    if rows.weights is not None:
        weights = rows.tally(rows.weights)
        suspects += weights.not_finite + weights.negative
    return suspects


def check_cells(rows: Rows) -> None:
    """Raise an error for the first unusable value, if there is one."""
    is_mapped = rows.raw_x is not rows.x
    if is_mapped:
        check_cells(rows._replace(x=rows.raw_x))
    for start, piece in rows.pieces(_suspects(rows) if rows.gpu and not rows.is_mapped else None):
        weights = np.ones(len(piece.x)) if piece.weights is None else piece.weights[:, 0]
        for row in np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))[:1]:
            weight = weights[row]
            what = f"a negative weight, {weight}," if np.isfinite(weight) else _describe(weight)
            raise ValueError(
                f"sample_weight has {what} at row {start + row}. Weights must be finite and at "
                "least 0. A weight of 0 leaves the row out."
            )
        present = weights > 0
        for name, cells in (("X", piece.x), ("y", piece.y)):
            if (bad := ~np.isfinite(cells) & present[:, None]).any():
                row, column = divmod(int(bad.argmax()), bad.shape[1])
                is_gap = bool(np.isnan(cells[row, column]))
                if is_mapped:
                    raise ValueError(
                        f"Row {start + row} of X gives {_describe(cells[row, column])} in feature "
                        f"{column}. Rescale X, or use a map or kernel that is finite there."
                    )
                raise ValueError(
                    f"{name} has {_describe(cells[row, column])} at row {start + row}, column "
                    f"{column}. Drop that row or fill the value in{_OR_DROP * is_gap}."
                )
    if rows.count_present() == 0:
        raise ValueError("sample_weight is 0 in every row. Give some row a positive weight.")


def check_squares_of_y(rows: Rows, squares: Floats) -> None:
    """Refuse a target whose squared errors leave float64's range. `squares` are like them."""
    for target in np.flatnonzero(~(squares > _SAFE_MAGNITUDE**-2) | (squares > _SAFE_MAGNITUDE**2)):
        peak = np.abs(np.asarray(rows.y)[rows.present(), target], dtype=np.float64).max()
        if 0 < peak < 1 / _SAFE_MAGNITUDE or peak > _SAFE_MAGNITUDE:
            raise ValueError(
                f"Column {target} of y has values of about {peak:.0e}, whose squared errors are "
                "beyond the range of float64. Rescale y."
            )
