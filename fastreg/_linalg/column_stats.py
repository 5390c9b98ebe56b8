"""The means and norms of the columns, and the penalty of each. None takes an n x n matrix."""

from typing import NamedTuple

import numpy as np

from fastreg._base.arrays import Array, Floats, Integers
from fastreg._base.double_double import Numbers, rounded
from fastreg._base.tolerances import PLAIN_UNIT, ROUNDINGS
from fastreg._data.bad_cells import check_cells
from fastreg._data.matrix import DesignMatrix
from fastreg._data.options import AS_GIVEN, PenaltyUnits
from fastreg._data.shift_scale import ShiftScale, exponents_of
from fastreg._linalg.gram import Gram
from fastreg._linalg.problem import Problem
from fastreg._linalg.recenter import recenter_and_rescale

# A penalty this many bits above its column's square already leaves nothing of the column.
_MAX_PENALTY_BITS = 200

_SLAB_COLUMNS = 2048


class Penalty(NamedTuple):
    """`alpha` for each feature in scaled units, less `excess` bits that would overflow.

    The true coefficients are smaller by those bits.
    """

    values: Floats
    excess: Integers


class ColumnSums(NamedTuple):
    """What a `Gram` of n features says of each column of ``[X, 1, Y]`` by itself."""

    totals: Numbers
    squares: Numbers
    error_scale: Floats | None
    scaling: ShiftScale
    n: int
    n_rows: int
    unit: float
    subtracted: Floats | None = None

    @classmethod
    def of(cls, gram: Gram) -> "ColumnSums":
        """Take them from a Gram matrix."""
        sums = gram.totals(), gram.squares(), gram.error_scale
        return cls(*sums, gram.scaling, gram.features, gram.n_rows, gram.unit, gram.subtracted)

    def of_lines(self, lines: Integers) -> "ColumnSums":
        """Return those of some columns of ``[X, 1, Y]``, in ascending order and with the 1."""
        shift, scale, weight_scale = self.scaling
        return self._replace(
            totals=self.totals[lines],
            squares=self.squares[lines],
            error_scale=None if self.error_scale is None else self.error_scale[lines],
            scaling=ShiftScale(shift[lines], scale[lines], weight_scale),
            n=int(np.count_nonzero(lines < self.n)),
        )


def _as_targets(problem: Problem, cells: DesignMatrix) -> Gram:
    """Sum ``[1, cells]``. A pass squares targets, but does not multiply them in pairs."""
    slab = problem.with_rows(problem.rows._replace(x=cells.without_columns(), y=cells))
    try:
        return recenter_and_rescale(slab)
    except ValueError as error:
        misplaced = error
    check_cells(problem.rows)  # This names the cell by its place in the whole.
    raise misplaced


def sum_columns(problem: Problem) -> ColumnSums:
    """Read the data once, in memory that grows only with the number of columns."""
    x, y, _ = problem.rows
    slabs = (block for _, block in x.column_blocks(_SLAB_COLUMNS))
    *features, targets = (_as_targets(problem, cells) for cells in (*slabs, y))

    def table(part: Gram) -> Floats:
        return np.array([part.totals(), part.squares(), part.scaling.shift, part.scaling.scale])

    whole = np.hstack([*(table(part)[:, 1:] for part in features), table(targets)])
    totals, squares, shift, scale = whole
    scaling = ShiftScale(shift, scale, targets.scaling.weight_scale)
    return ColumnSums(totals, squares, None, scaling, x.shape[1], targets.n_rows, targets.unit)


