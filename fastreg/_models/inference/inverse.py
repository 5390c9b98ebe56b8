"""The inverse of the normal equations, on which standard errors, leverage and intervals rest."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastreg._base.arrays import Array, Floats, row_norms
from fastreg._base.double_double import DoubleDouble, dot_rows, rounded
from fastreg._base.tolerances import EXTENDED_UNIT, OBEYED_SHARE, PLAIN_UNIT, ROUNDINGS, ROW_MARGIN
from fastreg._data.options import Options
from fastreg._data.shift_scale import ShiftScale
from fastreg._linalg.direct import rank
from fastreg._linalg.direct.cholesky import Cholesky
from fastreg._linalg.gram import Gram
from fastreg._linalg.normal_equations import NormalEquations
from fastreg._linalg.solution import LinearPredictor

# With fewer correct digits than this, standard errors and leverage are flagged.
_LEAST_DIGITS = 6


class Bread(NamedTuple):
    """How the parameters, intercept first if there is one, answer to changes in y.

    `matrix` is (n + 1, k): their change for each weighted product of the design with a change.
    `covariance` is theirs for errors of variance 1. Both refer to the design in `scaling`, and
    parameters times `units` are in the user's. `inverse_norm` is that of the scaled equations.
    """

    matrix: Floats
    covariance: Floats
    units: Floats
    scaling: ShiftScale
    inverse_norm: float


class Projection(NamedTuple):
    """How the design of a second stage is made from that of all columns, with the instruments.

    It is the latter, in `scaling`, times `mixing`. `regressors` are their places among all columns.
    """

    regressors: list[int]
    mixing: Floats
    scaling: ShiftScale

    def widened(self, predictor: LinearPredictor) -> LinearPredictor:
        """Return the same model of all columns, which gives the structural residuals."""
        coef = np.zeros((len(self.mixing) - 1, len(predictor.level)))
        origin = self.scaling.shift[: len(coef)] / self.scaling.scale[: len(coef)]
        coef[self.regressors], origin[self.regressors] = predictor.coef, predictor.origin
        return predictor._replace(coef=coef, origin=origin)

    def applied(self, bread: Bread) -> Bread:
        """Return the bread of a second stage, for the scores of all columns."""
        # The F test of a fit without an intercept has a bread of shifted columns.
        matrix, n = bread.matrix.copy(), len(self.regressors)
        matrix[n] -= (bread.scaling.shift[:n] - self.scaling.shift[self.regressors]) @ matrix[:n]
        return bread._replace(matrix=self.mixing @ matrix, scaling=self.scaling)


class Inverse:
    """The inverse for one alpha, on a basis of the columns.

    `error` estimates its relative error. It is infinite if the Gram matrix does not show the rank.
    """

    def __init__(self, gram: Gram, alpha: float, options: Options, fitted_rank: int) -> None:
        n, unit = gram.features, gram.unit
        wanted = n if alpha else fitted_rank
        equations = NormalEquations(gram.in_own_precision(), options.fit_intercept, options.units)
        factor = Cholesky(equations, alpha, options.rank_tolerance)
        if alpha and not factor.leaves_out_a_penalty():  # Unpenalised columns may be dependent.
            wanted = len(factor.basis)
        if len(factor.basis) < wanted == n:
            # The fit has seen the rows, and knows better than the Gram matrix's own test.
            values = DoubleDouble.exactly(gram.values)
            forced = gram._replace(values=values, unit=EXTENDED_UNIT, error_scale=None)
            factor = Cholesky(
                NormalEquations(forced, options.fit_intercept, options.units), alpha, 0.0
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
        """The scaling of the design that all results refer to."""
        return self.equations.scaling

    @cached_property
    def whitener(self) -> Floats:
        """A row of the design times this has its leverage over its weight as its squared norm."""
        return np.hstack([self.factor.whitener(), self.equations.constant_direction()])

    @cached_property
    def _dependence(self) -> tuple[DoubleDouble, Floats]:
        """The combinations of the centred features that are zero, and how far each may be off."""
        equations, n = self.equations, self.n
        nulls = rank.dependence_in(self.factor).null_vectors(n)
        rounding = ROW_MARGIN * max(self.factor.tolerance, PLAIN_UNIT) * equations.uncentred[:n]
        levels = row_norms(nulls.high * np.maximum(OBEYED_SHARE * equations.norms[:n], rounding))
        return nulls, np.maximum(levels / np.sqrt(equations.weight), 1e-100)

    def null_columns(self) -> Floats:
        """Return combinations of the design that are below 1 where a row obeys the dependences."""
        if not len(self.factor.dependent):
            return np.empty((self.n + 1, 0))
        nulls, levels = self._dependence
        constants = -dot_rows(nulls, self.equations.offsets[: self.n])
        return np.vstack([nulls.high.T, constants.high]) / levels

    def is_identified(self, dependent: tuple[int, ...]) -> Array:
        """Return which parameters the rows determine.

        The fit names the `dependent` columns, since float64 sums can hide one with a tiny term.
        """
        is_identified = np.ones(self.n + 1, bool)
        if len(self.factor.dependent):
            at_origin = np.append(-self.scaling.shift[: self.n], 1.0) @ self.null_columns()
            is_identified[0] = not (np.abs(at_origin) > 1).any()
            is_identified[1:] = ~self._dependence[0].high.any(axis=0)
            is_identified[1:][list(dependent)] = False
        return is_identified[int(not self.equations.fit_intercept) :]

    def slopes_on_basis(self, target: int) -> Floats:
        """Return a target's coefficients as if the other columns were not there."""
        slopes: Floats = rounded(self.factor.solve(self.equations.xy[[target]]))[0]
        return slopes[self.factor.basis]

    @cached_property
    def bread(self) -> Bread:
        """The outer factor of every covariance."""
        equations, n = self.equations, self.n
        offsets, identity = equations.offsets[:n], np.eye(n + 1, n, -1)
        rhs = DoubleDouble.exactly(identity) if isinstance(offsets, DoubleDouble) else identity
        rhs[0] = at_origin = -(offsets + self.scaling.shift[:n])
        solved = self.factor.solve(rhs)
        slopes = rounded(solved)

        covariance, matrix = np.empty((n + 1, n + 1)), np.empty((n + 1, n + 1))
        covariance[:, 1:], matrix[:n] = slopes, slopes.T
        covariance[1:, 0] = slopes[0]
        covariance[0, 0] = 1 / equations.weight + rounded(dot_rows(solved[0], at_origin))
        matrix[n] = -rounded(dot_rows(solved, offsets))
        matrix[n, 0] += 1 / equations.weight
        kept = np.s_[int(not equations.fit_intercept) :]
        covariance = (covariance + covariance.T)[kept, kept] / 2
        units = np.concatenate([[1.0], self.scaling.scale[:n]])[kept]
        return Bread(matrix[:, kept], covariance, units, self.scaling, self.factor.inverse_norm)
