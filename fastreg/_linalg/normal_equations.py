"""The normal equations of a Gram matrix. Here and below, targets run along axis 0."""

from typing import NamedTuple

import numpy as np

from fastreg._base.arrays import Array, Floats, Integers
from fastreg._base.double_double import rounded
from fastreg._base.tolerances import PLAIN_UNIT, ROUNDINGS
from fastreg._data.shift_scale import exponents_of
from fastreg._linalg.gram import Gram, symmetric

# A penalty this many bits above its column's square already leaves nothing of the column.
_MAX_PENALTY_BITS = 200


class Penalty(NamedTuple):
    """`alpha` for each feature in scaled units, less `excess` bits that would overflow.

    The true coefficients are smaller by those bits.
    """

    values: Floats
    excess: Integers


class NormalEquations:
    """Products of the columns, centred if there is an intercept, in the units of `scaling`.

    The attributes from `offsets` on have an entry for each column of ``[X, 1, Y]``.

    Attributes
    ----------
    xx, xy : array
        (n, n) and (p, n) products.
    scaling : ShiftScale
        The one that solutions refer to. It has no shift if there is no intercept.
    offsets : array
        Means less the shift, or zeros if there is no intercept.
    squares, centred_squares : array
        Of the columns as they are fitted, and about their means.
    norms, uncentred : array
        Of the columns as they are fitted, and as they were given.
    error_norms : array
        The norms that the rounding errors of the products are relative to.
    """

    def __init__(self, gram: Gram, fit_intercept: bool, standardize: bool = False) -> None:
        n, values, totals = gram.features, gram.values, gram.totals()
        self.n, self.unit, self.fit_intercept = n, gram.unit, fit_intercept
        self.standardize = standardize
        self.n_rows, self.weight, self.scaling = (
            gram.n_rows,
            float(rounded(gram.weight)),
            gram.scaling,
        )
        self.offsets = totals / gram.weight
        shifted_squares = gram.error_squares().copy()
        self.squares = gram.squares() - totals * self.offsets
        self.xx = symmetric(values[:n, :n] - totals[:n][:, None] * self.offsets[:n])
        self.xy = values[n + 1 :, :n] - totals[n + 1 :][:, None] * self.offsets[:n]

        # A column of 64-bit integers can be constant and still differ from every float64 shift.
        is_constant = rounded(self.squares) <= 4 * gram.unit * shifted_squares
        is_constant &= np.abs(rounded(self.offsets)) <= np.spacing(np.abs(gram.scaling.shift))
        self.squares[is_constant] = shifted_squares[is_constant] = 0.0
        self.xx[is_constant[:n], :] = self.xx[:, is_constant[:n]] = 0.0
        self.xy[is_constant[n + 1 :], :] = self.xy[:, is_constant[:n]] = 0.0

        means = self.offsets + gram.scaling.shift
        self.means = rounded(means)
        self.centred_squares = np.maximum(rounded(self.squares), 0.0)
        self.uncentred = np.sqrt(self.centred_squares + self.weight * self.means**2)
        if not fit_intercept:
            totals = means * gram.weight
            self.squares = self.squares + totals * means
            self.xx = self.xx + totals[:n][:, None] * means[:n]
            self.xy = self.xy + totals[n + 1 :][:, None] * means[:n]
            self.offsets = self.offsets * 0.0
            self.scaling = gram.scaling._replace(shift=np.zeros_like(gram.scaling.shift))
        self.norms = np.sqrt(np.maximum(rounded(self.squares), 0.0))
        self.error_norms = np.sqrt(shifted_squares)
        if gram.error_scale is None or not fit_intercept:
            self.error_norms = np.maximum(self.error_norms, self.norms)

    def is_constant(self) -> Array:
        """Return which features have no spread to standardise by, beyond that of rounding."""
        squares, means = self.centred_squares[: self.n], self.means[: self.n]
        rounding = self.weight * (PLAIN_UNIT * means) ** 2
        is_constant: Array = squares <= np.maximum(
            rounding, ROUNDINGS * self.unit * self.error_norms[: self.n] ** 2 * self.fit_intercept
        )
        return is_constant

    def constant_direction(self) -> Floats:
        """Return the intercept's column of `Cholesky.whitener`, or zeros if there is none."""
        column = np.zeros((self.n + 1, 1))
        column[-1] = self.fit_intercept / np.sqrt(self.weight)
        return column

    def _penalised_units(self, standardize: bool) -> Floats:
        """Return the change of each scaled feature whose coefficient is penalised."""
        scale = self.scaling.scale[: self.n]
        if not standardize:
            return scale
        return np.where(
            self.is_constant(), scale, np.sqrt(self.centred_squares[: self.n] / self.weight)
        )

    def penalty_roots(self, standardize: bool) -> Floats:
        """Return the roots of each feature's penalty at an alpha of 1."""
        roots: Floats = self._penalised_units(standardize) * np.sqrt(self.scaling.weight_scale)
        return roots

    def penalty(self, alpha: float) -> Penalty:
        """Return `alpha` in scaled units."""
        unit_fractions, unit_bits = np.frexp(self._penalised_units(self.standardize))
        fraction, exponent = np.frexp(alpha)
        fraction = fraction * (2 * unit_fractions) ** 2
        bits = (
            exponent
            + exponents_of(self.scaling.weight_scale)
            + 2 * (unit_bits.astype(np.int64) - 1)
        )
        most = 2 * np.frexp(self.norms[: self.n])[1] + _MAX_PENALTY_BITS
        excess = np.maximum(bits - most, 0) * (alpha > 0)
        return Penalty(np.ldexp(fraction, bits - excess), excess)