class ColumnStats:
    """The columns as they are fitted: centred if there is an intercept, in the units of `scaling`.

    The attributes from `offsets` on have an entry for each column of ``[X, 1, Y]``.

    Attributes
    ----------
    scaling : ShiftScale
        The one that solutions refer to. It has no shift if there is no intercept.
    offsets : array
        Means less the shift, or zeros if there is no intercept.
    squares, centred_squares : array
        Of the columns as they are fitted, and about their means.
    norms, uncentred : array
        Of the columns as they are fitted, and as they were given.
    subtracted : array
        The norms of any fixed effects that were taken from them.
    error_norms : array
        The norms that the rounding errors of the products are relative to.
    """

    def __init__(
        self, sums: ColumnSums, fit_intercept: bool, units: PenaltyUnits = AS_GIVEN
    ) -> None:
        self.n, self.n_rows, self.unit, self.scaling = sums.n, sums.n_rows, sums.unit, sums.scaling
        self.fit_intercept, self.units = fit_intercept, units
        weight, shift = sums.totals[sums.n], sums.scaling.shift
        self.weight, self.offsets = float(rounded(weight)), sums.totals / weight
        self.squares = sums.squares - sums.totals * self.offsets
        is_one_pass = sums.error_scale is None
        shifted_squares = np.array(rounded(sums.squares) if is_one_pass else sums.error_scale)

        # A column of 64-bit integers can be constant and still differ from every float64 shift.
        self._has_one_value = rounded(self.squares) <= 4 * sums.unit * shifted_squares
        self._has_one_value &= np.abs(rounded(self.offsets)) <= np.spacing(np.abs(shift))
        self.squares[self._has_one_value] = shifted_squares[self._has_one_value] = 0.0

        means = self.offsets + shift
        self.means = rounded(means)
        self.centred_squares = np.maximum(rounded(self.squares), 0.0)
        self.uncentred = np.sqrt(self.centred_squares + self.weight * self.means**2)
        self.subtracted = np.zeros(len(shift))
        if sums.subtracted is not None:
            self.subtracted = sums.subtracted * sums.scaling.scale * np.sqrt(self.weight)
            self.uncentred = np.hypot(self.uncentred, self.subtracted)
        if not fit_intercept:
            self.squares = self.squares + means * weight * means
            self.offsets = self.offsets * 0.0
            self.scaling = sums.scaling._replace(shift=np.zeros_like(shift))
        self.norms: Floats = np.sqrt(np.maximum(rounded(self.squares), 0.0))
        self.error_norms: Floats = np.sqrt(shifted_squares)
        if is_one_pass or not fit_intercept:
            self.error_norms = np.maximum(self.error_norms, self.norms)

    def is_constant(self) -> Array:
        """Return which features have no spread to standardise by, beyond that of rounding."""
        squares, means = self.centred_squares[: self.n], self.means[: self.n]
        rounding = self.weight * (PLAIN_UNIT * means) ** 2
        is_constant: Array = squares <= np.maximum(
            rounding, ROUNDINGS * self.unit * self.error_norms[: self.n] ** 2 * self.fit_intercept
        )
        return is_constant

    def penalised_units(self, standardize: bool) -> Floats:
        """Return the change of each scaled feature whose coefficient is penalised."""
        scale = self.scaling.scale[: self.n]
        if not standardize:
            return scale
        return np.where(
            self.is_constant(), scale, np.sqrt(self.centred_squares[: self.n] / self.weight)
        )

    def penalty_roots(self, units: PenaltyUnits) -> Floats:
        """Return the roots of each feature's penalty at an alpha of 1."""
        roots: Floats = self.penalised_units(units.standardize) * np.sqrt(self.scaling.weight_scale)
        return roots if units.factors is None else roots * np.sqrt(units.factors)

    def penalty(self, alpha: float) -> Penalty:
        """Return `alpha` in scaled units."""
        if not alpha:
            return Penalty(np.zeros(self.n), np.zeros(self.n, np.int64))
        unit_fractions, unit_bits = np.frexp(self.penalised_units(self.units.standardize))
        fraction, exponent = np.frexp(alpha)
        if self.units.factors is not None:
            fractions, exponents = np.frexp(self.units.factors)
            fraction, exponent = fraction * fractions, exponent + exponents
        fraction = fraction * (2 * unit_fractions) ** 2
        bits = (
            exponent
            + exponents_of(self.scaling.weight_scale)
            + 2 * (unit_bits.astype(np.int64) - 1)
        )
        most = 2 * np.frexp(self.norms[: self.n])[1] + _MAX_PENALTY_BITS
        excess = np.maximum(bits - most, 0) * (fraction > 0)
        return Penalty(np.ldexp(fraction, bits - excess), excess)
