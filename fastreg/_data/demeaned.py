"""`DemeanedMatrix`: columns less their fixed effects, which are subtracted as the rows are read."""

import numpy as np

from fastreg._base.arrays import Array, Floats, Integers
from fastreg._base.double_double import DoubleDouble
from fastreg._data.matrix import DesignMatrix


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
        self, given: DesignMatrix, codes: Array, effects: Floats, subtracted: Floats
    ) -> None:
        self.given, self.codes, self.effects, self.shape = given, codes, effects, given.shape
        self.subtracted: Floats = subtracted

    def slice_rows(self, part: slice) -> "DemeanedMatrix":
        given = self.given.slice_rows(part)
        return DemeanedMatrix(given, self.codes[:, part], self.effects, self.subtracted)

    def slice_columns(self, part: slice) -> "DemeanedMatrix":
        given = self.given.slice_columns(part)
        return DemeanedMatrix(given, self.codes, self.effects[:, part], self.subtracted[part])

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
