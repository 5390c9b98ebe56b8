"""The inverse of the normal equations, on which standard errors, leverage and intervals rest."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from fastreg._base.arrays import Array, Floats
from fastreg._base.double_double import DoubleDouble, rounded
from fastreg._base.tolerances import EXTENDED_UNIT, PLAIN_UNIT, ROUNDINGS
from fastreg._data.options import Options
from fastreg._data.shift_scale import ShiftScale
from fastreg._linalg import rank
from fastreg._linalg.cholesky import Cholesky
from fastreg._linalg.error_bounds import dot_rows, row_norms
from fastreg._linalg.gram import Gram
from fastreg._linalg.normal_equations import NormalEquations

# A row obeys a dependence if it leaves less than this share of the typical size of its terms ...
_OBEYED_SHARE = 1e-6
# ... or than this many times their rounding.
_ROUNDING_MARGIN = 256

# With fewer correct digits than this, standard errors and leverage are flagged.
_LEAST_DIGITS = 6


def as_precise_as_they_are(gram: Gram) -> Gram:
    """Drop the low words of plain sums, which would only make their algebra slow."""
    return gram._replace(values=rounded(gram.values)) if gram.unit == PLAIN_UNIT else gram


def whitener_of(factor: Cholesky) -> Floats:
    """Return an (n + 1, rank) matrix that turns the design into orthonormal centred columns."""
    n, size = factor.equations.n, len(factor.basis)
    whitener = np.zeros((n + 1, size))
    if size:  # SciPy 1.13 refuses an empty matrix.
        inverse = solve_triangular(factor.lower, np.eye(size), lower=True, check_finite=False)
        whitener[factor.basis] = inverse.T
    whitener[n] = -rounded(factor.equations.offsets[:n]) @ whitener[:n]
    return whitener


def constant_direction(equations: NormalEquations) -> Floats:
    """Return the column that `whitener_of` lacks for the intercept, or zeros if there is none."""
    column = np.zeros((equations.n + 1, 1))
    column[-1] = equations.fit_intercept / np.sqrt(equations.weight)
    return column


class Bread(NamedTuple):
    """How the parameters, intercept first if there is one, answer to changes in y.

    `to_scores` is (n + 1, k): their change for each weighted product of the design with a change.
    `covariance` is theirs for errors of variance 1. Both are in the frame's units, and parameters
    times `units` are in the user's.
    """

    to_scores: Floats
    covariance: Floats
    units: Floats


class Inverse:
    """The inverse for one alpha, on a basis of the columns.

    `error` estimates its relative error. It is infinite if the sums do not show the fit's rank.
    """

    def __init__(self, gram: Gram, alpha: float, options: Options, fitted_rank: int) -> None:
        n, unit = gram.features, gram.unit
        wanted = n if alpha else fitted_rank
        equations = NormalEquations(
            as_precise_as_they_are(gram), options.fit_intercept, options.standardize
        )
        factor = Cholesky(equations, alpha, options.rank_tolerance)
        if len(factor.basis) < wanted == n:
            # The fit has seen the rows, and knows better than the sums' own test.
            values = DoubleDouble.exactly(gram.values)
            forced = gram._replace(values=values, unit=EXTENDED_UNIT, error_scale=None)
            factor = Cholesky(
                NormalEquations(forced, options.fit_intercept, options.standardize), alpha, 0.0
            )
        self.factor, self.equations, self.n = factor, factor.equations, n
        self.error = ROUNDINGS * unit * factor.inverse_norm * factor.amplification**2
        if len(factor.basis) != wanted:
            self.error = np.inf

    @property
    def is_accurate(self) -> bool:
        """Whether what rests on it has enough digits to pass without a warning."""
        return bool(self.error <= 10.0**-_LEAST_DIGITS * ROUNDINGS)

    @property
    def scaling(self) -> ShiftScale:
        """The frame of the design that all results refer to."""
        return self.equations.scaling

    @cached_property
    def whitener(self) -> Floats:
        """A row of the design times this has its leverage over its weight as its squared norm."""
        return np.hstack([whitener_of(self.factor), constant_direction(self.equations)])

    @cached_property
    def _dependence(self) -> tuple[DoubleDouble, Floats]:
        """The combinations of the centred features that are zero, and how far each may be off."""
        equations, n = self.equations, self.n
        nulls = rank.dependence_of(self.factor, rank.null_vectors(self.factor)).combinations(n)
        rounding = (
            _ROUNDING_MARGIN * max(self.factor.tolerance, PLAIN_UNIT) * equations.uncentred[:n]
        )
        levels = row_norms(nulls.high * np.maximum(_OBEYED_SHARE * equations.norms[:n], rounding))
        return nulls, np.maximum(levels / np.sqrt(equations.weight), 1e-100)

    def null_columns(self) -> Floats:
        """Return combinations of the design that are below 1 where a row obeys the dependences."""
        nulls, levels = self._dependence
        constants = -dot_rows(nulls, self.equations.offsets[: self.n])
        return np.vstack([nulls.high.T, constants.high]) / levels

    def is_identified(self) -> Array:
        """Return which parameters the rows determine."""
        at_origin = np.append(-self.scaling.shift[: self.n], 1.0) @ self.null_columns()
        is_free = self._dependence[0].high.any(axis=0)
        return ~np.append(
            [np.abs(at_origin).max(initial=0) > 1] * self.equations.fit_intercept, is_free
        ).astype(bool)

    def slopes_on_basis(self, target: int) -> Floats:
        """Return a target's coefficients as if the other columns were not there."""
        slopes: Floats = rounded(self.factor.solve(self.equations.xy[[target]]))[0]
        return slopes[self.factor.basis]

    @cached_property
    def response(self) -> Bread:
        """How the parameters answer to changes in y."""
        equations, n = self.equations, self.n
        offsets = DoubleDouble.exactly(equations.offsets[:n])
        rhs = DoubleDouble.exactly(np.eye(n + 1, n, -1))
        rhs[0] = -(offsets + self.scaling.shift[:n])
        solved = DoubleDouble.exactly(self.factor.solve(rhs))

        covariance, to_scores = np.empty((n + 1, n + 1)), np.empty((n + 1, n + 1))
        covariance[:, 1:], to_scores[:n] = solved.high, solved.high.T
        covariance[1:, 0] = solved.high[0]
        covariance[0, 0] = 1 / equations.weight + dot_rows(solved[0], rhs[0]).high
        to_scores[n] = -dot_rows(solved, offsets).high
        to_scores[n, 0] += 1 / equations.weight
        kept = np.s_[int(not equations.fit_intercept) :]
        covariance = (covariance + covariance.T)[kept, kept] / 2
        return Bread(to_scores[:, kept], covariance, np.append(1.0, self.scaling.scale[:n])[kept])
