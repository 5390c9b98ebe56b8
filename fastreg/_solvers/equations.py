"""The normal equations that some sums stand for. Here and below, targets run along axis 0."""

from typing import NamedTuple

import numpy as np

from fastreg._arrays import Array, Floats, Integers
from fastreg._double_double import rounded
from fastreg._solvers.sums import PLAIN_UNIT, ROUNDINGS, Sums, exponents_of, symmetric

# A penalty this many bits above its column's square already leaves nothing of the column.
_MAX_PENALTY_BITS = 200


class Penalty(NamedTuple):
    """`alpha` for each feature in the frame's units, less `excess` bits that would overflow.

    The true coefficients are smaller by those bits.
    """

    values: Floats
    excess: Integers


class Equations:
    """Products of the columns, centred if there is an intercept, in the units of `frame`.

    The attributes from `offsets` on have an entry for each column of ``[X, 1, Y]``.

    Attributes
    ----------
    xx, xy : array
        (n, n) and (p, n) products.
    frame : Frame
        The frame that solutions refer to. It has no shift if there is no intercept.
    offsets : array
        Means less the shift, or zeros if there is no intercept.
    squares, centred_squares : array
        Of the columns as they are fitted, and about their means.
    norms, uncentred : array
        Of the columns as they are fitted, and as they were given.
    summed : array
        The norms that the rounding errors of the sums are relative to.
    """

    def __init__(self, sums: Sums, fit_intercept: bool, standardize: bool = False) -> None:
        n, values, totals = sums.features, sums.values, sums.totals()
        self.n, self.unit, self.fit_intercept = n, sums.unit, fit_intercept
        self.standardize = standardize
        self.n_rows, self.weight, self.frame = sums.n_rows, float(rounded(sums.weight)), sums.frame
        self.offsets = totals / sums.weight
        shifted_squares = sums.exposed_squares().copy()
        self.squares = sums.squares() - totals * self.offsets
        self.xx = symmetric(values[:n, :n] - totals[:n][:, None] * self.offsets[:n])
        self.xy = values[n + 1 :, :n] - totals[n + 1 :][:, None] * self.offsets[:n]

        # A column of 64-bit integers can be constant and still differ from every float64 shift.
        is_constant = rounded(self.squares) <= 4 * sums.unit * shifted_squares
        is_constant &= np.abs(rounded(self.offsets)) <= np.spacing(np.abs(sums.frame.shift))
        self.squares[is_constant] = shifted_squares[is_constant] = 0.0
        self.xx[is_constant[:n], :] = self.xx[:, is_constant[:n]] = 0.0
        self.xy[is_constant[n + 1 :], :] = self.xy[:, is_constant[:n]] = 0.0

        means = self.offsets + sums.frame.shift
        self.means = rounded(means)
        self.centred_squares = np.maximum(rounded(self.squares), 0.0)
        self.uncentred = np.sqrt(self.centred_squares + self.weight * self.means**2)
        if not fit_intercept:
            totals = means * sums.weight
            self.squares = self.squares + totals * means
            self.xx = self.xx + totals[:n][:, None] * means[:n]
            self.xy = self.xy + totals[n + 1 :][:, None] * means[:n]
            self.offsets = self.offsets * 0.0
            self.frame = sums.frame._replace(shift=np.zeros_like(sums.frame.shift))
        self.norms = np.sqrt(np.maximum(rounded(self.squares), 0.0))
        self.summed = np.sqrt(shifted_squares)
        if sums.exposure is None or not fit_intercept:
            self.summed = np.maximum(self.summed, self.norms)

    def is_constant(self) -> Array:
        """Return which features have no spread to standardise by, beyond that of rounding."""
        squares, means = self.centred_squares[: self.n], self.means[: self.n]
        rounding = self.weight * (PLAIN_UNIT * means) ** 2
        is_constant: Array = squares <= np.maximum(
            rounding, ROUNDINGS * self.unit * self.summed[: self.n] ** 2 * self.fit_intercept
        )
        return is_constant

    def _penalised_units(self, standardize: bool) -> Floats:
        """Return the change of each feature, in the frame, whose coefficient is penalised."""
        scale = self.frame.scale[: self.n]
        if not standardize:
            return scale
        return np.where(
            self.is_constant(), scale, np.sqrt(self.centred_squares[: self.n] / self.weight)
        )

    def penalty_roots(self, standardize: bool) -> Floats:
        """Return the roots of each feature's penalty at an alpha of 1."""
        roots: Floats = self._penalised_units(standardize) * np.sqrt(self.frame.weight_scale)
        return roots

    def penalty(self, alpha: float) -> Penalty:
        """Return `alpha` in the frame's units."""
        unit_fractions, unit_bits = np.frexp(self._penalised_units(self.standardize))
        fraction, exponent = np.frexp(alpha)
        fraction = fraction * (2 * unit_fractions) ** 2
        bits = (
            exponent + exponents_of(self.frame.weight_scale) + 2 * (unit_bits.astype(np.int64) - 1)
        )
        most = 2 * np.frexp(self.norms[: self.n])[1] + _MAX_PENALTY_BITS
        excess = np.maximum(bits - most, 0) * (alpha > 0)
        return Penalty(np.ldexp(fraction, bits - excess), excess)
