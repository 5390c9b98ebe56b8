"""The minimum-norm coefficients, among those that make the same fit."""

from dataclasses import dataclass

import numpy as np

from fastreg._base.arrays import Floats, Integers, row_norms
from fastreg._base.double_double import DoubleDouble
from fastreg._native import algebra

# Larger entries, in the user's units, are removed by exchanging columns with the basis.
_MAX_ENTRY_BITS = 10


@dataclass
class Dependence:
    """Dependent columns as combinations of a basis: ``x[dependent] = entries @ x[basis]``.

    `entries` is in scaled units. For each dependent column, `zero_threshold` is the norm of a term
    that could be mere rounding error, and `error` is that of its terms' error. `norms` and the
    `exponents` of the scales cover all columns.
    """

    basis: Integers
    dependent: Integers
    entries: DoubleDouble
    zero_threshold: Floats
    error: Floats
    norms: Floats
    exponents: Integers

    def __post_init__(self) -> None:
        self._drop_noise()

    def _drop_noise(self) -> None:
        """Zero the entries that are noise, which a column of tiny scale would make look large."""
        terms = np.abs(self.entries.high) * self.norms[self.basis]
        self.entries[terms <= self.zero_threshold[:, None]] = 0.0

    def null_vectors(self, width: int) -> DoubleDouble:
        """Return a row for each dependence, with the factors of the columns that cancel."""
        nulls = DoubleDouble.zeros(len(self.dependent), width)
        nulls[:, self.basis] = self.entries
        nulls[np.arange(len(self.dependent)), self.dependent] = -1.0
        return nulls

    def involved(self) -> tuple[int, ...]:
        """Return all columns that take part in a dependence."""
        used = self.basis[self.entries.high.any(axis=0)]
        return tuple(sorted(self.dependent.tolist() + used.tolist()))

    def _to_user_units(self) -> Integers:
        return self.exponents[self.basis] - self.exponents[self.dependent][:, None]

    def rescaled(self, exponents: Integers) -> "Dependence":
        """Return the same dependence in other scales."""
        bits = exponents - self.exponents
        own = bits[self.dependent]
        entries = self.entries.ldexp(own[:, None] - bits[self.basis])
        levels = (
            np.ldexp(self.zero_threshold, own),
            np.ldexp(self.error, own),
            np.ldexp(self.norms, bits),
        )
        return Dependence(self.basis, self.dependent, entries, *levels, exponents)

    def on_basis(self, coefficients: Floats) -> Floats:
        """Return the (p, rank) coefficients on the basis that make the same fit as (p, n) ones."""
        moved: Floats = coefficients[:, self.dependent] @ self.entries.high
        return coefficients[:, self.basis] + moved

    def implies(self, other: "Dependence", tolerance: float) -> bool:
        """Return whether another's null vectors are some of ours, in even their least terms."""
        nulls = other.null_vectors(len(self.norms)).high
        of_dependent = np.abs(nulls[:, self.dependent]) @ np.abs(self.entries.high)
        sizes = np.abs(nulls[:, self.basis]) + of_dependent
        return bool((np.abs(self.on_basis(nulls)) <= tolerance * sizes).all())

    def min_norm(self, fits: DoubleDouble, bits: Integers | int = 0) -> DoubleDouble:
        """Turn (p, rank) fits on the basis into (p, n) ones of minimum norm in the user's units.

        Both are in scaled units. `bits` are those of each target's scale. The basis may change.
        """
        fits = self.prefer_large_columns(fits)
        to_user_units = self.exponents - np.reshape(bits, (-1, 1))
        return self.spread(fits.ldexp(to_user_units[:, self.basis])).ldexp(-to_user_units)

    def over(self, weights: Floats) -> "Dependence":
        """Return a copy whose user's units are those of the columns divided by some weights."""
        fractions, exponents = np.frexp(weights)
        own, of_basis = fractions[self.dependent], fractions[self.basis]
        return Dependence(
            self.basis.copy(),
            self.dependent.copy(),
            self.entries * of_basis / own[:, None],
            self.zero_threshold / own,
            self.error / own,
            self.norms / fractions,
            exponents.astype(np.int64),
        )

    def min_weighted_norm(self, fits: Floats, weights: Floats) -> Floats:
        """As `min_norm`, for the norm of the coefficients times weights. It changes nothing."""
        fractions = np.frexp(weights)[0]
        weighted = DoubleDouble.exactly(fits * fractions[self.basis])
        least: Floats = self.over(weights).min_norm(weighted).high / fractions
        return least

    def prefer_large_columns(self, fits: DoubleDouble) -> DoubleDouble:
        """Put the columns of large scale in the basis, and return (p, rank) fits on the new one.

        Without this, the small system that `spread` solves could have any condition.
        """
        while self.entries.high.size:
            bits = np.log2(np.abs(self.entries.high)) + self._to_user_units()
            row, column = np.unravel_index(bits.argmax(), bits.shape)
            if not bits[row, column] > _MAX_ENTRY_BITS:
                break
            pivot = self.entries[row, column]
            self.entries[row, column] = -1.0
            leaving = -self.entries[row] / pivot
            for level in (self.zero_threshold, self.error):
                leaving_level = level[row] / abs(pivot.high)
                level += np.abs(self.entries.high[:, column]) * leaving_level
                level[row] = leaving_level
            self.entries, fits = (_substitute(m, column, leaving) for m in (self.entries, fits))
            self.entries[row] = leaving
            self.basis[column], self.dependent[row] = self.dependent[row], self.basis[column]
            self._drop_noise()
        return fits

    def user_entries(self) -> DoubleDouble:
        """Return the entries in the user's units."""
        return self.entries.ldexp(self._to_user_units())

    def spread(self, fits: DoubleDouble) -> DoubleDouble:
        """Turn (p, rank) fits on the basis into minimum-norm (p, n) ones, both in user units."""
        entries = self.user_entries()
        if len(self.dependent) < len(self.basis):
            on_dependent = solve_with_identity(entries, algebra.extended_products(fits, entries))
            on_basis = fits - algebra.extended_products(on_dependent, entries.T)
        else:
            on_basis = solve_with_identity(entries.T, fits)
            on_dependent = algebra.extended_products(on_basis, entries)
        min_norm = DoubleDouble.zeros(fits.shape[0], len(self.norms))
        min_norm[:, self.basis], min_norm[:, self.dependent] = on_basis, on_dependent
        return min_norm

    def spread_error(self, min_norm: Floats, error: Floats, fitted_on: Integers) -> Floats:
        """Estimate the error of (p, n) minimum-norm fits, from that of the fits on a first basis.

        All is in scaled units. A small column in a dependence of large ones magnifies the errors
        of both the fits and the entries, and so does a change to a basis of worse condition.
        """
        entries, norms = self.entries.high, self.norms[self.basis]
        bits, own_norms = self._to_user_units(), self.norms[self.dependent]
        sizes = np.hypot(own_norms, row_norms(entries * norms))
        # How far a change to the term of a basis column moves the fit along each null vector.
        lengths = 1 + row_norms(np.ldexp(entries, bits)) ** 2
        reach = np.where(entries != 0, np.ldexp((sizes / lengths)[:, None] / norms, 2 * bits), 0.0)
        has_left = np.bincount(fitted_on, minlength=len(self.norms))[self.dependent] > 0
        gain = np.max([1.0, *(sizes / own_norms)[has_left], *row_norms(reach * entries)])
        moved: Floats = gain * error + np.abs(min_norm[:, self.basis]) @ (self.error @ reach)
        return moved


def _substitute(matrix: DoubleDouble, column: int | np.intp, terms: DoubleDouble) -> DoubleDouble:
    """Replace, in each row, the use of one column by a combination of the new basis."""
    uses, matrix = matrix[:, column], matrix.copy()
    matrix[:, column] = 0.0
    return matrix + uses[:, None] * terms


def solve_with_identity(matrix: DoubleDouble, rhs: DoubleDouble) -> DoubleDouble:
    """Solve ``(I + matrix @ matrix.T) x = b`` for each row b of `rhs`."""
    products = algebra.extended_products(matrix, matrix)
    lower, order = algebra.extended_cholesky(products + np.eye(matrix.shape[0]))
    solutions = DoubleDouble.zeros(*rhs.shape)
    solutions[:, order] = algebra.extended_solve(lower, rhs[:, order])
    return solutions
