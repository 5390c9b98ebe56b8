"""`DemeanedMatrix`: columns less their fixed effects, which are subtracted as the rows are read."""

import numpy as np

from fastreg._base.arrays import Array, Floats, Integers
from fastreg._base.double_double import DoubleDouble
from fastreg._data.matrix import DesignMatrix
from fastreg._data.rows import Rows


class DemeanedMatrix(DesignMatrix):
    """The cells of `given`, less an origin and less the effects of each row's levels.

    Attributes
    ----------
    codes : int32 array of shape (factors, m)
        The rows of `effects` that each row has. They are -1 in an absent row.
    effects : array of shape (levels + 1, n)
        Its last row is the origin. Packers read whole registers, so it is a view of a wider table.
    """

    dtype = np.dtype(np.float64)

    def __init__(
        self, given: DesignMatrix, codes: Array, effects: Floats, subtracted: Floats | None
    ) -> None:
        self.given, self.codes, self.effects, self.shape = given, codes, effects, given.shape
        self.subtracted, self.legend = subtracted, given.legend

    def slice_rows(self, part: slice) -> "DemeanedMatrix":
        given = self.given.slice_rows(part)
        return DemeanedMatrix(given, self.codes[:, part], self.effects, self.subtracted)

    def slice_columns(self, part: slice) -> "DemeanedMatrix":
        given = self.given.slice_columns(part)
        subtracted = None if self.subtracted is None else self.subtracted[part]
        return DemeanedMatrix(given, self.codes, self.effects[:, part], subtracted)

    @np.errstate(all="ignore")
    def to_numpy(self, rows: Integers | None = None) -> Floats:
        cells, roundoff = DoubleDouble.of(
            self.given.to_numpy(rows).astype(np.float64), -self.effects[-1]
        ).words
        for codes in self.codes if rows is None else self.codes[:, rows]:
            cells, low = DoubleDouble.of(cells, -self.effects[codes]).words
            roundoff += low
        demeaned: Floats = cells + roundoff
        return demeaned


def demeaned(rows: Rows, codes: Array, effects: Floats, subtracted: Floats | None = None) -> Rows:
    """Return rows less their effects, which like `subtracted` are those of ``[X, 1, Y]``."""
    n = rows.x.shape[1]
    x, y = (
        DemeanedMatrix(
            given, codes, effects[:, part], None if subtracted is None else subtracted[part]
        )
        for given, part in ((rows.x, np.s_[:n]), (rows.y, np.s_[n + 1 : rows.width]))
    )
    return Rows(x, y, rows.weights)
