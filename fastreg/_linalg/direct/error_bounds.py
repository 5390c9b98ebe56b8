"""`Iterate`: a solution on its way to the tolerance, with bounds on its errors.

csrc/ has the same bounds for the fits that it takes.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fastreg._base.arrays import Array, Floats, Integers, row_norms
from fastreg._base.double_double import DoubleDouble, dot_rows, rounded
from fastreg._base.tolerances import (
    LEAST_COEFFICIENT_NORM,
    PLAIN_UNIT,
    ROUNDING_LEVEL,
    RSS_TOLERANCE,
)
from fastreg._data.shift_scale import exponents_of
from fastreg._linalg.direct.cholesky import Cholesky
from fastreg._linalg.direct.min_norm import Dependence
from fastreg._linalg.normal_equations import NormalEquations
from fastreg._linalg.solution import ErrorEstimate


def relative(error: Floats, size: Floats) -> Floats:
    """Divide, with 0 for no error at all and infinity for NaN."""
    return np.where(error == 0, 0.0, np.fmin(error / np.maximum(size, 0.0), np.inf))


@dataclass
class Iterate:
    """The regressions of some columns of ``[X, 1, Y]`` on a basis, with a row each.

    In that of a feature, its own parameter is -1. That makes the parameters a null vector.
    `error` is the norm of the coefficients' error times the factor's scales.
    """

    factor: Cholesky
    columns: Integers
    parameters: DoubleDouble
    error: Floats
    rss: Floats
    rss_error: Floats
    method: str
    refined: bool = False
    rank_is_unsure: bool = False

    @cached_property
    def dependence(self) -> Dependence:
        """How the other columns depend on the basis. Until a solver says so, there are none."""
        n, none = self.equations.n, np.zeros(0)
        units = self.equations.norms[:n], exponents_of(self.equations.scaling.scale[:n])
        return Dependence(np.arange(n), np.arange(0), DoubleDouble.zeros(0, n), none, none, *units)

    @property
    def equations(self) -> NormalEquations:
        """Those of the factor."""
        return self.factor.equations

    @property
    def coefficients(self) -> Floats:
        """The rounded parameters without the constant."""
        return self.parameters.high[:, :-1]

    @property
    def steps(self) -> str:
        """How it was found, in words."""
        return self.method + " + refinement" * self.refined

    def subset(self, which: Array) -> "Iterate":
        """Return some of the regressions."""
        names = "columns", "parameters", "error", "rss", "rss_error"
        return replace(self, **{name: getattr(self, name)[which] for name in names})

    def size(self, norms: Floats) -> Floats:
        """Return the norms of the coefficients times some norms of the columns."""
        return row_norms(self.coefficients * norms[..., : self.equations.n])

    def coefficient_errors(self) -> Floats:
        """Return the errors as the tolerance measures them."""
        norms = self.equations.norms
        least = LEAST_COEFFICIENT_NORM * norms[self.columns]
        return relative(self.error, np.maximum(self.size(norms), least))

    def rss_errors(self, level: Floats) -> Floats:
        """Return the relative errors of `rss`, or 0 where the residuals are below a level."""
        is_negligible = self.rss + self.rss_error <= level**2
        return np.where(is_negligible, 0.0, relative(self.rss_error, self.rss))

    def rounding_level(self) -> Floats:
        """Return the norm that rounding alone leaves of a y that is computed from X."""
        uncentred = self.equations.uncentred
        level: Floats = 2 * ROUNDING_LEVEL * (uncentred[self.columns] + self.size(uncentred))
        return level

    def errors(self) -> ErrorEstimate:
        """Return the largest relative errors of any target."""
        of_rss = relative(self.rss_error, self.rss).max(initial=0.0)
        if of_rss > RSS_TOLERANCE:
            of_rss = self.rss_errors(self.rounding_level()).max()
        of_coefficients = self.coefficient_errors().max(initial=0.0)
        return ErrorEstimate(float(of_coefficients), float(of_rss), self.rank_is_unsure)


def first_iterate(factor: Cholesky, columns: Integers) -> Iterate:
    """Fit some targets, or else some dependent features, from the equations alone."""
    equations, n = factor.equations, factor.equations.n
    method = "cholesky" if equations.unit == PLAIN_UNIT else "extended"
    parameters = DoubleDouble.zeros(len(columns), n + 1)
    if len(columns) == 0:
        return Iterate(factor, columns, parameters, np.zeros(0), np.zeros(0), np.zeros(0), method)
    are_features = bool((columns < n).all())
    rhs = equations.xx[columns] if are_features else equations.xy[columns - n - 1]
    coefficients = factor.solve(rhs)
    parameters[:, :n] = coefficients
    parameters[:, n] = equations.offsets[columns] - dot_rows(coefficients, equations.offsets[:n])

    root_penalty = row_norms(rounded(coefficients) * np.sqrt(factor.penalty.values))
    error_norm = equations.error_norms[columns] + row_norms(
        rounded(coefficients) * equations.error_norms[:n]
    )
    error_norm += root_penalty
    explained = dot_rows(coefficients, rhs + coefficients * factor.penalty.values)
    rss = rounded(equations.squares[columns] - explained)
    # In a total of chunks, the misfit between them magnifies the errors of their means.
    error_norm = np.maximum(error_norm, np.sqrt(np.maximum(rss, 0.0)))
    error = factor.sum_error * factor.inverse_norm * factor.amplification * error_norm
    rss_error = factor.sum_error * error_norm**2 + 2 * root_penalty * error
    if are_features:
        parameters[np.arange(len(columns)), columns] = -1.0
    return Iterate(factor, columns, parameters, error, rss, rss_error, method)
