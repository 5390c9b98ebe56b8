"""What a solver returns: numbers in the user's units, and how they were found."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fastreg._base.arrays import Floats
from fastreg._base.double_double import DoubleDouble
from fastreg._base.tolerances import COEFFICIENT_TOLERANCE, EXTENDED_UNIT, PLAIN_UNIT, RSS_TOLERANCE
from fastreg._data.rows import Rows
from fastreg._data.shift_scale import ShiftScale, unit_scales
from fastreg._linalg.gram import Gram

# The last rows of a table, in the order of csrc/fastreg.h.
EXTRA_ROWS = 4
LEVEL, INTERCEPT, RSS, R2 = range(-EXTRA_ROWS, 0)

# Conjugate gradients do not find the rank.
UNKNOWN_RANK = -1


class ErrorEstimate(NamedTuple):
    """The largest relative errors of any target, as docs/accuracy.md measures them."""

    coefficient_error: float
    rss_error: float
    rank_is_unsure: bool

    @classmethod
    def worst_of(cls, estimates: Iterable["ErrorEstimate"]) -> "ErrorEstimate":
        """Return one that covers several. An error that is NaN counts as infinite."""
        of_coefficients, of_rss, are_unsure = zip(*estimates, strict=True)
        worst = np.fmin(np.max([of_coefficients, of_rss], axis=1), np.inf).tolist()
        return cls(worst[0], worst[1], any(are_unsure))

    @property
    def worst(self) -> float:
        """One figure to compare solutions by, on the scale of the coefficients' error."""
        rss_share = min(self.rss_error, 1.0) * COEFFICIENT_TOLERANCE / RSS_TOLERANCE
        is_unknown = self.rank_is_unsure or math.isnan(self.coefficient_error + rss_share)
        return np.inf if is_unknown else max(self.coefficient_error, rss_share)

    @property
    def meets_tolerance(self) -> bool:
        """Whether no further step and no warning is needed."""
        return self.worst <= COEFFICIENT_TOLERANCE


class Solution(NamedTuple):
    """A linear model.

    `table` has a column per target, with the coefficients first. Its level is the fitted value at
    the first n entries of `origin`, a point amid the data from which predictions do not cancel.
    As in csrc/fit/fit.c, `origin` goes on with a 0 and then the remainder of each level.
    `dependent` lists the columns that take part in a dependence. There is an `error_estimate` only
    if it misses the tolerance. The Gram matrix is `kept` for inference, unless there are more
    features than rows.
    """

    table: Floats
    origin: Floats
    rank: int
    n_rows: int
    condition: float
    solver: str
    dependent: tuple[int, ...] = ()
    error_estimate: ErrorEstimate | None = None
    kept: Gram | Floats | None = None

    @property
    def gram(self) -> Gram | None:
        """That in `kept`. A small fit leaves it as C wrote it, since most are never read."""
        if not isinstance(self.kept, np.ndarray):
            return self.kept
        values, shift = self.kept[: -len(self.origin)], self.kept[-len(self.origin) :]
        scaling = ShiftScale(shift, unit_scales(len(shift)))
        words = values.reshape(-1, len(shift), len(self.table) - EXTRA_ROWS + 2)
        if len(words) == 1:
            return Gram(words[0], scaling, self.n_rows, PLAIN_UNIT)
        return Gram(DoubleDouble(words), scaling, self.n_rows, EXTENDED_UNIT)

    @property
    def predictor(self) -> "LinearPredictor":
        """The model."""
        coef, n = self.table[:LEVEL], len(self.table) - EXTRA_ROWS
        return LinearPredictor(coef, self.origin[:n], self.table[LEVEL], self.origin[n + 1 :])


class LinearPredictor(NamedTuple):
    """The model ``(x - origin) @ coef + level + remainder``, with (n, p) coefficients.

    `remainder` is what rounding took from `level`. It shows in the residuals of a y whose offset
    dwarfs its noise, as that of nanoseconds does.
    """

    coef: Floats
    origin: Floats
    level: Floats
    remainder: Floats

    @classmethod
    def of(cls, coef: Floats, intercept: Floats) -> "LinearPredictor":
        """Return ``x @ coef + intercept``."""
        return cls(coef, np.zeros(len(coef)), intercept, np.zeros(len(intercept)))

    def value_at(self, point: Floats) -> DoubleDouble:
        """Return the fitted values at a point near the origin."""
        rise: Floats = (point - self.origin) @ self.coef
        return DoubleDouble.of(self.level, self.remainder) + rise

    def check_features(self, rows: Rows) -> None:
        """Refuse an X of another width."""
        rows.check_width(len(self.coef))

    def check_targets(self, rows: Rows) -> None:
        """Refuse an X or a y of another width."""
        self.check_features(rows)
        if rows.y.shape[1] != len(self.level):
            raise ValueError(
                f"y has {rows.y.shape[1]} column(s), but the model has {len(self.level)} "
                "target(s). Pass the same targets."
            )
